//! A command that a config names.

use super::{allowlist::Allowlist, grants::Grants, names::Source};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Run {
    /// A `run` string. It is parsed when it is run, so a bad one blocks only its own command.
    Text(String),
    Argv(Vec<String>),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Command {
    pub name: String,
    pub description: Option<String>,
    /// Never empty. Several are separate commands, run in order.
    pub runs: Vec<Run>,
    /// What a caller may append; `None` admits nothing.
    pub args: Option<Allowlist>,
    /// The untrusted callers that may ask for it.
    pub sources: Vec<Source>,
    pub approval: bool,
    pub evidence: bool,
    /// It publishes its appended arguments and its input, so they may hold no secret.
    pub outward: bool,
    /// Its own sandbox table, with its timeout.
    pub grants: Grants,
}
