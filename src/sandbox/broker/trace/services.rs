//! Notes the services that really listen on this machine, and that the command is refused.

use std::{
    net::{IpAddr, SocketAddr, UdpSocket},
    os::unix::{fs::FileTypeExt, net::UnixDatagram},
    path::Path,
};

use crate::{
    base::paths,
    policy::{
        hosts::{Destination, Host, check_name},
        names::Network,
    },
    sandbox::{
        boundary::{
            enforcement::Tier,
            grants::{Access, Grant},
        },
        broker::{
            caller::Caller,
            listeners::{Address, abstract_listeners, destination, listed_listener, tcp_listener},
            sockets::Sockets,
            supervised::Supervised,
        },
        resolver::DNS_PORT,
        trace::Service,
    },
};

pub(in crate::sandbox::broker) fn note(caller: &Caller, run: &Supervised, sockets: &Sockets) -> Option<()> {
    let binds = match caller.call {
        libc::SYS_connect => false,
        libc::SYS_bind => true,
        _ => return None,
    };
    let raw = caller.address().ok()?;
    let service = match Address::parse(&raw) {
        Address::Ip(address) => Service::Tcp(destination(address)),
        Address::Path(path) => Service::Socket(paths::real(&caller.absolute(libc::AT_FDCWD, path)?)),
        Address::Abstract(name) => Service::Abstract(name.to_vec()),
        Address::Other => return None,
    };
    if let Service::Tcp(address) = service
        && run.tier == Tier::Namespaces
        && address.port() != 0
    {
        if binds { run.trace.bound(address) } else { run.trace.visited(address.port()) }
    }
    if binds {
        // On the host's network, a port that is taken stays the host's.
        if run.tier == Tier::Namespaces || !matches!(service, Service::Tcp(_)) {
            run.trace.served(service);
        }
        return Some(());
    }
    let is_refused = match &service {
        Service::Socket(path) => is_refused_socket(path, run) && is_live(path),
        _ if run.boundary.network.mode == Network::Open && run.tier == Tier::Namespaces => false,
        Service::Tcp(address) => {
            run.boundary.network.mode != Network::Open && is_refused_port(*address, caller, run, sockets)
        }
        Service::Abstract(name) => abstract_listeners(name).iter().any(|inode| !sockets.is_own_listener(*inode)),
    };
    if is_refused {
        run.trace.refused(service);
    }
    Some(())
}

fn is_refused_port(address: SocketAddr, caller: &Caller, run: &Supervised, sockets: &Sockets) -> bool {
    let (boundary, port) = (&run.boundary, address.port());
    // A client that is refused one of `localhost`'s two addresses goes on to the other.
    let mut open_ports = run.ports.iter().copied().chain(boundary.network.credential_ports()).map(|open| open.port());
    if port == DNS_PORT || boundary.network.publish.contains(&port) || open_ports.any(|open| open == port) {
        return false;
    }
    if run.opened.has(|opened| opened.port() == port) {
        return false;
    }
    let Ok(Some(listener)) = tcp_listener(address) else { return false };
    let is_own = match run.tier {
        Tier::Namespaces => listed_listener(&caller.in_proc("net"), address).is_some(),
        _ => sockets.is_own_listener(listener),
    };
    let is_granted = || {
        let rules = Vec::from_iter(boundary.network.host_rules().cloned());
        check_name(&rules, &Destination { host: Host::Address(address.ip()), port }).is_ok()
    };
    !is_own && caller.is_tcp(caller.int(0)) && is_local(address.ip()) && !is_granted()
}

/// A public address is a host on the internet, even if it is ours. Only this machine's own addresses can be bound.
fn is_local(address: IpAddr) -> bool {
    let is_private = match address {
        IpAddr::V4(address) => address.is_private(),
        IpAddr::V6(address) => address.is_unique_local(),
    };
    address.is_loopback() || (is_private && UdpSocket::bind((address, 0)).is_ok())
}

fn is_refused_socket(real: &Path, run: &Supervised) -> bool {
    let boundary = &run.boundary;
    let Some(found) = real.metadata().ok().filter(|found| found.file_type().is_socket()) else { return false };
    match boundary.files.granted(real) {
        _ if run.has_made(real) => false,
        _ if run.enforcement.hides && boundary.files.hiding(real).is_some() => true,
        Some(Access::Write) => {
            let is_new = found.modified().is_ok_and(|made| made >= run.started);
            let is_named = boundary.files.grants_over(real).any(|grant| grant.is_named())
                || boundary.files.grants.iter().any(Grant::is_named_write_tree);
            run.guards_socket_files && !is_new && !is_named
        }
        Some(Access::Read) => run.guards_socket_files || run.tier == Tier::Shared,
        None => true,
    }
}

/// A datagram socket is the wrong kind for most servers, so the kernel says whether one is there and it sees nothing.
fn is_live(socket: &Path) -> bool {
    let connected = UnixDatagram::unbound().and_then(|probe| probe.connect(socket));
    connected.err().is_none_or(|cause| cause.raw_os_error() == Some(libc::EPROTOTYPE))
}
