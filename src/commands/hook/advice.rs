//! The answer to one event, and its record.
//!
//! Trust in a config is trust in a sandboxed run. So a command is allowed only as that run, and never as typed.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use super::{
    event::Harness,
    judge::{self, Offer},
    wrap::{self, Wrapped},
};
use crate::{
    api::{self, log_decision},
    audit::{Details, Phase},
    base::{
        error::{Context as _, Error, Result},
        paths,
    },
    config::request::Request,
    facts::{Client, Facts, PATTERN_SOURCE, Project, gather},
    policy::{Refusal, RefusalKind, capability::Scope, names::Capability, syntax::MAX_COMMAND_BYTES},
    redact::Redacted,
};

pub(crate) enum Advice {
    /// With the command line to run in its place.
    Allow(String),
    Deny,
    /// The harness has to prompt, even if its own rules would not.
    Ask,
    /// The harness's own rules decide.
    Nothing,
}

impl Harness {
    /// For what cannot be judged or logged.
    pub(crate) fn in_doubt(self) -> Advice {
        match self {
            Self::ClaudeCode => Advice::Ask,
            Self::Codex => Advice::Deny,
        }
    }
}

/// The advice and its reason, already audited. `request` is the agent's, and holds the shell text.
pub(crate) fn advise(request: &Request, harness: Harness) -> Result<(Advice, Redacted)> {
    let (facts, fault) = context_of(request)?;
    let (advice, reason) = match (judge(&facts, harness)?, fault) {
        ((Advice::Nothing, _), Some(fault)) => (harness.in_doubt(), fault.to_string()),
        (judged, _) => judged,
    };
    logged(&facts, advice, &reason)
}

/// The same under `--wrap`, where nothing is left to the harness. `operator` holds the shell text and the options,
/// which `typed` spells.
pub(crate) fn advise_wrapping(operator: &Request, start: &Path, typed: &[OsString]) -> Result<(Advice, Redacted)> {
    let (mut facts, _) = context_of(&wrap::as_the_agent(operator))?;
    let text = operator.target.text();
    let line = crate::base::text::quote(&[&[binary()?], typed, &[flag("--run=", &text)]].concat());
    let (advice, reason) = match wrap::wrapped(operator, start) {
        Ok(Wrapped::Refused(refusal)) => (Advice::Deny, judge::for_the_agent(refusal)),
        // The harness passes the line as one argument, and the kernel takes no longer one.
        Ok(_) if line.len() >= MAX_COMMAND_BYTES => {
            (Advice::Deny, "the command is too long to wrap; move it into a script".into())
        }
        Ok(_) if line.contains('\0') => (Advice::Deny, "no shell can run a command with a NUL character".into()),
        Ok(Wrapped::Run(run)) => {
            // It knows the secrets that the options name.
            facts.redactor = run.redactor;
            (Advice::Allow(line), "it runs in the sandbox".into())
        }
        Err(fault) => (Advice::Deny, fault.to_string()),
    };
    logged(&facts, advice, &reason)
}

/// For a wrapped command that is refused as it starts. Returns the reason.
pub(crate) fn log_refusal(operator: &Request, refusal: Refusal) -> Result<Redacted> {
    let (facts, _) = context_of(&wrap::as_the_agent(operator))?;
    Ok(logged(&facts, Advice::Deny, &judge::for_the_agent(refusal))?.1)
}

fn logged(facts: &Facts, advice: Advice, reason: &str) -> Result<(Advice, Redacted)> {
    let phase = match advice {
        Advice::Allow(_) => Phase::Granted,
        Advice::Deny => Phase::Denied,
        Advice::Ask | Advice::Nothing => Phase::Deferred,
    };
    let trail = log_decision(facts, Capability::CommandExecute, &Scope::default());
    // A duration tells a decision from a run that was interrupted.
    let details = Details { duration_ms: (phase == Phase::Granted).then_some(0), ..Details::default() };
    match trail.and_then(|mut trail| trail.record(phase, reason, details)) {
        Ok(()) => Ok((advice, facts.redactor.text(reason))),
        // A log that cannot be written must not switch the denylist off.
        Err(_) if phase == Phase::Denied => Ok((advice, "the policy refuses this command".into())),
        Err(error) => Err(error),
    }
}

/// An agent can break the config or its patterns, or remove its directory. None may switch the denylist off,
/// so this reads what it can. Also returns why the config could not be read.
fn context_of(request: &Request) -> Result<(Facts, Option<Error>)> {
    let (mut project, fault) = match api::project(request) {
        Ok(project) => (project, None),
        Err(fault) => {
            let mut project = Project::around(request).or_else(|_| Project::around(&request.clone().directory("/")))?;
            // If these fail too, the first fault is enough to report.
            let _ = project.read_layers(request);
            (project, Some(fault))
        }
    };
    project.config.mirror_audit = None;
    if let Ok(facts) = gather(request.clone(), project.clone(), Client::Plain) {
        return Ok((facts, fault));
    }
    (project.config.redact, project.layers.defaults.redact) = Default::default();
    project.variables.remove(OsStr::new(PATTERN_SOURCE));
    Ok((gather(request.clone(), project, Client::Plain)?, fault))
}

fn judge(facts: &Facts, harness: Harness) -> Result<(Advice, String)> {
    match judge::offer(facts)? {
        Offer::Stands => {
            let reason = "a trusted config offers it to agents, so it runs in the sandbox";
            return Ok((Advice::Allow(sandboxed(facts)?), reason.into()));
        }
        Offer::NeedsApproval(refusal) => return Ok((Advice::Deny, refusal.reason())),
        Offer::None => {}
    }
    if let Err(refusal) = judge::denylist(facts) {
        let advice = if refusal.kind == RefusalKind::TooLarge { harness.in_doubt() } else { Advice::Deny };
        return Ok((advice, judge::for_the_agent(refusal)));
    }
    Ok(match (judge::listed(facts), &facts.command.scripts) {
        (Err(refusal), Ok(_)) => (Advice::Deny, refusal.reason()),
        (Err(refusal), Err(_)) => (harness.in_doubt(), refusal.reason()),
        (Ok(()), Ok(_)) => (Advice::Nothing, "no rule refuses it, and no trusted config offers it".into()),
        (Ok(()), Err(unparsed)) => (Advice::Nothing, unparsed.reason()),
    })
}

/// The same command as a `palisade run`, which decides again when it starts.
fn sandboxed(Facts { request, project, command, .. }: &Facts) -> Result<String> {
    let absolute = |path: &PathBuf| paths::absolute(path, &project.origin);
    let mut words = vec![binary()?, "run".into(), flag("--cwd=", &project.origin)];
    words.push(flag("--source=", request.stated_source().as_str()));
    words.extend(request.config.as_ref().map(|file| flag("--config=", absolute(file))));
    words.extend(request.audit_log.as_ref().map(|file| flag("--audit-log=", absolute(file))));
    words.extend(request.policies.iter().map(|file| flag("--policy=", absolute(file))));
    words.extend(request.session.as_ref().map(|id| flag("--session=", id)));
    words.extend(command.configured.iter().map(|configured| configured.name.clone().into()));
    words.push("--".into());
    words.extend_from_slice(&command.appended);
    Ok(crate::base::text::quote(&words))
}

fn binary() -> Result<OsString> {
    Ok(std::env::current_exe().context(|| "cannot find Palisade's own file".into())?.into())
}

pub(crate) fn flag(name: &str, value: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([name.as_ref(), value.as_ref()])
}
