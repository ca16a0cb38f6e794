//! Making, removing, moving and linking names.

use std::{
    ffi::OsString,
    fs::File,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
};

use nix::{
    Result,
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags, RenameFlags, renameat2},
    sys::stat::{FchmodatFlags, Mode, SFlag, fchmodat, fstat, mkdirat, mknodat},
    unistd::{UnlinkatFlags, linkat, symlinkat, unlinkat},
};

use super::{
    locate::{Opened, kind},
    open::pin,
    places::{Enforcer, Places, Slot},
};
use crate::{
    sandbox::{
        broker::caller::{Caller, own_umask, through_proc},
        plan::ancestors::{Part, Reach, inode},
    },
    sys,
};

pub(super) fn make_directory(caller: &Caller, places: &mut Places, slot: &Slot, mode: u32) -> Result<()> {
    let mode = mode & 0o1777 & !caller.umask();
    let is_placed = match (slot.enforcer, &mut places.preallocated) {
        _ if slot.found.is_some() => return Err(Errno::EEXIST),
        (Enforcer::Linked(index), _) => places.shared_temps[index].place(&slot.name, mode),
        (_, Some(preallocated)) if !hands_down(&slot.parent) => preallocated.place(&slot.parent, &slot.name, mode),
        _ => false,
    };
    if !is_placed {
        mkdirat(&slot.parent, &*slot.name, Mode::from_bits_truncate(mode))?;
        undo_own_umask(slot, mode)?;
    }
    Ok(())
}

/// Whether a new directory inherits a group or an access list from `parent`, as a spare would not.
fn hands_down(parent: &OwnedFd) -> bool {
    let path = sys::fs::c_path(through_proc(parent));
    fstat(parent).is_ok_and(|found| found.st_mode & libc::S_ISGID != 0)
        || sys::fs::get_attribute(&path, c"system.posix_acl_default", &mut [0; 4]) == Err(Errno::ERANGE)
}

pub(super) fn make_node(caller: &Caller, slot: &Slot, mode: u32) -> Result<()> {
    let (kind, mode) = (mode & libc::S_IFMT, mode & 0o7777 & !caller.umask());
    if ![0, libc::S_IFREG, libc::S_IFIFO, libc::S_IFSOCK].contains(&kind) {
        return Err(Errno::EPERM);
    }
    mknodat(&slot.parent, &*slot.spelled, SFlag::from_bits_truncate(kind), Mode::from_bits_truncate(mode), 0)?;
    undo_own_umask(slot, mode)
}

/// The kernel has applied the broker's umask as well as the command's.
fn undo_own_umask(slot: &Slot, mode: u32) -> Result<()> {
    if mode & own_umask() == 0 {
        return Ok(());
    }
    set_mode(slot, |now| now | mode)
}

fn set_mode(slot: &Slot, change: impl Fn(u32) -> u32) -> Result<()> {
    // In a pool, the command could have put a link in its place by now.
    let file = pin(&slot.parent, &slot.name).filter(|file| kind(&file.found) != libc::S_IFLNK).ok_or(Errno::ENOENT)?;
    let mode = Mode::from_bits_truncate(change(file.found.st_mode));
    fchmodat(AT_FDCWD, &through_proc(&file.fd), mode, FchmodatFlags::FollowSymlink)
}

pub(super) fn make_link(places: &Places, slot: &Slot, text: &Path) -> Result<()> {
    match slot.enforcer {
        // It will be read from the pool.
        Enforcer::Linked(index) => symlinkat(&places.shared_temps[index].root.join(text), &slot.parent, &*slot.spelled),
        _ => symlinkat(text, &slot.parent, &*slot.spelled),
    }
}

pub(super) fn bind(caller: &Caller, slot: &Slot, socket: &OwnedFd) -> Result<()> {
    const LONGEST_PATH: usize = 107;
    // The socket remembers its path, and servers hand that on. Only the broker can change the way to a slot of
    // the guarded ancestors, and nobody that to a pool.
    let mut path = slot.real.clone();
    if path.as_os_str().len() > LONGEST_PATH {
        path = through_proc(&slot.parent).join(&slot.name);
    }
    sys::net::bind(socket, &[&(libc::AF_UNIX as u16).to_ne_bytes(), path.as_os_str().as_bytes()].concat())?;
    let umask = caller.umask();
    if umask == own_umask() { Ok(()) } else { set_mode(slot, |_| 0o777 & !umask) }
}

