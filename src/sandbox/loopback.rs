//! Makes sockets on the run's loopback, for Palisade's own use.

use std::{
    os::fd::{AsFd, OwnedFd},
    sync::{Mutex, PoisonError},
};

use nix::{Result, errno::Errno};

use crate::sys::{self, channel};

#[derive(Default)]
pub(crate) enum Loopback {
    /// The run shares ours.
    #[default]
    Shared,
    /// It has its own, which no thread of ours may enter. The monitor answers on this channel.
    Private(Mutex<OwnedFd>),
}

impl Loopback {
    /// A TCP socket that does not block.
    pub(crate) fn socket(&self, family: i32) -> Result<OwnedFd> {
        let Self::Private(monitor) = self else { return make(family) };
        let monitor = monitor.lock().unwrap_or_else(PoisonError::into_inner);
        channel::send(monitor.as_fd(), [family, 0, 0, 0], &[])?;
        match channel::receive(monitor.as_fd(), 0)? {
            (_, [Some(socket), ..]) => Ok(socket),
            // The kernel drops a descriptor that there is no room for.
            ([0, ..], _) => Err(Errno::EMFILE),
            ([errno, ..], _) => Err(Errno::from_raw(errno)),
        }
    }

    /// The monitor's side of one request. It does not allocate.
    pub(crate) fn answer(palisade: impl AsFd) -> Result<()> {
        let ([family, ..], _) = channel::receive(palisade.as_fd(), 0)?;
        match make(family) {
            Ok(socket) => channel::send(palisade.as_fd(), [0; 4], &[socket.as_fd()]),
            Err(errno) => channel::send(palisade.as_fd(), [errno as i32, 0, 0, 0], &[]),
        }
    }
}

fn make(family: i32) -> Result<OwnedFd> {
    sys::net::socket(family, libc::SOCK_STREAM | libc::SOCK_NONBLOCK, 0)
}
