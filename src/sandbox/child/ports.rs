//! Opens the sockets at which Palisade serves the run, and sends them to it.

use std::{
    net::SocketAddr,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use nix::{
    Result,
    sys::socket::{SockaddrStorage, bind, setsockopt, sockopt},
};

use super::protocol::{Message, SetUp};
use crate::{
    sandbox::plan::is_shortage,
    sys::{fork::Forked, net},
};

pub(super) fn open(
    _: &Forked,
    addresses: &[SocketAddr],
    nameservers: &[SocketAddr],
    palisade: BorrowedFd<'_>,
) -> Result<()> {
    let send = |message: SetUp, opened: Result<OwnedFd>| match opened {
        // A host may lack IPv6; Palisade knows which sockets it cannot do without.
        Err(errno) if !is_shortage(errno) => Ok(()),
        opened => message.send(palisade, &[opened?.as_fd()]),
    };
    for (index, address) in addresses.iter().enumerate() {
        send(SetUp::Listening(index as i32), listen(*address))?;
    }
    for address in nameservers {
        send(SetUp::Nameserver, stand_in_for(*address))?;
    }
    Ok(())
}

fn listen(address: SocketAddr) -> Result<OwnedFd> {
    let socket = net::socket(net::family(address), libc::SOCK_STREAM, 0)?;
    bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
    net::listen(&socket, libc::SOMAXCONN).map(|()| socket)
}

/// Takes a name server's address, so that the command needs no other `resolv.conf` than the host's.
fn stand_in_for(nameserver: SocketAddr) -> Result<OwnedFd> {
    let socket = net::socket(net::family(nameserver), libc::SOCK_DGRAM | libc::SOCK_NONBLOCK, 0)?;
    if !nameserver.ip().is_loopback() {
        net::route_to_loopback(nameserver.ip())?;
        setsockopt(&socket, sockopt::IpFreebind, &true)?;
    }
    bind(socket.as_raw_fd(), &SockaddrStorage::from(nameserver)).map(|()| socket)
}
