//! A request of Palisade's own.

use std::{path::PathBuf, sync::Arc};

use http_body_util::{BodyExt, Full, Limited};
use hyper::{Method, Request, Uri, body::Bytes, header};

use super::{roots, tls::Verifier, wire::wire};
use crate::{
    base::error::{Context, Error, Result, bail},
    policy::hosts::{Destination, Flag},
    proxy::{
        egress::{Egress, Manner, Purpose},
        http::{address, handshake},
        upstream::Upstream,
    },
};

const LARGEST_REPLY: usize = 1 << 20;

/// Sends JSON with TLS, or to this machine, and returns the body of a successful reply.
pub(crate) async fn post_json(url: &str, body: Vec<u8>, upstream: Upstream, root_files: &[PathBuf]) -> Result<Vec<u8>> {
    let uri: Uri = url.parse().context(|| "the URL is not valid".into())?;
    let (is_secure, host) = (uri.scheme_str() == Some("https"), uri.authority().map_or("", |it| it.as_str()));
    let Some(to) =
        Destination::parse(host, if is_secure { 443 } else { 80 }).filter(|to| is_secure || to.is_loopback())
    else {
        bail!("the URL must start with https://")
    };
    let attempt = || format!("cannot reach {to}");
    let mut egress = Egress::new(Vec::new(), upstream, Arc::new(|_| {}));
    egress.manner = Manner::Passing;
    let (mut server, _) =
        egress.open(&to, Purpose::Tunnel, Flag::AllowHost).await.map_err(|failure| Error::new(failure.1))?;
    if is_secure {
        server =
            Verifier::new(&roots::load(root_files)?)?.connect(wire(server), &to.host).await.context(attempt)?.stream;
    }
    let mut request = Request::new(Full::new(Bytes::from(body)));
    *request.method_mut() = Method::POST;
    request.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    request.headers_mut().insert(header::USER_AGENT, header::HeaderValue::from_static("palisade"));
    address(&mut request, uri.path_and_query().map_or("/", |it| it.as_str()), host, None).context(attempt)?;
    let (mut sender, _task) = handshake(server).await.context(attempt)?;
    let reply = sender.send_request(request).await.context(attempt)?;
    if !reply.status().is_success() {
        bail!("{to} says {}", reply.status());
    }
    Ok(Limited::new(reply.into_body(), LARGEST_REPLY).collect().await.context(attempt)?.to_bytes().into())
}
