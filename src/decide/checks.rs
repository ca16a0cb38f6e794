//! The policy's checks, in the order in which they refuse. None has a side effect.

use super::{outward, policies};
use crate::{
    base::fix::{Fix, Message},
    config::{Format, request::Target},
    facts::{Client, Facts},
    policy::{
        Check, Refusal,
        capability::{self, Scope},
        denylist,
        names::{Capability, Source},
        settings::Effect,
        syntax::MAX_COMMAND_BYTES,
    },
};

/// The checks of who asks. A required sandbox ranks after these, and before [`command`].
pub(crate) fn caller(facts: &Facts, trust: Check) -> Check {
    if let Err(refusal) = &facts.command.scripts {
        return Err(refusal.clone());
    }
    if facts.command.configured.is_some() && facts.command.text.len() > MAX_COMMAND_BYTES {
        return Err(Refusal::too_large("the command is over 128 KiB; move it into a script"));
    }
    switch(facts)?;
    source(facts)?;
    policies::check(facts)?;
    trust
}

/// The checks of what is asked for.
pub(crate) fn command(facts: &Facts) -> Check {
    facts.vetting.approval.clone()?;
    listed(facts)?;
    let lifted = facts.lifted_rules();
    for argv in facts.command.argvs() {
        if !facts.vetting.deletes_only_disposable.contains(&argv) {
            denylist::check(&argv, &facts.project.config.deny, &lifted)?;
        }
    }
    pushes(facts, &lifted)?;
    outward::check(facts)
}

/// Another tool's switch is about that tool's commands, so an argv of the operator's passes it.
pub(crate) fn switch(Facts { request, client, project, .. }: &Facts) -> Check {
    let key = match client {
        Client::CodeDecay { safety, .. } if !safety.allow_commands => "safety.allowCommands",
        _ if project.config.commands_enabled => return Ok(()),
        _ if project.config.format == Format::Palisade => "allow-commands",
        Client::CodeDecay { .. } => "safety.allowCommands",
        _ if matches!(request.target, Target::Argv(_)) => return Ok(()),
        _ => "safety.allowCommands",
    };
    Err(Refusal::switched_off(Message::new("commands are switched off; ", Fix::SwitchOn(key))))
}

fn source(Facts { request, client, project, command, .. }: &Facts) -> Check {
    let source = request.stated_source();
    // Typing `palisade review` grants it. Anyone else needs a rule, and must be trusted.
    if matches!(client, Client::Reviewer(_)) && source != Source::CliFlag {
        let scope = Scope { command: Some("palisade review".into()), ..Scope::default() };
        return capability::decide(&project.config.rules, source, Capability::ModelCall, &scope, project.scope());
    }
    if source.is_trusted() {
        return Ok(());
    }
    let lead = format!("the source `{source}` is untrusted, so ");
    let settings = request.grants.settings(&project.grants_for(command.configured.as_ref()));
    if let Some(setting) = settings.iter().find(|setting| setting.effect != Effect::Narrows) {
        return Err(Refusal::new("source", Message::new(lead, Fix::MoveToConfig(setting.flag))));
    }
    let reason = match &command.configured {
        None => "it gets only a configured command whose `sources` names it".into(),
        Some(command) if command.sources.contains(&source) => return Ok(()),
        Some(command) => format!("it cannot run `{}`; add it to that command's `sources`", command.name),
    };
    Err(Refusal::new("source", lead + &reason))
}

/// `only-configured`, the allowlist and the `command.execute` rules.
pub(crate) fn listed(facts: &Facts) -> Check {
    let scripts = facts.command.scripts.as_ref().map_err(Refusal::clone)?;
    if facts.command.configured.is_none() && facts.project.config.only_configured {
        let reason = "only-configured is on, and this matches no configured command; add one to the config";
        return Err(Refusal::new("only-configured", reason));
    }
    facts.vetting.arguments.clone()?;
    let own = facts.own_policy().map(|safety| &safety.rules);
    for rules in own.into_iter().chain([&facts.project.config.rules]) {
        for script in scripts {
            capability::check_steps(rules, script)?;
        }
    }
    Ok(())
}

/// The protected-branch rule, for a push whose words do not say where it goes, such as `git push origin HEAD`.
pub(crate) fn pushes(facts: &Facts, lifted: &[String]) -> Check {
    let is_lifted = |id: &str| lifted.iter().any(|each| each == id);
    // Unless pushing is allowed, the denylist has refused it already.
    if is_lifted("git-push") && !is_lifted(denylist::PROTECTED_RULE) {
        for branch in &facts.vetting.pushed_branches {
            denylist::check_destination(branch.as_deref())?;
        }
    }
    Ok(())
}
