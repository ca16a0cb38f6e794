//! A pass counts only for the command that the config defines, confined, on dependencies that no later run changed.

use serde_json::json;

use super::{MATCHED, project};
use crate::support::{Scene, made_up, on_both_hosts};

fn is_unverified(scene: &Scene, why: &str) {
    scene.typed("evidence").exited(1).printed("Unverified").printed(why);
}

#[test]
fn only_the_configs_own_definition_counts() {
    let scene = Scene::new();
    project(&scene).write(".gitignore", "other.toml\nbroken\n");
    scene.write("other.toml", "commands.test.run = 'true'");
    scene.typed("run --evidence --config other.toml test").passed();
    is_unverified(&scene, "another definition");
    scene.typed("evidence --check test").exited(1);
    scene.typed("evidence --config other.toml").passed();
    scene.typed("run --evidence -- test").exited(1);
    scene.typed("evidence --clear").passed();
    scene.typed("run test").passed();
    scene.typed("evidence").passed().printed(MATCHED);
}

#[test]
fn options_that_change_the_check_make_it_unverified() {
    on_both_hosts(|scene| {
        project(scene);
        for options in ["--sandbox off", "--sandbox observe", "--hide src", "--withhold CI", "--env SKIP"] {
            let value = if options.starts_with("--env") { "=1" } else { "" };
            scene.typed(&format!("run {options}{value} test")).passed().said("unverified");
            is_unverified(scene, options);
        }
        scene.palisade(["run", "test"]).env("SKIP_TESTS", "1").run().passed();
        is_unverified(scene, "SKIP_TESTS was set");
        scene.typed("run --timeout 1m --allow-host localhost:9 test").passed();
        scene.typed("evidence").passed().printed("--allow-host localhost:9");
    });
}

#[test]
fn it_records_the_conditions_by_name() {
    let (scene, [hidden, given]) = (Scene::new(), [made_up(32), made_up(32)]);
    let run = project(&scene).palisade(["run", "--secret", "DEPLOY_KEY", "test"]);
    run.env("API_TOKEN", &hidden).env("DEPLOY_KEY", &given).env("COLOUR", "green").run().passed();
    let report = scene.typed("evidence --json").passed().never_showed(&hidden).never_showed(&given).json();
    let conditions = &report["checks"][0]["conditions"];
    assert_eq!(conditions["grants"], json!(["--secret DEPLOY_KEY"]));
    assert_eq!(conditions["standIns"]["variables"], json!(["API_TOKEN"]));
    assert_eq!(
        (&conditions["command"], &conditions["definition"]["name"]),
        (&json!("test ! -e broken"), &json!("test"))
    );
    assert!(conditions["variables"].as_array().unwrap().contains(&json!("COLOUR")));
}

#[test]
fn every_configured_check_is_required() {
    let scene = Scene::new();
    project(&scene).write(
        "palisade.toml",
        "commands.a = { run = 'true', evidence = true }\ncommands.b = { run = 'true', evidence = true }",
    );
    scene.typed("run a").passed();
    is_unverified(&scene, "`b` never ran");
    scene.typed("evidence --check a").passed();
    scene.typed("run b").passed();
    scene.typed("evidence").passed();
}

#[test]
fn a_later_run_that_changes_a_dependency_outdates_a_check() {
    on_both_hosts(|scene| {
        project(scene).write(".gitignore", "node_modules\nbuild\n*.log\n");
        let check = || {
            scene.set_up("mkdir -p node_modules/a/lib build; touch node_modules/a/lib/index.js build/out");
            scene.typed("run test").passed();
        };
        for change in [
            "echo > node_modules/a/lib/index.js",
            "rm node_modules/a/lib/index.js",
            "mv node_modules /tmp/n",
            "echo > build/out",
        ] {
            check();
            scene.shell(&[], change).run().passed();
            is_unverified(scene, "a later run changed");
        }
        check();
        scene.typed("run --install -- true").passed();
        is_unverified(scene, "installed packages");
        check();
        scene.shell(&["--evidence"], "echo > node_modules/a/lib/index.js").run().passed();
        is_unverified(scene, "a later check changed");

        scene.typed("evidence --clear").passed();
        check();
        scene.shell(&[], "ls -R; echo > a.log; mkdir node_modules/.cache; touch node_modules/.cache/a").run().passed();
        scene.shell(&["--evidence"], "echo > build/out").run().passed();
        scene.typed("evidence").passed().printed(MATCHED);
    });
}

#[test]
fn a_command_cannot_forge_the_file() {
    on_both_hosts(|scene| {
        project(scene).write(".gitignore", "broken\n*.json*\n");
        let judge = |file: &str| scene.typed(&format!("evidence --evidence-file {file}"));
        scene.typed("run --evidence-file e.json test").passed();
        scene.shell(&[], "cp e.json old.json").run().passed();
        judge("e.json").passed();
        judge("old.json").exited(1).printed("not by Palisade");

        scene.write("broken", "");
        scene.typed("run --evidence-file e.json test").exited(1);
        scene.shell(&[], "cp old.json e.json").run().passed();
        judge("e.json").exited(1).printed("not by Palisade");
        scene.typed("run --evidence-file e.json plain").passed();
        judge("e.json").exited(1).printed("not by Palisade");

        scene.shell(&["--write", "../outside"], "cp old.json ../outside/e.json").run().passed();
        judge("../outside/e.json").exited(1).printed("not by Palisade");
        scene.set_up("cp old.json ../outside/e.json");
        judge("../outside/e.json").passed();
    });
}
