//! One run of a check, as it is stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{counts::Counts, snapshot::Snapshot};
use crate::{
    base::{error::Result, store::hex},
    policy::{
        names::SandboxMode,
        outcome::{Difference, StandIns, Status, StepResult},
    },
    redact::Redactor,
};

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
    /// Version 1 of the file has none.
    pub conditions: Option<Conditions>,
    /// `None` if no known runner reported.
    pub tests: Option<Counts>,
}

/// What ran, and with which access. It has names, and never a variable's value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Conditions {
    pub command: String,
    /// `None` for a command that was typed.
    pub definition: Option<Definition>,
    pub mode: SandboxMode,
    /// Each protection that did not hold in full, with its state.
    pub gaps: BTreeMap<String, String>,
    /// As flags, from every layer.
    pub grants: Vec<String>,
    pub variables: Vec<String>,
    pub stand_ins: StandIns,
    pub refused_hosts: Vec<String>,
    pub differences: Vec<Difference>,
}

/// The configured command that a check ran.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub name: String,
    pub package: Option<String>,
    /// Of what it runs, and of the settings that change what it does.
    pub digest: String,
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
    /// The topmost paths that git ignored when it ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
}

impl CheckRun {
    pub(crate) fn conditions(&self) -> Option<&Conditions> {
        self.outcome.as_ref()?.conditions.as_ref()
    }

    pub(crate) fn tests(&self) -> Option<&Counts> {
        self.outcome.as_ref()?.tests.as_ref()
    }

    /// Makes a pass prove nothing. An earlier reason stands.
    pub(super) fn doubt(&mut self, reason: &str) {
        if let Some(outcome) = &mut self.outcome {
            outcome.doubt.get_or_insert(reason.into());
        }
    }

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
