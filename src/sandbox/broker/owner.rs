//! Whose a connection is, for a proxy that has to listen where every local process can reach it.

use std::path::PathBuf;

use nix::unistd::{Pid, geteuid};
use tokio::net::TcpStream;

use super::{listeners::tcp_client, search::Search, tree::Tree};
use crate::sandbox::boundary::Boundary;

pub(crate) struct Owner {
    tree: Tree,
    /// Whose processes gain nothing from the proxy. They count as the run's, since an undumpable one hides its sockets.
    user: Option<u32>,
}

impl Owner {
    pub(crate) fn new(monitor: Pid, boundary: &Boundary) -> Self {
        let offers_nothing = !boundary.options.mode.confines() && boundary.network.credentials.is_empty();
        Self { tree: Tree::under(monitor), user: offers_nothing.then(|| geteuid().as_raw()) }
    }

    pub(crate) fn made(&self, accepted: &TcpStream) -> bool {
        let (Ok(client), Ok(server)) = (accepted.peer_addr(), accepted.local_addr()) else { return false };
        let Some(socket) = tcp_client(client, server) else { return false };
        Some(socket.user) == self.user || Search::new(&self.tree).is_open(socket.inode, &mut PathBuf::new())
    }
}
