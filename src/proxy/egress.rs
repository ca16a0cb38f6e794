//! Decides whether a destination may be reached, and connects to it. Every connection out of a run starts here.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    sync::Arc,
    time::Duration,
};

use http_body_util::Empty;
use hyper::{Method, Request, StatusCode, body::Bytes};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, sync::oneshot, time::timeout};

use super::{
    http::{Failure, Stream, address, handshake, unreachable},
    tcp::connect,
    upstream::{Proxy, Upstream},
};
use crate::{
    policy::{
        hosts::{Barred, Destination, Flag, Host, HostRule, check_addresses, check_name},
        names::{Network, SandboxMode},
        outcome::Denial,
    },
    sandbox::Boundary,
};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Behind a proxy, outside names often fail to resolve, or the queries go unanswered.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(2);
type Resolver = Arc<dyn Fn(&str, u16) -> io::Result<Vec<SocketAddr>> + Send + Sync>;

/// Why the proxy runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    Enforcing,
    /// To record what it would refuse. Everything goes through.
    Recording,
    /// Only to put credentials in, where the network is open. Everything else goes through, unrecorded.
    Passing,
}

impl Manner {
    pub(crate) fn of(boundary: &Boundary) -> Self {
        match boundary.options.mode {
            _ if boundary.network.mode == Network::Open => Self::Passing,
            SandboxMode::Off => Self::Passing,
            SandboxMode::Observe => Self::Recording,
            SandboxMode::BestEffort | SandboxMode::Required => Self::Enforcing,
        }
    }
}

/// What a connection is for. An upstream proxy is chosen, and spoken to, accordingly.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Tunnel,
    PlainRequest,
}

pub(crate) struct Egress {
    pub manner: Manner,
    /// What a refused download is told to add.
    pub flag_for_downloads: Flag,
    /// The hosts that may be uploaded to.
    pub open_rules: Vec<HostRule>,
    rules: Vec<HostRule>,
    upstream: Upstream,
    on_refusal: Arc<dyn Fn(Denial) + Send + Sync>,
    pub(super) resolver: Resolver,
}

impl Egress {
    pub(crate) fn new(rules: Vec<HostRule>, upstream: Upstream, on_refusal: Arc<dyn Fn(Denial) + Send + Sync>) -> Self {
        let resolver = Arc::new(|name: &str, port| Ok((name, port).to_socket_addrs()?.collect()));
        Self {
            manner: Manner::Enforcing,
            flag_for_downloads: Flag::AllowHost,
            open_rules: Vec::new(),
            rules,
            upstream,
            on_refusal,
            resolver,
        }
    }

    /// A connection that leads to `to`. If a proxy comes with it, requests must be addressed to that.
    /// A refusal proposes `flag`.
    pub(super) async fn open(
        &self,
        to: &Destination,
        purpose: Purpose,
        flag: Flag,
    ) -> Result<(Box<dyn Stream>, Option<&Proxy>), Failure> {
        let opening = async {
            match self.dial(to, purpose, flag).await? {
                (server, Some(proxy)) if purpose == Purpose::Tunnel => Ok((through(proxy, server, to).await?, None)),
                (server, proxy) => Ok((Box::new(server) as Box<dyn Stream>, proxy)),
            }
        };
        let opened = timeout(CONNECT_TIMEOUT, opening).await;
        opened.map_err(|_| Failure(StatusCode::GATEWAY_TIMEOUT, format!("{to} does not answer")))?
    }

    /// False if a lookup of a granted name shows that no connection to it could be made.
    pub(super) async fn may_exist(&self, host: &Host) -> bool {
        let to = Destination { host: host.clone(), port: 0 };
        self.upstream.proxy_for(&to, true).is_some() || self.addresses(&to).await.is_ok()
    }

    pub(super) fn record(&self, denial: Denial) {
        (self.on_refusal)(denial);
    }

