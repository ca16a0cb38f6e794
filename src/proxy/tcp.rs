//! Accepting, opening and relaying plain TCP connections.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split},
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinSet,
};

use super::connections::Connections;
use crate::{sandbox::Loopback, sys};

const RELAY_BUFFER: usize = 32 * 1024;

/// Relays each of the run's connections to the host, as plain TCP. Never returns; dropping it ends them all.
///
/// `to` is tried in order. For `localhost`, give both addresses: once accepted here, a client will not try the other.
pub(crate) async fn forward(listener: std::net::TcpListener, to: Vec<SocketAddr>, connections: Arc<Connections>) {
    let to: Arc<[SocketAddr]> = to.into();
    accept_forever(listener, &connections, |client| {
        let (to, client, connections) = (to.clone(), connections.inside(client), connections.clone());
        async move {
            // On a failure the client gets a reset, the nearest thing to the refusal that it would have met.
            match connect(&to).await {
                Ok(server) => _ = relay(client, server).await,
                Err(error) => connections.note(&error),
            }
        }
    })
    .await;
}

/// The same the other way: from the host to `port` on the run's own loopback.
pub(crate) async fn publish(
    listener: std::net::TcpListener,
    port: u16,
    loopback: Arc<Loopback>,
    connections: Arc<Connections>,
) {
    accept_forever(listener, &connections, |client| {
        let (loopback, connections) = (loopback.clone(), connections.clone());
        async move {
            for address in [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), (Ipv6Addr::LOCALHOST, port).into()] {
                match connect_inside(&loopback, address).await {
                    Ok(server) => {
                        relay(connections.inside(server), client).await;
                        return;
                    }
                    Err(error) => connections.note(&error),
                }
            }
            let _ = client.set_zero_linger();
        }
    })
    .await;
}

async fn connect_inside(loopback: &Loopback, address: SocketAddr) -> io::Result<TcpStream> {
    let socket = TcpSocket::from_std_stream(loopback.socket(sys::net::family(address))?.into());
    let server = socket.connect(address).await?;
    server.set_nodelay(true).map(|()| server)
}

/// A client for which there is no room is reset at once.
pub(crate) async fn accept_forever<F>(
    listener: std::net::TcpListener,
    connections: &Connections,
    handle: impl Fn(TcpStream) -> F,
) where
    F: Future<Output = ()> + Send + 'static,
{
    let listener = listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener));
    // The socket is closed by now, so clients are refused and not left waiting.
    let Ok(listener) = listener else { return std::future::pending().await };
    let mut tasks = JoinSet::new();
    loop {
        let client = match listener.accept().await {
            Ok((client, _)) => client,
            Err(error) => {
                // Out of descriptors, most likely: let some connections end.
                connections.note(&error);
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        while tasks.try_join_next().is_some() {}
        let Some(room) = connections.admit() else {
            let _ = client.set_zero_linger();
            continue;
        };
        let _ = client.set_nodelay(true);
        let serving = handle(client);
        tasks.spawn(async move {
            serving.await;
            drop(room);
        });
    }
}

/// The first address to answer. A silent one, such as IPv6 with no route, delays the next briefly.
pub(crate) async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut waiting = addresses.iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::other("the name has no address");
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(*address));
        }
        tokio::select! {
            attempt = attempts.join_next() => match attempt.transpose()? {
                Some(Ok(server)) => return server.set_nodelay(true).map(|()| server),
                Some(Err(error)) => failure = error,
                None => return Err(failure),
            },
            () = tokio::time::sleep(Duration::from_millis(250)), if waiting.len() > 0 => {}
        }
    }
}

/// The bytes that a relay has moved, as its client sees them.
#[derive(Default)]
pub(crate) struct Traffic {
    pub sent: u64,
    pub received: u64,
}

/// Copies both ways until both are done, passing a half-close on.
pub(crate) async fn relay(client: impl AsyncRead + AsyncWrite, server: impl AsyncRead + AsyncWrite) -> Traffic {
    let ((from_client, to_client), (from_server, to_server)) = (split(client), split(server));
    let mut traffic = Traffic::default();
    // After an error both are dropped, which tells each end.
    let _ = tokio::try_join!(
        copy(from_client, to_server, &mut traffic.sent),
        copy(from_server, to_client, &mut traffic.received)
    );
    traffic
}

/// Never reads ahead: once `from` has been read to its end, all of it has been written.
async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, count: &mut u64) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(RELAY_BUFFER);
    while from.read_buf(&mut buffer).await? > 0 {
        *count += buffer.len() as u64;
        to.write_all(&buffer).await?;
        to.flush().await?;
        buffer.clear();
    }
    to.shutdown().await
}
