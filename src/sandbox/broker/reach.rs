//! Keeps what root makes within its reach. Programs that run as root give files away and close directories that they
//! go on to fill, and this root has no capability to get back in. So a file stays root's, and a directory stays open
//! to its owner. Nothing here does what the command could not have done itself.

use std::{os::fd::OwnedFd, path::Path};

use libc::{AT_FDCWD, S_IFDIR, S_IFMT, S_IFREG, S_IRWXU, S_ISGID, S_ISUID, S_IWUSR};
use nix::{
    Result,
    errno::Errno,
    fcntl::{AtFlags, OFlag, openat},
    sys::stat::{FchmodatFlags, Mode, fchmod, fchmodat, fstat, mkdirat},
    unistd::fchownat,
};

use super::{
    call::{Call, Name},
    caller::{Answer, Caller, real_path, through_proc},
    metadata::{self, Change, Naming},
    supervised::Supervised,
};
use crate::{
    sandbox::{
        boundary::enforcement::Tier,
        plan::syscalls::PLAIN_ACL_BYTES,
        trace::{Adjustment, Target},
    },
    sys::fs::{c_path, set_attribute},
};

/// `None` leaves the call to the other handlers and the kernel, which also give the reason for a failure.
pub(super) fn handle(caller: &Caller, run: &Supervised) -> Option<Result<Answer>> {
    let done = match Call::of(caller) {
        Some(Call::MakeDirectory { name, mode }) => make_directory(caller, run, name, mode),
        _ => match metadata::classify(caller)? {
            (place, Change::Owner) => keep_owner(caller, run, place),
            (place, Change::Permissions) => change_mode(caller, run, place),
            (place, Change::SetAttribute) => change_access_list(caller, run, place),
            _ => None,
        },
    };
    Some(done?.map(|()| Answer::Return(0)))
}

fn keep_owner(caller: &Caller, run: &Supervised, place: Naming) -> Option<Result<()>> {
    let [user, group] = [0, 1].map(|offset| caller.int(place.first_argument() + offset));
    if matches!((user, group), (0 | -1, 0 | -1)) {
        return None;
    }
    let file = roots_own(caller, run, place, Change::Owner)?;
    let chown = |user: i32, group: i32| {
        fchownat(&file, "", Some((user as u32).into()), Some((group as u32).into()), AtFlags::AT_EMPTY_PATH)
    };
    Some(match chown(user, group) {
        // This has every other effect of the call, and fails where the file cannot be changed at all.
        Err(Errno::EPERM) => chown(-1, -1).inspect(|()| run.trace.adjusted(Adjustment::Owner)),
        other => other,
    })
}

fn change_mode(caller: &Caller, run: &Supervised, place: Naming) -> Option<Result<()>> {
    let asked = caller.int(place.first_argument()) as u32;
    let closes = asked & S_IWUSR == 0;
    // A program that was to run as its new owner must not run as root.
    let misleads = asked & (S_ISUID | S_ISGID) != 0 && run.trace.adjustments().contains(&Adjustment::Owner);
    if !closes && !misleads {
        return None;
    }
    let file = roots_own(caller, run, place, Change::Permissions)?;
    let (mode, adjustment) = match fstat(&file).ok()?.st_mode & S_IFMT {
        S_IFDIR if closes => (asked | S_IRWXU, Adjustment::DirectoryMode),
        S_IFREG if misleads => (asked & !(S_ISUID | S_ISGID), Adjustment::SetId),
        _ => return None,
    };
    let (path, mode) = (through_proc(&file), Mode::from_bits_truncate(mode));
    fchmodat(nix::fcntl::AT_FDCWD, &path, mode, FchmodatFlags::FollowSymlink).ok()?;
    note(caller, run, "chmod", &file, adjustment);
    Some(Ok(()))
}

/// This is how `cp -a` sets a mode.
fn change_access_list(caller: &Caller, run: &Supervised, place: Naming) -> Option<Result<()>> {
    const NAME: &str = "system.posix_acl_access";
    /// After the version and the tag of the first entry, which is the owner's.
    const OWNERS_RIGHTS_AT: usize = 6;
    if caller.int(3) != PLAIN_ACL_BYTES || caller.path(1).ok()? != Path::new(NAME) {
        return None;
    }
    let mut list = caller.bytes(2, PLAIN_ACL_BYTES as usize).ok()?;
    let file = roots_own(caller, run, place, Change::SetAttribute)?;
    if list[OWNERS_RIGHTS_AT] & 0o2 != 0 || fstat(&file).ok()?.st_mode & S_IFMT != S_IFDIR {
        return None;
    }
    list[OWNERS_RIGHTS_AT] |= 0o7;
    set_attribute(&c_path(through_proc(&file)), &c_path(NAME), &list, caller.int(4)).ok()?;
    note(caller, run, "chmod", &file, Adjustment::DirectoryMode);
    Some(Ok(()))
}

fn make_directory(caller: &Caller, run: &Supervised, path: Name, asked: u32) -> Option<Result<()>> {
    if asked & S_IWUSR != 0 {
        return None;
    }
    let (above, name) = path.parts(caller)?;
    // Found again by its name, since a descriptor of the command's may have come from outside the mount tree.
    let above = real_path(&caller.locate_in(run.tier, path.directory, &above, true).ok()?).ok()?;
    let parent = caller.locate_in(run.tier, AT_FDCWD, &above, true).ok()?;
    let above = real_path(&parent).ok()?;
    if !is_writable(&parent, &above, run) || !is_writable(&parent, &above.join(&name), run) {
        return None;
    }
    let mode = (asked & 0o1777 & !caller.umask()) | S_IRWXU;
    mkdirat(&parent, &name, Mode::from_bits_truncate(mode)).ok()?;
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    // Palisade's own umask has been applied too. A command that has moved the directory already goes without.
    if let Ok(made) = openat(&parent, &name, flags, Mode::empty())
        && let Ok(found) = fstat(&made)
        && is_writable(&made, &real_path(&made).unwrap_or_default(), run)
    {
        let _ = fchmod(&made, Mode::from_bits_truncate(mode | (found.st_mode & S_ISGID)));
        note(caller, run, "create", &made, Adjustment::DirectoryMode);
    }
    Some(Ok(()))
}

/// The file that the call names, if it is root's and the command may change it.
fn roots_own(caller: &Caller, run: &Supervised, place: Naming, change: Change) -> Option<OwnedFd> {
    let file = metadata::locate(caller, run.tier, place, change).ok()?;
    (fstat(&file).ok()?.st_uid == 0 && is_writable(&file, &real_path(&file).ok()?, run)).then_some(file)
}

fn is_writable(file: &OwnedFd, real: &Path, run: &Supervised) -> bool {
    match run.tier {
        // Within these, the mount tree's read-only mounts guard the protected files.
        Tier::Namespaces => {
            run.boundary.files.holds_writable_file(real) || real.starts_with("/tmp") || real.starts_with("/dev/shm")
        }
        Tier::Shared | Tier::Off => metadata::may_change(file, real, run),
    }
}

fn note(caller: &Caller, run: &Supervised, operation: &'static str, file: &OwnedFd, adjustment: Adjustment) {
    run.trace.adjusted(adjustment);
    if run.features.observe && adjustment == Adjustment::DirectoryMode {
        let purpose = format!("{}, closed to its owner", real_path(file).unwrap_or_default().display());
        run.saw(caller, operation, Target::Capability("CAP_DAC_OVERRIDE".into(), purpose));
    }
}
