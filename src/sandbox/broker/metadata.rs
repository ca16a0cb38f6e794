//! Modes, owners, times and attributes, which Landlock never sees: changed only inside the write grants.

use std::{
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
};

use libc::{AT_EMPTY_PATH, AT_SYMLINK_NOFOLLOW};
use nix::{
    Result,
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags},
    sys::{
        stat::{FchmodatFlags, Mode, UtimensatFlags, fchmodat, fstat, utimensat},
        time::TimeSpec,
    },
    unistd::{fchownat, truncate},
};

use self::{
    Change::{Length, Owner, Permissions, RemoveAttribute, SetAttribute, Times},
    Naming::{At, Descriptor, Named},
};
use super::{
    caller::{Answer, Caller, real_path, through_proc},
    ptys,
    supervised::Supervised,
    unshare,
};
use crate::{
    sandbox::{
        boundary::enforcement::Tier,
        plan::syscalls::SYS_FCHMODAT2,
        trace::{Attempt, Target},
    },
    sys,
    sys::fs::c_path,
};

const LARGEST_ATTRIBUTE: u64 = 64 * 1024;

/// How a call names its file. Its other arguments follow.
#[derive(Clone, Copy)]
pub(super) enum Naming {
    Descriptor,
    /// A path, with these `AT_*` flags.
    Named(i32),
    /// A directory and a path, with these `AT_*` flags.
    At(i32),
}

#[derive(Clone, Copy)]
pub(super) enum Change {
    Permissions,
    Owner,
    /// The nanoseconds in one unit of the second field; 0 where there is no such field.
    Times(i64),
    SetAttribute,
    RemoveAttribute,
    Length,
}

pub(super) fn classify(caller: &Caller) -> Option<(Naming, Change)> {
    Some(match caller.call {
        libc::SYS_fchmod => (Descriptor, Permissions),
        libc::SYS_fchmodat => (At(0), Permissions),
        SYS_FCHMODAT2 => (At(caller.int(3)), Permissions),
        libc::SYS_fchown => (Descriptor, Owner),
        libc::SYS_fchownat => (At(caller.int(4)), Owner),
        libc::SYS_utimensat => (At(caller.int(3)), Times(1)),
        libc::SYS_setxattr => (Named(0), SetAttribute),
        libc::SYS_lsetxattr => (Named(AT_SYMLINK_NOFOLLOW), SetAttribute),
        libc::SYS_fsetxattr => (Descriptor, SetAttribute),
        libc::SYS_removexattr => (Named(0), RemoveAttribute),
        libc::SYS_lremovexattr => (Named(AT_SYMLINK_NOFOLLOW), RemoveAttribute),
        libc::SYS_fremovexattr => (Descriptor, RemoveAttribute),
        libc::SYS_truncate => (Named(0), Length),
        #[cfg(target_arch = "x86_64")]
        older => match older {
            libc::SYS_chmod => (Named(0), Permissions),
            libc::SYS_chown => (Named(0), Owner),
            libc::SYS_lchown => (Named(AT_SYMLINK_NOFOLLOW), Owner),
            libc::SYS_utime => (Named(0), Times(0)),
            libc::SYS_utimes => (Named(0), Times(1000)),
            libc::SYS_futimesat => (At(0), Times(1000)),
            _ => return None,
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return None,
    })
}

impl Naming {
    /// The index of the first argument after the file's name.
    pub(super) fn first_argument(self) -> usize {
        if matches!(self, At(_)) { 2 } else { 1 }
    }
}

impl Change {
    pub(super) fn operation(self) -> &'static str {
        match self {
            Permissions => "chmod",
            Owner => "chown",
            Times(_) => "utimes",
            SetAttribute | RemoveAttribute => "xattr",
            Length => "write",
        }
    }
}

pub(super) fn handle(caller: &Caller, run: &Supervised) -> Option<Result<Answer>> {
    let (place, change) = classify(caller)?;
    Some(locate(caller, run.tier, place, change).and_then(|file| {
        let real = real_path(&file)?;
        if !may_change(caller, &file, &real, run) && !ptys::is_own(run, &real) {
            if run.features.observe {
                run.saw(caller, change.operation(), Target::File(real, Attempt::Change));
            }
            return Err(Errno::EACCES);
        }
        perform(caller, &file, change, place.first_argument()).map(|()| Answer::Return(0))
    }))
}

