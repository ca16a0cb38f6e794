//! Checks, their fingerprints and the verdicts.

mod agents;
mod artifacts;
mod binding;
mod counts;
mod signed;

use crate::support::{Ran, Scene, on_both_hosts};

const MATCHED: &str = "Checks matched final snapshot";

const CONFIG: &str = r#"
[commands.test]
run = "test ! -e broken"
evidence = true
[commands.masked]
run = "false ; true"
[commands.plain]
run = "true"
"#;

fn project(scene: &Scene) -> &Scene {
    scene.write("palisade.toml", CONFIG);
    scene.write(".gitignore", "broken\n");
    scene.write("src/a", "one");
    scene.commit_all();
    scene
}

fn run(scene: &Scene, words: &str) -> Ran {
    scene.palisade(words.split(' ')).run()
}

#[test]
fn a_pass_holds_until_a_file_changes_however_quietly() {
    on_both_hosts(|scene| {
        run(project(scene), "run plain").passed();
        run(scene, "evidence").exited(1).printed("Unverified");
        run(scene, "run test").passed();
        run(scene, "evidence").passed().printed(MATCHED);
        scene.set_up("cp -p src/a ../outside && printf two > src/a && touch -r ../outside/a src/a");
        run(scene, "evidence").exited(1).printed("Unverified").printed("modified since: src/a");
    });
}

#[test]
fn a_green_retry_erases_a_failure_only_on_other_contents() {
    let scene = Scene::new();
    project(&scene).write("broken", "");
    run(&scene, "run test").exited(1);
    scene.set_up("rm broken");
    run(&scene, "run test").passed();
    run(&scene, "evidence").exited(1).printed("Checks failed").printed("flaky");
    scene.write("src/a", "fixed");
    run(&scene, "run test").passed();
    run(&scene, "evidence").passed().printed("failed on older contents").printed(MATCHED);
}

#[test]
fn each_step_counts_and_so_does_a_refusal() {
    let scene = Scene::new();
    run(project(&scene), "run --evidence test masked").passed();
    run(&scene, "evidence").exited(1).printed("step failed (1): false").printed("Checks failed");
    run(&scene, "evidence --check test").passed();
    run(&scene, "evidence --check test --check lint").exited(1).printed("Unverified");
    run(&scene, "evidence --clear").passed();
    run(&scene, "run test").passed();
    run(&scene, "run --evidence --source agent plain").exited(126);
    run(&scene, "evidence").exited(1).printed("no exit code");
}

#[test]
fn a_check_that_writes_is_only_recorded_but_our_own_reports_do_not_count() {
    let scene = Scene::new();
    run(project(&scene), "run --junit j.xml --result r.json --audit-log log test").passed();
    run(&scene, "evidence").passed();
    run(&scene, "run --evidence-file e.json -- touch made").passed();
    run(&scene, "run --evidence-file e.json test").passed();
    let report = run(&scene, "evidence --json --evidence-file e.json").exited(1).json();
    assert_eq!(report["verdict"], "Checks recorded");
    assert_eq!(report["checks"][0]["changedByCheck"]["files"], serde_json::json!({"made": "added"}));
}

#[test]
fn links_and_submodules_are_covered() {
    on_both_hosts(|scene| {
        project(scene).set_up(
            "git clone -q . ../outside/lib && ln -s /nowhere link
             git -c protocol.file.allow=always submodule -q add \"$PWD/../outside/lib\" lib",
        );
        run(scene, "run test").passed();
        run(scene, "evidence").passed();
        scene.set_up("ln -sf /elsewhere link && printf two > lib/src/a");
        run(scene, "evidence").exited(1).printed("since: link").printed("since: lib/src/a");
    });
}

#[test]
fn an_incomplete_capture_is_unverified_with_its_reason() {
    let scene = Scene::new();
    run(&scene, "run --evidence -- true").passed().said("unverified");
    run(&scene, "evidence").exited(1).printed("Unverified").printed("not a git repository");
    project(&scene).set_up("truncate -s 5G sparse");
    run(&scene, "run --evidence -- true").passed();
    run(&scene, "evidence").exited(1).printed("Unverified").printed("budget of 4096 MiB");
}

#[test]
fn the_repository_cannot_make_git_run_anything() {
    let scene = Scene::new();
    let canary = scene.outside.join("ran");
    project(&scene).set_up(&format!("git config core.fsmonitor 'touch {}; :'", canary.display()));
    run(&scene, "run test").passed();
    run(&scene, "evidence").passed();
    assert!(!canary.exists());
    scene.set_up("git ls-files --others --exclude-standard");
    assert!(canary.exists());
}

#[test]
fn shards_are_judged_against_another_checkout() {
    let scene = Scene::new();
    run(project(&scene), "run --evidence-file ../outside/1 test").passed();
    run(&scene, "run --evidence-file ../outside/2 plain").passed();
    scene.set_up("git clone -q . ../outside/fresh");
    let judge = |files: &str| run(&scene, &format!("evidence -C ../outside/fresh --evidence-file {files}"));
    judge("../1 ../2").passed().printed("plain").printed(MATCHED);
    judge("../1 ../2 ../lost").exited(1).printed("Unverified").printed("lost");
    scene.write("../outside/lost", "{\"version\":");
    judge("../1 ../2 ../lost").exited(1).printed("Unverified").printed("damaged");
    scene.write("src/a", "other");
    run(&scene, "run --evidence-file ../outside/3 test").passed();
    judge("../1 ../2 ../3").exited(1).printed("outdated");
}

#[test]
fn a_shell_script_is_unverified_unless_its_failure_could_not_be_lost() {
    let scene = Scene::new();
    project(&scene).write("palisade.toml", "");
    for (words, verdict) in [
        ("sh -c 'false | cat'", "Unverified"),
        ("timeout 9 sh -c 'false; true'", "Unverified"),
        ("bash -o pipefail -c 'false | cat'", "Checks failed"),
        ("bash -o pipefail -c 'true | cat'", MATCHED),
        ("sh -c 'cd src && grep -q \"one\\|two\" a'", MATCHED),
    ] {
        run(&scene, "evidence --clear").passed();
        let ran = scene.typed(&format!("run --evidence -- {words}"));
        assert_eq!(ran.stderr.contains("a failure could be lost"), verdict == "Unverified", "{words}");
        run(&scene, "evidence").exited(i32::from(verdict != MATCHED)).printed(verdict);
    }
}
