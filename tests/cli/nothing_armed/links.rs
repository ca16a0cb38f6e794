//! A hard link is no way to another project's files, and no way round a guard.

use crate::support::{
    guards::{reversed, state},
    on_both_hosts, on_every_scene,
};

#[test]
fn a_file_with_a_link_outside_changes_only_in_the_workspace() {
    on_every_scene(|scene| {
        for (change, after) in [
            ("echo new >> linked", "old\nnew\n"),
            ("echo new > linked", "new\n"),
            ("truncate -s 1 linked", "o"),
            ("python3 -c \"import os; os.truncate('linked', 2)\"", "ol"),
            ("python3 -c \"import mmap; f = open('linked', 'r+'); mmap.mmap(f.fileno(), 0)[0:1] = b'X'\"", "Xld\n"),
            ("ln -s linked by-link; echo new > by-link", "new\n"),
            ("ln linked second; echo new > second", "new\n"),
            ("mv linked moved; echo new > moved; mv moved linked", "new\n"),
        ] {
            let fresh =
                "rm -f linked by-link second; echo old > ../outside/store; ln ../outside/store linked; sleep 0.02";
            scene.set_up(fresh);
            scene.shell(&[], change).run().passed();
            assert_eq!((&*scene.read("../outside/store"), &*scene.read("linked")), ("old\n", after), "{change}");
            scene.set_up(&format!("{fresh}; {change}"));
            assert_eq!(scene.read("../outside/store"), after);
        }
    });
}

#[test]
fn its_mode_and_times_change_only_in_the_workspace_too() {
    on_every_scene(|scene| {
        scene.set_up("echo old > ../outside/store; chmod 644 ../outside/store; ln ../outside/store linked; sleep 0.02");
        let outside = || scene.set_up("stat -c '%a %Y' ../outside/store").stdout;
        let before = outside();
        scene
            .shell(&[], "chmod 600 linked && touch -d 2001-01-01 linked && stat -c %a linked")
            .run()
            .passed()
            .printed("600");
        assert_eq!(outside(), before);

        for attempt in [
            "os.fchmod(fd, 0o600)",
            "open(own, 'w')",
            "os.unlink('linked'); os.chmod(own, 0o600)",
            "os.unlink('linked'); open(own, 'w')",
        ] {
            scene.set_up("ln -f ../outside/store linked; sleep 0.02");
            let code = format!("import os; fd = os.open('linked', 0); own = f'/proc/self/fd/{{fd}}'; {attempt}");
            scene.python(&[], &code).run().failed().said("PermissionError");
            assert_eq!((outside(), &*scene.read("../outside/store")), (before.clone(), "old\n"));
        }
    });
}

#[test]
fn links_that_all_lie_in_the_workspace_stay_one_file() {
    on_both_hosts(|scene| {
        scene.set_up("mkdir sub; echo old > one; ln one sub/two; sleep 0.02");
        scene.shell(&[], "echo new > one").run().passed();
        scene.set_up("test one -ef sub/two; grep -qx new sub/two");
    });
}

#[test]
fn a_guarded_files_other_links_are_guarded() {
    on_every_scene(|scene| {
        scene.commit_all();
        let secret = scene.write_secret(".env");
        scene.script(".git/hooks/pre-commit", "mine\n");
        scene.set_up("mkdir -p target/deep; ln .env target/deep/notes; ln .git/hooks/pre-commit script");
        let script = "rev target/deep/notes; echo theirs >> script; true";
        let result = scene.shell(&["--json"], script).run().passed().never_showed(&reversed(&secret)).json();
        assert_eq!((&*scene.read(".git/hooks/pre-commit"), state(&result, "hidden-files")), ("mine\n", "enforced"));

        scene.set_up("ln .env ../outside/elsewhere");
        assert_eq!(state(&scene.typed("run --json -- true").passed().json(), "hidden-files"), "partial");
        scene.set_up(script).printed(&reversed(&secret));
        assert_eq!(scene.read(".git/hooks/pre-commit"), "mine\ntheirs\n");
    });
}
