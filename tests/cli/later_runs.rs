//! Nothing that one run does shows a secret to a later one, or widens its grants.

use nix::sys::signal::Signal;

use crate::support::{
    Ran, Scene, guarded_and_not, guards::reversed, made_up, on_both_hosts, on_every_scene, send, unguarded,
    with_namespaces,
};

/// Makes git list `.env` as tracked, without reading it.
const TRACK: &str = "git update-index --add --cacheinfo 100644,$(git hash-object -w --stdin < /dev/null),.env";

fn track_in_api() -> String {
    format!("(cd api && git init -q && {TRACK})")
}

#[track_caller]
fn is_tracked(scene: &Scene, directory: &str) {
    scene.set_up(&format!("git -C {directory} ls-files --error-unmatch .env"));
}

#[test]
fn a_new_repository_around_an_env_file_does_not_show_it() {
    on_every_scene(|scene| {
        scene.commit_all();
        let secret = scene.write_secret("api/.env");
        scene.shell(&[], &track_in_api()).run().passed();
        is_tracked(scene, "api");
        scene.keeps_secret(&[], ".", "api/.env", &secret);
        scene.keeps_secret(&[], "api", ".env", &secret);
        scene.keeps_secret(&["--profile", "read-only", "--require", "hidden-files"], ".", "api/.env", &secret);
        scene.shell(&["--unhide", "api/.env"], "rev api/.env").run().passed().printed(&reversed(&secret));
    });
}

#[test]
fn a_new_repository_at_the_root_does_not_show_it() {
    on_every_scene(|scene| {
        let secret = scene.write_secret(".env");
        scene.shell(&[], &format!("git init -q && {TRACK}")).run().passed();
        is_tracked(scene, ".");
        for _ in 0..2 {
            scene.keeps_secret(&[], ".", ".env", &secret);
        }
    });
}

#[test]
fn an_entry_made_under_git_mutate_does_not_show_it() {
    on_every_scene(|scene| {
        scene.commit_all();
        let secret = scene.write_secret(".env");
        scene.shell(&["--capability", "git.mutate"], &format!("{TRACK} && git commit -qm more")).run().passed();
        is_tracked(scene, ".");
        scene.keeps_secret(&[], ".", ".env", &secret);
    });
}

#[test]
fn committing_it_where_it_cannot_be_hidden_does_not_end_the_masking() {
    unguarded(|scene| {
        scene.commit_all();
        let secret = scene.write_secret(".env");
        for step in ["git add -f .env", "git commit -qm more"] {
            scene.shell(&[], step).run().passed();
            is_tracked(scene, ".");
            scene.keeps_secret(&[], ".", ".env", &secret);
        }
    });
}

#[test]
fn it_stays_hidden_if_palisade_was_killed_before_it_could_look() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let secret = scene.write_secret("api/.env");
        let running = scene.pause_between(&[], &track_in_api(), "true");
        send(&running, Signal::SIGKILL);
        Ran::of(running).exited(137);
        is_tracked(scene, "api");
        scene.keeps_secret(&[], ".", "api/.env", &secret);
    });
}

#[test]
fn it_stays_hidden_from_a_run_that_starts_during_the_first() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let secret = scene.write_secret("api/.env");
        let running = scene.pause_between(&[], &track_in_api(), "true");
        is_tracked(scene, "api");
        scene.keeps_secret(&[], ".", "api/.env", &secret);
        scene.resume(running).passed();
        scene.keeps_secret(&[], ".", "api/.env", &secret);
    });
}

#[test]
fn an_entry_planted_before_the_file_exists_does_not_show_it() {
    on_both_hosts(|scene| {
        scene.write("api/code", "");
        scene.commit_all();
        scene.shell(&["--capability", "git.mutate"], &format!("{TRACK} && {}", track_in_api())).run().passed();
        for (directory, file) in [(".", ".env"), ("api", "api/.env")] {
            let secret = scene.write_secret(file);
            is_tracked(scene, directory);
            scene.keeps_secret(&[], ".", file, &secret);
        }
    });
}

#[test]
fn removing_an_env_link_does_not_show_its_target() {
    guarded_and_not(|scene| {
        scene.commit_all();
        let secret = scene.write_secret("config/values");
        scene.set_up("ln -s config/values .env");
        scene.keeps_secret(&[], ".", "config/values", &secret);
        let result = scene.shell(&["--json"], "rm .env; true").run().passed().json();
        if scene.host.guards_writable_trees() {
            scene.keeps_secret(&[], ".", "config/values", &secret);
        } else {
            scene.named(&result, ".env");
        }
    });
}

#[test]
fn an_example_that_the_user_tracks_stays_readable() {
    on_every_scene(|scene| {
        let shows = |file: &str, text: &str| scene.shell(&[], "cat $0").args([file]).run().passed().printed(text);
        scene.write(".env.example", "PORT=1\n");
        scene.commit_all();
        shows(".env.example", "PORT=1");
        scene.set_up(
            "git clone -q . ../outside/library && git clone -q . nested
            git -c protocol.file.allow=always submodule -q add \"$PWD/../outside/library\" library",
        );
        for file in [".env.example", "library/.env.example", "nested/.env.example"] {
            shows(file, "PORT=1");
            scene.write(file, "PORT=2\n");
            shows(file, "PORT=2");
        }
    });
}

