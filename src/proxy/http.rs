//! HTTP/1.1 as the proxy speaks it, to its clients and to servers.

use std::fmt::Display;

use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    Request, Response, StatusCode, Version,
    body::{Body, Bytes},
    client,
    client::conn::http1::SendRequest,
    header::{self, HeaderMap, HeaderValue},
    server,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinSet,
};

use super::upstream::Proxy;
use crate::policy::hosts::Destination;

/// hyper stops reading an unfinished head once it holds this much.
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// How much of a reply is moved at a time. It also bounds the head of one.
pub(super) const CHUNK_BYTES: usize = 128 * 1024;
const HOP_BY_HOP: &str = "connection keep-alive proxy-authenticate proxy-authorization \
    proxy-connection te transfer-encoding upgrade";

/// A connection of any kind.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

pub(crate) type Content = UnsyncBoxBody<Bytes, hyper::Error>;
pub(crate) type Reply = Response<Content>;

/// A request that was not sent on, and the line that tells the client why.
pub(super) struct Failure(pub StatusCode, pub String);

impl Failure {
    pub(super) fn into_reply(self) -> Reply {
        let mut reply = Response::new(content(format!("palisade: {}\n", self.1)));
        *reply.status_mut() = self.0;
        reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        reply
    }
}

pub(super) fn unreachable<E: Display>(to: &Destination) -> impl FnOnce(E) -> Failure {
    move |cause| Failure(StatusCode::BAD_GATEWAY, format!("cannot reach {to}: {cause}"))
}

pub(crate) fn content(bytes: impl Into<Bytes>) -> Content {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// How a client is served.
pub(crate) fn server() -> server::conn::http1::Builder {
    let mut builder = server::conn::http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .max_buf_size(MAX_HEAD_BYTES)
        .half_close(true)
        // Unlike `send`, `writev` raises SIGPIPE, which the program around us may not ignore.
        .writev(false)
        .preserve_header_case(true)
        .auto_date_header(false);
    builder
}

/// Starts to speak to a server. The connection lasts no longer than the returned set of tasks.
pub(crate) async fn handshake<B>(server: impl Stream) -> hyper::Result<(SendRequest<B>, JoinSet<()>)>
where
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let mut builder = client::conn::http1::Builder::new();
    builder.preserve_header_case(true).writev(false).max_buf_size(CHUNK_BYTES);
    let (sender, connection) = builder.handshake(TokioIo::new(server)).await?;
    let mut task = JoinSet::new();
    // Its errors surface in the response or its body.
    task.spawn(async { drop(connection.with_upgrades().await) });
    Ok((sender, task))
}

/// Makes a client's request one for `to`, or for the upstream proxy to pass on to it. `host` becomes its `Host`.
pub(super) fn readdress<B>(request: &mut Request<B>, host: &str, proxy: Option<&Proxy>) -> hyper::http::Result<()> {
    let origin = if proxy.is_some() { format!("http://{host}") } else { String::new() };
    let query = request.uri().query().map_or(String::new(), |query| format!("?{query}"));
    let target = format!("{origin}{}{query}", request.uri().path());
    let chunked = request.headers().contains_key(header::TRANSFER_ENCODING);
    drop_hop_by_hop(request.headers_mut());
    if chunked {
        // hyper would otherwise take a GET to have no body.
        request.headers_mut().insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    address(request, &target, host, proxy)
}

pub(super) fn address<B>(
    request: &mut Request<B>,
    target: &str,
    host: &str,
    proxy: Option<&Proxy>,
) -> hyper::http::Result<()> {
    *request.uri_mut() = target.parse()?;
    *request.version_mut() = Version::HTTP_11;
    request.headers_mut().insert(header::HOST, host.parse()?);
    if let Some(login) = proxy.and_then(|proxy| proxy.authorization.clone()) {
        request.headers_mut().insert(header::PROXY_AUTHORIZATION, login);
    }
    Ok(())
}

pub(super) fn drop_hop_by_hop(headers: &mut HeaderMap) {
    // A length beside a chunked body is a lie that the next hop might believe.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let named: Vec<_> = headers.get_all(header::CONNECTION).iter().cloned().collect();
    let named = named.iter().filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(','));
    for name in named.chain(HOP_BY_HOP.split(' ')) {
        headers.remove(name.trim());
    }
}
