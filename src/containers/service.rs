//! Listens for the command's requests, for as long as one sandbox lives.

use std::{
    convert::Infallible,
    net::Ipv4Addr,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context as TaskContext, Poll},
};

use http_body_util::BodyExt;
use hyper::{
    Request, Response, StatusCode,
    body::{Body, Bytes, Frame, Incoming, SizeHint},
    header::{self, HeaderValue},
    service::service_fn,
    upgrade::{self, OnUpgrade},
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpStream, sync::OnceCell, task::JoinSet};

use super::{
    janitor::Janitor,
    owned::{LABEL, Owned},
    ports::Listening,
    refusal::Stop,
    server::{Audit, Outcome, Server, State},
};
use crate::{
    audit,
    base::{
        error::{Context, Result},
        variables::Variables,
    },
    facts::Engine,
    policy::{images::ImageRule, outcome::Denial},
    proxy::{
        Connections,
        http::{self, Reply, content},
        tcp,
    },
    sandbox::{OpenedPort, ResourceLimits, Sandbox, Trace},
};

/// Of the engine's headers, clients need these.
const HEADERS: [&str; 7] = [
    "content-type",
    "content-length",
    "api-version",
    "ostype",
    "connection",
    "upgrade",
    "x-docker-container-path-stat",
];

pub(crate) struct Terms {
    pub engine: Engine,
    pub images: Vec<ImageRule>,
    pub limits: ResourceLimits,
    pub audit: Audit,
}

/// When it is dropped, all that the run has made is removed.
pub(crate) struct Service {
    port: OpenedPort,
    tasks: JoinSet<()>,
    server: Arc<Server>,
}

/// A connection to the engine that has become a container's streams.
type Streams = Mutex<Option<(OnUpgrade, OnUpgrade, JoinSet<()>)>>;

impl Service {
    pub(crate) fn start(terms: Terms, sandbox: &Sandbox, connections: Arc<Connections>) -> Result<Self> {
        let Terms { engine, images, limits, audit } = terms;
        let attempt = || {
            format!(
                "--container: cannot reach the engine at {}; start it, and check that you may use it",
                engine.socket.display()
            )
        };
        std::os::unix::net::UnixStream::connect(&engine.socket).context(attempt)?;
        let (loopback, opened) = (sandbox.ports.loopback.clone(), sandbox.ports.opened.clone());
        let (port, listener) = opened
            .listen(&loopback, (Ipv4Addr::LOCALHOST, 0).into())
            .context(|| "--container: cannot listen".into())?;
        let janitor =
            Janitor::hire(&engine.socket).context(|| "--container: cannot start the process that cleans up".into())?;
        let owned = Owned::new(audit::new_id().replace('-', "")[..12].into(), images);
        let server = Arc::new(Server {
            engine,
            limits,
            listening: Listening { loopback, opened, connections: connections.clone() },
            audit,
            default_network: OnceCell::new(),
            state: Mutex::new(State {
                owned,
                ports: Default::default(),
                janitor: Some(janitor),
                asked: 0,
                answered: 0,
            }),
        });
        let (mut tasks, early, serving) = (JoinSet::new(), server.clone(), server.clone());
        // It takes the engine a while, which a suite spends starting. If it fails, the first container says why.
        tasks.spawn(async move { drop(early.make_default_network().await) });
        let (owner, trace) = (sandbox.owner(), sandbox.trace.clone());
        tasks.spawn(async move {
            tcp::accept_forever(listener, &connections, |client| {
                let is_the_runs = owner.as_ref().is_none_or(|owner| owner.made(&client));
                let served = is_the_runs.then(|| serve(client, serving.clone(), trace.clone()));
                async move {
                    if let Some(served) = served {
                        served.await;
                    }
                }
            })
            .await;
        });
        Ok(Self { port, tasks, server })
    }

