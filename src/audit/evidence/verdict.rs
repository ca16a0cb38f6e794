//! What the recorded checks say about the files as they are now.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{
    Lister,
    ledger::{Changes, CheckRun, Fingerprint, Ledger, Outcome, file_list, open, own_files},
    snapshot::{BUDGET, capture},
};
use crate::{
    base::{error::Result, store},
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
}

/// Judges `files` against `workspace`. With `names`, only those checks count, and each must be
/// there. Every file must hold a check, and stands alone: one shard never vouches for another.
pub(crate) fn assess(
    files: &[PathBuf],
    names: &[String],
    workspace: &Path,
    redactor: &Redactor,
    lister: Lister,
) -> Assessment {
    let mut ledgers = Vec::new();
    let mut outputs = BTreeSet::new();
    let mut lacks = Vec::new();
    for file in files {
        let mut ledger = read(file, workspace).unwrap_or_else(|error| {
            lacks.push(redactor.text(&error.to_string()).into_string());
            Ledger::default()
        });
        if ledger.checks.is_empty() {
            lacks.push(format!("no check is recorded in {}", file.display()));
        }
        ledger.checks.retain(|run| names.is_empty() || names.contains(&run.name));
        outputs.append(&mut ledger.outputs);
        outputs.extend(own_files(file, workspace));
        ledgers.push((file, ledger));
    }
    let snapshot = capture(workspace, lister, &outputs, BUDGET);
    let now = Fingerprint::of(&snapshot, redactor);

    let mut present = None;
    let mut checks = Vec::new();
    for (file, ledger) in &ledgers {
        let latest: BTreeMap<_, _> = ledger.checks.iter().map(|run| (&run.name, run)).collect();
        for run in &ledger.checks {
            let Some((verdict, note)) = judge(run, latest[&run.name], &now) else { continue };
            let then = run.after.digest().and_then(|digest| ledger.file_lists.get(digest));
            let changed_since = match (then, &snapshot) {
                (Some(then), Ok(snapshot)) if run.after != now => {
                    let present = present.get_or_insert_with(|| file_list(snapshot, redactor));
                    Changes::between(then, present)
                }
                _ => Changes::default(),
            };
            let (run, file) = (run.clone(), file.to_path_buf());
            checks.push(Judged { run, file, verdict, note, changed_since });
        }
    }
    let absent = names.iter().filter(|name| checks.iter().all(|check| check.run.name != **name));
    lacks.extend(absent.map(|name| format!("no check is recorded under the name `{name}`")));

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

fn read(file: &Path, workspace: &Path) -> Result<Ledger> {
    if !file.exists() {
        return Ok(Ledger::default());
    }
    let (dir, name) = open(file, workspace)?;
    store::read_json(&dir, &name)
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