pub(super) fn remove(places: &mut Places, slot: &Slot, flags: i32) -> Result<()> {
    let how = match flags {
        0 => UnlinkatFlags::NoRemoveDir,
        libc::AT_REMOVEDIR => UnlinkatFlags::RemoveDir,
        _ => return Err(Errno::EINVAL),
    };
    if let (Enforcer::GuardedAncestors, libc::AT_REMOVEDIR, Some(preallocated), Some(found)) =
        (slot.enforcer, flags, &mut places.preallocated, &slot.found)
        && preallocated.take_back(&slot.parent, &slot.name, inode(found)).is_ok()
    {
        return Ok(());
    }
    match (slot.enforcer, flags) {
        (Enforcer::Preallocated(index, inode), libc::AT_REMOVEDIR)
            if places.shared_temps[index].preallocated.take_back(&slot.parent, &slot.name, inode).is_ok() =>
        {
            Ok(())
        }
        // The command saw a link, so to it the directory is gone. It goes for good with the pool.
        (Enforcer::Linked(_), 0) if slot.found.is_some_and(|found| kind(&found) == libc::S_IFDIR) => {
            let gone = OsString::from(format!(".gone-{}", slot.found.map_or(0, |found| found.st_ino)));
            renameat2(&slot.parent, &*slot.name, &slot.parent, &*gone, RenameFlags::RENAME_NOREPLACE)
        }
        _ => unlinkat(&slot.parent, &*slot.spelled, how),
    }
}

pub(super) fn rename(places: &Places, from: &Slot, to: &Slot, flags: u32) -> Result<()> {
    let flags = RenameFlags::from_bits(flags).ok_or(Errno::EINVAL)?;
    let exchanges = flags.contains(RenameFlags::RENAME_EXCHANGE);
    // Nothing but a spare or a link may stand in a shared temp directory: the monitor would not know it for the run's.
    match (from.enforcer, to.enforcer) {
        _ if flags.contains(RenameFlags::RENAME_WHITEOUT) => Err(Errno::EPERM),
        (Enforcer::Preallocated(one, _), Enforcer::Preallocated(other, _)) if one == other => {
            move_name(from, to, flags)
        }
        (Enforcer::Preallocated(..), _) | (_, Enforcer::Preallocated(..)) if exchanges => Err(Errno::EINVAL),
        (Enforcer::Preallocated(one, _), Enforcer::Linked(other)) if one == other && to.found.is_none() => {
            let root = File::open(&places.shared_temps[one].root).map_err(|_| Errno::EACCES)?;
            renameat2(&from.parent, &*from.name, root, &*to.name, RenameFlags::RENAME_NOREPLACE)
        }
        (_, Enforcer::Preallocated(index, _)) => match from.found.map(|found| kind(&found)) {
            None => Err(Errno::ENOENT),
            _ if flags.contains(RenameFlags::RENAME_NOREPLACE) => Err(Errno::EEXIST),
            Some(libc::S_IFDIR) => {
                let shared = &places.shared_temps[index];
                unlinkat(&to.parent, &*to.name, UnlinkatFlags::RemoveDir)?;
                renameat2(&from.parent, &*from.name, AT_FDCWD, &shared.files().join(&to.name), flags)?;
                shared.relink(&to.name);
                Ok(())
            }
            Some(_) => Err(Errno::EISDIR),
        },
        _ => move_name(from, to, flags),
    }
}

fn move_name(from: &Slot, to: &Slot, flags: RenameFlags) -> Result<()> {
    renameat2(&from.parent, &*from.spelled, &to.parent, &*to.spelled, flags)
}

/// `None` if the file is not the command's to change, as a new name would let it.
pub(super) fn link(places: &Places, file: &Opened, to: &Slot) -> Option<Result<()>> {
    let reach = places.reach(file.real.parent()?);
    let is_guarded = places.part(&file.real, Some(&file.found)).is_some_and(Part::is_fixed);
    if is_guarded || reach == Reach::Nobody || (reach == Reach::Landlock && to.enforcer == Enforcer::Landlock) {
        return None;
    }
    Some(linkat(AT_FDCWD, &through_proc(&file.fd), &to.parent, &*to.spelled, AtFlags::AT_SYMLINK_FOLLOW))
}
