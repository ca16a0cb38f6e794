//! What Palisade keeps does not grow without bound, and the cache is safe to delete.

use std::{fs, path::Path};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::TmpName;
use crate::support::{Ran, Scene, eventually, on_both_hosts, processes_with, send};

/// Leaves something in each place, and prints the paths of those that the host can see.
const LEAVE: &str = "set -e; mkdir -p ~/.tool; echo kept | tee ~/.tool/f $XDG_CACHE_HOME/f $TMPDIR/f > /dev/null
    realpath ~/.tool/f $XDG_CACHE_HOME/f $TMPDIR/f";

/// Returns a way to tell which of the private home, the cache and the temp directory still have their file.
fn leave_things(scene: &Scene, workspace: &str) -> impl Fn() -> Vec<bool> + use<> {
    scene.directory(&scene.workspace.join(workspace));
    let paths = scene.shell(&[], LEAVE).cwd(workspace).run().passed().stdout;
    move || paths.lines().map(|path| Path::new(path).exists()).collect()
}

fn backdate(scene: &Scene, days: u32) {
    scene.set_up(&format!("cd ~/.local/state/palisade; touch -d '{days} days ago' swept workspaces/*"));
}

#[test]
fn clean_frees_the_workspaces_that_are_gone_or_all() {
    on_both_hosts(|scene| {
        let (gone, there) = (leave_things(scene, "gone"), leave_things(scene, "there"));
        fs::remove_dir(scene.workspace.join("gone")).unwrap();
        scene.typed("clean --dry-run").passed().printed("to free").printed("project/gone").printed("kept");
        assert_eq!(gone(), [true; 3]);
        scene.typed("clean").passed().printed("freed");
        assert_eq!((gone(), there()), (vec![false; 3], vec![true; 3]));

        let running = scene.pause_between(&[], LEAVE, "cat ~/.tool/f $XDG_CACHE_HOME/f $TMPDIR/f");
        scene.typed("clean --all").passed();
        scene.resume(running).passed();
        assert_eq!(there(), [false; 3]);
    });
}

#[test]
fn what_is_long_unused_is_freed_by_any_run_but_never_a_private_home() {
    on_both_hosts(|scene| {
        let (old, name) = (leave_things(scene, "old"), TmpName::new());
        scene.shell(&[], &format!("touch {name}")).cwd("old").run().passed();
        for (days, kept) in [(9, [true, true, true]), (11, [true, true, false]), (31, [true, false, false])] {
            backdate(scene, days);
            scene.typed("run -- true").passed();
            assert_eq!(old(), kept, "{days} days");
        }
        scene.shell(&[], &format!("test ! -e {name}")).cwd("old").run().passed();
    });
}

#[test]
fn the_cache_is_safe_to_delete() {
    on_both_hosts(|scene| {
        let project = scene.home.join("project");
        scene.directory(&project);
        let make = "mkdir ~/.tool; echo only copy > ~/.tool/f; printf '#!%s\\n' ~/project/sh > tool; cp /bin/echo sh; chmod +x tool";
        scene.shell(&[], make).cwd(&project).run().passed();
        fs::remove_dir_all(scene.home.join(".cache")).unwrap();
        scene.shell(&[], "cat ~/.tool/f").cwd(&project).run().passed().printed("only copy");
        scene.program([project.join("tool")]).run().passed();
    });
}

#[test]
fn a_private_home_of_version_1_moves_out_of_the_cache() {
    for is_another_mount in [false, true] {
        on_both_hosts(|scene| {
            let cache = scene.shell(&[], "echo $XDG_CACHE_HOME").run().passed().stdout.trim().to_owned();
            scene.set_up("rm -r ~/.local");
            scene.write(format!("{cache}/home/.tool/f"), "only copy");
            scene.set_up(&format!("cd {cache}/home; mkdir -p .config/other; ln -s ../../.tool/f .config/other/link"));
            let mut has_moved = false;
            crate::support::network::in_own_network("", || {
                if is_another_mount {
                    assert!(
                        std::process::Command::new("mount")
                            .args(["--bind", &cache, &cache])
                            .status()
                            .unwrap()
                            .success()
                    );
                }
                scene.shell(&[], &format!("cmp ~/.config/other/link {cache}/home/.tool/f")).run().passed();
                has_moved = true;
            });
            if has_moved {
                fs::remove_dir_all(scene.home.join(".cache")).unwrap();
                scene.shell(&[], "cat ~/.tool/f").run().passed().printed("only copy");
            }
        });
    }
}

#[test]
fn a_later_run_sweeps_up_after_one_that_was_killed_whole() {
    on_both_hosts(|scene| {
        scene.commit_all();
        scene.write_secret(".env");
        let name = TmpName::new();
        let shared = name.to_string().replace("/tmp", "/dev/shm");
        let running = scene.pause_between(&[], &format!("echo kept > {name}; touch {shared}"), "true");
        let marker = fs::read_dir(scene.home.join(".local/state/palisade/running")).unwrap().next().unwrap().unwrap();
        let temp = fs::read_link(marker.path()).unwrap();

        // Palisade is stopped first, so that it cannot tidy up for the others.
        send(&running, Signal::SIGSTOP);
        let ours = processes_with(&name.to_string());
        for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
            for id in &ours {
                let _ = kill(Pid::from_raw(*id), signal);
            }
        }
        Ran::of(running).exited(137);
        eventually("all are dead", || processes_with(&name.to_string()).is_empty());
        let look = format!(
            "ls -A /tmp /dev/shm . .git | grep -e {} -e {} || true",
            temp.file_name().unwrap().display(),
            name.0.file_name().unwrap().display()
        );
        assert_ne!(scene.set_up(&look).stdout, "");

        scene.shell(&[], "true").cwd(&scene.outside).run().passed();
        assert_eq!(scene.set_up(&look).stdout, "");
        scene.shell(&[], &format!("cat {name}")).run().passed().printed("kept");
    });
}
