//! Without namespaces: how Landlock keeps a file hidden or protected inside a writable tree.
//!
//! Landlock's rules only add. So a directory that holds such a *guarded* file, at any depth, gets no right to
//! write, and above a hidden file none to read files either. Those directories are its *guarded ancestors*. Their other
//! entries get rules of their own, and the broker does for the command what no rule allows: it changes the
//! names in them, and serves what is new there. A call that the broker leaves alone can only be refused.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsStr,
    fs::Metadata,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use nix::sys::stat::{FileStat, lstat};

use super::kernel::{ABI_RENAME, Kernel};
use crate::{
    policy::names::Protection,
    sandbox::boundary::{
        Boundary,
        enforcement::{FileEnforcement, Tier},
    },
};

/// A device, and a number on it.
pub(crate) type Inode = (u64, u64);

pub(crate) fn inode(found: &FileStat) -> Inode {
    (found.st_dev, found.st_ino)
}

pub(crate) fn inode_of(found: &Metadata) -> Inode {
    (found.dev(), found.ino())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    /// A directory with a rule of its own for writing.
    Open,
    /// A file with a rule of its own for reading.
    Readable,
    /// A guarded ancestor.
    AboveProtected,
    AboveHidden,
    Protected,
    Hidden,
}

/// Who lets the command make and remove names in a directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Nobody,
    Landlock,
    Broker,
}

#[derive(Clone, Default)]
pub(crate) struct GuardedAncestors {
    /// The guarded files, the guarded ancestors, and the roots of the other write grants. None of them can be moved.
    paths: HashMap<PathBuf, Part>,
    /// Rules follow a file whatever its name, and a file system may know one name by several spellings.
    inodes: HashMap<Inode, Part>,
    /// The length of the longest of the paths.
    longest: usize,
    has_holes: bool,
    /// The protections that it holds.
    pub guards: Vec<Protection>,
}

impl Part {
    pub(crate) fn is_fixed(self) -> bool {
        !matches!(self, Self::Open | Self::Readable)
    }
}

impl GuardedAncestors {
    pub(super) fn new(boundary: &Boundary, host: &Kernel) -> Self {
        let mut ancestors = Self::default();
        if host.abi() >= ABI_RENAME && host.broker.is_ok() {
            ancestors.guards = vec![Protection::FsRead, Protection::HiddenFiles, Protection::ProtectedFiles];
            ancestors.guards.retain(|protection| !boundary.options.accepted.contains(protection));
        }
        let mut guarded = Vec::new();
        if ancestors.guards.contains(&Protection::ProtectedFiles) {
            guarded.extend(boundary.files.protected.iter().map(|path| (path, Part::Protected)));
        }
        for hidden in boundary.files.hidden.values() {
            if ancestors.guards.contains(&hidden.secrecy.protection()) {
                guarded.push((&hidden.path, Part::Hidden));
            }
        }
        guarded.retain(|(path, _)| boundary.files.holds_writable_file(path));
        ancestors.has_holes = !guarded.is_empty();
        for &(path, part) in &guarded {
            ancestors.paths.insert(path.clone(), part);
            if let Ok(found) = path.symlink_metadata() {
                ancestors.inodes.insert(inode_of(&found), part);
            }
        }
        let trees = boundary.files.grants.iter().filter(|grant| grant.holds_writable_files() && grant.kind.is_dir());
        let roots: BTreeSet<&Path> = trees.map(|grant| grant.path.as_path()).collect();
        for (path, part) in guarded {
            ancestors.add_above(
                path,
                if part == Part::Hidden { Part::AboveHidden } else { Part::AboveProtected },
                &roots,
            );
        }
        for root in &roots {
            // One inside another write grant can be moved, so only its inode tells.
            if !root.parent().is_some_and(|parent| ancestors.is_writable(parent, &roots)) {
                ancestors.paths.entry(root.into()).or_insert(Part::Open);
            }
        }
        ancestors.longest = ancestors.paths.keys().map(|path| path.as_os_str().len()).max().unwrap_or(0);
        ancestors.open(boundary.files.temp.clone());
        ancestors
    }

