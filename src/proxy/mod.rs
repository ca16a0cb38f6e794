//! The only way out of the sandbox: an HTTP proxy for granted hosts, and relays for granted ports.

mod request;
mod upstream;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::copy_bidirectional_with_sizes;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::policy::hosts::HostRule;
use crate::policy::outcome::Denial;
pub(crate) use upstream::Upstream;

/// Each costs two descriptors, and a process often has only 1,024. Further clients wait.
const MAX_CONNECTIONS: usize = 256;
const RELAY_BUFFER: usize = 32 * 1024;

type Resolver = Arc<dyn Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync>;

pub(crate) struct Egress {
    rules: Vec<HostRule>,
    upstream: Upstream,
    on_refusal: Arc<dyn Fn(Denial) + Send + Sync>,
    resolver: Resolver,
}

impl Egress {
    pub(crate) fn new(rules: Vec<HostRule>, upstream: Upstream, on_refusal: Arc<dyn Fn(Denial) + Send + Sync>) -> Self {
        let resolver = Arc::new(|name: &str, port| Ok((name, port).to_socket_addrs()?.collect()));
        Self { rules, upstream, on_refusal, resolver }
    }

    /// Never returns. Dropping the future ends every connection.
    pub(crate) async fn serve(self, listener: std::net::TcpListener) {
        let egress = Arc::new(self);
        accept_forever(listener, |client| request::serve_client(egress.clone(), client)).await;
    }

    /// Uses a thread of its own: a runtime would wait at shutdown for a lookup in its pool.
    async fn resolve(&self, name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        let (resolver, name) = (self.resolver.clone(), name.to_owned());
        let (answer, answered) = oneshot::channel();
        std::thread::Builder::new().spawn(move || answer.send(resolver(&name, port)))?;
        answered.await.map_err(io::Error::other)?
    }
}

/// Relays every connection to `to`, as plain TCP. Never returns; dropping it ends them all.
///
/// `to` is one address, or a slice to try in order. For `localhost`, give both: once accepted here,
/// a client will not try the other by itself.
pub(crate) async fn forward(listener: std::net::TcpListener, to: impl ToSocketAddrs) {
    let to: Arc<[SocketAddr]> = to.to_socket_addrs().into_iter().flatten().collect();
    accept_forever(listener, |client| {
        let to = to.clone();
        async move {
            match connect(&to).await {
                Ok(server) => relay(client, server).await,
                // A reset is the nearest thing to the refusal that the client would have met.
                Err(_) => drop(client.set_zero_linger()),
            }
        }
    })
    .await;
}

/// What sends the child's HTTP clients to a proxy on `port`, and not its own servers' traffic.
pub(crate) fn variables(port: u16) -> Vec<(String, String)> {
    let url = format!("http://127.0.0.1:{port}");
    let mut variables = vec![("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned())];
    for (name, value) in [
        ("http_proxy", url.as_str()),
        ("https_proxy", &url),
        ("all_proxy", &url),
        ("no_proxy", "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8"),
    ] {
        variables.extend([name.to_uppercase(), name.to_owned()].map(|name| (name, value.to_owned())));
    }
    variables
}

async fn accept_forever<F>(listener: std::net::TcpListener, handle: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let listener = listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener));
    // The socket is closed by now, so clients are refused and not left waiting.
    let Ok(listener) = listener else { return std::future::pending().await };
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((client, _)) => {
                    let _ = client.set_nodelay(true);
                    connections.spawn(handle(client));
                }
                // Out of descriptors, most likely: let some connections end.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            },
        }
    }
}

/// The first address to answer. A silent one, such as IPv6 with no route, delays the next briefly.
async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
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

/// Copies both ways until both are done, passing a half-close on.
async fn relay(mut a: impl AsyncRead + AsyncWrite + Unpin, mut b: impl AsyncRead + AsyncWrite + Unpin) {
    // After an error both are dropped, which tells each end.
    let _ = copy_bidirectional_with_sizes(&mut a, &mut b, RELAY_BUFFER, RELAY_BUFFER).await;
}

#[cfg(test)]
mod tests;
