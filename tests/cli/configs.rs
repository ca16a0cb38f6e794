//! Configs as people have them: ours, CodeDecay's and Correctless's.

use serde_json::{Value, json};

use crate::support::{Scene, made_up, on_both_hosts};

const CORRECTLESS: &str = ".correctless/config/workflow-config.json";
const MIRROR: &str = ".codedecay/local/capability-audit.jsonl";

#[test]
fn each_format_works_however_it_was_saved_and_from_a_subdirectory() {
    let json = "{\n\t\"commands\": {\"test\": \"cat data\"},\n\t\"safety\": {\"allowCommands\": true}\n}\n";
    for (file, text) in [
        ("palisade.toml", "# Ours.\n[commands.test]\nrun = \"cat data\" # why\ntimeout = \"1m30s\"\n"),
        ("palisade.toml", "commands.'test' = { argv = ['cat', '''data'''], timeout = 90 }\n"),
        (
            ".codedecay/config.yml",
            "---\n# Theirs.\ncommands:\n  test: cat data # why\nsafety:\n  allowCommands: true\nllm: {}\n",
        ),
        (".codedecay/config.yaml", "'commands': { \"test\": ['cat data'] }\nsafety: { allowCommands: True }\n"),
        ("codedecay.config.yml", "commands:\n  test: >\n    cat\n    data\nsafety:\n  allowCommands: true\n"),
        ("codedecay.config.json", json),
        (".codedecay/config.json", json),
        (CORRECTLESS, "{\n  \"commands\": {\"test\": \"cat data\", \"lint\": \"\", \"build\": null}\n}\n"),
    ] {
        let scene = Scene::new();
        scene.write("data", "found");
        scene.write("src/deep/data", "the wrong one");
        scene.commit_all();
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let spellings = [text.into(), format!("\u{feff}{text}"), text.replace('\n', "\r\n"), text.trim_end().into()];
        for saved in spellings.map(String::into_bytes).into_iter().chain([utf16]) {
            scene.write(file, saved);
            let ran = scene.palisade(["run", "test"]).cwd("src/deep").run().passed();
            assert_eq!((&*ran.stdout, &*ran.stderr), ("found", ""), "{file}");
        }
    }
}

#[test]
fn a_fault_in_a_config_is_one_line_with_its_place() {
    let oversized = "#".repeat((1 << 20) + 1);
    let nested = format!("a = {}", "[".repeat(100_000));
    for (file, text, parts) in [
        (
            "palisade.toml",
            "[commands.test]\nrun = 'true'\ntimout = 1\n",
            &["palisade.toml:3", "timout", "`timeout`"][..],
        ),
        ("palisade.toml", "[commands.test]\nrun = 'true'\ntimeout = 'soon'\n", &[":3", "timeout"]),
        ("palisade.toml", "[commands.test]\nrun = “true”\n", &[":2", "curly quotes"]),
        ("palisade.toml", "version = 2\n", &["upgrade"]),
        ("palisade.toml", &oversized, &["1 MiB"]),
        ("palisade.toml", &nested, &["palisade.toml"]),
        (".codedecay/config.yml", "safety:\n  allowCommands: yes\n", &["config.yml:2", "safety.allowCommands"]),
        (".codedecay/config.yml", "commands:\n\ttest: a\n", &["config.yml:2"]),
        (CORRECTLESS, "{\n// why\n}", &["workflow-config.json:2", "no comments"]),
        (CORRECTLESS, "{'commands': {}}", &["double quotes"]),
        (CORRECTLESS, "{\"commands\": {\"test\": \"a\",}}", &["trailing comma"]),
    ] {
        let scene = Scene::new();
        scene.write(file, text);
        let ran = parts.iter().fold(scene.typed("run test").exited(125), |ran, part| ran.said(part));
        assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
    }
}

#[test]
fn a_program_without_dashes_gets_the_exact_fix() {
    let scene = Scene::new();
    for _ in ["with no config", "with one"] {
        for words in ["run cargo test", "check cargo test"] {
            let verb = words.split(' ').next().unwrap();
            let ran = scene.typed(words).exited(125).said(&format!("palisade {verb} -- cargo test\n"));
            assert_eq!(ran.stderr.lines().count(), 1);
        }
        scene.typed("run pytest 'a b'").exited(125).said("palisade run -- pytest 'a b'\n");
        scene.write("palisade.toml", "[commands.test]\nrun = 'touch ran'\n");
    }
    scene.typed("run test parser").exited(125).said("palisade run test -- ARG");
    scene.typed("run tset").exited(125).said("did you mean `test`");
    assert!(!scene.workspace.join("ran").exists());
}

#[test]
fn a_codedecay_repository_has_lists_probes_and_adapters() {
    let scene = Scene::new();
    let config = "commands:\n  test: [echo one, 'false', printenv CI]\nprobes:\n  - { name: Users API, command: echo probed }\n  - { name: slow, command: sleep 900, timeoutMs: 100 }\ntoolAdapters:\n  playwright: true\n  coverage: { command: echo covered }\n  stryker: { enabled: false, command: echo no }\n";
    scene.write(".codedecay/config.yml", config);
    scene.typed("run test").exited(126).said("skipped").said("safety.allowCommands");
    scene.typed("run --all --keep-going").exited(126);
    scene.typed("run -- true").passed();
    scene.write(".codedecay/config.yml", format!("{config}safety:\n  allowCommands: true\n"));
    assert_eq!(scene.typed("run test").exited(1).stdout, "one\n1\n");
    scene.typed("run probe-users-api").passed().printed("probed");
    scene.typed("run probe-slow").exited(124);
    scene.typed("run coverage").passed().printed("covered");
    scene.typed("run stryker").exited(125).said("unknown command");
}

