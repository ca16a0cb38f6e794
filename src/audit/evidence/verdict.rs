//! What the recorded checks say about the files as they are now.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use serde::Serialize;

use super::{
    check::{Changes, CheckRun, Definition, Fingerprint, Outcome, file_list},
    later_runs::{LaterRuns, Leftovers},
    ledger::{Origin, Shard},
    place::Place,
    snapshot::{BUDGET, Lister, capture},
};
use crate::{
    policy::{names::vocabulary, outcome::Status},
    redact::Redactor,
};

vocabulary! {
    /// From worst to best. The worst that any check earns is the verdict.
    pub(crate) enum Verdict as "verdict" {
        Failed = "Checks failed",
        Unverified = "Unverified",
        Recorded = "Checks recorded",
        Matched = "Checks matched final snapshot",
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Assessment {
    pub verdict: Verdict,
    pub reason: String,
    pub now: Fingerprint,
    /// Each check's latest run, and its failures.
    pub checks: Vec<Judged>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Judged {
    #[serde(flatten)]
    pub run: CheckRun,
    pub file: PathBuf,
    /// `None` for a run that no longer decides.
    pub verdict: Option<Verdict>,
    pub note: String,
    pub changed_since: Changes,
    #[serde(skip)]
    pub(super) origin: Origin,
}

pub(crate) struct Question<'a> {
    pub place: &'a Place,
    /// The checks that must be there.
    pub required: Vec<String>,
    /// If there are any, only these count.
    pub only: Vec<String>,
    /// Files of Palisade's own in the workspace, which the fingerprint leaves out.
    pub outputs: BTreeSet<String>,
    /// The digest of a command in the config as it is now, by its name and its package.
    pub digest_of: &'a dyn Fn(&str, Option<&str>) -> Option<String>,
    pub leftovers: Leftovers,
    pub redactor: &'a Redactor,
    pub lister: Lister<'a>,
}

/// Judges `shards` against the workspace. Each must hold a check. `lacks` says which could not be read.
pub(crate) fn assess(mut shards: Vec<Shard>, mut lacks: Vec<String>, question: &Question<'_>) -> Assessment {
    let Question { place, required, only, redactor, .. } = question;
    let mut outputs = question.outputs.clone();
    for Shard { file, ledger, .. } in &mut shards {
        if ledger.checks.is_empty() && (*file != place.default_file() || required.is_empty()) {
            lacks.push(format!("no check is recorded in {}", file.display()));
        }
        ledger.checks.retain(|run| only.is_empty() || only.contains(&run.name));
        outputs.append(&mut ledger.outputs);
    }
    let snapshot = capture(&place.workspace, question.lister, &outputs, BUDGET);
    let (now, later_runs) = (Fingerprint::of(&snapshot, redactor), LaterRuns::read(place));

    let mut present = None;
    let mut checks = Vec::new();
    for Shard { file, ledger, origin } in &shards {
        let latest: BTreeMap<_, _> = ledger.checks.iter().map(|run| (&run.name, run)).collect();
        for run in &ledger.checks {
            let Some((mut verdict, mut note)) = judge(run, latest[&run.name], &now) else { continue };
            if verdict > Some(Verdict::Unverified) {
                let disturbed = || later_runs.disturbance(run, &place.workspace, &question.leftovers);
                let cause = redefined(run, question).or_else(|| (*origin == Origin::Here).then(disturbed)?);
                if let Some(cause) = cause {
                    (verdict, note) = (Some(Verdict::Unverified), format!("is outdated: {}", redactor.text(&cause)));
                }
            }
            let then = run.after.digest().and_then(|digest| ledger.file_lists.get(digest));
            let changed_since = match (then, &snapshot) {
                (Some(then), Ok(snapshot)) if run.after != now => {
                    let present = present.get_or_insert_with(|| file_list(snapshot, redactor));
                    Changes::between(then, present)
                }
                _ => Changes::default(),
            };
            let run = CheckRun { ignored: Vec::new(), ..run.clone() };
            checks.push(Judged { run, file: file.clone(), verdict, note, changed_since, origin: *origin });
        }
    }
    let absent = required.iter().filter(|name| checks.iter().all(|check| check.run.name != **name));
    lacks.extend(absent.map(|name| format!("`{name}` never ran: no check is recorded under that name")));

    let earned =
        checks.iter().filter_map(|check| Some((check.verdict?, format!("`{}` {}", check.run.name, check.note))));
    let worst =
        earned.chain(lacks.into_iter().map(|lack| (Verdict::Unverified, lack))).min_by_key(|(verdict, _)| *verdict);
    let (verdict, reason) = match worst {
        Some((Verdict::Matched, _)) => (Verdict::Matched, "each check passed on these files".into()),
        Some(worst) => worst,
        None => (Verdict::Unverified, "no check is recorded".into()),
    };
    Assessment { verdict, reason, now, checks }
}

/// Why the config, as it is now, means another command by the check's name.
fn redefined(run: &CheckRun, question: &Question<'_>) -> Option<String> {
    match &run.conditions()?.definition {
        Some(Definition { name, package, digest }) => {
            let is_the_same = (question.digest_of)(name, package.as_deref()).is_some_and(|now| now == *digest);
            (!is_the_same).then(|| "it ran under another definition than the config has".into())
        }
        None => (question.digest_of)(&run.name, None).map(|_| "it was typed, and the config has such a command".into()),
    }
}

/// What `run` counts for, and why. `None` for a run that is of no more interest.
fn judge(run: &CheckRun, latest: &CheckRun, now: &Fingerprint) -> Option<(Option<Verdict>, String)> {
    let is_latest = std::ptr::eq(run, latest);
    let says = |verdict, note: &str| Some((Some(verdict), note.to_owned()));
    if run.has_failed() {
        let stands = match run.after.digest().and(now.digest()) {
            Some(_) => run.before == *now || run.after == *now,
            // With a fingerprint missing, only a later run on other contents sets it aside.
            None => is_latest || run.before.digest() == latest.before.digest(),
        };
        let was_retried = !is_latest && status(latest) == Some(Status::Passed);
        return match (stands, is_latest) {
            (true, _) if status(run) == Some(Status::Passed) => {
                says(Verdict::Failed, "has a step that failed on these contents")
            }
            (true, _) if was_retried && latest.after == *now => {
                says(Verdict::Failed, "failed on these contents, then passed: it is flaky")
            }
            (true, _) => says(Verdict::Failed, "failed on these contents"),
            (false, true) => says(Verdict::Unverified, "is outdated: it failed on older contents"),
            (false, false) => Some((None, "failed on older contents".into())),
        };
    }
    if !is_latest {
        return None;
    }
    if let Some(Outcome { status: Status::Passed, doubt: Some(doubt), .. }) = &run.outcome {
        return says(Verdict::Unverified, &format!("exited 0, but {doubt}"));
    }
    if status(run) == Some(Status::Passed) && run.tests().is_some_and(|tests| !tests.any_ran()) {
        return says(Verdict::Unverified, "exited 0, but no test ran");
    }
    let incomplete = [&run.before, &run.after, now].into_iter().find_map(Fingerprint::fault);
    match (status(run), incomplete) {
        (None, _) => says(Verdict::Unverified, "has no exit code: it did not finish"),
        (Some(Status::Passed), Some(reason)) => {
            says(Verdict::Unverified, &format!("has an incomplete capture: {reason}"))
        }
        (Some(Status::Passed), None) if run.after != *now => {
            says(Verdict::Unverified, "is outdated: files changed since it ran")
        }
        (Some(Status::Passed), None) if run.before != run.after => {
            says(Verdict::Recorded, "passed, but changed files as it ran")
        }
        (Some(Status::Passed), None) => says(Verdict::Matched, "passed on these contents"),
        (Some(status), _) => says(Verdict::Unverified, &format!("has no exit code: {status}")),
    }
}

fn status(run: &CheckRun) -> Option<Status> {
    run.outcome.as_ref().map(|outcome| outcome.status)
}
