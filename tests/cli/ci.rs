//! Plays GitHub's runner and GitLab's against the binary, the action's script and the template.

mod checkouts;
mod masks;
mod portable;
mod program;
mod step_files;

use std::path::{Path, PathBuf};

use crate::support::{Launch, PYTHON, Ran, Scene, guarded_and_not, made_up, on_both_hosts};

const RUNNER_FILES: [&str; 5] = ["GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"];

/// Not in the order of the alphabet.
const CONFIG: &str = r#"
[commands.lint]
run = "echo linted"
[commands.check]
argv = ["sh", "-c", "printf '\\033[31m<a>&]]>\\001\\377'; exit 3"]
[commands.build]
run = "echo built"
"#;

fn source(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// One step of a job, with fresh runner files in `files`.
fn step<'a>(scene: &Scene, files: &Path, launch: Launch<'a>) -> Launch<'a> {
    let launch = launch.env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", &scene.workspace);
    let with_file = |launch: Launch<'a>, name| launch.env(name, scene.write(files.join(name), ""));
    RUNNER_FILES.into_iter().fold(launch.env("RUNNER_TEMP", &scene.outside), with_file)
}

fn runner_file(scene: &Scene, name: &str) -> String {
    scene.read(scene.outside.join(name))
}

/// The lines that the runner would obey.
fn workflow_commands(ran: &Ran) -> Vec<&str> {
    let lines = [&ran.stdout, &ran.stderr].into_iter().flat_map(|text| text.split(['\r', '\n']));
    lines.filter(|line| line.trim_start().starts_with("::") || line.contains("##[")).collect()
}

/// Runs the step of action.yml, each input in the variable that the file gives it.
fn action<'a>(scene: &'a Scene, inputs: &[(&str, &str)]) -> Launch<'a> {
    let (manifest, home) = (source("action.yml"), scene.outside.join("action"));
    let script = "integrations/github-action.sh";
    scene.write(home.join(script), source(script));
    let body = manifest.lines().find_map(|line| line.strip_prefix("      run: ")).unwrap();
    assert!(!body.contains("${{"));
    let mut launch = step(scene, &scene.outside, scene.program(["bash", "-eo", "pipefail", "-c", body]))
        .env("GITHUB_ACTION_PATH", home)
        .env("GITHUB_SERVER_URL", format!("file://{}", scene.outside.display()))
        .env("GITHUB_REPOSITORY", "origin");
    let binary = scene.binary();
    for (name, value) in [("binary", binary.to_str().unwrap())].iter().chain(inputs) {
        let ending = format!(": ${{{{ inputs.{name} }}}}");
        let variable = manifest.lines().find_map(|line| line.trim().strip_suffix(&ending));
        launch = launch.env(variable.unwrap(), value);
    }
    launch
}

pub fn gitlab_script() -> String {
    let template = source("integrations/gitlab-ci.yml");
    template.split_once("    - |\n").unwrap().1.split_once("  artifacts:").unwrap().0.into()
}

/// Runs the template's script, for a merge request into `main`.
fn gitlab<'a>(scene: &'a Scene, commands: &str, options: &str) -> Launch<'a> {
    let path = format!("{}:/usr/local/bin:/usr/bin:/bin", scene.binary().parent().unwrap().display());
    let variables = [
        ("PATH", &*path),
        ("TMPDIR", scene.outside.to_str().unwrap()),
        ("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main"),
        ("CI_PROJECT_DIR", scene.workspace.to_str().unwrap()),
        ("CI_PROJECT_URL", "file:///project"),
        ("CI_JOB_ID", "7"),
        ("PALISADE_COMMANDS", commands),
        ("PALISADE_OPTIONS", options),
    ];
    scene.program(["sh", "-ec", &gitlab_script()]).with(|command| command.envs(variables))
}

/// A shallow checkout of a change that rewrites the policy. Gives the base's id, and a canary.
fn hostile_change(scene: &Scene) -> (String, PathBuf) {
    let canary = scene.outside.join("canary");
    scene.write("palisade.toml", "[commands.test]\nrun = 'sh test.sh'\n");
    scene.commit_all();
    let base = scene.set_up("git rev-parse HEAD; git checkout -qb change").stdout.trim().to_owned();
    let grant = format!("[sandbox]\nwrite = [{:?}]\n", scene.outside);
    scene.write("palisade.toml", grant + "[commands.test]\nrun = 'sh test.sh'\n");
    scene.write("test.sh", format!("echo tested; env; touch {}", canary.display()));
    scene.commit_all();
    scene.set_up(
        "git clone -q --bare . ../outside/origin && rm -rf .git && git init -q
         git remote add origin \"file://$PWD/../outside/origin\"
         git fetch -q --depth=1 origin change && git reset -q FETCH_HEAD",
    );
    (base, canary)
}

