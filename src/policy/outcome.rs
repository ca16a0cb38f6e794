//! What became of a request: the plain data that results, the audit log and reports share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::names::{DifferenceKind, Protection, SandboxMode, vocabulary};
use crate::base::fix::{Allow, as_flags};

/// Past this, a reason takes no further cause.
const LONGEST_REASON: usize = 1000;

vocabulary! {
    /// How a run or one of its steps ended.
    pub enum Status as "status" {
        /// It exited with code 0.
        Passed = "passed",
        /// It exited with another code, or a signal ended it.
        Failed = "failed",
        /// Commands are switched off, or an earlier step decided against this one.
        Skipped = "skipped",
        /// It ran out of time.
        TimedOut = "timed_out",
        /// It could not be started.
        Error = "error",
        /// Policy refused it, or a required protection is missing.
        Blocked = "blocked",
        /// The caller stopped it.
        Cancelled = "cancelled",
    }
}

vocabulary! {
    /// How far a protection held for one run.
    pub enum ProtectionState as "protection state" {
        /// It held.
        Enforced = "enforced",
        /// It held in part; the reason says where not.
        Partial = "partial",
        /// It did not hold.
        Missing = "missing",
        /// There was nothing to protect.
        NotRequested = "not-requested",
    }
}

/// One protection, as it was applied to one run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProtectionReport {
    /// How far it held.
    pub state: ProtectionState,
    /// The mechanisms behind it, such as `landlock`.
    pub by: Vec<String>,
    /// The cause of a gap, or what else is worth knowing.
    pub reason: Option<String>,
}

/// Requested against enforced, for every protection.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SandboxReport {
    /// The mode that the run asked for.
    pub mode: SandboxMode,
    /// Empty when the request was refused before a sandbox was built.
    pub protections: BTreeMap<Protection, ProtectionReport>,
}

impl SandboxReport {
    /// Takes back the claim that `protection` holds in full. False if there was no such claim.
    pub(crate) fn weaken(&mut self, protection: Protection, reason: &str) -> bool {
        let Some(held) = self.protections.get_mut(&protection) else { return false };
        match (held.state, &mut held.reason) {
            _ if !self.mode.confines() => return false,
            (ProtectionState::Missing, _) => return false,
            (ProtectionState::Partial, Some(known)) if known.len() < LONGEST_REASON => {
                *known += &format!(", and {reason}")
            }
            (ProtectionState::Partial, _) => {}
            _ => (held.state, held.reason) = (ProtectionState::Partial, Some(reason.into())),
        }
        true
    }

    /// Keeps, for each protection, the weaker of this report and `other`.
    pub(crate) fn merge(&mut self, other: Self) {
        let strength = |held: &ProtectionReport| match held.state {
            ProtectionState::Missing => 0,
            ProtectionState::Partial => 1,
            ProtectionState::Enforced | ProtectionState::NotRequested => 2,
        };
        self.mode = other.mode;
        for (protection, held) in other.protections {
            if self.protections.get(&protection).is_none_or(|known| strength(&held) < strength(known)) {
                self.protections.insert(protection, held);
            }
        }
    }

    /// The protections that are `partial` or `missing`.
    pub(crate) fn gaps(&self) -> impl Iterator<Item = (Protection, &ProtectionReport)> {
        self.protections
            .iter()
            .filter(|(_, report)| matches!(report.state, ProtectionState::Partial | ProtectionState::Missing))
            .map(|(protection, report)| (*protection, report))
    }
}

/// Something that the sandbox was seen to refuse.
#[derive(Debug, Clone, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Denial {
    /// What was tried, such as `read`, `write` or `connect`.
    pub operation: String,
    /// The real path, or `host:port`.
    pub target: String,
    /// The flags that would allow it. `None` where nothing should.
    pub suggestion: Option<String>,
    /// The program that tried, where known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// Why there is no suggestion, or what else is worth knowing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// What `suggestion` spells out.
    #[serde(skip)]
    pub(crate) allow: Vec<Allow>,
    /// Whether it was named while the command ran.
    #[serde(skip)]
    pub(crate) was_told: bool,
}

/// One that was stored and read again equals its original.
impl PartialEq for Denial {
    fn eq(&self, other: &Self) -> bool {
        let Self { operation, target, suggestion, program, note, allow: _, was_told: _ } = self;
        (operation, target, suggestion, program, note)
            == (&other.operation, &other.target, &other.suggestion, &other.program, &other.note)
    }
}

impl Denial {
    pub(crate) fn new(operation: &str, target: impl Into<String>, allow: Vec<Allow>, note: Option<String>) -> Self {
        let (operation, target) = (operation.into(), target.into());
        let mut denial =
            Self { operation, target, suggestion: None, program: None, note, allow: Vec::new(), was_told: false };
        denial.suggest(allow);
        denial
    }

    pub(crate) fn suggest(&mut self, allow: Vec<Allow>) {
        self.suggestion = (!allow.is_empty()).then(|| as_flags(&allow));
        self.allow = allow;
    }

    /// Everything in it that could hold a secret.
    pub(crate) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let Self { operation, target, suggestion, program, note, allow, was_told: _ } = self;
        let values = allow.iter_mut().filter_map(Allow::value_mut);
        [operation, target].into_iter().chain(suggestion).chain(program).chain(note).chain(values)
    }
}

/// A way in which Palisade knows that it changed an outcome.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// What happened.
    pub kind: DifferenceKind,
    /// The file or the service that it happened to.
    pub target: String,
    /// The flags that would cure it.
    pub suggestion: Option<String>,
}

/// What held stand-ins in place of secrets: names, never values.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StandIns {
    /// The names of the variables.
    pub variables: Vec<String>,
    /// The paths of the files.
    pub files: Vec<String>,
}

/// One request to a host whose requests the proxy reads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HttpRequest {
    pub method: String,
    /// With its port.
    pub host: String,
    /// With its query.
    pub path: String,
    /// Why it was not sent.
    #[serde(default, rename = "reason", skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

/// What a run kept back from its command: names, never values.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Withheld {
    /// Variables of the caller's, less those that lead outside, such as an agent's socket.
    pub variables: Vec<String>,
    /// The paths of the files that were hidden.
    pub files: Vec<String>,
}

/// One program of a command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StepResult {
    /// Its words, redacted.
    pub argv: Vec<String>,
    /// How it ended.
    pub status: Status,
    /// Its exit code, or 128 plus the signal that ended it. `None` if it never ran.
    pub exit_code: Option<i32>,
    /// Wall-clock time in milliseconds.
    pub duration_ms: u64,
}
