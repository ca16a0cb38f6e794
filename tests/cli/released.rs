//! A script written against a release keeps working: its flags, exit codes and JSON.
//!
//! Each folder of `tests/fixtures/released` was recorded from that release's binary, and is never regenerated.
//! `PALISADE_BINARY` runs these tests on the release itself.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{review::install_stand_in, support::Scene};

fn recorded(name: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/released");
    let releases: Vec<PathBuf> = root.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases.iter().map(|release| std::fs::read_to_string(release.join(name)).unwrap()).collect()
}

/// The words before `--help` are parsed, and nothing is done.
#[test]
fn every_flag_is_still_accepted() {
    let scene = Scene::new();
    for line in recorded("flags.txt").iter().flat_map(|text| text.lines()) {
        let ran = scene.typed(&format!("{line} --help"));
        assert!(ran.code == 0 && ran.stdout.contains("Usage:"), "palisade {line}: {}", ran.stderr);
    }
    for faulty in ["run --absent", "run --net absent", "run --json=1", "audit absent"] {
        scene.typed(&format!("{faulty} --help")).exited(125);
    }
}

/// A later release may add fields and items. `"<string>"` and `"<number>"` stand for values that vary, and
/// `"<any>"` for those that depend on the host.
fn first_loss(then: &Value, now: Option<&Value>, place: &str) -> Option<String> {
    let is_kept = match (then, now) {
        (Value::Object(fields), Some(Value::Object(now))) => {
            return fields.iter().find_map(|(key, then)| first_loss(then, now.get(key), &format!("{place}.{key}")));
        }
        (Value::Array(items), Some(Value::Array(now))) => {
            let is_lost = |item: &&Value| now.iter().all(|now| first_loss(item, Some(now), place).is_some());
            let lost = items.iter().find(is_lost)?;
            return first_loss(lost, now.first(), &format!("{place}[]"));
        }
        (_, Some(now)) if then == "<string>" => now.is_string(),
        (_, Some(now)) if then == "<number>" => now.is_number(),
        (_, Some(now)) => then == "<any>" || then == now,
        (_, None) => false,
    };
    (!is_kept).then(|| format!("{place} was {then}, and is {now:?}"))
}

#[test]
fn a_lost_or_changed_field_is_noticed() {
    let then = serde_json::json!({ "a": [{ "b": "<number>" }], "c": null });
    let loss = |now: &str| first_loss(&then, Some(&serde_json::from_str(now).unwrap()), "");
    assert_eq!(loss(r#"{"a": [0, {"b": 1, "new": 1}], "c": null, "new": 1}"#), None);
    for now in [r#"{"a": [{"b": 1}]}"#, r#"{"a": [{"b": "1"}], "c": null}"#, r#"{"a": [], "c": null}"#] {
        assert!(loss(now).is_some(), "{now}");
    }
}

/// The calls of a release run in order, in one workspace.
#[test]
fn every_call_keeps_its_exit_code_and_json() {
    for (calls, config) in recorded("calls.jsonl").iter().zip(recorded("palisade.toml")) {
        let scene = Scene::new();
        // The recorded boundary hides something, and not every machine has a secret of its own.
        scene.write("palisade.toml", format!("sandbox.hide = 'private'\n{config}"));
        scene.write("private", "text");
        scene.write(".gitignore", "private\n");
        scene.write(scene.outside.join("data"), "");
        install_stand_in(&scene, "say something");
        scene.commit_all();
        for line in calls.lines() {
            let call: Value =
                serde_json::from_str(&line.replace("WORKSPACE", scene.workspace.to_str().unwrap())).unwrap();
            let words = call["words"].as_str().unwrap();
            let launch = scene.palisade(shlex::split(words).unwrap());
            let launch = launch.env("PATH", format!("{}/npm/bin:/usr/bin:/bin", scene.home.display()));
            let ran = launch.input(call.get("input").map_or(String::new(), Value::to_string)).run();
            assert_eq!(call["exit"], ran.code, "palisade {words}: {}", ran.stderr);
            if let Some(then) = call.get("json") {
                assert_eq!(first_loss(then, Some(&ran.json()), ""), None, "palisade {words}");
            }
        }
    }
}