/// Keeps such a change from reaching a file's hard links outside the grants.
pub(super) fn part_from_other_links(caller: &Caller, run: &Supervised) -> Result<()> {
    let Some((place, change)) = classify(caller) else { return Ok(()) };
    let locate = || locate(caller, run.tier, place, change);
    match locate().and_then(|file| real_path(&file)) {
        Ok(real) => unshare::before_changing(&real, &locate, run),
        Err(_) => Ok(()),
    }
}

pub(super) fn locate(caller: &Caller, tier: Tier, place: Naming, change: Change) -> Result<OwnedFd> {
    let (directory, path, flags) = match place {
        Descriptor if caller.int(0) < 0 => return Err(Errno::EBADF),
        Descriptor => return caller.locate_descriptor(caller.int(0)),
        // This is how `futimens` arrives.
        At(_) if matches!(change, Times(_)) && caller.arguments[1] == 0 => {
            return locate(caller, tier, Descriptor, change);
        }
        At(flags) => (caller.int(0), caller.path(1)?, flags),
        Named(flags) => (libc::AT_FDCWD, caller.path(0)?, flags),
    };
    if flags & !(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0 {
        Err(Errno::EINVAL)
    } else if path.as_os_str().is_empty() && flags & AT_EMPTY_PATH != 0 {
        caller.locate_descriptor(directory)
    } else {
        caller.locate_in(tier, directory, &path, flags & AT_SYMLINK_NOFOLLOW == 0)
    }
}

fn may_change(caller: &Caller, file: &OwnedFd, real: &Path, run: &Supervised) -> bool {
    let name = real.as_os_str().as_bytes();
    let is_memfd = name.starts_with(b"/memfd:") && fstat(file).is_ok_and(|found| found.st_nlink == 0);
    let nameless = is_memfd || name.starts_with(b"pipe:") || name.starts_with(b"socket:");
    let in_places = run.files.as_ref().and_then(|files| files.borrow().places.may_change(caller, file, real));
    nameless || in_places.unwrap_or_else(|| run.boundary.files.holds_writable_file(real))
}

/// Acts on the very file that was checked. `first` is the index of the first argument after its name.
fn perform(caller: &Caller, file: &OwnedFd, change: Change, first: usize) -> Result<()> {
    let path = through_proc(file);
    let number = |offset: usize| caller.int(first + offset) as u32;
    match change {
        Permissions if fstat(file)?.st_mode & libc::S_IFMT == libc::S_IFLNK => Err(Errno::EOPNOTSUPP),
        Permissions => fchmodat(AT_FDCWD, &path, Mode::from_bits_truncate(number(0)), FchmodatFlags::FollowSymlink),
        Owner => fchownat(file, "", Some(number(0).into()), Some(number(1).into()), AtFlags::AT_EMPTY_PATH),
        Times(unit) => {
            let [accessed, modified] = times(caller, first, unit)?;
            utimensat(AT_FDCWD, &path, &accessed, &modified, UtimensatFlags::FollowSymlink)
        }
        SetAttribute if caller.arguments[first + 2] > LARGEST_ATTRIBUTE => Err(Errno::E2BIG),
        SetAttribute => {
            let value = caller.bytes(first + 1, number(2) as usize)?;
            sys::fs::set_attribute(&c_path(path), &c_path(caller.path(first)?), &value, caller.int(first + 3))
        }
        RemoveAttribute => sys::fs::remove_attribute(&c_path(path), &c_path(caller.path(first)?)),
        Length => truncate(&path, caller.arguments[first] as i64),
    }
}

fn times(caller: &Caller, index: usize, unit: i64) -> Result<[TimeSpec; 2]> {
    if caller.arguments[index] == 0 {
        return Ok([TimeSpec::UTIME_NOW; 2]);
    }
    let bytes = caller.bytes(index, if unit == 0 { 16 } else { 32 })?;
    let fields: Vec<i64> = bytes.as_chunks().0.iter().map(|field| i64::from_ne_bytes(*field)).collect();
    Ok([0, 1].map(|which| match unit {
        0 => TimeSpec::new(fields[which], 0),
        _ => TimeSpec::new(fields[2 * which], fields[2 * which + 1].saturating_mul(unit)),
    }))
}
