//! The system's secrets are not the system's files.

use std::{fs, os::unix::net::UnixListener};

use crate::support::{PYTHON, Scene, made_up, network::in_own_network, on_every_scene};

/// Runs `test` with an empty `/opt` and a changeable `/etc` of its own, which root has filled by `script`.
fn with_a_system(scene: &Scene, script: &str, test: impl FnOnce() + Send) {
    in_own_network("", || {
        let own =
            format!("cp -a /etc $0/etc; mount --bind $0/etc /etc; mkdir $0/opt; mount --bind $0/opt /opt\n{script}");
        assert!(std::process::Command::new("sh").args(["-ec", &own]).arg(&scene.root).status().unwrap().success());
        test();
    });
}

#[test]
fn private_files_mounted_secrets_and_a_runner_are_hidden() {
    on_every_scene(|scene| {
        let (secret, owner) = (made_up(24), scene.set_up("id -u").stdout.trim().to_owned());
        let script = format!(
            "mkdir -p /etc/app/closed /etc/mounted /opt/tool /opt/runner/_work/other
            mount -t tmpfs secrets /etc/mounted
            for f in /etc/app/key /etc/app/closed/key /etc/mounted/token /opt/tool/key /opt/runner/.credentials \
                /opt/runner/_work/other/code; do echo {secret} > $f; done
            chown -R {owner} /etc/app /opt/tool; chmod 600 /etc/app/key /opt/tool/key; chmod 700 /etc/app/closed
            echo public | tee /etc/app/settings > /opt/tool/program"
        );
        with_a_system(scene, &script, || {
            for file in [
                "/etc/app/key",
                "/etc/app/closed/key",
                "/etc/mounted/token",
                "/opt/tool/key",
                "/opt/runner/.credentials",
                "/opt/runner/_work/other/code",
            ] {
                scene.program(["cat", file]).run().passed().printed(&secret);
                scene.palisade(["run", "--", "cat", file]).run().failed().never_showed(&secret);
            }
            scene.typed("run -- cat /etc/app/settings /opt/tool/program").passed().printed("public\npublic");
            scene.typed("run --read /etc/app/key -- cat /etc/app/key").passed().printed(&secret);

            scene.set_up(&format!("umask 077; echo {secret} > /etc/app/later"));
            scene.typed("run -- cat /etc/app/later").failed().never_showed(&secret);
        });
    });
}

#[test]
fn a_checkout_in_a_runners_directory_is_usable_and_its_neighbours_are_not() {
    on_every_scene(|scene| {
        let owner = scene.set_up("id -u").stdout.trim().to_owned();
        let script = format!(
            "mkdir -p /opt/runner/_work/own /opt/runner/_work/other; cd /opt/runner
            echo private | tee .credentials > _work/other/code; chown -R {owner} ."
        );
        with_a_system(scene, &script, || {
            let run = |script| scene.shell(&[], script).cwd("/opt/runner/_work/own").run();
            run("echo made > file; cat file").passed().printed("made");
            run("cat ../other/code || cat ../../.credentials").failed().never_showed("private");
        });
    });
}

#[test]
fn a_socket_in_a_system_directory_does_not_answer() {
    on_every_scene(|scene| {
        with_a_system(scene, "mkdir /opt/service", || {
            let _listener = UnixListener::bind("/opt/service/socket").unwrap();
            fs::set_permissions("/opt/service/socket", std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
            let code = "import socket; socket.socket(socket.AF_UNIX).connect('/opt/service/socket')";
            scene.program([PYTHON, "-c", code]).run().passed();
            scene.python(&[], code).run().failed();
        });
    });
}
