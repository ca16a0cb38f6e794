//! Swaps two files' names, without losing a file that the host saves meanwhile.

use std::{ffi::OsStr, os::fd::AsFd, path::Path};

use nix::{
    Result,
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags, RenameFlags, renameat, renameat2},
    sys::stat::{fstatat, lstat},
};

use crate::sandbox::plan::ancestors::{Inode, inode};

/// Swaps the file `in_pool` with `expected`, which has `name`. `ESTALE` if another has that by now, and keeps it.
pub(super) fn exchange(in_pool: &Path, parent: impl AsFd, name: &OsStr, expected: Inode) -> Result<()> {
    if inode(&fstatat(&parent, name, AtFlags::AT_SYMLINK_NOFOLLOW)?) != expected {
        return Err(Errno::ESTALE);
    }
    let mut put = inode(&lstat(in_pool)?);
    swap(in_pool, &parent, name)?;
    if inode(&lstat(in_pool)?) == expected {
        return Ok(());
    }
    // A newer file has come out. It goes back, and so does each that is newer still.
    loop {
        let newer = inode(&lstat(in_pool)?);
        swap(in_pool, &parent, name)?;
        if inode(&lstat(in_pool)?) == put {
            return Err(Errno::ESTALE);
        }
        put = newer;
    }
}

fn swap(in_pool: &Path, parent: &impl AsFd, name: &OsStr) -> Result<()> {
    match renameat2(AT_FDCWD, in_pool, parent, name, RenameFlags::RENAME_EXCHANGE) {
        // NFS and many FUSE file systems know no flags. There the name is missing for a moment.
        Err(Errno::EINVAL | Errno::ENOSYS | Errno::EOPNOTSUPP) => {}
        done => return done,
    }
    let aside = in_pool.with_extension("aside");
    renameat(parent, name, AT_FDCWD, &aside)?;
    if let Err(errno) = renameat(AT_FDCWD, in_pool, parent, name) {
        return renameat(AT_FDCWD, &aside, parent, name).and(Err(errno));
    }
    renameat(AT_FDCWD, &aside, AT_FDCWD, in_pool)
}
