//! `/tmp` and `/dev/shm` as the run's own. No rule can be given for either: it would open the host's entries.
//!
//! A new directory there is a spare. Anything else, and a directory once the spares are used up, really lies in the
//! run's pool, behind a link of the same name. The monitor removes both kinds.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File},
    io,
    os::{
        fd::OwnedFd,
        unix::{
            ffi::OsStrExt,
            fs::{DirBuilderExt, lchown, symlink},
        },
    },
    path::{Path, PathBuf},
};

use nix::unistd::getuid;

use super::preallocated::Supply;
use crate::sandbox::{
    broker::identity::inspecting,
    plan::{
        ancestors::{Inode, inode_of},
        preallocated::{FILES, PLACED, Pool},
    },
};

pub(super) struct SharedTemp {
    pub root: PathBuf,
    files: PathBuf,
    placed: PathBuf,
    pub preallocated: Supply,
}

/// What a name in a shared temp directory is to the run.
pub(super) enum Ownership {
    /// It lies in the pool, or would.
    Linked,
    Preallocated(Inode),
    Hosts,
}

impl SharedTemp {
    pub(super) fn new(root: &Path, pool: &Pool) -> Self {
        let placed = pool.path.join(OsStr::from_bytes(PLACED.to_bytes()));
        Self { root: root.into(), files: pool.path.join(FILES), placed, preallocated: Supply::new(pool) }
    }

    pub(super) fn files(&self) -> &Path {
        &self.files
    }

    pub(super) fn open_files(&self) -> io::Result<OwnedFd> {
        File::open(&self.files).map(OwnedFd::from)
    }

    pub(super) fn ownership(&self, name: &OsStr) -> Ownership {
        match self.root.join(name).symlink_metadata() {
            Ok(found) if self.preallocated.owns(inode_of(&found)) => Ownership::Preallocated(inode_of(&found)),
            // Shared memory is opened through the broker alone, so a name of the host's is no obstacle.
            Ok(found) if !self.is_linked(name) && (found.is_dir() || !self.root.ends_with("shm")) => Ownership::Hosts,
            _ => Ownership::Linked,
        }
    }

    pub(super) fn is_linked(&self, name: &OsStr) -> bool {
        fs::read_link(self.root.join(name)).is_ok_and(|text| text == self.files.join(name))
    }

    /// Gives `name` its link, or takes it away, as the pool now has it.
    pub(super) fn relink(&self, name: &OsStr) {
        let (link, file) = (self.root.join(name), self.files.join(name));
        // Neither fails unless the host has the name, or no room; the command then finds out by itself.
        let _ = inspecting(|| match (file.symlink_metadata().is_ok(), self.is_linked(name)) {
            (true, false) => {
                self.note_use()?;
                symlink(file, &link)?;
                // In a sticky directory, other users of the run may follow only root's links.
                lchown(link, Some(getuid().as_raw()), None)
            }
            (false, true) => fs::remove_file(link),
            _ => Ok(()),
        });
    }

    /// Does a `mkdir` with a spare. False if that cannot be done.
    pub(super) fn place(&mut self, name: &OsStr, mode: u32) -> bool {
        let (Some((_, number)), Ok(root)) = (self.preallocated.next(), File::open(&self.root)) else { return false };
        let noted = inspecting(|| self.note_use().and_then(|()| File::create(self.placed.join(number.to_string()))));
        noted.is_ok() && self.preallocated.place(&root.into(), name, mode)
    }

    /// Tells the monitor to look, before there is anything to find.
    fn note_use(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.placed)
    }
}
