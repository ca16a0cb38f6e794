//! The directories of a checkout and its repository.

use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Repository {
    /// The top of the checkout.
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// What all worktrees share: objects, hooks and config.
    pub common_dir: PathBuf,
}
