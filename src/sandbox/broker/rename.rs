//! In the mount tree each write grant is a mount of its own, and the kernel refuses to rename between mounts.
//! So the broker does such a rename on the host's paths.

use crate::sandbox::boundary::TMP;
use std::{
    ffi::OsStr,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use nix::{
    fcntl::{AT_FDCWD, OFlag, OpenHow, RenameFlags, ResolveFlag, open, openat2, renameat2},
    sys::stat::{Mode, fstat},
};

use super::{
    call::{Call, split},
    caller::{Answer, Caller, real_path},
    identity::inspecting,
    supervised::Supervised,
};
use crate::sandbox::{boundary::Boundary, plan::ancestors::inode};

const DIRECTORY: OFlag = OFlag::O_PATH.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);

/// The directory on one side of a rename.
struct Side {
    /// The mount tree's handle on it.
    seen: OwnedFd,
    real: PathBuf,
    /// The same, unless it lies in the workspace's own `/tmp`.
    on_host: PathBuf,
    /// The outermost write grant around it.
    tree: PathBuf,
}

/// `None` leaves the call to the kernel.
pub(super) fn handle(caller: &Caller, run: &Supervised) -> Option<nix::Result<Answer>> {
    let Call::Rename { from, to, flags } = Call::of(caller)? else { return None };
    let flags = RenameFlags::from_bits(flags).filter(|flags| !flags.contains(RenameFlags::RENAME_WHITEOUT))?;
    let (old, new) = (caller.path(from.index).ok()?, caller.path(to.index).ok()?);
    let ((old_above, old_name), (new_above, new_name)) = (split(&old)?, split(&new)?);
    // Most renames stay in one directory.
    if from.directory == to.directory && old_above == new_above {
        return None;
    }
    let boundary = &run.boundary;
    let root = inspecting(|| open(&caller.in_proc("root"), DIRECTORY, Mode::empty())).ok()?;
    let from = Side::find(boundary, &root, &caller.absolute(from.directory, old_above)?)?;
    let to = Side::find(boundary, &root, &caller.absolute(to.directory, new_above)?)?;
    if from.tree == to.tree {
        return None;
    }
    let (from, to) = (from.open_on_host(boundary, old_name)?, to.open_on_host(boundary, new_name)?);
    Some(renameat2(from, old_name, to, new_name, flags).map(|()| Answer::Return(0)))
}

impl Side {
    fn find(boundary: &Boundary, root: &OwnedFd, path: &Path) -> Option<Self> {
        let seen = openat2(root, path, OpenHow::new().flags(DIRECTORY).resolve(ResolveFlag::RESOLVE_IN_ROOT)).ok()?;
        let real = real_path(&seen).ok()?;
        let trees =
            boundary.files.grants_over(&real).filter(|grant| grant.holds_writable_files()).map(|grant| &grant.path);
        if let Some(tree) = trees.chain(Some(&boundary.files.temp).filter(|temp| real.starts_with(temp))).min() {
            return Some(Self { seen, tree: tree.clone(), on_host: real.clone(), real });
        }
        let on_host = boundary.files.tmp.as_ref()?.store.join(real.strip_prefix(TMP).ok()?);
        Some(Self { seen, real, on_host, tree: TMP.into() })
    }

    /// The host's own handle on the directory, if `name` in it may be moved.
    fn open_on_host(&self, boundary: &Boundary, name: &OsStr) -> Option<OwnedFd> {
        let how = OpenHow::new().flags(DIRECTORY).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        let parent = openat2(AT_FDCWD, &self.on_host, how).ok()?;
        let identity = |fd: &OwnedFd| fstat(fd).ok().map(|found| inode(&found));

        // The host's paths have none of the mount tree's masks and pins. What those guard cannot move, so its path is stable.
        let real = self.real.join(Path::new(name).file_name()?);
        let holds_a_mount = boundary
            .files
            .grants
            .iter()
            .map(|grant| &grant.path)
            .chain([&boundary.files.temp])
            .any(|path| path.starts_with(&real));
        let may_move = !holds_a_mount && !boundary.files.overlaps_guarded(&real);
        (may_move && identity(&self.seen)? == identity(&parent)?).then_some(parent)
    }
}
