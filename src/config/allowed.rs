//! The user's own grants for one repository and all its worktrees. They are kept in the state directory.

use std::{
    collections::BTreeSet,
    fmt, fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::native;
use crate::{
    base::{
        error::{Context, Error, Result, bail},
        fix::Allow,
        paths,
        store::{self, Dir, Versioned},
        text::quote_word,
    },
    policy::{grants::Grants, settings::Effect},
};

/// One flag. A path in the checkout is relative, so that it holds in each worktree.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub flag: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// For a person who reads the file.
    repository: String,
    grants: Vec<Entry>,
}

/// What the last run was refused.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub command: String,
    pub entries: Vec<Entry>,
    /// The flags that it may need too, and that a person has to type.
    pub withheld: BTreeSet<String>,
}

impl Versioned for Record {
    const VERSION: u64 = 1;
}

impl Versioned for Offer {
    const VERSION: u64 = 1;
}

pub(crate) struct Store<'a> {
    pub state: &'a Path,
    /// What all worktrees share, or the workspace if there is no repository.
    pub repository: &'a Path,
    pub checkout: &'a Path,
}

impl Entry {
    pub(crate) fn of(option: &Allow) -> Self {
        match option.parts() {
            ("--install", _) => Self { flag: "--capability".into(), value: Some("package.install".into()) },
            (flag, value) => Self { flag: flag.into(), value },
        }
    }

    /// `grants` has absolute paths.
    pub(crate) fn all_of(grants: &Grants, checkout: &Path) -> Result<Vec<Self>> {
        let mut entries = Vec::new();
        for setting in grants.settings(grants) {
            let value = match (&setting.effect, setting.value) {
                (Effect::Path { path, .. }, _) => {
                    let path = paths::normalize(path);
                    let kept = path.strip_prefix(checkout).map_or(path.clone(), |inside| Path::new(".").join(inside));
                    Some(kept.into_os_string().into_string().or(Err(Error::new("a path is not UTF-8; rename it")))?)
                }
                (_, Some(name)) if setting.flag == "--env" => match grants.literal(&name).map(|value| value.to_str()) {
                    Some(Some(value)) => Some(format!("{name}={value}")),
                    Some(None) => bail!("{name} is not UTF-8"),
                    None => Some(name),
                },
                (_, value) => value,
            };
            entries.push(Self { flag: setting.flag.into(), value });
        }
        Ok(entries)
    }

    /// Its key under `[sandbox]`, with its value there.
    pub(crate) fn in_a_config(&self) -> (&str, toml::Value) {
        let key = match self.flag.trim_start_matches('-') {
            "sandbox" => "mode",
            "profile" => "profiles",
            "allow-host" => "hosts",
            "credential" => "credentials",
            "secret" => "secrets",
            "capability" => "capabilities",
            "container" => "containers",
            same => same,
        };
        let value = match (&self.value, key) {
            (None, _) => return (key, true.into()),
            (Some(digits), "publish" | "max-procs" | "max-memory") => {
                digits.parse::<i64>().map_or_else(|_| digits.as_str().into(), toml::Value::from)
            }
            (Some(text), _) => toml::Value::from(text.as_str()),
        };
        (key, if self.is_single() { value } else { vec![value].into() })
    }

    /// Whether a second one would take its place.
    fn is_single(&self) -> bool {
        ["--sandbox", "--net", "--redact", "--timeout", "--max-memory", "--max-procs"].contains(&&*self.flag)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(f, "{} {}", self.flag, quote_word(value)),
            None => f.write_str(&self.flag),
        }
    }
}

/// The keys of a `[sandbox]` table that say the same.
pub(crate) fn as_table(entries: &[Entry]) -> toml::Table {
    let mut table = toml::Table::new();
    for (key, value) in entries.iter().map(Entry::in_a_config) {
        match (table.get_mut(key), value) {
            (Some(toml::Value::Array(items)), toml::Value::Array(more)) => items.extend(more),
            (_, value) => _ = table.insert(key.into(), value),
        }
    }
    table
}

impl Store<'_> {
    pub(crate) fn file(&self) -> PathBuf {
        self.state.join("allowed").join(self.name("json"))
    }

    fn name(&self, extension: &str) -> String {
        format!("{}.{extension}", store::workspace_key(self.repository))
    }

    fn directory(&self) -> Result<Dir> {
        Dir::open(&self.state.join("allowed"), None, true)
    }

    pub(crate) fn entries(&self) -> Result<Vec<Entry>> {
        if !self.file().exists() {
            return Ok(Vec::new());
        }
        Ok(store::read_json::<Record>(&self.directory()?, &self.name("json"))?.grants)
    }

    pub(crate) fn grants_of(&self, entries: &[Entry]) -> Result<Grants> {
        let grants = native::grants_of_table(as_table(entries), self.checkout);
        grants.context(|| format!("cannot use {}; see `palisade allow --list`", self.file().display()))
    }

    pub(crate) fn add(&self, entries: &[Entry]) -> Result<()> {
        store::update_json(&self.directory()?, &self.name("json"), |record: &mut Record| {
            record.repository = self.repository.to_string_lossy().into();
            for entry in entries {
                record.grants.retain(|kept| kept != entry && !(kept.flag == entry.flag && entry.is_single()));
                record.grants.push(entry.clone());
            }
            Ok(())
        })
    }

    /// With no entries, all go. Returns those that went.
    pub(crate) fn remove(&self, entries: &[Entry]) -> Result<Vec<Entry>> {
        // `--env NAME` stands for the variable with any value.
        let covers = |named: &Entry, kept: &Entry| {
            let name = kept.value.as_ref().and_then(|it| it.split('=').next()).filter(|_| kept.flag == "--env");
            named == kept || (named.flag == kept.flag && name.is_some() && named.value.as_deref() == name)
        };
        store::update_json(&self.directory()?, &self.name("json"), |record: &mut Record| {
            if let Some(unknown) = entries.iter().find(|named| !record.grants.iter().any(|kept| covers(named, kept))) {
                bail!("{unknown} is not among your grants here; see `palisade allow --list`");
            }
            let goes = |kept: &mut Entry| entries.is_empty() || entries.iter().any(|named| covers(named, kept));
            Ok(record.grants.extract_if(.., goes).collect())
        })
    }

    pub(crate) fn offer(&self) -> Result<Offer> {
        store::read_json(&self.directory()?, &self.name("last"))
    }

    pub(crate) fn keep_offer(&self, offer: Offer) -> Result<()> {
        if offer.entries.is_empty() && offer.withheld.is_empty() {
            // There is nearly never one to remove.
            let _ = fs::remove_file(self.file().with_extension("last"));
            return Ok(());
        }
        store::update_json(&self.directory()?, &self.name("last"), |kept| {
            *kept = offer;
            Ok(())
        })
    }
}
