//! The files that git tracks, before and after a run, for `--fail-on-change`.
//!
//! The index from before the run says which they are. Their bytes are compared, so nothing that the command does to
//! the index, to a file's times or to git's settings can pass a change off.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::base::error::{Result, bail};
use crate::decide::Permit;
use crate::sandbox::FileEnforcement;
use crate::scan::git::{Index, Repository};
use crate::scan::snapshot::Snapshot;

/// The bytes that are read.
const BUDGET: u64 = 4 << 30;

pub(super) struct Tracked {
    root: PathBuf,
    files: BTreeSet<PathBuf>,
    /// Those that hold the files. A link in the place of one deletes them, as git sees it.
    directories: Vec<PathBuf>,
    before: Snapshot,
}

impl Tracked {
    /// `None` outside a checkout.
    pub(super) fn start(permit: &Permit, enforcement: FileEnforcement) -> Result<Option<Self>> {
        let Some(root) = permit.scan().checkout.clone() else { return Ok(None) };
        let (files, boundary) = (files_of(&root)?, permit.boundary());
        let open: Vec<_> = files.iter().filter(|file| boundary.may_change(file, enforcement)).cloned().collect();
        let above: BTreeSet<_> = open.iter().flat_map(|file| file.ancestors().skip(1)).collect();
        let directories = above.into_iter().filter(|path| is_directory(path)).map(Path::to_owned).collect();
        Ok(Some(Self { root, files, directories, before: Snapshot::take(open, BUDGET) }))
    }

    pub(super) fn changed(&self) -> Result<BTreeSet<PathBuf>> {
        let mut changed = BTreeSet::from_iter(self.before.changed());
        changed.extend(self.directories.iter().filter(|path| path.is_symlink()).cloned());
        if changed.is_empty() {
            // A file that is taken out of the index could be changed by the next command.
            changed.extend(self.files.difference(&files_of(&self.root)?).cloned());
        }
        Ok(changed)
    }
}

fn is_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// With those of its submodules.
fn files_of(root: &Path) -> Result<BTreeSet<PathBuf>> {
    let (mut files, mut checkouts) = (BTreeSet::new(), vec![root.to_owned()]);
    while let Some(root) = checkouts.pop() {
        let Some(repository) = Repository::at(&root) else { bail!("{}/.git leads to no repository", root.display()) };
        let index = Index::read(&repository)?;
        if !index.is_intact() && !is_new(&repository) {
            bail!("git's index in {} is missing or damaged", repository.git_dir.display());
        }
        for file in index.tracked_named(|_| true) {
            if is_directory(&file) && file.join(".git").symlink_metadata().is_ok() {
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
