//! Waiting for a stream in a way that the command's end can interrupt.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    sync::atomic::{AtomicBool, Ordering},
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::eventfd::{EfdFlags, EventFd},
};

/// Tells the copying threads that the command is gone.
pub(super) struct Stop {
    event: EventFd,
    is_set: AtomicBool,
}

impl Stop {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { event: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?, is_set: AtomicBool::new(false) })
    }

    pub(super) fn set(&self) {
        if !self.is_set.swap(true, Ordering::SeqCst) {
            let _ = self.event.write(1);
        }
    }

    pub(super) fn is_set(&self) -> bool {
        self.is_set.load(Ordering::SeqCst)
    }

    /// Waits until `fd` is ready, or the time is up. False if the stop came first.
    pub(super) fn wait_for(&self, fd: impl AsFd, ready: PollFlags, limit: PollTimeout) -> bool {
        let mut waits = [PollFd::new(fd.as_fd(), ready), PollFd::new(self.event.as_fd(), PollFlags::POLLIN)];
        while poll(&mut waits, limit) == Err(Errno::EINTR) {}
        !self.is_set()
    }
}

/// Only for descriptors of Palisade's own: the flag is shared with every copy.
pub(super) fn nonblocking(fd: impl Into<OwnedFd>) -> io::Result<OwnedFd> {
    let fd = fd.into();
    fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(fd)
}
