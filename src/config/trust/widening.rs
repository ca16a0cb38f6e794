//! Classes every key as narrowing or widening. No pattern here has `..`, so a new key does not
//! compile until it is classed.

use std::{
    cell::OnceCell,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{
    base::{
        files::{CONFIG_FILES, is_dotenv},
        paths::{self, absolute},
        store,
        text::printable,
    },
    config::model::{Config, Gates, Review},
    policy::{capability::CapabilityRule, command::Command, grants::Grants, names::Capability, settings::Effect},
    redact,
};

/// One thing that a config asks for beyond the default boundary.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Widening {
    /// Pinned by its hash, so rewording one voids the trust that users have stored.
    phrase: String,
    /// What is pinned along with the phrase: the hash of a path's exact bytes, or of a file's content.
    detail: String,
    /// `None` if every run gets it.
    command: Option<String>,
}

impl Widening {
    pub(super) fn hash(&self) -> String {
        store::digest(format!("{}{}", self.detail, self.phrase).as_bytes())
    }
}

impl fmt::Display for Widening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.phrase))?;
        self.command.as_ref().map_or(Ok(()), |name| write!(f, " (for {})", printable(name)))
    }
}

pub(super) fn of_config(config: &Config, workspace: &Path) -> Vec<Widening> {
    let Config {
        grants,
        rules,
        redact:
            redact::Settings { pattern_files, committed: _, marker: _, emails: _, patterns: _, source: _, preset: _ },
        review,
        // Each command is classed by `of_command`.
        commands: _,
        packages: _,
        // A repository may switch its commands on, and refuse more.
        commands_enabled: _,
        only_configured: _,
        deny: _,
        gates: Gates { test_fail_pattern: _, build_error_pattern: _ },
        // Not keys. The mirror's place is fixed, and the store follows no link out of the workspace.
        path: _,
        format: _,
        mirror_audit: _,
        users_limits: _,
        warnings: _,
        profile_contents: _,
        commit: _,
    } = config;
    // The launcher admits only a real codex and a closed list of arguments, in a fixed boundary.
    if let Ok(Review { enabled: _, bin: _, args: _, model: _, timeout: _ }) = review {}
    let mut judge = Judge::new(config, None, workspace);
    judge.grants(grants);
    rules.iter().for_each(|rule| judge.rule(rule));
    // Palisade reads these itself, unconfined, and what they mask shows what they hold.
    pattern_files.iter().for_each(|file| judge.path("read patterns from", file, false));
    judge.found
}

pub(super) fn of_command(config: &Config, command: &Command, workspace: &Path) -> Vec<Widening> {
    let Command { name, sources, grants, runs: _, args: _, approval: _, evidence: _, outward: _, description: _ } =
        command;
    let mut judge = Judge::new(config, Some(name), workspace);
    judge.each("take requests from", sources.iter().filter(|source| !source.is_trusted()));
    judge.grants(grants);
    judge.found
}

/// A profile file that the operator names, and the repository could have written.
pub(super) fn of_profile(config: &Config, file: &Path, workspace: &Path) -> Vec<Widening> {
    let mut judge = Judge::new(config, None, workspace);
    judge.profile(file);
    judge.found
}

struct Judge<'a> {
    config: &'a Config,
    workspace: &'a Path,
    /// Looked up only once a path has to be judged.
    real_workspace: OnceCell<PathBuf>,
    real_configs: OnceCell<Vec<PathBuf>>,
    command: Option<&'a String>,
    found: Vec<Widening>,
}

impl<'a> Judge<'a> {
    fn new(config: &'a Config, command: Option<&'a String>, workspace: &'a Path) -> Self {
        let (real_workspace, real_configs) = Default::default();
        Self { config, workspace, real_workspace, real_configs, command, found: Vec::new() }
    }

    fn grants(&mut self, grants: &Grants) {
        let users = &self.config.users_limits;
        for (key, is_raised) in [
            ("timeout", users.timeout.is_some() && grants.timeout > users.timeout),
            ("max-memory", users.max_memory.is_some() && grants.max_memory > users.max_memory),
            ("max-procs", users.max_procs.is_some() && grants.max_procs > users.max_procs),
        ] {
            if is_raised {
                self.add(
                    format!("raise your {key}"),
                    format!("{:?}", (grants.timeout, grants.max_memory, grants.max_procs)).as_bytes(),
                );
            }
        }
        for setting in grants.settings(users) {
            match setting.effect {
                Effect::Narrows => {}
                Effect::Widens { phrase, detail } => self.add(phrase, &detail),
                Effect::Path { path, writes } => self.path(if writes { "write" } else { "read" }, &path, writes),
                Effect::Profile(name) if name.starts_with('/') => self.profile(name.as_ref()),
                // A built-in profile is no more than a marker file in the workspace would select.
                Effect::Profile(_) => {}
            }
        }
    }

    fn rule(&mut self, rule: &CapabilityRule) {
        let CapabilityRule { capability, paths, commands, secrets, hosts } = rule;
        match capability {
            // Such a rule limits what may run.
            Capability::CommandExecute => {}
            Capability::FsRead => paths.iter().for_each(|path| self.path("read", path, false)),
            Capability::FsWrite => paths.iter().for_each(|path| self.path("write", path, true)),
            Capability::ArtifactPersist => {
                paths.iter().for_each(|path| self.path("keep artifacts in", path, true));
            }
            Capability::Network => self.each("reach", hosts),
            Capability::SecretEnv => self.each("pass the secret", secrets),
            _ if commands.is_empty() => self.each("use", [capability]),
            _ => self.each(&format!("use {capability} in"), commands),
        }
    }

    fn path(&mut self, verb: &str, typed: &Path, writes: bool) {
        let real = paths::real(&absolute(typed, self.workspace));
        let workspace = self.real_workspace.get_or_init(|| paths::real(self.workspace));
        let find_configs = || {
            let configs = CONFIG_FILES.iter().map(|name| workspace.join(name));
            configs.chain(self.config.path.clone()).map(|config| paths::real(&config)).collect()
        };
        let is_config = || self.real_configs.get_or_init(find_configs).iter().any(|each| each.starts_with(&real));
        // Inside the workspace, a grant matters only where the default hides or protects.
        let widens = real.strip_prefix(workspace).map_or(true, |inside| {
            let is_git = inside.iter().any(|name| name == ".git");
            let is_env = inside.iter().any(is_dotenv);
            // The user's only narrowing profile is `read-only`.
            let is_read_only = !self.config.users_limits.profiles.is_empty();
            is_env || (writes && is_read_only) || (writes && real != *workspace && (is_git || is_config()))
        });
        if widens {
            self.add(format!("{verb} {}", real.display()), real.as_os_str().as_bytes());
        }
    }

    /// One that cannot be read is pinned as empty, and fails when it is used.
    fn profile(&mut self, file: &Path) {
        let content = self.config.profile_file(file).unwrap_or_default();
        self.add(format!("use the profile file {}", paths::real(file).display()), &content);
    }

    fn each(&mut self, verb: &str, items: impl IntoIterator<Item = impl fmt::Display>) {
        items.into_iter().for_each(|item| self.add(format!("{verb} {item}"), b""));
    }

    fn add(&mut self, phrase: String, detail: &[u8]) {
        let detail = store::digest(detail);
        self.found.push(Widening { phrase, detail, command: self.command.cloned() });
    }
}
