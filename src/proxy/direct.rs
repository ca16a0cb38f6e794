//! Serves the clients that know of no proxy. Each `connect` of theirs is decided as a `CONNECT` is.

use std::{io, pin::pin, sync::Arc, time::Duration};

use hyper::{StatusCode, body::Bytes};
use nix::errno::Errno;
use tokio::{
    net::{TcpSocket, TcpStream},
    sync::mpsc::UnboundedReceiver,
    task::JoinSet,
    time::timeout,
};

use super::{
    connections::Connections,
    exit::Exit,
    http::Failure,
    names::{Meaning, Names},
    rendezvous::Rendezvous,
    request::serve_client,
};
use crate::{
    policy::hosts::Destination,
    sandbox::{
        Loopback,
        broker::{Caught, Peer},
    },
};

/// Even a call that must not block waits this long, so that a refusal from nearby comes at once.
const SHORTEST_WAIT: Duration = Duration::from_millis(5);
/// For a client's first bytes, where only they can tell which host it means.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);

pub(crate) struct Direct {
    exit: Arc<Exit>,
    names: Arc<Names>,
    connections: Arc<Connections>,
    rendezvous: Rendezvous,
    /// Holds the address in the proxy variables, where the proxy does not listen there itself.
    proxy: Option<TcpSocket>,
}

impl Direct {
    pub(crate) fn new(
        exit: Arc<Exit>,
        names: Arc<Names>,
        connections: Arc<Connections>,
        loopback: Arc<Loopback>,
        proxy: Option<TcpSocket>,
    ) -> Self {
        Self { exit, names, connections, rendezvous: Rendezvous::new(loopback), proxy }
    }

    /// Dropping the future ends every connection.
    pub(crate) async fn serve(self, mut calls: UnboundedReceiver<Caught>) {
        let (direct, mut tasks) = (Arc::new(self), JoinSet::new());
        while let Some(mut caught) = calls.recv().await {
            while tasks.try_join_next().is_some() {}
            let Some(room) = direct.connections.admit() else {
                // As when the kernel has run out of ports.
                caught.refuse(Errno::EADDRNOTAVAIL);
                continue;
            };
            let direct = Arc::clone(&direct);
            tasks.spawn(async move {
                let to = caught.to;
                if let Err(error) = direct.connect(caught).await {
                    direct.connections.report(to, &error);
                }
                drop(room);
            });
        }
        while tasks.join_next().await.is_some() {}
    }

    async fn connect(&self, caught: Caught) -> io::Result<()> {
        if self.proxy.as_ref().is_some_and(|proxy| proxy.local_addr().ok() == Some(caught.to)) {
            let (client, _peer) = self.accept(caught).await?;
            serve_client(Arc::clone(&self.exit), Arc::clone(&self.connections), client).await;
            return Ok(());
        }
        match self.names.meaning_of(caught.to) {
            Meaning::One(to) => self.connect_to(&to, caught).await,
            Meaning::Several { names, otherwise } => {
                let (client, _peer) = self.accept(caught).await?;
                let client = self.connections.inside(client);
                let to = named_by(&client.stream, names).await.unwrap_or(otherwise);
                if let Ok(tunnel) = self.exit.tunnel(&to).await {
                    tunnel.carry(client, Bytes::new()).await;
                }
                Ok(())
            }
        }
    }

    /// The command's `connect` succeeds only once the server has answered.
    async fn connect_to(&self, to: &Destination, mut caught: Caught) -> io::Result<()> {
        let mut opening = pin!(self.exit.tunnel(to));
        let (tunnel, (client, _peer)) = match timeout(caught.deadline().max(SHORTEST_WAIT), &mut opening).await {
            Ok(Ok(tunnel)) => (tunnel, self.accept(caught).await?),
            Ok(Err(Failure(status, _))) => {
                caught.refuse(if status == StatusCode::FORBIDDEN { Errno::ENETUNREACH } else { Errno::ECONNREFUSED });
                return Ok(());
            }
            Err(_) => {
                let waiting = self.rendezvous.hold(&caught)?;
                caught.let_go_on();
                let Ok(tunnel) = opening.await else {
                    caught.refuse(Errno::ECONNREFUSED);
                    waiting.refuse(&caught).await;
                    return Ok(());
                };
                (tunnel, self.rendezvous.complete(waiting, caught).await?)
            }
        };
        tunnel.carry(self.connections.inside(client), Bytes::new()).await;
        Ok(())
    }

    async fn accept(&self, caught: Caught) -> io::Result<(TcpStream, Peer)> {
        self.rendezvous.complete(self.rendezvous.hold(&caught)?, caught).await
    }
}

/// The one of `names` that the client's TLS greeting or `Host` header gives. It could have asked for any of them.
async fn named_by(client: &TcpStream, names: Vec<Destination>) -> Option<Destination> {
    let mut start = vec![0; 16 * 1024];
    let length = timeout(LONGEST_SILENCE, client.peek(&mut start)).await.ok()?.ok()?;
    let start = start[..length].to_ascii_lowercase();
    names.into_iter().find(|to| {
        let name = to.host.to_string();
        let in_greeting = [&[0, 0, name.len() as u8], name.as_bytes()].concat().to_ascii_lowercase();
        let spellings = [in_greeting, format!("\nhost: {name}\r").into(), format!("\nhost: {to}\r").into()];
        spellings.iter().any(|spelling| memchr::memmem::find(&start, spelling).is_some())
    })
}
