//! The one place where a sandbox is built: for `run`, `check`, `doctor` and confined git.

use crate::sandbox::Job;
use std::sync::Arc;

use super::streams::terminal_modes;
use crate::{
    base::{error::Result, variables::Variables},
    config::Stdio,
    decide::{Permit, Sandboxed},
    policy::{Check, names::SandboxMode, outcome::SandboxReport, syntax::Script},
    sandbox::{self, Boundary, FileEnforcement, Sandbox},
};

/// A sandbox with nothing started in it.
pub(super) struct Launched {
    pub sandbox: Sandbox,
    pub enforcement: FileEnforcement,
    pub report: SandboxReport,
    pub environment: Variables,
    /// Whether it has the protections that the permit requires.
    pub required: Check,
}

/// `job` has the one of the permit's scripts that will run there, if any will.
pub(super) async fn launch(permit: &Permit, job: Option<(&Script, &Stdio)>) -> Result<Launched> {
    let boundary = if permit.only_observes() { dry_run(&permit.boundary).await? } else { Arc::clone(&permit.boundary) };
    let job = job.map(|(script, stdio)| Job {
        script,
        terminal: terminal_modes(stdio),
        inherited: stdio.inherited.iter().map(|inherited| inherited.fd).collect(),
    });
    let sandbox = Sandbox::start(&boundary, job.as_ref()).await?;
    let mut report = sandbox.report();
    for (protection, reason) in &boundary.files.gaps {
        report.weaken(*protection, reason);
    }
    let built = Sandboxed {
        tier: sandbox.tier(),
        moved_home: sandbox.moved_home(),
        proxy_port: sandbox.proxy_port(),
        redirects: sandbox.redirects(),
    };
    let environment = if permit.only_observes() {
        permit.environment.whole(&boundary, built)
    } else {
        permit.environment.confined(&boundary, built)
    };
    let (enforcement, required) = (sandbox.enforcement(), permit.check_required(&report, sandbox.enforcement()));
    Ok(Launched { sandbox, enforcement, report, environment, required })
}

/// What a confined run is refused depends on its tier, and only building one shows which this host gives.
async fn dry_run(boundary: &Boundary) -> Result<Arc<Boundary>> {
    let (mut confined, mut observed) = (boundary.clone(), boundary.clone());
    confined.options.mode = SandboxMode::BestEffort;
    confined.files.temp = sandbox::temp_path(boundary.files.workspace.as_deref())?;
    observed.options.dry_run = Some(Sandbox::start(&Arc::new(confined), None).await?.enforcement());
    Ok(Arc::new(observed))
}
