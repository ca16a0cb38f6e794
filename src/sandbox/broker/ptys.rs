//! Opens the ptys that the run has made. A Landlock grant on `/dev/pts` would expose the user's other terminals.

use std::{
    fs,
    path::{Path, PathBuf},
};

use nix::{
    Result,
    errno::Errno,
    fcntl::{OFlag, open},
    sys::stat::Mode,
};

use super::{
    call::Call,
    caller::{Answer, Caller},
    identity::inspecting,
    supervised::Supervised,
    tree::session_without_terminal,
};
use crate::sandbox::boundary::grants::Access;

pub(super) fn handle(caller: &Caller, run: &Supervised) -> Option<Result<Answer>> {
    if caller.call == libc::SYS_ioctl && caller.int(1) == libc::TIOCSCTTY as i32 {
        run.trace.takes_terminal(session_without_terminal(caller.thread)?);
        return None;
    }
    let (index, flags) = if caller.call == libc::SYS_ioctl {
        (pty_of_master(&caller.in_proc(format_args!("fdinfo/{}", caller.int(0))))?, caller.int(2))
    } else {
        let Call::Open(how) = Call::of(caller)? else { return None };
        if how.flags & libc::O_ACCMODE != libc::O_RDWR || how.resolve != 0 {
            return None;
        }
        (index_of(&caller.path(how.name.index).ok()?)?, how.flags)
    };
    if run.boundary.files.granted(Path::new(&format!("/dev/pts/{index}"))) == Some(Access::Write) {
        return None;
    }
    let master = own_master(run, index)?;
    // Only a process's own open makes a terminal its controlling one. Most programs go on to ask for that.
    if flags & libc::O_NOCTTY == 0
        && let Some(session) = session_without_terminal(caller.thread)
    {
        run.trace.lacks_terminal(session, caller.program());
    }
    let passed = OFlag::from_bits_truncate(flags & (libc::O_ACCMODE | libc::O_NONBLOCK));
    let slave = open(format!("/dev/pts/{index}").as_str(), passed | OFlag::O_NOCTTY | OFlag::O_CLOEXEC, Mode::empty());
    Some(slave.and_then(|slave| {
        // Had the master been closed meanwhile, its number could belong to another terminal by now.
        if pty_of_master(&master) == Some(index) { caller.give(slave, flags) } else { Err(Errno::EIO) }
    }))
}

/// Ask once the file is open: after that, its number cannot pass from another terminal to one of the run's.
pub(super) fn is_own(run: &Supervised, real: &Path) -> bool {
    index_of(real).is_some_and(|index| own_master(run, index).is_some())
}

fn index_of(slave: &Path) -> Option<u32> {
    slave.strip_prefix("/dev/pts").ok()?.to_str()?.parse().ok()
}

/// The `fdinfo` of a descriptor by which the run holds this pty's master.
fn own_master(run: &Supervised, index: u32) -> Option<PathBuf> {
    let listed: Vec<_> = inspecting(|| run.tree.descriptors("fdinfo").map(|entry| entry.path()).collect());
    listed.into_iter().find(|fdinfo| pty_of_master(fdinfo) == Some(index))
}

/// The kernel shows this line for masters alone.
fn pty_of_master(fdinfo: &Path) -> Option<u32> {
    inspecting(|| fs::read_to_string(fdinfo))
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix("tty-index:")?.trim().parse().ok())
}
