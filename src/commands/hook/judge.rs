//! What the policy says of an agent's shell text.

use crate::{
    base::error::Result,
    config::Format,
    decide::checks,
    facts::Facts,
    policy::{Check, Refusal, RefusalKind, denylist::UserRule},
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
        Err(refusal) if matches!(refusal.kind, RefusalKind::NeedsApproval(_)) => Offer::NeedsApproval(refusal),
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

/// Consent is a person's to give. The sandbox keeps the stored consent out of reach; these rules say why.
pub(super) fn consent_rules() -> Vec<UserRule> {
    let rule = |words: &str, flag: Option<&str>| UserRule {
        id: "own-consent".into(),
        reason: "an agent cannot consent for the user".into(),
        program: "palisade".into(),
        words: words.split_whitespace().map(String::from).collect(),
        flags: Vec::from_iter(flag.map(String::from)),
        policy: None,
    };
    let verbs = ["trust", "allow", "shim", "approve", "restore", "clean", "hook", "review set-disposition"];
    let mut rules = Vec::from(verbs.map(|words| rule(words, None)));
    rules.extend([
        rule("evidence", Some("--clear")),
        rule("evidence", Some("--export")),
        rule("", Some("--trust-config")),
    ]);
    rules
}

/// The agent cannot pass the flag that a refusal names.
pub(super) fn for_the_agent(refusal: Refusal) -> String {
    match refusal.kind {
        RefusalKind::Denylist { cause } => format!("{cause}; ask the user to run it"),
        _ => refusal.reason(),
    }
}
