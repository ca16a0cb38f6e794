//! The closed vocabularies that flags, configs, results and the audit log share.

use std::fmt;

/// A word that is not in its vocabulary. The message lists the words that are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownName(String);

impl UnknownName {
    pub(crate) fn new(kind: &str, typed: &str, names: &[&str]) -> Self {
        let guess = crate::base::error::nearest(typed, names.iter().copied())
            .map_or(String::new(), |name| format!(" (did you mean `{name}`?)"));
        Self(format!("unknown {kind} `{typed}`{guess}; use one of {}", names.join(", ")))
    }
}

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UnknownName {}

/// Defines an enum whose variants have one spelling everywhere: text, serde and the JSON Schema.
macro_rules! vocabulary {
    ($(#[$meta:meta])* $vis:vis enum $name:ident as $kind:literal {
        $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        $vis enum $name { $($(#[$variant_meta])* $variant,)+ }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];
            pub(crate) const NAMES: &[&str] = &[$($text),+];

            /// The spelling used in flags, configs and JSON.
            $vis fn as_str(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::policy::names::UnknownName;

            fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
                let known = Self::ALL.iter().copied().find(|each| each.as_str() == text);
                known.ok_or_else(|| Self::Err::new($kind, text, Self::NAMES))
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
                out.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use vocabulary;

vocabulary! {
    /// What to do when the host cannot enforce a protection.
    #[derive(Default)]
    pub enum SandboxMode as "sandbox mode" {
        /// Run after a warning that names the gap.
        #[default]
        BestEffort = "best-effort",
        /// Refuse unless the core protections are enforced.
        Required = "required",
        /// Do not confine the command.
        Off = "off",
        /// Do not confine the command, and list what the sandbox would have refused.
        Observe = "observe",
    }
}

vocabulary! {
    /// What is masked in a command's output. The audit log and Palisade's own words are always masked in full.
    #[derive(Default)]
    pub enum RedactMode as "redaction mode" {
        /// Known values, and whatever else looks like a secret.
        #[default]
        All = "all",
        /// Only the values that were declared, or inferred from their names.
        Known = "known",
        /// Nothing.
        Off = "off",
    }
}

vocabulary! {
    /// How much of the network a command reaches, from least to most.
    #[derive(Default)]
    pub enum Network as "network mode" {
        /// No IP traffic at all.
        None = "none",
        /// The run's own servers and the granted hosts.
        #[default]
        Loopback = "loopback",
        /// Everything that the host can reach.
        Open = "open",
    }
}

vocabulary! {
    /// One promise of the sandbox, reported separately.
    pub enum Protection as "protection" {
        /// Files outside the grants cannot be read.
        FsRead = "fs-read",
        /// Files outside the write grants cannot be changed.
        FsWrite = "fs-write",
        /// Modes, times and attributes outside the write grants cannot be changed.
        FsMetadata = "fs-metadata",
        /// Credential files inside granted trees cannot be read.
        HiddenFiles = "hidden-files",
        /// `.git` and Palisade's own files cannot be changed or replaced.
        ProtectedFiles = "protected-files",
        /// Only granted hosts can be reached.
        Network = "network",
        /// The host's Unix and loopback services cannot be reached.
        HostSockets = "host-sockets",
        /// Processes outside the run cannot be signalled.
        Signals = "signals",
        /// Dangerous system calls are refused.
        Syscalls = "syscalls",
        /// The command can gain no privilege. Root keeps its capabilities over files, inside the grants, and no other.
        Privileges = "privileges",
        /// Every process ends with the run.
        ProcessTree = "process-tree",
        /// The memory and process limits hold for the whole tree.
        Limits = "limits",
    }
}

impl SandboxMode {
    /// Higher for a mode that promises less.
    pub(crate) fn looseness(self) -> u8 {
        match self {
            Self::Required => 0,
            Self::BestEffort => 1,
            Self::Observe => 2,
            Self::Off => 3,
        }
    }

    pub(crate) fn confines(self) -> bool {
        matches!(self, Self::BestEffort | Self::Required)
    }
}

impl Protection {
    /// What `--sandbox required` insists on.
    pub(crate) const CORE: [Self; 7] = [
        Self::FsRead,
        Self::FsWrite,
        Self::HiddenFiles,
        Self::ProtectedFiles,
        Self::Network,
        Self::Syscalls,
        Self::Privileges,
    ];
}

vocabulary! {
    /// Who asks for a command. Whoever launches Palisade states it.
    pub enum Source as "source" {
        /// The operator, on the command line.
        CliFlag = "cli-flag",
        /// The operator, through a config file.
        UserConfig = "user-config",
        /// An AI agent. Untrusted.
        Agent = "agent",
        /// An agent's stored memory. Untrusted.
        Memory = "memory",
        /// An MCP client. Untrusted.
        Mcp = "mcp",
        /// A model's output. Untrusted.
        Model = "model",
        /// A generated experiment. Untrusted.
        GeneratedExperiment = "generated-experiment",
    }
}

impl Source {
    pub(crate) fn is_trusted(self) -> bool {
        matches!(self, Self::CliFlag | Self::UserConfig)
    }
}

vocabulary! {
    /// A kind of action. Each is denied unless something grants it.
    pub enum Capability as "capability" {
        /// Call a model: admits `palisade review`.
        ModelCall = "model.call",
        /// Start a command.
        CommandExecute = "command.execute",
        /// Read paths.
        FsRead = "fs.read",
        /// Write paths.
        FsWrite = "fs.write",
        /// Reach hosts.
        Network = "network",
        /// Receive secret variables.
        SecretEnv = "secret.env",
        /// Add to the workspace's package caches.
        PackageInstall = "package.install",
        /// Start a long-lived process.
        ProcessStart = "process.start",
        /// Drive a browser.
        Browser = "browser",
        /// Use a database.
        Database = "database",
        /// Use a remote repository.
        RepoAccess = "repo.access",
        /// Write to `.git`, apart from its hooks and config.
        GitMutate = "git.mutate",
        /// Keep an artifact.
        ArtifactPersist = "artifact.persist",
    }
}

vocabulary! {
    /// A way in which the sandbox is known to have changed what a command did.
    pub enum DifferenceKind as "difference" {
        /// A file that the run wrote holds a stand-in for a secret.
        StandInWritten = "stand-in-written",
        /// The command was refused a service that listens on this machine.
        RefusedService = "refused-service",
        /// A mask changed standard output, which a shell had redirected as data.
        MaskedData = "masked-data",
        /// A process that the command left behind was still working when its time ran out.
        Killed = "killed",
        /// Git could not write a protected file.
        UnfinishedGit = "unfinished-git",
        /// An output, or a write to `GITHUB_ENV` or `GITHUB_PATH`, was not passed on whole.
        DroppedCiOutput = "dropped-ci-output",
        /// The command planted a file that another tool would run, and it was moved aside.
        Quarantined = "quarantined",
        /// A guarded file was replaced or appeared during the run, and the command may have reached it.
        LostGuard = "lost-guard",
        /// A file that the run wrote holds a real secret, which could not be masked in place.
        SecretWritten = "secret-written",
    }
}

vocabulary! {
    /// The program in which a coding agent works.
    pub(crate) enum Harness as "harness" {
        /// Anthropic's Claude Code.
        ClaudeCode = "claude",
        /// OpenAI's codex.
        Codex = "codex",
    }
}

impl Harness {
    /// Where it keeps its settings, in a project and in the home directory.
    pub(crate) fn directory(self) -> &'static str {
        match self {
            Self::ClaudeCode => ".claude",
            Self::Codex => ".codex",
        }
    }

    /// The user's directory, as a profile would spell it.
    pub(crate) fn home(self) -> &'static str {
        match self {
            Self::ClaudeCode => "${CLAUDE_CONFIG_DIR:-~/.claude}",
            Self::Codex => "${CODEX_HOME:-~/.codex}",
        }
    }
}
