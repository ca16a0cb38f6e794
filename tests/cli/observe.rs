//! `--sandbox observe`: the command runs as it does bare, and what is listed makes the confined run pass.

use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use crate::support::{
    Host, PYTHON, Scene, User, made_up,
    network::{REMOTE, greet_on, in_own_network},
    on_both_hosts, on_every_scene,
};

const OBSERVE: [&str; 3] = ["--sandbox", "observe", "--json"];

fn flags(result: &Value) -> Vec<String> {
    let suggestions = result["denials"].as_array().unwrap().iter().filter_map(|denial| denial["suggestion"].as_str());
    suggestions.flat_map(|text| shlex::split(text).unwrap()).collect()
}

#[test]
fn one_pass_lists_all_that_the_confined_run_needs_as_flags_and_as_config() {
    in_own_network(&format!("{REMOTE} api.example.test\n127.0.0.9 inner.example.test"), || {
        greet_on((REMOTE, 80), "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
        greet_on("127.0.0.9:80", "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
        let port = greet_on("127.0.0.1:0", "").port();
        on_every_scene(|scene| {
            scene.commit_all();
            scene.set_up(
                "cd ../outside; mkdir -p out real; touch seen real/x; ln -s real link
                 for d in $(seq 45); do mkdir in$d; touch in$d/x; done",
            );
            scene.script(scene.outside.join("tool"), "#!/bin/sh\n");
            let socket = scene.outside.join("socket");
            let _service = UnixListener::bind(&socket).unwrap();
            scene.own(&socket);
            let script = format!(
                r#"set -e; test "$APP_MODE" = on; test -f ../outside/seen; cat ../outside/in*/x ../outside/link/x 2>&1
                 ../outside/tool; git tag -f v1; d=../outside/out/$$; mkdir $d; touch $d/x; rm $d/x; rmdir $d
                 mkdir -p ~/.config/tool ~/.tool/deep; date > ~/.config/tool/x; date > ~/.tool/deep/x
                 {PYTHON} -c "import socket, urllib.request as r; r.urlopen('http://api.example.test')
r.urlopen('http://inner.example.test'); socket.create_connection(('127.0.0.1', {port}))
socket.socket(socket.AF_UNIX).connect('../outside/socket')""#
            )
            .replace("../outside/in*/x", "$(seq -f ../outside/in%g/x 45)");
            let run = |options: &[&str]| scene.shell(options, &script).env("APP_MODE", "on").run();
            run(&[]).failed();
            let observed = run(&OBSERVE).passed();
            let flags = flags(&observed.json());
            assert!(flags.contains(&"api.example.test".into()) && !flags.contains(&"--net".into()), "{flags:?}");
            for shared in [scene.home.clone(), scene.home.join(".config"), scene.outside.clone()] {
                assert!(!flags.contains(&shared.display().to_string()), "{flags:?}");
            }
            scene.set_up("rm -r ~/.config ~/.tool");
            run(&flags.iter().map(String::as_str).collect::<Vec<_>>()).passed();

            let lines = observed.stderr.lines().filter_map(|line| line.split_once("   ")).map(|(_, line)| line);
            scene.write("palisade.toml", format!("[sandbox]\n{}\n", lines.collect::<Vec<_>>().join("\n")));
            run(&["--trust-config"]).passed();
        });
    });
}

#[test]
fn it_confines_nothing_warns_once_and_lists_nothing_that_needs_no_grant() {
    in_own_network("", || {
        on_both_hosts(|scene| {
            scene.commit_all();
            let script = format!(
                r#"set -e; test -z "$TMPDIR"; d=$(mktemp -d); date > $d/x; cat $d/x; rm $d/x; rmdir $d; ! cat ~/absent
                 mkdir -p ${{XDG_CACHE_HOME:-~/.cache}}/tool; date > ${{XDG_CACHE_HOME:-~/.cache}}/tool/x; git status
                 {PYTHON} -c "import socket; s = socket.create_server(('127.0.0.1', 0))
socket.create_connection(s.getsockname())""#
            );
            let result = scene.shell(&OBSERVE, &script).run().passed().json();
            assert_eq!(result["denials"], json!([]));
            assert!(scene.home.join(".cache/tool/x").exists());
            let warnings = result["warnings"].as_array().unwrap();
            assert!(warnings.len() == 1 && warnings[0].as_str().unwrap().contains("unconfined"), "{warnings:?}");
            let protections = result["sandbox"]["protections"].as_object().unwrap();
            assert!(protections.values().all(|held| held["state"] == "not-requested"), "{protections:?}");
            scene.shell(&["--sandbox", "observe", "--require", "fs-read"], "true").run().exited(126);
        });
    });
}

#[test]
fn bashs_look_at_the_previous_directory_needs_no_grant() {
    let scene = Scene::new();
    let bash = |script| scene.palisade(["run"]).args(OBSERVE).args(["--", "bash", "-c", script]);
    let listed = |script| flags(&bash(script).env("OLDPWD", &scene.outside).run().passed().json());
    assert_eq!(listed("true"), [""; 0]);
    assert_eq!(listed("ls ../outside"), ["--read", scene.outside.to_str().unwrap()]);
}

#[test]
fn it_never_proposes_a_credential() {
    in_own_network("", || {
        on_both_hosts(|scene| {
            let secret = made_up(24);
            for file in [scene.home.join(".aws/credentials"), scene.outside.join("app/.env"), ".env".into()] {
                scene.write(file, format!("A_TOKEN={secret}\n"));
            }
            let script = r#"cat ~/.aws/credentials ../outside/app/.env .env && ls ../outside/app && test "$MY_TOKEN""#;
            let launch = scene.shell(&OBSERVE, script).env("MY_TOKEN", &secret);
            let ran = launch.env("DATABASE_URL", format!("postgres://me:{secret}@db/x")).run().passed();
            let result = ran.never_showed(&secret).json();
            assert_eq!(flags(&result), [""; 0]);
            let denials = result["denials"].as_array().unwrap();
            assert!(denials.len() >= 5 && denials.iter().all(|denial| denial["note"].is_string()), "{denials:#?}");
        });
    });
}

#[test]
fn with_no_broker_it_says_that_nothing_could_be_observed() {
    let Some(scene) = Scene::on(Host::DOCKER, User::Unprivileged) else { return };
    let outer = scene.palisade(["run", "--"]).args([scene.binary()]);
    outer.args(["run", "--sandbox", "observe", "--", "true"]).run().passed().said("nothing could be observed");
}
