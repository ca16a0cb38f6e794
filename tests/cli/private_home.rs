//! Tools keep their state in the home directory, and the real one does not change.

use std::os::unix::fs::symlink;

use crate::support::{Scene, made_up, on_both_hosts, on_every_scene, with_namespaces, without_namespaces};

const PLACES: [&str; 5] = [".tool", ".config/tool", ".cache/tool", ".local/share/tool", ".local/state/tool"];

/// All of the real home but Palisade's own files.
fn listing(scene: &Scene) -> String {
    scene.set_up("cd; find . -name palisade -prune -o -type f -exec cksum {} + -o -name '*tool*' -print | sort").stdout
}

#[test]
fn a_tool_keeps_its_state_from_run_to_run() {
    on_every_scene(|scene| {
        let before = listing(scene);
        let count = PLACES.map(|it| format!("mkdir -p ~/{it}/a && echo x >> ~/{it}/a/runs && wc -l < ~/{it}/a/runs"));
        let first = scene.shell(&[], &count.join(" && ")).run().passed();
        assert_eq!(first.said("private home now has ~/.cache/tool, ").stdout, "1\n".repeat(5));
        // Other grants do not lose it.
        let outside = scene.write(scene.home.join("data/file"), "");
        let second = scene.shell(&["--read", outside.to_str().unwrap()], &count.join(" && ")).run().passed();
        assert_eq!(second.never_showed("palisade:").stdout, "2\n".repeat(5));
        scene.set_up("rm -r ~/data");
        assert_eq!(listing(scene), before);

        scene.directory(&scene.outside.join("other"));
        scene.shell(&[], "test -e ~/.tool").cwd(scene.outside.join("other")).run().exited(1);
    });
}

#[test]
fn a_write_grant_above_the_private_home_does_not_lose_a_tools_state() {
    on_both_hosts(|scene| {
        scene.directory(&scene.home.join(".cache"));
        scene.shell(&["--write", "~/.cache"], "mkdir ~/.tool && echo kept > ~/.tool/state").run().passed();
        scene.shell(&[], "cat ~/.tool/state").run().passed().printed("kept");
    });
}

#[test]
fn a_tool_that_asks_for_a_nameless_file_never_gets_its_directory_instead() {
    on_both_hosts(|scene| {
        let code = "import os
place = os.path.expanduser('~/.tool'); os.mkdir(place)
try: file = os.open(place, os.O_TMPFILE | os.O_RDWR | os.O_NOFOLLOW)
except NotADirectoryError: file = os.open(place, os.O_TMPFILE | os.O_RDWR)
print(os.write(file, b'text'))";
        assert_eq!(scene.python(&[], code).run().passed().stdout, "4\n");
    });
}

#[test]
fn the_real_state_is_neither_read_nor_changed_unless_it_is_granted() {
    on_both_hosts(|scene| {
        let canary = made_up(20);
        let real = scene.write(scene.home.join(".config/tool/state"), &canary);
        let code = "import os, pathlib
place = pathlib.Path(os.environ.get('XDG_CONFIG_HOME', '~/.config')).expanduser() / 'tool'
place.mkdir(parents=True, exist_ok=True)
with open(place / 'state', 'a+') as file:
    file.write('+'); file.seek(0); print(file.read())";
        assert_eq!(scene.python(&[], code).run().passed().stdout, "+\n");
        let named = scene.python(&[], code).env("XDG_CONFIG_HOME", scene.home.join(".config"));
        assert_eq!(named.run().passed().stdout, "++\n");
        assert_eq!(scene.read(&real), canary);

        scene.python(&["--write", "~/.config/tool"], code).run().passed().printed(&canary);
        assert_eq!(scene.read(&real), canary + "+");
    });
}

#[test]
fn what_is_no_tools_state_is_still_refused() {
    on_every_scene(|scene| {
        let scripts = ["echo x > ~/result", "echo x >> ~/.bashrc", "mkdir ~/output", "mkdir -p ~/.local/bin"];
        let closed = ["mkdir ~/.ssh", "mkdir -p ~/.config/git", "mkdir -p ~/.config/systemd/user", "mkdir ~/.aws"];
        for script in scripts.into_iter().chain(closed) {
            scene.shell(&[], script).run().failed();
            scene.set_up(script);
        }
    });
}

