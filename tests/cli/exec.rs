//! `palisade exec`: CodeDecay's request, its order of checks, and the faults that it had.

use std::{net::TcpListener, os::unix::fs::symlink, path::Path};

use serde_json::{Value, json};

use crate::support::{Host, Landlock, PYTHON, Scene, User, cannot_run, made_up, on_both_hosts, processes_with};

const MIRROR: &str = ".codedecay/local/capability-audit.jsonl";

/// A request that would run `command`, with `changes` laid over it.
pub fn request(scene: &Scene, command: &str, changes: Value) -> Value {
    let mut request = json!({
        "command": command, "cwd": scene.workspace, "timeoutMs": 60_000, "safety": { "allowCommands": true },
    });
    request.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    request
}

pub fn exec(scene: &Scene, options: &[&str], request: &Value) -> Value {
    scene.palisade(["exec"]).args(options).input(request.to_string()).run().passed().json()
}

fn run(scene: &Scene, command: &str, changes: Value) -> Value {
    exec(scene, &[], &request(scene, command, changes))
}

fn allowing(rules: Value) -> Value {
    json!({ "safety": { "allowCommands": true, "capabilityPolicy": { "version": 1, "allow": rules } } })
}

#[test]
fn a_request_gets_its_input_variables_and_tail() {
    on_both_hosts(|scene| {
        let changes = json!({ "stdin": "héllo\n", "env": { "COLOUR": "blue", "UNSET": null } });
        let result = run(scene, "cat && printenv COLOUR CI && ls missing", changes);
        assert_eq!(result["stdout"], "héllo\nblue\n1\n", "{result}");
        assert_eq!((&result["status"], &result["exitCode"]), (&json!("failed"), &json!(2)));
        assert_eq!(scene.phases(), ["requested", "granted", "started", "completed"]);
        assert_eq!(run(scene, "printenv CI", json!({ "env": { "CI": "no" } }))["stdout"], "no\n");
        let result = run(scene, "seq 1000", json!({ "outputLimit": 9 }));
        assert_eq!((&result["stdout"], &result["truncated"]), (&json!("999\n1000\n"), &json!(true)));
        assert_eq!(run(scene, "no-such-program", json!({}))["status"], "error");
    });
}

/// The first request breaks every rule. Each next one mends the rule that was just reported.
#[test]
fn the_checks_come_in_codedecays_order() {
    let bare = Host { landlock: Landlock::Refused(libc::ENOSYS), ..Host::DOCKER };
    let scene = Scene::on(bare, User::Unprivileged).unwrap();
    let policy = json!({ "sandbox": "required", "allow": [{ "capability": "command.execute", "commands": "ls" }] });
    let changes = json!({
        "safety": { "allowCommands": false, "allowUnsafeCommands": false, "capabilityPolicy": policy },
        "capabilityIntentSource": "agent",
        "capabilityApproval": { "sessionId": "s", "approvalId": "none" },
    });
    let mut request = request(&scene, "touch ran && rm -f $(echo absent)", changes);
    for (status, rule, field, mended) in [
        ("blocked", "syntax", "/command", json!("touch ran && rm -f absent")),
        ("skipped", "commands-off", "/safety/allowCommands", json!(true)),
        ("blocked", "source", "/capabilityIntentSource", json!("user-config")),
        ("blocked", "sandbox-required", "/safety/capabilityPolicy/sandbox", json!("best-effort")),
        ("blocked", "approval", "/capabilityApproval", json!(null)),
        ("blocked", "capability", "/safety/capabilityPolicy/allow", json!([])),
        ("blocked", "rm-force", "/safety/allowUnsafeCommands", json!(true)),
    ] {
        let result = exec(&scene, &[], &request);
        assert_eq!((&result["status"], &result["rule"]), (&json!(status), &json!(rule)), "{result}");
        assert_eq!((&result["durationMs"], &result["stderr"]), (&json!(0), &result["blockedReason"]));
        assert_eq!(scene.phases(), ["requested", "denied"]);
        assert!(!scene.workspace.join("ran").exists());
        *request.pointer_mut(field).unwrap() = mended;
    }
    assert_eq!(exec(&scene, &[], &request)["status"], "passed");
}

