//! `palisade hook`: what an agent's harness is told. `hook_wrap` runs the rewritten commands, and `real` the harnesses.

use serde_json::{Value, json};

use crate::support::{Host, Scene, User, made_up};

pub const OFFER: &str = "[commands.show]\nrun = 'cat'\nsources = ['agent']\nargs = { positional = 'text' }\n";

pub fn event(scene: &Scene, command: &str) -> Value {
    json!({
        "session_id": "s'; touch planted #", "cwd": scene.workspace, "hook_event_name": "PreToolUse",
        "tool_name": "Bash", "tool_input": { "command": command, "timeout": 5000 },
    })
}

/// Null if it gave none.
fn answer(scene: &Scene, event: &Value) -> Value {
    let ran = scene.palisade(["hook"]).input(event.to_string()).run().passed();
    if ran.stdout.is_empty() { Value::Null } else { ran.json()["hookSpecificOutput"].take() }
}

fn outcome(answer: &Value) -> &str {
    answer["permissionDecision"].as_str().unwrap_or(if answer.is_null() { "nothing" } else { "rewrite" })
}

#[track_caller]
fn decides(scene: &Scene, expected: &str, commands: &[&str]) {
    for command in commands {
        let answer = answer(scene, &event(scene, command));
        assert_eq!(outcome(&answer), expected, "{command:.200}: {answer}");
    }
}

#[test]
fn the_denylist_denies_and_the_rest_is_rewritten_for_the_harness_to_judge() {
    let scene = Scene::new();
    let denied = [
        "git push",
        "ls && git -C . push",
        "echo $(rm -rf x)",
        "for r in a; do git push $r; done",
        "sh -c 'cargo publish'",
    ];
    decides(&scene, "deny", &denied);
    assert_eq!(scene.phases(), ["requested", "denied"]);
    decides(&scene, "rewrite", &["ls", "find . -delete", "echo $(touch ran)", "echo 'open", "grep 'git push' a", ""]);
    assert!(!scene.workspace.join("ran").exists());

    let secret = made_up(24);
    let answer = answer(&scene, &event(&scene, &format!("npm publish --token={secret}\n\u{1b}[2J")));
    let from_file = scene.write_secret(".env");
    decides(&scene, "rewrite", &[&format!("echo {from_file}")]);
    assert_eq!(answer["hookEventName"], "PreToolUse");
    assert!(answer["permissionDecisionReason"].as_str().unwrap().contains("package-publish"));
    assert!([secret, from_file].iter().all(|value| !scene.read(scene.audit_log()).contains(value)));
    scene.palisade(["audit", "verify"]).run().passed();
}

#[test]
fn an_agent_gives_no_consent() {
    let scene = Scene::new();
    let verbs = [
        "trust",
        "approve --session s x",
        "restore 1",
        "clean",
        "review set-disposition r 1 rejected",
        "evidence --clear",
    ];
    for words in verbs.into_iter().chain(["run --trust-config test", "hook --harness=claude --run=ls"]) {
        decides(&scene, "deny", &[&format!("/bin/palisade {words}")]);
    }
    decides(&scene, "rewrite", &["palisade evidence", "palisade review pending"]);
}

#[test]
fn an_agent_may_remove_its_temporary_files_and_no_others() {
    let scene = Scene::new();
    let own = [
        r#"t=$(mktemp -d); rm -rf "$t""#,
        r#"d="$(mktemp -d -t a.XXX)" && cd "$d" && cd - && rm -r "${d}/sub" $d"#,
        "f=`mktemp`; trap 'rm -f $f' EXIT",
        "rm -rf /tmp/scratch /tmp/other/* $TMPDIR/a",
    ];
    decides(&scene, "rewrite", &own);
    let root = format!("rm -rf {}", scene.root.display());
    let others = [
        r#"rm -rf "$t""#,
        r#"t=$(mktemp -d); t=src; rm -rf "$t""#,
        r#"t=$(mktemp -d); for t in *; do rm -rf "$t"; done"#,
        r#"t=$(mktemp -d); rm -rf "$t/../x""#,
        r#"t=$(mktemp -d); rm -rf "$t" src"#,
        r#"t=$(mktemp -d)x; rm -rf "$t""#,
        "rm -rf $HOME; HOME=$(mktemp -d)",
        "TMPDIR=.; rm -rf $TMPDIR/src",
        "rm -rf /tmp",
        "rm -rf /tmp/*",
        &root,
    ];
    decides(&scene, "deny", &others);
    scene.typed("check -- rm -rf /tmp/typed").exited(126);
}

