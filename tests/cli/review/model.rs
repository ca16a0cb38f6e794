//! A scripted model on loopback: it asks for one command, then gives its answer.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::support::network::REMOTE;

#[derive(Clone, Default)]
pub struct Script {
    pub command: String,
    pub answer: String,
    /// What a login's refresh is answered with.
    pub tokens: Value,
}

pub struct Model {
    pub port: u16,
    /// The head and the body of each request.
    requests: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Model {
    pub fn start(script: Script) -> Self {
        Self::listen(TcpListener::bind("127.0.0.1:0").unwrap(), script, None)
    }

    /// With TLS, as `name`, which must lead to [`REMOTE`]. Also returns the authority to trust.
    pub fn start_as(name: &str, script: Script) -> (Self, String) {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        #[allow(deprecated, reason = "the provider that the proxy uses")]
        let tls = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = tls.with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
        let pem =
            format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", STANDARD.encode(authority.der()));
        (Self::listen(TcpListener::bind((REMOTE, 443)).unwrap(), script, Some(Arc::new(tls.unwrap()))), pem)
    }

    fn listen(listener: TcpListener, script: Script, tls: Option<Arc<ServerConfig>>) -> Self {
        let model = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = Arc::clone(&model.requests);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (script, requests, tls) = (script.clone(), Arc::clone(&requests), tls.clone());
                std::thread::spawn(move || match tls {
                    Some(tls) => {
                        serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), client), &script, &requests)
                    }
                    None => serve(client, &script, &requests),
                });
            }
        });
        model
    }

    /// The requests so far are forgotten.
    pub fn reset(&self) {
        self.requests.lock().unwrap().clear();
    }

    /// Those that ask for a response.
    pub fn requests(&self) -> Vec<(String, Value)> {
        self.requests.lock().unwrap().iter().filter(|(_, body)| body["input"].is_array()).cloned().collect()
    }

    /// The heads of all requests, whatever they ask for.
    pub fn heard(&self) -> String {
        self.requests.lock().unwrap().iter().map(|(head, _)| head.as_str()).collect()
    }

    /// What the model was told that its command printed.
    pub fn command_output(&self) -> String {
        let requests = self.requests();
        requests.iter().find_map(|(_, body)| command_output(body)).expect("no command ran").to_owned()
    }
}

fn command_output(body: &Value) -> Option<&str> {
    body["input"].as_array()?.iter().find(|item| item["type"] == "function_call_output")?["output"].as_str()
}

fn serve(
    mut client: impl Read + Write,
    script: &Script,
    requests: &Mutex<Vec<(String, Value)>>,
) -> std::io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(&mut client), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    requests.lock().unwrap().push((head.clone(), body.clone()));
    let (status, kind, text) = match head.split(' ').collect::<Vec<_>>()[..] {
        ["POST", target, ..] if is_for_a_response(target) => (200, "text/event-stream", events(script, &body)),
        ["POST", "/token", ..] => (200, "application/json", script.tokens.to_string()),
        // Makes codex give up on WebSockets at once.
        ["GET", target, ..] if target.ends_with("/responses") => (426, "text/plain", String::new()),
        _ => (404, "text/plain", String::new()),
    };
    let length = text.len();
    write!(
        client,
        "HTTP/1.1 {status} X\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{text}"
    )
}

fn is_for_a_response(target: &str) -> bool {
    target.split('?').next().unwrap().ends_with("/responses")
}

fn events(script: &Script, body: &Value) -> String {
    let item = if command_output(body).is_some() {
        let content = json!([{ "type": "output_text", "text": script.answer }]);
        json!({ "type": "message", "role": "assistant", "id": "answer", "content": content })
    } else {
        let arguments = json!({ "cmd": script.command, "login": false, "yield_time_ms": 30_000 }).to_string();
        json!({ "type": "function_call", "call_id": "call", "name": "exec_command", "arguments": arguments })
    };
    let usage = json!({ "input_tokens": 21, "output_tokens": 4, "total_tokens": 25 });
    let events = [
        json!({ "type": "response.created", "response": { "id": "r" } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "r", "usage": usage } }),
    ];
    events.map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).concat()
}
