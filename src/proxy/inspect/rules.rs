//! What a request to an inspected host may be, judged by its head alone. No side effects.

use hyper::{
    Method,
    header::{self, HeaderMap},
    http::request::Parts,
};

use super::{git, refusal::Refusal, terms::Uploads};
use crate::policy::hosts::{Destination, Host};

pub(super) const LONGEST_TARGET: usize = 8 << 10;

/// With these, frameworks treat a GET as a request of another method.
const METHOD_HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
/// With these, some servers go by another host or path than the one that was judged.
const ROUTING_HEADERS: [&str; 5] = ["forwarded", "x-forwarded-host", "x-host", "x-original-url", "x-rewrite-url"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Download {
    /// A GET or a HEAD. It goes on with no body, whatever follows it.
    Read,
    /// Its body has yet to pass [`git::checked`].
    GitFetch,
}

/// Returns what kind of download the request is, where it has to be one.
pub(super) fn judge(head: &Parts, to: &Destination, uploads: Uploads) -> Result<Option<Download>, Refusal> {
    if head.uri.path_and_query().is_some_and(|target| target.as_str().len() > LONGEST_TARGET) {
        return Err(Refusal::TooLong);
    }
    if !names_only(head, to) {
        return Err(Refusal::OtherHost);
    }
    let download = match uploads {
        Uploads::Refused => Some(download(head).map_err(Refusal::Upload)?),
        Uploads::Allowed => None,
    };
    if !head.uri.path().starts_with('/') || [Method::CONNECT, Method::TRACE].contains(&head.method) {
        return Err(Refusal::Malformed);
    }
    if needs_upgrade(&head.headers) {
        return Err(Refusal::Upgrade);
    }
    Ok(download)
}

fn download(head: &Parts) -> Result<Download, &'static str> {
    let has = |name: &str| head.headers.contains_key(name);
    if needs_upgrade(&head.headers) {
        return Err("an upgrade, such as to a WebSocket, is none");
    }
    if has_any(&head.headers, &METHOD_HEADERS) || parameters(head).any(|(name, _)| name == "_method") {
        return Err("this request asks to be taken for another method");
    }
    if git::is_fetch(head) {
        return Ok(Download::GitFetch);
    }
    if ![Method::GET, Method::HEAD].contains(&head.method) {
        return Err("this is no GET, HEAD or git fetch");
    }
    if has("transfer-encoding") || head.headers.get_all(header::CONTENT_LENGTH).iter().any(|length| length != "0") {
        return Err("this request has a body");
    }
    Ok(Download::Read)
}

/// Java and others offer these with any plain request, and carry on when the offer is dropped.
fn needs_upgrade(headers: &HeaderMap) -> bool {
    headers.get_all(header::UPGRADE).iter().any(|offer| offer != "h2c" && !offer.as_bytes().starts_with(b"TLS/"))
}

/// Servers in the CGI tradition read `_` in a header's name as `-`.
fn has_any(headers: &HeaderMap, names: &[&str]) -> bool {
    headers.keys().any(|name| names.contains(&name.as_str().replace('_', "-").as_str()))
}

fn names_only(head: &Parts, to: &Destination) -> bool {
    let hosts = head.headers.get_all(header::HOST).iter().map(|host| host.to_str().unwrap_or_default());
    let mut named = hosts.chain(head.uri.authority().map(|authority| authority.as_str()));
    named.all(|name| same_host(name, to).is_some()) && !has_any(&head.headers, &ROUTING_HEADERS)
}

/// The host in `HOST[:PORT]`, if that is `to`. A client that connects to `localhost` is seen going to an address.
pub(super) fn same_host(authority: &str, to: &Destination) -> Option<Host> {
    let Destination { host, port } = Destination::parse(authority, to.port)?;
    let is_alias = host.fixed_addresses().iter().any(|address| to.host.fixed_addresses().contains(address));
    (port == to.port && (host == to.host || is_alias)).then_some(host)
}

/// The name that the server has to prove, unless the client's TLS greeting asks for another host.
pub(super) fn server_name(asked: Option<&str>, to: &Destination) -> Option<Host> {
    match asked {
        Some(name) => same_host(name, to),
        None => Some(to.host.clone()),
    }
}

/// The query's names, in lower case, and its values. Both are decoded.
pub(super) fn parameters(head: &Parts) -> impl Iterator<Item = (String, Vec<u8>)> {
    head.uri.query().unwrap_or_default().split(['&', ';']).map(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy().to_lowercase();
        (name, percent_encoding::percent_decode_str(value).collect())
    })
}

pub(super) fn is_npm_audit(head: &Parts) -> bool {
    head.method == Method::POST && head.uri.path().contains("/-/npm/v1/security/")
}