#[test]
fn only_a_trusted_offer_is_allowed_with_no_prompt() {
    let scene = Scene::new();
    scene.write("palisade.toml", format!("{OFFER}[sandbox]\nallow-unsafe = ['git-push']\n"));
    decides(&scene, "deny", &["cat a", "git push"]);
    scene.palisade(["trust"]).run().passed();
    decides(&scene, "allow", &["cat a"]);
    decides(&scene, "rewrite", &["cat -n a", "cat a; ls", "cat $HOME", "cat *", "cat a > b", "A=1 cat a", "./cat a"]);

    scene.write("palisade.toml", format!("only-configured = true\n{OFFER}approval = true\n"));
    scene.palisade(["trust"]).run().passed();
    decides(&scene, "deny", &["ls", "cat -n a", "cat a", "cat $(ls)"]);
    let session = event(&scene, "")["session_id"].take();
    scene.palisade(["approve", "--session", session.as_str().unwrap(), "show", "--", "a"]).run().passed();
    decides(&scene, "allow", &["cat a"]);
}

#[test]
fn any_fault_denies() {
    let scene = Scene::new();
    for config in ["[broken", "[redact]\npatterns = ['(']"] {
        scene.write("palisade.toml", config);
        decides(&scene, "deny", &["ls"]);
    }
    scene.write("palisade.toml", "");
    let changed = |field: &str, value: Value| {
        let mut event = event(&scene, "ls");
        event[field] = value;
        event.to_string().into_bytes()
    };
    for input in [
        b"".to_vec(),
        b"\xff\0".to_vec(),
        b"[1]".to_vec(),
        vec![b'['; 100_000],
        changed("cwd", json!("/no/such/directory")),
        changed("tool_name", json!(null)),
        changed("tool_name", json!("PowerShell")),
        changed("tool_name", json!("Edit")),
        changed("tool_input", json!({ "command": ["git", "push"] })),
    ] {
        scene.palisade(["hook"]).input(input).run().passed().printed("\"deny\"");
    }
    for option in ["--wrpa", "--net=some", "--read", "word", "--audit-log=/proc/none/log"] {
        scene.palisade(["hook", option]).input(changed("a", json!(1))).run().passed().printed("\"deny\"");
    }
    for input in [changed("tool_name", json!("WebSearch")), changed("hook_event_name", json!("PostToolUse"))] {
        assert_eq!(scene.palisade(["hook"]).input(input).run().passed().stdout, "");
    }
}

