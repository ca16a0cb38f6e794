//! Lets the run use its own servers, and none of the host's.
//!
//! Containers refuse `pidfd_getfd`, so the only way to connect the command's socket is to have made it: the
//! broker keeps a duplicate from `socket` until `connect` or `listen`. TCP sockets are pinned to `lo`.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    net::{Ipv4Addr, SocketAddr},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use nix::{
    Result,
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
    sys::{
        socket::{getsockname, getsockopt, setsockopt, sockopt},
        stat::fstat,
    },
};

use super::{
    caller::{Answer, Caller, real_path, through_proc},
    listeners::{Address, abstract_listeners, destination, encode, ip_address, tcp_listener},
    redirect::Underway,
    search::{self, Search},
    supervised::Supervised,
    threads::Threads,
    udp::Udp,
};
use crate::{
    sandbox::{
        boundary::grants::Access,
        plan::syscalls::SOCKET_KIND,
        trace::{Attempt, Target},
    },
    sys,
};

struct Held {
    socket: Arc<OwnedFd>,
    family: i32,
    is_datagram: bool,
    /// Where the command has it, in `/proc`.
    place: PathBuf,
    /// The raw address that the command last asked to bind it to.
    bound_to: Option<Vec<u8>>,
}

#[derive(Default)]
pub(super) struct Sockets {
    /// By inode.
    held: HashMap<u64, Held>,
    held_after_pruning: usize,
    /// The inode of the Unix socket that was last given at each place in `/proc`.
    last_given: HashMap<PathBuf, u64>,
    own_listeners: HashSet<u64>,
    /// Sockets whose connect failed on another thread, which the command may try again.
    handed_back: Arc<Mutex<Vec<(u64, Held)>>>,
    connecting: Threads,
    pub underway: Underway,
    udp: Udp,
}

impl Sockets {
    pub(super) fn handle(&mut self, caller: &Caller, run: &Supervised) -> Option<Result<Answer>> {
        self.held.extend(self.handed_back.lock().unwrap_or_else(PoisonError::into_inner).drain(..));
        if run.features.tcp
            && let Some(answer) = self.udp.handle(caller, run)
        {
            return Some(answer);
        }
        let inode = || caller.socket_inode(caller.int(0)).unwrap_or(0);
        Some(match caller.call {
            libc::SYS_socket => self.create(caller, run),
            libc::SYS_bind => self.bind(inode(), caller, run),
            libc::SYS_listen => self.listen(self.socket_to_listen_on(caller), caller, run),
            libc::SYS_connect => self.connect(inode(), caller, run),
            libc::SYS_setsockopt => self.allow_reuse(inode(), caller),
            _ => return None,
        })
    }

    pub(super) fn is_own_listener(&self, inode: u64) -> bool {
        self.own_listeners.contains(&inode)
    }

