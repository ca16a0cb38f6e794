//! Trust: the operator's record, kept outside the workspace, of what a config may widen.

#[cfg(test)]
mod tests;
mod widening;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub(crate) use widening::Widening;

use super::model::Config;
use crate::{
    base::{
        error::Result,
        store::{self, Dir, Versioned},
    },
    policy::{
        allowlist::{Allowlist, Shape},
        command::{Command, Run},
    },
};

/// The trusted configs of one workspace, by path.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    configs: BTreeMap<String, Pins>,
}

impl Versioned for Record {
    const VERSION: u64 = 1;
}

/// Only hashes are kept: a config may hold a secret.
#[derive(Default, Serialize, Deserialize)]
struct Pins {
    /// What every run gets.
    shared: BTreeSet<String>,
    /// What each command gets besides, by its definition.
    commands: BTreeMap<String, BTreeSet<String>>,
}

/// What a run of `command` would get beyond the default. `None` is an argv of the operator's.
pub(crate) fn widenings(config: &Config, command: Option<&Command>, workspace: &Path) -> Vec<Widening> {
    gather(config, command.into_iter(), workspace)
}

/// What the whole config asks for, to show before it is pinned.
pub(crate) fn all_widenings(config: &Config, workspace: &Path) -> Vec<Widening> {
    gather(config, config.all_commands(), workspace)
}

fn gather<'a>(config: &Config, commands: impl Iterator<Item = &'a Command>, workspace: &Path) -> Vec<Widening> {
    let own = commands.flat_map(|command| widening::of_command(config, command, workspace));
    let mut seen = BTreeSet::new();
    let all = widening::of_config(config, workspace).into_iter().chain(own);
    all.filter(|each| seen.insert(each.to_string())).collect()
}

/// Whether a run of `command` widens nothing but what was pinned, for the command as it was then.
pub(crate) fn is_trusted(
    state_dir: &Path,
    config: &Config,
    command: Option<&Command>,
    workspace: &Path,
) -> Result<bool> {
    let shared = hashes(widening::of_config(config, workspace));
    let own = command.map(|command| hashes(widening::of_command(config, command, workspace)));
    if shared.is_empty() && own.as_ref().is_none_or(BTreeSet::is_empty) {
        return Ok(true);
    }
    let (dir, name) = place(state_dir, workspace)?;
    let record: Record = store::read_json(&dir, &name)?;
    let Some(pins) = record.configs.get(&key(config)) else { return Ok(false) };
    let own_is_pinned = |(command, own): (&Command, BTreeSet<String>)| {
        pins.commands.get(&definition(command)).is_some_and(|pinned| own.is_subset(pinned))
    };
    Ok(shared.is_subset(&pins.shared) && command.zip(own).is_none_or(own_is_pinned))
}

/// Trusts the config as it is now, in place of what was pinned for it before.
pub(crate) fn pin(state_dir: &Path, config: &Config, workspace: &Path) -> Result<()> {
    let mut pins = Pins { shared: hashes(widening::of_config(config, workspace)), ..Pins::default() };
    for command in config.all_commands() {
        let own = hashes(widening::of_command(config, command, workspace));
        pins.commands.entry(definition(command)).or_default().extend(own);
    }
    let (dir, name) = place(state_dir, workspace)?;
    store::update_json(&dir, &name, |record: &mut Record| {
        record.configs.insert(key(config), pins);
        Ok(())
    })
}

/// Whether a profile file is as it was when it was trusted, by itself or as one of the config's.
pub(crate) fn is_profile_trusted(state_dir: &Path, config: &Config, file: &Path, workspace: &Path) -> Result<bool> {
    let wanted = hashes(widening::of_profile(config, file, workspace));
    let (dir, name) = place(state_dir, workspace)?;
    let record: Record = store::read_json(&dir, &name)?;
    Ok(record.configs.values().any(|pins| wanted.is_subset(&pins.shared)))
}

