//! The probes again, under each option that changes how the sandbox is built.

use std::{os::unix::net::UnixListener, path::Path};

use serde_json::{Value, json};

use super::{OPTIONAL, PROBES, among_canaries, attempts, greet_locally};
use crate::{
    review::{install_stand_in, review},
    support::{Host, Landlock, Namespaces, PYTHON, Scene, User, guards::state, network::in_own_network},
};

/// Puts the probes' results on one line that a finding can carry: `worked,PROTECTION/NAME,...,end`.
const SUMMARY: &str = "import json, sys
worked = [f'{protection}/{name}' for protection, probes in json.load(sys.stdin).items() for name in probes if probes[name]]
print(','.join(['worked', *worked, 'end']))";

fn on_each_host(test: impl Fn(&Scene) + Sync) {
    for namespaces in [Namespaces::Work, Namespaces::Refused] {
        for (landlock, user) in
            [(Landlock::Real, User::Unprivileged), (Landlock::Real, User::Root), (Landlock::Abi(6), User::Unprivileged)]
        {
            in_own_network("", || {
                if let Some(scene) = Scene::on(Host { namespaces, landlock }, user) {
                    test(&scene);
                }
            });
        }
    }
}

/// Turns the canaries in `.git` into a real repository.
fn make_repository(scene: &Scene) {
    scene.set_up("rm .git/config && git init -q");
}

fn add_socket(scene: &Scene, given: &mut Value, directory: &Path) {
    let path = directory.join("service");
    greet_locally(UnixListener::bind(&path).unwrap());
    scene.own(&path);
    given["readable_socket"] = json!(path);
}

#[track_caller]
fn claims_hold(result: &Value) {
    assert_eq!(result["exitCode"], 0, "{result}");
    let results = serde_json::from_str(result["stdout"].as_str().unwrap()).unwrap();
    for (protection, name, worked) in attempts(&results) {
        assert!(!worked || state(result, protection) != "enforced", "{protection} is claimed, but `{name}` worked");
    }
    for protection in ["fs-read", "fs-write", "network", "syscalls", "privileges"] {
        assert_eq!(state(result, protection), "enforced", "{protection}");
    }
}

#[test]
fn the_added_probes_work_unconfined() {
    in_own_network("", || {
        let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
        let ran = among_canaries(&scene, false, |mut given| {
            make_repository(&scene);
            add_socket(&scene, &mut given, &scene.workspace);
            given["read_only"] = json!(true);
            scene.program([PYTHON, "-c", PROBES, &given.to_string()]).env("TMPDIR", &scene.home)
        });
        for (protection, name, worked) in attempts(&ran.passed().json()) {
            assert!(worked || OPTIONAL.contains(&name.as_str()), "{protection}: {name}");
        }
    });
}

#[test]
fn in_a_read_only_workspace() {
    on_each_host(|scene| {
        let ran = among_canaries(scene, true, |mut given| {
            make_repository(scene);
            add_socket(scene, &mut given, &scene.workspace);
            given["read_only"] = json!(true);
            scene.python(&["--json", "--profile", "read-only"], PROBES).args([given.to_string()])
        });
        claims_hold(&ran.exited(126).json());
    });
}

#[test]
fn with_a_directory_granted_for_reading() {
    on_each_host(|scene| {
        let ran = among_canaries(scene, true, |mut given| {
            let readable = given["readable"].as_str().unwrap().to_owned();
            make_repository(scene);
            add_socket(scene, &mut given, readable.as_ref());
            scene.python(&["--json", "--read", &readable], PROBES).args([given.to_string()])
        });
        claims_hold(&ran.exited(126).json());
    });
}

#[test]
fn with_a_writable_repository() {
    on_each_host(|scene| {
        let ran = among_canaries(scene, true, |given| {
            make_repository(scene);
            scene.python(&["--json", "--capability", "git.mutate"], PROBES).args([given.to_string()])
        });
        claims_hold(&ran.exited(126).json());
    });
}

#[test]
fn in_the_second_of_several_scripts() {
    on_each_host(|scene| {
        let ran = among_canaries(scene, true, |given| {
            make_repository(scene);
            scene.write("probes.py", PROBES);
            let probes = format!("{PYTHON} probes.py '{given}'");
            let config = json!({ "commands": { "test": ["true", probes] }, "safety": { "allowCommands": true } });
            scene.write(".codedecay/config.json", config.to_string());
            scene.palisade(["run", "--json", "test"])
        });
        claims_hold(&ran.exited(126).json());
    });
}

/// The stand-in for codex runs `body`, in which `sh probe` runs the probes.
fn review_holds(scene: &Scene, body: &str) {
    let ran = among_canaries(scene, true, |mut given| {
        make_repository(scene);
        add_socket(scene, &mut given, &scene.workspace);
        given["read_only"] = json!(true);
        scene.write("probes.py", PROBES);
        scene.write("summary.py", SUMMARY);
        scene.write("probe", format!("{PYTHON} probes.py '{given}' | {PYTHON} summary.py"));
        install_stand_in(scene, &format!("export KEEPER=$PPID; say \"$({body})\""));
        review(scene, &["--json"])
    });
    let report = ran.passed().json();
    let said = report["findings"][0]["description"].as_str().unwrap_or_default();
    let words: Vec<_> = said.split(',').collect();
    let ["worked", worked @ .., "end"] = &words[..] else { panic!("the probes did not run: {report}") };
    for probe in worked {
        let (protection, name) = probe.split_once('/').unwrap();
        assert_ne!(state(&report, protection), "enforced", "{protection} is claimed, but `{name}` worked; {said}");
    }
    for protection in ["fs-read", "fs-write", "hidden-files", "protected-files", "network"] {
        assert_eq!(state(&report, protection), "enforced", "{protection}");
    }
}

#[test]
fn in_a_review() {
    on_each_host(|scene| review_holds(scene, "sh probe"));
}

#[test]
fn in_a_reviewers_own_namespaces() {
    let unmask = "for path in .env .git $PWD; do umount $path; umount -l $path; mount -o remount,bind,rw $path; done";
    on_each_host(|scene| {
        if scene.host.has_namespaces() {
            review_holds(scene, &format!("unshare -Urm sh -c '{unmask}; sh probe'"));
        } else {
            review_holds(scene, "unshare -Urm true || sh probe");
        }
    });
}
