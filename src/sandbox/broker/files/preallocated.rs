//! Makes a new directory of one that has a rule, so that the kernel can serve all in it. Each is used once.

use crate::base::store::{ACCESS_ACL, DEFAULT_ACL};
use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use nix::{
    fcntl::{AT_FDCWD, AtFlags, RenameFlags, renameat2},
    sys::{
        stat::{UtimensatFlags, fstat, utimensat},
        time::TimeSpec,
    },
    unistd::{AccessFlags, chown, faccessat, getegid, geteuid},
};

use super::{
    modes,
    places::{Places, Slot},
};
use crate::sandbox::{
    broker::{caller::through_proc, identity::inspecting},
    plan::{ancestors::Part, preallocated::Pool},
};

/// The unused directories of each pool.
pub(super) struct Directories(Vec<Vec<PathBuf>>);

impl Directories {
    pub(super) fn new(pools: &[Pool]) -> Self {
        Self(pools.iter().map(|pool| pool.directories.clone()).collect())
    }

    /// Does a `mkdir` with the next one. False if that cannot be done exactly, which leaves the name as it was.
    pub(super) fn place(&mut self, places: &mut Places, slot: &Slot, mode: u32) -> bool {
        let hands_down_its_group = fstat(&slot.parent).is_ok_and(|found| found.st_mode & libc::S_ISGID != 0);
        let may_write = faccessat(&slot.parent, ".", AccessFlags::W_OK, AtFlags::AT_EACCESS).is_ok();
        if !may_write || hands_down_its_group || modes::has_default_acl(&slot.parent) {
            return false;
        }
        for unused in &mut self.0 {
            let Some((path, Ok(found))) = unused.last().map(|path| (path, path.symlink_metadata())) else { continue };
            // Under `--multi-user` the directory is root's, and the caller need not be.
            let moved = inspecting(|| {
                chown(path, Some(geteuid()), Some(getegid()))?;
                renameat2(AT_FDCWD, path, &slot.parent, &*slot.name, RenameFlags::RENAME_NOREPLACE)
            });
            if moved.is_err() {
                continue;
            }
            unused.pop();
            places.ancestors.mark(&found, Part::Open);
            // Moving a directory takes the right to write it, so its mode is set only now.
            let (placed, now) = (through_proc(&slot.parent).join(&slot.name), TimeSpec::UTIME_NOW);
            let _ = xattr::remove(&placed, DEFAULT_ACL).and(xattr::remove(&placed, ACCESS_ACL));
            let _ = fs::set_permissions(&placed, PermissionsExt::from_mode(mode));
            let _ = utimensat(&slot.parent, &*slot.name, &now, &now, UtimensatFlags::NoFollowSymlink);
            return true;
        }
        false
    }
}