#[test]
fn a_command_can_forge_codedecays_log_but_not_ours() {
    on_both_hosts(|scene| {
        scene.script("forge", &format!("#!/bin/sh\necho '{{\"phase\":\"forged\"}}' >> {MIRROR}\n"));
        scene.write("codedecay.config.yml", "commands: { test: ./forge }\nsafety: { allowCommands: true }\n");
        scene.typed("run test").passed();
        let mirrored: Vec<Value> = scene.read(MIRROR).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let phases: Vec<_> = mirrored.iter().map(|event| event["phase"].as_str().unwrap()).collect();
        assert_eq!(phases, ["requested", "granted", "started", "forged", "completed"]);
        assert_eq!((&mirrored[4]["intentSource"], &mirrored[4]["status"]), (&json!("user-config"), &json!("passed")));

        scene.set_up(&format!("ln -sf {} {MIRROR}", scene.audit_log().display()));
        scene.typed("run test").failed();
        assert_eq!(scene.audit_records().len(), 8);
        scene.typed("audit verify").passed();
    });
}

#[test]
fn a_package_overrides_commands_and_patterns() {
    let scene = Scene::new();
    let web = json!({ "commands": { "test": "ls web-missing", "lint": "" }, "patterns": { "build_error_pattern": "missing" } });
    let config =
        json!({ "commands": { "test": "ls missing", "lint": "pwd" }, "is_monorepo": true, "packages": { "web": web } });
    scene.write(CORRECTLESS, config.to_string());
    scene.typed("run test --expect red").passed();
    scene.typed("run test --package web --expect red").exited(1).said("web-missing").said("build");
    scene.typed("run lint --package web").passed().printed("/project\n");
    scene.typed("run test --package wbe").exited(125).said("unknown package");
}

#[test]
fn red_is_a_failing_test_and_nothing_else() {
    let scene = Scene::new();
    let patterns = json!({ "test_fail_pattern": "^--- FAIL|[[:digit:]]+ failed$", "build_error_pattern": "undefined|syntax error" });
    let commands = json!({ "test": "./suite", "absent": "no-such-program", "lost": "cd nowhere && ./suite" });
    scene.write(CORRECTLESS, json!({ "commands": commands, "patterns": patterns }).to_string());
    for (script, red, green) in [
        ("true", 1, 0),
        ("exit 3", 0, 1),
        ("echo 'x undefined' >&2; exit 2", 1, 1),
        ("printf undef; sleep 0.05; printf ined; exit 2", 1, 1),
        ("echo undefined; seq 100000; exit 2", 1, 1),
        ("echo '--- FAIL: x'; seq 100000; echo undefined; exit 1", 0, 1),
        (r"echo undefined; printf '\033[31m2\033[0m failed\r\n'; exit 1", 0, 1),
        ("echo 'undefined --- FAIL'; exit 1", 1, 1),
        ("no-such-program", 1, 1),
    ] {
        scene.script("suite", &format!("#!/bin/sh\n{script}\n"));
        let ran = scene.typed("run test --json --expect red");
        assert_eq!((ran.code, &ran.json()["expectation"]["met"]), (red, &json!(red == 0)), "{script}");
        assert_eq!(scene.typed("run test --expect green").code, green, "{script}");
    }
    scene.typed("run absent --expect red").exited(127);
    scene.typed("run lost --expect red").exited(1).said("could not be started");
    scene.typed("run --expect red --timeout 50ms -- sleep 900").exited(124);
    scene.typed("run --expect red -- git push").exited(126);

    scene.write("palisade.toml", "");
    scene.shell(&["--expect", "red"], "echo 'error: could not compile `a`'; exit 101").run().exited(1);
    scene.write("palisade.toml", "[expect]\nbuild-error-pattern = 'error[E'\n");
    let ran = scene.typed("run --expect red -- touch ran").exited(125).said("pattern");
    assert!(ran.stderr.lines().count() == 1 && !scene.workspace.join("ran").exists());
}

#[test]
fn a_repositorys_patterns_mask_secrets_but_cannot_blank_the_record() {
    let scene = Scene::new();
    let secret = format!("acme{}7", made_up(12));
    scene.write(CORRECTLESS, "{}");
    scene.write(".correctless/config/secret-patterns.txt", "acme[[:alnum:]]+\n");
    scene.palisade(["run", "--", "echo", &secret]).run().passed().printed("<REDACTED>");
    assert_eq!(scene.audit_records()[0]["command"], "echo <REDACTED>");

    scene.write("palisade.toml", "[redact]\npatterns = ['.+']\nmarker = 'cargo test'\n[commands.test]\nrun = 'git push --token=hunter2hunter2'\n");
    scene.typed("check test").exited(126).printed("git push").never_showed("cargo test");
    scene.typed("run test").exited(126).said("git-push");
    let record = scene.audit_records().pop().unwrap();
    assert_eq!(record["command"], "git push --token=[redacted]");
    assert!(record["reason"].as_str().unwrap().contains("git-push"));
}
