//! Builds the real sandbox to learn what holds, and starts nothing in it.

use serde::Serialize;

use super::{
    admit::admit,
    description::Description,
    directories::leave_out,
    disclosure::Disclosure,
    launch::launch,
    origins::{Origin, origins},
    result::redacted_report,
};
use crate::{
    base::error::{Context as _, Result, bail},
    config::request::Request,
    decide::{Verdict, decide},
    facts::{Client, Facts, Project, gather},
    policy::outcome::{SandboxReport, StandIns, Withheld},
    redact::Redacted,
    sandbox::Kernel,
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Checked {
    pub decision: &'static str,
    pub reason: Redacted,
    pub rule: Option<Redacted>,
    pub command: Redacted,
    /// What the config says it is for.
    pub description: Option<Redacted>,
    /// The last step's, which takes the appended arguments.
    pub argv: Vec<Redacted>,
    pub steps: Vec<CheckedStep>,
    pub layers: Vec<Origin>,
    pub boundary: Option<Description>,
    pub sandbox: SandboxReport,
    pub withheld: Withheld,
    pub stand_ins: StandIns,
    pub warnings: Vec<Redacted>,
}

#[derive(Debug, Serialize)]
pub(crate) struct CheckedStep {
    pub argv: Vec<Redacted>,
    /// The file that would be executed, if there is one yet.
    pub program: Option<Redacted>,
}

/// The verdict and the boundary that a run would get.
pub(crate) async fn check(facts: Facts) -> Result<Checked> {
    let redactor = facts.redactor.clone();
    let text = |text: &str| redactor.text(text);
    let steps: Vec<_> = facts.command.steps().cloned().collect();
    let mut checked = Checked {
        decision: "allow",
        reason: "every check passed".into(),
        rule: None,
        command: text(&facts.command.text),
        description: facts.command.configured.as_ref().and_then(|it| it.description.as_deref()).map(text),
        argv: Vec::new(),
        steps: Vec::new(),
        layers: origins(&facts),
        boundary: None,
        withheld: Withheld::default(),
        stand_ins: StandIns::default(),
        sandbox: SandboxReport { mode: facts.grants.mode.unwrap_or_default(), ..SandboxReport::default() },
        warnings: facts.warnings.iter().map(|warning| text(warning)).collect(),
    };
    let (permit, mut refusal) = match decide(&facts)? {
        Verdict::Allowed(permit) => (Some(permit), None),
        Verdict::Refused { refusal, trial } => (trial, Some(refusal)),
    };
    for step in steps {
        checked.argv = step.argv().iter().map(|word| text(&word.to_string_lossy())).collect();
        let program = match &permit {
            Some(_) if step.cd_target().is_none() => admit(&facts, &step, &step.argv()).ok(),
            _ => None,
        };
        let program = program.map(|path| text(&path.to_string_lossy()));
        checked.steps.push(CheckedStep { argv: checked.argv.clone(), program });
    }
    if let Some(permit) = permit {
        let launched = launch(&leave_out(&permit), None).await?;
        let disclosure = Disclosure::new(&facts, &permit, &launched);
        refusal = launched.required.clone().err().or(refusal);
        checked.sandbox = redacted_report(&launched.report, &redactor);
        checked.warnings.extend(disclosure.warnings.iter().map(|warning| text(&warning.to_string())));
        checked.withheld = disclosure.withheld(&redactor);
        checked.stand_ins = disclosure.stand_in_names(&redactor);
        checked.boundary = Some(Description::new(&facts, &permit, &launched, &redactor));
    }
    if let Some(refusal) = refusal {
        (checked.decision, checked.reason, checked.rule) = ("deny", text(&refusal.reason()), Some(text(&refusal.rule)));
    }
    Ok(checked)
}

/// What this host enforces for a made-up workspace that needs every protection, and the caveats.
pub(crate) async fn probe_host() -> Result<(SandboxReport, Kernel, Vec<Redacted>)> {
    let workspace =
        trial_workspace().context(|| "cannot make a trial workspace; set TMPDIR to a writable directory".into())?;
    let request =
        Request::argv(["true"]).directory(workspace.path()).profile("base").max_memory(1 << 40).max_procs(1 << 15);
    let project = Project::around(&request)?;
    let facts = gather(request, project, Client::Doctor)?;
    let redactor = facts.redactor.clone();
    let Verdict::Allowed(permit) = decide(&facts)? else { bail!("the trial was refused") };
    let launched = launch(&permit, None).await?;
    let caveats = launched.sandbox.caveats().iter().map(|caveat| redactor.text(caveat)).collect();
    Ok((redacted_report(&launched.report, &redactor), launched.sandbox.host().clone(), caveats))
}

fn trial_workspace() -> std::io::Result<tempfile::TempDir> {
    let directory = tempfile::Builder::new().prefix("palisade-doctor-").tempdir()?;
    std::fs::write(directory.path().join(".env"), "PASSWORD=made-up-for-the-trial\n")?;
    std::fs::create_dir(directory.path().join(".git"))?;
    Ok(directory)
}
