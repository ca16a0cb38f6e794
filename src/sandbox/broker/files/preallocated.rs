//! One pool's spares, as they are used up.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs,
    os::{fd::OwnedFd, unix::fs::PermissionsExt},
    path::PathBuf,
};

use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags, RenameFlags, renameat2},
    sys::{
        stat::{UtimensatFlags, utimensat},
        time::TimeSpec,
    },
    unistd::{AccessFlags, chown, faccessat, getegid, geteuid},
};

use crate::sandbox::{
    broker::{caller::through_proc, identity::inspecting},
    plan::{
        ancestors::{Inode, inode_of},
        preallocated::Pool,
    },
};

pub(super) struct Supply {
    /// Where each spare directory is kept while it is not in use.
    homes: HashMap<Inode, PathBuf>,
    unused: Vec<Inode>,
}

impl Supply {
    pub(super) fn new(pool: &Pool) -> Self {
        let mut preallocated = Self { homes: HashMap::new(), unused: Vec::new() };
        for path in &pool.directories {
            if let Ok(found) = path.symlink_metadata() {
                preallocated.homes.insert(inode_of(&found), path.clone());
                preallocated.unused.push(inode_of(&found));
            }
        }
        preallocated
    }

    pub(super) fn owns(&self, inode: Inode) -> bool {
        self.homes.contains_key(&inode)
    }

    pub(super) fn next(&self) -> Option<Inode> {
        self.unused.last().copied()
    }

    /// Does a `mkdir` with the next spare. False if that cannot be done, which leaves the name as it was.
    pub(super) fn place(&mut self, parent: &OwnedFd, name: &OsStr, mode: u32) -> bool {
        let Some(inode) = self.next() else { return false };
        let home = &self.homes[&inode];
        let moved = faccessat(parent, ".", AccessFlags::W_OK, AtFlags::AT_EACCESS).and_then(|()| {
            // Under `--multi-user` the spare is root's, and the caller need not be.
            inspecting(|| {
                chown(home, Some(geteuid()), Some(getegid()))?;
                renameat2(AT_FDCWD, home, parent, name, RenameFlags::RENAME_NOREPLACE)
            })
        });
        if moved.is_err() {
            return false;
        }
        self.unused.pop();
        // Moving a directory takes the right to write it, so its mode is set only now.
        let placed = through_proc(parent).join(name);
        let _ = fs::set_permissions(&placed, PermissionsExt::from_mode(mode));
        let _ = utimensat(parent, name, &TimeSpec::UTIME_NOW, &TimeSpec::UTIME_NOW, UtimensatFlags::NoFollowSymlink);
        true
    }

    /// Does an `rmdir` of a spare by taking it back, so that it can be placed again.
    pub(super) fn take_back(&mut self, parent: &OwnedFd, name: &OsStr, inode: Inode) -> nix::Result<()> {
        let placed = through_proc(parent).join(name);
        let is_empty = |path: &PathBuf| fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        let home = self.homes.get(&inode).filter(|_| is_empty(&placed)).ok_or(Errno::ENOTEMPTY)?;
        renameat2(parent, name, AT_FDCWD, home, RenameFlags::RENAME_NOREPLACE)?;
        // Something may have been put in it at the last moment.
        if is_empty(home) {
            self.unused.insert(0, inode);
        }
        Ok(())
    }
}
