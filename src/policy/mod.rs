//! What may run and what it may reach: decisions, with no side effects.

pub(crate) mod allowlist;
pub(crate) mod capability;
pub(crate) mod command;
pub(crate) mod denylist;
pub(crate) mod git_settings;
pub(crate) mod glob;
pub(crate) mod grants;
pub(crate) mod hosts;
pub(crate) mod images;
pub(crate) mod limits;
pub(crate) mod names;
pub(crate) mod outcome;
mod refusal;
pub(crate) mod regex;
pub(crate) mod result;
pub(crate) mod settings;
pub(crate) mod shell;
pub(crate) mod syntax;

pub(crate) use refusal::{Check, Lapse, Refusal, RefusalKind};

/// Whether `word` is in a list of words with spaces between.
pub(crate) fn listed(list: &str, word: &str) -> bool {
    !word.is_empty() && list.split(' ').any(|each| each == word)
}