    /// Under `--sandbox observe`, records that `--fetch` would be too little for `to`.
    pub(super) fn record_upload(&self, to: &Destination) {
        if self.manner == Manner::Recording && check_name(&self.open_rules, to) == Err(Barred::NotGranted) {
            self.record(Barred::NotGranted.denial(to));
        }
    }

    /// A connection to `to`, or to the upstream proxy that comes with it.
    async fn dial(
        &self,
        to: &Destination,
        purpose: Purpose,
        flag: Flag,
    ) -> Result<(TcpStream, Option<&Proxy>), Failure> {
        let refuse = |barred: Barred| {
            if self.manner != Manner::Passing {
                self.record(barred.denial_with(flag, to));
            }
            match self.manner {
                Manner::Recording | Manner::Passing => Ok(()),
                Manner::Enforcing => Err(Failure(StatusCode::FORBIDDEN, barred.reason(flag, to))),
            }
        };
        check_name(&self.rules, to).or_else(refuse)?;
        let setting = self.upstream.proxy_for(to, purpose == Purpose::Tunnel);
        let deadline = if setting.is_some() { LOOKUP_BEHIND_PROXY } else { CONNECT_TIMEOUT };
        let found = timeout(deadline, self.addresses(to)).await.unwrap_or_else(|late| Err(late.into()));
        if let Ok(found) = &found {
            if self.manner == Manner::Recording {
                self.record_private(found, flag);
            } else {
                check_addresses(&self.rules, found).or_else(refuse)?;
            }
        }
        let Some(setting) = setting else {
            let server = connect(&found.map_err(unreachable(to))?).await;
            return Ok((server.map_err(unreachable(to))?, None));
        };
        let proxy = setting.as_ref().map_err(unreachable(to))?;
        let server = async { connect(&self.addresses(&proxy.at).await?).await }.await;
        let server = server.map_err(|cause| format!("the upstream proxy failed: {cause}"));
        Ok((server.map_err(unreachable(to))?, Some(proxy)))
    }

    /// A name that leads to private addresses needs a grant for each of them too.
    fn record_private(&self, found: &[SocketAddr], flag: Flag) {
        for address in found {
            let to = Destination { host: Host::Address(address.ip().to_canonical()), port: address.port() };
            match check_addresses(&self.rules, &[*address]) {
                Ok(()) => {}
                Err(Barred::Private(_)) => self.record(Barred::NotGranted.denial_with(flag, &to)),
                Err(barred) => self.record(barred.denial(&to)),
            }
        }
    }

    async fn addresses(&self, of: &Destination) -> io::Result<Vec<SocketAddr>> {
        match of.host.fixed_addresses().as_slice() {
            [] => self.resolve(&of.host.to_string(), of.port).await,
            fixed => Ok(fixed.iter().map(|address| (*address, of.port).into()).collect()),
        }
    }

    /// Uses a thread of its own: a runtime would wait at shutdown for a lookup in its pool.
    async fn resolve(&self, name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        let (resolver, name) = (self.resolver.clone(), name.to_owned());
        let (answer, answered) = oneshot::channel();
        std::thread::Builder::new().spawn(move || answer.send(resolver(&name, port)))?;
        answered.await.map_err(io::Error::other)?
    }
}

/// Asks the upstream proxy, which is at the other end of `line`, for a tunnel to `to`.
async fn through(proxy: &Proxy, line: TcpStream, to: &Destination) -> Result<Box<dyn Stream>, Failure> {
    let mut ask = Request::new(Empty::<Bytes>::new());
    *ask.method_mut() = Method::CONNECT;
    address(&mut ask, &to.to_string(), &to.to_string(), Some(proxy)).map_err(unreachable(to))?;
    let (mut sender, _task) = handshake(line).await.map_err(unreachable(to))?;
    let answer = sender.send_request(ask).await.map_err(unreachable(to))?;
    if !answer.status().is_success() {
        return Err(unreachable(to)(format!("the upstream proxy says {}", answer.status())));
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(answer).await.map_err(unreachable(to))?)))
}
