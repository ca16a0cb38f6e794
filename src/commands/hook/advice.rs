//! The answer to one event, and its record.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::Path,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use super::{
    event::{Call, Event},
    file_tools, judge,
    wrap::{self, Wrapped},
};
use crate::{
    api::{self, log_decision},
    audit::{Details, Phase},
    base::{
        error::{Context as _, Result},
        text::quote,
    },
    config::request::Request,
    facts::{Client, Facts, PATTERN_SOURCE, Project, gather},
    policy::{
        Refusal,
        capability::Scope,
        names::{Capability, Harness},
        syntax::MAX_COMMAND_BYTES,
    },
    redact::Redacted,
};

/// Each that rewrites has the name and the new value of one of the tool's inputs.
pub(crate) enum Advice {
    Deny,
    /// The harness's own rules decide whether to prompt.
    Rewrite(&'static str, String),
    RewriteAndAllow(&'static str, String),
    RewriteAndAsk(&'static str, String),
    Nothing,
}

/// The advice and its reason, already audited. `operator` holds the shell text and the options, which `typed` spells.
pub(crate) fn advise_on_shell_text(
    operator: &Request,
    (harness, start): (Harness, &Path),
    typed: &[OsString],
) -> Result<(Advice, Redacted)> {
    let mut facts = context_of(&wrap::as_the_agent(operator))?;
    let text = operator.target.text();
    let program = binary()?;
    let line = |option, text: &str| quote(&[std::slice::from_ref(&program), typed, &[flag(option, text)]].concat());
    let plain = line("--run=", &text);
    let wrapped = wrap::wrapped(operator, harness, start);
    let is_offered = matches!(wrapped, Ok(Wrapped::Offered(_)));
    let (advice, reason) = match wrapped {
        Ok(Wrapped::Refused(refusal)) => (Advice::Deny, judge::for_the_agent(refusal)),
        // The harness passes the line as one argument, and the kernel takes no longer one.
        Ok(_) if plain.len() >= MAX_COMMAND_BYTES => {
            (Advice::Deny, "the command is too long to wrap; move it into a script".into())
        }
        Ok(_) if plain.contains('\0') => (Advice::Deny, "no shell can run a command with a NUL character".into()),
        Ok(Wrapped::Run(run) | Wrapped::Offered(run)) => {
            // Claude Code holds its rules against the new line. So the text follows once more, where no shell gets to it.
            let judged = format!("{}; exit\n{text}", line("--run-base64=", &URL_SAFE_NO_PAD.encode(&text)));
            let advice = match harness {
                // It takes a new line only with `allow`, and goes on to its own approvals.
                Harness::Codex => Advice::RewriteAndAllow("command", plain),
                Harness::ClaudeCode if env::var_os("CLAUDECODE").is_none() => rewrite(plain, is_offered),
                Harness::ClaudeCode if quote(&[(&judged).into()]).len() >= MAX_COMMAND_BYTES / 2 => {
                    Advice::RewriteAndAsk("command", plain)
                }
                Harness::ClaudeCode => rewrite(judged, is_offered),
            };
            // It knows the secrets that the options name.
            facts.redactor = run.redactor;
            (advice, "it runs in the sandbox".into())
        }
        Err(fault) => (Advice::Deny, fault.to_string()),
    };
    logged(&facts, Capability::CommandExecute, advice, &reason)
}

/// What a trusted config offers to agents needs no prompt.
fn rewrite(line: String, is_offered: bool) -> Advice {
    if is_offered { Advice::RewriteAndAllow("command", line) } else { Advice::Rewrite("command", line) }
}

/// The same for one of the harness's own file tools, which is used from `start`. Only a refusal is logged.
pub(crate) fn advise_on_files(operator: &Request, event: &Event, start: &Path) -> Result<(Advice, Redacted)> {
    let mut facts = gather(operator.clone(), api::project(operator)?, wrap::client(event.harness, None))?;
    facts.project.config.mirror_audit = None;
    facts.records.push(facts.audit_log());
    let refusal = match file_tools::judge(&facts, event, start)? {
        Ok(None) => return Ok((Advice::Nothing, "".into())),
        Ok(Some(glob)) => return Ok((Advice::Rewrite("glob", glob), "the search leaves out the hidden files".into())),
        Err(refusal) => refusal,
    };
    let (capability, paths) = match &event.call {
        Call::Write(paths) => (Capability::FsWrite, paths.join(" ")),
        Call::Read(path) | Call::Search(path) | Call::Shell(path) => (Capability::FsRead, path.clone()),
    };
    (facts.request, facts.command.text) = (wrap::as_the_agent(operator), format!("{} {paths}", event.tool));
    logged(&facts, capability, Advice::Deny, &refusal.reason())
}

/// For a wrapped command that is refused as it starts. Returns the reason.
pub(crate) fn log_refusal(operator: &Request, refusal: Refusal) -> Result<Redacted> {
    let facts = context_of(&wrap::as_the_agent(operator))?;
    Ok(logged(&facts, Capability::CommandExecute, Advice::Deny, &judge::for_the_agent(refusal))?.1)
}

fn logged(facts: &Facts, capability: Capability, advice: Advice, reason: &str) -> Result<(Advice, Redacted)> {
    let phase = if matches!(advice, Advice::Deny) { Phase::Denied } else { Phase::Granted };
    // A duration tells a decision from a run that was interrupted.
    let details = Details { duration_ms: (phase == Phase::Granted).then_some(0), ..Details::default() };
    log_decision(facts, capability, &Scope::default())?.record(phase, reason, details)?;
    Ok((advice, facts.redactor.text(reason)))
}

/// What it takes to log a decision. A config that is broken, or its patterns, must not keep a refusal out of the log.
fn context_of(request: &Request) -> Result<Facts> {
    let mut project = api::project(request).or_else(|_| Project::around(request))?;
    project.config.mirror_audit = None;
    if let Ok(facts) = gather(request.clone(), project.clone(), Client::Plain) {
        return Ok(facts);
    }
    (project.config.redact, project.layers.defaults.redact) = Default::default();
    project.variables.remove(OsStr::new(PATTERN_SOURCE));
    gather(request.clone(), project, Client::Plain)
}

pub(super) fn binary() -> Result<OsString> {
    Ok(env::current_exe().context(|| "cannot find Palisade's own file".into())?.into())
}

pub(crate) fn flag(name: &str, value: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([name.as_ref(), value.as_ref()])
}
