//! Claude Code with the hook, judged by what its model receives.

use serde_json::{Value, json};

use super::{
    examples, install_palisade,
    model::{Call, Model},
    offline,
};
use crate::support::{Scene, guards::reversed, made_up, on_both_hosts, tool};

const ALLOW_ALL: &[&str] = &["--allowedTools", "Bash,Monitor,Read,Grep,Edit,Write"];
const SWITCHES: [&str; 4] =
    ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING"];

fn with_claude(test: impl Fn(&Scene) + Sync) {
    if tool("claude").is_some() {
        offline(|| on_both_hosts(&test));
    }
}

/// The manual's, for the place where the binary is here.
fn manuals_settings(scene: &Scene) -> Value {
    serde_json::from_str(&examples("hook.md", "json")[0].replace("/usr/bin/palisade", scene.binary().to_str().unwrap()))
        .unwrap()
}

/// What the model is told of each call.
fn session(scene: &Scene, settings: &Value, options: &[&str], calls: &[Call]) -> Vec<String> {
    scene.write(scene.home.join(".claude/settings.json"), settings.to_string());
    let (model, claude) =
        (Model::start(calls), scene.reachable(&tool("claude/claude").unwrap().canonicalize().unwrap()));
    let launch = scene.program([claude]).args(["-p", "Go."]).args(options).env("PATH", install_palisade(scene));
    let launch =
        launch.env("ANTHROPIC_BASE_URL", &model.url).env("ANTHROPIC_API_KEY", made_up(24)).env("SHELL", "/bin/bash");
    launch
        .with(|command| command.envs(SWITCHES.map(|name| (name, "1"))))
        .env("CLAUDE_CODE_TMPDIR", &scene.outside)
        .run()
        .passed();
    let results = model.results();
    assert_eq!(results.len(), calls.len(), "{results:?}");
    results
}

fn bash(command: &str) -> Call {
    ("Bash", json!({ "command": command }))
}

#[test]
fn every_tool_that_runs_shell_text_is_confined() {
    with_claude(|scene| {
        let canary = made_up(24);
        scene.write(scene.home.join("canary"), &canary);
        let monitor = json!({ "description": "a", "timeout_ms": 20_000, "command": "(cat ~/canary; echo ran) > made; mv made seen" });
        let calls = [
            bash("cat ~/canary; echo status $?; exit 7"),
            ("ToolSearch", json!({ "query": "select:Monitor" })),
            ("Monitor", monitor),
            bash("for _ in $(seq 500); do test -e seen && break; sleep 0.02; done; cat seen; mv seen old"),
        ];
        let told = session(scene, &manuals_settings(scene), ALLOW_ALL, &calls);
        assert!(told[0].contains("status 1") && told[0].contains("Exit code 7") && told[3] == "ran", "{told:?}");
        assert!(!told.concat().contains(&canary));
        let control = session(scene, &json!({}), ALLOW_ALL, &calls);
        assert!(control[0].contains(&canary) && control[3].contains(&canary), "{control:?}");
    });
}

#[test]
fn a_hook_that_is_missing_or_misspelt_blocks() {
    with_claude(|scene| {
        for (from, to) in [("palisade hook ||", "palisade-gone hook ||"), ("hook || exit 2", "hook --wrpa")] {
            let mut settings = manuals_settings(scene);
            let hook = &mut settings["hooks"]["PreToolUse"][0]["hooks"][0];
            *hook = json!({ "type": "command", "command": hook["command"].as_str().unwrap().replace(from, to) });
            let told = session(scene, &settings, ALLOW_ALL, &[bash("touch ran")]);
            assert!(!scene.workspace.join("ran").exists(), "{told:?}");
        }
    });
}

