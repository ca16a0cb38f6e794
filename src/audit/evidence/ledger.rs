//! The evidence file: each run of each check, with the fingerprints around it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Lister,
    snapshot::{BUDGET, Snapshot, capture},
};
use crate::{
    base::{
        error::{Context, Result, bail},
        paths,
        store::{self, Dir, Versioned, hex},
    },
    policy::outcome::{Status, StepResult},
    redact::Redactor,
};

/// Beyond this many runs, those that can no longer decide a verdict are forgotten.
const MAX_RUNS: usize = 200;
/// File lists only serve to name what changed, so older ones give way at this size.
const MAX_LISTS_BYTES: usize = 32 << 20;
/// Changed files that are named. The rest are counted.
const MAX_NAMED: usize = 100;

/// The digest of a snapshot, or why there is none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Fingerprint {
    Digest(String),
    Incomplete(String),
}

/// Each path with the start of its hash: enough to name a change, though not to rule one out.
pub(super) type FileList = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Changes {
    pub count: usize,
    /// The first few, each as a path and `added`, `modified` or `removed`.
    pub files: BTreeMap<String, String>,
}

/// How a check ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outcome {
    pub status: Status,
    pub exit_code: Option<i32>,
    pub steps: Vec<StepResult>,
    /// Why a pass proves nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CheckRun {
    pub name: String,
    pub run_id: String,
    pub at: String,
    /// `None` until the check ends, and for ever if Palisade is killed first.
    #[serde(flatten)]
    pub outcome: Option<Outcome>,
    pub before: Fingerprint,
    pub after: Fingerprint,
    pub changed_by_check: Changes,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Ledger {
    /// Oldest first.
    pub checks: Vec<CheckRun>,
    /// Palisade's own reports in the workspace, which no snapshot includes.
    pub outputs: BTreeSet<String>,
    /// By the digest of their snapshot.
    pub file_lists: BTreeMap<String, FileList>,
}

impl Versioned for Ledger {
    const VERSION: u64 = 1;
}

/// Where the evidence of `workspace` is kept unless a file is chosen.
pub(crate) fn default_file(state_dir: &Path, workspace: &Path) -> PathBuf {
    state_dir.join("evidence").join(store::workspace_key(workspace) + ".json")
}

/// Forgets every check in `file`.
pub(crate) fn clear(file: &Path, workspace: &Path) -> Result<()> {
    let (dir, name) = open(file, workspace)?;
    store::update_json(&dir, &name, |ledger: &mut Ledger| {
        *ledger = Ledger { outputs: std::mem::take(&mut ledger.outputs), ..Ledger::default() };
        Ok(())
    })
}

pub(super) fn open(file: &Path, workspace: &Path) -> Result<(Dir, String)> {
    let held = Dir::holding(file, workspace);
    let (dir, name) = held.context(|| format!("cannot use the evidence file {}", file.display()))?;
    let Ok(name) = name.into_string() else {
        bail!("the name of the evidence file {} is not UTF-8; choose another", file.display())
    };
    Ok((dir, name))
}

/// What Palisade makes in `workspace` when it writes `file`: that, and its lock.
pub(super) fn own_files(file: &Path, workspace: &Path) -> Vec<String> {
    let real = std::path::absolute(file).and_then(|file| paths::resolve(&file)).ok();
    let inside = real.as_ref().and_then(|it| it.real.strip_prefix(workspace).ok()?.to_str());
    inside.map_or(Vec::new(), |path| vec![path.to_owned(), format!("{path}.flock")])
}

/// A check that has begun.
pub(crate) struct Recording {
    dir: Dir,
    file_name: String,
    workspace: PathBuf,
    outputs: BTreeSet<String>,
    redactor: Redactor,
    run: CheckRun,
    before: Option<Snapshot>,
}

impl Recording {
    /// Takes the first snapshot and notes the check as unfinished. `reports` are the other files
    /// that Palisade writes for this run; `workspace` is a real path.
    pub(crate) fn begin(
        file: &Path,
        workspace: &Path,
        reports: &[PathBuf],
        (name, run_id): (&str, &str),
        redactor: Redactor,
        lister: Lister,
    ) -> Result<Self> {
        let (dir, file_name) = open(file, workspace)?;
        let mut outputs = store::read_json::<Ledger>(&dir, &file_name)?.outputs;
        let written = reports.iter().map(PathBuf::as_path).chain([file]);
        outputs.extend(written.flat_map(|path| own_files(path, workspace)));
        let before = capture(workspace, lister, &outputs, BUDGET);
        let run = CheckRun {
            name: redactor.text(name).into_string(),
            run_id: run_id.to_owned(),
            at: crate::audit::now(),
            outcome: None,
            before: Fingerprint::of(&before, &redactor),
            after: Fingerprint::Incomplete("the check did not finish".into()),
            changed_by_check: Changes::default(),
        };
        let (workspace, before) = (workspace.to_owned(), before.ok());
        let recording = Self { dir, file_name, workspace, outputs, redactor, run, before };
        recording.store(None)?;
        Ok(recording)
    }

