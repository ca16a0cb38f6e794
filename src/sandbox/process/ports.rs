//! The sockets through which one sandbox and the outside reach each other.

use crate::sandbox::loopback::OpenedPorts;
use std::{
    collections::BTreeSet,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket},
    os::fd::{AsRawFd, OwnedFd},
    sync::Arc,
};

use nix::{
    errno::Errno,
    sched::CloneFlags,
    sys::socket::{SockaddrStorage, bind, setsockopt, sockopt},
};
use tokio::net::TcpSocket;

use crate::{
    base::error::{Context, Result, bail},
    policy::{hosts::HostRule, names::Network},
    sandbox::{
        boundary::{Boundary, enforcement::Tier},
        broker::{Redirected, Redirector, Ways},
        child::protocol::channel,
        loopback::Loopback,
        plan::Plan,
        resolver::ResolverSettings,
    },
    sys,
};

#[derive(Default)]
pub(crate) struct Ports {
    pub proxy: Option<Entrance>,
    /// Where the command reaches each granted loopback port, when it has a loopback of its own.
    pub forwards: Vec<(TcpListener, SocketAddr)>,
    /// Where the host reaches the run's servers, in the same case.
    pub published: Vec<(TcpListener, u16)>,
    /// Where the command's queries arrive, in the same case.
    pub nameservers: Vec<UdpSocket>,
    pub redirected: Option<Redirected>,
    pub resolver: ResolverSettings,
    pub loopback: Arc<Loopback>,
    pub opened: OpenedPorts,
}

/// What is at the address in the proxy variables.
pub(crate) enum Entrance {
    Listening(TcpListener),
    /// On the host's loopback. It refuses every connection, and the broker hands over those of the run.
    Reserved(TcpSocket),
}

impl Entrance {
    pub(crate) fn address(&self) -> Option<SocketAddr> {
        match self {
            Self::Listening(listener) => listener.local_addr().ok(),
            Self::Reserved(socket) => socket.local_addr().ok(),
        }
    }
}

/// What the monitor is to open.
#[derive(Default)]
pub(super) struct Wanted {
    /// The granted ports, and then the proxy's.
    pub addresses: Vec<SocketAddr>,
    pub nameservers: Vec<SocketAddr>,
    /// Its end of the [`Loopback`].
    pub sockets: Option<OwnedFd>,
}

impl Ports {
    /// Opens those that are on the host's loopback.
    pub(super) fn open(boundary: &Boundary, plan: &Plan) -> Result<(Self, Wanted)> {
        let (mut ports, mut wanted) = (Self::default(), Wanted::default());
        let published = if boundary.network.mode == Network::None { Vec::new() } else { publish(boundary)? };
        if plan.answers_lookups() {
            ports.resolver = ResolverSettings::read();
        }
        if plan.confinement.clone_flags().contains(CloneFlags::CLONE_NEWNET) {
            ports.published = published;
            wanted.addresses.extend(boundary.network.granted_ports());
            wanted.nameservers.clone_from(&ports.resolver.nameservers);
            if plan.redirects() || !ports.published.is_empty() || boundary.network.opens_ports {
                let (ours, monitors) = channel().context(|| "cannot open a channel to the monitor".into())?;
                (ports.loopback, wanted.sockets) = (Arc::new(Loopback::Private(ours.into())), Some(monitors));
            }
        }
        if plan.redirects() && plan.confinement.tier() == Tier::Shared {
            ports.proxy = reserve().ok().map(Entrance::Reserved);
        } else if boundary.network.proxy {
            wanted.addresses.push((Ipv4Addr::LOCALHOST, 0).into());
        }
        Ok((ports, wanted))
    }

    /// Takes the listener that the monitor opened for `address`.
    pub(super) fn add(&mut self, listener: TcpListener, address: SocketAddr) {
        match address.port() {
            0 => self.proxy = Some(Entrance::Listening(listener)),
            _ => self.forwards.push((listener, address)),
        }
    }

    /// For the broker.
    pub(super) fn ways(&mut self, boundary: &Boundary, plan: &Plan) -> Ways {
        let proxy = self.proxy.as_ref().and_then(Entrance::address);
        let is_reserved = matches!(self.proxy, Some(Entrance::Reserved(_)));
        let mut ways =
            Ways { listening: proxy.filter(|_| !is_reserved), redirector: None, opened: self.opened.clone() };
        if plan.answers_lookups() {
            let mut local: Vec<_> = boundary.network.host_rules().flat_map(HostRule::loopback_addresses).collect();
            local.retain(|address| !boundary.network.granted_ports().any(|plain| plain == *address));
            local.extend(proxy.filter(|_| is_reserved));
            let (mut redirector, redirected) =
                Redirector::new(plan.redirects().then_some(local), self.resolver.nameservers.clone());
            redirector.ranges = boundary.network.host_rules().filter(|rule| rule.is_a_range()).cloned().collect();
            redirector.relayed = self.forwards.iter().map(|(_, address)| *address).collect();
            (ways.redirector, self.redirected) = (Some(redirector), Some(redirected));
        }
        ways
    }
}

fn reserve() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).map(|()| socket)
}

/// Where the run shares the host's loopback, its server takes the port itself, and these only prove that it can.
fn publish(boundary: &Boundary) -> Result<Vec<(TcpListener, u16)>> {
    let mut listeners = Vec::new();
    for port in BTreeSet::from_iter(boundary.network.publish.iter().copied()) {
        if boundary.network.host_rules().flat_map(HostRule::loopback_addresses).any(|granted| granted.port() == port) {
            bail!("port {port} cannot be both published and granted as the host's; give one of the servers another");
        }
        for address in [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), (Ipv6Addr::LOCALHOST, port).into()] {
            let error = match listen(address) {
                Ok(listener) => {
                    listeners.push((listener, port));
                    continue;
                }
                Err(errno) => errno,
            };
            match error {
                Errno::EAFNOSUPPORT | Errno::EADDRNOTAVAIL if address.is_ipv6() => {}
                Errno::EADDRINUSE => {
                    bail!(
                        "--publish {port}: {address} is already in use; stop what listens there, or choose another port"
                    )
                }
                Errno::EACCES => bail!("--publish {port}: only root may listen on that port; choose a higher one"),
                other => bail!("--publish {port}: cannot listen on {address}: {}", other.desc()),
            }
        }
    }
    Ok(listeners)
}

/// Unlike the standard library's, its backlog holds a burst of clients.
fn listen(address: SocketAddr) -> nix::Result<TcpListener> {
    let socket = sys::net::socket(sys::net::family(address), libc::SOCK_STREAM, 0)?;
    setsockopt(&socket, sockopt::ReuseAddr, &true)?;
    bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
    sys::net::listen(&socket, libc::SOMAXCONN).map(|()| socket.into())
}
