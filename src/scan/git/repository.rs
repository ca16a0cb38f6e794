//! Where a checkout keeps its repository.
//!
//! The answer grants access to a directory, and a `.git` file can name any. So a pointer counts only if the
//! directory that it names points back.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::fcntl::AT_FDCWD;

use super::{
    files::{self, Unreadable},
    index::Index,
    layout::Repository,
    syntax::parse,
};
use crate::base::shortcut::Shortcut;

/// The closest directory at or above `start` that has a `.git`, unless a stranger put it there.
pub(crate) fn root_above(start: &Path) -> Option<&Path> {
    let owners = [fs::metadata(start).ok()?.uid(), nix::unistd::geteuid().as_raw(), 0];
    let mut shortcut = Shortcut::default();
    for directory in start.ancestors() {
        if let Ok(entry) = shortcut.stat(AT_FDCWD, &directory.join(".git"))
            && owners.contains(&entry.st_uid)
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
        let settings = parse(&files::read(&git_dir.join("config"), Unreadable::Skip).ok()??).ok()?;
        let setting = |key: &str| settings.iter().rfind(|entry| entry.key == key).map(|entry| &entry.value);
        let repository = Self { root: root.into(), common_dir: git_dir.clone(), git_dir };
        let git_dir = &repository.git_dir;
        let points_back = match setting("core.worktree") {
            // A submodule's git directory names its checkout.
            Some(worktree) => git_dir.starts_with(root) || fs::canonicalize(git_dir.join(worktree)).ok()? == root,
            // With `--separate-git-dir`, only the index does.
            None if git_dir.join("index").exists() => Index::read(&repository).ok()?.describes_its_checkout(),
            None => !git_dir.ends_with(".git") && setting("core.bare").is_some_and(|bare| bare == "false"),
        };
        points_back.then_some(repository)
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