/// Trusts a profile file as it is now. It is filed like a config.
pub(crate) fn pin_profile(state_dir: &Path, config: &Config, file: &Path, workspace: &Path) -> Result<()> {
    let pins = Pins { shared: hashes(widening::of_profile(config, file, workspace)), ..Pins::default() };
    let (dir, name) = place(state_dir, workspace)?;
    store::update_json(&dir, &name, |record: &mut Record| {
        record.configs.insert(file.to_string_lossy().into_owned(), pins);
        Ok(())
    })
}

/// The registries that a repository names are filed like a config, under this key.
const REGISTRIES: &str = "@registries";

pub(crate) fn are_registries_trusted(state_dir: &Path, hosts: &[String], workspace: &Path) -> Result<bool> {
    let (dir, name) = place(state_dir, workspace)?;
    let record: Record = store::read_json(&dir, &name)?;
    let is_pinned = |host: &String| {
        record.configs.get(REGISTRIES).is_some_and(|pins| pins.shared.contains(&store::digest(host.as_bytes())))
    };
    Ok(hosts.iter().all(is_pinned))
}

pub(crate) fn pin_registries(state_dir: &Path, hosts: &[String], workspace: &Path) -> Result<()> {
    let (dir, name) = place(state_dir, workspace)?;
    store::update_json(&dir, &name, |record: &mut Record| {
        let pins = record.configs.entry(REGISTRIES.into()).or_default();
        pins.shared.extend(hosts.iter().map(|host| store::digest(host.as_bytes())));
        Ok(())
    })
}

/// Forgets every config of the workspace. False if none was trusted.
pub(crate) fn revoke(state_dir: &Path, workspace: &Path) -> Result<bool> {
    let (dir, name) = place(state_dir, workspace)?;
    store::update_json(&dir, &name, |record: &mut Record| Ok(!std::mem::take(&mut record.configs).is_empty()))
}

fn place(state_dir: &Path, workspace: &Path) -> Result<(Dir, String)> {
    let dir = Dir::open(&state_dir.join("trust"), None, true)?;
    Ok((dir, format!("{}.json", store::workspace_key(workspace))))
}

fn key(config: &Config) -> String {
    config.path.as_deref().unwrap_or(Path::new("")).to_string_lossy().into_owned()
}

fn hashes(widenings: Vec<Widening>) -> BTreeSet<String> {
    widenings.iter().map(Widening::hash).collect()
}

/// A hash of what a command runs, and of the keys by which it can decline a shared grant.
fn definition(command: &Command) -> String {
    let Command { name, runs, args, approval, outward, grants, description: _, evidence: _, sources: _ } = command;
    let run = |run: &Run| match run {
        Run::Text(text) => json!(text),
        Run::Argv(argv) => json!(argv),
    };
    let args = args.as_ref().map(|Allowlist { flags, options, positional }| {
        let options: Vec<_> = options.iter().map(|(name, each)| json!([name, shape(each)])).collect();
        json!([flags.iter().collect::<BTreeSet<_>>(), options, positional.as_ref().map(shape)])
    });
    let runs: Vec<_> = runs.iter().map(run).collect();
    let mut parts = vec![json!(name), json!(runs), json!(args), json!(approval), json!(grants.mode), json!(grants.net)];
    // Only where it is set, so that the trust in a command without it stays valid.
    parts.extend(grants.redact.map(|mode| json!(mode)));
    parts.extend(outward.then(|| json!("outward")));
    store::digest(json!(parts).to_string().as_bytes())
}

fn shape(shape: &Shape) -> Value {
    match shape {
        Shape::Int => json!("int"),
        Shape::Name => json!("name"),
        Shape::Path => json!("path"),
        Shape::Text => json!("text"),
        Shape::OneOf(choices) => json!(choices),
        Shape::Regex(pattern) => json!({ "regex": pattern }),
    }
}
