//! A guard that is lost during a run, as when an editor saves a file, is reported.

use serde_json::Value;

use crate::support::{
    Scene,
    guards::{mentions, state},
    with_namespaces,
};

/// The result of a run during which the user did `edit`.
fn run_during(scene: &Scene, edit: &str) -> Value {
    scene.write("palisade.toml", "version = 1\n");
    scene.commit_all();
    scene.write_secret(".env");
    let running = scene.pause_between(&[], "grep =palisade .env", "true");
    scene.set_up(edit);
    scene.resume(running).passed().json()
}

fn is_reported(edit: &str, protection: &str, file: &str) {
    with_namespaces(|scene| {
        let result = run_during(scene, edit);
        for report in [&result, &scene.last_record()] {
            assert_eq!(state(report, protection), "partial");
            let reason = report["sandbox"]["protections"][protection]["reason"].as_str().unwrap();
            assert!(reason.contains(file), "{reason}");
        }
        assert!(mentions(&result["warnings"], file), "{}", result["warnings"]);
    });
}

#[test]
fn an_env_file_saved_by_rename() {
    is_reported("cp .env saved && mv saved .env", "hidden-files", ".env");
}

#[test]
fn an_env_file_that_appears() {
    is_reported("cp .env .env.local", "hidden-files", ".env.local");
}

#[test]
fn a_config_saved_by_rename() {
    is_reported("cp palisade.toml saved && mv saved palisade.toml", "protected-files", "palisade.toml");
}

#[test]
fn an_edit_in_place_or_of_another_file_loses_nothing() {
    for edit in ["true", "echo A=1 >> .env; echo '# note' >> palisade.toml", "echo a > saved && mv saved code"] {
        with_namespaces(|scene| {
            let result = run_during(scene, edit);
            for protection in ["hidden-files", "protected-files"] {
                assert_eq!(state(&result, protection), "enforced", "{edit}");
            }
        });
    }
}
