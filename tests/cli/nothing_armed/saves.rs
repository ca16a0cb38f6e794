//! A guard lasts while an editor saves its file.

use std::{process::Child, thread::sleep, time::Duration};

use serde_json::json;

use super::differences;
use crate::support::{
    Scene,
    guards::{reversed, state},
    made_up, on_every_scene, with_namespaces, without_namespaces,
};

/// The command does `then` once it is resumed.
fn paused(scene: &Scene, then: &str) -> Child {
    scene.write("palisade.toml", "version = 1\n");
    scene.write("sub/code", "");
    scene.commit_all();
    scene.write(".env", format!("PORT=1\nAPI_TOKEN={}\n", made_up(24)));
    let running = scene.pause_between(&[], "grep =palisade .env", then);
    settle();
    running
}

/// Nothing outside the run shows that Palisade has seen a save.
fn settle() {
    sleep(Duration::from_millis(700));
}

#[test]
fn a_saved_env_file_shows_its_new_settings_and_no_secret() {
    for save in [
        "cat ../outside/new > saved; mv saved .env",
        "cat ../outside/new > .env",
        "mv .env .env~; cp ../outside/new .env",
    ] {
        on_every_scene(|scene| {
            let (running, secret) = (paused(scene, "cat .env; rev .env .env~; true"), made_up(24));
            scene.write("../outside/new", format!("PORT=2222\nAPI_TOKEN={secret}\n"));
            scene.set_up(save);
            settle();
            let result = scene.resume(running).passed().printed("PORT=2222").never_showed(&reversed(&secret)).json();
            assert_eq!((state(&result, "hidden-files"), &result["warnings"]), ("enforced", &json!([])), "{save}");
            assert_eq!(scene.read(".env"), scene.read("../outside/new"));
        });
    }
}

#[test]
fn a_saved_config_stays_read_only() {
    on_every_scene(|scene| {
        let running = paused(scene, "for f in palisade.toml .git/config; do echo '# theirs' >> $f; done; true");
        scene.set_up("cp palisade.toml saved; echo '# mine' >> saved; mv saved palisade.toml; git config user.name Me");
        settle();
        let result = scene.resume(running).passed().json();
        assert_eq!((state(&result, "protected-files"), &result["warnings"]), ("enforced", &json!([])));
        assert_eq!(scene.read("palisade.toml"), "version = 1\n# mine\n");
        assert!(!scene.read(".git/config").contains("theirs"));
    });
}

#[test]
fn an_env_file_that_the_host_makes_gets_stand_ins() {
    on_every_scene(|scene| {
        let running = paused(scene, "cat .env.local; rev .env.local");
        let secret = scene.write_secret(".env.local");
        settle();
        scene.resume(running).passed().printed("API_TOKEN=palisade").never_showed(&reversed(&secret));
    });
}

#[test]
fn a_file_that_may_have_been_reached_is_a_difference() {
    let is_lost = |scene: &Scene, edit: &str, file: &str| {
        let running = paused(scene, &format!("cat {file} > /dev/null"));
        scene.set_up(edit);
        settle();
        let result = scene.resume(running).exited(126).json();
        assert!(!differences(&result, "lost-guard").is_empty(), "{result}");
        assert_eq!(state(&result, "hidden-files"), "partial");
    };
    on_every_scene(|scene| is_lost(scene, "cp .env sub/.env.local", "sub/.env.local"));
    without_namespaces(|scene| is_lost(scene, "mv .env sub/.env", "sub/.env"));
}

#[test]
fn a_command_that_races_each_save_gets_no_secret_unnoticed() {
    with_namespaces(|scene| {
        let secret = scene.write_secret(".env");
        let race = "import os\nopen('started', 'w')\nseen = set()\n\
            for _ in range(20_000_000):\n if os.path.exists('go'): break\n try: seen.add(open('.env').read()[::-1])\n except OSError: pass\nprint(seen)";
        let running = scene.python(&["--json"], race).spawn();
        scene.await_pause();
        scene.set_up("for _ in $(seq 30); do cp .env saved; mv saved .env; sleep 0.01; done");
        let ran = scene.resume(running);
        let was_reached = ran.stdout.contains(&reversed(&secret));
        assert!(ran.code == 126 || (ran.code == 0 && !was_reached), "{ran:?}");
    });
}
