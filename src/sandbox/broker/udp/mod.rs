//! Lets the run's UDP sockets talk to each other, and to nobody else.
//!
//! The command gets a socket that is pinned to `lo` and shut down for writing, which nothing undoes. So the kernel
//! refuses every send, and a call that slips past the broker can only fail. The broker sends in its place, from a
//! twin with the same address, and only to an address that another socket of its own holds at that moment.

mod lookups;
mod message;
mod numbers;
mod socket;

use std::{
    collections::HashMap,
    net::{SocketAddr, UdpSocket},
};

use lookups::Lookups;
use message::Message;
use nix::{Result, errno::Errno};
use numbers::Numbers;
use socket::{Socket, reserve};

use super::{
    caller::{Answer, Caller},
    listeners::{Address, destination, encode, udp_sockets_around},
    search::{self, Search},
    supervised::Supervised,
};
use crate::sandbox::plan::syscalls::SOCKET_KIND;

#[derive(Default)]
pub(super) struct Udp {
    /// By inode.
    held: HashMap<u64, Socket>,
    held_after_pruning: usize,
    /// The inodes of the held sockets on each port.
    ports: HashMap<u16, Vec<u64>>,
    numbers: Numbers,
    lookups: Lookups,
}

impl Udp {
    /// `None` unless the call is about a UDP socket.
    pub(super) fn handle(&mut self, caller: &Caller, run: &Supervised) -> Option<Result<Answer>> {
        let act = match caller.call {
            libc::SYS_socket if asks_for_udp(caller) => return Some(self.create(caller, run).map(Answer::Return)),
            _ if self.held.is_empty() => return None,
            libc::SYS_recvfrom | libc::SYS_recvmsg => {
                let socket = self.held.get(&caller.socket_inode(caller.int(0))?)?;
                return Some(self.lookups.receive(socket, caller));
            }
            libc::SYS_bind => Self::bind,
            libc::SYS_connect => Self::connect,
            libc::SYS_write | libc::SYS_writev | libc::SYS_sendto | libc::SYS_sendmsg => Self::send_one,
            libc::SYS_sendmmsg => Self::send_many,
            _ => return None,
        };
        let inode = caller.socket_inode(caller.int(0))?;
        if !self.held.contains_key(&inode) {
            return None;
        }
        Some(act(self, inode, caller, run).map(Answer::Return))
    }

    fn socket(&mut self, inode: u64) -> Result<&mut Socket> {
        self.held.get_mut(&inode).ok_or(Errno::EBADF)
    }

    fn create(&mut self, caller: &Caller, run: &Supervised) -> Result<i64> {
        if search::is_due(self.held.len(), self.held_after_pruning) {
            self.release_closed(self.held.keys().copied().collect(), run);
            self.held_after_pruning = self.held.len();
        }
        let mut socket = Socket::new(caller.int(0), caller.int(1))?;
        let fd = self.numbers.give(&socket.fd, caller)?;
        socket.place = caller.descriptor(fd as i32);
        self.held.insert(socket.inode, socket);
        Ok(fd)
    }

    fn on_port(&self, port: u16) -> Vec<u64> {
        self.ports.get(&port).cloned().unwrap_or_default()
    }

    /// Our duplicate of a socket that the command has closed keeps its port taken.
    fn release_closed(&mut self, inodes: Vec<u64>, run: &Supervised) {
        let mut search = Search::new(&run.tree);
        for inode in inodes {
            if self.socket(inode).is_ok_and(|socket| !search.is_open(inode, &mut socket.place)) {
                self.release(inode);
            }
        }
    }

    fn release(&mut self, inode: u64) {
        if let Some(Socket { port: Some(port), .. }) = self.held.remove(&inode) {
            self.ports.entry(port).or_default().retain(|other| *other != inode);
        }
    }

    fn bind(&mut self, inode: u64, caller: &Caller, run: &Supervised) -> Result<i64> {
        let address = self.socket(inode)?.parse(&caller.address()?)?;
        if !destination(address).ip().is_loopback() {
            return Err(Errno::EADDRNOTAVAIL);
        }
        let mut bound = self.socket(inode)?.bind(address);
        if bound == Err(Errno::EADDRINUSE) {
            self.release_closed(self.on_port(address.port()), run);
            bound = self.socket(inode)?.bind(address);
        }
        self.ports.entry(bound?).or_default().push(inode);
        Ok(0)
    }

    /// Gives the socket a port, as the kernel does at the first `connect` or send.
    fn ensure_bound(&mut self, inode: u64) -> Result<()> {
        let socket = self.socket(inode)?;
        if socket.port.is_none() {
            let port = socket.bind_anywhere()?;
            self.ports.entry(port).or_default().push(inode);
        }
        Ok(())
    }

