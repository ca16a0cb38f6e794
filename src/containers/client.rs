//! Requests to the engine. Each has a connection of its own, so none can run into the next.

use http_body_util::{BodyExt, Limited};
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{self, HeaderValue},
};
use serde_json::Value;
use tokio::{net::UnixStream, task::JoinSet};

use super::refusal::{Result, Stop, failed};
use crate::{
    facts::Engine,
    proxy::http::{Content, content, handshake},
};

const LARGEST_REPLY: usize = 8 << 20;

pub(super) enum Payload {
    Nothing,
    Json(Value),
    Archive(Content),
}

/// The connection lasts as long as the tasks.
pub(super) type Answer = (Response<Incoming>, JoinSet<()>);

/// With `upgrades`, the engine is asked to turn the connection into a container's streams.
pub(super) async fn send(
    engine: &Engine,
    method: Method,
    target: &str,
    payload: Payload,
    upgrades: bool,
) -> Result<Answer> {
    let unreachable = format!("cannot reach the engine at {}", engine.socket.display());
    let (kind, body) = match payload {
        Payload::Nothing => (None, content("")),
        Payload::Json(value) => (Some("application/json"), content(value.to_string())),
        Payload::Archive(archive) => (Some("application/x-tar"), archive),
    };
    let request = Request::builder().method(method).uri(target).header(header::HOST, "docker").body(body);
    let mut request = request.map_err(failed("cannot make the request"))?;
    let mut headers = Vec::from_iter(kind.map(|kind| (header::CONTENT_TYPE, kind)));
    if upgrades {
        headers.extend([(header::CONNECTION, "Upgrade"), (header::UPGRADE, "tcp")]);
    }
    request.headers_mut().extend(headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))));
    let socket = UnixStream::connect(&engine.socket).await.map_err(failed(&unreachable))?;
    let (mut sender, tasks) = handshake(socket).await.map_err(failed(&unreachable))?;
    Ok((sender.send_request(request).await.map_err(failed(&unreachable))?, tasks))
}

/// A reply that is no JSON becomes a message.
pub(super) async fn read((response, _tasks): Answer) -> Result<(StatusCode, Value)> {
    let status = response.status();
    let body = Limited::new(response.into_body(), LARGEST_REPLY).collect().await;
    let bytes = body.map_err(failed("cannot read the engine's reply"))?.to_bytes();
    let message = |_| serde_json::json!({ "message": String::from_utf8_lossy(&bytes).trim() });
    Ok((status, serde_json::from_slice(&bytes).unwrap_or_else(message)))
}

pub(super) async fn ask(
    engine: &Engine,
    method: Method,
    target: &str,
    payload: Payload,
) -> Result<(StatusCode, Value)> {
    read(send(engine, method, target, payload, false).await?).await
}

/// For Palisade's own requests.
pub(super) async fn require(engine: &Engine, method: Method, target: &str, payload: Payload) -> Result<Value> {
    match ask(engine, method, target, payload).await? {
        (status, reply) if status.is_success() => Ok(reply),
        (StatusCode::NOT_FOUND, reply) => Err(Stop::Absent(reply["message"].as_str().unwrap_or_default().into())),
        (_, reply) => {
            Err(Stop::Failed(format!("the engine refused: {}", reply["message"].as_str().unwrap_or_default())))
        }
    }
}
