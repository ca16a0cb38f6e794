//! What the command may do at a real path, and who has to do it.

use super::{locate::Entry, shared_temp::SharedTemp};
use crate::sandbox::{
    boundary::Files,
    broker::caller::{Caller, through_proc},
    plan::{
        ancestors::{GuardedAncestors, Part, Reach, inode, inode_of},
        preallocated::Pool,
    },
};
use nix::sys::stat::{FileStat, fstat};
use std::{
    ffi::OsString,
    fs::{self, Metadata},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};

pub(in crate::sandbox::broker) struct Places {
    pub(super) ancestors: GuardedAncestors,
    shared_temp: Option<SharedTemp>,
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
    Broker,
    /// The broker, in a directory of the host's such as `/tmp`. The name is free, or the workspace's.
    SharedTemp,
}

impl Places {
    pub(in crate::sandbox::broker) fn new(mut ancestors: GuardedAncestors, pools: &[Pool], files: &Files) -> Self {
        for found in pools.iter().flat_map(|pool| &pool.nameless).filter_map(|file| file.metadata().ok()) {
            ancestors.mark(&found, Part::Readable);
        }
        Self { ancestors, shared_temp: SharedTemp::new(files) }
    }

    pub(super) fn reach(&self, directory: &Path) -> Reach {
        if let Some(reach) = self.ancestors.reach(directory) {
            return reach;
        }
        let Some((temp, entry)) = self.shared_temp.as_ref().and_then(|it| Some((it, it.entry_around(directory)?)))
        else {
            return Reach::Nobody;
        };
        match entry.symlink_metadata() {
            Ok(found) if self.ancestors.of(inode_of(&found)) == Some(Part::Open) => Reach::Landlock,
            Ok(found) if found.is_dir() && temp.owns(&entry, &found) => self.ancestors.reach_below(&entry, directory),
            _ => Reach::Nobody,
        }
    }

    /// Whether the command may add names to this directory of the host's.
    pub(super) fn is_public(&self, directory: &Path) -> bool {
        self.ancestors.closest(directory).is_none()
            && self.shared_temp.as_ref().is_some_and(|it| it.is_public(directory))
    }

    /// Who lets the command change the `file` whose real path this is, or was.
    pub(super) fn reach_of(&self, caller: &Caller, file: &OwnedFd, real: &Path) -> Reach {
        let Some(directory) = real.parent() else { return Reach::Nobody };
        match self.reach(directory) {
            Reach::Nobody if self.is_public(directory) => {
                let is_own = |found: Metadata| match found.nlink() {
                    0 => caller.writes_to(file),
                    _ => self.owns(real, &found),
                };
                if fs::metadata(through_proc(file)).is_ok_and(is_own) { Reach::Broker } else { Reach::Nobody }
            }
            reach => reach,
        }
    }

    fn owns(&self, entry: &Path, found: &Metadata) -> bool {
        self.shared_temp.as_ref().is_some_and(|temp| temp.owns(entry, found))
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
    pub(in crate::sandbox::broker) fn may_change(&self, caller: &Caller, file: &OwnedFd, real: &Path) -> Option<bool> {
        let found = fstat(file).ok()?;
        if let Some(Part::Hidden | Part::Protected) = self.part(real, Some(&found)) {
            return Some(false);
        }
        let is_dir = found.st_mode & libc::S_IFMT == libc::S_IFDIR;
        match if is_dir && found.st_nlink > 0 { self.reach(real) } else { self.reach_of(caller, file, real) } {
            Reach::Landlock | Reach::Broker => Some(true),
            // The grants decide on a single file.
            Reach::Nobody if self.ancestors.closest(real).is_none() => None,
            Reach::Nobody => Some(false),
        }
    }

    /// Whether `real` is the workspace's own, in the host's `/tmp` or `/dev/shm`.
    pub(in crate::sandbox::broker) fn is_own(&self, real: &Path) -> bool {
        let entry = self.shared_temp.as_ref().and_then(|temp| temp.entry_around(real));
        self.ancestors.closest(real).is_none()
            && entry.is_some_and(|entry| entry.symlink_metadata().is_ok_and(|found| self.owns(&entry, &found)))
    }

    /// `None` for a name that is not the command's to change.
    pub(super) fn slot(&self, entry: Entry) -> Option<Slot> {
        let Entry { parent, real, name, spelled, found } = entry;
        let directory = real.parent()?;
        if self.part(&real, found.as_ref()).is_some_and(Part::is_fixed) {
            return None;
        }
        let enforcer = match self.reach(directory) {
            Reach::Landlock => Enforcer::Landlock,
            Reach::Broker => Enforcer::Broker,
            Reach::Nobody if self.is_public(directory) && (found.is_none() || self.is_own(&real)) => {
                Enforcer::SharedTemp
            }
            Reach::Nobody => return None,
        };
        Some(Slot { parent, name, spelled, real, found, enforcer })
    }

    /// To be called after the command has made, replaced or removed a slot's file.
    pub(super) fn note_change(&self, slot: &Slot) {
        if let (Enforcer::SharedTemp, Some(temp)) = (slot.enforcer, &self.shared_temp) {
            temp.mark(&slot.real);
        }
    }
}
