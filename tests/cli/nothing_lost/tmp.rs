//! `/tmp` outlasts the run, and a path there that the operator types is the host's.

use std::fs;

use super::{TmpName, on_own_mount};
use crate::support::{Scene, on_both_hosts, on_every_scene};

#[test]
fn a_file_comes_back_from_tmp_as_a_file() {
    on_every_scene(|scene| {
        scene.write_secret(".env");
        on_own_mount(scene, || {
            for script in [
                "cp f $b; echo x > f; mv $b f",
                "cat f > $b && mv $b f",
                "cp f $b; python3 -c \"import shutil; shutil.move('$b', 'f')\"",
                "cp f $b; rm f; cp -a $b f; rm $b",
                "mkdir $b; mv f $b; mv $b d; mv d/f .; rmdir d",
            ] {
                let (name, file) = (TmpName::new(), scene.write("f", "the only copy"));
                scene.shell(&[], &format!("set -e; b={name}; {script}")).run().passed();
                assert!(!file.is_symlink() && !name.exists(), "{script}");
                assert_eq!(scene.read("f"), "the only copy");
            }
        });
    });
}

#[test]
fn the_next_run_finds_what_a_run_left_and_no_other_workspace_does() {
    on_every_scene(|scene| {
        let name = TmpName::new();
        let leave =
            format!("set -e; mkdir -p {name}/d; echo one > {name}/d/f; cp /bin/echo {name}.run; chmod 555 {name}");
        let temp = scene.shell(&[], &format!("{leave}; t=$(mktemp); echo two > $t; echo $t")).run().passed().stdout;
        assert!(!name.exists());

        let look = format!("set -e; cat {name}/d/f {}; {name}.run three; echo more >> {name}/d/f", temp.trim());
        assert_eq!(scene.shell(&[], &look).run().passed().stdout, "one\ntwo\nthree\n");
        scene.palisade(["run", "--", "cat", &format!("{name}/d/f")]).run().passed().printed("one\nmore");
        assert!(!name.exists());
        for file in [format!("{name}/d/f"), temp.trim().into()] {
            assert_eq!(scene.shell(&[], &format!("cat {file}")).cwd(&scene.outside).run().failed().stdout, "");
        }
    });
}

#[test]
fn the_two_kinds_of_host_share_one_tmp() {
    let Some(mut scene) = Scene::on(crate::support::Host::NATIVE, crate::support::User::Unprivileged) else { return };
    let name = TmpName::new();
    for _ in 0..2 {
        scene.on_each_host(|scene| drop(scene.shell(&[], &format!("echo a >> {name}")).run().passed()));
    }
    assert_eq!(scene.shell(&[], &format!("cat {name}")).run().passed().stdout, "a\na\na\na\n");
}

#[test]
fn a_typed_path_is_the_hosts() {
    on_every_scene(|scene| {
        let (file, report, tree) = (TmpName::new(), TmpName::new(), TmpName::new());
        scene.write("notes", "mine");
        scene.typed(&format!("run -- mv notes {file}")).passed();
        assert_eq!(scene.read(&file.0), "mine");
        // It is also what the workspace's next run finds.
        scene.shell(&[], &format!("sed -i s/mine/edited/ {file}")).run().passed();
        assert_eq!(scene.read(&file.0), "edited");
        scene.typed(&format!("run -- mv {file} notes")).passed();
        assert!(scene.read("notes") == "edited" && !file.exists());

        scene.write(&file.0, "the host's");
        scene.shell(&[], &format!("cat {file}")).run().failed();
        scene.typed(&format!("run -- sed -i s/host/user/ {file}")).passed();
        assert_eq!(scene.read(&file.0), "the user's");

        let write = "import os, sys; p = sys.argv[1].split('=')[1]; os.makedirs(os.path.dirname(p), exist_ok=True); open(p, 'w').write('report')";
        for path in [report.0.clone(), tree.0.join("new/r.xml"), tree.0.join("second.xml")] {
            scene.python(&[], write).args([format!("--junitxml={}", path.display())]).run().passed();
            assert_eq!(scene.read(path), "report");
        }

        let inside = TmpName::new();
        let own = scene.write(inside.0.file_name().unwrap(), "into a directory");
        scene.palisade(["run", "--", "mv"]).args([own]).args(["/tmp/"]).run().passed();
        assert_eq!(scene.read(&inside.0), "into a directory");
    });
}

#[test]
fn only_the_operators_own_arguments_count_as_typed() {
    on_both_hosts(|scene| {
        let (file, link) = (TmpName::new(), TmpName::new());
        scene.write(&file.0, "canary");
        scene.set_up(&format!("ln -s {} {link}", scene.write(scene.outside.join("f"), "canary").display()));
        scene.write("palisade.toml", format!("commands.look.run = 'cat {file}'\n"));
        scene.typed(&format!("run -- cat {file}")).passed().printed("canary");
        scene.typed("run look").failed().never_showed("canary");
        scene.typed(&format!("run --hide {file} -- cat {file}")).failed().never_showed("canary");
        scene.typed(&format!("run -- cat {link}")).failed().never_showed("canary");
    });
}

#[test]
fn what_the_host_puts_in_a_directory_of_the_runs_stays() {
    on_both_hosts(|scene| {
        let name = TmpName::new();
        let running = scene.pause_between(&[], &format!("mkdir {name}; echo own > {name}/own"), "true");
        scene.write(name.0.join("hosts"), "the host's");
        scene.resume(running).passed();
        assert_eq!(scene.read(name.0.join("hosts")), "the host's");
        scene.shell(&[], &format!("cat {name}/own")).run().passed().printed("own");
        scene.typed("clean --all").passed();
        assert_eq!(scene.read(name.0.join("hosts")), "the host's");
    });
}

#[test]
fn a_directory_of_the_hosts_that_everyone_may_write_is_like_tmp() {
    on_both_hosts(|scene| {
        let name = TmpName::new();
        scene.set_up(&format!("mkdir -m 1777 {name}; echo canary > {name}/hosts"));
        let script =
            format!("mkdir -p {name}; echo own >> {name}/own; cat {name}/own {name}/hosts; rm {name}/hosts; true");
        assert_eq!(scene.shell(&[], &script).run().passed().stdout, "own\n");
        assert_eq!(scene.shell(&[], &script).run().passed().stdout, "own\nown\n");
        assert_eq!(fs::read_dir(&name.0).unwrap().count(), 1);
    });
}

#[test]
fn runs_of_one_workspace_share_tmp_while_they_overlap() {
    on_both_hosts(|scene| {
        let (name, typed) = (TmpName::new(), TmpName::new());
        scene.write("notes", "mine");
        scene.typed(&format!("run -- cp notes {typed}")).passed();
        let running = scene.pause_between(&[], &format!("echo one > {name}"), &format!("cat {name} {typed}"));
        scene.shell(&[], &format!("echo two >> {name}")).run().passed();
        assert_eq!(scene.resume(running).passed().json()["stdout"], "one\ntwo\nmine");
        assert_eq!(scene.read(&typed.0), "mine");
    });
}
