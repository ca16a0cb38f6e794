//! Makes sockets on the run's loopback, for Palisade's own use.

use nix::sys::socket::{SockaddrStorage, bind, setsockopt, sockopt};
use std::{
    io,
    net::{SocketAddr, TcpListener},
    os::fd::{AsFd, AsRawFd, OwnedFd},
    sync::{Arc, Mutex, PoisonError, Weak},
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

/// Where Palisade itself listens for the run, beyond what was planned. The broker admits connections there.
#[derive(Clone, Default)]
pub(crate) struct OpenedPorts(Arc<Mutex<Vec<Weak<SocketAddr>>>>);

/// The port is the run's for as long as this is kept. Drop it before the listener.
pub(crate) type OpenedPort = Arc<SocketAddr>;

impl OpenedPorts {
    pub(crate) fn listen(&self, loopback: &Loopback, address: SocketAddr) -> io::Result<(OpenedPort, TcpListener)> {
        let socket = loopback.socket(sys::net::family(address))?;
        setsockopt(&socket, sockopt::ReuseAddr, &true)?;
        bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
        sys::net::listen(&socket, libc::SOMAXCONN)?;
        let listener = TcpListener::from(socket);
        let (port, mut all) = (Arc::new(listener.local_addr()?), self.0.lock().unwrap_or_else(PoisonError::into_inner));
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&port));
        Ok((port, listener))
    }

    pub(super) fn has(&self, is_it: impl Fn(SocketAddr) -> bool) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).any(|port| is_it(*port))
    }
}
