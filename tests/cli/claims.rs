//! A protection that holds only in part is not reported as `enforced`.

use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::{
    review::{install_stand_in, review},
    support::{
        Host, Landlock, Namespaces, PYTHON, Scene, User,
        guards::{PAUSE, is_gap, state},
        with_namespaces,
    },
};

#[test]
fn a_host_socket_in_a_read_only_workspace_is_a_gap_on_older_landlock() {
    let host = Host { namespaces: Namespaces::Work, landlock: Landlock::Abi(6) };
    let Some(scene) = Scene::on(host, User::Unprivileged) else { return };
    let path = scene.workspace.join("service");
    let _listener = UnixListener::bind(&path).unwrap();
    scene.own(&path);
    let connect = "import socket; socket.socket(socket.AF_UNIX).connect('service')";
    scene.program([PYTHON, "-c", connect]).run().passed();
    let result = scene.python(&["--json", "--profile", "read-only"], connect).run().json();
    assert!(is_gap(&result, "host-sockets"), "{result}");
}

#[test]
fn several_scripts_report_the_weakest_of_their_sandboxes() {
    let without_scopes = Host { landlock: Landlock::Abi(4), ..Host::NATIVE };
    let Some(scene) = Scene::on(without_scopes, User::Unprivileged) else { return };
    // The second sandbox finds no room for another user namespace.
    let scripts = ["./pause", "true"];
    scene.script("pause", &format!("#!/bin/sh\n{PAUSE}\n"));
    let config = json!({ "commands": { "test": scripts }, "safety": { "allowCommands": true } });
    scene.write(".codedecay/config.json", config.to_string());
    let script = "$0 run --json test & until [ -e started ]; do sleep 0.01; done
        echo $1 > /proc/sys/user/max_mnt_namespaces; touch go; wait; rm started go";
    let has_a_gap = |limit: &str| {
        let launch = scene.program(["unshare", "-Ur", "sh", "-c", script]).args([scene.binary()]).args([limit]);
        is_gap(&launch.run().passed().json(), "signals")
    };
    assert!(!has_a_gap("1000") && has_a_gap("0"));
}

#[test]
fn a_review_that_may_nest_says_so_and_does_not_nest_where_that_is_required() {
    with_namespaces(|scene| {
        install_stand_in(scene, "if unshare -Urm true; then say nested; else say flat; fi");
        for (options, outcome, held) in
            [(&["--json"][..], "nested", "partial"), (&["--json", "--sandbox", "required"], "flat", "enforced")]
        {
            let report = review(scene, options).run().passed().json();
            assert_eq!(report["status"], "completed", "{report}");
            assert_eq!(report["findings"][0]["description"], outcome);
            let started = scene.audit_records().into_iter().rfind(|record| record["phase"] == "started").unwrap();
            for protection in ["syscalls", "privileges"] {
                assert_eq!(state(&started, protection), held, "{protection}");
            }
        }
    });
}
