//! Sandbox profiles: what a toolchain needs, each grant with its reason.

use crate::base::glob::Globs;
use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;

use super::warm::{self, Warm};
use crate::{
    base::error::{Context, Error, Result},
    policy::names::UnknownName,
};

pub(crate) struct BuiltIn {
    pub name: &'static str,
    pub source: &'static str,
    /// The same, as `build.rs` rewrote it.
    json: &'static str,
    /// Its keys of these names, so that a run need not parse a profile that it does not use.
    pub tools: &'static [&'static str],
    pub programs: &'static [&'static str],
    pub markers: &'static [&'static str],
}

pub(crate) const BUILT_IN: &[BuiltIn] = include!(concat!(env!("OUT_DIR"), "/profiles.rs"));

impl BuiltIn {
    pub(crate) fn named(name: &str) -> Result<&'static Self> {
        BUILT_IN.iter().find(|known| known.name == name).ok_or_else(|| {
            let names: Vec<_> = BUILT_IN.iter().map(|known| known.name).collect();
            let unknown = UnknownName::new("profile", name, &names);
            Error::new(format!("{unknown}, or the path of a .toml file"))
        })
    }

    pub(crate) fn load(&self) -> Result<Profile> {
        let profile = serde_json::from_str(self.json).context(|| format!("the profile {}", self.name))?;
        Ok(Profile { name: self.name.to_owned(), is_built_in: true, ..profile })
    }
}

/// The names of programs and variables can be globs: see [`is_listed`].
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Profile {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub is_built_in: bool,
    pub about: String,
    /// Looked up on `PATH` and granted with their installations. Naming one selects the profile.
    pub tools: Vec<String>,
    pub programs: Vec<String>,
    pub markers: Vec<String>,
    pub launchers: Vec<String>,
    pub read_only_workspace: bool,
    /// The variables that even the reviewer and an untrusted source get. Your own profile also vouches for them.
    pub env: Vec<String>,
    /// Variables that lead outside the sandbox, and that no command gets unless it is granted them.
    pub withheld: Vec<String>,
    pub credentials: Vec<String>,
    /// Workspace files that get stand-ins for their secrets, unless git tracks them.
    pub credential_files: Vec<String>,
    /// Workspace files that other tools run by themselves.
    pub auto_run: Vec<String>,
    pub probes: Vec<String>,
    /// Sockets that clients look for before they connect. They show, so that a refusal can be seen.
    pub services: Vec<String>,
    /// Directories that a server expects to find, as for its socket. A run with namespaces has an empty one of its own.
    pub empty_directories: Vec<String>,
    /// Files that a tool takes only from root or the user. A name that ends in a slash stands for the files in it.
    pub owner_checked: Vec<String>,
    /// A tool fails with the proxy variables, so they are left out where connections reach the proxy without them.
    pub avoids_proxy: bool,
    /// What `--fetch @registries` stands for.
    pub registries: Vec<Registry>,
    /// Caches, as lines of a `.gitignore`. A stand-in in one is no difference.
    pub disposable: Vec<String>,
    /// Logs and test reports, which are disposable too. A real secret in one is masked in place.
    pub reports: Vec<String>,
    /// Installed packages.
    pub dependencies: Vec<String>,
    /// The shared caches that the private one shadows, by their names there.
    #[serde(deserialize_with = "warm::read_table")]
    pub warm: BTreeMap<String, Warm>,
    /// Files that a tool looks for in each directory above the workspace.
    pub inherited: Vec<String>,
    /// A tool stops if it cannot list those directories.
    pub lists_above: bool,
    pub grant: Vec<Paths>,
    pub set: Vec<Setting>,
}

