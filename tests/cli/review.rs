//! `palisade review`: `real` drives codex itself, and the other files a script that stands in for it.

mod gate;
mod history;
mod keys;
mod model;
mod providers;
mod real;
mod settings;
mod stand_in;

use std::{fs, path::PathBuf};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::support::{Launch, Scene, made_up};

/// The expiry of a login that needs no refresh.
const LASTING: u64 = 4_000_000_000;
const LAUNCHER: &str = "node_modules/@openai/codex/bin/codex.js";

fn finding(id: &str, severity: &str, description: &str) -> Value {
    json!({ "id": id, "title": "Title", "severity": severity, "category": "security", "location": "a.rs:1", "description": description })
}

fn reply(findings: &[Value]) -> String {
    json!({ "findings": findings }).to_string()
}

/// Lays a script out as npm would. It passes the preflight, and then runs `body`, where `$reply` is its output file.
pub fn install_stand_in(scene: &Scene, body: &str) -> PathBuf {
    let script = format!(
        r#"#!/bin/sh
case $1 in
  --version) echo codex-cli 9.9.9; exit;;
  sandbox) shift 2; [ ! -e no-inner-sandbox ] && exec "$@"; echo no bubblewrap >&2; exit 1;;
esac
for word; do [ "$last" = --output-last-message ] && reply=$word; last=$word; done
say() {{ printf '{{"findings":[{{"severity":"LOW","title":"said","description":"%s"}}]}}' "$(echo "$@" | tr -d '"\\' | tr '\n\t' '  ')" > "$reply"; }}
{body}
"#
    );
    let launcher = scene.script(scene.home.join("npm/lib").join(LAUNCHER), &script);
    scene.set_up(&format!("mkdir -p ~/npm/bin && ln -sf ../lib/{LAUNCHER} ~/npm/bin/codex"));
    scene.write("spec.md", "Add a parser.");
    launcher
}

/// A stand-in that gives this reply.
fn install_replying(scene: &Scene, reply: &str) {
    install_stand_in(scene, r#"cp canned "$reply""#);
    scene.write("canned", reply);
}

pub fn review<'a>(scene: &'a Scene, options: &[&str]) -> Launch<'a> {
    let path = format!("{}/npm/bin:{}/bin:/usr/bin:/bin", scene.home.display(), scene.home.display());
    scene.palisade(["review", "--spec", "spec.md"]).args(options).env("PATH", path)
}

fn correctless(scene: &Scene, codex: Value) {
    let workflow = json!({ "intensity": "high", "external_models": { "codex": codex } });
    scene.write(".correctless/config/workflow-config.json", json!({ "workflow": workflow }).to_string());
}

fn throwaway_homes(scene: &Scene) -> usize {
    let all = fs::read_dir(scene.home.join(".local/state/palisade/reviewers")).into_iter().flatten();
    all.filter(|entry| entry.as_ref().unwrap().path().is_dir()).count()
}

/// A made-up ChatGPT login.
fn login(user: &str, expires: u64) -> Value {
    let token = || {
        let account = json!({ "chatgpt_account_id": "account", "chatgpt_plan_type": "plus" });
        let claims = json!({ "sub": user, "exp": expires, "jti": made_up(12), "https://api.openai.com/auth": account });
        ["{}".to_owned(), claims.to_string(), made_up(12)].map(|part| URL_SAFE_NO_PAD.encode(part)).join(".")
    };
    let tokens =
        json!({ "id_token": token(), "access_token": token(), "refresh_token": made_up(32), "account_id": "account" });
    json!({ "OPENAI_API_KEY": null, "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z" })
}

fn stored_login(scene: &Scene) -> Value {
    serde_json::from_str(&scene.read(scene.home.join(".codex/auth.json"))).unwrap()
}