#[test]
fn a_step_gets_outputs_and_a_summary_in_which_text_stays_text() {
    let scene = Scene::new();
    let target = scene.write(scene.home.join("<img src=x>|[a](b)`##[error]"), "");
    let options = ["--explain", "--result", "result.json"];
    let launch = scene.shell(&options, "cat \"$0\"; exit 3").args([target]);
    let ran = step(&scene, &scene.outside, launch).run().exited(3).said("denied");
    assert!(workflow_commands(&ran).iter().all(|line| line.starts_with("::warning title=Palisade::")));

    let result: serde_json::Value = serde_json::from_str(&scene.read("result.json")).unwrap();
    let hash = result["auditHash"].as_str().unwrap();
    let outputs = format!("status=failed\nexit-code=3\naudit-hash={hash}\n");
    assert_eq!(runner_file(&scene, "GITHUB_OUTPUT"), outputs);
    let summary = runner_file(&scene, "GITHUB_STEP_SUMMARY");
    for expected in ["| failed | 3 |", hash, "Denials", "&#60;img"] {
        assert!(summary.contains(expected), "no {expected} in {summary}");
    }
    assert!(!["<img", "[a]", "`"].iter().any(|markup| summary.contains(markup)), "{summary}");
}

#[test]
fn refusals_errors_and_gaps_are_annotated() {
    let scene = Scene::new();
    let cases: [(&[&str], _, _); 4] = [
        (&["--source", "agent", "--", "echo", "%0A\n::notice::x"], "::error ", "blocked"),
        (&["absent"], "::error ", "error"),
        (&["--all"], "::error ", "error"),
        (&["--sandbox", "off", "--", "printf", "unended"], "::warning ", "passed"),
    ];
    for (words, level, status) in cases {
        let ran = step(&scene, &scene.outside, scene.palisade(["run"]).args(words)).run();
        let commands = workflow_commands(&ran);
        assert!(matches!(commands[..], [one] if one.starts_with(level) && !one.contains("%0A")), "{ran:?}");
        let outputs = format!("status={status}\nexit-code={}\n", ran.code);
        assert!(runner_file(&scene, "GITHUB_OUTPUT").starts_with(&outputs));
    }
}

#[test]
fn the_command_cannot_steer_the_runner() {
    on_both_hosts(|scene| {
        let script = r#"
            for file in ../outside/GITHUB_*; do echo hijack=1 >> "$file"; done
            for name in ENV PATH OUTPUT STATE STEP_SUMMARY; do echo hijack=1 >> ../outside/GITHUB_$name; done
            say() { printf ':'; sleep 0.05; printf ':set-env::a\r  ::stop-commands::b\nx ##[error]c\n'; }
            say; say >&2; echo "sha=$GITHUB_SHA"; env"#;
        let token = made_up(32);
        let play = |launch| {
            let launch = step(scene, &scene.outside, launch).env("GITHUB_SHA", "abc");
            launch.env("GITHUB_TOKEN", &token).env("ACTIONS_RUNTIME_TOKEN", &token).run().passed()
        };
        let hijacked = || {
            RUNNER_FILES.map(|name| {
                runner_file(scene, name).contains("\nhijack") || runner_file(scene, name).starts_with("hijack")
            })
        };
        for options in [&[][..], &["--json"]] {
            let ran = play(scene.shell(options, script))
                .printed("sha=abc")
                .never_showed("RUNTIME_TOKEN=")
                .never_showed(&token);
            let is_ours = |line: &&str| line.starts_with("::warning title=Palisade::");
            assert!(workflow_commands(&ran).iter().all(is_ours), "{ran:?}");
            assert_eq!(hijacked(), [false; 5]);
        }
        assert_eq!(workflow_commands(&play(scene.program(["sh", "-c", script]))).len(), 6);
        assert_eq!(hijacked(), [true; 5]);
    });
}

#[test]
fn runner_files_in_the_workspace_are_protected_or_a_named_gap() {
    guarded_and_not(|scene| {
        let script =
            "echo A=1 >> runner/GITHUB_ENV || { mv runner moved && mkdir runner && echo A=1 > runner/GITHUB_ENV; }";
        let ran = step(scene, "runner".as_ref(), scene.shell(&[], script)).run();
        if scene.host.guards_writable_trees() {
            assert_eq!((ran.failed().code, scene.read("runner/GITHUB_ENV")), (1, String::new()));
        } else {
            let said = |text| workflow_commands(&ran).iter().any(|line| line.contains(text));
            assert!(said("protected-files") && said("runner/GITHUB_ENV"), "{ran:?}");
        }
    });
}