    /// Leads Docker's clients and Testcontainers here.
    pub(crate) fn announce(&self, environment: &mut Variables, temp: &std::path::Path) {
        environment.retain(|name, _| {
            !["DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"].iter().any(|it| name == it)
        });
        environment.insert("DOCKER_HOST".into(), format!("tcp://{}", self.port).into());
        environment.insert("DOCKER_CONFIG".into(), temp.join("docker").into());
        for (name, value) in [
            ("RYUK_DISABLED", "true"),
            ("CHECKS_DISABLE", "true"),
            ("HOST_OVERRIDE", "127.0.0.1"),
            ("CONNECTION_MODE", "docker_host"),
        ] {
            environment.insert(format!("TESTCONTAINERS_{name}").into(), value.into());
        }
    }

    /// Returns a warning if something may be left.
    pub(crate) async fn finish(mut self) -> Option<String> {
        // A short run must not have the janitor wait for this.
        let _ = tokio::time::timeout(std::time::Duration::from_secs(10), self.server.make_default_network()).await;
        let (removed, run) = (self.end()?, self.server.state().owned.run.clone());
        let warning = format!("the engine did not remove all that the run made; look for the label {LABEL}={run}");
        (removed.await != Ok(true)).then_some(warning)
    }

    fn end(&mut self) -> Option<tokio::sync::oneshot::Receiver<bool>> {
        self.tasks.abort_all();
        let State { janitor, ports, asked, answered, .. } = &mut *self.server.state();
        ports.clear();
        Some(janitor.take()?.dismiss(asked == answered))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.end();
    }
}

async fn serve(client: TcpStream, server: Arc<Server>, trace: Trace) {
    let streams = Streams::default();
    let service = service_fn(|request| async { Ok::<_, Infallible>(answer(request, &server, &trace, &streams).await) });
    if http::server()
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades()
        .await
        .is_err_and(|it| it.is_parse())
    {
        trace.add_refusal(Denial::new("container", "a request", Vec::new(), Some("it is not HTTP".into())));
    }
    if let Ok(Some((client, engine, _tasks))) = streams.into_inner()
        && let (Ok(client), Ok(engine)) = (client.await, engine.await)
    {
        tcp::relay(TokioIo::new(client), TokioIo::new(engine)).await;
    }
}

async fn answer(mut request: Request<Incoming>, server: &Server, trace: &Trace, streams: &Streams) -> Reply {
    let (asked, client) = (format!("{} {:.100}", request.method(), request.uri().path()), upgrade::on(&mut request));
    let (status, message) = match server.carry_out(request).await {
        Ok(Outcome::Json(status, reply)) => return as_json(status, &reply, server),
        Ok(Outcome::Stream((mut response, tasks))) => {
            let mut reply = Response::new(content(""));
            *reply.status_mut() = response.status();
            for name in HEADERS {
                reply.headers_mut().extend(
                    response.headers().get(name).map(|value| (header::HeaderName::from_static(name), value.clone())),
                );
            }
            if response.status() != StatusCode::SWITCHING_PROTOCOLS {
                return reply.map(|_| Passing { body: response.into_body(), _tasks: tasks }.boxed_unsync());
            }
            if let Ok(mut streams) = streams.lock() {
                *streams = Some((client, upgrade::on(&mut response), tasks));
            }
            return reply;
        }
        Err(Stop::Refused { reason, cure }) => {
            let advice = cure.as_ref().map(|flag| format!("; allow it with {flag}")).unwrap_or_default();
            let message = format!("palisade: {reason}{advice}");
            trace.add_refusal(Denial::new("container", format!("{asked} ({reason})"), Vec::from_iter(cure), None));
            (StatusCode::FORBIDDEN, message)
        }
        Err(Stop::Absent(message)) => (StatusCode::NOT_FOUND, message),
        Err(Stop::Failed(cause)) => (StatusCode::INTERNAL_SERVER_ERROR, format!("palisade: {cause}")),
    };
    as_json(status, &json!({ "message": message }), server)
}

/// The command knows its things without the run's prefix.
fn as_json(status: StatusCode, value: &Value, server: &Server) -> Reply {
    let mut reply = Response::new(content(value.to_string().replace(&server.state().owned.prefix, "")));
    *reply.status_mut() = status;
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}

/// A reply's body, with the tasks that keep its connection alive.
struct Passing {
    body: Incoming,
    _tasks: JoinSet<()>,
}

impl Body for Passing {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, task: &mut TaskContext<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(task)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
