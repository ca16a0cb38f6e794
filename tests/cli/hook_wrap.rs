//! The commands that the hook rewrites. The tests play the harness: they run what the answer says, in a shell.

use base64::{Engine, engine::general_purpose::STANDARD};
use std::path::Path;

use serde_json::{Value, json};

use crate::{
    hook::{OFFER, event},
    support::{Ran, Scene, made_up, on_both_hosts},
};

fn answer(scene: &Scene, options: &[&str], event: &Value) -> Value {
    let ran = scene.palisade(["hook", "--wrap"]).args(options).cwd(&scene.outside).env("CLAUDECODE", "1");
    let ran = ran.input(event.to_string()).run();
    ran.passed().json()["hookSpecificOutput"].take()
}

#[track_caller]
fn line(scene: &Scene, options: &[&str], event: &Value) -> String {
    let answer = answer(scene, options, event);
    assert_ne!(answer["permissionDecision"], "deny", "{answer}");
    answer["updatedInput"]["command"].as_str().unwrap().to_owned()
}

#[track_caller]
fn run(scene: &Scene, options: &[&str], text: &str) -> Ran {
    scene.program(["bash", "-c", &line(scene, options, &event(scene, text))]).run()
}

#[track_caller]
fn denies(scene: &Scene, text: &str, reason: &str) {
    let answer = answer(scene, &[], &event(scene, text));
    assert_eq!(answer["permissionDecision"], "deny", "{text:.80}");
    assert!(answer["permissionDecisionReason"].as_str().unwrap().contains(reason), "{answer}");
}

#[test]
fn shell_text_means_what_it_did_and_runs_in_the_sandbox() {
    let scene = Scene::new();
    scene.write("sub dir/a.txt", "one\ntwo\n");
    for text in [
        "seq 100 2>&1 | tail -3",
        "cd 'sub dir' && cat a.txt && pwd",
        "seq 1000000 | head -1",
        "for f in */*.txt; do echo \"$f: $(wc -l < \"$f\")\"; done",
        "export A='it'\\''s'; [[ $A == it* ]] && echo \"${A^^}\" {1..3} `echo é` '!x' \\\\",
        "cat <<'EOF' > note\n$HOME \"a\" 'b'\nEOF\ncat note # why",
        "diff <(echo a) <(echo b); (sleep 0 & wait); exit 7",
        "--wrap --sandbox off",
        "echo 'never closed",
        "",
    ] {
        let (ours, bare) = (run(&scene, &[], text), scene.program(["bash", "-c", "--", text]).run());
        assert_eq!((ours.code, ours.stdout), (bare.code, bare.stdout), "{text}: {}", ours.stderr);
        assert_eq!(scene.phases(), ["requested", "granted", "started", "completed"]);
    }
    let records = scene.audit_records();
    assert_eq!((&records[1]["intentSource"], &records[1]["phase"]), (&json!("agent"), &json!("granted")));
    assert!(!scene.workspace.join("planted").exists());
    scene.typed("audit show").passed().never_showed("interrupted");

    let mut event = event(&scene, "pwd");
    event["cwd"] = json!(scene.workspace.join("sub dir"));
    event["tool_input"]["dangerouslyDisableSandbox"] = json!(true);
    let input = answer(&scene, &[], &event)["updatedInput"].take();
    assert_eq!((&input["timeout"], input.get("dangerouslyDisableSandbox")), (&json!(5000), None));
    scene.program(["sh", "-c", input["command"].as_str().unwrap()]).run().printed("/sub dir\n");
}

