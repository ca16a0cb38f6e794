//! Hands the proxy each TCP connection that would leave the run. The proxy decides; nothing is decided here.

use crate::policy::hosts::{Destination, Host, HostRule};
use std::{
    collections::HashMap,
    net::{SocketAddr, SocketAddrV4},
    os::fd::{AsFd, AsRawFd, OwnedFd},
    sync::{Arc, Weak},
    time::Duration,
};

use nix::{
    Result,
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        socket::{Shutdown, SockaddrStorage, getpeername, getsockname, getsockopt, setsockopt, shutdown, sockopt},
        time::TimeValLike,
    },
};
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender};

use super::{
    caller::{Answer, Caller},
    listeners::{Address, destination, encode, ip_address, listed_listener, tcp_listener},
    search,
};
use crate::{
    sandbox::trace::{Target, Trace},
    sys,
    sys::notify::Listener,
};

/// Further queries are lost, as datagrams are, and the resolver asks again.
const MOST_WAITING_QUERIES: usize = 4096;

/// The broker's end of the way to the proxy.
pub(crate) struct Redirector {
    /// The loopback addresses that lead to the proxy too. `None` if only name lookups are redirected.
    local: Option<Vec<SocketAddr>>,
    /// These lead to the proxy too, where the run has no server of its own.
    pub ranges: Vec<HostRule>,
    /// The host's ports that a listener in the run's own network relays. It accepts even if the service is down.
    pub relayed: Vec<SocketAddr>,
    pub(super) nameservers: Vec<SocketAddr>,
    connections: UnboundedSender<Caught>,
    pub(super) queries: Sender<Query>,
}

/// The proxy's end.
pub(crate) struct Redirected {
    pub connections: UnboundedReceiver<Caught>,
    pub queries: Receiver<Query>,
    /// For the queries that need no broker to arrive.
    pub more_queries: Sender<Query>,
}

/// A datagram for a name server.
pub(crate) struct Query {
    pub message: Vec<u8>,
    pub reply: Reply,
}

type Reply = Box<dyn FnOnce(&[u8]) + Send>;

impl Redirector {
    pub(crate) fn new(local: Option<Vec<SocketAddr>>, nameservers: Vec<SocketAddr>) -> (Self, Redirected) {
        let (connections, queries) = (mpsc::unbounded_channel(), mpsc::channel(MOST_WAITING_QUERIES));
        (
            Self {
                local,
                ranges: Vec::new(),
                relayed: Vec::new(),
                nameservers,
                connections: connections.0,
                queries: queries.0.clone(),
            },
            Redirected { connections: connections.1, queries: queries.1, more_queries: queries.0 },
        )
    }

    pub(super) fn takes(&self, address: SocketAddr, has_own_server: &dyn Fn() -> bool) -> bool {
        let Some(local) = &self.local else { return false };
        let to = Destination { host: Host::Address(address.ip()), port: address.port() };
        !address.ip().is_loopback()
            || local.contains(&address)
            || (self.ranges.iter().any(|rule| rule.covers(&to)) && !has_own_server())
    }
}

/// The sockets that the proxy has, by inode.
#[derive(Default)]
pub(super) struct Underway {
    sockets: HashMap<u64, (Weak<OwnedFd>, Weak<SocketAddr>)>,
    count_after_pruning: usize,
}

/// For as long as this is kept, `getpeername` gives the address that the command asked for.
pub(crate) type Peer = Option<Arc<SocketAddr>>;

impl Underway {
    /// With namespaces, the socket is borrowed from the command. `None` leaves the call to the kernel.
    pub(super) fn borrow(
        &mut self,
        caller: &Caller,
        redirector: Option<&Redirector>,
        trace: &Trace,
    ) -> Option<Result<Answer>> {
        let redirector = redirector.filter(|_| caller.call == libc::SYS_connect)?;
        let raw = caller.address().ok()?;
        let Address::Ip(address) = Address::parse(&raw) else { return None };
        let (to, fd) = (destination(address), caller.int(0));
        // The proxy lets the call succeed only once a server has answered.
        let seems_down = redirector.relayed.contains(&to) && tcp_listener(to) == Ok(None);
        let is_taken = seems_down || redirector.takes(to, &|| listed_listener(&caller.in_proc("net"), to).is_some());
        if !is_taken || !caller.is_tcp(fd) {
            return None;
        }
        let inode = caller.socket_inode(fd)?;
        if self.is_connecting(inode) {
            return Some(Err(Errno::EALREADY));
        }
        let socket = match caller.duplicate(fd) {
            Ok(socket) => socket,
            Err(_) if seems_down => return Some(Err(Errno::ECONNREFUSED)),
            Err(errno) => {
                let cause =
                    format!("{to} without the proxy variables, since pidfd_getfd fails here ({})", errno.desc());
                caller.report(trace, "connect", Target::Other(cause));
                return Some(Err(Errno::ENETUNREACH));
            }
        };
        if getpeername::<SockaddrStorage>(socket.as_raw_fd()).is_ok() {
            return Some(Err(Errno::EISCONN));
        }
        Some(Ok(self.hand_over(redirector, caller, (inode, Arc::new(socket)), address, None)))
    }

