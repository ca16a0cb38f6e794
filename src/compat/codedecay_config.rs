//! CodeDecay's config, and the `safety` object that its requests carry too.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use crate::{
    base::error::{Error, Result, bail},
    config::{
        Config, Format, Located,
        fault::{Fault, from_value, unknown_key},
        native::rules::{Prefixes, capability_rule, stray_scope},
        units::LONGEST,
        values::{Host, List, Table, Text, Variable, Version, checked},
    },
    policy::{
        capability::CapabilityRule,
        command::{Command, Run},
        grants::Grants,
        names::{Capability, SandboxMode},
    },
};

/// Relative to the workspace.
pub(crate) const AUDIT_FILE: &str = ".codedecay/local/capability-audit.jsonl";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_WARNINGS: usize = 10;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Safety {
    pub allow_commands: bool,
    /// Has meaning in a request only.
    pub allow_unsafe_commands: bool,
    pub timeout: Option<Duration>,
    pub mode: Option<SandboxMode>,
    pub rules: Vec<CapabilityRule>,
    /// Keys that were ignored.
    pub warnings: Vec<String>,
}

type Unknown = BTreeMap<String, IgnoredAny>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File {
    commands: Option<Table<Commands>>,
    probes: Option<Vec<Table<Probe>>>,
    tool_adapters: Option<Map<String, Value>>,
    safety: Value,
}

#[derive(Default, Deserialize)]
struct Commands {
    test: Option<List<String>>,
    build: Option<List<String>>,
    start: Option<List<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Probe {
    name: Text,
    command: Text,
    timeout_ms: Option<Millis>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Adapter {
    enabled: Option<bool>,
    command: Option<Text>,
    timeout_ms: Option<Millis>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SafetyTable {
    allow_commands: Option<bool>,
    allow_unsafe_commands: Option<bool>,
    command_timeout_ms: Option<Millis>,
    capability_policy: Option<Table<Policy>>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Default, Deserialize)]
struct Policy {
    #[serde(rename = "version")]
    _version: Option<Version>,
    sandbox: Option<SandboxMode>,
    allow: Option<Vec<Table<Rule>>>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Deserialize)]
struct Rule {
    capability: Capability,
    #[serde(default)]
    paths: List<Text>,
    #[serde(default)]
    commands: Prefixes,
    #[serde(default)]
    secrets: List<Variable>,
    #[serde(default)]
    hosts: List<Host>,
    #[serde(flatten)]
    unknown: Unknown,
}

checked!(Millis(Duration) from Value, |value| match value.as_f64() {
    Some(millis @ 1.0..) if millis.fract() == 0.0 => Ok(Duration::from_millis(millis as u64).min(LONGEST)),
    _ => bail!("must be a positive integer of milliseconds, not {value}"),
});

impl Safety {
    /// Reads the `safety` object of a request. An error names the field.
    pub(crate) fn from_value(value: &Value) -> Result<Self> {
        Self::read(value).map_err(|fault| Error::new(fault.to_string()))
    }

    fn read(value: &Value) -> Result<Self, Fault> {
        let table: Option<Table<SafetyTable>> = from_value(value).map_err(|fault| fault.under("safety"))?;
        let Table(safety) = table.unwrap_or_default();
        let Table(policy) = safety.capability_policy.unwrap_or_default();
        let mut warnings = Vec::new();
        let known = ["allowCommands", "commandTimeoutMs", "capabilityPolicy"];
        warnings.extend(ignored("safety", &safety.unknown, &known));
        let at = "safety.capabilityPolicy";
        warnings.extend(ignored(at, &policy.unknown, &["version", "sandbox", "allow"]));
        let mut rules = Vec::new();
        for (index, Table(rule)) in policy.allow.into_iter().flatten().enumerate() {
            let at = format!("{at}.allow[{index}]");
            let known = ["capability", "paths", "commands", "secrets", "hosts"];
            warnings.extend(ignored(&at, &rule.unknown, &known));
            let rule = capability_rule(rule.capability, rule.paths, rule.commands, rule.secrets, rule.hosts);
            warnings.extend(stray_scope(&rule).map(|stray| format!("{at}: {stray}")));
            rules.push(rule);
        }
        warnings.truncate(MAX_WARNINGS);
        Ok(Self {
            allow_commands: safety.allow_commands.unwrap_or(false),
            allow_unsafe_commands: safety.allow_unsafe_commands.unwrap_or(false),
            timeout: safety.command_timeout_ms.map(Into::into),
            mode: policy.sandbox,
            rules,
            warnings,
        })
    }
}

pub(super) fn ignored(at: &str, unknown: &Unknown, known: &[&str]) -> Vec<String> {
    let warning = |key: &String| Fault::at_key(at, format!("ignoring the {}", unknown_key(key, known)));
    unknown.keys().take(MAX_WARNINGS).map(|key| warning(key).to_string()).collect()
}

pub(super) fn config(tree: &Value, located: &Located) -> Result<Config, Fault> {
    let Table::<File>(file) = from_value(tree)?;
    let mut safety = Safety::read(&file.safety)?;
    if safety.allow_unsafe_commands {
        safety.warnings.push("safety: ignoring `allowUnsafeCommands`; use --allow-unsafe RULE".into());
    }
    let (mut commands, mut taken) = (Vec::new(), HashSet::new());
    let mut add = |mut name: String, texts: Vec<String>, timeout: Option<Millis>| {
        let runs: Vec<_> = texts.into_iter().filter(|text| !text.trim().is_empty()).map(Run::Text).collect();
        if runs.is_empty() {
            return;
        }
        while !taken.insert(name.clone()) {
            name = format!("{name}-{}", commands.len() + 1);
        }
        let timeout = timeout.map(Into::into).or(safety.timeout).or(Some(DEFAULT_TIMEOUT));
        let grants = Grants { timeout, ..Grants::default() };
        commands.push(Command { name, runs, grants, ..Command::default() });
    };
    let Table(Commands { test, build, start }) = file.commands.unwrap_or_default();
    for (name, texts) in [("test", test), ("build", build), ("start", start)] {
        add(name.to_owned(), texts.unwrap_or_default().0, None);
    }
    for (index, Table(probe)) in file.probes.into_iter().flatten().enumerate() {
        add(probe_id(&probe.name.0, index + 1), vec![probe.command.0], probe.timeout_ms);
    }
    // A bare boolean switches an adapter on or off, and names no command.
    let adapters = file.tool_adapters.into_iter().flatten();
    for (name, value) in adapters.filter(|(_, value)| !value.is_boolean() && !value.is_null()) {
        let Table::<Adapter>(adapter) =
            from_value(&value).map_err(|fault| fault.under(&format!("toolAdapters.{name}")))?;
        if let Some(Text(command)) = adapter.command.filter(|_| adapter.enabled != Some(false)) {
            add(name, vec![command], adapter.timeout_ms);
        }
    }
    let file_name = located.path.display();
    Ok(Config {
        format: Format::CodeDecay,
        commands_enabled: safety.allow_commands,
        grants: Grants { mode: safety.mode, ..Grants::default() },
        commands,
        rules: safety.rules,
        mirror_audit: Some(located.workspace.join(AUDIT_FILE)),
        warnings: safety.warnings.iter().map(|warning| format!("{file_name}: {warning}")).collect(),
        ..Config::default()
    })
}

fn probe_id(name: &str, position: usize) -> String {
    let name = name.to_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    match words.collect::<Vec<_>>().join("-") {
        slug if slug.is_empty() => format!("probe-{position}"),
        slug => format!("probe-{slug}"),
    }
}
