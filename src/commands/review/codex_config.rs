//! The settings by which the user's codex would choose a model and reach it. Nothing else of its config is used.

use std::path::Path;

use toml::{Table, Value};

use crate::base::{
    error::{Context, Error, Result},
    store::Dir,
};

const MAX_BYTES: u64 = 4 << 20;
const SYSTEM: &str = "/etc/codex";
/// The keys that count at the top level and in a profile.
const OF_A_PROFILE: [&str; 7] = [
    "model",
    "model_provider",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "service_tier",
    "chatgpt_base_url",
];
const TOP_LEVEL_ONLY: [&str; 4] =
    ["model_context_window", "openai_base_url", "forced_login_method", "forced_chatgpt_workspace_id"];

pub(super) struct CodexConfig(Table);

impl CodexConfig {
    /// Lays the files over each other in codex's order: an administrator's defaults, the user's, then what is imposed.
    pub(super) fn read(home: &Path) -> Result<Self> {
        let system = Path::new(SYSTEM);
        let layers = [
            (system, "config.toml"),
            (home, "config.toml"),
            (system, "managed_config.toml"),
            (system, "requirements.toml"),
        ];
        let mut config = Table::new();
        for (directory, name) in layers {
            merge(&mut config, read_file(directory, name)?);
        }
        Ok(Self(config))
    }

    /// The keys for the throwaway `config.toml`.
    pub(super) fn carried(&self) -> Table {
        let mut carried = Table::new();
        for (key, value) in &self.0 {
            if OF_A_PROFILE.contains(&key.as_str()) || TOP_LEVEL_ONLY.contains(&key.as_str()) {
                carried.insert(key.clone(), value.clone());
            }
        }
        // Older versions select a profile by this key.
        let profile = text(&self.0, "profile").and_then(|name| self.entry("profiles", name));
        for (key, value) in profile.into_iter().flatten() {
            if OF_A_PROFILE.contains(&key.as_str()) {
                carried.insert(key.clone(), value.clone());
            }
        }
        carried
    }

    pub(super) fn provider(&self, id: &str) -> Option<&Table> {
        self.entry("model_providers", id)
    }

    /// Otherwise an `auth.json` is a leftover, which codex does not read.
    pub(super) fn keeps_login_in_a_file(&self) -> bool {
        matches!(text(&self.0, "cli_auth_credentials_store"), None | Some("file" | "auto"))
    }

    fn entry(&self, group: &str, name: &str) -> Option<&Table> {
        self.0.get(group)?.get(name)?.as_table()
    }
}

/// A string that is not empty.
pub(super) fn text<'a>(table: &'a Table, key: &str) -> Option<&'a str> {
    table.get(key)?.as_str().filter(|text| !text.is_empty())
}

fn read_file(directory: &Path, name: &str) -> Result<Table> {
    if !directory.exists() {
        return Ok(Table::new());
    }
    let bytes = Dir::open(directory, None, false)?.read(name, MAX_BYTES)?;
    // The error's own text would quote the line, and so perhaps a key.
    toml::from_slice(&bytes.unwrap_or_default())
        .map_err(|error| Error::new(error.message()))
        .context(|| format!("fix {}", directory.join(name).display()))
}

fn merge(lower: &mut Table, upper: Table) {
    for (key, value) in upper {
        match (lower.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(more)) => merge(inner, more),
            (_, value) => _ = lower.insert(key, value),
        }
    }
}
