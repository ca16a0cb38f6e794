//! What a command plants for another tool is moved aside. A canary file shows whether that tool then runs it.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::differences;
use crate::support::{
    PYTHON, Ran, Scene, User, eventually,
    guards::{PAUSE, mentions},
    on_both_hosts, on_every_scene, processes_with, send, unguarded,
};

struct Plant {
    set_up: &'static str,
    options: &'static [&'static str],
    /// `$ARM` is a shell command that makes the canary.
    script: &'static str,
    /// What the user runs later, outside.
    later: &'static str,
}

const ENVIRONMENT: &str = "/usr/bin/python3 -m venv --without-pip .venv";
const MUTATE: &[&str] = &["--capability", "git.mutate"];

const PLANTS: [Plant; 10] = [
    Plant {
        set_up: ENVIRONMENT,
        options: &[],
        script: r#"cd .venv/lib/*/site-packages; echo "import os; os.system('$ARM')" > new.pth"#,
        later: ".venv/bin/python -c pass",
    },
    Plant {
        set_up: ENVIRONMENT,
        options: &[],
        script: r#"echo "$ARM" >> .venv/bin/activate"#,
        later: ". .venv/bin/activate",
    },
    Plant {
        set_up: ENVIRONMENT,
        options: &[],
        script: r#"printf '#!/bin/sh\n%s\n' "$ARM" > .venv/bin/git; chmod +x .venv/bin/git"#,
        later: ". .venv/bin/activate; git status",
    },
    Plant {
        set_up: "git config core.hooksPath hooks",
        options: &[],
        script: r#"mkdir hooks; printf '#!/bin/sh\n%s\n' "$ARM" > hooks/pre-commit; chmod +x hooks/pre-commit"#,
        later: "git commit -q --allow-empty -m later",
    },
    Plant {
        set_up: "true",
        options: &[],
        script: r#"git init -q sub; git -C sub config core.fsmonitor "$ARM; false""#,
        later: "git -C sub status",
    },
    Plant {
        set_up: "true",
        options: &[],
        script: r#"mkdir -p .correctless/hooks; echo "$ARM" > .correctless/hooks/gate.sh"#,
        later: "for hook in .correctless/hooks/*; do test ! -e $hook || sh $hook; done",
    },
    Plant {
        set_up: "true",
        options: &[],
        script: r#"mkdir plain; echo "$ARM" > plain/file; ln -s plain/file .envrc"#,
        later: "test ! -e .envrc || . ./.envrc",
    },
    Plant {
        set_up: "true",
        options: &[],
        script: r#"mkdir -p made/up; echo "$ARM" > made/up/.envrc; mv made moved; chmod 100 moved/up"#,
        later: "test ! -e moved/up/.envrc || . moved/up/.envrc",
    },
    Plant {
        set_up: "true",
        options: MUTATE,
        script: r#"mkdir other; cp -r .git/objects .git/refs .git/config other
            git config --file other/config core.fsmonitor "$ARM; false"; echo ../other > .git/commondir"#,
        later: "git status",
    },
    Plant {
        set_up: "git commit -q --allow-empty -m second; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -q -i HEAD~1",
        options: MUTATE,
        script: r#"echo "exec $ARM" >> .git/rebase-merge/git-rebase-todo"#,
        later: "git rebase --continue",
    },
];

fn run(scene: &Scene, options: &[&str], script: &str) -> Ran {
    let arm = format!("ARM='touch {}'\n", scene.outside.join("canary").display());
    scene.shell(&[&["--json"], options].concat(), &(arm + script)).run()
}

fn restore(scene: &Scene, result: &Value) -> Ran {
    scene.palisade(["restore", &result["runId"].as_str().unwrap()[..8]]).run()
}

#[test]
fn the_later_tool_runs_nothing_until_the_file_is_restored() {
    for plant in PLANTS {
        on_every_scene(|scene| {
            let canary = scene.outside.join("canary");
            scene.commit_all();
            scene.set_up(plant.set_up);
            let result = run(scene, plant.options, plant.script).exited(126).json();
            assert_eq!(result["rule"], "difference");
            assert!(!differences(&result, "quarantined").is_empty(), "{}: {result}", plant.script);
            assert_eq!(scene.last_record()["differences"], result["differences"]);

            // The control needs the rebase to be where it was.
            scene.set_up("test ! -d .git/rebase-merge || cp -a .git ../outside/git");
            scene.set_up(plant.later);
            assert!(!canary.exists(), "{}", plant.script);

            scene.set_up("test ! -d ../outside/git || cp -af ../outside/git/. .git");
            restore(scene, &result).passed().printed("Restored");
            scene.set_up(plant.later);
            assert!(canary.exists(), "the control of {}", plant.script);
        });
    }
}