    fn create(&mut self, caller: &Caller, run: &Supervised) -> Result<Answer> {
        let (family, kind, protocol) = (caller.int(0), caller.int(1), caller.int(2));
        let pinned = run.features.tcp && family != libc::AF_UNIX;
        match (kind & SOCKET_KIND, protocol) {
            _ if !pinned => {}
            (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => {}
            (libc::SOCK_STREAM, _) => return Err(Errno::EPROTONOSUPPORT),
            _ => {
                run.saw_udp(caller);
                return Err(Errno::EACCES);
            }
        }
        if search::is_due(self.held.len().max(self.last_given.len()), self.held_after_pruning) {
            self.release_closed(run, |_| true);
            self.last_given.retain(|_, inode| self.held.contains_key(inode));
            self.held_after_pruning = self.held.len();
        }
        let socket = sys::net::socket(family, kind, protocol)?;
        if pinned {
            setsockopt(&socket, sockopt::BindToDevice, &OsString::from("lo"))?;
        }
        let inode = fstat(&socket)?.st_ino;
        let fd = caller.listener.inject(caller.id, &socket, kind & libc::SOCK_CLOEXEC != 0)?;
        let is_datagram = kind & SOCKET_KIND == libc::SOCK_DGRAM;
        let place = caller.descriptor(fd as i32);
        if family == libc::AF_UNIX {
            self.last_given.insert(place.clone(), inode);
        }
        self.held.insert(inode, Held { socket: Arc::new(socket), family, is_datagram, place, bound_to: None });
        Ok(Answer::Return(fd))
    }

    /// Drops our duplicates of sockets that the command has closed; a bound one would keep its address taken.
    fn release_closed(&mut self, run: &Supervised, matters: impl Fn(&Held) -> bool) {
        let mut search = Search::new(&run.tree);
        self.held.retain(|inode, held| !matters(held) || search.is_open(*inode, &mut held.place));
    }

    /// Sets `SO_REUSEADDR` or `SO_REUSEPORT`. The call never resumes, or a UDP socket could be swapped in, and then
    /// share a port with the host. A stream socket that is not held is past binding, and has no use for either.
    fn allow_reuse(&self, inode: u64, caller: &Caller) -> Result<Answer> {
        let Some(held) = self.held.get(&inode) else {
            return match caller.protocol(caller.int(0)) {
                Ok(_) | Err(Errno::EPERM) => Ok(Answer::Return(0)),
                Err(errno) => Err(errno),
            };
        };
        if caller.int(4) < size_of::<i32>() as i32 {
            return Err(Errno::EINVAL);
        }
        let is_on = caller.bytes(3, size_of::<i32>())?.iter().any(|byte| *byte != 0);
        match caller.int(2) {
            libc::SO_REUSEADDR => setsockopt(&held.socket, sockopt::ReuseAddr, &is_on)?,
            _ => setsockopt(&held.socket, sockopt::ReusePort, &is_on)?,
        }
        Ok(Answer::Return(0))
    }

    fn bind(&mut self, inode: u64, caller: &Caller, run: &Supervised) -> Result<Answer> {
        let asked = caller.address().ok();
        // Where the kernel binds, the broker sees no failure, so it has to make room beforehand.
        match asked.as_deref().map(Address::parse) {
            Some(Address::Abstract(_)) => self.release_closed(run, |held| held.bound_to == asked),
            Some(Address::Ip(address)) if !run.features.tcp && address.port() != 0 => {
                self.release_closed(run, |held| held.bound_to.is_some());
            }
            _ => {}
        }
        let Some(held) = self.held.get_mut(&inode) else { return Ok(Answer::Resume) };
        held.bound_to = asked;
        if let Some(files) = run.files.as_ref().filter(|_| held.family == libc::AF_UNIX)
            && let Some(bound) = files.borrow().bind(caller, &held.socket)
        {
            return bound.map(|_| Answer::Return(0));
        }
        // Landlock decides where a socket file may be made.
        if held.family == libc::AF_UNIX || !run.features.tcp {
            return Ok(Answer::Resume);
        }
        let (socket, raw) = (Arc::clone(&held.socket), caller.address()?);
        if let Address::Ip(address) = Address::parse(&raw)
            && address.port() != 0
        {
            self.refuse_foreign_address(&socket, address)?;
        }
        let mut bound = sys::net::bind(&socket, &raw);
        if bound == Err(Errno::EADDRINUSE) {
            self.release_closed(run, |held| held.bound_to.is_some());
            bound = sys::net::bind(&socket, &raw);
        }
        bound.map(|()| Answer::Return(0))
    }

    /// With `SO_REUSEPORT` the kernel would let the command share a host service's address, and take its clients.
    fn refuse_foreign_address(&self, socket: &OwnedFd, address: SocketAddr) -> Result<()> {
        let takes_ipv4_too =
            address.is_ipv6() && address.ip().is_unspecified() && !getsockopt(socket, sockopt::Ipv6V6Only)?;
        let ipv4 = takes_ipv4_too.then(|| SocketAddr::new(Ipv4Addr::LOCALHOST.into(), address.port()));
        for covered in [destination(address)].into_iter().chain(ipv4) {
            if tcp_listener(covered)?.is_some_and(|inode| !self.own_listeners.contains(&inode)) {
                return Err(Errno::EADDRINUSE);
            }
        }
        Ok(())
    }

    /// Key agents make themselves undumpable, which hides their descriptors. The Unix socket that was last given
    /// under that number stands in: a wrong guess only makes another of the run's own sockets listen.
    fn socket_to_listen_on(&self, caller: &Caller) -> u64 {
        let fd = caller.int(0);
        if caller.protocol(fd) != Err(Errno::EPERM) {
            return caller.socket_inode(fd).unwrap_or(0);
        }
        self.last_given.get(&caller.descriptor(fd)).copied().unwrap_or(0)
    }

    fn listen(&mut self, inode: u64, caller: &Caller, run: &Supervised) -> Result<Answer> {
        let Some(held) = self.held.get(&inode) else { return self.listen_on_unheld(inode, caller, run) };
        if run.features.tcp {
            refuse_credential_port(&held.socket, run)?;
            let address = ip_address(&getsockname(held.socket.as_raw_fd())?);
            address.map_or(Ok(()), |address| self.refuse_foreign_address(&held.socket, address))?;
        }
        sys::net::listen(&held.socket, caller.int(1))?;
        self.held.remove(&inode);
        self.own_listeners.insert(inode);
        Ok(Answer::Return(0))
    }

    /// Landlock does not see `listen`, which binds a TCP socket that has no port yet. So only a Unix socket that the
    /// broker did not make is left to the kernel.
    fn listen_on_unheld(&self, inode: u64, caller: &Caller, run: &Supervised) -> Result<Answer> {
        if self.own_listeners.contains(&inode) {
            return Ok(Answer::Return(0));
        }
        let protocol = match caller.protocol(caller.int(0)) {
            // An agent that guards its keys is undumpable, which hides its descriptors. With no unconnected
            // TCP socket in the run, it can only mean a Unix socket.
            Err(Errno::EPERM) if !run.features.unix && self.held.is_empty() => return Ok(Answer::Resume),
            protocol => protocol?,
        };
        let is_unix = protocol.starts_with(b"UNIX");
        if is_unix && !run.features.unix {
            Ok(Answer::Resume)
        } else if is_unix || protocol.starts_with(b"TCP") {
            // The broker holds every stream socket that is not connected yet.
            Err(Errno::EINVAL)
        } else {
            Err(Errno::EOPNOTSUPP)
        }
    }

    fn connect(&mut self, inode: u64, caller: &Caller, run: &Supervised) -> Result<Answer> {
        if self.underway.is_connecting(inode) {
            return Err(Errno::EALREADY);
        }
        let Some(held) = self.held.get(&inode) else {
            return match caller.is_tcp(caller.int(0)) {
                // Asked again, to learn how a non-blocking connect went.
                true => Err(Errno::EISCONN),
                // Landlock guards Unix sockets, and refuses TCP should the descriptor be swapped.
                false if !run.features.unix => Ok(Answer::Resume),
                false => Err(if inode == 0 { Errno::ENOTSOCK } else { Errno::EACCES }),
            };
        };
        let raw = caller.address()?;
        let (raw, socket_file) = match (held.family, Address::parse(&raw)) {
            (libc::AF_UNIX, Address::Path(path)) => {
                let file = granted_socket_file(path, caller, run)?;
                ([&raw[..2], through_proc(&file).as_os_str().as_bytes()].concat(), Some(file))
            }
            (libc::AF_UNIX, Address::Abstract(name)) => {
                (self.admit_abstract(name, caller, run).map(|()| raw.clone())?, None)
            }
            (libc::AF_UNIX, _) => return Err(Errno::EINVAL),
            _ if !run.features.tcp => (raw, None),
            (family, Address::Ip(address)) => {
                let to = destination(address);
                let has_own_server = || {
                    run.may_use(to) || tcp_listener(to).is_ok_and(|it| it.is_some_and(|it| self.is_own_listener(it)))
                };
                if let Some(redirector) = run.redirector.as_ref().filter(|it| it.takes(to, &has_own_server)) {
                    let socket = Arc::clone(&held.socket);
                    let hand_back = Box::new(self.let_go(inode));
                    return Ok(self.underway.hand_over(redirector, caller, (inode, socket), address, Some(hand_back)));
                }
                (encode(self.admit_tcp(to, caller, run)?, family == libc::AF_INET6), None)
            }
            _ => return Err(Errno::EAFNOSUPPORT),
        };
        let socket = Arc::clone(&held.socket);
        let reconnects = held.is_datagram;
        if reconnects || fcntl(&socket, FcntlArg::F_GETFL)? & libc::O_NONBLOCK != 0 {
            let result = sys::net::connect(&socket, &raw);
            // Held any longer, it would keep the peer from seeing the end of the stream.
            if !reconnects && matches!(result, Ok(()) | Err(Errno::EINPROGRESS)) {
                self.held.remove(&inode);
            }
            return result.map(|()| Answer::Return(0));
        }
        // A server with a full backlog must not stall the broker.
        let hand_back = self.let_go(inode);
        let (listener, id) = (Arc::clone(&caller.listener), caller.id);
        let waiting = self.connecting.run(move |acting| {
            let result = acting.and_then(|()| sys::net::connect(&socket, &raw));
            drop((socket, socket_file));
            if result.is_err() {
                hand_back();
            } else {
                drop(hand_back);
            }
            listener.answer(id, result.map(|()| 0));
        });
        waiting.map(|()| Answer::Later).map_err(|_| Errno::EAGAIN)
    }

    /// Stops holding a socket that is being connected. If that fails, the result holds it again.
    fn let_go(&mut self, inode: u64) -> impl FnOnce() + use<> {
        let (held, handed_back) = (self.held.remove(&inode), Arc::clone(&self.handed_back));
        move || handed_back.lock().unwrap_or_else(PoisonError::into_inner).extend(held.map(|held| (inode, held)))
    }

    fn admit_tcp(&self, address: SocketAddr, caller: &Caller, run: &Supervised) -> Result<SocketAddr> {
        let refuse = |errno| {
            run.saw(caller, "connect", Target::Address(address));
            Err(errno)
        };
        if !address.ip().is_loopback() {
            return refuse(Errno::ENETUNREACH);
        }
        // The port alone proves nothing: the command could listen on it at another loopback address.
        match tcp_listener(address)? {
            None => Err(Errno::ECONNREFUSED),
            Some(inode) if self.own_listeners.contains(&inode) || run.may_use(address) => Ok(address),
            Some(_) => refuse(Errno::EACCES),
        }
    }

    fn admit_abstract(&self, name: &[u8], caller: &Caller, run: &Supervised) -> Result<()> {
        // All must be ours: a name with a line break in it can add a forged line to the kernel's table.
        let bound = abstract_listeners(name);
        if bound.is_empty() {
            Err(Errno::ECONNREFUSED)
        } else if bound.iter().all(|inode| self.own_listeners.contains(inode)) {
            Ok(())
        } else {
            run.saw(caller, "connect", Target::Other(format!("@{}", String::from_utf8_lossy(name))));
            Err(Errno::EACCES)
        }
    }
}

fn granted_socket_file(path: &Path, caller: &Caller, run: &Supervised) -> Result<OwnedFd> {
    let file = caller.locate(libc::AT_FDCWD, path, true)?;
    let real = real_path(&file)?;
    let is_hidden = run.enforcement.hides && run.boundary.files.hiding(&real).is_some();
    if (run.boundary.files.granted(&real) == Some(Access::Write) && !is_hidden) || run.has_made(&real) {
        return Ok(file);
    }
    if run.features.observe {
        run.saw(caller, "connect", Target::File(real, Attempt::Change));
    }
    Err(Errno::EACCES)
}

/// While the host's service is down, a server of the command's on its port would be sent the real credential.
fn refuse_credential_port(socket: &OwnedFd, run: &Supervised) -> Result<()> {
    let ports: Vec<_> = run.boundary.network.credential_ports().map(|address| address.port()).collect();
    let address = || getsockname(socket.as_raw_fd()).map(|raw| ip_address(&raw));
    let Some(before) = address()?.filter(|_| !ports.is_empty()) else { return Ok(()) };
    // If it has no port yet, `listen` would pick one, too late to look at.
    let _ = sys::net::bind(socket, &encode(SocketAddr::new(before.ip(), 0), before.is_ipv6()));
    match address()?.map(|address| address.port()) {
        Some(port @ 1..) if !ports.contains(&port) => Ok(()),
        _ => Err(Errno::EADDRINUSE),
    }
}
