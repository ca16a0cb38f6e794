//! In the view each write grant is a mount of its own, and the kernel refuses to rename between mounts.
//! Where the operator has granted another directory, the broker does such a rename on the host's paths.

use std::ffi::OsString;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, RenameFlags, ResolveFlag, open, openat2, renameat2};
use nix::sys::stat::{Mode, fstat};

use super::call::{Call, Name};
use super::caller::{Answer, Caller, real_path};
use super::identity::inspecting;
use super::supervised::Supervised;

/// One side of a rename.
struct Side {
    /// The host's own handle on the directory.
    parent: OwnedFd,
    name: OsString,
    /// The outermost write grant around it.
    tree: PathBuf,
}

pub(super) fn handle(caller: &Caller, run: &Supervised) -> Option<nix::Result<Answer>> {
    let Call::Rename { from, to, flags } = Call::of(caller)? else { return None };
    let flags = RenameFlags::from_bits(flags).filter(|flags| !flags.contains(RenameFlags::RENAME_WHITEOUT))?;
    let (from, to) = (movable(caller, run, from)?, movable(caller, run, to)?);
    (from.tree != to.tree)
        .then(|| renameat2(&from.parent, &*from.name, &to.parent, &*to.name, flags).map(|()| Answer::Return(0)))
}

/// `None` leaves the call to the kernel.
fn movable(caller: &Caller, run: &Supervised, Name { directory, index }: Name) -> Option<Side> {
    let boundary = &run.boundary;
    let path =
        inspecting(|| fs::read_link(caller.descriptor(directory))).unwrap_or_default().join(caller.path(index).ok()?);
    let (above, name) = (path.parent().filter(|_| path.is_absolute())?, path.file_name()?);
    let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    let root = inspecting(|| open(&caller.in_proc("root"), flags, Mode::empty())).ok()?;
    let seen = openat2(root, above, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_IN_ROOT)).ok()?;
    let above = real_path(&seen).ok()?;
    let parent =
        openat2(AT_FDCWD, &above, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS)).ok()?;
    let identity = |fd: &OwnedFd| fstat(fd).ok().map(|found| (found.st_dev, found.st_ino));

    // The host's paths have none of the view's masks and pins. What those guard cannot move, so its path is stable.
    let real = above.join(name);
    let holds_a_mount =
        boundary.grants.iter().map(|grant| &grant.path).chain([&boundary.temp]).any(|path| path.starts_with(&real));
    let trees = boundary.grants_over(&above).filter(|grant| grant.holds_writable_files()).map(|grant| &grant.path);
    let tree = trees.chain(Some(&boundary.temp).filter(|temp| above.starts_with(temp))).min()?.clone();
    (identity(&seen)? == identity(&parent)? && !holds_a_mount && !boundary.overlaps_guarded(&real)).then(|| Side {
        parent,
        name: name.into(),
        tree,
    })
}