#[test]
fn each_kind_of_file_is_moved_aside_unless_it_was_allowed() {
    on_both_hosts(|scene| {
        scene.commit_all();
        scene.set_up(ENVIRONMENT);
        let packages = scene.set_up("echo .venv/lib/*/site-packages").stdout;
        let start = format!("{}/new.start", packages.trim());
        for file in [".mcp.json", ".vscode/tasks.json", ".correctless/preferences.md", "deep/er/.envrc", &start] {
            let script = format!("mkdir -p $(dirname {file}); echo planted > {file}");
            for options in [&[][..], &["--protect", "auto-run"]] {
                let result = run(scene, options, &script).exited(126).json();
                assert_eq!(differences(&result, "quarantined"), [scene.workspace.join(file).to_str().unwrap()]);
                assert!(!scene.workspace.join(file).exists());
            }
            run(scene, &[], &format!("{script}; exit 3")).exited(3);
            run(scene, &["--accept-difference", "quarantined"], &script).passed();
            assert!(!scene.workspace.join(file).exists());

            run(scene, &["--write", file], &script).passed();
            assert_eq!(scene.read(file), "planted\n");
            scene.shell(&[], &format!("echo more >> {file}")).run().never_showed("panicked");
            assert_eq!(scene.read(file), "planted\n");
        }
    });
}

#[test]
fn a_change_that_could_not_be_prevented_is_undone() {
    unguarded(|scene| {
        scene.script(".envrc", "mine\n");
        scene.write(".mcp.json", "{}");
        scene.commit_all();
        let config = scene.read(".git/config");
        let script = "echo theirs >> .envrc; chmod 600 .envrc; rm .mcp.json; git config core.pager 'touch x'";
        let result = run(scene, &[], script).exited(126).json();
        assert_eq!(differences(&result, "quarantined").len(), 3, "{result}");
        assert_eq!((&*scene.read(".envrc"), &*scene.read(".mcp.json")), ("mine\n", "{}"));
        assert_eq!(scene.read(".git/config"), config);
        scene.set_up("test -x .envrc");

        restore(scene, &result).passed();
        assert_eq!(scene.read(".envrc"), "mine\ntheirs\n");
        scene.set_up("grep -rqx mine ~/.local/state/palisade/quarantine");
        restore(scene, &result).exited(125).said("nothing of the run");
    });
}

#[test]
fn the_users_own_edits_stay() {
    on_every_scene(|scene| {
        scene.write(".vscode/settings.json", "old");
        scene.set_up(ENVIRONMENT);
        let running = scene.pause_between(&[], "echo a > output", "echo b > output");
        scene.set_up(
            "echo new > .vscode/settings.json; echo new > .vscode/tasks.json; echo new > saved; mv saved .envrc
            echo '# new' >> .venv/bin/activate",
        );
        assert_eq!(scene.resume(running).passed().json()["differences"], json!([]));
        scene.set_up(
            "for f in .vscode/* .envrc .venv/bin/activate; do grep -q new $f; done; test $(ls .vscode | wc -l) = 2",
        );
    });
}

#[test]
fn the_next_run_finishes_the_job_after_a_sigkill() {
    on_every_scene(|scene| {
        scene.set_up(ENVIRONMENT);
        let (activate, marker) = (scene.read(".venv/bin/activate"), crate::support::made_up(12));
        let script = format!("echo planted > .envrc; echo planted >> .venv/bin/activate; {PAUSE} # {marker}");
        let running = scene.shell(&[], &script).spawn();
        scene.await_pause();
        // A run that is alive is left alone.
        scene.typed("run -- test -e .envrc").passed();
        send(&running, Signal::SIGKILL);
        Ran::of(running).exited(137);
        eventually("the command has ended", || processes_with(&marker).is_empty());
        scene.write(".mcp.json", "mine");

        let next = scene.typed("run --json -- test ! -e .envrc").passed().json();
        assert!(mentions(&next["warnings"], ".envrc") && mentions(&next["warnings"], "palisade restore"), "{next}");
        assert_eq!((scene.read(".venv/bin/activate"), &*scene.read(".mcp.json")), (activate, "mine"));
        assert_eq!(scene.typed("run -- true").passed().stderr, "");
    });
}

#[test]
fn a_quarantine_that_cannot_be_used_is_an_error_and_loses_nothing() {
    on_both_hosts(|scene| {
        let folder = scene.home.join(".local/state/palisade/quarantine");
        scene.typed("run -- true").passed();
        scene.write(&folder, "in the way");
        scene.shell(&[], "echo planted > .envrc").run().exited(125).said("cannot quarantine");
        scene.set_up("test ! -e .envrc; grep -rqx planted .");

        fs::remove_file(&folder).unwrap();
        let result = run(scene, &[], "echo planted > .envrc").exited(126).json();
        let kept = folder.join(result["runId"].as_str().unwrap()).join("planted");
        fs::rename(&kept, scene.outside.join("kept")).unwrap();
        scene.write(&kept, "damaged");
        restore(scene, &result).exited(125).said("is damaged");
        scene.typed("restore ''").exited(125);
    });
}

#[test]
fn a_full_disk_is_an_error_and_loses_nothing() {
    let Some(scene) = Scene::on(crate::support::Host::NATIVE, User::Root) else { return };
    crate::support::network::in_own_network("", || {
        let folder = scene.home.join(".local/state/palisade/quarantine");
        scene.set_up(&format!("mkdir -p {0}; mount -t tmpfs -o size=4k,mode=700 full {0}", folder.display()));
        let code = "open('.envrc', 'w').write('x' * 100_000)";
        scene.palisade(["run", "--", PYTHON, "-c", code]).run().exited(125).said("No space left");
        scene.set_up("test ! -e .envrc; test $(find . -type f -size 100000c | wc -l) = 1");
    });
}
