//! The `[[deny]]` and `[[allow]]` tables.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    base::error::{Result, bail},
    config::values::{Host, List, Table, Text, Variable, checked, described},
    policy::{
        capability::{CapabilityRule, ScopedBy},
        denylist::UserRule,
        names::Capability,
    },
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Deny {
    /// What `--allow-unsafe` calls this rule.
    id: Word,
    /// Shown when the rule stops a command.
    reason: Option<Text>,
    /// The program's name.
    program: Word,
    /// Its subcommand, word by word.
    #[serde(default)]
    words: List<Word>,
    /// Any one of these makes the rule apply. With none, it always does.
    #[serde(default)]
    flags: List<Word>,
}

// `program = "make deploy"` would load, and then never match.
checked!(Word(String) from Text, |Text(word)| match word.contains(char::is_whitespace) {
    true => bail!("must be one word; a subcommand goes in `words`, as a list"),
    false => Ok(word),
});
described!(Word, { "type": "string", "pattern": "^\\S+$" });

impl From<Deny> for UserRule {
    fn from(table: Deny) -> Self {
        Self {
            id: table.id.0,
            reason: table.reason.map_or("a [[deny]] rule forbids it".to_owned(), Into::into),
            program: table.program.0,
            words: table.words.unwrapped(),
            flags: table.flags.unwrapped(),
            policy: None,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Allow {
    /// What the rule allows.
    capability: Capability,
    /// For fs.read, fs.write and artifact.persist.
    #[serde(default)]
    paths: List<Text>,
    /// For network.
    #[serde(default)]
    hosts: List<Host>,
    /// For secret.env. Case is ignored.
    #[serde(default)]
    secrets: List<Variable>,
    /// For the others: the words that each step has to begin with.
    #[serde(default)]
    #[schemars(with = "List<Text>")]
    commands: Prefixes,
}

checked!(
    #[derive(JsonSchema)]
    #[schemars(with = "Allow", inline)]
    CheckedAllow(CapabilityRule) from Table<Allow>,
    |Table(table)| {
        let rule = capability_rule(table.capability, table.paths, table.commands, table.secrets, table.hosts);
        if let Some(stray) = stray_scope(&rule) {
            bail!("{stray}");
        }
        let scope = ScopedBy::of(rule.capability);
        if scope != ScopedBy::Commands && rule.paths.len() + rule.hosts.len() + rule.secrets.len() == 0 {
            bail!("{} needs `{}`", rule.capability, scope.key());
        }
        Ok(rule)
    }
);

checked!(
    /// A list that was emptied must not turn into "every command".
    #[derive(Default)]
    Prefixes(Vec<String>) from List<Text>,
    |list| match list.0.is_empty() {
        true => bail!("the list is empty; name a command, or leave the key out to allow all"),
        false => Ok(list.unwrapped()),
    }
);

pub(crate) fn capability_rule(
    capability: Capability,
    paths: List<Text>,
    Prefixes(commands): Prefixes,
    secrets: List<Variable>,
    hosts: List<Host>,
) -> CapabilityRule {
    let paths = paths.0.into_iter().map(|path| path.0.into()).collect();
    CapabilityRule { capability, paths, commands, secrets: secrets.unwrapped(), hosts: hosts.unwrapped() }
}

/// Names a list of the rule that has no effect on its capability.
pub(crate) fn stray_scope(rule: &CapabilityRule) -> Option<String> {
    let wanted = ScopedBy::of(rule.capability);
    let lengths = [
        (ScopedBy::Paths, rule.paths.len()),
        (ScopedBy::Hosts, rule.hosts.len()),
        (ScopedBy::Secrets, rule.secrets.len()),
        (ScopedBy::Commands, rule.commands.len()),
    ];
    let (stray, _) = lengths.into_iter().find(|(list, length)| *list != wanted && *length > 0)?;
    Some(format!("`{}` has no effect on {}, which takes `{}`", stray.key(), rule.capability, wanted.key()))
}
