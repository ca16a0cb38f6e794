//! The parts of Palisade that make requests, and what each brings along.

use std::path::PathBuf;

use crate::{
    compat::codedecay_config::Safety,
    policy::names::{Capability, Harness},
    redact::{Preset, Secrets},
};

#[derive(Clone)]
pub(crate) enum Client {
    /// `run`, `check` and the library: the request says it all.
    Plain,
    /// `palisade exec`, whose request has a policy of its own. CodeDecay's log gets a copy if `mirror` says so, or else
    /// where that tool is in use.
    CodeDecay {
        safety: Safety,
        mirror: Option<bool>,
        /// More to mask, under `--compat`.
        preset: Option<Preset>,
    },
    /// `palisade hook`: the options are the operator's, and the command is an agent's.
    Wrapper {
        harness: Harness,
        /// Where the text starts, unless it is a configured command.
        start: Option<PathBuf>,
    },
    Reviewer(Reviewer),
    /// Git, run for Palisade itself. It lists names and reads objects, so nothing is hidden from it.
    Git,
    /// A trial of the host, in a made-up workspace.
    Doctor,
}

/// It sends what it reads elsewhere. So it gets nothing in the home directory, and nothing to write, but
/// its tools and what the request names.
#[derive(Clone)]
pub(crate) struct Reviewer {
    /// Where it starts.
    pub directory: PathBuf,
    pub tools: Vec<PathBuf>,
    /// Its login and keys, to be masked.
    pub secrets: Secrets,
    /// The real paths of what git ignores, but for installed packages.
    pub ignored: Vec<PathBuf>,
    pub nesting: Nesting,
}

/// Whether the command may build a sandbox of its own inside ours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nesting {
    Allowed,
    Refused,
}

impl Client {
    /// What the audit log records its runs as.
    pub(crate) fn capability(&self) -> Capability {
        match self {
            Self::Reviewer(_) => Capability::ModelCall,
            _ => Capability::CommandExecute,
        }
    }
}
