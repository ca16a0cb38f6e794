//! What cannot be searched for secrets is an error or a gap, never "nothing to hide".

use std::{
    fs,
    os::unix::fs::{PermissionsExt, chown},
};

use nix::unistd::geteuid;

use crate::support::{
    Host, Scene, User, cannot_run, guarded_and_not,
    guards::{is_gap, reversed},
    on_both_hosts,
};

#[test]
fn a_workspace_that_cannot_be_listed_is_an_error() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let secret = scene.write_secret(".env");
        scene.shell(&[], "chmod 300 .").run().passed();
        scene.set_up("! ls && cat .env").printed(&secret);
        let ran = scene.shell(&[], "cat .env").run().never_showed(&secret);
        ran.exited(125).said(scene.workspace.to_str().unwrap());
        scene.set_up("chmod 700 .");
        scene.keeps_secret(&[], ".", ".env", &secret);
    });
}

#[test]
fn the_users_own_directory_that_cannot_be_listed_is_sealed_or_a_gap() {
    guarded_and_not(|scene| {
        let secret = scene.write_secret("api/.env");
        for mode in ["300", "100", "0"] {
            scene.set_up(&format!("chmod {mode} api"));
            let look = "chmod 700 api; rev api/.env; true";
            let ran = scene.shell(&["--json"], look).run().passed();
            if scene.host.guards_writable_trees() {
                ran.never_showed(&reversed(&secret));
            } else {
                assert!(is_gap(&ran.json(), "hidden-files"), "{}", ran.stdout);
            }
            scene.set_up(look).printed(&reversed(&secret));
        }
    });
}

#[test]
fn another_users_directory_that_cannot_be_listed_is_a_gap() {
    if !geteuid().is_root() {
        return cannot_run("giving a directory to another user needs root");
    }
    on_both_hosts(|scene| {
        let (secret, directory) = (scene.write_secret("api/.env"), scene.workspace.join("api"));
        chown(&directory, Some(0), Some(0)).unwrap();
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o711)).unwrap();
        scene.set_up("! ls api && rev api/.env").printed(&reversed(&secret));
        for options in [&["--json"][..], &["--json", "--profile", "read-only"]] {
            let ran = scene.shell(options, "rev api/.env; true").run().passed();
            let was_read = ran.stdout.contains(&reversed(&secret));
            assert!(!was_read || is_gap(&ran.json(), "hidden-files"), "{}", ran.stdout);
        }
    });
}

#[test]
fn a_damaged_cache_is_rebuilt() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    // A directory that changed in the last two seconds is not taken from the cache.
    scene.set_up("mkdir $(seq -f d%g 600); for d in $(seq -f d%g 1 20 600); do echo seen > $d/.env; done; sleep 3.1");
    let look = "cat d*/.env; true";
    scene.set_up(look).printed("seen");
    scene.shell(&[], look).run().passed().never_showed("seen");
    let mut caches = fs::read_dir(scene.home.join(".local/state/palisade/surveys")).unwrap();
    let cache = caches.next().unwrap().unwrap().path();
    let whole = fs::read(&cache).unwrap();
    let third = whole.len() / 3;
    let zeroed = |start: usize, end: usize| [&whole[..start], &vec![0; end - start], &whole[end..]].concat();
    for (damage, bytes) in [
        ("cut short", whole[..third].to_vec()),
        ("emptied", Vec::new()),
        ("a tail of zeros", zeroed(third, whole.len())),
        ("zeros in the middle", zeroed(third, 2 * third)),
    ] {
        eprintln!("--- {damage}");
        fs::write(&cache, &bytes).unwrap();
        for _ in 0..2 {
            scene.shell(&[], look).run().passed().never_showed("seen");
        }
        assert!(fs::read(&cache).unwrap() != bytes, "it was not rebuilt");
    }
}
