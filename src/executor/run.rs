//! One run, phase by phase.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::decide::SWITCHED_OFF;
use super::description::Description;
use super::explain::Explainer;
use super::prepare::{Authorized, Prepared, prepare};
use super::profiles::Toolkit;
use super::request::{Event, Request};
use super::result::{FAULT, REFUSED, RunResult, complaint, redacted_report, step_result};
use super::{boundary, environment, evidence};
use crate::audit::{self, Details, Log, Phase, Trail};
use crate::config::approvals;
use crate::error::Result;
use crate::evidence::Recording;
use crate::policy::Refusal;
use crate::policy::hosts::HostRule;
use crate::policy::names::{Capability, Network};
use crate::policy::outcome::{Denial, Status};
use crate::policy::syntax::Script;
use crate::process::{self, Command, Control, Interruption, Outcome, Session};
use crate::proxy::{self, Egress, Upstream};
use crate::sandbox::{self, Boundary, Watch};
use crate::workspace::paths;

const MOST_REFUSED_HOSTS: usize = 256;

pub(crate) async fn run(request: &Request, controls: &mut UnboundedReceiver<Control>) -> RunResult {
    let (prepared, verdict) = match prepare(request) {
        Ok(prepared) => prepared,
        Err(error) => return RunResult::unusable(request, &error),
    };
    let argv = prepared.asked.scripts.iter().flatten().flat_map(Script::steps).last().map(|step| step.argv());
    let mut result = RunResult::blank(&prepared.asked.text, &argv.unwrap_or_default(), &prepared.redactor);
    result.sandbox.mode = prepared.asked.grants.mode.unwrap_or_default();
    let mut run = Run { request, prepared: &prepared, result, trail: None, check: None, emptied: None };
    if let Err(error) = run.carry_out(verdict, controls).await {
        run.result.error = Some(run.redact(&error.to_string()));
        (run.result.status, run.result.exit) = (Status::Error, FAULT);
    }
    run.finish_check().await;
    run.close();
    run.result.clone()
}

struct Run<'a> {
    request: &'a Request,
    prepared: &'a Prepared,
    result: RunResult,
    /// Present from the first record until the last.
    trail: Option<Trail>,
    check: Option<Recording>,
    /// Nothing runs in it any more. The kernel takes it down while the last record is written.
    emptied: Option<Session>,
}

/// Reached with the trail still open only if the caller dropped the future, and the sandbox with it.
impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.result.status = Status::Cancelled;
        self.close();
    }
}

