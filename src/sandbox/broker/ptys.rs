//! Opens the ptys that the run has made. A Landlock grant on `/dev/pts` would expose the user's other terminals.

use std::fs;
use std::path::Path;

use nix::Result;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use super::call::Call;
use super::caller::{Answer, Caller};
use super::identity::inspecting;
use super::supervised::Supervised;

pub(super) fn handle(caller: &Caller, run: &Supervised) -> Option<Result<Answer>> {
    let (index, flags) = if caller.call == libc::SYS_ioctl {
        (pty_of_master(&caller.in_proc(format_args!("fdinfo/{}", caller.int(0))))?, caller.int(2))
    } else {
        let Call::Open(how) = Call::of(caller)? else { return None };
        if how.flags & libc::O_ACCMODE != libc::O_RDWR || how.resolve != 0 {
            return None;
        }
        (caller.path(how.name.index).ok()?.strip_prefix("/dev/pts").ok()?.to_str()?.parse().ok()?, how.flags)
    };
    let is_master = |fdinfo: &Path| pty_of_master(fdinfo) == Some(index);
    let listed: Vec<_> = inspecting(|| run.tree.descriptors("fdinfo").map(|entry| entry.path()).collect());
    let master = listed.into_iter().find(|fdinfo| is_master(fdinfo))?;
    let passed = OFlag::from_bits_truncate(flags & (libc::O_ACCMODE | libc::O_NONBLOCK));
    let slave = open(format!("/dev/pts/{index}").as_str(), passed | OFlag::O_NOCTTY | OFlag::O_CLOEXEC, Mode::empty());
    Some(slave.and_then(|slave| {
        // Had the master been closed meanwhile, its number could belong to another terminal by now.
        if is_master(&master) { caller.give(slave, flags) } else { Err(Errno::EIO) }
    }))
}

/// The kernel shows this line for masters alone.
fn pty_of_master(fdinfo: &Path) -> Option<u32> {
    inspecting(|| fs::read_to_string(fdinfo))
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix("tty-index:")?.trim().parse().ok())
}
