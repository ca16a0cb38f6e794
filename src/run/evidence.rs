//! A run as a check: fingerprints of the workspace before and after it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use nix::sys::signal::Signal;

use super::{
    git::{Deadline, confined_git, interruptibly},
    record::Record,
    runtime::Controls,
};
use crate::{
    audit::evidence::{self, Outcome, Recording},
    base::{error::Result, paths},
    config::request::Target,
    facts::Facts,
    policy::outcome::Status,
    redact::Redactor,
};

/// The caller's wishes. A configured command can ask for evidence too.
#[derive(Default)]
pub(crate) struct EvidenceOptions {
    pub wanted: bool,
    pub file: Option<PathBuf>,
    /// Files that the caller writes about the run, which fingerprints leave out.
    pub reports: Vec<PathBuf>,
}

/// The files that git sees in `directory`, as an [`evidence::Lister`] gives them.
pub(crate) fn visible_files(directory: &Path, deadline: &Deadline) -> Result<Vec<u8>> {
    confined_git(directory, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"], &[], deadline)
}

/// A check that is to be recorded.
pub(super) struct Check {
    name: String,
    file: PathBuf,
    workspace: PathBuf,
    reports: Vec<PathBuf>,
    redactor: Redactor,
    timeout: Option<Duration>,
    /// Why its exit status may not tell of every failure.
    doubt: Option<String>,
}

pub(super) struct Begun {
    pub recording: Recording,
    timeout: Option<Duration>,
    doubt: Option<String>,
}

impl Check {
    pub(super) fn of(facts: &Facts, options: &EvidenceOptions) -> Option<Self> {
        let project = &facts.project;
        let is_configured = facts.command.configured.as_ref().is_some_and(|command| command.evidence);
        let file = match &options.file {
            Some(file) => paths::absolute(file, &project.origin),
            None if options.wanted || is_configured => evidence::default_file(&project.state.path, project.scope()),
            None => return None,
        };
        let mut reports: Vec<_> = options.reports.iter().map(|it| paths::absolute(it, &project.origin)).collect();
        reports.push(facts.audit_log());
        reports.extend(project.config.mirror_audit.clone());
        let (workspace, redactor) = (project.scope().to_owned(), facts.redactor.clone());
        let doubt = facts.command.steps().find_map(|step| evidence::lost_failure(&step.argv()));
        Some(Self { name: name(facts), file, workspace, reports, redactor, timeout: facts.grants.timeout, doubt })
    }

    /// Takes the first fingerprint. Also returns the signal that cut it short.
    pub(super) async fn begin(self, run_id: String, controls: &mut Controls) -> (Result<Begun>, Option<Signal>) {
        let Self { name, file, workspace, reports, redactor, timeout, doubt } = self;
        interruptibly(timeout, controls, move |deadline| {
            let lister = |directory: &Path| visible_files(directory, deadline);
            let recording = Recording::begin(&file, &workspace, &reports, (&name, &run_id), redactor, &lister)?;
            Ok(Begun { recording, timeout, doubt })
        })
        .await
    }
}

impl Begun {
    /// Takes the second.
    pub(super) async fn finish(self, record: &mut Record<'_>, controls: &mut Controls) {
        if let Some(doubt) = self.doubt.as_ref().filter(|_| record.result.status == Status::Passed) {
            record.warn(format!("the check's evidence is unverified: {doubt}; use a `run` string in the config"));
        }
        let result = &record.result;
        let exit_code = if result.signal.is_some() { Some(result.exit.into()) } else { result.exit_code };
        let outcome = Outcome { status: result.status, exit_code, steps: result.steps.clone(), doubt: self.doubt };
        // Whoever has cancelled the run is not kept waiting.
        let timeout = if result.status == Status::Cancelled { Some(Duration::ZERO) } else { self.timeout };
        let finish = move |deadline: &Deadline| self.recording.finish(outcome, &|dir| visible_files(dir, deadline));
        let (finished, signal) = interruptibly(timeout, controls, finish).await;
        if let Err(error) = finished {
            record.warn(format!("the check's evidence is unverified: {error}"));
        }
        if let Some(signal) = signal {
            record.result.cancel(signal);
        }
    }
}

/// What tells one check from another.
fn name(Facts { request, project, cwd, .. }: &Facts) -> String {
    let text = request.target.text();
    match (&request.target, &request.package, cwd.strip_prefix(project.scope())) {
        (Target::Named(..), Some(package), _) => format!("{text} (in {package})"),
        (_, _, Ok(inside)) if inside != Path::new("") => format!("{text} (in {})", inside.display()),
        _ => text,
    }
}