    pub(super) fn hand_over(
        &mut self,
        redirector: &Redirector,
        caller: &Caller,
        (inode, socket): (u64, Arc<OwnedFd>),
        address: SocketAddr,
        on_refusal: Option<Box<dyn FnOnce() + Send + Sync>>,
    ) -> Answer {
        if search::is_due(self.sockets.len(), self.count_after_pruning) {
            self.sockets.retain(|_, (socket, peer)| socket.strong_count() + peer.strong_count() > 0);
            self.count_after_pruning = self.sockets.len();
        }
        let peer = Arc::new(address);
        self.sockets.insert(inode, (Arc::downgrade(&socket), Arc::downgrade(&peer)));
        let call = Some((Arc::clone(&caller.listener), caller.id));
        // If the proxy has gone, this drops it, which answers the call.
        let _ = redirector.connections.send(Caught {
            to: destination(address),
            peer: Some(peer),
            socket,
            call,
            on_refusal,
        });
        Answer::Later
    }

    pub(super) fn is_connecting(&self, inode: u64) -> bool {
        self.sockets.get(&inode).and_then(|(socket, _)| socket.upgrade()).is_some_and(|socket| is_connecting(&socket))
    }

    /// Answers `getpeername`: some clients make their next connection to what it gives.
    pub(super) fn name_peer(&self, caller: &Caller) -> Option<Result<Answer>> {
        if caller.call != libc::SYS_getpeername || self.sockets.is_empty() {
            return None;
        }
        let inode = caller.socket_inode(caller.int(0)).filter(|inode| !self.is_connecting(*inode))?;
        let peer = *self.sockets.get(&inode)?.1.upgrade()?;
        let written = caller.write_address(caller.arguments[1], caller.arguments[2], &encode(peer, peer.is_ipv6()));
        Some(written.map(|()| Answer::Return(0)))
    }
}

fn is_connecting(socket: &OwnedFd) -> bool {
    let is_writable = poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) != Ok(0);
    !is_writable && getpeername::<SockaddrStorage>(socket.as_raw_fd()).is_err()
}

/// A `connect` that waits for the proxy. Dropping it refuses the connection.
pub(crate) struct Caught {
    /// Where the command wants to go.
    pub to: SocketAddr,
    peer: Peer,
    socket: Arc<OwnedFd>,
    /// Until it is answered.
    call: Option<(Arc<Listener>, u64)>,
    /// Lets the command use the socket again.
    on_refusal: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl Caught {
    /// How long the caller means to wait in the call.
    pub(crate) fn deadline(&self) -> Duration {
        if self.flags().contains(OFlag::O_NONBLOCK) {
            return Duration::ZERO;
        }
        match getsockopt(&self.socket, sockopt::SendTimeout).map(|limit| limit.num_microseconds()) {
            Ok(limit @ 1..) => Duration::from_micros(limit as u64),
            _ => Duration::MAX,
        }
    }

    /// Starts to connect the socket to an address of Palisade's, without waiting.
    pub(crate) fn aim_at(&self, address: SocketAddrV4) -> Result<()> {
        let is_ipv6 = getsockname::<SockaddrStorage>(self.socket.as_raw_fd())?.as_sockaddr_in6().is_some();
        if is_ipv6 && getsockopt(&self.socket, sockopt::Ipv6V6Only)? {
            setsockopt(&self.socket, sockopt::Ipv6V6Only, &false)?;
        }
        // That address drops whatever has less than the highest TTL.
        if getsockopt(&self.socket, sockopt::Ipv4Ttl)? == 255 {
            setsockopt(&self.socket, sockopt::Ipv4Ttl, &254)?;
        }
        let flags = self.flags();
        fcntl(&self.socket, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        let started = sys::net::connect(&self.socket, &encode(address.into(), is_ipv6));
        fcntl(&self.socket, FcntlArg::F_SETFL(flags))?;
        if started == Err(Errno::EINPROGRESS) { Ok(()) } else { started }
    }

    pub(crate) fn is_connecting(&self) -> bool {
        is_connecting(&self.socket)
    }

    pub(crate) fn source(&self) -> Option<SocketAddr> {
        ip_address(&getsockname(self.socket.as_raw_fd()).ok()?).map(destination)
    }

    pub(crate) fn real_peer(&self) -> Option<SocketAddr> {
        ip_address(&getpeername(self.socket.as_raw_fd()).ok()?).map(destination)
    }

    /// Ends the call, while the connection is still being made.
    pub(crate) fn let_go_on(&mut self) {
        self.answer(Err(Errno::EINPROGRESS));
    }

    /// Ends the call, now that the socket is connected.
    pub(crate) fn succeed(mut self) -> Peer {
        self.on_refusal = None;
        self.answer(if self.deadline().is_zero() { Err(Errno::EINPROGRESS) } else { Ok(0) });
        self.peer.take()
    }

    /// Fails the call, if it still waits.
    pub(crate) fn refuse(&mut self, errno: Errno) {
        self.peer = None;
        if let Some(on_refusal) = self.on_refusal.take() {
            on_refusal();
        }
        self.answer(Err(errno));
    }

    fn answer(&mut self, result: Result<i64>) {
        if let Some((listener, id)) = self.call.take() {
            listener.answer(id, result);
        }
    }

    fn flags(&self) -> OFlag {
        OFlag::from_bits_retain(fcntl(&self.socket, FcntlArg::F_GETFL).unwrap_or_default())
    }
}

impl Drop for Caught {
    fn drop(&mut self) {
        if self.is_connecting() {
            // Left alone, it would try again at a port that may be someone else's by then.
            let _ = shutdown(self.socket.as_raw_fd(), Shutdown::Both);
        }
        self.refuse(Errno::ECONNREFUSED);
    }
}