#[test]
fn a_sandbox_that_holds_lets_the_later_refusal_through() {
    on_both_hosts(|scene| {
        let safety = json!({ "safety": { "allowCommands": true, "capabilityPolicy": { "sandbox": "required" } } });
        assert_eq!(run(scene, "touch ran; rm -f absent", safety)["rule"], "rm-force");
        assert!(!scene.workspace.join("ran").exists());
        scene.palisade(["check", "--sandbox", "required", "--", "git", "push"]).run().exited(126).printed("git-push");
    });
}

#[test]
fn a_command_rule_holds_for_each_step() {
    let scene = Scene::new();
    let rule = allowing(json!([{ "capability": "command.execute", "commands": ["echo a"] }]));
    assert_eq!(run(&scene, "echo a b", rule.clone())["stdout"], "a b\n");
    for command in ["echo ab", "echo a && touch x", "echo a | tee x", "echo a; touch x", "echo a\ntouch x"] {
        assert_eq!(run(&scene, command, rule.clone())["rule"], "capability", "{command}");
    }
}

#[test]
fn a_timeout_does_not_wait_for_a_grandchild() {
    on_both_hosts(|scene| {
        let seconds = format!("900.{}", fastrand::u64(..));
        scene.script("slow", &format!("#!/bin/sh\ntrap '' TERM\nsleep {seconds} &\nwait\n"));
        let result = run(scene, "./slow", json!({ "timeoutMs": 200 }));
        assert_eq!(result["status"], "timed_out");
        assert!(result["error"].is_string() && processes_with(&seconds).is_empty());
    });
}

#[test]
fn output_is_masked_before_it_is_cut() {
    let (scene, secret) = (Scene::new(), made_up(40));
    let result = run(&scene, "printenv API_TOKEN", json!({ "env": { "API_TOKEN": secret }, "outputLimit": 20 }));
    assert_eq!(result["stdout"], "[redacted]\n");
}

#[test]
fn the_policy_becomes_real_grants() {
    on_both_hosts(|scene| {
        let (data, secret) = (scene.write(scene.outside.join("data"), "text"), made_up(24));
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let connect = format!("{PYTHON} -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))'");
        for (command, rule) in [
            ("cat ../outside/data", json!({ "capability": "fs.read", "paths": data })),
            ("touch ../outside/new", json!({ "capability": "fs.write", "paths": ["../outside"] })),
            ("printenv PHRASE | grep -qv ^palisade", json!({ "capability": "secret.env", "secrets": ["phrase"] })),
            (&connect, json!({ "capability": "network", "hosts": [format!("127.0.0.1:{port}")] })),
        ] {
            for (rules, status) in [(json!([]), "failed"), (json!([rule]), "passed")] {
                let input = request(scene, command, allowing(rules)).to_string();
                let ran = scene.palisade(["exec"]).env("PHRASE", &secret).input(input).run();
                assert_eq!(ran.never_showed(&secret).json()["status"], status, "{command}");
            }
        }
    });
}

