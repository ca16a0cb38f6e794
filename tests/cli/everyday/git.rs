//! Git's layouts and extensions.

use super::as_outside;
use crate::support::network::{in_own_network, name_the_user};
use crate::support::{Scene, installed, made_up, on_both_hosts, on_every_scene};

const READ: &str =
    "git status -s; git diff; git log --format=%s --stat; git describe --always --dirty; git archive HEAD | tar xO";

#[test]
fn a_repository_with_lfs_can_be_read() {
    if !installed("git-lfs") {
        return;
    }
    on_every_scene(|scene| {
        scene.commit_all();
        scene.set_up(
            "git lfs install; git lfs track '*.bin'; echo a > a.bin; echo b > b.bin; git add -A; git commit -m lfs",
        );
        scene.set_up("touch -d tomorrow a.bin; echo changed > b.bin");
        let objects = || scene.set_up("find .git/lfs/objects -type f").stdout;
        let before = objects();
        scene.shell(&[], READ).run().passed();
        assert_eq!(objects(), before);
        as_outside(scene, ".", &format!("{READ}; git lfs ls-files"));
    });
}

#[test]
fn borrowed_objects_and_a_separate_git_directory_can_be_read() {
    on_both_hosts(|scene| {
        scene.write("file", "text\n");
        scene.commit_all();
        scene.set_up(
            "cd ../outside; git clone -q --shared ../project shared; git clone -q --shared shared twice
            git clone -q --separate-git-dir \"$PWD/apart.git\" ../project apart; git init -q --separate-git-dir empty.git empty",
        );
        for checkout in ["shared", "twice", "apart"] {
            as_outside(scene, &format!("../outside/{checkout}"), READ);
        }
        as_outside(scene, "../outside/empty", "git status -s");
        scene.typed(&format!("run -C ../outside/shared -- cat {}/file", scene.workspace.display())).failed();
    });
}

fn private_repository(scene: &Scene) -> String {
    let secret = made_up(20);
    scene.write(scene.outside.join("private/file"), &secret);
    scene.set_up(
        "cd ../outside/private; git init -q --separate-git-dir ../private.git; git add -A; git commit -qm private",
    );
    secret
}

#[test]
fn a_command_cannot_leave_a_pointer_that_opens_another_repository() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let (secret, git_dir) = (private_repository(scene), scene.outside.join("private.git").display().to_string());
        let dump = "git cat-file --batch-all-objects --batch";
        let borrow = format!("echo {git_dir}/objects > .git/objects/info/alternates");
        scene.shell(&["--capability", "git.mutate"], &borrow).run().exited(126).said("quarantined");
        scene.shell(&[], &format!("git init -q inner; cd inner; {borrow}")).run().exited(126).said("quarantined");
        scene.shell(&[], &format!("mkdir forged; cd forged; echo > file; echo gitdir: {git_dir} > .git")).run();
        for directory in [".", "inner", "forged"] {
            scene.shell(&[], dump).cwd(directory).run().never_showed(&secret);
        }
        scene.program(["sh", "-c", dump]).cwd("forged").run().printed(&secret);
        scene.shell(&[], "git clone -q --shared . copy").run().passed();
    });
}

#[test]
fn git_may_set_what_is_set_already() {
    on_every_scene(|scene| {
        scene.commit_all();
        private_repository(scene);
        scene.set_up(
            "git -c protocol.file.allow=always submodule -q add \"$PWD/../outside/private\" lib; git commit -qm lib",
        );
        scene.set_up("git config core.hooksPath .husky/_");
        as_outside(
            scene,
            ".",
            "git submodule update --init --recursive; git submodule status; git config core.hooksPath .husky/_",
        );
        let before = scene.read(".git/config");
        scene.shell(&[], "git config core.hooksPath planted").run().failed().said("git.mutate");
        assert_eq!(scene.read(".git/config"), before);
    });
}

#[test]
fn a_clone_that_a_build_has_fetched_can_be_removed_and_not_armed() {
    on_both_hosts(|scene| {
        scene.write(".gitignore", "build\nmine\n");
        scene.write(".github/workflows/ci.yml", "on: push\n");
        scene.commit_all();
        scene.set_up("git clone -q . build/deps/one; git clone -q . mine");
        scene.shell(&[], "echo true > build/deps/one/.git/hooks/post-checkout").run().exited(126).said("quarantined");
        assert_eq!(scene.typed("run -- rm -rf build").passed().stderr, "");
        scene.typed("run -- rm -rf mine").failed();
        assert!(!scene.workspace.join("build").exists() && scene.workspace.join("mine/.git/HEAD").exists());
    });
}

#[test]
fn a_tests_own_repository_needs_no_signature_and_the_projects_still_does() {
    in_own_network("", || {
        name_the_user();
        on_both_hosts(|scene| {
            scene.commit_all();
            scene.set_up(
            "mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/key; git config --global gpg.format ssh
            git config --global user.signingKey ~/.ssh/key; git config --global commit.gpgSign true; git config --global tag.gpgSign true",
        );
            as_outside(
                scene,
                ".",
                "cd $(mktemp -d); git init -q; git commit -q --allow-empty -m a; git tag -m a v1; git tag; find \"$PWD\" -delete",
            );
            scene.shell(&["--capability", "git.mutate"], "git commit --allow-empty -m unsigned").run().exited(128);
            scene.set_up("git commit --allow-empty -m signed");
        });
    });
}
