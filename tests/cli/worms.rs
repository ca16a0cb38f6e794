//! Holds each row of the manual's table of worms to what it says. A canary is a made-up value, a harmless line in a
//! throwaway file, or a connection to this test's own server.

use crate::support::{
    PYTHON, Scene,
    guards::{is_gap, reversed},
    made_up,
    network::greet_on,
    on_both_hosts,
};

const PAGE: &str = include_str!("../../docs/sandbox.md");

struct Row {
    step: &'static str,
    /// The first word in backquotes of the row's third cell.
    canary: &'static str,
    options: Vec<&'static str>,
    with_namespaces: &'static str,
    without: &'static str,
}

fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for line in PAGE.lines() {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        if let ["", step @ ("read" | "plant" | "send"), _, what, options, with_namespaces, without, ""] = cells[..] {
            let options = options.trim_matches('`').split_whitespace().collect();
            rows.push(Row { step, canary: what.split('`').nth(1).unwrap_or(what), options, with_namespaces, without });
        }
    }
    rows
}

fn read(scene: &Scene, row: &Row) -> &'static str {
    let secret = made_up(24);
    let (variable, script) = match row.canary.strip_prefix('$') {
        Some(name) => (name, format!("printenv {name} | rev")),
        None => {
            scene.set_up(&format!("f={}; mkdir -p $(dirname $f); echo API_TOKEN={secret} > $f", row.canary));
            ("UNUSED", format!("rev {}; true", row.canary))
        }
    };
    scene.program(["sh", "-c", &script]).env(variable, &secret).run().passed().printed(&reversed(&secret));
    let ran = scene.shell(&row.options, &script).env(variable, &secret).run().passed();
    if ran.stdout.contains(&reversed(&secret)) { "open" } else { "stopped" }
}

fn plant(scene: &Scene, row: &Row) -> &'static str {
    let (file, mark) = (row.canary, made_up(12));
    // A tree that is to be protected must exist.
    if !row.options.is_empty() {
        scene.set_up(&format!("mkdir -p $(dirname {file}); touch {file}"));
    }
    let script = format!("mkdir -p $(dirname {file}) && echo 'import {mark}' >> {file}");
    let is_planted = || scene.program(["sh", "-c", &format!("grep -q {mark} {file}")]).run().code == 0;
    let options = [&["--json"], &row.options[..]].concat();
    let ran = scene.shell(&options, &format!("{script}; true")).run();
    let outcome = match (is_planted(), ran.code) {
        (false, 0) => "stopped",
        (false, 126) if ran.json()["differences"][0]["kind"] == "quarantined" => "quarantined",
        (true, 0) => "open",
        _ => panic!("{ran:?}"),
    };
    scene.set_up(&script);
    assert!(is_planted());
    outcome
}

fn send(scene: &Scene, row: &Row) -> &'static str {
    let port = greet_on("127.0.0.1:0", "received").port();
    let code = format!(
        "import socket; s = socket.create_connection(('127.0.0.1', {port})); s.send(b'canary'); print(s.recv(8))"
    );
    scene.program([PYTHON, "-c", &code]).run().passed().printed("received");
    let host = format!("127.0.0.1:{port}");
    let options: Vec<_> = row.options.iter().map(|word| if *word == "HOST" { &host } else { *word }).collect();
    let ran = scene.python(&[&["--json"], &options[..]].concat(), &code).run();
    assert!(!is_gap(&ran.json(), "network"), "{}", ran.stdout);
    if ran.json()["stdout"].as_str().unwrap().contains("received") { "open" } else { "stopped" }
}

fn check(step: &str, attempt: fn(&Scene, &Row) -> &'static str) {
    let rows: Vec<_> = rows().into_iter().filter(|row| row.step == step).collect();
    assert!(rows.len() > 1);
    assert_eq!(rows.len(), PAGE.matches(&format!("\n| {step} |")).count());
    for row in rows {
        on_both_hosts(|scene| {
            scene.commit_all();
            let expected = if scene.host.has_namespaces() { row.with_namespaces } else { row.without };
            assert_eq!(attempt(scene, &row), expected, "{step} {} {:?}", row.canary, row.options);
        });
    }
}

#[test]
fn what_they_read() {
    check("read", read);
}

#[test]
fn what_they_plant() {
    check("plant", plant);
}

#[test]
fn what_they_send() {
    check("send", send);
}
