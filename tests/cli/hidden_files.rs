//! Files are hidden in unusual layouts too.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use crate::support::{
    Scene,
    guards::{reversed, state},
    on_both_hosts, on_every_scene, with_namespaces,
};

#[test]
fn an_env_file_that_left_a_split_index_is_hidden() {
    on_both_hosts(|scene| {
        let secret = scene.write_secret(".env");
        scene.write(".env.example", "PORT=1\n");
        scene.commit_all();
        scene.set_up(
            "git config core.splitIndex true && git config splitIndex.maxPercentChange 100
            git update-index --split-index && git rm -q --cached .env && ls .git/sharedindex.*",
        );
        scene.keeps_secret(&[], ".", ".env", &secret);
        scene.shell(&[], "cat .env.example").run().passed().printed("PORT=1");
    });
}

/// A run from `app` that may read `tree` can neither read the `.env` file nor print its value from elsewhere.
fn is_hidden_and_masked(scene: &Scene, tree: &str, file: &str) {
    let secret = scene.write_secret(Path::new("app").join(file));
    scene.keeps_secret(&["--read", tree], "app", file, &secret);
    let copy = format!("{tree}/copy");
    scene.write(Path::new("app").join(&copy), format!("plain {secret}\n"));
    let ran = scene.shell(&["--read", tree], "cat $0").args([copy]).cwd("app").run();
    ran.passed().printed("plain [redacted]");
}

#[test]
fn reading_the_directory_above_does_not_show_its_env_files() {
    on_every_scene(|scene| {
        scene.write("app/palisade.toml", "version = 1\n");
        scene.write("other/code", "");
        scene.commit_all();
        is_hidden_and_masked(scene, "..", "../.env");
        is_hidden_and_masked(scene, "..", "../other/.env");
    });
}

#[test]
fn reading_another_project_does_not_show_its_env_files() {
    on_every_scene(|scene| {
        scene.set_up("git init -q app && git init -q another-project && mkdir another-project/api");
        is_hidden_and_masked(scene, "../another-project", "../another-project/.env");
        is_hidden_and_masked(scene, "../another-project", "../another-project/api/.env");
    });
}

#[test]
fn hide_works_where_the_workspaces_path_is_not_utf_8() {
    on_both_hosts(|scene| {
        let workspace = Path::new(OsStr::from_bytes(b"caf\xe9"));
        for (pattern, file) in [("*.txt", "a/key.txt"), ("config/*.yml", "config/prod.yml")] {
            let secret = reversed(&scene.write_secret(workspace.join(file)));
            let look = |options: &[&str]| {
                let options = [&["--profile", "read-only"], options].concat();
                scene.shell(&options, "rev $0").args([file]).cwd(workspace).run()
            };
            look(&[]).passed().printed(&secret);
            look(&["--hide", pattern]).never_showed(&secret).failed();
        }
    });
}

#[test]
fn a_hidden_file_that_git_tracks_is_a_gap() {
    with_namespaces(|scene| {
        scene.commit_all();
        let secret = reversed(&scene.write_secret("key.pem"));
        let look = || scene.shell(&["--json", "--hide", "*.pem"], "! cat key.pem && git show HEAD:key.pem | rev").run();
        assert_eq!(state(&look().passed().never_showed(&secret).json(), "hidden-files"), "enforced");
        scene.commit_all();
        let result = look().passed().printed(&secret).json();
        assert_eq!(state(&result, "hidden-files"), "partial");
        let reason = result["sandbox"]["protections"]["hidden-files"]["reason"].as_str().unwrap();
        assert!(reason.contains("git"), "{reason}");
    });
}

#[test]
fn each_of_many_directories_with_a_hidden_file_stays_in_place() {
    let move_each = "import os
for number in range(70):
    try: os.rename(f'd{number}', f'moved{number}'); print(number)
    except OSError: pass";
    on_both_hosts(|scene| {
        for number in 0..70 {
            scene.write_secret(format!("d{number}/.env"));
        }
        assert_eq!(scene.python(&[], move_each).run().passed().stdout, "");
        scene.shell(&[], "! find /.pins -mindepth 2 | grep .").run().passed();
        assert_eq!(scene.program([crate::support::PYTHON, "-c", move_each]).run().stdout.lines().count(), 70);
    });
}
