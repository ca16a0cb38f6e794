//! Passes the datagrams for the host's name servers to the proxy, and its replies back as if they were theirs.

use std::{
    mem::offset_of,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    os::fd::AsRawFd,
    sync::Arc,
};

use libc::{iovec, msghdr};
use nix::{
    Result,
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
    sys::socket::{MsgFlags, SockaddrStorage, recv, recvmsg},
};

use super::{
    message::{Message, read, word},
    socket::{Socket, reserve},
};
use crate::sandbox::broker::{
    caller::{Answer, Caller},
    listeners::{destination, encode, ip_address},
    redirect::Query,
    supervised::Supervised,
};

/// No reply of the proxy's is longer.
const LONGEST_REPLY: usize = 512;

/// Sends one name server's replies, from loopback. It receives nothing, so nobody else can ask it.
struct Deputy {
    nameserver: SocketAddr,
    address: SocketAddr,
    socket: Arc<UdpSocket>,
}

#[derive(Default)]
pub(super) struct Lookups(Vec<Deputy>);

impl Lookups {
    /// The address that a socket is connected to in place of `peer`, if that is a name server.
    pub(super) fn deputy_for(&mut self, peer: SocketAddr, run: &Supervised) -> Result<Option<SocketAddr>> {
        if let Some(deputy) = self.0.iter().find(|deputy| [deputy.nameserver, deputy.address].contains(&peer)) {
            return Ok(Some(deputy.address));
        }
        if !run.is_nameserver(peer) {
            return Ok(None);
        }
        let ip: IpAddr = if peer.is_ipv6() { Ipv6Addr::LOCALHOST.into() } else { Ipv4Addr::LOCALHOST.into() };
        let socket = reserve(SocketAddr::new(ip, 0))?;
        let address = socket.local_addr().map_err(|_| Errno::EINVAL)?;
        self.0.push(Deputy { nameserver: peer, address, socket: Arc::new(socket) });
        Ok(Some(address))
    }

    pub(super) fn ask(
        &self,
        deputy: SocketAddr,
        socket: &mut Socket,
        message: &Message,
        run: &Supervised,
    ) -> Result<()> {
        let (Some(deputy), Some(redirector)) = (self.at(deputy), &run.redirector) else {
            return Err(Errno::ENETUNREACH);
        };
        let (sender, asker) = (Arc::clone(&deputy.socket), socket.source_for(deputy.address, None)?);
        // Until the reply is sent, this keeps the port from becoming someone else's.
        let port = socket.fd.try_clone().map_err(|_| Errno::ENOBUFS)?;
        socket.has_asked = true;
        let reply = Box::new(move |reply: &[u8]| {
            let _ = sender.send_to(reply, asker);
            drop(port);
        });
        let _ = redirector.queries.try_send(Query { message: message.data.clone(), reply });
        Ok(())
    }

    /// Performs a `recvfrom` or `recvmsg` of a reply, since resolvers drop one that comes from another address.
    pub(super) fn receive(&self, socket: &Socket, caller: &Caller) -> Result<Answer> {
        let is_recvmsg = caller.call == libc::SYS_recvmsg;
        let flags = MsgFlags::from_bits_retain(caller.int(if is_recvmsg { 2 } else { 3 }));
        if !socket.has_asked || flags.contains(MsgFlags::MSG_ERRQUEUE) {
            return Ok(Answer::Resume);
        }
        let waits =
            !flags.contains(MsgFlags::MSG_DONTWAIT) && fcntl(&socket.fd, FcntlArg::F_GETFL)? & libc::O_NONBLOCK == 0;
        let fd = socket.fd.as_raw_fd();
        let sender = match recvmsg::<SockaddrStorage>(fd, &mut [], None, MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT) {
            Err(Errno::EAGAIN) if waits => None,
            next => next?.address.as_ref().and_then(ip_address),
        };
        let Some(deputy) = sender.and_then(|sender| self.at(destination(sender))) else { return Ok(Answer::Resume) };
        let mut reply = [0; LONGEST_REPLY];
        let length = recv(fd, &mut reply, flags & MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT)?;
        let source = encode(deputy.nameserver, socket.is_ipv6);
        let deliver = if is_recvmsg { deliver_to_recvmsg } else { deliver_to_recvfrom };
        let delivered = deliver(caller, &reply[..length], &source)?;
        Ok(Answer::Return(if flags.contains(MsgFlags::MSG_TRUNC) { length } else { delivered } as i64))
    }

    fn at(&self, address: SocketAddr) -> Option<&Deputy> {
        self.0.iter().find(|deputy| deputy.address == address)
    }
}

fn deliver_to_recvfrom(caller: &Caller, reply: &[u8], source: &[u8]) -> Result<usize> {
    let [_, buffer, room, _, address, address_length] = caller.arguments;
    caller.write_address(address, address_length, source)?;
    let part = &reply[..reply.len().min(room as usize)];
    caller.write(buffer, part).map(|()| part.len())
}

fn deliver_to_recvmsg(caller: &Caller, reply: &[u8], source: &[u8]) -> Result<usize> {
    let header = read(caller, caller.arguments[1], size_of::<msghdr>())?;
    let field = |offset: usize| caller.arguments[1] + offset as u64;
    caller.write_address(
        word(&header, offset_of!(msghdr, msg_name))?,
        field(offset_of!(msghdr, msg_namelen)),
        source,
    )?;
    let count = word(&header, offset_of!(msghdr, msg_iovlen))?.min(libc::UIO_MAXIOV as u64) as usize;
    let parts = read(caller, word(&header, offset_of!(msghdr, msg_iov))?, count * size_of::<iovec>())?;
    let mut rest = reply;
    for part in parts.chunks(size_of::<iovec>()) {
        let (here, later) = rest.split_at(rest.len().min(word(part, offset_of!(iovec, iov_len))? as usize));
        caller.write(word(part, offset_of!(iovec, iov_base))?, here)?;
        rest = later;
    }
    let flags = if rest.is_empty() { 0 } else { libc::MSG_TRUNC };
    caller.write(field(offset_of!(msghdr, msg_controllen)), &0_usize.to_ne_bytes())?;
    caller.write(field(offset_of!(msghdr, msg_flags)), &flags.to_ne_bytes())?;
    Ok(reply.len() - rest.len())
}