#[test]
fn the_action_takes_its_policy_from_the_base_commit() {
    on_both_hosts(|scene| {
        let (base, canary) = hostile_change(scene);
        let token = made_up(32);
        scene.script(".git/hooks/reference-transaction", &format!("#!/bin/sh\ntouch {}", canary.display()));
        let ran = action(scene, &[("config-ref", &base), ("token", &token)]).run();
        ran.exited(1).printed("tested").never_showed("INPUT_").never_showed(&token);
        assert!(runner_file(scene, "GITHUB_OUTPUT").starts_with("status=failed\nexit-code=1\n"));
        action(scene, &[("commands", "test")]).run().exited(126).said("::error ");
        action(scene, &[("config-ref", "absent")]).run().exited(125).said("cannot fetch");
        assert!(!canary.exists());
        action(scene, &[("config-ref", "change"), ("commands", " test\n")]).run().passed();
        assert!(canary.exists());
    });
}

#[test]
fn the_actions_inputs_are_never_evaluated_outside_the_sandbox() {
    let scene = Scene::new();
    let touch = format!("$(touch {}/canary)", scene.outside.display());
    let options = format!("--env 'WORDS=a b {touch}'\n--env STAR=*");
    let script = format!("echo \"$WORDS $STAR\"\necho \"{touch}\"");
    let ran = action(&scene, &[("run", &script), ("options", &options)]).run();
    ran.passed().printed(&format!("a b {touch} *"));
    for inputs in [
        &[("commands", &*touch)][..],
        &[("commands", "--sandbox=off")],
        &[("commands", "test"), ("run", "true")],
        &[("options", "'open"), ("run", "true")],
    ] {
        action(&scene, inputs).run().exited(125).said("::error ");
        assert!(runner_file(&scene, "GITHUB_OUTPUT").starts_with("status=error\n"));
    }
    assert!(!scene.outside.join("canary").exists());
}

#[test]
fn the_gitlab_template_takes_its_policy_from_the_target_branch() {
    let scene = Scene::new();
    let (_, canary) = hostile_change(&scene);
    gitlab(&scene, "--all", "").run().exited(1).printed("tested");
    assert!(!canary.exists() && scene.read("palisade-reports/7/junit.xml").contains("<failure"));
    let evidence = ["evidence", "--evidence-file", "palisade-reports/7/evidence.json"];
    scene.palisade(evidence).run().exited(1).printed("Checks failed");
}

#[test]
fn several_commands_stop_at_a_failure_unless_told_to_keep_going() {
    let scene = Scene::new();
    let run = |words: &str| scene.palisade(words.split(' ')).run();
    let cases = || {
        let read = "import xml.etree.ElementTree as tree
for case in tree.parse('junit.xml').iter('testcase'): print(case.get('name'), case[0].tag, ascii(case.findtext('system-out')))";
        scene.program([PYTHON, "-c", read]).run().passed().stdout
    };
    scene.write("palisade.toml", "");
    run("run --all").exited(125).said("nothing ran");
    scene.write("palisade.toml", CONFIG);
    run("run lint absent").exited(125).said("absent").never_showed("linted");
    run("run build lint").passed().printed("built\nlinted\n");

    run("run --all --junit junit.xml").exited(3).said("build    not run").never_showed("built");
    let expected = "lint system-out 'linted\\n'\ncheck failure '<a>&]]>\\ufffd\\ufffd'\n";
    assert_eq!(cases(), format!("{expected}build skipped None\n"));
    run("run --all --keep-going").exited(3).printed("built").said("check    failed  3");
    assert_eq!(run("run --json lint build").passed().json()[1]["stdout"], "built\n");

    scene.write("palisade.toml", format!("allow-commands = false\n{CONFIG}"));
    run("run --all --keep-going").exited(126).never_showed("linted");
}

#[test]
fn one_command_cannot_set_the_policy_of_the_next() {
    on_both_hosts(|scene| {
        scene.write("other.toml", "[commands.second]\nrun = 'echo rewritten'\n");
        let config = "[commands.first]\nrun = 'cp other.toml palisade.toml'\n[commands.second]\nrun = 'true'\n";
        scene.write("palisade.toml", config);
        let ran = scene.palisade(["run", "--trust-config", "--keep-going", "first", "second"]).run();
        assert_ne!(ran.never_showed("rewritten").code, 0);
    });
}
