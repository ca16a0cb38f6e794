//! What the policy says of an agent's shell text, with or without `--wrap`.

use crate::{
    base::error::Result,
    config::Format,
    decide::checks,
    facts::Facts,
    policy::{
        Check, Refusal, RefusalKind,
        denylist::{self, UserRule},
    },
};

pub(super) enum Offer {
    /// A trusted config offers the command to agents.
    Stands,
    NeedsApproval(Refusal),
    None,
}

pub(super) fn offer(facts: &Facts) -> Result<Offer> {
    // From another directory, the same words would mean something else.
    if facts.project.origin != facts.project.scope() || checks::caller(facts, facts.vetting.trust.clone()?).is_err() {
        return Ok(Offer::None);
    }
    Ok(match checks::command(facts) {
        Ok(()) => Offer::Stands,
        Err(refusal) if refusal.kind == RefusalKind::NeedsApproval => Offer::NeedsApproval(refusal),
        Err(_) => Offer::None,
    })
}

/// Refuses what a config that lists its commands does not list. Another tool's config says what that tool may run,
/// not what an agent may.
pub(super) fn listed(facts: &Facts) -> Check {
    let config = &facts.project.config;
    if config.format != Format::Palisade || !config.closes_commands() {
        return Ok(());
    }
    facts.command.scripts.as_ref().map_err(Refusal::clone)?;
    checks::switch(facts)?;
    checks::listed(facts)
}

pub(super) fn denylist(facts: &Facts) -> Check {
    let (config, command) = (&facts.project.config, &facts.command);
    let lifted = if matches!(facts.vetting.trust.clone(), Ok(Ok(()))) { &config.grants.allow_unsafe[..] } else { &[] };
    let rules = [&config.deny[..], &consent_rules()].concat();
    if command.scripts.is_err() {
        denylist::check_shell_text(&command.text, &rules, lifted)?;
    }
    for step in command.steps() {
        denylist::check(&step.argv(), &rules, lifted)?;
    }
    checks::pushes(facts, lifted)
}

/// Trust and approvals are a person's to give.
pub(super) fn consent_rules() -> [UserRule; 4] {
    ["trust", "approve", "restore", "clean"].map(|verb| UserRule {
        id: "own-consent".into(),
        reason: "an agent cannot consent for the user".into(),
        program: "palisade".into(),
        words: vec![verb.into()],
        flags: Vec::new(),
        policy: None,
    })
}

/// The agent cannot pass the flag that a refusal names.
pub(super) fn for_the_agent(refusal: Refusal) -> String {
    match refusal.kind {
        RefusalKind::Denylist { cause } => format!("{cause}; ask the user to run it"),
        _ => refusal.reason(),
    }
}
