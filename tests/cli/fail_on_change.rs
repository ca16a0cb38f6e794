//! `--fail-on-change` blocks a run that changed what git tracks, or what is named in `changed`.

use crate::support::{Scene, on_both_hosts};

const FLAG: [&str; 2] = ["--json", "--fail-on-change"];

fn project(scene: &Scene) {
    scene.write(".gitignore", "out\n");
    scene.write("src/a.txt", "one\n");
    scene.write("large", vec![b'x'; 200_000]);
    scene.set_up("ln -s out link");
    scene.commit_all();
}

#[track_caller]
fn is_blocked(scene: &Scene, options: &[&str], script: &str, cause: &str) {
    let result = scene.shell(options, script).run().exited(126).json();
    assert_eq!((result["status"].as_str(), result["rule"].as_str()), (Some("blocked"), Some("fail-on-change")));
    assert!(result["blockedReason"].as_str().unwrap().contains(cause), "{result}");
    assert_eq!(scene.last_record()["status"], "blocked");
}

#[test]
fn each_kind_of_change_blocks() {
    on_both_hosts(|scene| {
        project(scene);
        for (script, file) in [
            ("echo two > src/a.txt", "src/a.txt"),
            ("cp -p src/a.txt out; echo two > src/a.txt; touch -r out src/a.txt", "src/a.txt"),
            ("rm src/a.txt", "src/a.txt"),
            ("chmod +x src/a.txt", "src/a.txt"),
            ("mv src moved; ln -s moved src", "src"),
            ("ln -sfn elsewhere link", "link"),
            ("echo >> large", "large"),
            ("touch palisade.toml", "palisade.toml"),
        ] {
            scene.shell(&[], script).run().passed();
            scene.set_up("git clean -fdxq; git reset -q --hard");
            is_blocked(scene, &FLAG, script, file);
            scene.set_up("git clean -fdxq; git reset -q --hard");
        }
        is_blocked(scene, &FLAG, "rm large; false", "large");
    });
}

#[test]
fn output_and_what_was_dirty_before_do_not() {
    on_both_hosts(|scene| {
        project(scene);
        scene.write("src/a.txt", "dirty\n");
        scene.shell(&FLAG, "true").run().passed();
        scene.shell(&FLAG, "echo dirty > src/a.txt; cp large out; mv out large; touch out untracked").run().passed();
        scene.shell(&FLAG, "exit 3").run().exited(3);
        is_blocked(scene, &FLAG, "echo one > src/a.txt", "src/a.txt");
    });
}

#[test]
fn the_index_that_the_run_leaves_is_not_believed() {
    on_both_hosts(|scene| {
        project(scene);
        let options = [&FLAG[..], &["--capability", "git.mutate"]].concat();
        is_blocked(scene, &options, "echo two > src/a.txt; git commit -qam two", "src/a.txt");
        is_blocked(scene, &options, "git rm -q --cached large", "large");
        is_blocked(scene, &options, "echo three > src/a.txt; echo damaged > .git/index", "src/a.txt");
    });
}

#[test]
fn a_submodules_files_count() {
    on_both_hosts(|scene| {
        scene.write(scene.outside.join("file"), "one");
        project(scene);
        scene.set_up("(cd ../outside; git init -q; git add .; git commit -qm one)");
        scene.set_up("git -c protocol.file.allow=always submodule -q add ../outside sub");
        scene.shell(&FLAG, "touch sub/untracked").run().passed();
        is_blocked(scene, &FLAG, "echo two > sub/file", "sub/file");
    });
}

#[test]
fn what_cannot_be_determined_is_said() {
    on_both_hosts(|scene| {
        scene.shell(&["--fail-on-change"], "true").run().passed().said("no git checkout");
        scene.set_up("git init -q");
        scene.shell(&FLAG, "true").run().passed();
        project(scene);
        scene.set_up("rm .git/index");
        is_blocked(scene, &FLAG, "true", "missing or damaged");
    });
}

#[test]
fn the_config_key_needs_no_trust_and_a_timeout_keeps_its_status() {
    on_both_hosts(|scene| {
        scene.write("palisade.toml", "sandbox.fail-on-change = true\n");
        project(scene);
        is_blocked(scene, &["--json"], "rm large", "large");
        scene.shell(&["--timeout", "1s"], "rm src/a.txt; sleep 60").run().exited(124);
    });
}
