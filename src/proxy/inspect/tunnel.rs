//! From a tunnel's first bytes to its requests.

use std::io;

use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::server::Acceptor;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt},
    sync::Mutex,
    time::timeout,
};
use tokio_rustls::LazyConfigAcceptor;

use super::{
    rules,
    session::{Route, Session},
    wire::{Wire, wire},
};
use crate::{
    policy::hosts::Host,
    proxy::{
        egress::CONNECT_TIMEOUT,
        http::{self, Stream},
    },
};

const TLS_HANDSHAKE: u8 = 22;
/// Fatal alerts, as whole records: `bad_certificate`, `access_denied` and `handshake_failure`.
const BAD_CERTIFICATE: [u8; 7] = [21, 3, 3, 0, 2, 2, 42];
const ACCESS_DENIED: [u8; 7] = [21, 3, 3, 0, 2, 2, 49];
const HANDSHAKE_FAILURE: [u8; 7] = [21, 3, 3, 0, 2, 2, 40];
const NOT_HTTP: &str = "only HTTP/1.1 passes to this host, plain or inside TLS";

enum Opening {
    Tls,
    Http,
    Other,
    /// The client left without a word.
    Nothing,
}

impl Session {
    /// `server` is the connection that `open_tunnel` made.
    pub(in crate::proxy) async fn serve_tunnel(mut self, client: impl Stream, server: Box<dyn Stream>) {
        let (mut client, mut server) = (wire(client), wire(server));
        match opening(&mut client, &mut server).await {
            Opening::Nothing => {}
            Opening::Tls => self.enforce_tls(client, server).await,
            Opening::Http => {
                self.adopt(Route::Tunnel, Box::new(server)).await;
                self.serve_requests(Box::new(client)).await;
            }
            Opening::Other => self.refuse_tunnel(NOT_HTTP),
        }
    }

    /// The server is verified first, so that the client's own handshake fails where it would have failed directly.
    async fn enforce_tls(mut self, client: Wire, server: Wire) {
        let hello = match timeout(CONNECT_TIMEOUT, LazyConfigAcceptor::new(Acceptor::default(), client)).await {
            Ok(Ok(hello)) => hello,
            Ok(Err(_)) | Err(_) => return self.deny("the client's TLS greeting is malformed"),
        };
        let Some(host) = rules::server_name(hello.client_hello().server_name(), &self.to) else {
            self.deny("the client's TLS greeting names another host");
            return end_with(ACCESS_DENIED, hello.io).await;
        };
        let server = match self.verify(server, &host).await {
            Ok(server) => server,
            Err(cause) => {
                let is_certificate = matches!(tls_error(&cause), Some(rustls::Error::InvalidCertificate(_)));
                let alert = if is_certificate { BAD_CERTIFICATE } else { HANDSHAKE_FAILURE };
                return end_with(alert, hello.io).await;
            }
        };
        match self.inspector.tls.accept(hello, &host).await {
            Ok(client) => {
                self.adopt(Route::Tls(host), server).await;
                self.serve_requests(client).await;
            }
            Err(cause) => match tls_error(&cause) {
                None => {}
                Some(rustls::Error::NoApplicationProtocol) => self.refuse_tunnel(NOT_HTTP),
                Some(cause) => self.deny(&format!(
                    "the client did not accept the run's certificate ({cause}); have it trust the file $SSL_CERT_FILE"
                )),
            },
        }
    }

    /// A failure has been recorded.
    pub(super) async fn verify(&mut self, server: Wire, host: &Host) -> io::Result<Box<dyn Stream>> {
        let verified = timeout(CONNECT_TIMEOUT, self.inspector.tls.verifier.connect(server, host)).await;
        let verified =
            verified.unwrap_or_else(|late| Err(late.into())).inspect_err(|cause| match tls_error(cause) {
                Some(rustls::Error::InvalidCertificate(fault)) => self.deny(&format!(
                    "the server's certificate cannot be verified ({fault}), so nothing was sent; \
                 if it comes from an authority of your own, name that in SSL_CERT_FILE"
                )),
                _ => self.deny(&format!("TLS with the server failed ({cause})")),
            })?;
        self.lacks_client_certificate = verified.wants_client_certificate;
        Ok(verified.stream)
    }

    async fn serve_requests(&mut self, client: Box<dyn Stream>) {
        let session = Mutex::new(self);
        let service = service_fn(|request| async { session.lock().await.answer(request).await });
        // A `Wire` joins the pieces itself.
        let served = http::server().writev(true).serve_connection(TokioIo::new(client), service).await;
        let session = session.into_inner();
        if served.is_err_and(|error| error.is_parse()) {
            session.refuse_tunnel(&format!("a request was malformed or too large: {NOT_HTTP}"));
        }
    }
}

/// Nothing is consumed. A web server never speaks first, except to end a connection that has lain idle.
async fn opening(client: &mut Wire, server: &mut Wire) -> Opening {
    let is_greeting = |said: &[u8]| !said.is_empty() && !said.starts_with(b"HTTP/") && said[0] != ACCESS_DENIED[0];
    tokio::select! {
        said = client.fill_buf() => match said {
            Ok([TLS_HANDSHAKE, ..]) => Opening::Tls,
            Ok([b'A'..=b'Z', ..]) => Opening::Http,
            Ok([_, ..]) => Opening::Other,
            Ok([]) | Err(_) => Opening::Nothing,
        },
        said = server.fill_buf() => if said.is_ok_and(is_greeting) { Opening::Other } else { Opening::Nothing },
    }
}

async fn end_with(alert: [u8; 7], mut client: Wire) {
    if client.write_all(&alert).await.is_ok() {
        let _ = client.shutdown().await;
    }
}

fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}
