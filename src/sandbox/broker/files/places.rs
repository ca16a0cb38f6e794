//! What the command may do at a real path, and who has to do it.

use std::{
    ffi::OsString,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use nix::sys::stat::FileStat;

use super::{
    locate::Entry,
    preallocated::Supply,
    shared_temp::{Ownership, SharedTemp},
};
use crate::sandbox::plan::{
    ancestors::{GuardedAncestors, Inode, Part, Reach, inode},
    preallocated::Pool,
};

pub(in crate::sandbox::broker) struct Places {
    pub(super) ancestors: GuardedAncestors,
    pub(super) shared_temps: Vec<SharedTemp>,
    /// The workspace's spare directories and programs, where it has a hidden file.
    pub(super) preallocated: Option<Supply>,
    pub(super) programs: Vec<PathBuf>,
}

/// A name that the command may make, change or remove.
pub(super) struct Slot {
    pub parent: OwnedFd,
    pub name: OsString,
    /// With the slash that the command put after it, which only a directory can bear.
    pub spelled: OsString,
    pub real: PathBuf,
    pub found: Option<FileStat>,
    pub enforcer: Enforcer,
}

/// Who looks after a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Enforcer {
    Landlock,
    GuardedAncestors,
    /// It lies in the pool of the shared temp directory with this index.
    Linked(usize),
    /// It is a spare in that shared temp directory.
    Preallocated(usize, Inode),
}

impl Places {
    pub(in crate::sandbox::broker) fn new(mut ancestors: GuardedAncestors, pools: &[Pool]) -> Self {
        let (mut shared_temps, mut preallocated, mut programs) = (Vec::new(), None, Vec::new());
        for pool in pools {
            match &pool.shared_temp {
                Some(root) => shared_temps.push(SharedTemp::new(root, pool)),
                None => (preallocated, programs) = (Some(Supply::new(pool)), pool.programs.clone()),
            }
            for (path, part) in [(&pool.directories, Part::Open), (&pool.programs, Part::Readable)] {
                for found in path.iter().filter_map(|path| path.symlink_metadata().ok()) {
                    ancestors.mark(&found, part);
                }
            }
        }
        Self { ancestors, shared_temps, preallocated, programs }
    }

    pub(super) fn reach(&self, directory: &Path) -> Reach {
        if let Some(reach) = self.ancestors.reach(directory) {
            return reach;
        }
        for shared in &self.shared_temps {
            if let Some(name) = directory.strip_prefix(&shared.root).ok().and_then(|rest| rest.iter().next())
                && let Ownership::Preallocated(_) = shared.ownership(name)
            {
                return Reach::Landlock;
            }
        }
        Reach::Nobody
    }

    /// What the file at `real` is, if it is guarded, holds something guarded, or has a rule.
    pub(super) fn part(&self, real: &Path, found: Option<&FileStat>) -> Option<Part> {
        let by_inode = found.and_then(|found| self.ancestors.of(inode(found)));
        match self.ancestors.at(real) {
            _ if by_inode == Some(Part::Hidden) => by_inode,
            Some(part) if part.is_fixed() => Some(part),
            _ => by_inode,
        }
    }

    /// Whether the command may change the mode, times or length of this file, or connect to it.
    pub(in crate::sandbox::broker) fn may_change(&self, real: &Path, found: &FileStat) -> Option<bool> {
        if let Some(Part::Hidden | Part::Protected) = self.part(real, Some(found)) {
            return Some(false);
        }
        let is_dir = found.st_mode & libc::S_IFMT == libc::S_IFDIR;
        let directory = if is_dir && found.st_nlink > 0 { real } else { real.parent()? };
        match self.reach(directory) {
            Reach::Landlock | Reach::Broker => Some(true),
            // The grants decide on a single file.
            Reach::Nobody if self.ancestors.closest(real).is_none() => None,
            Reach::Nobody => Some(false),
        }
    }

    /// Whether the run made `real`, in a shared temp directory.
    pub(in crate::sandbox::broker) fn is_own(&self, real: &Path) -> bool {
        self.shared_temps.iter().any(|shared| real.starts_with(shared.files()))
            || (self.ancestors.closest(real).is_none() && self.reach(real) == Reach::Landlock)
    }

    /// The file that the command means, if `real` is one of the links in a shared temp directory.
    pub(in crate::sandbox::broker) fn behind_link(&self, real: &Path) -> Option<PathBuf> {
        let (directory, name) = (real.parent()?, real.file_name()?);
        let shared = self.shared_temps.iter().find(|shared| shared.root == directory && shared.is_linked(name))?;
        Some(shared.files().join(name))
    }

    /// `None` for a name that is not the command's to change.
    pub(super) fn slot(&self, entry: Entry) -> Option<Slot> {
        let Entry { parent, real, name, spelled, found } = entry;
        let directory = real.parent()?;
        if self.part(&real, found.as_ref()).is_some_and(Part::is_fixed) {
            return None;
        }
        let enforcer =
            match (self.reach(directory), self.shared_temps.iter().position(|shared| shared.root == directory)) {
                (Reach::Landlock, _) => Enforcer::Landlock,
                (Reach::Broker, _) => Enforcer::GuardedAncestors,
                (Reach::Nobody, None) => return None,
                (Reach::Nobody, Some(index)) => match self.shared_temps[index].ownership(&name) {
                    Ownership::Hosts => return None,
                    Ownership::Preallocated(inode) => Enforcer::Preallocated(index, inode),
                    Ownership::Linked => {
                        let shared = &self.shared_temps[index];
                        let Entry { parent, real, found, .. } =
                            Entry::in_directory(shared.open_files().ok()?, shared.files(), &name);
                        return Some(Slot { parent, name, spelled, real, found, enforcer: Enforcer::Linked(index) });
                    }
                },
            };
        Some(Slot { parent, name, spelled, real, found, enforcer })
    }

    /// To be called after a slot's file has come or gone.
    pub(super) fn relink(&self, slot: &Slot) {
        if let Enforcer::Linked(index) = slot.enforcer {
            self.shared_temps[index].relink(&slot.name);
        }
    }
}
