//! Connects one of the command's sockets to Palisade at a moment that Palisade chooses, or refuses it.
//!
//! A listener would complete the connection at once, and a server that is down would look up. So the socket is aimed
//! at a port that drops its segments, and waits there. Connecting back from that port completes it, by TCP's
//! simultaneous open. Nothing is ever accepted, so no other process can get in.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use nix::errno::Errno;
use tokio::{
    net::{TcpSocket, TcpStream},
    time::{sleep, timeout},
};

use crate::{
    sandbox::{
        Loopback,
        broker::{Caught, Peer},
    },
    sys,
};

const MOST_IDLE_PORTS: usize = 32;
/// It takes no time, unless the command has put a filter on its socket.
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(5);

pub(super) struct Rendezvous {
    loopback: Arc<Loopback>,
    /// Ports are used again, since one that carried a connection stays taken for a minute.
    idle: Mutex<Vec<DeafPort>>,
}

struct DeafPort {
    _listener: TcpSocket,
    address: SocketAddrV4,
}

/// A socket of the command's that is connecting.
pub(super) struct Waiting {
    port: DeafPort,
    /// Bound to the same port.
    ours: TcpSocket,
}

impl Rendezvous {
    pub(super) fn new(loopback: Arc<Loopback>) -> Self {
        Self { loopback, idle: Mutex::default() }
    }

    pub(super) fn hold(&self, caught: &Caught) -> io::Result<Waiting> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let port = match idle {
            Some(port) => port,
            None => self.deaf_port()?,
        };
        let ours = self.socket()?;
        ours.set_reuseport(true)?;
        ours.bind(port.address.into())?;
        caught.aim_at(port.address)?;
        Ok(Waiting { port, ours })
    }

    /// Returns our end. Palisade lets go of the other, so that the command can close it.
    pub(super) async fn complete(
        &self,
        Waiting { port, ours }: Waiting,
        caught: Caught,
    ) -> io::Result<(TcpStream, Peer)> {
        let theirs = caught.source().filter(|_| caught.is_connecting()).ok_or(Errno::ECONNABORTED)?;
        let stream = timeout(LONGEST_HANDSHAKE, ours.connect(theirs)).await??;
        // The command may have given its port up meanwhile, and someone else be listening there.
        if (caught.source(), caught.real_peer()) != (Some(theirs), Some(SocketAddr::V4(port.address))) {
            return Err(Errno::ECONNABORTED.into());
        }
        let peer = caught.succeed();
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < MOST_IDLE_PORTS {
            idle.push(port);
        }
        stream.set_nodelay(true).map(|()| (stream, peer))
    }

    fn deaf_port(&self) -> io::Result<DeafPort> {
        let listener = self.socket()?;
        sys::net::require_highest_ttl(&listener)?;
        listener.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        sys::net::listen(&listener, 1)?;
        // Only now, so that the kernel has picked a port that nobody shares.
        listener.set_reuseport(true)?;
        let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, listener.local_addr()?.port());
        Ok(DeafPort { _listener: listener, address })
    }

    fn socket(&self) -> io::Result<TcpSocket> {
        Ok(TcpSocket::from_std_stream(self.loopback.socket(libc::AF_INET)?.into()))
    }
}

impl Waiting {
    /// The kernel refuses the socket's next try. Until then the port stays ours, so that it reaches nobody else.
    pub(super) async fn refuse(self, caught: &Caught) {
        drop(self.port);
        while caught.is_connecting() {
            sleep(Duration::from_millis(100)).await;
        }
        drop(self.ours);
    }
}
