//! What the end of one of codex's runs means for the review.

use serde_json::Value;

use super::{Report, Status, findings::one_line};
use crate::{
    base::error::Error,
    policy::{outcome, result::RunResult},
    redact::Redactor,
};

/// Why a review ends early.
pub(super) struct Stop(pub Status, pub Error);

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self(Status::Error, error)
    }
}

/// Notes what a run tells, and fails unless it passed.
pub(super) fn conclude(result: &RunResult, report: &mut Report, redactor: &Redactor) -> Result<(), Stop> {
    report.sandbox = Some(result.sandbox.clone());
    report.audit_hash.clone_from(&result.audit_hash);
    report.denials.clone_from(&result.denials);
    if let Some(done) = events(result).rfind(|event| event["type"] == "turn.completed") {
        report.input_tokens = done["usage"]["input_tokens"].as_u64();
        report.output_tokens = done["usage"]["output_tokens"].as_u64();
    }
    let reason = match (result.status, result.exit_code, &result.signal) {
        (outcome::Status::Passed, ..) => return Ok(()),
        (outcome::Status::Blocked | outcome::Status::Skipped, ..) => {
            // A host that lacks a protection is a fault; a refusal is policy at work.
            let status = if result.lacked_protection() { Status::Error } else { Status::Skipped };
            return Err(Stop(status, Error::new(result.blocked_reason.clone().unwrap_or_default())));
        }
        (outcome::Status::Cancelled, ..) => {
            report.cancelled = Some(result.process_exit_code());
            "cancelled".to_owned()
        }
        (outcome::Status::TimedOut, ..) => "codex timed out; raise --timeout".to_owned(),
        (outcome::Status::Failed, Some(code), _) => format!("codex exited {code}"),
        (outcome::Status::Failed, _, Some(signal)) => format!("codex was ended by {signal}"),
        _ => result.error.clone().unwrap_or_default(),
    };
    report.detail = last_words(result, redactor);
    Err(Error::new(reason).into())
}

/// Codex's last complaint.
pub(super) fn last_words(result: &RunResult, redactor: &Redactor) -> Option<String> {
    let message = |event: Value| {
        let said = event["error"]["message"].as_str().or(event["message"].as_str());
        said.map(str::to_owned)
    };
    let stderr = || {
        let lines: Vec<_> = result.stderr.lines().collect();
        lines[lines.len().saturating_sub(5)..].join(" ")
    };
    let said = events(result).rev().find_map(message).unwrap_or_else(stderr);
    Some(one_line(&said, redactor)).filter(|said| !said.is_empty())
}

fn events(result: &RunResult) -> impl DoubleEndedIterator<Item = Value> {
    result.stdout.lines().filter_map(|line| serde_json::from_str(line).ok())
}
