//! The commands of docs/migrating.md, against configs of the shape that CodeDecay and Correctless write.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    docs::code,
    support::{Scene, made_up},
};

const CORRECTLESS: &str = ".correctless/config/workflow-config.json";
const PATTERNS: &str = ".correctless/config/secret-patterns.txt";

fn section(heading: &str) -> String {
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/migrating.md")).unwrap();
    page.split("\n## ").find(|section| section.starts_with(heading)).unwrap().to_owned()
}

/// Each command must pass, and print the lines under it.
fn follow(scene: &Scene, section: &str) {
    let (ours, tools) = (scene.binary(), scene.root.join("bin"));
    let path = format!("{}:{}:{}", ours.parent().unwrap().display(), tools.display(), std::env::var("PATH").unwrap());
    let (mut screen, mut commands) = (String::new(), 0);
    for line in code(section, "console") {
        if let Some(command) = line.strip_prefix("$ ") {
            screen =
                scene.program(["sh", "-c", &format!("exec 2>&1; {command}")]).env("PATH", &path).run().passed().stdout;
            commands += 1;
        } else {
            assert!(screen.contains(line), "no {line:?} in: {screen}");
        }
    }
    assert!(commands >= 3);
}

/// As its set-up writes one. Older versions leave `test_new` out, and newer ones leave it empty.
fn correctless_config(test: &str, lint: &str, fail: &str, build_error: &str) -> Value {
    json!({
        "schema_version": 1,
        "project": { "name": "shop", "language": "other", "description": "" },
        "commands": { "test": test, "test_verbose": format!("{test} -v"), "coverage": "", "lint": lint, "build": "" },
        "patterns": { "test_file": "*_test.*", "source_file": "*", "test_fail_pattern": fail, "build_error_pattern": build_error },
        "is_monorepo": false,
        "packages": {},
        "workflow": { "min_qa_rounds": 1, "require_review": true, "external_models": {}, "alloy_jar": null, "compliance_checks": [] },
        "mcp": { "serena": false, "context7": false },
    })
}

#[test]
fn the_codedecay_commands_work() {
    let (scene, section) = (Scene::new(), section("CodeDecay"));
    let defaults =
        "llm:\n  provider: disabled\n  timeoutMs: 30000\nproductTesting:\n  targets: {}\nplugins:\n  enabled: []\n";
    scene.write(".codedecay/config.yml", format!("{}\n{defaults}", Vec::from_iter(code(&section, "yaml")).join("\n")));
    let scripts = json!({ "unit": "echo unit passed", "e2e": "echo e2e passed", "coverage": "true" });
    scene.write("package.json", json!({ "scripts": scripts }).to_string());
    scene.write(".npmrc", "update-notifier=false\n");
    scene.write("probes/users.js", "console.log(200)");
    follow(&scene, &section);
}

/// Scripts stand in for the toolchains, and print what those do: only the config's reading is on trial.
#[test]
fn the_correctless_commands_work_for_each_language() {
    for (test, lint, patterns, failure, build_error) in [
        ("go test ./...", "go vet ./...", ["FAIL", "cannot|undefined|syntax error"], "--- FAIL: TestA", "undefined: A"),
        (
            "pnpm test",
            "pnpm run lint",
            ["FAIL|failing", "error TS|Cannot find|SyntaxError"],
            "1 failing",
            "error TS2304",
        ),
        ("pytest", "ruff check .", ["FAILED|ERROR", "SyntaxError|ImportError"], "FAILED test_a.py", "ImportError: a"),
        ("cargo test", "cargo clippy", ["FAILED|failures", r"error\[E|cannot find"], "a ... FAILED", "error[E0425]"),
    ] {
        let (scene, mut config) = (Scene::new(), correctless_config(test, lint, patterns[0], patterns[1]));
        if test != "pytest" {
            config["commands"]["test_new"] = json!("");
            scene.write(PATTERNS, "# Assignments\n\npassw(or)?d[[:space:]]*[=:][[:space:]]*[[:alnum:]]{16,}\n");
        }
        scene.write(CORRECTLESS, format!("{config:#}\n"));
        scene.write("output", failure);
        for program in [test, lint].map(|command| command.split(' ').next().unwrap()) {
            let script =
                format!("#!/bin/sh\n[ \"$(echo {program} \"$@\")\" = '{lint}' ] && exit\ncat output\nexit 1\n");
            scene.script(scene.root.join("bin").join(program), &script);
        }
        follow(&scene, &section("Correctless"));

        scene.write("output", build_error);
        let path = format!("{}/bin:/usr/bin:/bin", scene.root.display());
        scene
            .palisade(["run", "test_new", "--expect", "red"])
            .env("PATH", path)
            .run()
            .exited(1)
            .said("build is broken");
    }
}

#[test]
fn test_new_falls_back_as_it_does_in_correctless() {
    let scene = Scene::new();
    let packages =
        json!({ "web": { "commands": { "test": "echo web" } }, "api": { "commands": { "test_new": "echo api" } } });
    for (test_new, in_top, in_web) in [(json!(null), "all", "web"), (json!("echo new"), "new", "new")] {
        let commands = json!({ "test": "echo all", "test_new": test_new });
        scene
            .write(CORRECTLESS, json!({ "commands": commands, "is_monorepo": true, "packages": packages }).to_string());
        for (options, printed) in [("", in_top), ("--package web", in_web), ("--package api", "api")] {
            assert_eq!(scene.typed(&format!("run test_new {options}")).passed().stdout.trim(), printed);
        }
    }
    scene.write(CORRECTLESS, r#"{ "commands": { "test": "echo all" } }"#);
    assert_eq!(scene.typed("run --all").passed().stdout, "all\n");
    scene.write("palisade.toml", "[commands.test]\nrun = 'true'\n");
    scene.typed("run test_new").exited(125);
}

#[test]
fn the_pattern_source_counts_and_a_bad_one_lets_nothing_out() {
    let (scene, value) = (Scene::new(), made_up(8).to_lowercase());
    scene.write(CORRECTLESS, "{}");
    scene.write(PATTERNS, "(unusable");
    let text = format!("pin:\n{value} stays\n");
    let with_source = |words: &[&str]| scene.palisade(words).env("REDACT_PATTERN_SOURCE", "list").input(&text).run();
    for list in ["PIN:[[:space:]]*[[:alnum:]]+", "\u{feff}# Ours.\r\npin:\\s*\\w+\r\n"] {
        scene.write("list", list);
        assert_eq!(with_source(&["redact"]).passed().stdout, "<REDACTED> stays\n");
        assert_eq!(with_source(&["run", "--", "cat"]).passed().stdout, "<REDACTED> stays\n");
    }
    with_source(&["run", "--", "truncate", "-s0", "list"]).failed();

    for make_it_bad in ["echo '(' > list", "echo '# none' > list", ": > list", "rm list", "mkfifo list"] {
        scene.set_up(make_it_bad);
        for words in [&["redact"][..], &["run", "--", "cat"]] {
            assert_eq!(with_source(words).exited(125).said("REDACT_PATTERN_SOURCE").stdout, "", "{make_it_bad}");
        }
    }
}
