//! A scripted model on loopback, for either harness. It calls the given tools in turn, and keeps what it is told.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

/// A tool's name and its input.
pub type Call = (&'static str, Value);

pub struct Model {
    pub url: String,
    results: Arc<Mutex<Vec<String>>>,
}

impl Model {
    pub fn start(calls: &[Call]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { url: format!("http://{}", listener.local_addr().unwrap()), results: Arc::default() };
        let (calls, results) = (calls.to_vec(), Arc::clone(&model.results));
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (calls, results) = (calls.clone(), Arc::clone(&results));
                std::thread::spawn(move || serve(&client, &calls, &results));
            }
        });
        model
    }

    /// What each call gave.
    pub fn results(&self) -> Vec<String> {
        self.results.lock().unwrap().clone()
    }
}

fn serve(mut client: &TcpStream, calls: &[Call], kept: &Mutex<Vec<String>>) -> std::io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(client), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let request: Value = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    let results = results_in(&request);
    let (turn, next) = (results.len(), calls.get(results.len()).filter(|_| request["tools"][0].is_object()));
    let mut kept = kept.lock().unwrap();
    if results.len() > kept.len() {
        *kept = results;
    }
    let events = match (request["messages"].is_array(), request["input"].is_array()) {
        (true, _) => message(turn, next),
        (_, true) => response(turn, next),
        _ => return client.write_all(b"HTTP/1.1 404 X\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"),
    };
    let text: String =
        events.iter().map(|it| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap())).collect();
    write!(client, "HTTP/1.1 200 X\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n{text}")
}

fn results_in(request: &Value) -> Vec<String> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut items = list(&request["input"]);
    items.extend(list(&request["messages"]).iter().flat_map(|message| list(&message["content"])));
    let mut results = Vec::new();
    for item in items {
        let result = match item["type"].as_str() {
            Some("tool_result") => &item["content"],
            Some("function_call_output" | "custom_tool_call_output") => &item["output"],
            _ => continue,
        };
        results.push(result.as_str().map_or_else(|| result.to_string(), String::from));
    }
    results
}

/// In the form that Claude Code reads.
fn message(turn: usize, call: Option<&Call>) -> Vec<Value> {
    let (block, delta, reason) = match call {
        Some((name, input)) => (
            json!({ "type": "tool_use", "id": format!("call{turn}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        None => (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": "done" }), "end_turn"),
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let start = json!({ "id": format!("m{turn}"), "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage });
    vec![
        json!({ "type": "message_start", "message": start }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

/// In the form that codex reads.
fn response(turn: usize, call: Option<&Call>) -> Vec<Value> {
    let id = format!("call{turn}");
    let item = match call {
        Some((name, Value::String(text))) => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": text })
        }
        Some((name, input)) => {
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": input.to_string() })
        }
        None => {
            json!({ "type": "message", "role": "assistant", "id": id, "content": [{ "type": "output_text", "text": "done" }] })
        }
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1, "total_tokens": 2 });
    vec![
        json!({ "type": "response.created", "response": { "id": "r" } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "r", "usage": usage } }),
    ]
}
