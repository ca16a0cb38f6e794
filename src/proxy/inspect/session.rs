//! One client's requests to one inspected host, over a connection to the server that is kept between them.

use std::{io, sync::Arc, time::Duration};

use http_body_util::{BodyExt, Limited};
use hyper::{
    Request, StatusCode, Version,
    body::Incoming,
    client::conn::http1::SendRequest,
    header::{self},
    http::request::Parts,
};
use tokio::{task::JoinSet, time::timeout};

use super::{
    echo, git,
    login::{self, Channel},
    refusal::Refusal,
    rules,
    rules::Download,
    terms::{Inspector, Terms},
    wire::wire,
};
use crate::{
    policy::{
        hosts::{Destination, Flag, Host},
        outcome::{Denial, HttpRequest},
    },
    proxy::{
        egress::{Egress, Purpose},
        http::{Content, Failure, Reply, Stream, content, drop_hop_by_hop, handshake, readdress, unreachable},
        upstream::Proxy,
    },
};

/// A client that is still sending would get a reset in place of the refusal.
const REFUSED_BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// How the client's requests arrive, and so how they go on.
#[derive(Clone)]
pub(super) enum Route {
    /// As `GET http://host/`.
    Proxy,
    Tunnel,
    /// The server has to prove this name.
    Tls(Host),
}

struct Line {
    sender: SendRequest<Content>,
    proxy: Option<Proxy>,
    _task: JoinSet<()>,
}

pub(in crate::proxy) struct Session {
    egress: Arc<Egress>,
    pub(super) inspector: Arc<Inspector>,
    pub(super) to: Destination,
    pub(super) terms: Terms,
    route: Route,
    line: Option<Line>,
    /// The server asked for one. It may do without.
    pub(super) lacks_client_certificate: bool,
}

impl Session {
    /// `None` if `to` is not inspected.
    pub(in crate::proxy) fn of(egress: &Arc<Egress>, inspector: &Arc<Inspector>, to: &Destination) -> Option<Self> {
        let terms = inspector.terms(to, egress.manner)?;
        let (egress, inspector, to) = (Arc::clone(egress), Arc::clone(inspector), to.clone());
        Some(Self { egress, inspector, to, terms, route: Route::Proxy, line: None, lacks_client_certificate: false })
    }

    pub(in crate::proxy) fn leads_to(&self, to: &Destination) -> bool {
        self.to == *to
    }

    pub(in crate::proxy) async fn open_tunnel(&self) -> Result<Box<dyn Stream>, Failure> {
        Ok(self.open(Purpose::Tunnel).await?.0)
    }

    /// An error hangs up on the client.
    pub(in crate::proxy) async fn answer(&mut self, request: Request<Incoming>) -> io::Result<Reply> {
        let (mut head, body) = request.into_parts();
        let (mut entry, mut body) = (self.entry(&head), Some(body));
        let prepared = match self.admit(&mut head, &mut body).await {
            Ok(content) => self.line().await.map(|line| (content, line)),
            Err(refusal) => Err(self.refuse(&head, refusal)),
        };
        entry.refusal = prepared.as_ref().err().map(|Failure(_, reason)| reason.clone());
        // Nothing leaves before it is in the log.
        let logged = (self.inspector.audit)(entry).map_err(|error| {
            self.deny(&format!("a request was not sent: {error}"));
            Failure(StatusCode::SERVICE_UNAVAILABLE, "the audit log cannot be written, so nothing is sent".into())
        });
        match logged.and(prepared) {
            Ok((content, line)) => self.send(Request::from_parts(head, content), line).await,
            Err(failure) => {
                if let Some(mut body) = body.filter(|_| !head.headers.contains_key(header::EXPECT)) {
                    let drain = async { while let Some(Ok(_)) = body.frame().await {} };
                    let _ = timeout(REFUSED_BODY_TIMEOUT, drain).await;
                }
                Ok(failure.into_reply())
            }
        }
    }

    fn entry(&self, head: &Parts) -> HttpRequest {
        let path = head.uri.path_and_query().map_or("", |path| path.as_str());
        let path = if path.len() > rules::LONGEST_TARGET { "(too long)" } else { path };
        HttpRequest { method: head.method.to_string(), host: self.to.to_string(), path: path.into(), refusal: None }
    }

    /// The whole decision on one request. Returns the body to send, and takes the client's if it reads that.
    async fn admit(&self, head: &mut Parts, body: &mut Option<Incoming>) -> Result<Content, Refusal> {
        let as_sent = |body: &mut Option<Incoming>| body.take().map_or(content(""), BodyExt::boxed_unsync);
        let download = rules::judge(head, &self.to, self.terms.uploads)?;
        if !self.terms.credentials.is_empty() {
            let is_private = matches!(self.route, Route::Tls(_)) || self.to.is_loopback();
            let channel = if is_private { Channel::Private } else { Channel::Exposed };
            login::put_in(head, &self.terms.credentials, channel)?;
            if let Some(name) = login::misplaced(head, &self.terms.credentials) {
                self.deny(&format!("the stand-in of {name} was sent as it is, outside an authentication header"));
            }
        }
        match (download, body.take_if(|_| download == Some(Download::GitFetch))) {
            (None, _) => Ok(as_sent(body)),
            (Some(_), None) => {
                head.headers.remove(header::CONTENT_LENGTH);
                Ok(content(""))
            }
            (Some(_), Some(body)) => {
                let sent = Limited::new(body, git::LARGEST_REQUEST).collect().await.or(Err(git::TOO_LARGE))?;
                Ok(content(git::checked(&mut head.headers, &sent.to_bytes())?))
            }
        }
    }

