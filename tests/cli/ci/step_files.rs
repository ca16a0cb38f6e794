//! The files through which a command talks to later steps.

use super::{runner_file, step, workflow_commands};
use crate::support::{Scene, made_up, on_both_hosts, unguarded};

#[test]
fn outputs_and_a_summary_are_passed_on_masked() {
    on_both_hosts(|scene| {
        let secret = made_up(24);
        let script = r#"set -e; cat "$GITHUB_EVENT_PATH"
            printf 'one=1\none=2\nEarlier=new\nSTATUS=failed\nleak=a %s\nlines<<E\na\nstatus=b\nE\n' "$TOKEN" >> "$GITHUB_OUTPUT"
            printf '## Coverage %s\n<!--' "$TOKEN" >> "$GITHUB_STEP_SUMMARY""#;
        let event = scene.write("../outside/_github_workflow/event.json", r#"{"number": 7}"#);
        let launch = step(
            scene,
            &scene.outside,
            scene.shell(&["--secret", "TOKEN", "--accept-difference", "dropped-ci-output", "--result", "r"], script),
        );
        scene.write("../outside/GITHUB_OUTPUT", "earlier=old");
        launch.env("TOKEN", &secret).env("GITHUB_EVENT_PATH", event).run().passed().printed("number");
        for loss in ["output Earlier (the step", "output STATUS (the step", "output leak (a secret"] {
            assert!(scene.read("r").contains(loss), "{loss}");
        }

        let outputs = runner_file(scene, "GITHUB_OUTPUT");
        let end = outputs.split_once("lines<<").unwrap().1.lines().next().unwrap();
        let expected =
            format!("earlier=old\nleak=a [redacted]\nlines<<{end}\na\nstatus=b\n{end}\none=2\nstatus=passed\n");
        assert!(outputs.starts_with(&expected), "{outputs}");
        assert!(outputs.ends_with("outputs={\"leak\":\"a [redacted]\",\"lines\":\"a\\nstatus=b\",\"one\":\"2\"}\n"));
        assert!(runner_file(scene, "GITHUB_STEP_SUMMARY").ends_with("|\n\n## Coverage [redacted]\n<!--\n"));
        assert!(!scene.set_up("ls ../outside").stdout.contains("palisade"));
    });
}

#[test]
fn a_later_command_replaces_the_output_of_an_earlier_one() {
    let scene = Scene::new();
    let command = |name| format!("[commands.{name}]\nargv = ['sh', '-c', 'echo by={name} >> $GITHUB_OUTPUT']\n");
    scene.write("palisade.toml", command("first") + &command("second"));
    for script in ["$0 run --all", "$0 run first && $0 run second"] {
        step(&scene, &scene.outside, scene.program(["sh", "-c", script]).args([scene.binary()])).run().passed();
        let outputs = runner_file(&scene, "GITHUB_OUTPUT");
        assert_eq!(outputs.lines().rfind(|line| line.starts_with("by=")), Some("by=second"));
        assert!(outputs.ends_with("outputs={\"by\":\"second\"}\n"));
    }
}

#[test]
fn a_file_that_cannot_be_passed_on_is_named_and_left_out_whole() {
    let (scene, canary) = (Scene::new(), made_up(20));
    scene.write(scene.home.join("canary"), format!("a={canary}\n"));
    for (script, cause) in [
        ("printf 'a=1\nb<<END\n' > $GITHUB_OUTPUT", "line 2 lacks its closing delimiter"),
        ("yes a=1 | head -c 2M | tee $GITHUB_OUTPUT > $GITHUB_STEP_SUMMARY", "over 1 MiB"),
        ("yes a=1 | head -c 1020K > $GITHUB_STEP_SUMMARY", "over the runner's 1 MiB"),
        ("ln -sf ~/canary $GITHUB_OUTPUT; ln -sf ~/canary $GITHUB_STEP_SUMMARY", "cannot read it"),
        ("rm $GITHUB_OUTPUT; mkfifo $GITHUB_OUTPUT", "not a regular file"),
        ("echo 'a b=1' > $GITHUB_OUTPUT", "a name may hold"),
    ] {
        let (code, status) = if script.contains("OUTPUT") { (126, "blocked") } else { (0, "passed") };
        step(&scene, &scene.outside, scene.shell(&[], script)).run().exited(code).said(cause);
        assert!(runner_file(&scene, "GITHUB_OUTPUT").starts_with(&format!("status={status}\n")));
        assert_eq!(runner_file(&scene, "GITHUB_STEP_SUMMARY").trim().lines().count(), 3);
    }
}

#[test]
fn only_exported_variables_reach_later_steps() {
    on_both_hosts(|scene| {
        let script = "printf 'NODE_OPTIONS=--require=./x\nAPP_VERSION=3\n' >> $GITHUB_ENV; echo bin >> $GITHUB_PATH";
        let run = |options: &[&str]| step(scene, &scene.outside, scene.shell(options, script)).run();
        let passed_on = || runner_file(scene, "GITHUB_ENV") + &runner_file(scene, "GITHUB_PATH");

        let ran = run(&["--env", "GITHUB_ENV"]).exited(126).said("--export NODE_OPTIONS").said("--export PATH");
        assert!(workflow_commands(&ran).iter().any(|line| line.contains("dropped-ci-output")));
        assert_eq!((passed_on().as_str(), scene.last_record()["differences"].as_array().unwrap().len()), ("", 3));
        run(&["--export", "APP_*", "--export", "PATH"]).exited(126);
        assert_eq!(passed_on(), "APP_VERSION=3\nbin\n");
        run(&["--export", "APP_*", "--export", "PATH", "--export", "NODE_OPTIONS"]).passed();
        run(&["--sandbox", "observe"]).passed().said("only with --export APP_VERSION --export NODE_OPTIONS");
        assert_eq!(passed_on(), "NODE_OPTIONS=--require=./x\nAPP_VERSION=3\nbin\n");

        scene.write("palisade.toml", "sandbox.export = 'PATH'\n");
        run(&[]).exited(126).said("palisade trust");
        std::fs::remove_file(scene.workspace.join("palisade.toml")).unwrap();
    });
}

#[test]
fn the_commands_have_a_runner_temp_of_their_own() {
    on_both_hosts(|scene| {
        let run = |options: &[&str], script| step(scene, &scene.outside, scene.shell(options, script)).run();
        scene.write("../outside/step.sh", "the runner's own");
        run(&[], "echo kept > $RUNNER_TEMP/x").passed().said("outside/palisade-temp");
        run(&[], "cat $RUNNER_TEMP/x; cat $RUNNER_TEMP/../step.sh").failed().printed("kept").never_showed("own");
        run(&["--write", "../outside"], "cd $RUNNER_TEMP; cat step.sh; mv palisade-temp old; ln -s ~ palisade-temp")
            .passed()
            .printed("the runner's own");
        run(&[], "touch $RUNNER_TEMP/planted").passed();
        assert!(!scene.home.join("planted").exists());
    });
}

#[test]
fn the_summary_is_one_table_with_protections_only_where_there_is_a_gap() {
    on_both_hosts(|scene| {
        let commands = ["install", "lint", "test", "build"].map(|name| format!("[commands.{name}]\nrun = 'true'\n"));
        scene.write("palisade.toml", commands.concat());
        let summary = |options: &[&str]| {
            step(scene, &scene.outside, scene.palisade(["run", "--all"]).args(options)).run().passed();
            runner_file(scene, "GITHUB_STEP_SUMMARY")
        };
        let green = summary(&["--require", "fs-write"]);
        assert!(green.trim().lines().count() == 6 && !green.contains("fs-write"), "{green}");
        let off = summary(&["--sandbox", "off"]);
        assert!(off.trim().lines().count() == 6 && off.contains("Not confined"), "{off}");
    });
    unguarded(|scene| {
        scene.commit_all();
        step(scene, &scene.outside, scene.shell(&[], "true")).run().passed();
        let summary = runner_file(scene, "GITHUB_STEP_SUMMARY");
        assert!(summary.contains("Gaps: protected-files") && !summary.contains("fs-write"), "{summary}");
    });
}
