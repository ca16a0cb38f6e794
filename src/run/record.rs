//! What is told of one run: its result, its audit records and Palisade's own words. All of it is redacted here.

use crate::policy::outcome::{Denial, Difference};
use std::path::PathBuf;

use super::{
    description::Description,
    disclosure::Disclosure,
    result::{FAULT, REFUSED, redacted, redacted_report},
};
use crate::{
    audit::{Context, Details, Log, Phase, Trail},
    base::{
        error::{Error, Result},
        fix::Message,
    },
    decide::Permit,
    facts::Facts,
    policy::{
        Refusal, RefusalKind,
        names::{Capability, Protection, Source},
        outcome::{SandboxReport, Status},
        result::RunResult,
    },
    redact::{Redacted, Redactor, Secrets},
    sandbox::Sandbox,
};

/// What Palisade has to say around a run.
pub(crate) enum Event<'a> {
    Warning(&'a Redacted),
    Note(&'a Redacted),
    /// A note while the command runs.
    Aside(&'a Redacted),
    /// Something has just been refused. It is redacted.
    Denied(&'a Denial),
    /// The sandbox is built, and the command is about to start.
    Starting(&'a dyn Fn() -> Description),
    /// The command prints no more, so nothing that Palisade says has to wait for it.
    Quiet,
    /// The command has ended. The listener adds the differences that only it knows of.
    Ended(&'a mut Vec<Difference>),
}

pub(crate) type Listener<'a> = &'a (dyn Fn(Event<'_>) + Sync);

/// Where a request is logged, and as what.
pub(crate) struct TrailOpener {
    log: PathBuf,
    mirror: Option<PathBuf>,
    scope: PathBuf,
    capability: Capability,
    source: Source,
    command: String,
    pub context: Context,
}

impl TrailOpener {
    pub(crate) fn new(facts: &Facts, capability: Capability) -> Self {
        Self {
            log: facts.audit_log(),
            mirror: facts.project.config.mirror_audit.clone(),
            scope: facts.project.scope().to_owned(),
            capability,
            source: facts.request.stated_source(),
            command: facts.command.text.clone(),
            context: super::context::context(&facts.project, &facts.scan.own_git.entries),
        }
    }

    /// Also returns why CodeDecay's log cannot be written. That log is a courtesy: ours is the record.
    pub(crate) fn open(&self, run_id: &str, redactor: &Redactor) -> Result<(Trail, Option<Error>)> {
        let log = Log::open(&self.log, &self.scope)?;
        let mut trail = Trail::new(log, run_id.into(), self.capability, self.source, &self.command, redactor.clone());
        let unmirrored = self.mirror.as_ref().and_then(|mirror| trail.mirror_to(mirror, &self.scope).err());
        Ok((trail, unmirrored))
    }
}

pub(crate) struct Record<'a> {
    pub result: RunResult,
    pub(super) redactor: Redactor,
    pub(super) listener: Listener<'a>,
    opener: TrailOpener,
    /// Present from the first record until the last.
    trail: Option<Trail>,
    early_warnings: Vec<String>,
    /// Nothing runs in it any more. The kernel takes it down while the last record is written.
    pub(super) spent_sandbox: Option<Sandbox>,
}

/// Reached with the trail still open only if the caller dropped the future, and the sandbox with it.
impl Drop for Record<'_> {
    fn drop(&mut self) {
        self.result.status = Status::Cancelled;
        self.close();
    }
}

impl<'a> Record<'a> {
    pub(crate) fn new(facts: &Facts, listener: Listener<'a>) -> Self {
        let argv = facts.command.steps().last().map(|step| step.argv()).unwrap_or_default();
        let mut result = RunResult::blank(&facts.command.text, &argv, &facts.redactor);
        result.sandbox.mode = facts.grants.mode.unwrap_or_default();
        Self {
            result,
            redactor: facts.redactor.clone(),
            listener,
            opener: TrailOpener::new(facts, facts.client.capability()),
            trail: None,
            early_warnings: facts.warnings.clone(),
            spent_sandbox: None,
        }
    }

    /// Writes the first record, and returns the log's path.
    pub(crate) fn open(&mut self) -> Result<PathBuf> {
        for warning in std::mem::take(&mut self.early_warnings) {
            self.warn(&warning);
        }
        let (mut trail, unmirrored) = self.opener.open(&self.result.run_id, &self.redactor)?;
        if let Some(error) = unmirrored {
            self.warn(error.to_string());
        }
        let details = Details { context: Some(self.opener.context.clone()), ..Details::default() };
        trail.record(Phase::Requested, "the command was requested", details)?;
        self.trail = Some(trail);
        Ok(self.opener.log.clone())
    }

    /// For the records that are written while the command runs.
    pub(super) fn second_trail(&self) -> Result<Trail> {
        Ok(self.opener.open(&self.result.run_id, &self.redactor)?.0)
    }

    /// Says what the command goes without, and logs that it is about to start.
    pub(super) fn announce(
        &mut self,
        facts: &Facts,
        permit: &Permit,
        disclosure: &Disclosure,
        report: &SandboxReport,
    ) -> Result<()> {
        for warning in &disclosure.warnings {
            self.warn(warning.clone());
        }
        // The masker learns the toolchains' secrets, and the stand-ins, which it leaves alone.
        let mut secrets = Secrets::default();
        facts.tools_files.add_secrets(&mut secrets);
        self.result.credential_stand_ins = permit.credentials.iter().map(|it| it.stand_in.clone()).collect();
        for text in permit.stand_ins.iter().map(|it| &it.text).chain(&self.result.credential_stand_ins) {
            secrets.add_stand_in(text);
        }
        self.redactor = self.redactor.with(&secrets);
        self.result.withheld = disclosure.withheld(&self.redactor);
        self.result.stand_ins = disclosure.stand_in_names(&self.redactor);
        let paths = [&facts.grants.read[..], &facts.grants.write[..]].concat();
        let mut grants = facts.grants.as_flags();
        grants.extend(facts.request.trust_config.then(|| "--trust-config".to_owned()));
        self.log(Phase::Granted, "every check passed", Details { paths, grants, ..Details::default() })?;
        self.log(
            Phase::Started,
            "the sandbox is built",
            Details { sandbox: Some(report.clone()), ..Details::default() },
        )
    }

    fn log(&mut self, phase: Phase, reason: &str, details: Details) -> Result<()> {
        match &mut self.trail {
            Some(trail) => trail.record(phase, reason, details),
            None => Err(Error::new("the audit log is not open")),
        }
    }

    /// Writes the last record.
    pub(crate) fn close(&mut self) {
        let Some(mut trail) = self.trail.take() else { return };
        let result = &self.result;
        let phase = match result.status {
            Status::Blocked | Status::Skipped if result.steps.is_empty() => Phase::Denied,
            Status::TimedOut => Phase::TimedOut,
            Status::Cancelled => Phase::Cancelled,
            _ => Phase::Completed,
        };
        let reason = result.blocked_reason.as_deref().or(result.error.as_deref()).unwrap_or(result.status.as_str());
        let details = Details {
            duration_ms: Some(result.duration_ms),
            status: Some(result.status),
            exit_code: result.exit_code,
            sandbox: (!result.sandbox.protections.is_empty()).then(|| result.sandbox.clone()),
            denials: result.denials.clone(),
            changed: result.changed.clone(),
            differences: result.differences.clone(),
            ..Details::default()
        };
        if let Err(error) = trail.record(phase, reason, details) {
            self.warn(format!("the run's last audit record is missing: {error}"));
        }
        self.result.audit_hash = trail.last_hash().map(String::from);
    }

    pub(super) fn refuse(&mut self, refusal: &Refusal) {
        self.result.status = if refusal.kind == RefusalKind::SwitchedOff { Status::Skipped } else { Status::Blocked };
        self.result.exit = REFUSED;
        self.result.rule = Some(self.redact(&refusal.rule));
        let (reason, text) = redacted(refusal.message.clone(), &self.redactor);
        (self.result.reason, self.result.blocked_reason) = (Some(reason), Some(text));
        self.result.refusal = Some(match &refusal.kind {
            RefusalKind::Denylist { cause } => RefusalKind::Denylist { cause: self.redact(cause) },
            other => other.clone(),
        });
    }

    pub(crate) fn fail(&mut self, cause: impl Into<Message>) {
        let (reason, text) = redacted(cause.into(), &self.redactor);
        (self.result.reason, self.result.error) = (Some(reason), Some(text));
        (self.result.status, self.result.exit) = (Status::Error, FAULT);
    }

    /// The result has the weakest of the run's sandboxes.
    pub(super) fn add_report(&mut self, report: &SandboxReport) {
        self.result.sandbox.merge(redacted_report(report, &self.redactor));
    }

    /// False if the protection was not claimed.
    pub(super) fn weaken(&mut self, protection: Protection, reason: &str) -> bool {
        let reason = self.redact(reason);
        self.result.sandbox.weaken(protection, &reason)
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.redactor.text(text).into_string()
    }

    /// Says nothing twice.
    pub(crate) fn warn(&mut self, message: impl Into<Message>) {
        let message = message.into();
        let text = self.redactor.text(&message.to_string());
        if self.result.warnings.iter().any(|said| said == text.as_str()) {
            return;
        }
        (self.listener)(Event::Warning(&text));
        if message.fix.is_some() {
            self.result.fixes.push((self.result.warnings.len(), redacted(message, &self.redactor).0));
        }
        self.result.warnings.push(text.into_string());
    }

    pub(super) fn note(&self, text: &str) {
        (self.listener)(Event::Note(&self.redactor.text(text)));
    }
}
