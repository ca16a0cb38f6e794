//! The field of a request that does what a flag in one of our messages does.

use std::ops::Range;

use serde_json::{Value, json};

use crate::facts::Facts;
use crate::policy::denylist;

const RULES: &str = "safety.capabilityPolicy.allow";

/// Words of ours, and the same for a request.
const ALWAYS: [(&str, &str); 5] = [
    ("pass --session ID", "give that ID as capabilityApproval.sessionId"),
    ("it cannot use --env", "it cannot use `env`"),
    ("raise --timeout", "raise timeoutMs"),
    ("put `--` before it", "give it as `argv`"),
    ("put `--` before a program", "give a program as `argv`"),
];
const IN_POLICY: [(&str, &str); 1] =
    [("pass --read or --write", "add an fs.read or fs.write rule to safety.capabilityPolicy.allow")];
const OF_MODE: [(&str, &str); 2] = [
    ("drop `--sandbox off`", "drop safety.capabilityPolicy.sandbox"),
    ("drop `--sandbox observe`", "drop safety.capabilityPolicy.sandbox"),
];

/// Which fields of one request have an effect. No other is proposed.
#[derive(Default)]
pub(crate) struct Fields {
    has_policy: bool,
    has_mode: bool,
}

impl Fields {
    pub(crate) fn of(facts: &Facts) -> Self {
        let policy = facts.own_policy();
        let has_mode = policy.is_some_and(|safety| safety.mode.is_some()) && facts.request.grants.mode.is_none();
        Self { has_policy: policy.is_some(), has_mode }
    }

    /// Where `text` names a flag, and what to say there instead. `rule` is the one that refused the request.
    pub(super) fn in_place_of_flag(&self, text: &str, rule: Option<&str>) -> Option<(Range<usize>, String)> {
        let mut phrases = ALWAYS.to_vec();
        if self.has_mode {
            phrases.extend(OF_MODE);
        }
        if self.has_policy {
            phrases.extend(IN_POLICY);
            // The field does not lift a config's own rules.
            if rule.is_some_and(|id| denylist::rule_ids().contains(&id))
                && let Some(at) = text.rfind("add --allow-unsafe ")
            {
                return Some((at..text.len(), "set safety.allowUnsafeCommands to true".into()));
            }
            if let Some(at) = text.rfind("add --")
                && let Some(advice) = self.rules_for(&text[at + "add ".len()..])
            {
                return Some((at..text.len(), advice));
            }
        }
        for (ours, theirs) in phrases {
            if let Some(at) = text.rfind(ours) {
                return Some((at..at + ours.len(), theirs.into()));
            }
        }
        None
    }

    pub(super) fn reword(&self, text: &mut String, rule: Option<&str>) {
        if let Some((project, field)) = self.in_place_of_flag(text, rule) {
            text.replace_range(project, &field);
        }
    }

    /// How to grant what `flags` grant, if rules can do all of it.
    pub(super) fn rules_for(&self, flags: &str) -> Option<String> {
        if !self.has_policy {
            return None;
        }
        let (mut words, mut rules) = (shlex::split(flags)?.into_iter(), Vec::<Value>::new());
        while let Some(flag) = words.next() {
            rules.push(match &*flag {
                "--read" => json!({ "capability": "fs.read", "paths": [words.next()?] }),
                "--write" => json!({ "capability": "fs.write", "paths": [words.next()?] }),
                "--allow-host" => json!({ "capability": "network", "hosts": [words.next()?] }),
                "--secret" => json!({ "capability": "secret.env", "secrets": [words.next()?] }),
                "--install" => json!({ "capability": "package.install" }),
                "--capability" => json!({ "capability": words.next()? }),
                _ => return None,
            });
        }
        let rules: Vec<_> = rules.iter().map(Value::to_string).collect();
        Some(format!("add {} to {RULES}", rules.join(", ")))
    }
}