    async fn send(&mut self, mut request: Request<Content>, mut line: Line) -> io::Result<Reply> {
        let host = self.host_header(&request);
        readdress(&mut request, &host, line.proxy.as_ref()).map_err(io::Error::other)?;
        let wanted =
            self.terms.echoes.as_ref().and_then(|echoes| echo::ask_for_plain_reply(request.headers_mut(), echoes));
        // If the server hangs up, so do we: clients know when to try again after that.
        let response = line.sender.send_request(request).await;
        if response.is_err() && self.lacks_client_certificate {
            self.refuse_tunnel("the server hung up after it asked for a client certificate, which the proxy lacks");
        }
        let mut response = response.map_err(io::Error::other)?;
        self.line = Some(line);
        *response.version_mut() = Version::HTTP_11;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            return Err(io::Error::other("the server left HTTP unasked"));
        }
        let Some(echoes) = self.terms.echoes.clone() else {
            drop_hop_by_hop(response.headers_mut());
            return Ok(response.map(BodyExt::boxed_unsync));
        };
        let (egress, target) = (self.egress.clone(), self.to.to_string());
        let on_echo = move || egress.record(denial("receive", &target, "a reply held a credential, which was masked"));
        Ok(echo::masked(response, wanted, echoes, Box::new(on_echo)).unwrap_or_else(|reason| {
            self.egress.record(denial("receive", &self.to.to_string(), reason));
            Failure(StatusCode::BAD_GATEWAY, reason.into()).into_reply()
        }))
    }

    /// In one spelling, with the name by which the client knows the server.
    fn host_header(&self, request: &Request<Content>) -> String {
        let stated = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
        let host = stated.and_then(|stated| rules::same_host(stated, &self.to)).unwrap_or(self.to.host.clone());
        let usual_port = if matches!(self.route, Route::Tls(_)) { 443 } else { 80 };
        if self.to.port == usual_port { host.to_string() } else { format!("{host}:{}", self.to.port) }
    }

    /// Takes a connection for the requests to come.
    pub(super) async fn adopt(&mut self, route: Route, server: Box<dyn Stream>) {
        self.route = route;
        self.line = handshake(server).await.ok().map(|(sender, _task)| Line { sender, proxy: None, _task });
    }

    /// The kept connection, or else a new one, which is judged and verified as the first was.
    async fn line(&mut self) -> Result<Line, Failure> {
        if let Some(mut line) = self.line.take()
            && line.sender.ready().await.is_ok()
        {
            return Ok(line);
        }
        let purpose = if matches!(self.route, Route::Proxy) { Purpose::PlainRequest } else { Purpose::Tunnel };
        let (mut server, proxy) = self.open(purpose).await?;
        let proxy = proxy.cloned();
        if let Route::Tls(host) = self.route.clone() {
            server = self.verify(wire(server), &host).await.map_err(unreachable(&self.to))?;
        }
        let (sender, _task) = handshake(server).await.map_err(unreachable(&self.to))?;
        Ok(Line { sender, proxy, _task })
    }

    async fn open(&self, purpose: Purpose) -> Result<(Box<dyn Stream>, Option<&Proxy>), Failure> {
        self.egress.open(&self.to, purpose, Flag::Fetch).await
    }

    fn refuse(&self, head: &Parts, refusal: Refusal) -> Failure {
        let (status, mut reason) = (refusal.status(), refusal.reason(&self.to));
        let path = if refusal == Refusal::TooLong { "" } else { head.uri.path() };
        let mut denial = denial("send", &format!("{} {}{path}", head.method, self.to), &reason);
        if rules::is_npm_audit(head) {
            denial.note = Some("npm's audit is no download, and npm does without it; pass --no-audit to npm".into());
        } else if matches!(refusal, Refusal::Upload(_)) {
            denial.suggest(vec![self.to.flag(Flag::AllowHost)]);
            reason = format!("{reason}; to allow that, add {}", self.to.flag(Flag::AllowHost));
        }
        self.egress.record(denial);
        Failure(status, reason)
    }

    /// Records a refusal that no flag lifts.
    pub(super) fn deny(&self, reason: &str) {
        self.egress.record(denial("connect", &self.to.to_string(), reason));
    }

    /// Records that the client needs a plain tunnel. A host with a credential never gets one.
    pub(super) fn refuse_tunnel(&self, reason: &str) {
        let allow = Vec::from_iter(self.terms.credentials.is_empty().then(|| self.to.flag(Flag::AllowHost)));
        self.egress.record(Denial::new("connect", self.to.to_string(), allow, Some(reason.into())));
    }
}

fn denial(operation: &str, target: &str, note: &str) -> Denial {
    Denial::new(operation, target, Vec::new(), Some(note.into()))
}
