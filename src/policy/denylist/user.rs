//! A denylist rule from a config or a policy.

use std::path::PathBuf;

use super::args::{Args, program_name};

/// A rule from a config.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct UserRule {
    pub id: String,
    pub reason: String,
    pub program: String,
    /// The subcommand, word by word.
    pub words: Vec<String>,
    /// Any one of these makes the rule apply. With none, it always does.
    pub flags: Vec<String>,
    /// The policy that it comes from, and then nothing lifts it.
    pub policy: Option<PathBuf>,
}

impl UserRule {
    pub(super) fn applies(&self, args: &Args) -> bool {
        program_name(&self.program) == args.program
            && args.is_more_than_a_name(!self.words.is_empty() || !self.flags.is_empty())
            && args.after_words(self.words.iter().map(String::as_str)).is_some()
            && (self.flags.is_empty() || self.flags.iter().any(|flag| args.has_flag(flag)))
    }
}
