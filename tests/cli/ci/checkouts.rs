//! Checkouts as today's runners leave them, and `--config-ref` in them.

use std::path::PathBuf;

use super::{action, gitlab, runner_file, step};
use crate::support::{Scene, made_up, on_both_hosts, on_every_scene};

/// As actions/checkout does from v6.
fn include_as_on_github(scene: &Scene, token: &str) -> PathBuf {
    let content = format!("[http \"https://github.example/\"]\n\textraheader = AUTHORIZATION: basic {token}\n");
    let file = scene.write(scene.outside.join("git-credentials-0b7e.config"), content);
    scene.set_up(&format!(
        "git config includeIf.gitdir:$PWD/.git.path {0}; git config \"includeIf.gitdir:$PWD/.git/worktrees/*.path\" {0}
         git config includeIf.gitdir:/github/workspace/.git.path /github/runner_temp/git-credentials-0b7e.config",
        file.display()
    ));
    file
}

/// As gitlab-runner does from 18.6.
fn include_as_on_gitlab(scene: &Scene, token: &str) -> PathBuf {
    let content =
        format!("[url \"https://gitlab-ci-token:{token}@gitlab.example\"]\n\tinsteadOf = https://gitlab.example\n");
    let file = scene.write(scene.root.join("project.tmp/.gitlab-runner.ext.conf"), content);
    scene.set_up(&format!("git config include.path {}", file.display()));
    file
}

#[test]
fn git_works_and_the_included_token_stays_out_of_reach() {
    on_every_scene(|scene| {
        for include in [include_as_on_github, include_as_on_gitlab] {
            scene.write("palisade.toml", "version = 1\n");
            scene.set_up("rm -rf .git");
            scene.commit_all();
            let token = made_up(30);
            let file = include(scene, &token);
            // Reversed, so that only the sandbox can keep it from showing, and not the masker.
            let script = format!("git status --short && git log --oneline && (git config -l; cat {file:?}) | rev");
            let reversed: String = token.chars().rev().collect();
            scene.set_up(&script).printed(&reversed);
            let directory = file.parent().unwrap().to_str().unwrap();
            for grant in [&[][..], &["--read", directory], &["--write", directory]] {
                let launch = scene.shell(&[&["--config-ref", "HEAD", "--evidence"], grant].concat(), &script);
                launch.run().passed().printed(" test").never_showed(&reversed).never_showed("not enforced");
            }
        }
    });
}

#[test]
fn nor_does_the_global_config_of_a_job_bring_it_in() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let token = made_up(30);
        let file = include_as_on_gitlab(scene, &token);
        scene.set_up("git config --unset include.path");
        let global =
            scene.write(file.with_file_name(".glr.gconf"), format!("[user]\nname = Job\n[include]\npath = {file:?}\n"));
        let launch = scene.shell(&["--config-ref", "HEAD", "--redact", "off"], "git config -l");
        let ran = launch.env("GIT_CONFIG_GLOBAL", global).env("CI_PROJECT_DIR", &scene.workspace).run();
        ran.passed().printed("user.name=Job").never_showed(&token);
    });
}

#[test]
fn config_ref_says_what_it_read_and_what_it_left_out() {
    let scene = Scene::new();
    scene.commit_all();
    scene.write("palisade.toml", "[commands.test]\nrun = 'true'\n[commands.lint]\nrun = 'true'\n");
    let empty = scene.set_up("git rev-parse --short=12 HEAD").stdout;
    for words in ["--all", "test"] {
        let ran = scene.typed(&format!("run --config-ref HEAD {words}")).exited(125);
        ran.said(&format!("commit {}", empty.trim())).said("once it is merged").never_showed("palisade init");
    }
    scene.commit_all();
    let base = format!("commit {}", scene.set_up("git rev-parse --short=12 HEAD").stdout.trim());
    scene.typed("run --config-ref HEAD --all").passed().said(&base).never_showed("warning");

    scene.write(
        "palisade.toml",
        "[commands.test]\nrun = 'false'\n[commands.lint]\nrun = 'true'\n[commands.audit]\nrun = 'false'\n",
    );
    let ran = step(&scene, &scene.outside, scene.palisade(["run", "--config-ref", "HEAD", "--all"])).run().passed();
    ran.said("::warning title=Palisade::the commands are").said("merged: `test` (changed), `audit` (new)");
    scene.typed("run --config-ref HEAD audit").exited(125).said(&format!("as of {base} has lint, test"));
}

/// A partial clone of a change to `palisade.toml`. Returns the base's id.
fn partial_clone(scene: &Scene, filter: &str) -> String {
    scene.set_up("rm -rf .git * ../outside/origin");
    scene.write("palisade.toml", "only-configured = true\n[commands.test]\nrun = 'echo base'\n");
    scene.commit_all();
    let base = scene.set_up("git rev-parse HEAD; git checkout -qb change").stdout.trim().to_owned();
    scene.write("palisade.toml", "[commands.test]\nrun = 'echo change'\n");
    scene.commit_all();
    scene.set_up(&format!(
        "git clone -q --bare . ../outside/origin; rm -rf .git *
         for key in allowFilter allowAnySHA1InWant; do git -C ../outside/origin config uploadpack.$key true; done
         git clone -q --filter={filter} -b change file://$PWD/../outside/origin ."
    ));
    base
}

