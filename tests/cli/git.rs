//! Git sees the same repository inside as outside.

use nix::sys::signal::Signal;

use crate::support::{Ran, Scene, eventually, made_up, on_every_scene, send};

const LOOK: &str = "git status --porcelain -uall && git diff && git log --oneline && git describe --always --dirty";

#[track_caller]
fn looks_the_same(scene: &Scene, directory: &str, expected: &str) {
    let inside = scene.shell(&[], LOOK).cwd(directory).run().passed().printed(expected);
    let outside = scene.program(["sh", "-c", LOOK]).cwd(directory).run().passed();
    assert_eq!(inside.stdout, outside.stdout);
    assert!(inside.stderr.lines().all(|line| line.starts_with("palisade: warning:")), "{inside:?}");
}

#[test]
fn status_and_diff_work_in_a_subdirectory_a_linked_worktree_and_a_submodule() {
    on_every_scene(|scene| {
        scene.write("src/file", "old\n");
        scene.commit_all();
        scene.write(scene.home.join(".config/git/ignore"), "*.swp\n");
        scene.write(scene.home.join("dotfiles/git"), "[core]\nexcludesFile = ~/dotfiles/ignore\nabbrev = 20\n");
        scene.write(scene.home.join("dotfiles/ignore"), "*.swp\n");
        scene.set_up(
            "git config --global include.path '~/dotfiles/git'
            git clone -q . ../outside/library
            git -c protocol.file.allow=always submodule -q add \"$PWD/../outside/library\" library
            git commit -qm library
            git worktree add -q ../outside/linked
            git -C ../outside/linked -c protocol.file.allow=always submodule -q update --init
            for tree in . library ../outside/linked ../outside/linked/library; do
                echo new > $tree/src/file; touch $tree/untracked $tree/file.swp
            done",
        );
        for directory in [".", "src", "library", "../outside/linked/src", "../outside/linked/library"] {
            looks_the_same(scene, directory, "+new");
        }
    });
}

#[test]
fn a_git_file_that_points_elsewhere_grants_nothing() {
    on_every_scene(|scene| {
        let secret = made_up(24);
        scene.set_up("git init -q ../outside/other");
        for target in [scene.outside.join("other/.git"), scene.outside.join("other")] {
            let canary = scene.write(target.join("description"), &secret);
            scene.write(".git", format!("gitdir: {}\n", target.display()));
            scene.shell(&[], "cat $0").args([&canary]).run().failed().never_showed(&secret);
            scene.program(["cat"]).args([&canary]).run().printed(&secret);
        }
    });
}

#[test]
fn a_run_leaves_no_trace_in_the_workspace_even_when_killed() {
    on_every_scene(|scene| {
        scene.write(".gitignore", "/inside*\n");
        scene.write("palisade.toml", "version = 1\n");
        scene.write("app/.env.example", "PORT=1\n");
        scene.commit_all();
        scene.write("app/.env", "PORT=2\n");
        scene.write("notes", "");
        let look = "git status --porcelain -uall && find . -path ./.git -prune -o ! -name 'inside*' -print | sort";
        let before = scene.set_up(look).stdout;
        assert!(before.contains("?? app/.env\n"));

        let running = scene.shell(&[], &format!("({look}) > inside.new; mv inside.new inside; sleep 200")).spawn();
        eventually("the command has looked", || scene.workspace.join("inside").exists());
        assert_eq!(scene.set_up(look).stdout, before);
        send(&running, Signal::SIGKILL);
        Ran::of(running).exited(137);
        assert_eq!(scene.read("inside"), before);
        assert_eq!(scene.set_up(look).stdout, before);
    });
}

#[test]
fn git_works_in_a_workspace_below_the_top_of_its_checkout() {
    on_every_scene(|scene| {
        scene.write("sibling", "private");
        scene.write("package/palisade.toml", "version = 1\n");
        scene.write("package/file", "one\n");
        scene.commit_all();
        scene.write("package/file", "two\n");
        scene
            .shell(&[], "git diff && cat ../sibling && ! touch ../sibling")
            .cwd("package")
            .run()
            .passed()
            .printed("+two");
    });
}
