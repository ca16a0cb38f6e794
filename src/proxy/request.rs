//! The HTTP proxy: each request of a client is judged, then sent on or refused.

use std::{
    io,
    net::TcpListener,
    sync::{Arc, Mutex, PoisonError},
};

use http_body_util::BodyExt;
use hyper::{
    Method, Request, Response, StatusCode, Uri, Version,
    body::{Body, Incoming},
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, task::JoinSet};

use super::{
    connections::Connections,
    egress::{Manner, Purpose},
    exit::Exit,
    http::{self, Failure, Reply, content, drop_hop_by_hop, handshake, readdress, unreachable},
    inspect::Session,
    tcp::accept_forever,
};
use crate::{
    policy::hosts::{Destination, Flag},
    sandbox::broker::Owner,
};

const USAGE: &str = "this is a proxy; send CONNECT HOST:PORT, or an http:// URL with no user";

impl Exit {
    /// Never returns. Dropping the future ends every connection. With an `owner`, others' clients are shut out.
    pub(crate) async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        connections: Arc<Connections>,
        owner: Option<Owner>,
    ) {
        accept_forever(listener, &connections, |client| {
            let (exit, is_welcome) = (self.clone(), owner.as_ref().is_none_or(|owner| owner.made(&client)));
            let connections = connections.clone();
            async move {
                if is_welcome {
                    serve_client(exit, connections, client).await;
                }
            }
        })
        .await;
    }
}

pub(super) async fn serve_client(exit: Arc<Exit>, connections: Arc<Connections>, stream: TcpStream) {
    let client = Client { exit, connections, tasks: Mutex::default(), session: Default::default() };
    let service = service_fn(|request| async { client.answer(request).await });
    // An error here is the client's own: it left, or sent what hyper has answered with a 4xx.
    let _ = http::server().serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    let mut tasks = client.tasks.into_inner().unwrap_or_else(PoisonError::into_inner);
    while tasks.join_next().await.is_some() {}
}

struct Client {
    exit: Arc<Exit>,
    connections: Arc<Connections>,
    /// Its tunnel and its connections to servers, held here so that they end with the proxy.
    tasks: Mutex<JoinSet<()>>,
    /// With the inspected host that it last sent a plain request to.
    session: tokio::sync::Mutex<Option<Session>>,
}

impl Client {
    /// An error hangs up on the client.
    async fn answer(&self, request: Request<Incoming>) -> io::Result<Reply> {
        let is_tunnel = request.method() == Method::CONNECT;
        // Where nobody asked for a proxy, its error page must not pass for the server's answer.
        let hangs_up = !is_tunnel && self.exit.egress.manner != Manner::Enforcing;
        let answer = match destination(request.uri(), is_tunnel) {
            None => Err(Failure(StatusCode::BAD_REQUEST, USAGE.to_owned())),
            Some(to) if is_tunnel => self.tunnel(request, &to).await,
            Some(to) => {
                let mut session = self.session.lock().await;
                *session = session.take().filter(|kept| kept.leads_to(&to)).or_else(|| self.exit.session(&to));
                match &mut *session {
                    Some(session) => return Box::pin(session.answer(request)).await,
                    None => self.pass_on(request, &to).await,
                }
            }
        };
        match answer {
            Ok(reply) => Ok(reply),
            Err(Failure(_, reason)) if hangs_up => Err(io::Error::other(reason)),
            Err(failure) => Ok(failure.into_reply()),
        }
    }

    async fn tunnel(&self, request: Request<Incoming>, to: &Destination) -> Result<Reply, Failure> {
        let (tunnel, connections) = (self.exit.tunnel(to).await?, Arc::clone(&self.connections));
        self.spawn(async move {
            if let Ok(upgraded) = hyper::upgrade::on(request).await
                && let Ok(client) = upgraded.downcast::<TokioIo<TcpStream>>()
            {
                tunnel.carry(connections.inside(client.io.into_inner()), client.read_buf).await;
            }
        });
        Ok(Response::new(content("")))
    }

    /// One request on a connection of its own, so that none reaches a host judged for another.
    async fn pass_on(&self, mut request: Request<Incoming>, to: &Destination) -> Result<Reply, Failure> {
        let reads = [Method::GET, Method::HEAD].contains(request.method()) && request.body().is_end_stream();
        if !reads {
            self.exit.egress.record_upload(to);
        }
        let flag = if reads { self.exit.egress.flag_for_downloads } else { Flag::AllowHost };
        let (server, proxy) = self.exit.egress.open(to, Purpose::PlainRequest, flag).await?;
        let host = if to.port == 80 { to.host.to_string() } else { to.to_string() };
        readdress(&mut request, &host, proxy).map_err(unreachable(to))?;
        let (mut sender, mut task) = handshake(server).await.map_err(unreachable(to))?;
        self.spawn(async move { drop(task.join_next().await) });
        let mut response = sender.send_request(request).await.map_err(unreachable(to))?;
        drop_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        Ok(response.map(BodyExt::boxed_unsync))
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut tasks = self.tasks.lock().unwrap_or_else(PoisonError::into_inner);
        while tasks.try_join_next().is_some() {}
        tasks.spawn(task);
    }
}

/// Only the request line counts; a `Host` header never chooses the server.
fn destination(uri: &Uri, is_tunnel: bool) -> Option<Destination> {
    let well_formed = match uri.scheme_str() {
        None => is_tunnel && uri.port().is_some(),
        Some(scheme) => !is_tunnel && scheme == "http",
    };
    Destination::parse(uri.authority().filter(|_| well_formed)?.as_str(), 80)
}