#[test]
fn a_partial_clone_is_completed_or_refused_and_never_taken_for_one_with_no_config() {
    let scene = Scene::new();
    for filter in ["blob:none", "tree:0"] {
        partial_clone(&scene, filter);
        let ran = scene.typed("run --config-ref origin/main -- echo unconfigured").exited(125);
        scene.set_up(ran.said("partial clone").stderr.split('`').nth(1).unwrap());
        scene.typed("run --config-ref origin/main test").passed().printed("base");

        partial_clone(&scene, filter);
        gitlab(&scene, "--all", "").run().passed().printed("base");
        let base = partial_clone(&scene, filter);
        action(&scene, &[("config-ref", &base)]).run().passed().printed("base");
    }
    scene.set_up("rm -rf .git");
    scene.write("palisade.toml", "only-configured = true\n");
    scene.commit_all();
    scene.set_up("rm -f .git/objects/$(git rev-parse HEAD:palisade.toml | sed 's|..|&/|')");
    scene.typed("run --config-ref HEAD -- echo unconfigured").exited(125).said("lacks files");
}

const JOB: &str = r#"
[commands.install]
run = "npm install --offline --no-audit --no-save --no-package-lock --prefix vendor ./helper"
sandbox.install = true
[commands.lint]
run = "node --check index.js"
[commands.coverage]
run = "rm -rf coverage && NODE_V8_COVERAGE=coverage node index.test.js"
[commands.upload]
argv = ["python3", "upload.py"]
sandbox.hosts = ["127.0.0.1:PORT"]
sandbox.secrets = ["UPLOAD_TOKEN"]
"#;

const UPLOAD: &str = "import glob, os, socket
with socket.create_connection(('127.0.0.1', PORT)) as server:
    server.sendall(os.environ['UPLOAD_TOKEN'].encode() + open(glob.glob('coverage/*')[0], 'rb').read(100))
print('uploaded with', os.environ['UPLOAD_TOKEN'])
if 'GITHUB_OUTPUT' in os.environ: print('uploaded=yes', file=open(os.environ['GITHUB_OUTPUT'], 'a'))";

#[test]
fn the_action_and_the_template_install_lint_cover_and_upload() {
    on_both_hosts(|scene| {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port().to_string();
        scene.write("index.js", "module.exports = (a, b) => a + b;\n");
        scene.write("index.test.js", "require('assert').equal(require('./index.js')(1, 2), 3);\n");
        scene.write("helper/package.json", r#"{"name": "helper", "version": "1.0.0"}"#);
        scene.write(".gitignore", "coverage/\nvendor/\n");
        scene.write("palisade.toml", JOB.replace("PORT", &port));
        scene.write("upload.py", UPLOAD.replace("PORT", &port));
        scene.commit_all();
        scene.set_up("git clone -q --bare . ../outside/origin; git remote add origin file://$PWD/../outside/origin");
        include_as_on_github(scene, &made_up(30));
        include_as_on_gitlab(scene, &made_up(30));

        let (token, head) = (made_up(24), scene.set_up("git rev-parse HEAD").stdout);
        for job in [action(scene, &[("config-ref", head.trim())]), gitlab(scene, "--all", "--keep-going")] {
            job.env("UPLOAD_TOKEN", &token).run().passed().printed("uploaded with [redacted]").never_showed(&token);
            let received = std::io::read_to_string(server.accept().unwrap().0).unwrap();
            assert!(received.starts_with(&token) && received.contains("scriptId"), "{received}");
        }
        assert!(runner_file(scene, "GITHUB_OUTPUT").starts_with("uploaded=yes\nstatus=passed\n"));
        assert_eq!(scene.read("palisade-reports/7/junit.xml").matches("<testcase").count(), 4);
        assert!(scene.workspace.join("vendor/node_modules/helper").exists());
    });
}

#[test]
fn a_restored_build_cache_is_used_and_never_written() {
    on_both_hosts(|scene| {
        let restored = scene.write(scene.home.join(".cache/go-build/ab/entry"), "compiled");
        scene.write(scene.home.join("private"), "private");
        scene.set_up("ln -s ~/private ~/.cache/go-build/link");
        let run = |script| scene.shell(&["--profile", "go"], script);
        let script = "cat $GOCACHE/ab/entry; ! cat $GOCACHE/link && echo built > $GOCACHE/ab/new";
        run(script).env("CI", "true").run().passed().printed("compiled");
        assert_eq!(scene.read(restored), "compiled");
        // The next job restores both caches, as new files.
        scene.set_up("cd; tar cf saved.tar .cache; rm -r .cache; tar xf saved.tar");
        run("cat $GOCACHE/ab/entry $GOCACHE/ab/new").env("CI", "true").run().passed().printed("compiledbuilt");
        let own = scene.workspace.join(".cache/go");
        run("echo $GOCACHE").env("GOCACHE", &own).run().passed().printed(own.to_str().unwrap());
    });
}
