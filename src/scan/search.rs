//! Which trees are surveyed, and what their notable names mean.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    indexes::root_around,
    listed::{Listed, is_in_a_package},
    walk::{Depth, Wanted, walk},
};
use crate::base::{
    error::{Error, Result},
    files::{CONFIG_FILES, is_dotenv},
    paths,
};

/// It can be done again after the run.
#[derive(Default)]
pub(super) struct Search {
    trees: Vec<Tree>,
    pub wanted: Wanted,
    state: PathBuf,
}

struct Tree {
    root: PathBuf,
    depth: Depth,
    owner: Owner,
}

#[derive(PartialEq)]
enum Owner {
    /// A run cannot go ahead without its scan.
    Workspace,
    /// The rest of the workspace's checkout.
    Checkout,
    /// Only its secrets are guarded: a repository or a config in it is not this project's.
    Other,
}

#[derive(Default)]
pub(crate) struct Found {
    pub dotenvs: BTreeSet<PathBuf>,
    /// Each with the pattern that hides it.
    pub matches: BTreeMap<PathBuf, String>,
    /// What the globs of `--protect` match.
    pub protected: BTreeSet<PathBuf>,
    pub auto_run: Listed,
    /// By their names alone, tracked or not.
    pub credentials: Listed,
    pub configs: BTreeSet<PathBuf>,
    /// The project's directories that hold a `.git`.
    pub checkouts: BTreeSet<PathBuf>,
    /// The same in the other trees.
    pub other_checkouts: BTreeSet<PathBuf>,
    pub bare: BTreeSet<PathBuf>,
    /// They can be hidden whole.
    pub locked: BTreeSet<PathBuf>,
    pub unlisted: BTreeSet<PathBuf>,
}

impl Search {
    pub(super) fn new(workspace: Option<&Path>, wanted: Wanted, state: &Path) -> Self {
        let mut search = Self { trees: Vec::new(), wanted, state: state.into() };
        if let Some(workspace) = workspace {
            search.add(workspace, Depth::Whole, Owner::Workspace);
        }
        search
    }

    /// Adds a directory of `--read` or `--write`. One that many projects share is too large, and changes too
    /// fast, to be walked: of that, the top level and the workspace's own `checkout` are.
    pub(super) fn add_granted(&mut self, real: &Path, checkout: Option<&Path>, home: Option<&Path>) {
        let Ok(found) = real.metadata() else { return };
        let is_kernels = ["/proc", "/sys", "/dev"].iter().any(|name| real.starts_with(name));
        if !found.is_dir() || is_kernels {
            return;
        }
        match checkout {
            Some(checkout) if real.starts_with(checkout) => return self.add(real, Depth::Whole, Owner::Checkout),
            Some(checkout) if checkout.starts_with(real) => self.add(checkout, Depth::Whole, Owner::Checkout),
            _ => {}
        }
        let is_sticky = found.mode() & libc::S_ISVTX != 0;
        let is_shared = is_sticky || real.components().count() <= 2 || !paths::may_be_workspace(real, home);
        self.add(real, if is_shared { Depth::TopLevel } else { Depth::Whole }, Owner::Other);
    }

    fn add(&mut self, root: &Path, depth: Depth, owner: Owner) {
        if !self.trees.iter().any(|tree| tree.depth == Depth::Whole && root.starts_with(&tree.root)) {
            self.trees.push(Tree { root: root.into(), depth, owner });
        }
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        self.trees.iter().any(|tree| match tree.depth {
            Depth::Whole => path.starts_with(&tree.root),
            Depth::TopLevel => path.parent() == Some(&tree.root),
        })
    }

    pub(super) fn run(&self) -> Result<Found> {
        let mut found = Found::default();
        for tree in &self.trees {
            let Tree { root, depth, owner } = tree;
            let walk = match walk(root, *depth, &self.wanted, &self.state) {
                Ok(walk) => walk,
                Err(cause) if *owner == Owner::Workspace => {
                    let root = root.display();
                    let fix = format!("make it readable, as with `chmod u+rx {root}`");
                    return Err(Error::new(format!("cannot search {root} for files to hide: {cause}; {fix}")));
                }
                Err(_) => {
                    found.unlisted.insert(root.clone());
                    continue;
                }
            };
            for path in walk.notable {
                found.look_up(&path, &self.wanted, tree);
                found.sort_out(path, &self.wanted, owner);
            }
            // A directory that cannot be listed may still give up a file whose name is known.
            for directory in walk.locked.iter().chain(&walk.unlisted) {
                for name in self.wanted.auto_run.plain_starts().chain(self.wanted.credentials.plain_starts()) {
                    if directory.join(name).symlink_metadata().is_ok() {
                        found.look_up(&directory.join(name), &self.wanted, tree);
                    }
                }
            }
            if *owner != Owner::Other {
                found.bare.extend(walk.bare);
            }
            found.locked.extend(walk.locked);
            found.unlisted.extend(walk.unlisted);
        }
        Ok(found)
    }
}

impl Found {
    fn look_up(&mut self, path: &Path, wanted: &Wanted, Tree { root, depth, owner }: &Tree) {
        if *depth == Depth::TopLevel || path.strip_prefix(root).is_ok_and(is_in_a_package) {
            return;
        }
        let name = path.file_name().unwrap_or_default();
        wanted.auto_run.look_up(path, root, &mut self.auto_run);
        // Outside a checkout, a granted directory is likely to be a tool's own, and granted for the login in it.
        if *owner != Owner::Other || (wanted.credentials.starts_with(name) && root_around(path).is_some()) {
            wanted.credentials.look_up(path, root, &mut self.credentials);
        }
    }

    fn sort_out(&mut self, path: PathBuf, wanted: &Wanted, owner: &Owner) {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return };
        if wanted.protect.matching(&path).is_some() {
            self.protected.insert(path.clone());
        }
        if let Some(pattern) = wanted.hide.matching(&path) {
            self.matches.insert(path.clone(), pattern.into());
        } else if is_dotenv(name) {
            self.dotenvs.insert(path.clone());
        }
        if name == ".git" {
            let checkouts = if *owner == Owner::Other { &mut self.other_checkouts } else { &mut self.checkouts };
            checkouts.insert(directory.into());
        }
        for config in CONFIG_FILES.iter().filter(|config| Path::new(config).starts_with(name)) {
            if *owner != Owner::Other && directory.join(config).symlink_metadata().is_ok() {
                self.configs.insert(directory.join(config));
            }
        }
    }
}