#[test]
fn an_example_that_the_user_adds_between_two_runs_becomes_readable() {
    on_every_scene(|scene| {
        scene.commit_all();
        let example = reversed(&scene.write_secret("api/.env.example"));
        let look = || scene.shell(&["--profile", "read-only"], "rev api/.env.example").run();
        look().never_showed(&example);
        scene.set_up("git add api/.env.example");
        look().passed().printed(&example);
    });
}

#[test]
fn where_it_cannot_be_hidden_a_change_to_the_file_is_named() {
    unguarded(|scene| {
        scene.commit_all();
        for file in ["api/.env", "api/key.pem"] {
            for change in ["rm $0", "mv $0 plain", "echo A=1 >> $0", "mkdir -p target && mv api target/$$"] {
                scene.write_secret(file);
                let run = |script| scene.shell(&["--json", "--hide", "*.pem"], script).args([file]).run().passed();
                assert_eq!(run("cat $0").json()["changed"], serde_json::json!([]));
                scene.named(&run(change).json(), file);
            }
        }
    });
}

#[test]
fn a_marker_file_does_not_show_a_token_in_cargos_config() {
    on_every_scene(|scene| {
        let (secret, config) = (made_up(24), scene.home.join(".cargo/config.toml"));
        scene.write(&config, format!("[registry]\ntoken = \"{secret}\"\n"));
        scene.program(["rev"]).args([&config]).run().passed().printed(&reversed(&secret));
        let look = || scene.palisade(["run", "--", "rev"]).args([&config]).run();
        look().never_showed(&reversed(&secret));
        scene.shell(&[], "touch Cargo.toml").run().passed();
        look().never_showed(&reversed(&secret));
        scene.write(&config, "[build]\njobs = 1\n");
        look().passed().printed(&reversed("jobs = 1"));
    });
}

#[test]
fn a_granted_path_that_became_a_link_to_a_guarded_one_is_an_error() {
    on_every_scene(|scene| {
        scene.commit_all();
        let secret = scene.write_secret(".env");
        for (flag, path, targets) in
            [("--write", "out", &[".git", ".git/hooks", ".env"][..]), ("--read", "data", &[".env"])]
        {
            scene.set_up(&format!("mkdir {path}"));
            scene.shell(&[flag, path], "true").run().passed();
            for &target in targets {
                scene.shell(&[], "rmdir $0 || unlink $0; ln -s $1 $0").args([path, target]).run().passed();
                let ran = scene.shell(&[flag, path], "touch ran; rev .env").run();
                ran.never_showed(&reversed(&secret)).exited(125).said("through a link");
                assert!(!scene.workspace.join("ran").exists());
            }
        }
    });
}

#[test]
fn a_planted_link_neither_opens_a_read_only_workspace_nor_leads_out_of_another_write_grant() {
    on_both_hosts(|scene| {
        let secret = scene.write_secret(scene.home.join("private/notes"));
        scene.set_up("mkdir out ../outside/data");
        let (narrow, wide) =
            (["--profile", "read-only", "--write", "out"], ["--write", "../outside", "--read", "../outside/data"]);
        scene.shell(&narrow, "touch out/new && rm out/new && ! touch new").run().passed();
        scene
            .shell(&wide, "rmdir out && ln -s . out && rmdir ../outside/data && ln -s ~/private ../outside/data")
            .run()
            .passed();
        scene.set_up("cat ../outside/data/notes").printed(&secret);
        scene.shell(&narrow, "touch new").run().exited(125).said("through a link");
        scene.shell(&wide, "cat ../outside/data/notes").run().exited(125).said("through a link");
    });
}

#[test]
fn a_config_cannot_reopen_what_someone_else_hides_or_git_runs() {
    with_namespaces(|scene| {
        let secret = reversed(&scene.write_secret("private/notes"));
        scene.write("hooks/pre-commit", "");
        scene.write("palisade.toml", "[sandbox]\nread = 'private/notes'\nwrite = 'hooks/pre-commit'\n");
        scene.commit_all();
        scene.set_up("git config core.hooksPath hooks");
        scene.shell(&["--hide", "private/"], "rev private/notes").run().failed().never_showed(&secret);
        scene.shell(&["--hide", "private/", "--read", "private/notes"], "rev private/notes").run().printed(&secret);
        scene.shell(&[], "echo > hooks/pre-commit").run().failed();
        scene.shell(&["--write", "hooks"], "echo > hooks/pre-commit").run().passed();
    });
}

#[test]
fn a_hold_of_the_first_version_keeps_its_file_hidden_until_it_is_removed() {
    with_namespaces(|scene| {
        let secret = scene.write_secret(".env");
        scene.commit_all();
        let content = format!("palisade hold 1\0{}/.env\0", scene.workspace.display());
        let hold = scene.write(scene.home.join(".local/state/palisade/holds/kept"), content);
        scene.keeps_secret(&[], ".", ".env", &secret);
        std::fs::remove_file(hold).unwrap();
        scene.shell(&[], "rev .env").run().passed().printed(&reversed(&secret));
    });
}
