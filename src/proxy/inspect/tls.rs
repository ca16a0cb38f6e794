//! Both ends of TLS: towards the command as the run's authority, and towards a server that must prove its name.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use rustls::{
    ClientConfig, RootCertStore, ServerConfig, SignatureScheme,
    client::ResolvesClientCert,
    pki_types::{CertificateDer, ServerName},
    sign::CertifiedKey,
};
use tokio_rustls::{StartHandshake, TlsConnector};

use super::{
    authority::Authority,
    roots,
    wire::{Adapter, Wire},
};
use crate::{
    base::error::{Context, Result},
    policy::hosts::Host,
    proxy::http::{CHUNK_BYTES, Stream},
};

pub(super) const HTTP_1: &[u8] = b"http/1.1";

pub(super) struct Tls {
    authority: Authority,
    pub verifier: Verifier,
}

/// The end towards servers.
pub(super) struct Verifier(ClientConfig);

/// A connection to a server that has proved its name.
pub(super) struct Verified {
    pub stream: Box<dyn Stream>,
    pub wants_client_certificate: bool,
}

impl Tls {
    /// Servers are verified against the machine's roots. The command's bundle in `temp` has the authority too.
    pub(super) fn new(root_files: &[PathBuf], temp: &Path) -> Result<Self> {
        let mut roots = roots::load(root_files)?;
        let verifier = Verifier::new(&roots)?;
        let authority = Authority::new().context(|| "cannot make the run's certificate authority".into())?;
        roots.push(authority.certificate.clone());
        roots::write(&roots, temp)?;
        Ok(Self { authority, verifier })
    }

    pub(super) async fn accept(&self, hello: StartHandshake<Wire>, host: &Host) -> io::Result<Box<dyn Stream>> {
        let (certificate, key) = self.authority.certify(&bare(host)).map_err(io::Error::other)?;
        let builder = ServerConfig::builder_with_provider(self.verifier.0.crypto_provider().clone());
        let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        let mut config =
            builder.with_no_client_auth().with_single_cert(vec![certificate], key).map_err(io::Error::other)?;
        config.alpn_protocols = vec![HTTP_1.to_vec(), b"http/1.0".to_vec()];
        config.send_tls13_tickets = 0;
        let stream =
            hello.into_stream_with(Arc::new(config), |session| session.set_buffer_limit(Some(2 * CHUNK_BYTES)));
        Ok(Box::new(stream.await?))
    }
}

impl Verifier {
    pub(super) fn new(roots: &[CertificateDer<'static>]) -> Result<Self> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        #[allow(deprecated, reason = "it has no post-quantum key exchange, but builds with a plain C compiler")]
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().context(|| "cannot set up TLS".into())?;
        let mut towards_servers = builder.with_root_certificates(store).with_no_client_auth();
        towards_servers.alpn_protocols = vec![HTTP_1.to_vec()];

        Ok(Self(towards_servers))
    }

    pub(super) async fn connect(&self, server: Wire, host: &Host) -> io::Result<Verified> {
        let (mut config, asked) = (self.0.clone(), Arc::new(NoCertificate::default()));
        config.client_auth_cert_resolver = asked.clone();
        let name = ServerName::try_from(bare(host)).map_err(io::Error::other)?;
        let stream = TlsConnector::from(Arc::new(config)).connect(name, server).await?;
        Ok(Verified {
            stream: Box::new(Adapter::new(stream)),
            wants_client_certificate: asked.0.load(Ordering::Relaxed),
        })
    }
}

/// As a certificate spells it: an IPv6 address has no brackets.
fn bare(host: &Host) -> String {
    match host {
        Host::Name(name) => name.clone(),
        Host::Address(address) => address.to_string(),
    }
}

/// Has none to show, and remembers whether the server asked.
#[derive(Debug, Default)]
struct NoCertificate(AtomicBool);

impl ResolvesClientCert for NoCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.0.store(true, Ordering::Relaxed);
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}
