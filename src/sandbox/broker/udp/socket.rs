//! One of the command's UDP sockets, and the twins that send for it.
//!
//! The command cannot set `SO_REUSEADDR` or `SO_REUSEPORT` on it. So the kernel binds it only where nobody else is,
//! and lets nobody else in afterwards. A twin holds one exact address, out of the command's reach.

use std::{
    collections::HashMap,
    ffi::OsString,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    os::fd::{AsFd, AsRawFd},
    path::PathBuf,
};

use nix::{
    Result,
    errno::Errno,
    sys::{
        socket::{Shutdown, getsockopt, setsockopt, shutdown, sockopt},
        stat::fstat,
    },
};

use super::message::Message;
use crate::{
    sandbox::broker::listeners::{Address, LOOPBACK_INDEX, destination, encode},
    sys,
};

/// A socket that is connected to this port gets none of the datagrams for its own: nobody sends from there.
const SILENT_PORT: u16 = 1;
const BIND_ATTEMPTS: usize = 16;

pub(super) struct Socket {
    pub fd: UdpSocket,
    pub inode: u64,
    /// Where the command has it, in `/proc`.
    pub place: PathBuf,
    /// Set once the broker has bound it.
    pub port: Option<u16>,
    pub is_ipv6: bool,
    /// Whether it has sent to a name server.
    pub has_asked: bool,
    /// By the address that they send from, each with its inode.
    twins: HashMap<IpAddr, (UdpSocket, u64)>,
}

impl Socket {
    pub(super) fn new(family: i32, kind: i32) -> Result<Self> {
        let fd = on_loopback(family, kind)?;
        // The kernel complains that the socket is not connected, and shuts it down all the same.
        match shutdown(fd.as_raw_fd(), Shutdown::Write) {
            Ok(()) | Err(Errno::ENOTCONN) => {}
            Err(errno) => return Err(errno),
        }
        // Unlike the pin, this outlasts a disconnect that slips past the broker.
        sys::net::receive_only_from(&fd, LOOPBACK_INDEX)?;
        let inode = fstat(&fd)?.st_ino;
        let is_ipv6 = family == libc::AF_INET6;
        Ok(Self { fd, inode, place: PathBuf::new(), port: None, is_ipv6, has_asked: false, twins: HashMap::new() })
    }

    /// An address that the command gave for this socket.
    pub(super) fn parse(&self, raw: &[u8]) -> Result<SocketAddr> {
        match Address::parse(raw) {
            Address::Ip(address) if self.is_ipv6 || address.is_ipv4() => Ok(address),
            _ if raw.len() < size_of::<libc::sockaddr_in>() => Err(Errno::EINVAL),
            _ => Err(Errno::EAFNOSUPPORT),
        }
    }

    pub(super) fn local(&self) -> Result<SocketAddr> {
        let local = self.fd.local_addr().map_err(|_| Errno::EINVAL)?;
        Ok(SocketAddr::new(local.ip().to_canonical(), local.port()))
    }

    pub(super) fn peer(&self) -> Option<SocketAddr> {
        self.fd.peer_addr().ok()
    }

    /// Whether the socket's binding takes in `address`.
    pub(super) fn covers(&self, address: SocketAddr) -> bool {
        let Ok(local) = self.local() else { return false };
        let covers_ip = match local.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.is_ipv4(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => {
                address.is_ipv6() || getsockopt(&self.fd, sockopt::Ipv6V6Only) == Ok(false)
            }
            ip => ip == address.ip(),
        };
        covers_ip && local.port() == address.port()
    }

    /// Returns the port. It is always bound by number, since a disconnect gives up a port that the kernel chose.
    pub(super) fn bind(&mut self, mut address: SocketAddr) -> Result<u16> {
        if self.port.is_some() {
            return Err(Errno::EINVAL);
        }
        // A send that the kernel refused may have left such a port behind.
        self.disconnect()?;
        let is_any_port = address.port() == 0;
        for _ in 0..if is_any_port { BIND_ATTEMPTS } else { 1 } {
            if is_any_port {
                address.set_port(self.free_port(address.ip())?);
            }
            match sys::net::bind(&self.fd, &encode(address, self.is_ipv6)) {
                Ok(()) => {
                    self.port = Some(address.port());
                    return Ok(address.port());
                }
                Err(Errno::EADDRINUSE) => {}
                Err(errno) => return Err(errno),
            }
        }
        Err(Errno::EADDRINUSE)
    }

