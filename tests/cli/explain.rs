//! `--explain`: each denial is named, and its suggestion makes the command pass.

use std::os::unix::net::UnixListener;

use serde_json::Value;

use crate::support::{
    Host, PYTHON, Scene, User, made_up,
    network::{REMOTE, greet_on, in_own_network},
    on_both_hosts,
};

fn denials(scene: &Scene, options: &[&str], script: &str) -> Vec<Value> {
    let result = scene.shell(&[&["--explain", "--json"], options].concat(), script).run().json();
    result["denials"].as_array().unwrap().clone()
}

/// `script` fails with this one denial, and passes with its suggestion.
#[track_caller]
fn is_cured(scene: &Scene, options: &[&str], script: &str, operation: &str, suggestion: &str) {
    assert_ne!(scene.shell(options, script).run().code, 0, "{script}");
    let denials = denials(scene, options, script);
    assert!(denials.iter().any(|denial| denial["operation"] == operation), "{script}: {denials:#?}");
    assert!(denials.iter().all(|denial| denial["suggestion"] == suggestion), "{script}: {denials:#?}");
    let flags = shlex::split(suggestion).unwrap();
    scene.shell(&[options, &flags.iter().map(String::as_str).collect::<Vec<_>>()].concat(), script).run().passed();
}

#[test]
fn each_file_denial_is_cured_by_its_suggestion() {
    on_both_hosts(|scene| {
        let out = scene.outside.display();
        for name in
            ["read/a b", "list/x", "write/log", "create/x", "remove/old", "rename/x", "mode/x", "mkdir/x", "linked/x"]
        {
            scene.write(scene.outside.join(name), "x");
        }
        scene.script(scene.outside.join("tool"), "#!/bin/sh\n");
        scene.set_up(&format!("touch moved; ln -s {out}/linked/x link; mkdir -p ~/.cargo/registry"));
        let socket = scene.outside.join("socket");
        let _service = UnixListener::bind(&socket).unwrap();
        scene.own(&socket);
        let python = |code: String| format!("{PYTHON} -c \"import os, socket; {code}\"");
        let rows = [
            (format!("cat '{out}/read/a b'"), "read", format!("--read '{out}/read/a b'")),
            ("cat link".to_owned(), "read", format!("--read {out}/linked/x")),
            (format!("ls {out}/list"), "read", format!("--read {out}/list")),
            (format!("echo y >> {out}/write/log"), "write", format!("--write {out}/write/log")),
            (format!("echo y > {out}/create/new"), "write", format!("--write {out}/create")),
            (format!("mkdir {out}/mkdir/new"), "create", format!("--write {out}/mkdir")),
            (python(format!("os.unlink('{out}/remove/old')")), "remove", format!("--write {out}/remove")),
            (
                python(format!("os.rename('{out}/rename/x', '{out}/rename/y')")),
                "rename",
                format!("--write {out}/rename"),
            ),
            (python(format!("os.chmod('{out}/mode/x', 0o600)")), "chmod", format!("--write {out}/mode/x")),
            (format!("{out}/tool"), "exec", format!("--read {out}/tool")),
            (
                python(format!("socket.socket(socket.AF_UNIX).connect('{out}/socket')")),
                "connect",
                format!("--write {out}/socket"),
            ),
        ];
        for (script, operation, suggestion) in rows {
            is_cured(scene, &[], &script, operation, &suggestion);
        }
        is_cured(scene, &[], "touch ~/new", "write", &format!("--write {}", scene.home.display()));

        is_cured(
            scene,
            &[],
            &python(format!("os.rename('moved', '{out}/rename/moved')")),
            "rename",
            &format!("--write {out}/rename"),
        );
        scene.write("data.key", "x");
        is_cured(scene, &["--hide", "*.key"], "cat data.key", "read", "--unhide '*.key'");
        scene.commit_all();
        is_cured(scene, &[], "git tag v1", "write", "--capability git.mutate");
    });
}

