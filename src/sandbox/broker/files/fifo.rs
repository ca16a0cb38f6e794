//! Opens a FIFO as the kernel would, but gives up when the command does: a blocking `open` could not.

use std::{
    os::fd::{AsFd, OwnedFd},
    time::Duration,
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, open, tee},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::stat::Mode,
};

use crate::sandbox::broker::caller::through_proc;

const PAUSE: Duration = Duration::from_millis(1);

/// Waits for the other end for as long as `is_wanted`.
pub(super) fn open_waiting(fifo: &OwnedFd, flags: OFlag, is_wanted: impl Fn() -> bool) -> nix::Result<OwnedFd> {
    let attempt = || open(&through_proc(fifo), flags | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC, Mode::empty());
    let mut opened = attempt();
    loop {
        match &opened {
            Err(Errno::ENXIO) => {}
            Ok(reader) if flags & OFlag::O_ACCMODE == OFlag::O_RDONLY && !has_had_a_writer(reader)? => {}
            _ => break,
        }
        if !is_wanted() {
            return Err(Errno::EINTR);
        }
        std::thread::sleep(PAUSE);
        if opened.is_err() {
            opened = attempt();
        }
    }
    let opened = opened?;
    fcntl(&opened, FcntlArg::F_SETFL(flags))?;
    Ok(opened)
}

fn has_had_a_writer(reader: &OwnedFd) -> nix::Result<bool> {
    if poll(&mut [PollFd::new(reader.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO)? > 0 {
        return Ok(true);
    }
    // One that is there and silent shows only in that a read would wait. This read takes nothing out.
    let (_unread, sink) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
    Ok(tee(reader, sink, 1, SpliceFFlags::SPLICE_F_NONBLOCK) != Ok(0))
}
