//! What became of a review, and the lines that say so.

use serde::Serialize;

use super::findings::{self, Finding, one_line};
use crate::{
    base::error::{Error, Result},
    policy::{
        names::vocabulary,
        outcome::{Denial, SandboxReport},
    },
    redact::Redactor,
};

vocabulary! {
    /// As the history spells it.
    pub(crate) enum Status as "status" {
        Completed = "completed",
        Skipped = "skipped",
        Error = "error",
        Unparsable = "unparsable",
    }
}

/// Every text in it has been masked.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub status: Status,
    /// Why it did not complete, in our words.
    pub reason: Option<String>,
    /// What codex said about that. Untrusted.
    pub detail: Option<String>,
    /// Names it in the history.
    pub run_id: Option<String>,
    pub spec_slug: String,
    pub model: Option<String>,
    pub codex_version: Option<String>,
    /// `None` unless it completed: a failure must never read as a clean review.
    pub findings: Option<Vec<Finding>>,
    pub dropped: usize,
    /// Those of them that were malformed.
    #[serde(skip)]
    pub unjudged: usize,
    /// The config is Correctless's, whose scripts count on exit code 0 for a review that did not happen.
    #[serde(skip)]
    pub is_advisory: bool,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// Codex's own sandbox: `read-only` or `off`.
    pub inner_sandbox: Option<&'static str>,
    pub sandbox: Option<SandboxReport>,
    pub denials: Vec<Denial>,
    pub audit_hash: Option<String>,
    pub warnings: Vec<String>,
    /// The exit code, if a signal ended it.
    #[serde(skip)]
    pub cancelled: Option<u8>,
}

impl Report {
    pub(super) fn new(slug: &str) -> Self {
        Self {
            status: Status::Error,
            reason: None,
            detail: None,
            run_id: None,
            spec_slug: slug.to_owned(),
            model: None,
            codex_version: None,
            findings: None,
            dropped: 0,
            unjudged: 0,
            is_advisory: false,
            input_tokens: None,
            output_tokens: None,
            inner_sandbox: None,
            sandbox: None,
            denials: Vec::new(),
            audit_hash: None,
            warnings: Vec::new(),
            cancelled: None,
        }
    }

    pub(super) fn stop(&mut self, status: Status, reason: &Error, redactor: &Redactor) {
        (self.status, self.reason) = (status, Some(one_line(&reason.to_string(), redactor)));
    }

    pub(super) fn warn(&mut self, warning: &Error, redactor: &Redactor) {
        self.warnings.push(one_line(&warning.to_string(), redactor));
    }

    /// All that the reviewer said, fenced.
    pub(crate) fn fence(&self) -> Result<Option<String>> {
        let lines = self.findings.as_ref().map(|all| all.iter().map(Finding::line).collect());
        let said = lines.or(self.detail.as_ref().map(|detail| format!("codex said: {detail}")));
        said.as_deref().map(findings::fenced).transpose()
    }

    /// The status line, the fence and the result line, as Correctless prints them.
    pub(crate) fn text(&self) -> Result<String> {
        let reason = findings::defused(self.reason.as_deref().unwrap_or_default());
        let (status, result) = match self.status {
            Status::Completed => (self.summary(), "ran"),
            Status::Skipped => (format!("skipped ({reason})"), "skipped"),
            Status::Error | Status::Unparsable => (format!("error ({reason})"), "ran"),
        };
        let fence = self.fence()?.unwrap_or_default();
        Ok(format!("external-review status: {status}.\n{fence}EXTREV_RESULT={result}\n"))
    }

    fn summary(&self) -> String {
        let count = self.findings.as_ref().map_or(0, Vec::len);
        let parts = [
            Some(format!("ran. {count} finding(s), {} dropped", self.dropped)),
            self.input_tokens.map(|tokens| format!("approx cost: {tokens} input tokens")),
            self.run_id.as_ref().map(|id| format!("run id: {id}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}