#[test]
fn a_fault_in_one_field_leaves_the_denylist_on() {
    let scene = Scene::new();
    let deep = format!("{}{}", "[".repeat(1000), "]".repeat(1000));
    let faults: [&[u8]; 7] =
        [br#""\ud83d""#, br#""\udc00\ud83d\u""#, b"\"\xff\"", b"\"a\nb\"", br#""\q""#, b"1e999", deep.as_bytes()];
    for fault in faults {
        for (before, after) in [
            (r#"{"tool_name":"Bash","tool_input":{"command":"git push","description":"#, "}}"),
            ("\u{feff}{\"session_id\":", r#","tool_name":"Bash","tool_input":{"command":"git push"}}"#),
        ] {
            let input = [before.as_bytes(), fault, after.as_bytes()].concat();
            scene.palisade(["hook"]).input(input).run().passed().printed("\"deny\"").printed("git-push");
        }
    }
    let in_command = r#"{"tool_name":"Bash","tool_input":{"command":"echo \ud83d \ud83d\ude00 \\ud83d; git push"}}"#;
    scene.palisade(["hook"]).input(in_command).run().printed("\"deny\"");
    assert_eq!(scene.audit_records().pop().unwrap()["command"], "echo \u{fffd} \u{1f600} \\ud83d; git push");
}

#[test]
fn a_file_tool_gets_no_hidden_file_and_changes_no_protected_one() {
    let scene = Scene::new();
    scene.write("palisade.toml", "sandbox.hide = 'private'\n");
    scene.commit_all();
    for file in [".env", "private/notes", "../home/.aws/credentials", "../home/other/.env", "../outside/.env"] {
        scene.write_secret(file);
    }
    scene.set_up("ln -s .git/hooks hooks");
    let uses = |tool: &str, expected: &str, files: &str| {
        for file in files.split(' ') {
            let path = scene.workspace.join(file);
            let event =
                json!({ "cwd": scene.workspace, "tool_name": tool, "tool_input": { "file_path": path, "path": path } });
            assert_eq!(outcome(&answer(&scene, &event)), expected, "{tool} {file}");
        }
    };
    let hidden = ".env private/notes ../home/.aws/credentials ../home/other/.env ../outside/.env \
        ../home/.claude/.credentials.json /proc/self/environ";
    let protected = "palisade.toml hooks/pre-commit .claude/settings.local.json .codex/config.toml .mcp.json \
        ../home/.bashrc ../home/.claude/settings.json ../home/.config/palisade/config.toml";
    for tool in ["Read", "view_image", "Grep", "Write", "Edit"] {
        uses(tool, "deny", hidden);
    }
    uses("Write", "deny", protected);
    assert_eq!(scene.phases(), ["requested", "denied"]);
    uses("Read", "nothing", "palisade.toml .git/HEAD /etc/passwd ../home/.claude/skills/a/SKILL.md ../outside/page");
    uses("Write", "nothing", "src/new.rs .env.example ../home/.claude/plans/a.md");
    uses("Grep", "rewrite", ".");
    uses("Grep", "deny", "/ ../home");
}

#[test]
fn doctor_checks_an_installed_hook() {
    let scene = Scene::new();
    for (harness, file) in [("claude", ".claude/settings.json"), ("codex", ".codex/hooks.json")] {
        let entry =
            scene.typed(&format!("hook --net none --settings {harness}")).passed().printed("hook --net none ||").stdout;
        let problems = |text: &str| {
            scene.write(scene.home.join(file), format!("\u{feff}{text}"));
            let hooks = scene.typed("doctor --json").passed().json()["hooks"].take();
            hooks.as_array().unwrap().iter().find(|it| it["harness"] == harness).unwrap()["problems"].to_string()
        };
        for (from, to, problem) in [
            ("\"block\"", "\"go on\"", "onFailure"),
            ("Bash|", "", "leaves out Bash"),
            ("--net none", "--nte none", "--nte"),
            ("/palisade hook --", "/gone/palisade hook --", "no program"),
            ("\"hooks\": {", "\"disableAllHooks\": true, \"hooks\": {", "switches hooks off"),
        ] {
            assert!(problems(&entry.replace(from, to)).contains(problem), "{problem}");
        }
        assert_eq!(problems(&entry), "[]");
    }
    scene.typed("doctor").passed().printed("settings.json is complete");
}

#[test]
fn the_manual_shows_the_entries_that_are_printed() {
    let scene = Scene::new();
    let page = include_str!("../../docs/hook.md").replace("/usr/bin/palisade", scene.binary().to_str().unwrap());
    let mut blocks = page.split("```json").skip(1).map(|rest| rest.split("```").next().unwrap());
    for harness in ["claude", "codex"] {
        let shown: Value = serde_json::from_str(blocks.next().unwrap()).unwrap();
        assert_eq!(scene.palisade(["hook", "--settings", harness]).run().passed().json(), shown);
    }
}

#[test]
fn trust_counts_where_the_state_directory_is_read_only() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    scene.write("palisade.toml", OFFER);
    scene.write("a", "shown");
    scene.typed("trust").passed();
    let line = answer(&scene, &event(&scene, "cat a"))["updatedInput"]["command"].take();
    scene.set_up("chmod -R a-w ~/.local/state/palisade");
    let run = || scene.program(["sh", "-c", line.as_str().unwrap()]).env("TMPDIR", &scene.outside).run();
    run().passed().printed("shown").said("state is kept in");
    scene.palisade(["trust", "--revoke"]).env("TMPDIR", &scene.outside).run().exited(125).said("stays");
    scene.write("palisade.toml", format!("{OFFER}[sandbox]\nnet = 'open'\n"));
    run().exited(126);
    scene.set_up("chmod -R u+w ~/.local/state/palisade");
}
