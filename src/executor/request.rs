//! What a caller asks for, as it was typed.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Description, Expect, Site};
use crate::config::codedecay::Safety;
use crate::error::Error;
use crate::policy::grants::Grants;
use crate::policy::names::{Capability, Source};
use crate::policy::syntax::quote;
use crate::process::Wiring;
use crate::redact::{Redacted, Secrets};

const DEFAULT_TAIL: usize = 64 * 1024;

#[derive(Debug, Clone)]
pub(crate) enum Target {
    Argv(Vec<OsString>),
    /// A configured command, and the arguments to append.
    Named(String, Vec<OsString>),
    /// A `run` string.
    Text(String),
}

/// What Palisade has to say around a run.
pub(crate) enum Event<'a> {
    Warning(&'a Redacted),
    Note(&'a Redacted),
    /// The sandbox is built, and the command is about to start.
    Starting(&'a dyn Fn() -> Description),
}

type Listener = Arc<dyn Fn(Event<'_>) + Send + Sync>;

/// An approval that the caller insists on, whatever the config says.
#[derive(Debug, Clone, Default)]
pub(crate) struct Claim {
    /// Without it, any of the session's approvals counts.
    pub id: Option<String>,
    pub tool: Option<String>,
}

/// A command, and the sandbox that it should get.
///
/// Each method is the option of `palisade run` with the same meaning. A bad value does not panic: the run
/// ends as [`Status::Error`](crate::Status::Error), with the cause.
#[must_use = "a request does nothing until it is run"]
#[derive(Clone)]
pub struct Request {
    pub(crate) target: Target,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) source: Option<Source>,
    /// What the audit log records the run as.
    pub(crate) capability: Capability,
    /// Relative paths start at the current directory.
    pub(crate) grants: Grants,
    pub(crate) config: Option<PathBuf>,
    pub(crate) config_ref: Option<String>,
    pub(crate) trust_config: bool,
    pub(crate) package: Option<String>,
    /// Whose approvals count.
    pub(crate) session: Option<String>,
    pub(crate) claim: Option<Claim>,
    /// The policy that a CodeDecay request brings along.
    pub(crate) safety: Option<Safety>,
    /// Whether such a request is also written to CodeDecay's log.
    pub(crate) mirror: bool,
    pub(crate) expect: Option<Expect>,
    /// The first bad value that the builder was given.
    pub(crate) fault: Option<Error>,
    pub(crate) audit_log: Option<PathBuf>,
    /// More files that the command must not change.
    pub(crate) protect: Vec<PathBuf>,
    /// Record the run as a check; with `evidence_file`, there.
    pub(crate) evidence: bool,
    pub(crate) evidence_file: Option<PathBuf>,
    /// Files that the caller writes about the run, which fingerprints leave out.
    pub(crate) reports: Vec<PathBuf>,
    /// The place and its config, where they were read for several requests at once.
    pub(crate) site: Option<Site>,
    pub(crate) explain: bool,
    pub(crate) fail_on_denial: bool,
    /// The command builds a sandbox of its own.
    pub(crate) nests: bool,
    /// For a command that sends what it reads elsewhere: these are its tools, and it gets nothing else
    /// in the home directory, and nothing to write, that `grants` does not name.
    pub(crate) bare_tools: Option<Vec<PathBuf>>,
    /// More values to mask.
    pub(crate) known_secrets: Secrets,
    pub(crate) wiring: Wiring,
    pub(crate) listener: Option<Listener>,
}

impl Request {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            target,
            cwd: None,
            source: None,
            capability: Capability::CommandExecute,
            grants: Grants::default(),
            config: None,
            config_ref: None,
            trust_config: false,
            package: None,
            session: None,
            claim: None,
            safety: None,
            mirror: false,
            expect: None,
            fault: None,
            audit_log: None,
            protect: Vec::new(),
            evidence: false,
            evidence_file: None,
            reports: Vec::new(),
            site: None,
            explain: false,
            fail_on_denial: false,
            nests: false,
            bare_tools: None,
            known_secrets: Secrets::default(),
            wiring: Wiring { tail: DEFAULT_TAIL, ..Wiring::default() },
            listener: None,
        }
    }

    pub(crate) fn stated_source(&self) -> Source {
        self.source.unwrap_or(if matches!(self.target, Target::Argv(_)) { Source::CliFlag } else { Source::UserConfig })
    }

    /// A request cannot authorize itself: its policy counts only if the operator made it, and has not
    /// named a revision to take the policy from.
    pub(super) fn own_policy(&self) -> Option<&Safety> {
        self.safety.as_ref().filter(|_| self.stated_source().is_trusted() && self.config_ref.is_none())
    }

    /// Whether the operator answers for the config, whatever it holds.
    pub(crate) fn vouches_for_config(&self) -> bool {
        self.trust_config || self.config_ref.is_some()
    }

    pub(super) fn tell(&self, event: Event<'_>) {
        if let Some(listener) = &self.listener {
            listener(event);
        }
    }
}

impl Target {
    /// The words that the caller typed, among which a secret may be.
    pub(super) fn words(&self) -> Vec<OsString> {
        match self {
            Self::Argv(argv) => argv.clone(),
            Self::Named(name, appended) => [name.into()].into_iter().chain(appended.iter().cloned()).collect(),
            Self::Text(text) => words_of(text),
        }
    }

    pub(super) fn text(&self) -> String {
        if let Self::Text(text) = self { text.clone() } else { quote(&self.words()) }
    }
}

/// Also for a string that is no valid command: it is logged all the same.
pub(super) fn words_of(text: &str) -> Vec<OsString> {
    shlex::split(text)
        .unwrap_or_else(|| text.split_whitespace().map(String::from).collect())
        .into_iter()
        .map(OsString::from)
        .collect()
}
