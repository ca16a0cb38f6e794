//! What the command did, and what it was refused, as the result tells it.

use super::Run;
use crate::executor::explain::Explainer;
use crate::executor::result::{FAULT, REFUSED, complaint, step_result};
use crate::policy::names::{Capability, Network};
use crate::policy::outcome::{Denial, Status};
use crate::process::{Interruption, Outcome};
use crate::sandbox::Boundary;

impl Run<'_> {
    /// Adds one script's outcome to the result. The first that does not pass decides, unless one is cancelled.
    pub(super) fn absorb(&mut self, outcome: &Outcome) {
        let redactor = &self.prepared.redactor;
        self.result.steps.extend(outcome.steps.iter().map(|step| step_result(step, outcome.interruption, redactor)));
        for (text, captured) in [(&mut self.result.stdout, &outcome.stdout), (&mut self.result.stderr, &outcome.stderr)]
        {
            text.push_str(&captured.text());
            self.result.truncated |= captured.truncated;
            self.result.redactions += captured.redactions;
        }
        let decides =
            self.result.status == Status::Passed || matches!(outcome.interruption, Some(Interruption::Cancelled(_)));
        if decides {
            self.result.exit_code = None;
            self.result.conclude(&outcome.steps[outcome.deciding_step], outcome.interruption, redactor);
        }
        let complaints = outcome.steps.iter().filter_map(complaint).map(|text| redactor.text(&text).into_string());
        let mut warnings: Vec<_> = complaints.filter(|text| Some(text) != self.result.error.as_ref()).collect();
        let lost = outcome.stdout.failure.as_ref().or(outcome.stderr.failure.as_ref());
        match lost.map(|cause| format!("the command's output could not be written: {cause}")) {
            // On its own, the command would have met this error itself.
            Some(text) if self.result.status == Status::Passed => {
                self.result.error = Some(self.redact(&text));
                (self.result.status, self.result.exit) = (Status::Error, FAULT);
            }
            text => warnings.extend(text),
        }
        warnings.extend(
            outcome.unswept.then(|| "the keeper process died or hung, so processes of this run may be left".to_owned()),
        );
        warnings.iter().for_each(|warning| self.warn(warning));
        let grants = &self.prepared.asked.grants;
        match (outcome.interruption, grants.timeout) {
            (Some(Interruption::TimedOut), Some(limit)) => self.note(&format!(
                "timed out after {}; raise --timeout to give it longer",
                humantime::format_duration(limit)
            )),
            (None, _) if grants.max_memory.is_some() && self.result.signal.as_deref() == Some("SIGKILL") => {
                self.note("the command was killed, as it is when it goes over its memory limit; raise --max-memory");
            }
            _ => {}
        }
    }

    pub(super) fn explain(&mut self, explainer: Explainer<'_>, boundary: &Boundary) {
        let failed = self.result.status != Status::Passed;
        let (denials, omitted) = explainer.denials(failed);
        let redact = |denial: Denial| Denial {
            target: self.redact(&denial.target),
            suggestion: denial.suggestion.map(|text| self.redact(&text)),
            program: denial.program.map(|text| self.redact(&text)),
            note: denial.note.map(|text| self.redact(&text)),
            ..denial
        };
        self.result.denials = denials.into_iter().map(redact).collect();
        if omitted > 0 {
            self.note(&format!("{omitted} more denials are not listed"));
        }
        let installs = self.prepared.asked.grants.has(Capability::PackageInstall);
        if self.result.status == Status::Failed
            && installs
            && boundary.net != Network::Open
            && boundary.hosts.is_empty()
            && self.result.denials.is_empty()
        {
            self.note("--install does not open the network; add --allow-host HOST for each registry, or --net open");
        }
        if self.request.fail_on_denial
            && !self.result.denials.is_empty()
            && matches!(self.result.status, Status::Passed | Status::Failed)
        {
            self.result.rule = Some("fail-on-denial".into());
            self.result.blocked_reason = Some("the sandbox refused something, and --fail-on-denial is set".into());
            (self.result.status, self.result.exit) = (Status::Blocked, REFUSED);
        }
    }
}