#[test]
fn an_untrusted_launch_gives_the_request_no_say() {
    let scene = Scene::new();
    let canary = scene.write(scene.outside.join("canary"), "private");
    scene.write("palisade.toml", "[commands.peek]\nrun = 'cat ../outside/canary'\nsources = ['agent']\n");
    scene.palisade(["trust"]).run().passed();
    let policy = json!({ "sandbox": "off", "allow": [{ "capability": "fs.read", "paths": canary }] });
    let mut grasping = json!({
        "capabilityIntentSource": "user-config",
        "safety": { "allowCommands": true, "allowUnsafeCommands": true, "capabilityPolicy": policy },
    });
    let as_agent =
        |command, changes: &Value| exec(&scene, &["--source", "agent"], &request(&scene, command, changes.clone()));
    assert_eq!(as_agent("true", &grasping)["rule"], "source");
    let result = as_agent("cat ../outside/canary", &grasping);
    assert_eq!((&result["status"], &result["sandbox"]["mode"]), (&json!("failed"), &json!("best-effort")));
    assert_eq!(scene.audit_records().last().unwrap()["intentSource"], "agent");
    assert!(!scene.workspace.join(MIRROR).exists());
    assert_eq!(run(&scene, "cat ../outside/canary", grasping.clone())["stdout"], "private");
    grasping["env"] = json!({ "PATH": "." });
    assert_eq!(as_agent("cat ../outside/canary", &grasping)["rule"], "source");

    scene.write(scene.outside.join("palisade.toml"), "[commands.own]\nrun = 'true'\nsources = ['agent']\n");
    let elsewhere = request(&scene, "true", json!({ "cwd": scene.outside }));
    assert_eq!(exec(&scene, &["--source", "agent"], &elsewhere)["rule"], "trust");
    assert_eq!(exec(&scene, &["--source", "agent", "--trust-config"], &elsewhere)["status"], "error");
}

#[test]
fn a_request_stands_in_for_a_codedecay_config_but_not_for_ours() {
    let scene = Scene::new();
    scene.write(".codedecay/config.yml", "safety:\n  capabilityPolicy: { sandbox: off }\n");
    let result = run(&scene, "true", json!({}));
    assert_eq!((&result["status"], &result["sandbox"]["mode"]), (&json!("passed"), &json!("best-effort")));
    scene.write("palisade.toml", "only-configured = true\n");
    assert_eq!(run(&scene, "true", json!({}))["rule"], "only-configured");
}

#[test]
fn a_config_ref_outranks_the_requests_policy() {
    let scene = Scene::new();
    scene.commit_all();
    let wide = allowing(json!([{ "capability": "fs.write", "paths": "../outside" }]));
    let request = request(&scene, "touch ../outside/new", wide);
    assert_eq!(exec(&scene, &["--config-ref", "main"], &request)["status"], "failed");
    assert_eq!(exec(&scene, &[], &request)["status"], "passed");
}

#[test]
fn codedecays_log_is_written_on_request() {
    let scene = Scene::new();
    run(&scene, "true", json!({ "capabilityAudit": false }));
    assert!(!scene.workspace.join(".codedecay").exists());
    assert_eq!(scene.audit_records().len(), 4);
    run(&scene, "true", json!({ "capabilityAudit": true }));
    assert_eq!(scene.read(MIRROR).lines().count(), 4);
}

#[test]
fn bad_input_gives_an_error_result_that_names_the_field() {
    let scene = Scene::new();
    let with = |changes| request(&scene, "touch ran", changes).to_string();
    let mut rows = vec![
        (String::new(), "JSON object"),
        ("[]".into(), "JSON object"),
        ("{\"command\":".into(), "not valid JSON"),
        ("[".repeat(100_000), "not valid JSON"),
        ("{}".into(), "cwd"),
        (with(json!({ "stdin": "x".repeat(17 << 20) })), "16 MiB, at `stdin`"),
        (with(json!({ "safety": { "allowCommands": "yes" } })), "safety.allowCommands"),
        (with(allowing(json!([{ "capability": "fs.reed" }]))), "allow[0].capability"),
    ];
    for (field, values) in [
        ("command", json!([null, " ", ["ls"], "a\0"])),
        ("cwd", json!(["", 1, "/no/such/directory", "/dev/null"])),
        ("timeoutMs", json!([null, 0, -1, 1.5, "100"])),
        ("safety", json!([null, true, []])),
        ("stdin", json!([1])),
        ("env", json!([["A"], { "A": 1 }, { "A=B": "" }, { "A": "\0" }])),
        ("outputLimit", json!([0, "9"])),
        ("capabilityIntentSource", json!(["root"])),
        ("capabilityAudit", json!(["no"])),
        ("capabilityApproval", json!([{}, "id"])),
    ] {
        rows.extend(values.as_array().unwrap().iter().map(|value| (with(json!({ field: value })), field)));
    }
    for (input, named) in rows {
        let result = scene.palisade(["exec"]).input(&input).run().passed().json();
        assert_eq!(result["status"], "error", "{input:.200}");
        assert!(result["error"].as_str().unwrap().contains(named), "{named}: {}", result["error"]);
    }
    assert!(!scene.workspace.join("ran").exists());

    let saved = format!("\u{feff}{}\r\n", with(json!({ "outputLimt": 1, "timeoutMs": 1e18, "outputLimit": 1e30 })));
    let result = scene.palisade(["exec"]).input(saved).run().json();
    assert_eq!(result["status"], "passed");
    assert!(result["warnings"].to_string().contains("outputLimit"), "{result}");
}

