//! The files of the other layers, which take some of `palisade.toml`'s tables.

use crate::policy::hosts::HostRule;
use std::path::Path;

use serde::Deserialize;

use super::{Redact, from_toml, from_versioned, line_of, rules::Deny, sandbox::Sandbox};
use crate::{
    config::{
        fault::Fault,
        values::{MinVersion, Table, Version},
    },
    policy::{denylist::UserRule, grants::Grants, limits::PolicyLimits},
    redact,
};

#[rustfmt::skip]
const POLICY_KEYS: [&str; 17] = [
    "mode", "net", "hosts", "fetch", "redact", "hide", "protect", "withhold", "require", "fail-on-change", "timeout",
    "max-memory", "max-procs", "profiles", "read", "write", "containers",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DefaultsFile {
    #[serde(rename = "version")]
    _version: Option<Version>,
    #[serde(rename = "min-version")]
    _min_version: Option<MinVersion>,
    sandbox: Table<Sandbox>,
    redact: Table<Redact>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PolicyFile {
    #[serde(rename = "version")]
    _version: Option<Version>,
    #[serde(rename = "min-version")]
    _min_version: Option<MinVersion>,
    sandbox: Table<Sandbox>,
    deny: Vec<Table<Deny>>,
}

pub(in crate::config) fn parse_defaults(text: &str, workspace: &Path) -> Result<(Grants, redact::Settings), Fault> {
    let DefaultsFile { sandbox: Table(sandbox), redact: Table(redact), .. } = from_versioned(text)?;
    let mut grants = sandbox.into_grants(workspace);
    grants.redact = grants.redact.or(redact.mode);
    Ok((grants, redact.into_settings(workspace)))
}

pub(in crate::config) fn grants_of_table(table: toml::Table, base: &Path) -> Result<Grants, String> {
    Ok(Sandbox::deserialize(table).map_err(|error| error.message().to_owned())?.into_grants(base))
}

pub(in crate::config) fn parse_policy(text: &str, file: &Path, workspace: &Path) -> Result<PolicyLimits, Fault> {
    let PolicyFile { sandbox: Table(sandbox), deny, .. } = from_versioned(text)?;
    let grants = sandbox.into_grants(workspace);
    let written = from_toml::<toml::Table>(text)?.remove("sandbox");
    let keys: Vec<_> = written.iter().filter_map(toml::Value::as_table).flat_map(|table| table.keys()).collect();
    for key in &keys {
        if *key == "fetch" && grants.fetch.iter().any(HostRule::is_registries) {
            return Err(Fault::at_key(
                "sandbox.fetch",
                "a user's own settings say what @registries is; list the hosts",
            ));
        }
        let names_more = *key == "profiles" && grants.profiles.iter().any(|name| name != "read-only");
        if names_more || !POLICY_KEYS.contains(&key.as_str()) {
            let key = format!("sandbox.{key}");
            let message = "a policy only narrows, and this grants; move it to palisade.toml or to your defaults";
            return Err(Fault { line: line_of(text, &key), ..Fault::at_key(key, message) });
        }
    }
    Ok(PolicyLimits {
        file: file.into(),
        lists_reads: keys.iter().any(|key| *key == "read"),
        lists_writes: keys.iter().any(|key| *key == "write"),
        lists_containers: keys.iter().any(|key| *key == "containers"),
        lists_hosts: keys.iter().any(|key| *key == "hosts" || *key == "fetch"),
        grants,
        deny: deny.into_iter().map(|rule| UserRule { policy: Some(file.into()), ..rule.0.into() }).collect(),
    })
}