    /// Takes the second snapshot, once nothing of the command is left running. An incomplete
    /// capture is recorded, and is an error too.
    pub(crate) fn finish(mut self, outcome: Outcome, lister: Lister) -> Result<()> {
        let after = capture(&self.workspace, lister, &self.outputs, BUDGET);
        self.run.outcome = Some(outcome);
        self.run.after = Fingerprint::of(&after, &self.redactor);
        let list = |snapshot: &Snapshot| file_list(snapshot, &self.redactor);
        let after = after.as_ref().ok().map(list);
        if let (Some(before), Some(after)) = (&self.before, &after)
            && self.run.before != self.run.after
        {
            self.run.changed_by_check = Changes::between(&list(before), after);
        }
        self.store(after)?;
        match self.run.before.fault().or(self.run.after.fault()) {
            Some(reason) => bail!("{reason}"),
            None => Ok(()),
        }
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.dir.path().join(&self.file_name)
    }

    fn store(&self, files: Option<FileList>) -> Result<()> {
        store::update_json(&self.dir, &self.file_name, |ledger: &mut Ledger| {
            match ledger.checks.iter_mut().find(|run| run.run_id == self.run.run_id) {
                Some(begun) => begun.clone_from(&self.run),
                None => ledger.checks.push(self.run.clone()),
            }
            ledger.outputs.extend(self.outputs.iter().cloned());
            ledger.file_lists.extend(self.run.after.digest().map(String::from).zip(files));
            ledger.prune();
            Ok(())
        })
    }
}

impl Ledger {
    /// Keeps each check's latest run, and a failure for each check and contents: no number of
    /// retries may push one out.
    pub(super) fn prune(&mut self) {
        let (mut names, mut failures, mut lists) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        let mut kept = Vec::new();
        for run in self.checks.iter().rev() {
            let is_latest = names.insert(&run.name);
            let contents = (&run.name, run.before.digest(), run.after.digest());
            if (run.has_failed() && failures.insert(contents)) || is_latest || kept.len() < MAX_RUNS {
                kept.push(run.clone());
            }
            if is_latest && let Some(digest) = run.after.digest() {
                lists.extend(self.file_lists.remove_entry(digest));
            }
        }
        kept.reverse();
        self.checks = kept;
        let mut bytes = 0;
        let fits = |(_, list): &(String, FileList)| {
            bytes += list.keys().map(|path| path.escape_debug().count() + 32).sum::<usize>();
            bytes <= MAX_LISTS_BYTES
        };
        self.file_lists = lists.into_iter().take_while(fits).collect();
    }
}

impl CheckRun {
    /// A step that failed counts even where `;` or `||` let the command exit 0.
    pub(crate) fn has_failed(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| {
            matches!(outcome.status, Status::Failed | Status::TimedOut)
                || (matches!(outcome.status, Status::Passed | Status::Blocked)
                    && outcome.steps.iter().any(|step| step.exit_code.is_some_and(|c| c != 0)))
        })
    }
}

impl Fingerprint {
    pub(super) fn of(capture: &Result<Snapshot>, redactor: &Redactor) -> Self {
        match capture {
            Ok(snapshot) => Self::Digest(snapshot.digest()),
            Err(cause) => Self::Incomplete(redactor.text(&cause.to_string()).into_string()),
        }
    }

    pub(super) fn fault(&self) -> Option<&str> {
        match self {
            Self::Digest(_) => None,
            Self::Incomplete(reason) => Some(reason),
        }
    }

    pub(crate) fn digest(&self) -> Option<&str> {
        match self {
            Self::Digest(digest) => Some(digest),
            Self::Incomplete(_) => None,
        }
    }
}

pub(super) fn file_list(snapshot: &Snapshot, redactor: &Redactor) -> FileList {
    let name = |path: &[u8]| match str::from_utf8(path) {
        Ok(path) => redactor.text(path).into_string(),
        Err(_) => redactor.text(&path.escape_ascii().to_string()).into_string(),
    };
    snapshot.entries.iter().map(|(path, hash)| (name(path), hex(&hash[..8]))).collect()
}

impl Changes {
    pub(super) fn between(old: &FileList, new: &FileList) -> Self {
        let gone = old.keys().filter(|path| !new.contains_key(*path)).map(|path| (path, "removed"));
        let others = new.iter().filter_map(|(path, hash)| match old.get(path) {
            None => Some((path, "added")),
            Some(was) => (was != hash).then_some((path, "modified")),
        });
        let all: BTreeMap<_, _> = gone.chain(others).collect();
        let named = all.iter().take(MAX_NAMED).map(|(path, how)| (path.to_string(), (*how).into()));
        Self { count: all.len(), files: named.collect() }
    }
}
