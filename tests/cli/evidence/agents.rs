//! The hook records an agent's checks, and holds it to them when it wants to finish.

use serde_json::{Value, json};

use super::{MATCHED, project};
use crate::support::Scene;

fn ask(scene: &Scene, mut event: Value) -> Value {
    (event["cwd"], event["session_id"]) = (json!(scene.workspace), json!("s"));
    let ran = scene.palisade(["hook"]).input(event.to_string()).run().passed();
    serde_json::from_str(&ran.stdout).unwrap_or_default()
}

fn is_held_back(scene: &Scene, was_refused: bool) -> bool {
    ask(scene, json!({ "hook_event_name": "Stop", "stop_hook_active": was_refused }))["decision"] == "block"
}

fn type_as_agent(scene: &Scene, text: &str) {
    let answer = ask(scene, json!({ "tool_name": "Bash", "tool_input": { "command": text } }));
    assert!(answer["hookSpecificOutput"]["permissionDecision"].is_null(), "{answer}");
    scene.program(["sh", "-c", answer["hookSpecificOutput"]["updatedInput"]["command"].as_str().unwrap()]).run();
}

#[test]
fn an_agent_finishes_once_the_checks_have_passed_on_its_files() {
    let scene = Scene::new();
    let stop = || ask(&scene, json!({ "hook_event_name": "Stop" }));
    assert_eq!(stop(), json!(null));
    project(&scene);
    assert!(stop()["reason"].as_str().unwrap().contains("`test ! -e broken`"));
    type_as_agent(&scene, "test ! -e broken || true");
    assert!(is_held_back(&scene, false));
    type_as_agent(&scene, "test ! -e broken");
    type_as_agent(&scene, "ls");
    assert!(stop()["systemMessage"].as_str().unwrap().contains(MATCHED));
    type_as_agent(&scene, "echo more >> src/a");
    assert!(is_held_back(&scene, false));
}

#[test]
fn it_cannot_loop_for_ever() {
    let scene = Scene::new();
    project(&scene).write("broken", "");
    assert_eq!([false, true].map(|was_refused| is_held_back(&scene, was_refused)), [true, false]);
    let try_again = |was_refused| {
        type_as_agent(&scene, "test ! -e broken");
        is_held_back(&scene, was_refused)
    };
    assert_eq!([false, true, true, true].map(try_again), [true, true, true, false]);
    assert_eq!([false; 4].map(try_again), [true, true, true, false]);
    scene.write("palisade.toml", "broken");
    assert_eq!([false, true].map(|was_refused| is_held_back(&scene, was_refused)), [true, false]);
}

#[test]
fn a_check_with_grants_of_its_own_is_not_the_agents_unless_it_is_offered() {
    let scene = Scene::new();
    scene.write(scene.outside.join("data"), "");
    let text = format!("cp {}/data copy", scene.outside.display());
    scene.write(
        "palisade.toml",
        format!("commands.test = {{ run = '{text}', evidence = true, sandbox.read = '../outside' }}"),
    );
    scene.commit_all();
    scene.typed("trust").passed();
    type_as_agent(&scene, &text);
    assert!(!scene.workspace.join("copy").exists() && is_held_back(&scene, false));
    scene.typed("run test").passed();
}
