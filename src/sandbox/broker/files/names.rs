//! Making, removing, moving and linking names.

use super::{modes::NewMode, preallocated::Directories};
use std::os::{fd::OwnedFd, unix::ffi::OsStrExt};

use nix::{
    Result,
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags, RenameFlags, renameat2},
    sys::stat::{FchmodatFlags, Mode, SFlag, fchmodat, mkdirat, mknodat},
    unistd::{UnlinkatFlags, linkat, unlinkat},
};

use super::{
    locate::{Opened, kind},
    open::pin,
    places::{Enforcer, Places, Slot},
};
use crate::{
    sandbox::{
        broker::caller::{Caller, own_umask, through_proc},
        plan::ancestors::{Part, Reach},
    },
    sys,
};

pub(super) fn make_directory(
    caller: &Caller,
    places: &mut Places,
    preallocated: &mut Directories,
    slot: &Slot,
    mode: u32,
) -> Result<()> {
    if slot.found.is_some() {
        return Err(Errno::EEXIST);
    }
    let mode = NewMode::new(caller, &slot.parent, mode & 0o1777);
    if preallocated.place(places, slot, mode.asked) {
        return Ok(());
    }
    mkdirat(&slot.parent, &*slot.name, Mode::from_bits_truncate(mode.asked))?;
    add_to_mode(slot, mode.lost)
}

pub(super) fn make_node(caller: &Caller, slot: &Slot, mode: u32) -> Result<()> {
    let (kind, mode) = (mode & libc::S_IFMT, NewMode::new(caller, &slot.parent, mode & 0o7777));
    if ![0, libc::S_IFREG, libc::S_IFIFO, libc::S_IFSOCK].contains(&kind) {
        return Err(Errno::EPERM);
    }
    mknodat(&slot.parent, &*slot.spelled, SFlag::from_bits_truncate(kind), Mode::from_bits_truncate(mode.asked), 0)?;
    add_to_mode(slot, mode.lost)
}

fn add_to_mode(slot: &Slot, bits: u32) -> Result<()> {
    if bits == 0 { Ok(()) } else { set_mode(slot, |now| now | bits) }
}

fn set_mode(slot: &Slot, change: impl Fn(u32) -> u32) -> Result<()> {
    let file = pin(&slot.parent, &slot.name).filter(|file| kind(&file.found) != libc::S_IFLNK).ok_or(Errno::ENOENT)?;
    let mode = Mode::from_bits_truncate(change(file.found.st_mode));
    fchmodat(AT_FDCWD, &through_proc(&file.fd), mode, FchmodatFlags::FollowSymlink)
}

pub(super) fn bind(caller: &Caller, slot: &Slot, socket: &OwnedFd) -> Result<()> {
    const LONGEST_PATH: usize = 107;
    // The socket remembers its path, and servers hand that on. Only the broker can change the way to a slot.
    let mut path = slot.real.clone();
    if path.as_os_str().len() > LONGEST_PATH {
        path = through_proc(&slot.parent).join(&slot.name);
    }
    sys::net::bind(socket, &[&(libc::AF_UNIX as u16).to_ne_bytes(), path.as_os_str().as_bytes()].concat())?;
    let umask = caller.umask();
    if umask == own_umask() { Ok(()) } else { set_mode(slot, |_| 0o777 & !umask) }
}

pub(super) fn remove(slot: &Slot, flags: i32) -> Result<()> {
    let how = match flags {
        0 => UnlinkatFlags::NoRemoveDir,
        libc::AT_REMOVEDIR => UnlinkatFlags::RemoveDir,
        _ => return Err(Errno::EINVAL),
    };
    if slot.found.is_none() {
        return Err(Errno::ENOENT);
    }
    unlinkat(&slot.parent, &*slot.spelled, how)
}

pub(super) fn rename(from: &Slot, to: &Slot, flags: u32) -> Result<()> {
    let flags = RenameFlags::from_bits(flags).ok_or(Errno::EINVAL)?;
    if flags.contains(RenameFlags::RENAME_WHITEOUT) {
        return Err(Errno::EPERM);
    }
    let with = |flags| renameat2(&from.parent, &*from.spelled, &to.parent, &*to.spelled, flags);
    // The host may take a free name in `/tmp` at any moment, and its file must be neither moved nor replaced.
    let is_free = |slot: &Slot| slot.enforcer == Enforcer::SharedTemp && slot.found.is_none();
    if is_free(from) || (is_free(to) && flags == RenameFlags::RENAME_EXCHANGE) {
        // The kernel compares the mounts first. Nothing can be renamed to or from a dot.
        let crosses = renameat2(&from.parent, ".", &to.parent, ".", RenameFlags::empty()) == Err(Errno::EXDEV);
        return Err(if crosses { Errno::EXDEV } else { Errno::ENOENT });
    }
    match is_free(to).then(|| with(flags | RenameFlags::RENAME_NOREPLACE)) {
        // Not every file system knows the flag.
        None | Some(Err(Errno::EINVAL)) => with(flags),
        Some(done) => done,
    }
}

/// `None` if the file is not the command's to change, as a new name would let it.
pub(super) fn link(caller: &Caller, places: &Places, file: &Opened, to: &Slot) -> Option<Result<()>> {
    let reach = places.reach_of(caller, &file.fd, &file.real);
    let is_guarded = places.part(&file.real, Some(&file.found)).is_some_and(Part::is_fixed);
    if is_guarded || reach == Reach::Nobody || (reach == Reach::Landlock && to.enforcer == Enforcer::Landlock) {
        return None;
    }
    Some(linkat(AT_FDCWD, &through_proc(&file.fd), &to.parent, &*to.spelled, AtFlags::AT_SYMLINK_FOLLOW))
}
