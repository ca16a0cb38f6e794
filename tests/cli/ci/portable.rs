//! A committed config and a restored cache work on whichever machine the job gets.

use super::{action, gitlab, hostile_change, runner_file, source, step};
use crate::support::{
    PYTHON, Scene, made_up,
    network::{add_address, greet_on, in_own_network},
    on_both_hosts,
};

#[test]
fn a_range_grants_a_service_wherever_it_lands() {
    in_own_network("172.19.4.2 db", || {
        add_address("172.19.4.2");
        let (remote, local) = (greet_on("172.19.4.2:0", "rows").port(), greet_on("127.0.0.1:0", "rows").port());
        on_both_hosts(|scene| {
            let ask = |rules: &str, host: &str, port: u16| {
                let options: Vec<_> = rules.split(' ').flat_map(|rule| ["--allow-host", rule]).collect();
                scene
                    .python(
                        &options,
                        &format!("import socket; print(socket.create_connection(('{host}', {port})).recv(4))"),
                    )
                    .run()
            };
            ask(&format!("db:{remote} 172.16.0.0/12:{remote}"), "db", remote).passed().printed("rows");
            ask("172.19.0.0/16:1024-65535", "172.19.4.2", remote).passed().printed("rows");
            ask(&format!("db:{remote} 172.18.0.0/16:{remote}"), "db", remote).failed();
            ask("172.19.0.0/16:1-1023", "172.19.4.2", remote).failed();
            ask("localhost:32768-60999", "localhost", local).passed().printed("rows");
            ask(&format!("localhost:1024-{}", local - 1), "127.0.0.1", local).failed();

            let own = "import socket; server = socket.create_server(('127.0.0.1', 0))
client = socket.create_connection(server.getsockname()); server.accept()[0].send(b'own'); print(client.recv(3))";
            scene.python(&["--allow-host", "localhost:1024-65535"], own).run().passed().printed("own");
        });
    });
}

#[test]
fn a_range_is_checked_and_held_against_a_policy() {
    let scene = Scene::new();
    scene.write("../outside/policy.toml", "sandbox.hosts = ['172.16.0.0/12:5000-6000', '[fd00::]/8']\n");
    let check = |rule: &str| scene.typed(&format!("check --policy ../outside/policy.toml --allow-host {rule} -- true"));
    for rule in ["172.18.0.0/16:5432", "172.31.0.9:5000-6000", "fd12::/16", "[fd12::1]:443"] {
        check(rule).passed();
    }
    for rule in ["172.0.0.0/8:5432", "172.18.0.0/16:5000-6001", "172.18.0.0/16", "172.32.0.1:5432"] {
        check(rule).exited(126);
    }
    for rule in ["172.18.0.1/16", "0.0.0.0/0", "10.0.0.0/33", "db/16", "db:9-8", "db:0-8", "db:1-70000", "10.0.0.0/x"] {
        check(rule).exited(125).said("is not a host");
    }
    scene.typed("check --credential A=localhost:1-9 -- true").exited(125).said("not to a range");
}

#[test]
fn an_older_palisade_says_so() {
    let scene = Scene::new();
    for (file, options) in
        [("palisade.toml".into(), ""), (scene.outside.join("policy.toml"), "--policy ../outside/policy.toml")]
    {
        let run = |text: &str| {
            scene.write(&file, text);
            scene.typed(&format!("run {options} -- true"))
        };
        run("[sandbox]\nlater-key = 1\n").exited(125).said("unknown key");
        run("min-version = '99.1'\n[sandbox]\nlater-key = 1\n").exited(125).said("needs Palisade 99.1 or later");
        run("min-version = 'new'\n").exited(125).said("must be a version");
        run(&format!("min-version = '{}'\n", env!("CARGO_PKG_VERSION"))).passed();
    }
}

#[test]
fn a_restored_cache_is_warm_under_another_path() {
    let scene = Scene::new();
    for (name, checkout) in [("GITHUB_REPOSITORY", "GITHUB_WORKSPACE"), ("CI_PROJECT_PATH", "CI_PROJECT_DIR")] {
        let job = |repository: &str, script: &str| {
            let directory = scene.workspace.join(made_up(6));
            scene.directory(&directory);
            scene
                .shell(&[], script)
                .cwd(&directory)
                .env(name, format!("{name}/{repository}"))
                .env(checkout, &directory)
                .run()
        };
        job("one", "echo warm > $XDG_CACHE_HOME/entry").passed();
        job("one", "cat $XDG_CACHE_HOME/entry").passed().printed("warm");
        job("another", "cat $XDG_CACHE_HOME/entry").failed();
    }
}