    fn add_above(&mut self, guarded: &Path, part: Part, roots: &BTreeSet<&Path>) {
        let new: Vec<_> = guarded.ancestors().skip(1).take_while(|above| self.at(above) != Some(part)).collect();
        let mut is_writable = new.last().and_then(|top| top.parent()).is_some_and(|it| self.is_writable(it, roots));
        for directory in new.into_iter().rev() {
            let is_guarded = matches!(self.at(directory), Some(Part::Protected | Part::Hidden));
            is_writable = !is_guarded && (is_writable || roots.contains(directory));
            if is_writable {
                self.paths.insert(directory.into(), part);
            }
        }
    }

    /// Whether one of the write grants at `roots` is closer to `directory` than any guarded directory.
    fn is_writable(&self, directory: &Path, roots: &BTreeSet<&Path>) -> bool {
        for above in directory.ancestors() {
            if matches!(self.at(above), Some(Part::Protected | Part::Hidden)) {
                return false;
            }
            if roots.contains(above) {
                return true;
            }
        }
        false
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_holes
    }

    /// Adds a directory of the run's own, which has a rule for writing.
    pub(super) fn open(&mut self, directory: PathBuf) {
        self.add(directory, Part::Open);
    }

    /// Keeps the broker from serving something new in a guarded ancestor.
    pub(crate) fn close(&mut self, directory: PathBuf) {
        self.add(directory, Part::Hidden);
    }

    fn add(&mut self, path: PathBuf, part: Part) {
        self.longest = self.longest.max(path.as_os_str().len());
        self.paths.insert(path, part);
    }

    pub(crate) fn mark(&mut self, found: &Metadata, part: Part) {
        self.inodes.entry(inode_of(found)).or_insert(part);
    }

    pub(crate) fn at(&self, path: &Path) -> Option<Part> {
        self.paths.get(path).copied()
    }

    pub(crate) fn of(&self, inode: Inode) -> Option<Part> {
        self.inodes.get(&inode).copied()
    }

    pub(super) fn has(&self, part: Part) -> bool {
        self.paths.values().any(|each| *each == part)
    }

    /// The closest of the fixed paths at or above `path`.
    pub(crate) fn closest<'a>(&self, path: &'a Path) -> Option<(&'a Path, Part)> {
        // Where this cuts a name in two, the path is longer than any of them.
        let bytes = path.as_os_str().as_bytes();
        let start = Path::new(OsStr::from_bytes(&bytes[..bytes.len().min(self.longest + 2)]));
        start.ancestors().find_map(|above| Some((above, self.at(above)?)))
    }

    /// For the real path of a directory. Only the broker changes what it walks through, so the answer stays true.
    /// `None` outside the write grants.
    pub(crate) fn reach(&self, directory: &Path) -> Option<Reach> {
        Some(match self.closest(directory)? {
            (ancestors, Part::AboveProtected | Part::AboveHidden) => self.reach_below(ancestors, directory),
            (_, Part::Open) => Reach::Landlock,
            _ => Reach::Nobody,
        })
    }

    /// For a `directory` at or below one that the broker looks after.
    pub(crate) fn reach_below(&self, ancestors: &Path, directory: &Path) -> Reach {
        let mut path = PathBuf::with_capacity(directory.as_os_str().len());
        path.push(ancestors);
        for name in directory.iter().skip(ancestors.iter().count()) {
            path.push(name);
            match lstat(&path) {
                Ok(found) if found.st_mode & libc::S_IFMT == libc::S_IFDIR => match self.of(inode(&found)) {
                    Some(Part::Open) => return Reach::Landlock,
                    Some(_) => return Reach::Nobody,
                    None => {}
                },
                _ => return Reach::Nobody,
            }
        }
        Reach::Broker
    }
}

impl FileEnforcement {
    pub(crate) fn new(tier: Tier, ancestors: &GuardedAncestors, host: &Kernel) -> Self {
        let holds = |protection| tier == Tier::Namespaces || ancestors.guards.contains(&protection);
        let shows_copies = tier == Tier::Namespaces || (tier == Tier::Shared && host.broker.is_ok() && host.abi() > 0);
        Self { tier, hides: holds(Protection::HiddenFiles), protects: holds(Protection::ProtectedFiles), shows_copies }
    }
}