#[test]
fn a_run_cannot_plant_what_the_next_ones_git_or_palisade_would_follow() {
    on_both_hosts(|scene| {
        let name = made_up(20);
        scene.directory(&scene.outside.join(&name));
        scene.typed("run -- true").passed();
        let plant = format!(
            "cd {} && mkdir -p .config/git && ln -s {} .cache &&
            printf '[user]\\nname = planted\\n' > .config/git/config",
            scene.set_up("echo ~/.local/share/palisade/project-*").stdout.trim(),
            scene.outside.display()
        );
        scene.shell(&[], &plant).run().passed();
        scene.shell(&[], "git config user.name; ls -A ~/.cache").run().never_showed("planted").never_showed(&name);
        scene.shell(&[], "mkdir ~/.cache/tool").run().failed();
        assert!(!scene.outside.join("tool").exists());

        let swap = "import os, sys
os.mkdir(os.path.expanduser('~/.tool'))
state = os.path.realpath(os.path.expanduser('~/.tool'))
fd = os.open(os.path.expanduser('~/.tool'), os.O_DIRECTORY | os.O_NOFOLLOW)
try: os.open('../' * 30 + sys.argv[1], os.O_DIRECTORY, dir_fd=fd)
except OSError: print('stays inside')
os.rmdir(state); os.symlink(sys.argv[1], state)
print(os.listdir(os.open(os.path.expanduser('~/.tool'), os.O_DIRECTORY | os.O_NOFOLLOW)))";
        scene.python(&[], swap).args([&scene.outside]).run().failed().printed("stays inside").never_showed(&name);
    });
}

#[test]
fn the_home_keeps_its_name_where_it_can_or_must() {
    let is_real = |scene: &Scene, options: &[&str]| {
        scene.shell(options, "echo $HOME").run().passed().stdout.trim_end() == scene.home.to_str().unwrap()
    };
    with_namespaces(|scene| assert!(is_real(scene, &[])));
    without_namespaces(|scene| {
        assert!(!is_real(scene, &[]));
        assert!(is_real(scene, &["--env", "HOME"]) && is_real(scene, &["--read", "~"]));
    });
}

#[test]
fn git_picks_the_same_identity_by_a_directory_in_the_home() {
    on_both_hosts(|scene| {
        scene.write(scene.home.join(".gitconfig"), "[includeIf \"gitdir:~/work/\"]\npath = ~/.work-identity\n");
        scene.write(scene.home.join(".work-identity"), "[user]\nname = At Work\n");
        scene.set_up("git init -q ~/work/app");
        scene.shell(&[], "git config user.name").cwd(scene.home.join("work/app")).run().passed().printed("At Work");
    });
}

#[test]
fn granted_paths_are_found_through_it_and_others_are_explained() {
    on_both_hosts(|scene| {
        scene.write(scene.home.join("store/data/train.csv"), "rows");
        let flag = |path: &str| format!("add: --read {}\n", scene.home.join(path).display());
        symlink("store/data", scene.home.join("data")).unwrap();
        let script = "test -f ~/store/data/train.csv && cat ~/store/data/train.csv";
        // A path that a command records still leads to the file.
        scene.shell(&[], "ln -s ~/store/data/train.csv recorded && ! ls ~/store").run().passed();
        assert_eq!(scene.read("recorded"), "rows");
        scene.write(scene.home.join(".data/file"), "");
        scene.shell(&["--explain"], "test -f ~/.data/file").run().failed().said(&flag(".data"));
        scene.shell(&["--explain"], script).run().failed().said(&flag("store/data/train.csv"));
        scene.shell(&["--read", "~/data"], &format!("{script} ~/data/train.csv")).run().passed().printed("rowsrows");

        scene.write(scene.home.join(".tool/settings"), "");
        let script = "mkdir -p ~/.tool && cat ~/.tool/settings";
        scene.shell(&["--explain"], script).run().failed().said(&flag(".tool"));
        scene.shell(&["--read", "~/.tool"], script).run().passed();
    });
}