impl Run<'_> {
    async fn carry_out(
        &mut self,
        verdict: Result<Authorized, Refusal>,
        controls: &mut UnboundedReceiver<Control>,
    ) -> Result<()> {
        let Prepared { site, asked, redactor, warnings, .. } = self.prepared;
        warnings.iter().for_each(|warning| self.warn(warning));
        let log = self
            .request
            .audit_log
            .as_ref()
            .map_or(site.state.path.join(audit::FILE_NAME), |log| paths::absolute(log, &site.origin));
        self.open_trail(Log::open(&log, &site.workspace)?)?;
        self.check = evidence::begin(self.request, self.prepared, &self.result.run_id, &log).await?;
        let Authorized { scripts, toolkit, mut boundary } = match verdict {
            Ok(authorized) => authorized,
            Err(refusal) => {
                self.refuse(&refusal);
                return Ok(());
            }
        };
        boundary::protect(&mut boundary, &log);
        self.check.iter().for_each(|check| boundary::protect(&mut boundary, &check.file()));
        let boundary = Arc::new(boundary);

        // The files are fingerprinted while the keeper builds the sandbox.
        let starting = Session::start(&boundary, scripts.first().map(|script| (script, &self.request.wiring)));
        let (session, watch) = tokio::join!(biased; starting, async { Watch::start(boundary.watched.clone()) });
        let mut session = session?;
        self.result.sandbox = redacted_report(sandbox::report(&boundary, &session.plan), redactor);
        // The approval goes last, so that a refusal never costs one.
        if let Err(refusal) = self
            .prepared
            .check_floor(&self.result.sandbox)
            .and_then(|()| asked.approval(site, self.request, approvals::spend))
        {
            self.refuse(&refusal);
            return Ok(());
        }
        let gap = self.prepared.gap_warning(&self.result.sandbox);
        gap.into_iter().chain(sandbox::caveats(&boundary, &session.plan)).for_each(|warning| self.warn(&warning));
        let paths = asked.grants.read.iter().chain(&asked.grants.write).cloned().collect();
        self.record(Phase::Granted, "every check passed", Details { paths, ..Details::default() })?;
        self.record(
            Phase::Started,
            "the sandbox is built",
            Details { sandbox: Some(self.result.sandbox.clone()), ..Details::default() },
        )?;

        let started = Instant::now();
        let mut explainer = Explainer::new(site, &toolkit, &boundary, session.plan.is_isolated());
        self.result.status = Status::Passed;
        for (index, script) in scripts.iter().enumerate() {
            if index > 0 {
                drop(session);
                session = Session::start(&boundary, Some((script, &self.request.wiring))).await?;
                self.prepared
                    .check_floor(&sandbox::report(&boundary, &session.plan))
                    .map_err(|refusal| crate::error::Error::new(refusal.reason))?;
            }
            let outcome = self.run_script(script, &mut session, &toolkit, &boundary, &mut explainer, controls).await?;
            self.absorb(&outcome);
            if let Some(Interruption::Cancelled(_)) = outcome.interruption {
                break;
            }
        }
        self.result.duration_ms = started.elapsed().as_millis() as u64;
        self.result.changed = watch.changed().iter().map(|path| self.redact(&path.to_string_lossy())).collect();
        if !self.result.changed.is_empty() {
            self.warn(&format!(
                "the command changed protected files; look at them before git or Palisade next reads them: {}",
                self.result.changed.join(", ")
            ));
        }
        self.explain(explainer, &boundary);
        match session.plan.blindness().filter(|_| self.request.explain) {
            Some(reason) => {
                self.warn(&format!("--explain could not observe this run, so denials may be missing: {reason}"))
            }
            None if self.request.explain && self.result.denials.is_empty() => self.note("no denial was observed"),
            None => {}
        }
        self.emptied = Some(session);
        Ok(())
    }

    fn open_trail(&mut self, log: Log) -> Result<()> {
        let Prepared { site, asked, redactor, .. } = self.prepared;
        let mut trail = Trail::new(
            log,
            self.result.run_id.clone(),
            self.request.capability,
            self.request.stated_source(),
            &asked.text,
            redactor.clone(),
        );
        if let Some(Err(error)) =
            site.config.mirror_audit.as_ref().map(|mirror| trail.mirror_to(mirror, &site.workspace))
        {
            self.warn(&error.to_string());
        }
        trail.record(Phase::Requested, "the command was requested", Details::default())?;
        self.trail = Some(trail);
        Ok(())
    }

    async fn run_script(
        &mut self,
        script: &Script,
        session: &mut Session,
        toolkit: &Toolkit,
        boundary: &Boundary,
        explainer: &mut Explainer<'_>,
        controls: &mut UnboundedReceiver<Control>,
    ) -> Result<Outcome> {
        let prepared = self.prepared;
        let Prepared { site, asked, redactor, .. } = prepared;
        let environment = environment::build(
            site,
            &asked.grants,
            toolkit,
            boundary,
            session.plan.is_isolated(),
            session.proxy_port(),
        );
        self.request.tell(Event::Starting(&|| {
            Description::new(prepared, toolkit, boundary, &environment, &self.result.sandbox)
        }));
        let refused = Arc::new(Mutex::new(Vec::new()));
        let network = open_network(session, boundary, Arc::clone(&refused));
        let admit = |step: &_, argv: &[OsString]| prepared.admit(toolkit, step, argv);
        let command = Command { script, cwd: &site.cwd, environment: &environment, admit: &admit };
        let outcome = process::supervise(
            session,
            &command,
            self.request.wiring.clone(),
            redactor,
            asked.grants.timeout,
            controls,
        )
        .await?;
        drop(network);

        explainer.gather(
            &session.observed,
            &outcome.steps,
            std::mem::take(&mut refused.lock().unwrap_or_else(PoisonError::into_inner)),
        );
        let withheld = self.request.explain.then(|| environment::withheld(&environment).join(" "));
        if let Some(names) = withheld.filter(|names| !names.is_empty()) {
            self.note(&format!("withheld variables (pass one with --env NAME or --secret NAME): {names}"));
        }
        Ok(outcome)
    }

    /// Adds one script's outcome to the result. The first that does not pass decides, unless one is cancelled.
    fn absorb(&mut self, outcome: &Outcome) {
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

    fn explain(&mut self, explainer: Explainer<'_>, boundary: &Boundary) {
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

    fn refuse(&mut self, refusal: &Refusal) {
        self.result.status = if refusal.rule == SWITCHED_OFF { Status::Skipped } else { Status::Blocked };
        self.result.exit = REFUSED;
        self.result.rule = Some(self.redact(&refusal.rule));
        self.result.blocked_reason = Some(self.redact(&refusal.reason));
    }

    async fn finish_check(&mut self) {
        let Some(check) = self.check.take() else { return };
        if let Err(error) = evidence::finish(check, &self.result).await {
            self.warn(&format!("the check's evidence is unverified: {error}"));
        }
    }

    /// Writes the last record.
    fn close(&mut self) {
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
            ..Details::default()
        };
        if let Err(error) = trail.record(phase, reason, details) {
            self.warn(&format!("the run's last audit record is missing: {error}"));
        }
        self.result.audit_hash = trail.last_hash().map(String::from);
    }

    fn record(&mut self, phase: Phase, reason: &str, details: Details) -> Result<()> {
        self.trail.as_mut().map_or(Ok(()), |trail| trail.record(phase, reason, details))
    }

    fn redact(&self, text: &str) -> String {
        self.prepared.redactor.text(text).into_string()
    }

    fn warn(&mut self, text: &str) {
        let text = self.prepared.redactor.text(text);
        self.request.tell(Event::Warning(&text));
        self.result.warnings.push(text.into_string());
    }

    fn note(&self, text: &str) {
        self.request.tell(Event::Note(&self.prepared.redactor.text(text)));
    }
}

/// Starts the proxy and the relays for granted ports. They end when the returned set is dropped.
fn open_network(session: &mut Session, boundary: &Boundary, refused: Arc<Mutex<Vec<Denial>>>) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    if let Some(listener) = session.proxy.take() {
        let on_refusal = move |denial| {
            let mut refused = refused.lock().unwrap_or_else(PoisonError::into_inner);
            if refused.len() < MOST_REFUSED_HOSTS && !refused.contains(&denial) {
                refused.push(denial);
            }
        };
        tasks.spawn(
            Egress::new(boundary.hosts.clone(), Upstream::from_environment(), Arc::new(on_refusal)).serve(listener),
        );
    }
    for (listener, address) in session.forwards.drain(..) {
        // `localhost` is two addresses, and the server may listen on either.
        let rules = boundary.hosts.iter().map(HostRule::loopback_addresses);
        let spellings: Vec<_> = rules.filter(|addresses| addresses.contains(&address)).flatten().collect();
        tasks.spawn(async move { proxy::forward(listener, &spellings[..]).await });
    }
    tasks
}
