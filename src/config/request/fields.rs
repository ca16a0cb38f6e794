//! The fields of a request.

use std::{ffi::OsString, path::PathBuf};

use super::stdio::Stdio;
use crate::{
    base::{error::Error, text::quote},
    policy::{grants::Grants, names::Source},
};

const DEFAULT_TAIL: usize = 64 * 1024;

#[derive(Debug, Clone)]
pub(crate) enum Target {
    Argv(Vec<OsString>),
    /// A configured command, and the arguments to append.
    Named(String, Vec<OsString>),
    /// A `run` string.
    Text(String),
}

/// Its text is judged, and never recorded: a CI system may have pasted secrets into it.
#[derive(Clone)]
pub(crate) struct ShellScript {
    pub file: PathBuf,
    pub text: String,
}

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
    /// The file that the target has bash run.
    pub(crate) script: Option<ShellScript>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) source: Option<Source>,
    /// Relative paths start at the current directory.
    pub(crate) grants: Grants,
    pub(crate) config: Option<PathBuf>,
    pub(crate) config_ref: Option<String>,
    pub(crate) trust_config: bool,
    pub(crate) policies: Vec<PathBuf>,
    pub(crate) package: Option<String>,
    /// Whose approvals count.
    pub(crate) session: Option<String>,
    pub(crate) claim: Option<Claim>,
    pub(crate) audit_log: Option<PathBuf>,
    pub(crate) explain: bool,
    /// The run is watched as for `explain`, but only what clearly was refused is said.
    pub(crate) needs_denials: bool,
    pub(crate) fail_on_denial: bool,
    /// Nothing will be run or logged, so nothing may be made.
    pub(crate) only_checks: bool,
    pub(crate) stdio: Stdio,
    /// The first bad value that the builder was given.
    pub(crate) fault: Option<Error>,
}

impl Request {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            target,
            script: None,
            cwd: None,
            source: None,
            grants: Grants::default(),
            config: None,
            config_ref: None,
            trust_config: false,
            policies: Vec::new(),
            package: None,
            session: None,
            claim: None,
            audit_log: None,
            explain: false,
            needs_denials: false,
            fail_on_denial: false,
            only_checks: false,
            stdio: Stdio { tail: DEFAULT_TAIL, ..Stdio::default() },
            fault: None,
        }
    }

    pub(crate) fn stated_source(&self) -> Source {
        match (self.source, &self.target) {
            (Some(source), _) => source,
            (None, Target::Argv(_)) => Source::CliFlag,
            (None, _) => Source::UserConfig,
        }
    }

    /// Whether the operator answers for the config, whatever it holds.
    pub(crate) fn vouches_for_config(&self) -> bool {
        self.trust_config || self.config_ref.is_some()
    }
}

impl Target {
    /// The words that the caller typed, among which a secret may be.
    pub(crate) fn words(&self) -> Vec<OsString> {
        match self {
            Self::Argv(argv) => argv.clone(),
            Self::Named(name, appended) => [&[name.into()], &appended[..]].concat(),
            Self::Text(text) => words_of(text),
        }
    }

    pub(crate) fn text(&self) -> String {
        if let Self::Text(text) = self { text.clone() } else { quote(&self.words()) }
    }
}

/// Also for a string that is no valid command: it is logged all the same.
pub(crate) fn words_of(text: &str) -> Vec<OsString> {
    match shlex::split(text) {
        Some(words) => words.into_iter().map(OsString::from).collect(),
        None => text.split_whitespace().map(OsString::from).collect(),
    }
}
