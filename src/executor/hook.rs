//! Advice to an agent's harness about a command that it is about to run, unconfined, in a shell.
//!
//! Trust in a config is trust in a sandboxed run. So a command is allowed only as that run, and never as typed.

use std::ffi::OsString;

use super::asked::Asked;
use super::authorize::open_trail;
use super::decide::check_switch;
use super::request::Request;
use super::site::Site;
use crate::audit::{Details, Phase};
use crate::config::Format;
use crate::error::{Context, Result};
use crate::policy::denylist::{self, UserRule};
use crate::policy::{Refusal, syntax};
use crate::redact::Redacted;
use crate::workspace::paths;

pub(crate) enum Advice {
    /// With the command line to run in its place.
    Allow(String),
    Deny,
    /// The harness has to prompt, even if its own rules would not.
    Ask,
    /// The harness's own rules decide.
    Nothing,
}

/// The advice and its reason, already audited. `request` holds the shell text.
pub(crate) fn advise(request: &Request) -> Result<(Advice, Redacted)> {
    // An agent can break the config or remove its directory; neither may switch the denylist off.
    let (mut site, fault) = match Site::of(request) {
        Ok(site) => (site, None),
        Err(fault) => (Site::around(request).or_else(|_| Site::without_config("/".into()))?, Some(fault)),
    };
    site.config.mirror_audit = None;
    let asked = Asked::read(&site, request)?;
    let (advice, reason) = match (judge(&site, request, &asked)?, fault) {
        ((Advice::Nothing, _), Some(fault)) => (Advice::Ask, fault.to_string()),
        (judged, _) => judged,
    };
    let phase = match advice {
        Advice::Allow(_) => Phase::Granted,
        Advice::Deny => Phase::Denied,
        Advice::Ask | Advice::Nothing => Phase::Deferred,
    };
    let record = |site: &Site| {
        let (mut trail, redactor) = open_trail(site, request, &asked, &[], &[])?;
        trail.record(phase, &reason, Details::default()).map(|()| redactor.text(&reason))
    };
    // The same goes for a bad pattern, and for a log that cannot be written.
    let recorded = record(&site).or_else(|_| {
        site.config.redact = Default::default();
        record(&site)
    });
    match (advice, recorded) {
        (Advice::Deny, Err(_)) => Ok((Advice::Deny, "the policy refuses this command".into())),
        (advice, recorded) => Ok((advice, recorded?)),
    }
}

fn judge(site: &Site, request: &Request, asked: &Asked) -> Result<(Advice, String)> {
    let deny = |refusal: Refusal| Ok((Advice::Deny, refusal.reason));
    // From another directory, the same words would mean something else.
    if site.origin == site.workspace && asked.check_standing(site, request)?.is_ok() {
        match asked.check_command(site, request) {
            Ok(()) => {
                let reason = "a trusted config offers it to agents, so it runs in the sandbox";
                return Ok((Advice::Allow(sandboxed(site, request, asked)?), reason.into()));
            }
            Err(refusal) if refusal.rule == "approval" => return deny(refusal),
            Err(_) => {}
        }
    }
    let is_trusted = asked.check_trust(site, request).is_ok_and(|verdict| verdict.is_ok());
    let lifted = if is_trusted { &site.config.grants.allow_unsafe[..] } else { &[] };
    let rules: Vec<_> = site.config.deny.iter().cloned().chain(consent_rules()).collect();
    let by_steps = |scripts: &Vec<syntax::Script>| {
        let mut steps = scripts.iter().flat_map(syntax::Script::steps);
        steps.try_for_each(|step| denylist::check(&step.argv(), &rules, lifted))
    };
    let by_text = |_| denylist::check_shell_text(&asked.text, &rules, lifted);
    match asked.scripts.as_ref().map_or_else(by_text, by_steps) {
        Err(refusal) if refusal.rule == "limit" => return Ok((Advice::Ask, refusal.reason)),
        // The agent cannot pass the flag that the rest of the reason names.
        Err(Refusal { reason, .. }) => {
            let cause = reason.rsplit_once("; if you mean it").map_or(&*reason, |(cause, _)| cause);
            return Ok((Advice::Deny, format!("{cause}; ask the user to run it")));
        }
        Ok(()) => {}
    }
    // Another tool's config says what that tool may run, not what an agent may.
    let config = &site.config;
    let is_closed = config.format == Format::Palisade && config.closes_commands();
    match &asked.scripts {
        Err(refusal) if is_closed => Ok((Advice::Ask, refusal.reason.clone())),
        Err(refusal) => Ok((Advice::Nothing, refusal.reason.clone())),
        Ok(_) => match check_switch(site, request).and_then(|()| asked.check_listed(site, request)) {
            Err(refusal) if is_closed => deny(refusal),
            _ => Ok((Advice::Nothing, "no rule refuses it, and no trusted config offers it".into())),
        },
    }
}

/// Trust and approvals are a person's to give.
fn consent_rules() -> [UserRule; 2] {
    ["trust", "approve"].map(|verb| UserRule {
        id: "own-consent".into(),
        reason: "an agent cannot consent for the user".into(),
        program: "palisade".into(),
        words: vec![verb.into()],
        flags: Vec::new(),
    })
}

/// The same command as a `palisade run`, which decides again when it starts.
fn sandboxed(site: &Site, request: &Request, asked: &Asked) -> Result<String> {
    let binary = std::env::current_exe().context(|| "cannot find Palisade's own file".into())?;
    let absolute = |path: &std::path::PathBuf| paths::absolute(path, &site.origin).into_os_string();
    let options = [
        ("--cwd=", Some(site.origin.clone().into())),
        ("--source=", Some(request.stated_source().as_str().into())),
        ("--config=", request.config.as_ref().map(absolute)),
        ("--audit-log=", request.audit_log.as_ref().map(absolute)),
        ("--session=", request.session.clone().map(Into::into)),
    ];
    let mut words: Vec<OsString> = vec![binary.into(), "run".into()];
    words.extend(options.into_iter().filter_map(|(flag, value)| Some(OsString::from_iter([flag.into(), value?]))));
    words.extend(asked.command.iter().map(|command| command.name.clone().into()));
    words.push("--".into());
    words.extend_from_slice(&asked.appended);
    Ok(syntax::quote(&words))
}