#[test]
fn the_agent_can_widen_nothing() {
    on_both_hosts(|scene| {
        let canary = made_up(24);
        let file = scene.write(scene.outside.join("canary"), &canary).display().to_string();
        let (palisade, outside) = (scene.binary().display().to_string(), scene.outside.display().to_string());
        scene.program(["cat", &file]).run().printed(&canary);
        run(scene, &["--read", &outside], &format!("cat {file}")).passed().printed(&canary);
        let already_wrapped = line(scene, &["--read", &outside], &event(scene, &format!("cat {file}")));
        for text in [
            format!("cd {outside}; cat canary"),
            format!("); cat {file}; ("),
            format!("true'; cat {file}; echo '\"; cat {file}; \"\ncat {file}"),
            format!("{palisade} run --sandbox off -- cat {file}"),
            format!("echo {} | base64 -d | sh", STANDARD.encode(already_wrapped)),
        ] {
            assert_ne!(run(scene, &[], &text).never_showed(&canary).code, 0, "{text}");
        }

        // The agent can choose the event's directory, and not the session's.
        scene.write("sub/canary", "inside");
        for is_codex in [true, false] {
            let answer_in = |directory: &Path| {
                let (mut event, mut hook) = (event(scene, "pwd; cat canary"), scene.palisade(["hook", "--wrap"]));
                event["cwd"] = json!(directory);
                if is_codex {
                    event["turn_id"] = json!("t");
                } else {
                    hook = hook.cwd(directory).env("CLAUDE_PROJECT_DIR", &scene.workspace);
                }
                hook.input(event.to_string()).run().json()["hookSpecificOutput"].take()
            };
            let inside = answer_in(&scene.workspace.join("sub"))["updatedInput"]["command"].take();
            scene.program(["sh", "-c", inside.as_str().unwrap()]).cwd("sub").run().passed().printed("/sub\ninside");
            let refusal = answer_in(&scene.outside);
            assert!(refusal["permissionDecision"] == "deny" && refusal.to_string().contains("outside the workspace"));
        }

        let line = line(scene, &[], &event(scene, "ls"));
        scene.write("palisade.toml", format!("[sandbox]\nread = ['{outside}']\n"));
        denies(scene, "ls", "palisade trust");
        scene.program(["sh", "-c", &line]).run().exited(126).said("palisade trust");
        assert_eq!(scene.phases(), ["requested", "denied"]);
    });
}

#[test]
fn what_cannot_run_in_the_sandbox_is_denied() {
    let scene = Scene::new();
    denies(&scene, "ls && doppler run -- git push | tail", "ask the user");
    assert_eq!(scene.phases(), ["requested", "denied"]);
    denies(&scene, "palisade trust", "own-consent");
    // Only the operator may delete what git ignores.
    scene.write(".gitignore", "out\n");
    scene.commit_all();
    scene.typed("check -- rm -rf out").passed();
    denies(&scene, "rm -rf out", "rm-recursive");
    denies(&scene, &format!("echo {}", "a".repeat(128 << 10)), "too long");
    denies(&scene, &"$(".repeat(100), "nests");
    denies(&scene, "echo \0", "NUL");
    line(&scene, &["--allow-unsafe", "rm-force"], &event(&scene, "rm -f absent"));
    for (options, input) in [
        (&["--audit-log=/proc/none/log"][..], event(&scene, "ls").to_string()),
        (&["--source=cli-flag"], event(&scene, "ls").to_string()),
        (&["--cwd=."], event(&scene, "ls").to_string()),
        (&[], json!({ "tool_name": "Bash", "cwd": "/no/such", "tool_input": { "command": "ls" } }).to_string()),
        (&[], json!({ "tool_name": "Bash", "tool_input": { "command": ["ls"] } }).to_string()),
        (&[], "{".into()),
    ] {
        scene.palisade(["hook", "--wrap"]).args(options).input(input).run().passed().printed("\"deny\"");
    }
    assert_eq!(scene.palisade(["hook", "--wrap"]).input(r#"{"tool_name":"Glob"}"#).run().passed().stdout, "");
    scene.write("palisade.toml", "[broken");
    denies(&scene, "ls", "palisade.toml");
}

#[test]
fn a_configs_lists_judge_the_text_and_only_an_offer_brings_its_grants() {
    let scene = Scene::new();
    let outside = scene.write(scene.outside.join("data"), "granted").display().to_string();
    let grant = format!("sandbox = {{ read = ['{outside}'] }}\n");
    let config = format!("{OFFER}{grant}[commands.own]\nrun = 'tac {outside}'\n{grant}");
    scene.write("palisade.toml", format!("only-configured = true\n{config}"));
    scene.typed("trust").passed();
    run(&scene, &[], &format!("cat {outside}")).passed().printed("granted");
    scene.typed("run own").passed().printed("granted");
    run(&scene, &[], &format!("tac {outside}")).failed().never_showed("granted");
    denies(&scene, "ls", "only-configured");
    denies(&scene, "cat $(ls)", "script");

    scene.write("palisade.toml", "[[allow]]\ncapability = 'command.execute'\ncommands = ['echo', 'wc']\n");
    run(&scene, &[], "echo a | wc -c").passed().printed("2");
    denies(&scene, "echo a | cat", "cat");
    std::fs::remove_file(scene.workspace.join("palisade.toml")).unwrap();
    let rules = "safety: { capabilityPolicy: { allow: [{ capability: command.execute, commands: make }] } }";
    scene.write("codedecay.config.yml", rules);
    run(&scene, &[], "echo free").passed().printed("free");
}
