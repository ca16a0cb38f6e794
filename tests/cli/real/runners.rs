//! The manual's examples as they are printed: the action under act, and the template under gitlab-ci-local.

use std::path::{Path, PathBuf};

use super::{examples, install_palisade, offline};
use crate::support::{Host, Ran, Scene, User, made_up, tool};

const CACHE: &str = "actions/cache@0057852bfaa89a56745cba8c7296529d2fc39830";

/// In place of GitHub's own actions, which need its servers. Each copies between `path` and `$STORE`.
const STAND_INS: [(&str, &str); 3] = [
    (CACHE, r#"test ! -d "$STORE/cache" || { mkdir -p "$TO"; cp -a "$STORE/cache/." "$TO"; }; echo "restored $TO""#),
    ("actions/upload-artifact@v4", r#"mkdir -p "$STORE/artifacts"; cp -a "$TO" "$STORE/artifacts/$NAME""#),
    ("actions/download-artifact@v5", r#"cp -a "$STORE/artifacts" "$TO""#),
];

fn with_runners(test: impl Fn(&Scene, &Path) + Sync) {
    let Some(tools) = tool("runners") else { return };
    offline(|| {
        for scene in [Host::NATIVE, Host::DOCKER].into_iter().filter_map(|host| Scene::on(host, User::Root)) {
            test(&scene, &tools);
        }
    });
}

fn example(language: &str, part: &str) -> String {
    examples("ci.md", language).into_iter().find(|block| block.contains(part)).unwrap()
}

/// A workflow of one job with these steps.
fn workflow(steps: &str) -> String {
    let indented: String = steps.lines().map(|line| format!("      {line}\n")).collect();
    format!("on: push\njobs:\n  job:\n    runs-on: ubuntu-24.04\n    steps:\n{indented}")
}

/// Commits the workspace with `workflow`, and runs that for `event`.
fn act(scene: &Scene, tools: &Path, (workflow, event): (&str, &str), options: &[&str]) -> Ran {
    scene.write(".github/workflows/test.yml", workflow);
    scene.commit_all();
    let mut repositories = vec![("OWNER/palisade@v0.2.0", scene.outside.join("action"))];
    for file in ["action.yml", "integrations/github-action.sh"] {
        let source = std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap();
        scene.write(repositories[0].1.join(file), source);
    }
    for (number, (name, script)) in STAND_INS.into_iter().enumerate() {
        let action = serde_json::json!({ "inputs": { "path": {}, "name": {} }, "runs": { "using": "composite", "steps": [{
            "shell": "bash", "run": script,
            "env": { "TO": "${{ inputs.path }}", "NAME": "${{ inputs.name }}", "STORE": scene.outside },
        }] } });
        let file = scene.write(scene.outside.join(format!("stand-in{number}/action.yml")), action.to_string());
        repositories.push((name, file.parent().unwrap().into()));
    }
    let fixed = "-P ubuntu-24.04=-self-hosted --action-offline-mode --container-daemon-socket - --no-cache-server";
    let launch = scene.program([tools.join("bin/act")]).args([event]).args(fixed.split(' ')).args(options);
    let launch =
        launch.args(repositories.iter().map(|(name, path)| format!("--local-repository={name}={}", path.display())));
    launch
        .env("ACT_DISABLE_VERSION_CHECK", "1")
        .env("PATH", install_palisade(scene))
        .env("npm_config_update_notifier", "false")
        .run()
}

fn node_project(scene: &Scene) {
    let scripts = r#"{"test": "cat ~/canary; echo tests ran", "upload-coverage": "echo uploaded $COVERAGE_TOKEN"}"#;
    scene.write("package.json", format!(r#"{{"name": "a", "scripts": {scripts}}}"#));
    scene.write("package-lock.json", r#"{"name": "a", "lockfileVersion": 3, "packages": {"": {"name": "a"}}}"#);
    scene.write(".npmrc", "audit=false\nfund=false\n");
    scene.write(".gitignore", "coverage\n");
    scene.write(scene.home.join("canary"), "the canary\n");
}

#[test]
#[ignore = "`make test-real` runs it"]
fn the_action_observes_and_then_enforces() {
    with_runners(|scene, tools| {
        node_project(scene);
        let observe = example("yaml", "--sandbox observe\n");
        let ran = act(scene, tools, (&workflow(&observe), "push"), &[]).passed();
        ran.printed("the canary").printed("--read").printed("restored ").never_showed("--write /tmp");

        let enforce = observe.replace("--sandbox observe", "--sandbox required");
        act(scene, tools, (&workflow(&enforce), "push"), &[]).passed().printed("tests ran").never_showed("the canary");

        scene.write("palisade.toml", example("toml", "[commands.upload]"));
        let token = made_up(30);
        let steps = format!("- uses: actions/checkout@v6\n{}", examples("ci.md", "yaml")[1]);
        let variables = ["--env", &format!("COVERAGE_TOKEN={token}"), "--env", "DATABASE_URL=postgres://localhost/a"];
        let ran = act(scene, tools, (&workflow(&steps), "push"), &variables).passed();
        ran.printed("tests ran").printed("uploaded").never_showed("the canary").never_showed(&token);
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn a_secret_that_the_runner_pastes_into_the_script_is_recorded_nowhere() {
    with_runners(|scene, tools| {
        let halves = [made_up(8), made_up(8)];
        let (outside, secret) = (scene.outside.display(), halves.join("_*"));
        let steps = format!(
            "- uses: actions/checkout@v6\n- uses: OWNER/palisade@v0.2.0\n  with:\n    options: --junit {outside}/junit.xml\n    \
             run: t=$(mktemp -d); echo '${{{{ secrets.VALUE }}}}' > \"$t/a\"; rm -rf \"$t\"; echo cleaned; exit 3"
        );
        let ran = act(scene, tools, (&workflow(&steps), "push"), &["--secret", &format!("VALUE={secret}")]);
        let ran = ran.failed().printed("| cleaned").printed("| failed | 3 |");
        let all = [ran.stdout, scene.read("../outside/junit.xml"), scene.read(scene.audit_log())].concat();
        assert!(halves.iter().all(|half| !all.contains(half)), "{all}");
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn one_line_confines_every_step() {
    with_runners(|scene, tools| {
        node_project(scene);
        let job = example("yaml", "defaults:");
        act(scene, tools, (&job, "push"), &[]).passed().printed("tests ran").never_showed("the canary");
        let without = job.replace("palisade run --script {0}", "bash");
        act(scene, tools, (&without, "push"), &[]).passed().printed("the canary");
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn a_last_job_judges_a_matrix() {
    with_runners(|scene, tools| {
        scene.write("palisade.toml", "commands.lint.run = 'true'\ncommands.test.run = 'true'\n");
        let ran = act(scene, tools, (&example("yaml", "matrix:"), "pull_request"), &[]);
        ran.passed().printed("Checks matched final snapshot");
    });
}

#[test]
#[ignore = "`make test-real` runs it"]
fn the_template_runs_a_merge_request_and_leaves_its_history_alone() {
    with_runners(|scene, tools| {
        let lint = "git log --format=lint:%s origin/main...HEAD && git rev-parse --is-shallow-repository";
        scene.write(
            "palisade.toml",
            format!("commands.lint.run = '{lint}'\ncommands.test.run = 'git rev-list --count HEAD'\n"),
        );
        scene.write(".gitlab-ci.yml", example("yaml", "extends: .palisade"));
        let template = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("integrations/gitlab-ci.yml");
        scene.write("gitlab-ci.yml", std::fs::read(template).unwrap());
        scene.commit_all();
        scene.set_up(
            "for n in 1 2 3; do git commit -q --allow-empty -m base; done; git clone -q --bare . ../outside/origin.git
            git remote add origin file://$PWD/../outside/origin.git; git fetch -q origin; git checkout -qb change
            git commit -q --allow-empty -m mine",
        );
        let launch = scene.program([tools.join("bin/node"), tools.join("gitlab/node_modules/.bin/gitlab-ci-local")]);
        let launch = launch.args([
            "--force-shell-executor",
            "--shell-isolation",
            "--variable",
            "CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main",
        ]);
        launch
            .env("PATH", install_palisade(scene))
            .run()
            .passed()
            .printed("lint:mine")
            .printed("> false")
            .printed("> 5");
        scene.set_up("grep -q testcase palisade-reports/*/junit.xml");
    });
}
