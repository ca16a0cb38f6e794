//! Words a fix for the callers of `palisade exec`, who have a request's fields and no flags.

use serde_json::{Value, json};

use crate::{
    base::fix::{Allow, Fix, Message},
    policy::denylist,
};

const RULES: &str = "safety.capabilityPolicy.allow";

/// Which fields of one request have an effect. No other is proposed.
#[derive(Default)]
pub(crate) struct Fields {
    /// The request's own `safety` counts.
    pub has_policy: bool,
    /// It is what sets the sandbox's mode.
    pub has_mode: bool,
}

impl Fields {
    /// `None` if no field does what the flag does.
    pub(super) fn word(&self, fix: &Fix) -> Option<String> {
        // The field does not lift a config's own rules.
        let is_built_in = |rule: &String| denylist::rule_ids().contains(&rule.as_str());
        let words = match fix {
            Fix::Add(options) => return self.rules_for(options),
            Fix::Lift(rules) if self.has_policy && rules.iter().all(is_built_in) => {
                "set safety.allowUnsafeCommands to true"
            }
            Fix::MoveToConfig("--env") => "it cannot use `env`; put that in the config, and trust it",
            Fix::PassSession => "give that ID as capabilityApproval.sessionId",
            Fix::RaiseTimeout => "raise timeoutMs",
            Fix::MarkAsProgram => "give it as `argv`",
            Fix::GrantDirectory if self.has_policy => {
                "add an fs.read or fs.write rule to safety.capabilityPolicy.allow"
            }
            Fix::Confine(_) if self.has_mode => "drop safety.capabilityPolicy.sandbox to confine it",
            _ => return None,
        };
        Some(words.into())
    }

    pub(super) fn say(&self, message: &Message) -> Option<String> {
        Some(format!("{}{}", message.lead, self.word(message.fix.as_ref()?)?))
    }

    /// How to grant what `options` grant, if rules can do all of it.
    pub(super) fn rules_for(&self, options: &[Allow]) -> Option<String> {
        if !self.has_policy {
            return None;
        }
        let mut rules = Vec::new();
        for option in options {
            rules.push(match option {
                Allow::Read(path) => json!({ "capability": "fs.read", "paths": [path] }),
                Allow::Write(path) => json!({ "capability": "fs.write", "paths": [path] }),
                Allow::Host(host) => json!({ "capability": "network", "hosts": [host] }),
                Allow::Secret(name) => json!({ "capability": "secret.env", "secrets": [name] }),
                Allow::Install => json!({ "capability": "package.install" }),
                Allow::Capability(name) => json!({ "capability": name }),
                _ => return None,
            });
        }
        let rules: Vec<_> = rules.iter().map(Value::to_string).collect();
        Some(format!("add {} to {RULES}", rules.join(", ")))
    }
}
