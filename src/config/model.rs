//! What a config holds, whichever tool's file it came from.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use super::read;
use crate::{
    base::{
        error::{Error, Result, bail, nearest},
        fix::{Fix, Message},
        text::printable,
    },
    policy::{
        capability::{self, CapabilityRule},
        command::Command,
        denylist::UserRule,
        grants::Grants,
        names::Capability,
    },
    redact,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Palisade,
    CodeDecay,
    Correctless,
}

/// The default is what holds with no config.
#[derive(Debug, Clone)]
pub(crate) struct Config {
    pub path: Option<PathBuf>,
    /// With `--config-ref`, the start of the id of the commit that it was looked for in.
    pub commit: Option<String>,
    pub format: Format,
    pub commands_enabled: bool,
    pub only_configured: bool,
    /// The `[sandbox]` table. [`Self::grants_for`] adds the rest.
    pub grants: Grants,
    pub commands: Vec<Command>,
    pub packages: BTreeMap<String, Package>,
    pub deny: Vec<UserRule>,
    pub rules: Vec<CapabilityRule>,
    pub redact: redact::Settings,
    /// A fault in another tool's reviewer settings stops only a review.
    pub review: Result<Review>,
    pub gates: Gates,
    /// CodeDecay's own audit file.
    pub mirror_audit: Option<PathBuf>,
    /// What the user's defaults take away. A config that gives any of it back widens.
    pub users_limits: Grants,
    pub warnings: Vec<String>,
    /// Each profile file as it was read, so that what is trusted is what is used.
    pub profile_contents: BTreeMap<PathBuf, Result<Vec<u8>>>,
}

/// What one package of a monorepo overrides.
#[derive(Debug, Clone, Default)]
pub(crate) struct Package {
    pub commands: Vec<Command>,
    pub gates: Gates,
}

/// Raw values: the reviewer's launcher validates and clamps them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Review {
    /// `Some(true)`: a review is required. `Some(false)`: it is off.
    pub enabled: Option<bool>,
    pub bin: Option<String>,
    pub args: Option<Vec<String>>,
    pub model: Option<String>,
    pub timeout: Option<Duration>,
}

/// The POSIX EREs that tell a failing test from a broken build. Neither is ever empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Gates {
    pub test_fail_pattern: Option<String>,
    pub build_error_pattern: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            path: None,
            commit: None,
            format: Format::Palisade,
            commands_enabled: true,
            only_configured: false,
            grants: Grants::default(),
            commands: Vec::new(),
            packages: BTreeMap::new(),
            deny: Vec::new(),
            rules: Vec::new(),
            redact: redact::Settings::default(),
            review: Ok(Review::default()),
            gates: Gates::default(),
            mirror_audit: None,
            users_limits: Grants::default(),
            warnings: Vec::new(),
            profile_contents: BTreeMap::new(),
        }
    }
}

impl Config {
    /// The command called `name`; the package's own, if it has one.
    pub(crate) fn command(&self, name: &str, package: Option<&str>) -> Result<&Command> {
        self.check_committed()?;
        if self.path.is_none() {
            let lead = format!(
                "there is no config to name `{}`; run `palisade init`, or if it is a program, ",
                printable(name)
            );
            return Err(Error::new(Message::new(lead, Fix::MarkAsProgram)));
        }
        let own = match package.map(|package| (package, self.packages.get(package))) {
            None => &[][..],
            Some((_, Some(package))) => &package.commands,
            Some((typed, None)) => {
                return Err(self.unknown("package", typed, self.packages.keys()));
            }
        };
        let all = || own.iter().chain(&self.commands);
        let find = |name: &str| all().find(|command| command.name == name);
        // Correctless's red gate runs the whole suite unless the new tests have a command of their own.
        let falls_back = self.format == Format::Correctless && name == "test_new";
        find(name).or_else(|| find("test").filter(|_| falls_back)).ok_or_else(|| {
            let unknown = self.unknown("command", name, all().map(|command| &command.name));
            Error::new(Message::new(format!("{unknown}; to run a program, "), Fix::MarkAsProgram))
        })
    }

    /// Fails if a config was looked for in a commit that has none.
    pub(crate) fn check_committed(&self) -> Result<()> {
        if let (None, Some(commit)) = (&self.path, &self.commit) {
            bail!(
                "commit {commit}, which --config-ref names, has no config, and the checkout's counts only once it is \
                 merged; until then, leave --config-ref out, or set the action's config-ref to \"\""
            );
        }
        Ok(())
    }

    /// Every command, those of packages too.
    pub(crate) fn all_commands(&self) -> impl Iterator<Item = &Command> {
        self.commands.iter().chain(self.packages.values().flat_map(|package| &package.commands))
    }

    /// The profile files that it names, for any command.
    pub(crate) fn profile_files(&self) -> Vec<PathBuf> {
        let mut files = self.grants.profile_files();
        for command in self.all_commands() {
            files.extend(command.grants.profile_files());
        }
        files
    }

    pub(crate) fn profile_file(&self, path: &Path) -> Result<Vec<u8>> {
        self.profile_contents.get(path).cloned().unwrap_or_else(|| read::bounded(path))
    }

    /// All that the config lays on a run: `[sandbox]`, the rules, then the command's own table.
    pub(crate) fn grants_for(&self, command: Option<&Command>, workspace: &Path) -> Grants {
        let mut grants = self.grants.clone();
        grants.merge(&capability::grants(&self.rules, workspace));
        command.inspect(|command| grants.merge(&command.grants));
        grants
    }

    /// Whether only what the config lists may run.
    pub(crate) fn closes_commands(&self) -> bool {
        let lists = |rule: &CapabilityRule| rule.capability == Capability::CommandExecute;
        !self.commands_enabled || self.only_configured || self.rules.iter().any(lists)
    }

    /// The gate patterns; the package's own, where it has them.
    pub(crate) fn gates_for(&self, package: Option<&str>) -> Gates {
        let own = package.and_then(|name| self.packages.get(name));
        let (own, top) = (own.map(|own| own.gates.clone()).unwrap_or_default(), self.gates.clone());
        Gates {
            test_fail_pattern: own.test_fail_pattern.or(top.test_fail_pattern),
            build_error_pattern: own.build_error_pattern.or(top.build_error_pattern),
        }
    }

    fn unknown<'a>(&self, kind: &str, typed: &str, names: impl Iterator<Item = &'a String>) -> Error {
        const SHOWN: usize = 40;
        let mut names: Vec<_> = names.map(String::as_str).collect();
        names.sort_unstable();
        names.dedup();
        let guess =
            nearest(typed, names.iter().copied()).map_or(String::new(), |name| format!(" (did you mean `{name}`?)"));
        let list = match names.len() {
            0 => "none".to_owned(),
            1..=SHOWN => names.join(", "),
            _ => names[..SHOWN].join(", ") + " and more",
        };
        let file = self.path.as_deref().unwrap_or(Path::new("the config")).display();
        let commit = self.commit.as_ref().map(|commit| format!(" as of commit {commit}")).unwrap_or_default();
        Error::new(printable(&format!("unknown {kind} `{typed}`{guess}; {file}{commit} has {list}")))
    }
}

/// A config file, and the workspace that comes with it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Located {
    /// Absolute.
    pub path: PathBuf,
    pub workspace: PathBuf,
}
