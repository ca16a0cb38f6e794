//! The files that git tracks in a checkout.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{index::Index, layout::Repository};
use crate::base::error::{Result, bail};

/// With those of its submodules.
pub(crate) fn tracked_files(root: &Path) -> Result<BTreeSet<PathBuf>> {
    let (mut files, mut checkouts) = (BTreeSet::new(), vec![root.to_owned()]);
    while let Some(root) = checkouts.pop() {
        let Some(repository) = Repository::at(&root) else { bail!("{}/.git leads to no repository", root.display()) };
        let index = Index::read(&repository)?;
        if !index.is_intact() && !is_new(&repository) {
            bail!("git's index in {} is missing or damaged", repository.git_dir.display());
        }
        for file in index.tracked_named(|_| true) {
            if file.symlink_metadata().is_ok_and(|found| found.is_dir()) && file.join(".git").symlink_metadata().is_ok()
            {
                checkouts.push(file.clone());
            }
            files.insert(file);
        }
    }
    Ok(files)
}

/// As `git init` leaves it: no index, and no branch.
fn is_new(Repository { git_dir, common_dir, .. }: &Repository) -> bool {
    let has_branch = common_dir.join("refs/heads").read_dir().is_ok_and(|mut entries| entries.next().is_some());
    !has_branch && !common_dir.join("packed-refs").exists() && git_dir.join("index").symlink_metadata().is_err()
}