/// Where one package manager learns its registries.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Registry {
    pub hosts: Vec<String>,
    pub variables: Vec<String>,
    /// The user's and the system's.
    pub files: Vec<String>,
    pub project_files: Vec<String>,
    /// In lower case: the words that come before a registry's URL in those files.
    pub keys: Vec<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Paths {
    pub why: String,
    #[serde(default)]
    pub read: Vec<String>,
    #[serde(default)]
    pub write: Vec<String>,
    /// Readable, and writable during an install.
    #[serde(default)]
    pub cache: Vec<String>,
    /// Files that are readable, with stand-ins for their secrets. Their names may hold `*`.
    #[serde(default)]
    pub settings: Vec<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Setting {
    #[serde(rename = "why")]
    _why: String,
    pub when: Option<Condition>,
    /// A path that has to exist too.
    pub with: Option<String>,
    pub env: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Condition {
    Installing,
    /// The sandbox is on.
    Confined,
    /// The caller has the variable too.
    Given,
    /// The value is a path that exists.
    Exists,
    /// The value is a path that the command may write.
    Writable,
    /// The command has no `/tmp`.
    TmpDenied,
    /// The command can reach no host, and nobody is asking which it would try.
    Offline,
}

impl Profile {
    pub(crate) fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        let read = crate::config::read::to_text(bytes).and_then(|text| crate::config::native::from_toml(&text));
        Ok(Self { name: name.to_owned(), ..read.map_err(|fault| fault.in_file(Path::new(name)))? })
    }

    /// What it adds to the default boundary, for a person to agree to.
    pub(crate) fn requests(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.tools.iter().map(|tool| format!("read the installation of {tool}")).collect();
        lines.extend(self.env.iter().map(|name| format!("pass the variable {name}")));
        for Paths { read, write, cache, settings, why: _ } in &self.grant {
            lines.extend(read.iter().chain(settings).map(|path| format!("read {path}")));
            lines.extend(write.iter().map(|path| format!("write {path}")));
            lines.extend(cache.iter().map(|path| format!("read {path}, and write it with --install")));
        }
        for warm in self.warm.values() {
            lines.extend(warm.from.iter().map(|path| format!("read {path}")));
        }
        for Registry { hosts, variables, files, .. } in &self.registries {
            lines.extend(hosts.iter().chain(variables).chain(files).map(|it| format!("take {it} for @registries")));
        }
        for setting in &self.set {
            lines.extend(setting.env.iter().map(|(name, value)| format!("set {name}={value}")));
        }
        lines
    }

    /// Whether it adds anything to the default boundary.
    pub(crate) fn widens(&self) -> bool {
        let Self {
            tools,
            env,
            grant,
            set,
            warm,
            registries,
            empty_directories: _,
            owner_checked: _,
            avoids_proxy: _,
            name: _,
            is_built_in: _,
            about: _,
            programs: _,
            markers: _,
            launchers: _,
            read_only_workspace: _,
            credentials: _,
            credential_files: _,
            auto_run: _,
            probes: _,
            inherited: _,
            lists_above: _,
            withheld: _,
            services: _,
            disposable: _,
            reports: _,
            dependencies: _,
        } = self;
        !(tools.is_empty()
            && env.is_empty()
            && grant.is_empty()
            && set.is_empty()
            && warm.is_empty()
            && registries.is_empty())
    }
}

/// The caches, logs and reports of these profiles.
pub(crate) fn disposable_files(profiles: &[Profile]) -> Globs {
    Globs::lenient(profiles.iter().flat_map(|profile| profile.reports.iter().chain(&profile.disposable)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_profile_is_what_its_source_says() {
        for built_in in BUILT_IN {
            let parsed = Profile::parse(built_in.name, built_in.source.as_bytes()).unwrap();
            assert!(!parsed.about.is_empty(), "{}", built_in.name);
            let signs = [&parsed.tools, &parsed.programs, &parsed.markers];
            assert_eq!(signs, [built_in.tools, built_in.programs, built_in.markers]);
            let parsed = Profile { is_built_in: true, ..parsed };
            assert_eq!(format!("{:?}", built_in.load().unwrap()), format!("{parsed:?}"));
        }
    }

    #[test]
    fn a_fault_names_its_line() {
        let error = Profile::parse("mine.toml", b"\xef\xbb\xbfabout = 'x'\r\ntool = []").unwrap_err().to_string();
        assert!(error.contains("mine.toml:2: tool: unknown key `tool`; did you mean `tools`?"), "{error}");
    }
}
