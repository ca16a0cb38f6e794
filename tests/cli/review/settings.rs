//! A config that has been tampered with, and a codex that is not one.

use serde_json::json;

use super::{LAUNCHER, correctless, install_stand_in, review};
use crate::support::{Ran, Scene, made_up};

#[track_caller]
fn skipped(ran: Ran, reason: &str) {
    let ran = ran.passed().printed(reason).never_showed("Sending");
    assert!(ran.stdout.starts_with("external-review status: skipped ("), "{}", ran.stdout);
    assert!(ran.stdout.ends_with(").\nEXTREV_RESULT=skipped\n") && ran.stdout.lines().count() == 2);
}

fn echoing() -> Scene {
    let scene = Scene::new();
    install_stand_in(&scene, r#"say "$@" in "$PWD""#);
    scene
}

#[test]
fn with_no_codex_it_is_skipped() {
    let scene = echoing();
    let without = |options| review(&scene, options).env("PATH", &scene.outside).run();
    skipped(without(&[]), "codex is not installed on PATH");
    without(&["--strict"]).exited(2);
}

#[test]
fn the_arguments_pass_a_closed_list() {
    let scene = echoing();
    scene.set_up("mkdir sub && ln -s ../outside out");
    for args in [
        "exec --dangerously-bypass-approvals-and-sandbox",
        "-c sandbox_mode=x",
        "--sandbox --trust",
        "-s danger-full-access",
        "--add-dir /",
        "--model x",
        "--output-last-message=a",
        "resume",
        "--cd ..",
        "--cd out",
        "--cd=/",
        "--cd",
    ] {
        correctless(&scene, json!({ "base_args": args.split(' ').collect::<Vec<_>>() }));
        skipped(review(&scene, &[]).run(), "arguments are refused");
    }
    let args = ["exec", "--sandbox", "danger-full-access", "--sandbox=x", "--json", "--ephemeral", "--cd", "sub", "-"];
    correctless(&scene, json!({ "bin": "codex", "base_args": args, "model": "m-1.0", "timeout_seconds": "9999" }));
    let ran = review(&scene, &["-v"]).run().passed().said("time 5m").never_showed("danger");
    ran.printed("--sandbox read-only --output-schema ").printed("--model m-1.0 - in ").printed("/project/sub (");
}

#[test]
fn the_users_default_limits_hold_for_the_reviewer() {
    let scene = echoing();
    let limits =
        || review(&scene, &["--json"]).run().passed().json()["sandbox"]["protections"]["limits"]["state"].take();
    assert_eq!(limits(), "not-requested");
    scene.write(scene.home.join(".config/palisade/config.toml"), "sandbox.max-memory = '4G'\n");
    assert_ne!(limits(), "not-requested");
}

#[test]
fn a_bad_or_disabled_config_skips() {
    let scene = echoing();
    for model in ["--trust", "-m", "a b", "a\nb"] {
        correctless(&scene, json!({ "model": model }));
        skipped(review(&scene, &[]).run(), "the model's name");
    }
    correctless(&scene, json!({ "timeout_seconds": 0 }));
    skipped(review(&scene, &[]).run(), "timeout_seconds");
    for workflow in [json!({}), json!({ "intensity": "high", "require_external_review": false })] {
        scene.write(".correctless/config/workflow-config.json", json!({ "workflow": workflow }).to_string());
        skipped(review(&scene, &[]).run(), "reviews are off");
    }
    for (config, reason) in [("review.enabled = false", "reviews are off"), ("[review", "palisade.toml")] {
        scene.write("palisade.toml", config);
        skipped(review(&scene, &[]).run(), reason);
    }
}

#[test]
fn no_file_that_a_command_can_write_stands_in_for_codex() {
    let scene = echoing();
    let planted = scene.script(LAUNCHER, "#!/bin/sh\nexit 9");
    scene.script("codex", "#!/bin/sh\nexit 9");
    let (workspace, home) = (scene.workspace.display(), scene.home.display());
    correctless(&scene, json!({ "bin": "codex" }));
    let path = format!(".:{workspace}:{home}/npm/bin:/usr/bin:/bin");
    review(&scene, &["--strict"]).env("PATH", path).run().passed();
    skipped(review(&scene, &[]).env("PATH", &scene.workspace).run(), "commands can write");
    skipped(review(&scene, &["--write", "~/npm/lib"]).run(), "commands can write");

    let cached = scene.script(scene.home.join(".cache/palisade/other").join(LAUNCHER), "#!/bin/sh");
    let script = scene.script(scene.outside.join("codex"), "#!/bin/sh");
    scene.set_up(&format!(
        "ln -s ~/npm/bin/codex link; mkdir ~/a ~/b; ln -s /bin/sh ~/a/codex; ln -s {} ~/b/codex",
        planted.display()
    ));
    for (bin, reason) in [
        (json!("./codex"), "an absolute path"),
        (json!("sh"), "an absolute path"),
        (json!(planted), "commands can write"),
        (json!(cached), "commands can write"),
        (json!(scene.workspace.join("link")), "commands can write"),
        (json!(scene.home.join("b/codex")), "commands can write"),
        (json!(scene.home.join("a/codex")), "not a recognised"),
        (json!(script), "not a recognised"),
        (json!("/nonexistent/codex"), "not installed"),
    ] {
        correctless(&scene, json!({ "bin": bin }));
        skipped(review(&scene, &[]).run(), reason);
    }
    scene.write("palisade.toml", "[commands.a]\nrun = 'true'\nsandbox.write = '~/npm'");
    skipped(review(&scene, &[]).run(), "commands can write");
}

#[test]
fn the_configs_grants_do_not_reach_the_reviewer_but_what_it_hides_does() {
    let (scene, private) = (Scene::new(), made_up(24));
    let canary = scene.write(scene.outside.join("canary"), &private);
    scene.write("private.txt", &private);
    install_stand_in(&scene, &format!(r#"touch new; say "$(cat private.txt {}) $NOTE""#, canary.display()));
    let config = "only-configured = true\n[sandbox]\nmode = 'off'\nnet = 'open'\nread = '../outside'\nenv = 'NOTE'\nhide = 'private.txt'";
    scene.write("palisade.toml", config);
    for options in [&[][..], &["--trust-config"]] {
        review(&scene, options).env("NOTE", &private).run().passed().printed("said").never_showed(&private);
    }
    review(&scene, &["--read", "../outside"]).run().passed().printed(&private);
    for path in [".", "private.txt", "/tmp"] {
        review(&scene, &["--write", path]).run().passed().printed("skipped");
    }
    assert!(!scene.workspace.join("new").exists());
}

#[test]
fn only_the_operator_grants_a_model_call() {
    let scene = echoing();
    skipped(review(&scene, &["--source", "user-config"]).run(), "model.call is denied by default");
    scene.write("palisade.toml", "[[allow]]\ncapability = 'model.call'");
    skipped(review(&scene, &["--source", "user-config"]).run(), "palisade trust");
    review(&scene, &["--strict", "--source", "user-config", "--trust-config"]).run().passed();
    let options = ["--source", "agent", "--trust-config", "--capability", "model.call"];
    skipped(review(&scene, &options).run(), "`agent` cannot grant model.call");
    assert_eq!(scene.phases(), ["requested", "denied"]);
}

#[test]
fn the_provider_is_the_users_choice_and_must_be_usable() {
    let (scene, key) = (echoing(), made_up(24));
    let custom = |rest: &str| format!("model_provider = 'p'\n[model_providers.p]\n{rest}");
    for (config, reason) in [
        (custom("env_key = 'P_KEY'"), "export P_KEY"),
        (custom(&format!("base_url = 'https://u:{key}@a.example'")), "no user or password"),
        (custom("auth.command = 'x'"), "from a command"),
        ("model_provider = 'p'".into(), "no [model_providers] table"),
        (format!("token = \"{key}"), "config.toml"),
    ] {
        scene.write(scene.home.join(".codex/config.toml"), config);
        skipped(review(&scene, &[]).run().never_showed(&key), reason);
    }
    scene.write(".codex/config.toml", custom(""));
    skipped(review(&scene, &[]).env("CODEX_HOME", ".codex").run(), "lies in the repository");

    let table = format!("base_url = 'https://A.example/v1'\nhttp_headers.Authorization = 'Bearer {key}'");
    let config = format!("profile = 'x'\nprofiles.x.model_provider = 'p'\n[model_providers.p]\n{table}");
    scene.write(scene.home.join(".codex/config.toml"), config);
    review(&scene, &[]).run().passed().printed("codex (p)").printed("for a.example:443.");
}

#[test]
fn the_spec_is_a_real_file_or_standard_input() {
    let scene = Scene::new();
    install_stand_in(&scene, r#"say "$(tail -1)""#);
    let path = format!("{}/npm/bin:/usr/bin:/bin", scene.home.display());
    let with = |spec| scene.palisade(["review", "--spec", spec]).env("PATH", &path);
    with("-").input("Piped in.").run().passed().printed("said: Piped in.");
    scene.write(scene.outside.join("notes"), "private");
    scene.write("big.md", "x".repeat(1_000_001));
    scene.set_up("ln -s ../outside/notes out.md; mkfifo pipe.md; touch empty.md");
    for (spec, reason) in [
        ("none.md", "no such file"),
        ("out.md", "leads out of the workspace"),
        ("pipe.md", "not a regular file"),
        ("empty.md", "is empty"),
        ("big.md", "larger than"),
    ] {
        with(spec).run().exited(125).said(reason);
    }
    scene.palisade(["review"]).run().exited(125).said("--spec");
}