    /// Connecting sends nothing, so any loopback address will do: each datagram is judged when it is sent.
    fn connect(&mut self, inode: u64, caller: &Caller, run: &Supervised) -> Result<i64> {
        let mut raw = caller.address()?;
        if raw.starts_with(&(libc::AF_UNSPEC as u16).to_ne_bytes()) {
            return self.socket(inode)?.disconnect().map(|()| 0);
        }
        let Address::Ip(peer) = Address::parse(&raw) else { return Err(Errno::EAFNOSUPPORT) };
        if let Some(deputy) = self.lookups.deputy_for(destination(peer), run)? {
            raw = encode(deputy, self.socket(inode)?.is_ipv6);
        } else if !destination(peer).ip().is_loopback() {
            run.saw_udp(caller);
            return Err(Errno::ENETUNREACH);
        }
        self.ensure_bound(inode)?;
        self.socket(inode)?.connect(&raw).map(|()| 0)
    }

    fn send_one(&mut self, inode: u64, caller: &Caller, run: &Supervised) -> Result<i64> {
        self.send(inode, &Message::of(caller)?, caller, run).map(|length| length as i64)
    }

    fn send_many(&mut self, inode: u64, caller: &Caller, run: &Supervised) -> Result<i64> {
        let count = (caller.int(2) as u32).min(libc::UIO_MAXIOV as u32);
        for index in 0..count {
            let sent = Message::in_batch(caller, index).and_then(|message| self.send(inode, &message, caller, run));
            if let Err(errno) = sent.and_then(|length| message::report_length(caller, index, length)) {
                return if index == 0 { Err(errno) } else { Ok(index.into()) };
            }
        }
        Ok(count.into())
    }

    fn send(&mut self, inode: u64, message: &Message, caller: &Caller, run: &Supervised) -> Result<usize> {
        let socket = self.socket(inode)?;
        let peer = socket.peer();
        let target = match &message.address {
            Some(raw) => destination(socket.parse(raw)?),
            None => destination(peer.ok_or(Errno::EDESTADDRREQ)?),
        };
        if target.port() == 0 {
            return Err(Errno::EINVAL);
        }
        if let Some(deputy) = self.lookups.deputy_for(target, run)? {
            self.ensure_bound(inode)?;
            let socket = self.held.get_mut(&inode).ok_or(Errno::EBADF)?;
            return self.lookups.ask(deputy, socket, message, run).map(|()| message.data.len());
        }
        if !target.ip().is_loopback() {
            run.saw_datagram(caller, target);
            return Err(Errno::ENETUNREACH);
        }
        self.socket(inode)?.take_error()?;
        self.ensure_bound(inode)?;
        let source = self.socket(inode)?.source_for(target, message.source)?;
        self.ensure_twin(inode, source)?;
        if peer.is_some() {
            // Only a connected socket learns that its peer has gone.
            self.release_closed(self.on_port(target.port()), run);
        }
        let holding = self.hold(target);
        if let Err(Errno::EPERM) = holding {
            run.saw_datagram(caller, target);
        }
        let _reservation = holding?;
        self.socket(inode)?.send(source, target, message)
    }

    /// Makes sure that the host cannot have `target` during a send. If none of the run's sockets is there, the result
    /// stands in until it is dropped, and the kernel answers that nobody listens.
    fn hold(&mut self, target: SocketAddr) -> Result<Option<UdpSocket>> {
        for inode in self.on_port(target.port()) {
            let receiver = self.socket(inode)?;
            if receiver.has_twin(target) || receiver.covers(target) {
                return self.ensure_twin(inode, target).map(|()| None);
            }
        }
        match reserve(target) {
            // As from a firewall, which programs know how to put up with.
            Err(Errno::EADDRINUSE | Errno::EACCES) => Err(Errno::EPERM),
            reserved => reserved.map(Some),
        }
    }

    /// While a twin is being bound, the port is open to sharing. If the host got in, the socket is given up.
    fn ensure_twin(&mut self, inode: u64, source: SocketAddr) -> Result<()> {
        let socket = self.socket(inode)?;
        if socket.has_twin(source) {
            return Ok(());
        }
        let local = socket.local()?;
        let added = socket.add_twin(source);
        let (found, own) = (udp_sockets_around(local), self.on_port(local.port()));
        let is_own = |other: &u64| own.iter().any(|inode| self.held[inode].is_or_has_twin(*other));
        if !found.contains(&inode) || !found.iter().all(is_own) {
            self.release(inode);
            return Err(Errno::EADDRINUSE);
        }
        added
    }
}

/// What a `sendto` sends, or the first message of a `sendmmsg`.
pub(super) fn first_datagram(caller: &Caller) -> Result<Vec<u8>> {
    let message = if caller.call == libc::SYS_sendmmsg { Message::in_batch(caller, 0) } else { Message::of(caller) };
    message.map(|message| message.data)
}

fn asks_for_udp(caller: &Caller) -> bool {
    matches!(caller.int(0), libc::AF_INET | libc::AF_INET6)
        && caller.int(1) & SOCKET_KIND == libc::SOCK_DGRAM
        && matches!(caller.int(2), 0 | libc::IPPROTO_UDP)
}
