//! A run as a check: fingerprints of the workspace before and after it.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use nix::sys::signal::Signal;

use super::{
    definition,
    git::{Deadline, confined_git, interruptibly},
    record::Record,
    runtime::Controls,
    written::{LARGEST_REPORT, Written},
};
use crate::{
    audit::evidence::{self, Activity, Conditions, Counts, Outcome, Place, Presence, Recording, Summaries},
    base::{error::Result, files::read_start, glob::Globs, paths, variables::Variables},
    facts::Facts,
    policy::{names::Capability, outcome::Status},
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

/// The files that git sees in `directory`, as a fingerprint needs them.
pub(crate) fn visible_files(directory: &Path, deadline: &Deadline) -> Result<Vec<u8>> {
    confined_git(directory, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"], &[], deadline)
}

/// Notes that a command runs, for the checks that it may outdate.
pub(super) fn note_presence(facts: &Facts, check: Option<&Begun>, run_id: &str) -> Option<Presence> {
    let activity = match check {
        Some(_) => Activity::Check,
        None if facts.grants.has(Capability::PackageInstall) => Activity::Install,
        None => Activity::Other,
    };
    Presence::note(&facts.project.evidence_place(), run_id, activity)
}

/// A check that is to be recorded.
pub(super) struct Check {
    name: String,
    file: PathBuf,
    place: Place,
    reports: Vec<PathBuf>,
    redactor: Redactor,
    watch: Watch,
}

pub(super) struct Begun {
    pub recording: Recording,
    watch: Watch,
}

/// What is learnt of a check while it runs.
struct Watch {
    timeout: Option<Duration>,
    /// Why a pass would prove nothing.
    doubt: Option<String>,
    conditions: Conditions,
    summaries: Arc<Mutex<Summaries>>,
    from_reports: Counts,
}

impl Check {
    /// From now on, the command's output is counted.
    pub(super) fn of(facts: &mut Facts, options: &EvidenceOptions) -> Option<Self> {
        let project = &facts.project;
        let is_configured = facts.command.configured.as_ref().is_some_and(|command| command.evidence);
        let file = match &options.file {
            Some(file) => paths::absolute(file, &project.origin),
            None if options.wanted || is_configured => project.evidence_place().default_file(),
            None => return None,
        };
        let mut reports: Vec<_> = options.reports.iter().map(|it| paths::absolute(it, &project.origin)).collect();
        reports.push(facts.audit_log());
        reports.extend(project.config.mirror_audit.clone());
        let (place, redactor) = (project.evidence_place(), facts.redactor.clone());
        let lost = facts.command.steps().find_map(|step| evidence::lost_failure(&step.argv()));
        let doubt =
            lost.map(|cause| format!("{cause}; use a `run` string in the config")).or(definition::departure(facts));
        let text = |text: &String| redactor.text(text).into_string();
        let conditions = Conditions {
            command: text(&facts.command.text),
            definition: definition::of(facts),
            grants: facts.grants.as_flags().iter().map(|flag| redactor.flag(flag).into_string()).collect(),
            ..Conditions::default()
        };
        let (doubt, summaries) = (doubt.as_ref().map(text), Arc::<Mutex<Summaries>>::default());
        let counter = Arc::clone(&summaries);
        facts.request.stdio.tap(move |stream, bytes| {
            counter.lock().unwrap_or_else(PoisonError::into_inner).push(stream, bytes);
        });
        let watch =
            Watch { timeout: facts.grants.timeout, doubt, conditions, summaries, from_reports: Counts::default() };
        Some(Self { name: definition::name(facts), file, place, reports, redactor, watch })
    }

    /// Takes the first fingerprint. Also returns the signal that cut it short.
    pub(super) async fn begin(self, run_id: String, controls: &mut Controls) -> (Result<Begun>, Option<Signal>) {
        let Self { name, file, place, reports, redactor, watch } = self;
        interruptibly(watch.timeout, controls, move |deadline| {
            let lister = |directory: &Path| visible_files(directory, deadline);
            let recording = Recording::begin(&file, place, &reports, (&name, &run_id), redactor, &lister)?;
            Ok(Begun { recording, watch })
        })
        .await
    }
}

impl Begun {
    pub(super) fn note_variables(&mut self, variables: &Variables, record: &Record<'_>) {
        self.watch.conditions.variables = variables.keys().map(|name| record.redact(&name.to_string_lossy())).collect();
    }

    /// Counts the JUnit reports that the run wrote, unless its output has told already.
    pub(super) fn read_reports(&mut self, written: &Written, facts: &Facts) {
        if self.watch.summaries().is_some_and(|counts| counts.any_ran()) {
            return;
        }
        let lists = facts.toolchains.profiles.iter().flat_map(|it| it.disposable.iter().chain(&it.dependencies));
        let files = written.files(&Globs::lenient(lists));
        for file in &files.paths {
            if file.extension().is_some_and(|extension| extension == "xml")
                && let Some(counts) = read_start(file, LARGEST_REPORT).and_then(|bytes| evidence::count_junit(&bytes))
            {
                self.watch.from_reports.add("junit", counts);
            }
        }
    }

    /// Takes the second fingerprint.
    pub(super) async fn finish(self, record: &mut Record<'_>, controls: &mut Controls) {
        let Self { recording, watch } = self;
        // Whoever has cancelled the run is not kept waiting.
        let timeout = if record.result.status == Status::Cancelled { Some(Duration::ZERO) } else { watch.timeout };
        let outcome = watch.into_outcome(record, recording.skipped_before);
        let no_test_ran = outcome.tests.as_ref().is_some_and(|tests| !tests.any_ran());
        if let Some(doubt) = outcome.doubt.as_deref().or(no_test_ran.then_some("no test ran"))
            && outcome.status == Status::Passed
        {
            record.warn(format!("the check's evidence is unverified: {doubt}"));
        }
        if let Some(tests) = outcome.tests.as_ref().filter(|tests| tests.skipped_before.is_some()) {
            record.warn(format!("the check's tests: {tests}"));
        }
        let finish = move |deadline: &Deadline| recording.finish(outcome, &|dir| visible_files(dir, deadline));
        let (finished, signal) = interruptibly(timeout, controls, finish).await;
        if let Err(error) = finished {
            record.warn(format!("the check's evidence is unverified: {error}"));
        }
        if let Some(signal) = signal {
            record.result.cancel(signal);
        }
    }
}

impl Watch {
    fn summaries(&self) -> Option<Counts> {
        self.summaries.lock().unwrap_or_else(PoisonError::into_inner).finish()
    }

    fn into_outcome(self, Record { result, .. }: &Record<'_>, skipped_before: Option<u64>) -> Outcome {
        let mut tests = if self.from_reports.from.is_empty() { self.summaries() } else { Some(self.from_reports) };
        if let Some(tests) = &mut tests {
            tests.skipped_before = skipped_before.filter(|before| *before < tests.skipped);
        }
        let to_hosts = result.denials.iter().filter(|denial| matches!(&*denial.operation, "connect" | "lookup"));
        let conditions = Conditions {
            mode: result.sandbox.mode,
            gaps: result.sandbox.gaps().map(|(name, held)| (name.to_string(), held.state.to_string())).collect(),
            stand_ins: result.stand_ins.clone(),
            refused_hosts: to_hosts.map(|denial| denial.target.clone()).collect(),
            differences: result.differences.clone(),
            ..self.conditions
        };
        let exit_code = if result.signal.is_some() { Some(result.exit.into()) } else { result.exit_code };
        let (status, steps) = (result.status, result.steps.clone());
        Outcome { status, exit_code, steps, doubt: self.doubt, conditions: Some(conditions), tests }
    }
}
