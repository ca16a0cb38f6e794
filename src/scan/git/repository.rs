//! Where a checkout keeps its repository.
//!
//! The answer grants access to a directory, and a `.git` file can name any. So a pointer counts only if the
//! directory that it names points back.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    files::{self, Unreadable},
    syntax::parse,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Repository {
    /// The top of the checkout.
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// What all worktrees share: objects, hooks and config.
    pub common_dir: PathBuf,
}

/// The closest directory at or above `start` that has a `.git`, unless a stranger put it there.
pub(crate) fn root_above(start: &Path) -> Option<&Path> {
    let owners = [fs::metadata(start).ok()?.uid(), nix::unistd::geteuid().as_raw(), 0];
    for directory in start.ancestors() {
        if let Ok(entry) = directory.join(".git").symlink_metadata()
            && owners.contains(&entry.uid())
        {
            return Some(directory);
        }
    }
    None
}

impl Repository {
    /// The repository of the checkout whose real path is `root`.
    pub(crate) fn at(root: &Path) -> Option<Self> {
        let entry = root.join(".git");
        if entry.symlink_metadata().ok()?.is_dir() {
            return Some(Self { root: root.into(), git_dir: entry.clone(), common_dir: entry });
        }
        let git_dir = real_target(&entry, "gitdir: ")?;
        if real_target(&git_dir.join("gitdir"), "") == Some(entry) {
            let common_dir = common_dir_of_worktree(&git_dir)?;
            return Some(Self { root: root.into(), git_dir, common_dir });
        }
        let worktree = configured_worktree(&git_dir)?;
        if git_dir.starts_with(root) || fs::canonicalize(worktree).ok()? == root {
            return Some(Self { root: root.into(), common_dir: git_dir.clone(), git_dir });
        }
        None
    }
}

fn real_target(file: &Path, prefix: &str) -> Option<PathBuf> {
    fs::canonicalize(files::pointer(file, prefix).ok()??).ok()
}

fn common_dir_of_worktree(git_dir: &Path) -> Option<PathBuf> {
    let common_dir = real_target(&git_dir.join("commondir"), "")?;
    if git_dir.parent()? != common_dir.join("worktrees") {
        return None;
    }
    // Otherwise a workspace named `worktrees` could claim the directory above it.
    if !common_dir.join("HEAD").is_file() || !common_dir.join("objects").is_dir() {
        return None;
    }
    Some(common_dir)
}

/// The checkout that a submodule's git directory names as its own.
fn configured_worktree(git_dir: &Path) -> Option<PathBuf> {
    let text = files::read(&git_dir.join("config"), Unreadable::Skip).ok()??;
    let entries = parse(&text).ok()?;
    let worktree = entries.iter().rfind(|entry| entry.key == "core.worktree")?;
    Some(git_dir.join(&worktree.value))
}