#[test]
fn the_action_pins_what_it_uses_and_caches_only_on_trusted_events() {
    for line in source("action.yml").lines().filter(|line| line.contains("uses:")) {
        assert_eq!(line.split(['@', '#']).nth(1).unwrap().trim().len(), 40, "{line}");
    }
    for (event, is_cached) in [("push", true), ("pull_request", true), ("pull_request_target", false)] {
        let scene = Scene::new();
        let script = scene.write("action.sh", source("integrations/github-action.sh"));
        let locate = || {
            let launch =
                scene.program(["bash".as_ref(), script.as_os_str()]).args(["locate"]).env("INPUT_BINARY", "any");
            step(&scene, &scene.outside, launch).env("GITHUB_EVENT_NAME", event).run().passed();
            runner_file(&scene, "GITHUB_OUTPUT").contains("/.cache/palisade\n")
        };
        assert_eq!([locate(), locate()], [is_cached, false]);
    }
}

#[test]
fn the_action_works_whatever_hash_git_prefers() {
    let scene = Scene::new();
    let (base, _) = hostile_change(&scene);
    action(&scene, &[("config-ref", &base)]).env("GIT_DEFAULT_HASH", "sha256").run().exited(1).printed("tested");
}

#[test]
fn the_template_cuts_no_history() {
    let scene = Scene::new();
    scene.write("palisade.toml", "commands.test.run = 'git rev-list --count HEAD'\n");
    scene.commit_all();
    scene.set_up("git commit -q --allow-empty -m 2; git clone -q --bare . ../outside/o; git remote add origin file://$PWD/../outside/o");
    gitlab(&scene, "test", "").run().passed().printed("2\n");
    scene.set_up("test ! -e .git/shallow");
}

#[test]
fn a_script_is_judged_and_its_text_is_not_recorded() {
    on_both_hosts(|scene| {
        let word = made_up(10);
        let run = |script: &str| {
            action(scene, &[("run", &format!(": '{word}'\n{script}")), ("options", "--junit junit.xml")]).run()
        };
        run("t=$(mktemp -d)\ntrap 'rm -rf \"$t\"' EXIT\nfalse | true\necho went on").exited(1).never_showed("went on");
        let ran = run("git push").exited(126).said("git-push");
        let all = [
            ran.stdout,
            ran.stderr,
            runner_file(scene, "GITHUB_STEP_SUMMARY"),
            scene.read("junit.xml"),
            scene.read(scene.audit_log()),
        ];
        assert!(!all.concat().contains(&word), "{all:?}");

        step(scene, &scene.outside, scene.shell(&[], &format!("git push {word}")))
            .run()
            .exited(126)
            .never_showed(&word);
        assert!(!runner_file(scene, "GITHUB_STEP_SUMMARY").contains(&word));
    });
}

#[test]
fn declared_artifacts_are_passed_on_only_if_exported() {
    let scene = Scene::new();
    let declare = |options: &[&str]| {
        let launch = scene.shell(options, "cat $GITHUB_ARTIFACTS_LIST; echo dist/app >> $GITHUB_ARTIFACTS");
        let launch = launch.env("GITHUB_ARTIFACTS", scene.write("../outside/GITHUB_ARTIFACTS", ""));
        let launch = launch.env("GITHUB_ARTIFACTS_LIST", scene.write("../outside/list", "listed"));
        step(&scene, &scene.outside, launch).run().printed("listed")
    };
    declare(&[]).exited(126).said("--export GITHUB_ARTIFACTS");
    assert_eq!(runner_file(&scene, "GITHUB_ARTIFACTS"), "");
    declare(&["--export", "GITHUB_ARTIFACTS"]).passed();
    assert_eq!(runner_file(&scene, "GITHUB_ARTIFACTS"), "dist/app\n");
}

#[test]
fn what_observe_proposes_can_be_committed() {
    let scene = Scene::new();
    let cache = tempfile::Builder::new().prefix("compile-cache-").tempdir_in("/tmp").unwrap();
    scene.write(cache.path().join("entry"), "");
    let odd = scene.write(scene.home.join("it's \"odd\"\\\n\u{202e}\u{7f}/file"), "");
    let script = "cat \"$0\" $1/entry; echo >> $1/entry";
    let launch = scene
        .shell(&["--sandbox", "observe"], &format!("{}; true", script.replace("$1", cache.path().to_str().unwrap())));
    let ran = launch.args([&odd]).run().passed();
    let lines: Vec<_> = ran.stderr.lines().filter_map(|line| line.strip_prefix("palisade:   ")).collect();
    assert!(lines.len() == 1 && !lines[0].contains("compile-cache"), "{}", ran.stderr);
    scene.write("palisade.toml", format!("[sandbox]\n{}\n", lines[0]));
    scene.program([PYTHON, "-c", "import tomllib; tomllib.load(open('palisade.toml', 'rb'))"]).run().passed();
    scene.palisade(["run", "--trust-config", "--", "cat"]).args([&odd]).run().passed();
}
