//! `palisade.toml`. The doc comments on its keys become the JSON Schema's descriptions.

mod command;
mod layers;
pub(crate) mod rules;
mod sandbox;

use std::{collections::BTreeMap, path::Path};

use command::CheckedCommand;
pub(super) use layers::{grants_of_table, parse_defaults, parse_policy};
use rules::{CheckedAllow, Deny};
use sandbox::Sandbox;
use schemars::{JsonSchema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::{Deserialize, de::DeserializeOwned};
use toml::de::{DeTable, DeValue};

use super::{
    fault::{Fault, beyond, decode},
    model::{Config, Gates, Review},
    values::{List, MinVersion, Table, Text, Timeout, Version, checked, described},
};
use crate::{
    base::{
        error::{Result, bail, line_at},
        paths::absolute,
    },
    policy::names::RedactMode,
    redact,
};

/// The commands of a project, and the sandbox that Palisade runs them in.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(title = "palisade.toml")]
struct File {
    /// The version of this format.
    version: Option<Version>,
    /// The oldest Palisade that may read this file.
    min_version: Option<MinVersion>,
    /// False skips every command. Default: true.
    allow_commands: Option<bool>,
    /// True: an argv after `--` must also match a command of this file.
    only_configured: bool,
    /// Settings for every command.
    sandbox: Table<Sandbox>,
    /// What `palisade run NAME` runs.
    commands: BTreeMap<Name, CheckedCommand>,
    /// More denylist rules.
    deny: Vec<Table<Deny>>,
    /// Capability rules.
    allow: Vec<CheckedAllow>,
    /// How secrets in the output are masked.
    redact: Table<Redact>,
    /// The external reviewer.
    review: Table<Reviewer>,
    /// How `--expect red` tells a failing test from a broken build.
    expect: Table<Expect>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Redact {
    /// What is masked in the output of a command. Default: all.
    mode: Option<RedactMode>,
    /// What stands in for a secret.
    marker: Option<Marker>,
    /// Mask email addresses too.
    emails: bool,
    /// Regular expressions for more secrets.
    patterns: List<Text>,
    /// Each a gitleaks.toml, or a list with one POSIX ERE a line.
    pattern_files: List<Text>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Reviewer {
    /// False skips reviews.
    enabled: Option<bool>,
    /// `codex`, or its absolute path.
    bin: Option<Text>,
    /// Arguments for it, from a short built-in list.
    args: Option<Vec<String>>,
    /// The model to ask for.
    model: Option<Text>,
    /// How long a review may take.
    timeout: Option<Timeout>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Expect {
    /// A POSIX ERE that matches the output of a failing test.
    test_fail_pattern: Option<Text>,
    /// A POSIX ERE that matches the output of a broken build.
    build_error_pattern: Option<Text>,
}

checked!(
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    Name(String) from String,
    |name| match name.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || "_-.:/+@".contains(c))
    {
        true => Ok(name),
        false => bail!("a name starts with a letter or digit, and has only those and `_-.:/+@`"),
    }
);
described!(Name, { "type": "string" });

checked!(Marker(String) from Text, |Text(text)| match text.len() > 64 || text.contains(char::is_control) {
    true => bail!("must be one line of at most 64 bytes"),
    false => Ok(text),
});
described!(Marker, { "type": "string", "minLength": 1, "maxLength": 64 });

pub(crate) fn parse(text: &str, workspace: &Path) -> Result<Config, Fault> {
    from_versioned::<File>(text).map(|file| as_written(file.into_config(workspace), text))
}

/// A newer file may have newer keys, so its version is the fault to report.
fn from_versioned<T: DeserializeOwned>(text: &str) -> Result<T, Fault> {
    #[derive(Deserialize)]
    struct Versioned {
        #[serde(rename = "version")]
        _version: Option<Version>,
        #[serde(rename = "min-version")]
        _min_version: Option<MinVersion>,
    }
    from_toml(text).map_err(|fault| from_toml::<Versioned>(text).err().unwrap_or(fault))
}

/// Puts the commands in the file's order, which is the order of `run --all`.
fn as_written(mut config: Config, text: &str) -> Config {
    if config.commands.len() > 1
        && let Ok(root) = DeTable::parse(text)
        && let Some(DeValue::Table(table)) = root.get_ref().get("commands").map(|it| it.get_ref())
    {
        let place = |name: &str| table.get_key_value(name).map(|(key, _)| key.span().start);
        config.commands.sort_by_cached_key(|command| place(&command.name));
    }
    config
}

pub(crate) fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, Fault> {
    let line = |offset| line_at(text.as_bytes(), offset);
    let document = toml::Deserializer::parse(text).map_err(|error| {
        let twice = error.span().filter(|_| error.message().contains("duplicate"));
        Fault {
            line: error.span().map(|span| line(span.start)),
            key: twice.and_then(|span| text.get(span)).unwrap_or_default().to_owned(),
            message: format!("not valid TOML: {}", error.message()),
        }
    })?;
    decode(document, |error| error.message().to_owned())
        .map_err(|fault| Fault { line: line_of(text, &fault.key), ..fault })
}

fn line_of(text: &str, key: &str) -> Option<usize> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    Some(line_at(text.as_bytes(), offset_of(&root, &format!(".{key}"))?))
}

/// Where `key` (`.a.b[0]`) is written, or else its nearest parent.
fn offset_of(value: &DeValue, key: &str) -> Option<usize> {
    let enter = |step: String, offset: usize, child: &DeValue| {
        beyond(key, &step).map(|rest| offset_of(child, rest).unwrap_or(offset))
    };
    match value {
        // Backwards, so that the name `a.b` is tried before `a`.
        DeValue::Table(table) => table
            .iter()
            .rev()
            .find_map(|(name, child)| enter(format!(".{}", name.get_ref()), name.span().start, child.get_ref())),
        DeValue::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| enter(format!("[{index}]"), item.span().start, item.get_ref())),
        _ => None,
    }
}

impl File {
    fn into_config(self, workspace: &Path) -> Config {
        let Self { version: _version, min_version: _min_version, redact: Table(redact), review: Table(review), .. } =
            self;
        let Table(expect) = self.expect;
        let commands = self.commands.into_iter();
        let mut grants = self.sandbox.0.into_grants(workspace);
        grants.redact = grants.redact.or(redact.mode);
        let unscoped = grants.capabilities.iter().map(|capability| (*capability).into());
        Config {
            commands_enabled: self.allow_commands.unwrap_or(true),
            only_configured: self.only_configured,
            commands: commands.map(|(name, table)| table.into_command(name.0, workspace)).collect(),
            deny: self.deny.into_iter().map(|rule| rule.0.into()).collect(),
            rules: self.allow.into_iter().map(Into::into).chain(unscoped).collect(),
            grants,
            redact: redact.into_settings(workspace),
            review: Ok(Review {
                enabled: review.enabled,
                bin: review.bin.map(Into::into),
                args: review.args,
                model: review.model.map(Into::into),
                timeout: review.timeout.map(Into::into),
            }),
            gates: Gates {
                test_fail_pattern: expect.test_fail_pattern.map(Into::into),
                build_error_pattern: expect.build_error_pattern.map(Into::into),
            },
            ..Config::default()
        }
    }
}

impl Redact {
    fn into_settings(self, workspace: &Path) -> redact::Settings {
        redact::Settings {
            marker: self.marker.map(Into::into),
            emails: self.emails,
            patterns: self.patterns.unwrapped(),
            pattern_files: self.pattern_files.0.iter().map(|file| absolute(file.0.as_ref(), workspace)).collect(),
            ..redact::Settings::default()
        }
    }
}

/// The JSON Schema of `palisade.toml`, for editors.
pub(crate) fn schema() -> String {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(without_null));
    format!("{:#}\n", settings.into_generator().into_root_schema_for::<File>().as_value())
}

/// TOML has no null: an optional key is left out.
fn without_null(schema: &mut schemars::Schema) {
    if schema.get("default").is_some_and(serde_json::Value::is_null) {
        schema.remove("default");
    }
    if let Some([kind, null]) = schema.get("type").and_then(|kinds| Some(&kinds.as_array()?[..]))
        && null == "null"
    {
        schema.insert("type".into(), kind.clone());
    }
    if let Some(serde_json::Value::Array(choices)) = schema.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
    }
}