    pub(super) fn bind_anywhere(&mut self) -> Result<u16> {
        let ip: IpAddr = if self.is_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
        self.bind(SocketAddr::new(ip, 0))
    }

    fn free_port(&self, ip: IpAddr) -> Result<u16> {
        let probe = on_loopback(family(self.is_ipv6), libc::SOCK_DGRAM)?;
        sys::net::bind(&probe, &encode(SocketAddr::new(ip, 0), self.is_ipv6))?;
        Ok(probe.local_addr().map_err(|_| Errno::EINVAL)?.port())
    }

    pub(super) fn connect(&self, raw: &[u8]) -> Result<()> {
        sys::net::connect(&self.fd, raw)
    }

    pub(super) fn disconnect(&self) -> Result<()> {
        self.connect(&[0; size_of::<libc::sockaddr>()])?;
        // That has undone the pin.
        pin(&self.fd)
    }

    /// A send reports that an earlier one found nobody.
    pub(super) fn take_error(&self) -> Result<()> {
        match getsockopt(&self.fd, sockopt::SocketError)? {
            0 => Ok(()),
            errno => Err(Errno::from_raw(errno)),
        }
    }

    /// The address from which the kernel would send to `target`, unless the message names one.
    pub(super) fn source_for(&self, target: SocketAddr, named: Option<IpAddr>) -> Result<SocketAddr> {
        let mut source = self.local()?;
        if let Some(ip) = named {
            source.set_ip(ip);
        } else if source.ip().is_unspecified() && target.is_ipv4() {
            source.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let source = destination(source);
        if source.ip().is_loopback() && source.is_ipv4() == target.is_ipv4() && self.covers(source) {
            Ok(source)
        } else {
            Err(Errno::ENETUNREACH)
        }
    }

    pub(super) fn has_twin(&self, source: SocketAddr) -> bool {
        self.twins.contains_key(&source.ip())
    }

    pub(super) fn is_or_has_twin(&self, inode: u64) -> bool {
        self.inode == inode || self.twins.values().any(|(_, twin)| *twin == inode)
    }

    pub(super) fn add_twin(&mut self, source: SocketAddr) -> Result<()> {
        let twin = on_loopback(family(source.is_ipv6()), libc::SOCK_DGRAM | libc::SOCK_NONBLOCK)?;
        setsockopt(&twin, sockopt::ReuseAddr, &true)?;
        setsockopt(&self.fd, sockopt::ReuseAddr, &true)?;
        let bound = bind_deaf(&twin, source);
        setsockopt(&self.fd, sockopt::ReuseAddr, &false)?;
        setsockopt(&twin, sockopt::ReuseAddr, &false)?;
        bound?;
        let inode = fstat(&twin)?.st_ino;
        self.twins.insert(source.ip(), (twin, inode));
        Ok(())
    }

    pub(super) fn send(&self, source: SocketAddr, target: SocketAddr, message: &Message) -> Result<usize> {
        let (twin, _) = self.twins.get(&source.ip()).ok_or(Errno::EPIPE)?;
        sys::net::send(twin, &encode(target, target.is_ipv6()), &message.data, &message.control)
    }
}

/// Holds `address` and receives nothing there. Fails if anyone else has it.
pub(super) fn reserve(address: SocketAddr) -> Result<UdpSocket> {
    let socket = on_loopback(family(address.is_ipv6()), libc::SOCK_DGRAM)?;
    bind_deaf(&socket, address)?;
    Ok(socket)
}

fn bind_deaf(socket: &UdpSocket, address: SocketAddr) -> Result<()> {
    sys::net::bind(socket, &encode(address, address.is_ipv6()))?;
    sys::net::connect(socket, &encode(SocketAddr::new(address.ip(), SILENT_PORT), address.is_ipv6()))
}

fn on_loopback(family: i32, kind: i32) -> Result<UdpSocket> {
    let socket = sys::net::socket(family, kind, libc::IPPROTO_UDP)?;
    pin(&socket)?;
    Ok(socket.into())
}

fn pin(socket: &impl AsFd) -> Result<()> {
    setsockopt(socket, sockopt::BindToDevice, &OsString::from("lo"))
}

fn family(is_ipv6: bool) -> i32 {
    if is_ipv6 { libc::AF_INET6 } else { libc::AF_INET }
}