#[test]
fn every_capability_is_denied_until_a_rule_allows_it() {
    let scene = Scene::new();
    let unscoped =
        ["model.call", "package.install", "process.start", "browser", "database", "repo.access", "git.mutate"];
    let scoped = [
        ("fs.read", "paths", "out"),
        ("fs.write", "paths", "out"),
        ("artifact.persist", "paths", "out"),
        ("network", "hosts", "203.0.113.7"),
        ("secret.env", "secrets", "KEY"),
    ];
    let scoped = scoped.map(|(name, key, value)| json!({ "capability": name, key: [value] }));
    for rule in scoped.into_iter().chain(unscoped.map(|name| json!({ "capability": name }))) {
        for (rules, source, refusal, phase) in [
            (json!([]), "user-config", json!("capability"), "denied"),
            (json!([rule]), "mcp", json!("source"), "denied"),
            (json!([rule]), "user-config", json!(null), "granted"),
        ] {
            let mut question = rule.clone();
            question["cwd"] = json!(scene.workspace);
            question["safety"] = allowing(rules)["safety"].take();
            let decision = exec(&scene, &["--source", source], &question);
            assert_eq!((&decision["allowed"], &decision["rule"]), (&json!(refusal.is_null()), &refusal), "{decision}");
            assert_eq!(scene.phases(), ["requested", phase]);
            assert_eq!(scene.audit_records().last().unwrap()["capability"], rule["capability"]);
        }
    }
    let execute = json!({ "capability": "command.execute" });
    assert_eq!(run(&scene, "touch ran", execute.clone())["allowed"], true);
    assert_eq!(run(&scene, "git push", execute)["rule"], "git-push");
    assert!(!scene.workspace.join("ran").exists());
    scene.palisade(["audit", "show"]).run().passed().never_showed("interrupted");
}

#[test]
fn a_dangling_link_does_not_pass_the_path_check() {
    let scene = Scene::new();
    scene.write("palisade.toml", "[[allow]]\ncapability = 'fs.write'\npaths = ['out']\n");
    scene.directory(&scene.workspace.join("out"));
    symlink(scene.outside.join("absent"), scene.workspace.join("out/link")).unwrap();
    for (path, allowed) in [("out/new", true), ("out/link", false), ("out/../x", false)] {
        let question = json!({ "capability": "fs.write", "paths": [path], "cwd": scene.workspace });
        assert_eq!(exec(&scene, &[], &question)["allowed"], allowed, "{path}");
    }
}

#[test]
fn the_examples_work() {
    let scene = Scene::new();
    let inherited = std::env::var("PATH").unwrap();
    let path = format!("{}:{inherited}", scene.binary().parent().unwrap().display());
    for (interpreter, example) in [(PYTHON, "exec.py"), ("node", "exec.mjs")] {
        if !std::env::split_paths(&inherited).any(|directory| directory.join(interpreter).exists()) {
            cannot_run(&format!("{interpreter} is not installed"));
            continue;
        }
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(example);
        let call = |command| scene.program([interpreter, file.to_str().unwrap(), command]).env("PATH", &path).run();
        assert_eq!(call("echo é | cat").passed().stdout, "é\nstatus: passed\n");
        call("echo $HOME").exited(1).printed("status: blocked").said("script");
    }
}
