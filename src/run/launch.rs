//! The one place where a sandbox is built: for `run`, `check`, `doctor` and confined git.

use std::sync::Arc;

use crate::base::error::Result;
use crate::decide::{Permit, Variables};
use crate::policy::Check;
use crate::policy::names::SandboxMode;
use crate::policy::outcome::{SandboxReport, Withheld};
use crate::policy::syntax::Script;
use crate::redact::StandIn;
use crate::sandbox::{self, Boundary, Sandbox};

/// A sandbox with nothing started in it.
pub(super) struct Launched {
    pub sandbox: Sandbox,
    pub report: SandboxReport,
    pub environment: Variables,
    /// Not redacted.
    pub withheld: Withheld,
    pub stand_ins: Vec<StandIn>,
    /// Its gaps, and what will not work in it.
    pub warnings: Vec<String>,
    /// Whether it has the protections that the permit requires.
    pub required: Check,
}

/// `script` is the one of the permit's that will run there, if any will.
pub(super) async fn launch(permit: &Permit, script: Option<&Script>) -> Result<Launched> {
    let boundary = if permit.only_observes() { dry_run(permit.boundary()).await? } else { permit.boundary().clone() };
    let sandbox =
        Sandbox::start(&boundary, script.map(|script| (script, super::streams::terminal_modes(permit.stdio()))))
            .await?;
    let mut report = sandbox.report();
    for (protection, reason) in &permit.boundary().gaps {
        report.weaken(*protection, reason);
    }
    let environment = permit.environment(sandbox.tier(), sandbox.moved_home(), sandbox.proxy_port());
    let (withheld, stand_ins) =
        (permit.withheld(&environment, sandbox.enforcement()), permit.stand_ins(&environment, sandbox.enforcement()));
    let of_credentials = permit.credential_warnings(&environment, sandbox.enforcement());
    let warnings = [permit.warnings(&report), of_credentials, sandbox.caveats()].concat();
    Ok(Launched {
        required: permit.check_required(&report),
        sandbox,
        report,
        environment,
        withheld,
        stand_ins,
        warnings,
    })
}

/// What a confined run is refused depends on its tier, and only building one shows which this host gives.
async fn dry_run(boundary: &Boundary) -> Result<Arc<Boundary>> {
    let temp = sandbox::temp_path(boundary.workspace.as_deref())?;
    let confined = Arc::new(Boundary { mode: SandboxMode::BestEffort, temp, ..boundary.clone() });
    let enforcement = Sandbox::start(&confined, None).await?.enforcement();
    Ok(Arc::new(Boundary { dry_run: Some(enforcement), ..boundary.clone() }))
}
