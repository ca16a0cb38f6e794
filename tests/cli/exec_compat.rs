//! `palisade exec`: what a request can give besides a command, `--compat codedecay`, and the module that calls it.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    exec::{exec, request},
    support::{PYTHON, Scene, made_up, network::greet_on, on_both_hosts},
};

const COMPAT: [&str; 2] = ["--compat", "codedecay"];

fn plain(scene: &Scene, command: &str, changes: Value) -> Value {
    exec(scene, &[], &request(scene, command, changes))
}

#[track_caller]
fn compat(scene: &Scene, command: &str, changes: Value) -> Value {
    let result = exec(scene, &COMPAT, &request(scene, command, changes));
    assert!(!result.to_string().contains("\":null"), "{result}");
    result
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

#[test]
fn a_request_can_give_an_argv_or_a_name() {
    let scene = Scene::new();
    let run = |mut target: Value| {
        target["command"] = Value::Null;
        plain(&scene, "", target)
    };
    assert_eq!(run(json!({ "argv": ["printf", "%s|", "$HOME", "", "a b;*"] }))["stdout"], "$HOME||a b;*|");
    assert_eq!(scene.audit_records()[0]["intentSource"], "user-config");
    assert_eq!(run(json!({ "argv": ["git", "push"] }))["rule"], "git-push");
    assert_eq!(run(json!({ "argv": ["true"], "safety": { "allowCommands": false } }))["status"], "skipped");
    assert_eq!(run(json!({ "argv": ["true"], "capabilityIntentSource": "agent" }))["rule"], "source");
    assert_eq!(run(json!({ "argv": ["git", "push"], "capability": "command.execute" }))["allowed"], false);

    scene.write(".codedecay/config.yml", "commands:\n  test: [echo one, echo two]\n");
    assert_eq!(run(json!({ "name": "test" }))["stdout"], "one\ntwo\n");
    scene.commit_all();
    let argv = request(&scene, "", json!({ "command": null, "argv": ["true"] }));
    assert_eq!(exec(&scene, &["--config-ref", "main"], &argv)["status"], "skipped");

    scene.write("palisade.toml", "[commands.say]\nrun = 'echo'\nargs = { positional = 'int' }\n");
    assert_eq!(run(json!({ "name": "say", "args": ["12"] }))["stdout"], "12\n");
    assert_eq!(run(json!({ "name": "say", "args": ["x"] }))["rule"], "allowlist");
    for (target, named) in [
        (json!({ "name": "sya" }), "unknown command `sya`"),
        (json!({}), "`command` is missing"),
        (json!({ "name": "say", "argv": ["true"] }), "only one of"),
        (json!({ "argv": [] }), "argv"),
        (json!({ "argv": [""] }), "argv"),
        (json!({ "argv": "true" }), "argv"),
        (json!({ "argv": ["echo", 1] }), "argv[1]"),
        (json!({ "argv": ["echo", "a\0"] }), "argv[1]"),
        (json!({ "argv": ["echo"], "args": ["a"] }), "args"),
        (json!({ "name": " " }), "name"),
        (json!({ "name": "say", "evidence": "yes" }), "evidence"),
    ] {
        let result = run(target);
        assert!(result["status"] == "error" && text(&result["error"]).contains(named), "{named}: {result}");
    }
}

#[test]
fn a_request_can_ask_for_evidence() {
    let scene = Scene::new();
    scene.write("data", "one");
    scene.commit_all();
    plain(&scene, "cat data", json!({}));
    scene.typed("evidence").failed();
    plain(&scene, "cat data", json!({ "evidence": true }));
    scene.typed("evidence").passed().printed("cat data");
    scene.write("data", "two");
    scene.typed("evidence").failed();
    scene.write("data", "one");
    assert_eq!(compat(&scene, "false | cat", json!({ "evidence": true }))["status"], "passed");
    scene.typed("evidence").failed();
}

#[test]
fn everything_that_codedecay_masks_is_masked_wherever_it_could_show() {
    let scene = Scene::new();
    let values: Vec<_> = (0..5).map(|_| format!("q{}", made_up(4).to_lowercase())).collect();
    let [a, b, c, d, e] = &values[..] else { unreachable!() };
    let words = format!("session: {a} Bearer {b} Cookie={c} {d}@example.org passwd = {e}");
    let command = format!("echo {words}");
    assert_eq!(plain(&scene, &command, json!({ "capabilityAudit": false }))["stdout"], format!("{words}\n"));
    std::fs::remove_file(scene.audit_log()).unwrap();

    let result = compat(&scene, &command, json!({}));
    let masked = "session: [redacted] Bearer [redacted] Cookie=[redacted] [redacted-email] passwd = [redacted]";
    assert_eq!(
        (text(&result["stdout"]), text(&result["command"])),
        (&*format!("{masked}\n"), &*format!("echo {masked}"))
    );
    let rule = json!({ "allow": [{ "capability": "command.execute", "commands": "ls" }] });
    let mut shown = result.to_string();
    for (command, changes) in [
        (format!("{command} >&2"), json!({})),
        (command.clone(), json!({ "outputLimit": 4 })),
        (format!("{command} $(id)"), json!({})),
        (command.clone(), json!({ "safety": { "allowCommands": false } })),
        (command.clone(), json!({ "safety": { "allowCommands": true, "capabilityPolicy": rule } })),
        (
            command.clone(),
            json!({ "safety": { "allowCommands": true, "capabilityPolicy": rule }, "capability": "command.execute" }),
        ),
        (command.clone(), json!({ "cwd": words })),
    ] {
        shown += &compat(&scene, &command, changes).to_string();
    }
    scene.write("palisade.toml", "[redact]\npatterns = ['echo']\n");
    shown += &compat(&scene, &command, json!({})).to_string();
    scene.write("palisade.toml", "[broken");
    shown += &compat(&scene, &command, json!({})).to_string();
    shown += &(scene.read(scene.audit_log()) + &scene.read(".codedecay/local/capability-audit.jsonl"));
    for value in values {
        assert_eq!(shown.lines().find(|line| line.contains(&value)), None, "{value}");
    }
}

#[test]
fn results_have_the_shape_that_codedecays_callers_expect() {
    let scene = Scene::new();
    scene.write("not-a-program", "");
    scene.script("dies", "#!/bin/sh\nkill -TERM $$\n");
    let absent = Value::Null;
    for (command, changes, status, code, error) in [
        ("true", json!({}), "passed", json!(0), None),
        ("ls missing", json!({}), "failed", json!(2), None),
        ("no-such-program", json!({}), "failed", json!(127), None),
        ("./not-a-program", json!({}), "failed", json!(126), None),
        ("./dies", json!({}), "failed", json!(143), None),
        ("seq 1000000 | head -1", json!({}), "passed", json!(0), None),
        ("false | cat && true | ls missing", json!({}), "failed", json!(2), None),
        ("sleep 900", json!({ "timeoutMs": 50 }), "timed_out", absent.clone(), Some("Command timed out after 50ms.")),
        ("true", json!({ "safety": { "allowCommands": false } }), "skipped", absent.clone(), None),
        ("git push", json!({}), "blocked", absent.clone(), Some("Command was blocked by CodeDecay safety policy")),
        ("echo $A", json!({}), "blocked", absent.clone(), Some("Command was blocked by CodeDecay capability policy")),
        ("true", json!({ "timeoutMs": 0 }), "error", absent.clone(), Some("bad request: timeoutMs")),
    ] {
        let result = compat(&scene, command, changes);
        assert_eq!((text(&result["status"]), &result["exitCode"]), (status, &code), "{result}");
        assert_eq!(result["error"].is_string(), error.is_some(), "{result}");
        assert!(error.is_none_or(|start| text(&result["error"]).starts_with(start)), "{result}");
        assert_eq!(result["blockedReason"].is_string(), status == "blocked", "{result}");
        assert!(
            ["command", "stdout", "stderr"].iter().all(|key| result[key].is_string()) && result["durationMs"].is_u64()
        );
    }
    assert!(text(&compat(&scene, "no-such-program", json!({}))["stderr"]).contains("not found"));
    assert!(compat(&scene, "false | cat", json!({}))["warnings"].to_string().contains("`false` failed"));
    assert_eq!(plain(&scene, "true", json!({})).get("error"), Some(&Value::Null));
    scene.palisade(["exec", "--compat", "other"]).run().exited(125).said("codedecay");
}

#[test]
fn a_step_that_fails_by_sigpipe_says_so() {
    let scene = Scene::new();
    let result = plain(&scene, "seq 1000000 | head -1", json!({}));
    assert_eq!((text(&result["status"]), text(&result["stdout"])), ("failed", "1\n"));
    assert!(text(&result["error"]).starts_with("`seq` was ended by SIGPIPE"), "{result}");

    scene.script("count", "#!/bin/sh\nseq 1000000\nexit\n");
    for (run, code, says_so) in [
        ("seq 1000000 | head -1", 141, true),
        ("./count | head -1 && true", 141, true),
        ("seq 1000000 | head -1 || true", 0, true),
        ("seq 1000000 | head -1; true", 0, false),
        ("seq 1000000 | false", 1, false),
        ("seq 1000000 | sed -n 1,10p", 0, false),
    ] {
        scene.write("palisade.toml", format!("[commands.it]\nrun = '{run}'\n"));
        assert_eq!(scene.typed("run it").exited(code).stderr.contains("SIGPIPE"), says_so, "{run}");
    }
}

#[test]
fn a_refusal_names_the_field_that_lifts_it() {
    let scene = Scene::new();
    let deny = "[[deny]]\nid = 'mine'\nreason = 'no'\nprogram = 'make'\n";
    scene.write("palisade.toml", format!("{deny}[commands.ask]\nrun = 'true'\napproval = true\nsources = ['agent']\n"));
    scene.typed("trust").passed();
    for (command, changes, field) in [
        ("git push -f", json!({}), "set safety.allowUnsafeCommands to true"),
        ("", json!({ "command": null, "name": "ask" }), "capabilityApproval.sessionId"),
        ("true", json!({ "capabilityIntentSource": "agent", "env": { "A": "1" } }), "`env`"),
    ] {
        let result = compat(&scene, command, changes.clone());
        let reason = text(&result["error"]).replace("approve --session", "");
        assert!(reason.contains(field) && !reason.contains(" --"), "{result}");
        assert!(text(&plain(&scene, command, changes)["blockedReason"]).contains(field));
    }
    // No field lifts these.
    assert!(text(&compat(&scene, "make", json!({}))["error"]).ends_with("--allow-unsafe mine."));
    scene.commit_all();
    let at_revision =
        exec(&scene, &["--compat=codedecay", "--config-ref=main"], &request(&scene, "git push", json!({})));
    assert!(text(&at_revision["error"]).ends_with("--allow-unsafe git-push."));
}

#[test]
fn a_probe_of_a_local_server_is_told_which_rule_it_lacks() {
    on_both_hosts(|scene| {
        let address = greet_on("127.0.0.1:0", "hello");
        let code = format!("import socket; print(socket.create_connection(('127.0.0.1', {})).recv(5))", address.port());
        scene.write("probe.py", code);
        let probe = format!("{PYTHON} probe.py");
        let denial = plain(scene, &probe, json!({}))["denials"][0].take();
        assert_eq!(denial["suggestion"], format!("--allow-host {address}"), "{denial}");

        let result = compat(scene, &probe, json!({}));
        let (_, advice) = text(&result["error"]).split_once("; add ").unwrap();
        let rule: Value =
            serde_json::from_str(advice.strip_suffix(" to safety.capabilityPolicy.allow").unwrap()).unwrap();
        let safety = json!({ "allowCommands": true, "capabilityPolicy": { "allow": [rule] } });
        let result = compat(scene, &probe, json!({ "safety": safety }));
        assert_eq!((&result["stdout"], &result["denials"]), (&json!("b'hello'\n"), &json!([])));
    });
}

#[test]
fn the_module_stands_in_for_run_configured_command() {
    let scene = Scene::new();
    let module = Path::new(env!("CARGO_MANIFEST_DIR")).join("integrations/codedecay.mjs");
    scene.write("codedecay.mjs", std::fs::read(module).unwrap());
    scene.write(scene.outside.join("canary"), "private");
    let caller = r#"
        import assert from "node:assert/strict";
        import { runConfiguredCommand } from "./codedecay.mjs";
        const usual = { cwd: process.cwd(), timeoutMs: 60_000, safety: { allowCommands: true }, outputLimit: undefined };
        const run = (command, more, launcher) => runConfiguredCommand({ ...usual, command, ...more }, launcher);
        const [echoed, large, confined, granted, blocked, bad] = await Promise.all([
          run("cat && printenv A", { stdin: "é token=a \ud83d\n", env: { A: "1", B: undefined } }),
          run("head -c 1100000 /dev/zero", { outputLimit: 2e6 }),
          run("cat ../outside/canary"),
          run("cat ../outside/canary", {}, { flags: ["--read", "../outside"] }),
          run("git push"),
          run(" "),
        ]);
        assert.deepEqual([echoed.status, echoed.exitCode, echoed.stdout], ["passed", 0, "é token=[redacted] \ufffd\n1\n"]);
        assert.equal(large.stdout.length, 1100000);
        assert.deepEqual([confined.status, granted.stdout], ["failed", "private"]);
        assert.deepEqual([blocked.status, blocked.durationMs, "exitCode" in blocked], ["blocked", 0, false]);
        assert.match(bad.error, /command/);
        await assert.rejects(run("true", {}, { binary: "no-such-binary" }), /not on PATH/);
        await assert.rejects(run("true", { stdin: "a".repeat(1e6) }, { flags: ["--no-such-flag"] }), /no-such-flag/);
        console.log("all held");
    "#;
    scene.write("caller.mjs", caller);
    let path = format!("{}:{}", scene.binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    scene.program(["node", "caller.mjs"]).env("PATH", path).run().passed().printed("all held");
}

#[test]
fn a_refusal_has_codedecays_phrase_and_our_fix() {
    let scene = Scene::new();
    let refused = compat(&scene, "git push", json!({ "capability": null }));
    assert_eq!(refused["blockedReason"], "remote git push");
    assert!(text(&refused["stderr"]).contains("allowUnsafeCommands"), "{refused}");
    assert!(
        text(&compat(&scene, "echo $(id)", json!({}))["blockedReason"]).starts_with("shell command substitution: ")
    );
    let approval = json!({ "capabilityApproval": { "sessionId": "s" } });
    scene.typed("approve --session s --command true").passed();
    assert_eq!(compat(&scene, "true", approval.clone())["status"], "passed");
    assert!(text(&compat(&scene, "true", approval)["blockedReason"]).contains("already consumed"));
}

#[test]
fn plain_exec_masks_a_bearer_and_leaves_no_other_tools_directory() {
    let scene = Scene::new();
    scene.write("header", "Authorization: Bearer abcdefgh\n");
    assert_eq!(plain(&scene, "cat header", json!({}))["stdout"], "Authorization: Bearer [redacted]\n");
    assert!(!scene.workspace.join(".codedecay").exists());
    compat(&scene, "true", json!({}));
    assert!(scene.workspace.join(".codedecay/local/capability-audit.jsonl").exists());
}

#[test]
fn a_network_decision_refuses_a_name_that_leads_to_this_machine() {
    crate::support::network::in_own_network("127.0.0.1 inner.test\n203.0.113.7 outer.test", || {
        let scene = Scene::new();
        let allows = |listed: Value, host: &str| {
            let policy = json!({ "version": 1, "allow": [{ "capability": "network", "hosts": listed }] });
            let question = json!({ "capability": "network", "hosts": [host], "cwd": scene.workspace, "safety": { "allowCommands": true, "capabilityPolicy": policy } });
            exec(&scene, &[], &question)["allowed"] == true
        };
        assert!(allows(json!(["*.test"]), "outer.test") && !allows(json!(["*.test"]), "https://inner.test/a"));
        assert!(allows(json!(["inner.test", "127.0.0.1"]), "inner.test"));
    });
}
