//! What the command may do at a real path, and who has to do it.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::sys::stat::FileStat;

use super::commons::{Common, Tenancy};
use super::locate::Entry;
use super::stock::Stock;
use crate::sandbox::spares::Pool;
use crate::sandbox::spine::{Inode, Part, Reach, Spine, inode};

pub(in crate::sandbox::broker) struct Places {
    pub(super) spine: Spine,
    pub(super) commons: Vec<Common>,
    /// The workspace's spare directories and programs, where it has a hidden file.
    pub(super) stock: Option<Stock>,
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
    pub warden: Warden,
}

/// Who looks after a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Warden {
    Landlock,
    Spine,
    /// It lies in the pool of the common directory with this index.
    Linked(usize),
    /// It is a spare in that common directory.
    Spare(usize, Inode),
}

impl Places {
    pub(in crate::sandbox::broker) fn new(mut spine: Spine, pools: &[Pool]) -> Self {
        let (mut commons, mut stock, mut programs) = (Vec::new(), None, Vec::new());
        for pool in pools {
            match &pool.common {
                Some(root) => commons.push(Common::new(root, pool)),
                None => (stock, programs) = (Some(Stock::new(pool)), pool.programs.clone()),
            }
            for (path, part) in [(&pool.directories, Part::Open), (&pool.programs, Part::Readable)] {
                for found in path.iter().filter_map(|path| path.symlink_metadata().ok()) {
                    spine.mark(&found, part);
                }
            }
        }
        Self { spine, commons, stock, programs }
    }

    pub(super) fn reach(&self, directory: &Path) -> Reach {
        if let Some(reach) = self.spine.reach(directory) {
            return reach;
        }
        for common in &self.commons {
            if let Some(name) = directory.strip_prefix(&common.root).ok().and_then(|rest| rest.iter().next())
                && let Tenancy::Spare(_) = common.tenancy(name)
            {
                return Reach::Landlock;
            }
        }
        Reach::Nobody
    }

    /// What the file at `real` is, if it is guarded, holds something guarded, or has a rule.
    pub(super) fn part(&self, real: &Path, found: Option<&FileStat>) -> Option<Part> {
        let by_inode = found.and_then(|found| self.spine.of(inode(found)));
        match self.spine.at(real) {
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
            Reach::Nobody if self.spine.closest(real).is_none() => None,
            Reach::Nobody => Some(false),
        }
    }

    /// Whether the run made `real`, in a common directory.
    pub(in crate::sandbox::broker) fn is_own(&self, real: &Path) -> bool {
        self.commons.iter().any(|common| real.starts_with(common.files()))
            || (self.spine.closest(real).is_none() && self.reach(real) == Reach::Landlock)
    }

    /// The file that the command means, if `real` is one of the links in a common directory.
    pub(in crate::sandbox::broker) fn behind_link(&self, real: &Path) -> Option<PathBuf> {
        let (directory, name) = (real.parent()?, real.file_name()?);
        let common = self.commons.iter().find(|common| common.root == directory && common.is_linked(name))?;
        Some(common.files().join(name))
    }

    /// `None` for a name that is not the command's to change.
    pub(super) fn slot(&self, entry: Entry) -> Option<Slot> {
        let Entry { parent, real, name, spelled, found } = entry;
        let directory = real.parent()?;
        if self.part(&real, found.as_ref()).is_some_and(Part::is_fixed) {
            return None;
        }
        let warden = match (self.reach(directory), self.commons.iter().position(|common| common.root == directory)) {
            (Reach::Landlock, _) => Warden::Landlock,
            (Reach::Broker, _) => Warden::Spine,
            (Reach::Nobody, None) => return None,
            (Reach::Nobody, Some(index)) => match self.commons[index].tenancy(&name) {
                Tenancy::Hosts => return None,
                Tenancy::Spare(inode) => Warden::Spare(index, inode),
                Tenancy::Linked => {
                    let common = &self.commons[index];
                    let Entry { parent, real, found, .. } =
                        Entry::in_directory(common.open_files().ok()?, common.files(), &name);
                    return Some(Slot { parent, name, spelled, real, found, warden: Warden::Linked(index) });
                }
            },
        };
        Some(Slot { parent, name, spelled, real, found, warden })
    }

    /// To be called after a slot's file has come or gone.
    pub(super) fn relink(&self, slot: &Slot) {
        if let Warden::Linked(index) = slot.warden {
            self.commons[index].relink(&slot.name);
        }
    }
}