#[test]
fn each_network_denial_is_cured_by_its_suggestion() {
    in_own_network(&format!("{REMOTE} api.example.test"), || {
        greet_on((REMOTE, 80), "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
        let port = greet_on("127.0.0.1:0", "").port();
        on_both_hosts(|scene| {
            let python = |code: &str| format!("{PYTHON} -c \"import socket, urllib.request; {code}\"");
            is_cured(
                scene,
                &[],
                &python("urllib.request.urlopen('http://api.example.test')"),
                "connect",
                "--allow-host api.example.test",
            );
            is_cured(
                scene,
                &[],
                &python(&format!("socket.create_connection(('127.0.0.1', {port}))")),
                "connect",
                &format!("--allow-host 127.0.0.1:{port}"),
            );
            is_cured(
                scene,
                &[],
                &python(&format!("socket.create_connection(('{REMOTE}', 80))")),
                "connect",
                &format!("--allow-host {REMOTE}"),
            );
        });
    });
}

#[test]
fn a_credential_is_a_warning_sign_and_is_never_suggested() {
    on_both_hosts(|scene| {
        for file in [".ssh/id_ed25519", ".aws/credentials", ".netrc"] {
            scene.write(scene.home.join(file), made_up(20));
            let denials = denials(scene, &[], &format!("cat ~/{file}"));
            assert!(
                denials.len() == 1
                    && denials[0]["suggestion"].is_null()
                    && denials[0]["note"].as_str().unwrap().contains("warning sign"),
                "{denials:?}"
            );
        }
        assert!(denials(scene, &[], "ls ~/.ssh; touch ~/new").iter().all(|denial| denial["suggestion"].is_null()));
    });
}

#[test]
fn the_list_is_text_to_paste_with_config_lines_and_stand_ins() {
    on_both_hosts(|scene| {
        let file = scene.write(scene.outside.join("a\nb"), "x");
        let ran = scene
            .shell(&["--explain"], "cat \"$0\"/a*; cat \"$1\"")
            .args([&scene.outside, &file])
            .env("MY_TOKEN", made_up(20))
            .run();
        let ran = ran.said("denied: read").said("(by cat)").said("read = [").said("MY_TOKEN");
        assert!(!ran.stderr.lines().any(|line| line.starts_with('b')), "{}", ran.stderr);
    });
}

#[test]
fn what_is_absent_or_granted_is_not_listed_and_a_flood_is_grouped() {
    on_both_hosts(|scene| {
        let quiet =
            "cat /no/such/file ~/nothing; touch a $TMPDIR/b; ls /usr /dev/fd/ > /dev/stderr; cat /proc/self/status";
        scene.shell(&["--explain"], quiet).run().passed().said("no denial was observed");
        scene.set_up("cd ../outside && for d in $(seq 60); do mkdir $d; touch $d/1 $d/2 $d/3 $d/4 $d/5; done");
        let denials =
            denials(scene, &[], "for d in $(seq 60); do for f in $(seq 5); do true < ../outside/$d/$f; done; done");
        assert_eq!(denials.len(), 40);
        assert_eq!(denials[0]["suggestion"], format!("--read {}/1", scene.outside.display()));
    });
}

#[test]
fn a_refused_system_call_is_named() {
    on_both_hosts(|scene| {
        assert!(denials(scene, &[], "dmesg --syslog")[0]["target"].as_str().unwrap().contains("kernel's log"))
    });
}

#[test]
fn where_it_cannot_observe_it_says_so() {
    let Some(scene) = Scene::on(Host::DOCKER, User::Unprivileged) else {
        return;
    };
    scene
        .palisade(["run", "--"])
        .args([scene.binary()])
        .args(["run", "--explain", "--", "true"])
        .run()
        .passed()
        .said("--explain could not observe")
        .never_showed("no denial");
}
