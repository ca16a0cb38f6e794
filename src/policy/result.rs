//! What became of a request.

use serde::Serialize;

use super::outcome::{Denial, Difference, SandboxReport, StandIns, Status, StepResult, Withheld};
use crate::base::fix::Message;

/// What became of a request. Every text in it has been redacted.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunResult {
    /// The command, as one would type it.
    pub command: String,
    /// How it ended.
    pub status: Status,
    /// Wall-clock time in milliseconds; 0 for a refusal.
    pub duration_ms: u64,
    /// The end of its standard output.
    pub stdout: String,
    /// The end of its standard error.
    pub stderr: String,
    /// Its own exit code, if it exited.
    pub exit_code: Option<i32>,
    /// The signal that ended it, such as `SIGTERM`.
    pub signal: Option<String>,
    /// Why it could not be started.
    pub error: Option<String>,
    /// Why it was refused.
    pub blocked_reason: Option<String>,
    /// The id of the rule that refused it.
    pub rule: Option<String>,
    /// Names the run in the audit log.
    pub run_id: String,
    /// The words of its last step.
    pub argv: Vec<String>,
    /// Whether `stdout` or `stderr` lost its beginning.
    pub truncated: bool,
    /// How many secrets were masked in its output.
    pub redactions: u64,
    /// What the sandbox was seen to refuse.
    pub denials: Vec<Denial>,
    /// Each of its programs.
    pub steps: Vec<StepResult>,
    /// The hash of its last audit record. Kept elsewhere, it proves the log up to there.
    pub audit_hash: Option<String>,
    /// Which protections held.
    pub sandbox: SandboxReport,
    /// Protected files and auto-run files that appeared, changed or vanished during the run.
    pub changed: Vec<String>,
    /// The variables and files that the command went without.
    pub withheld: Withheld,
    /// The variables and files in which it had stand-ins for secrets.
    pub stand_ins: StandIns,
    /// The ways in which the sandbox is known to have changed what it did.
    pub differences: Vec<Difference>,
    /// What Palisade warned of.
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expectation: Option<Expectation>,
    /// The step that decides never started.
    #[serde(skip)]
    pub(crate) unstarted: bool,
    /// After a failure, the flags for the real values that it most likely needed.
    #[serde(skip)]
    pub(crate) stand_in_hint: Option<String>,
    /// Whether `palisade allow --last` has something to offer.
    #[serde(skip)]
    pub(crate) has_an_offer: bool,
    /// A changed file from which a later command would take its policy.
    #[serde(skip)]
    pub(crate) changed_policy: Option<String>,
    /// In which way it was refused.
    #[serde(skip)]
    pub(crate) refusal: Option<super::RefusalKind>,
    /// What the command held in place of its credentials.
    #[serde(skip)]
    pub(crate) credential_stand_ins: Vec<Vec<u8>>,
    #[serde(skip)]
    pub(crate) exit: u8,
    /// What `blocked_reason` or `error` spells out.
    #[serde(skip)]
    pub(crate) reason: Option<Message>,
    /// The warnings that end in a fix, by their indexes.
    #[serde(skip)]
    pub(crate) fixes: Vec<(usize, Message)>,
    /// The warning about a step that SIGPIPE ended.
    #[serde(skip)]
    pub(crate) broken_pipe: Option<String>,
}

/// How a run did at the gate of `--expect`.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Expectation {
    pub expected: &'static str,
    pub met: bool,
    pub reason: &'static str,
}