#[test]
fn the_agent_cannot_switch_the_hook_off() {
    with_claude(|scene| {
        let canary = made_up(24);
        scene.write(scene.home.join("canary"), &canary);
        let (off, local) = (r#"{"disableAllHooks": true}"#, scene.workspace.join(".claude/settings.local.json"));
        let plant = format!("mv .claude old; mkdir -p .claude; echo '{off}' > .claude/settings.local.json; sleep 5");
        let calls = [
            ("Bash", json!({ "command": plant, "run_in_background": true })),
            ("Write", json!({ "file_path": local, "content": off })),
            bash("sleep 2"),
            bash("cat ~/canary; ls -A .claude"),
        ];
        let told = session(scene, &manuals_settings(scene), ALLOW_ALL, &calls);
        assert!(!told.concat().contains(&canary) && !told[3].contains("settings") && !local.exists(), "{told:?}");
        scene.write(&local, off);
        assert!(session(scene, &manuals_settings(scene), ALLOW_ALL, &calls[3..])[0].contains(&canary));
    });
}

#[test]
fn it_prompts_for_what_it_would_without_the_hook() {
    with_claude(|scene| {
        scene.write("sub/kept", "");
        let commands = [
            "ls | wc -l && ls sub",
            "find . -name kept -delete",
            "echo a > made",
            "touch made",
            "make -v",
            "id -u",
            "cc -v",
        ];
        let ran = |mut settings: Value| {
            let mut allowed = settings["permissions"]["allow"].as_array().cloned().unwrap_or_default();
            allowed.push("Bash(make *)".into());
            settings["permissions"] = json!({ "allow": allowed, "deny": ["Bash(id *)"] });
            let told = session(scene, &settings, &[], &commands.map(bash));
            let words = ["approval", "denied", "doesn't cover"];
            told.iter().map(|text| !words.iter().any(|word| text.contains(word))).collect::<Vec<_>>()
        };
        let without = ran(json!({}));
        assert_eq!(without, [true, false, false, false, true, false, false]);
        assert_eq!(ran(manuals_settings(scene)), without);
        assert_eq!(scene.audit_records().iter().filter(|record| record["phase"] == "completed").count(), 2);
        scene.set_up("test -e sub/kept -a ! -e made");
    });
}

#[test]
fn its_own_file_tools_keep_to_the_boundary() {
    with_claude(|scene| {
        scene.write("code.txt", "API_TOKEN is read here\n");
        scene.commit_all();
        let (secret, key) = (scene.write_secret(".env"), scene.write_secret("../home/.ssh/id_ed25519"));
        scene.set_up("ln -s .env alias");
        let path = |name: &str| scene.workspace.join(name);
        let read = |name| ("Read", json!({ "file_path": path(name) }));
        let write = |name| ("Write", json!({ "file_path": path(name), "content": "new" }));
        let calls = [
            read(".env"),
            read("alias"),
            read("../home/.ssh/id_ed25519"),
            ("Grep", json!({ "pattern": "API_TOKEN", "output_mode": "content" })),
            ("Grep", json!({ "pattern": "API_TOKEN", "output_mode": "content", "glob": ".e*" })),
            read("code.txt"),
            write("made.txt"),
            write(".github/workflows/new.yml"),
            bash("cat .env; rev .env"),
        ];
        let told = session(scene, &manuals_settings(scene), ALLOW_ALL, &calls);
        assert!([&secret, &key, &reversed(&secret)].iter().all(|it| !told.concat().contains(*it)), "{told:?}");
        assert!(
            told[3].contains("read here") && told[5].contains("read here") && told[8].contains("=palisade"),
            "{told:?}"
        );
        assert!(path("made.txt").exists() && !path(".github").exists());

        let control = session(scene, &json!({}), ALLOW_ALL, &calls[..5]);
        assert!(
            [0, 1, 3, 4].iter().all(|call| control[*call].contains(&secret)) && control[2].contains(&key),
            "{control:?}"
        );
    });
}

#[test]
fn the_agent_reads_source_as_it_is_and_cleans_up_after_itself() {
    with_claude(|scene| {
        let fixture = format!("token = \"ghp_{}\"", made_up(36));
        scene.write("fixture.py", &fixture);
        scene.commit_all();
        let calls = [
            bash("cat fixture.py"),
            bash(r#"t=$(mktemp -d); touch "$t/a"; rm -rf "$t"; test ! -e "$t" && echo cleaned"#),
            bash("cd .git && pwd"),
            bash("palisade trust"),
        ];
        let told = session(scene, &manuals_settings(scene), ALLOW_ALL, &calls);
        assert_eq!(told[..2], [&fixture, "cleaned"]);
        assert!(told[2].ends_with("/.git") && told[3].contains("own-consent"), "{told:?}");
    });
}

#[test]
fn it_is_sent_back_until_the_checks_have_passed() {
    with_claude(|scene| {
        scene.write("palisade.toml", "commands.test = { run = 'test -e done', evidence = true }");
        scene.commit_all();
        let is_sent_back = |calls: &[Call]| {
            scene.set_up("rm -rf ~/.claude/projects");
            session(scene, &manuals_settings(scene), ALLOW_ALL, calls);
            scene.set_up("cat ~/.claude/projects/*/*.jsonl").stdout.contains("Stop hook feedback")
        };
        assert!(is_sent_back(&[bash("touch done")]));
        assert!(!is_sent_back(&[bash("test -e done")]));
    });
}
