//! Notes the servers that the command cannot reach.

use std::net::SocketAddr;

use crate::{
    policy::{
        hosts::{Destination, Host, check_addresses, check_name},
        names::Network,
    },
    sandbox::{
        broker::{
            caller::Caller,
            listeners::{Address, abstract_listeners, destination, listed_listener, tcp_listener, udp_sockets_around},
            supervised::Supervised,
            udp::first_datagram,
        },
        resolver::DNS_PORT,
        trace::Target,
    },
};

pub(in crate::sandbox::broker) fn note(caller: &Caller, run: &Supervised) -> Option<()> {
    let dry_run = run.features.dry_run;
    let raw = match caller.call {
        libc::SYS_connect | libc::SYS_bind => caller.address().ok()?,
        libc::SYS_sendmmsg if dry_run => return note_query(caller, run),
        libc::SYS_sendto if dry_run && caller.arguments[4] == 0 => return note_query(caller, run),
        libc::SYS_sendto => caller.bytes(4, (caller.int(5) as usize).min(size_of::<libc::sockaddr_storage>())).ok()?,
        libc::SYS_listen if dry_run => {
            run.own.borrow_mut().listeners.insert(caller.socket_inode(caller.int(0))?);
            return None;
        }
        _ => return None,
    };
    let connects = caller.call == libc::SYS_connect;
    match Address::parse(&raw) {
        Address::Abstract(name) if dry_run && connects => {
            let own = &run.own.borrow().listeners;
            if abstract_listeners(name).iter().any(|inode| !own.contains(inode)) {
                run.saw(caller, "connect", Target::Other(format!("@{}", String::from_utf8_lossy(name))));
            }
        }
        Address::Ip(_) if run.boundary.network.mode == Network::Open => {}
        Address::Ip(address) if caller.is_tcp(caller.int(0)) => {
            let address = destination(address);
            if connects && dry_run && !address.ip().is_loopback() {
                dry_run_remote(address, caller, run);
            } else if connects && is_out_of_reach(address, caller, run) {
                run.saw(caller, "connect", Target::Address(address));
            }
        }
        Address::Ip(address) if dry_run => dry_run_udp(destination(address), caller, run),
        Address::Ip(address) if run.is_nameserver(destination(address)) => {}
        Address::Ip(address) if connects && address.port() == DNS_PORT => run.saw_udp(caller),
        _ => {}
    }
    Some(())
}

fn note_query(caller: &Caller, run: &Supervised) -> Option<()> {
    let asked = &mut run.own.borrow_mut().asked;
    if asked.sockets.contains(&caller.socket_inode(caller.int(0))?) {
        asked.add(&first_datagram(caller).ok()?);
    }
    Some(())
}

/// Notes the grants that the proxy would miss.
fn dry_run_remote(address: SocketAddr, caller: &Caller, run: &Supervised) {
    let saw = |target| run.saw(caller, "connect", target);
    // The caller's own proxy is one that Palisade cannot go through.
    if !run.boundary.network.proxy {
        return saw(Target::Unnamed(address));
    }
    let (rules, asked) = (Vec::from_iter(run.boundary.network.host_rules().cloned()), &mut run.own.borrow_mut().asked);
    if let Some(to) = asked.name_of(address.ip()).and_then(|name| Destination::parse(name, address.port())) {
        if check_name(&rules, &to).is_err() {
            saw(Target::Named(to.to_string()));
        }
        if check_addresses(&rules, &[address]).is_err() {
            saw(Target::Address(address));
        }
    } else if check_name(&rules, &Destination { host: Host::Address(address.ip()), port: address.port() }).is_err() {
        saw(if asked.sockets.is_empty() { Target::Address(address) } else { Target::Unnamed(address) });
    }
}

fn dry_run_udp(address: SocketAddr, caller: &Caller, run: &Supervised) {
    if address.port() == DNS_PORT && caller.call != libc::SYS_bind {
        run.own.borrow_mut().asked.sockets.extend(caller.socket_inode(caller.int(0)));
        if caller.call == libc::SYS_sendto {
            note_query(caller, run);
        }
    }
    let own = &mut run.own.borrow_mut().listeners;
    own.extend(caller.socket_inode(caller.int(0)));
    let is_refused = if caller.call == libc::SYS_bind {
        false
    } else if address.ip().is_loopback() && run.boundary.network.mode == Network::Loopback {
        udp_sockets_around(address).iter().any(|inode| !own.contains(inode))
    } else {
        // Libraries connect a UDP socket only to learn a route.
        caller.call == libc::SYS_sendto || address.port() == DNS_PORT
    };
    if is_refused {
        run.saw_datagram(caller, address);
    }
}

fn is_out_of_reach(address: SocketAddr, caller: &Caller, run: &Supervised) -> bool {
    if !address.ip().is_loopback() {
        return true;
    }
    let Ok(Some(listener)) = tcp_listener(address) else { return false };
    if !run.features.dry_run {
        return listed_listener(&caller.in_proc("net"), address).is_none();
    }
    let is_allowed = run.own.borrow().listeners.contains(&listener) || run.ports.contains(&address);
    !is_allowed || run.boundary.network.mode == Network::None
}
