//! A run says which variables and files it kept back.

use serde_json::json;

use crate::support::{Scene, guards::mentions, made_up, on_both_hosts, with_namespaces};

#[test]
fn a_hidden_file_and_a_withheld_variable_are_listed_and_not_spoken_of() {
    on_both_hosts(|scene| {
        let file = scene.write("notes.txt", "");
        let launch = scene.shell(&["--json", "--hide", "*.txt", "--withhold", "ON*"], "true");
        let ran = launch.env("CI", "true").env("ONE", "1").env("DISPLAY", ":0").run().passed();
        assert_eq!((&*ran.stderr, &ran.json()["withheld"]), ("", &json!({ "variables": ["ONE"], "files": [file] })));
    });
}

#[test]
fn every_kind_of_result_names_the_stand_ins() {
    with_namespaces(|scene| {
        scene.write_secret(".env");
        let token = made_up(24);
        let checked = scene.palisade(["check", "--json", "--", "true"]).env("A_TOKEN", &token).run().passed().json();
        let request =
            json!({ "command": "true", "cwd": ".", "timeoutMs": 60_000, "safety": { "allowCommands": true } });
        let executed = scene.palisade(["exec"]).input(request.to_string()).env("A_TOKEN", &token).env("CI", "1").run();
        assert_eq!(executed.stderr, "");
        for result in [checked, executed.json()] {
            assert!(
                mentions(&result["standIns"]["variables"], "A_TOKEN") && mentions(&result["standIns"]["files"], ".env")
            );
        }
        let refused = scene.typed("run --json -- git push").exited(126).json();
        assert_eq!([&refused["withheld"], &refused["standIns"]], [&json!({ "variables": [], "files": [] }); 2]);
        scene.typed("check -- true").passed().printed("stand-ins:");
        let summary = scene.write(scene.outside.join("summary"), "");
        let step = scene.shell(&[], "true").env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", &summary);
        step.env("ONE", &token).run().passed();
        assert!(scene.read(&summary).contains("ONE") && scene.read(&summary).contains("env"));
    });
}

#[test]
fn a_hook_judges_the_commit_that_is_being_made() {
    on_both_hosts(|scene| {
        scene.write("file", "good\n");
        scene.write("other", "good\n");
        scene.commit_all();
        scene.set_up("git worktree add -q ../outside/linked");
        let hook =
            format!("#!/bin/sh\nexec {} run --evidence -- git diff --cached --check\n", scene.binary().display());
        scene.script(".git/hooks/pre-commit", &hook);
        for directory in [".", "../outside/linked"] {
            for (round, commit) in
                ["git commit -qam x", "git commit -qm x file", "git add file; git commit -qm x"].iter().enumerate()
            {
                let commit_with = |text: String| {
                    scene.write(format!("{directory}/file"), text);
                    scene.program(["sh", "-c", commit]).cwd(directory).run()
                };
                commit_with("bad \n".into()).failed().said("trailing whitespace").never_showed("unverified");
                commit_with(format!("good {round}\n")).passed();
            }
        }
    });
}

#[test]
fn a_token_among_gits_settings_for_a_hook_gets_a_stand_in() {
    let (scene, token) = (Scene::new(), made_up(24));
    scene.commit_all();
    let settings = format!("'core.whitespace'='tabwidth=2' 'http.extraheader'='Authorization: Basic {token}'");
    let launch = scene.shell(&["--redact", "off"], "git config core.whitespace && git config http.extraheader");
    let ran = launch.env("GIT_CONFIG_PARAMETERS", settings).run().passed();
    ran.printed("tabwidth=2\nAuthorization: Basic palisade").never_showed(&token);
}
