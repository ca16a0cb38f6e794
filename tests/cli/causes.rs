//! Causes that are easy to miss are named, and what is suggested is the unit that a person would grant.

use serde_json::Value;

use crate::support::{
    PYTHON, Scene, User, made_up, network::in_own_network, on_both_hosts, on_every_scene, with_namespaces,
};

fn explained(scene: &Scene, script: &str) -> Vec<Value> {
    scene.shell(&["--explain", "--json"], script).run().json()["denials"].as_array().unwrap().clone()
}

#[test]
fn a_hidden_file_that_was_only_looked_at_is_named_though_the_run_passes() {
    with_namespaces(|scene| {
        scene.write("local.conf", made_up(20));
        let script = "if test -f local.conf; then echo loaded; fi";
        scene.set_up(script).printed("loaded");
        let ran = scene.shell(&["--explain", "--hide", "*.conf"], script).run().passed().never_showed("loaded");
        ran.said("denied: read").said("--unhide '*.conf'").never_showed("no denial").never_showed("warning sign");
        scene
            .shell(&["--explain", "--hide", "*.conf"], "ls -la")
            .run()
            .passed()
            .never_showed("denied:")
            .never_showed("no denial");
    });
}

#[test]
fn a_capability_that_root_lacks_is_named() {
    in_own_network("", || {
        on_every_scene(|scene| {
            let rows = [
                ("os.setuid(7)", "CAP_SETUID"),
                ("os.mknod('node', 0o20600, os.makedev(1, 3)); os.unlink('node')", "CAP_MKNOD"),
                ("socket.socket().bind(('127.0.0.1', 81))", "CAP_NET_BIND_SERVICE"),
                ("socket.socket(socket.AF_INET, socket.SOCK_RAW, 1)", "CAP_NET_RAW"),
            ];
            for (code, capability) in rows {
                let script = format!("{PYTHON} -c \"import os, socket; {code}\"");
                let is_root = scene.user == User::Root;
                assert_eq!(scene.program(["sh", "-c", &script]).run().code == 0, is_root, "{code}");
                let ran = scene.shell(&["--explain"], &script).run().failed();
                assert_eq!(ran.stderr.contains(capability), is_root, "{}", ran.stderr);
            }
        });
    });
}

#[test]
fn a_tools_own_directory_is_suggested_whether_or_not_it_exists() {
    on_both_hosts(|scene| {
        for directory in [".tool", ".config/tool", ".local/share/tool"] {
            let script = format!("mkdir -p ~/{directory}/deep && date > ~/{directory}/deep/x");
            let (path, flag) = (scene.home.join(directory), format!("--write ~/{directory} "));
            scene.shell(&[], &script).run().passed().said(&flag);
            assert!(!path.exists());
            scene.shell(&["--write", path.to_str().unwrap()], &script).run().passed();
            assert!(path.join("deep/x").exists());
        }
        scene.shell(&["--write", "~/.toolrc"], "true").run().exited(125).said("create it first");
    });
}

#[test]
fn an_environment_is_granted_whole_and_writing_to_it_comes_with_a_warning() {
    on_both_hosts(|scene| {
        let (environment, file) = (scene.outside.join("venv"), "../outside/venv/lib/site-packages/a/b.py");
        scene.write(environment.join("pyvenv.cfg"), "");
        scene.write(file, "");
        assert_eq!(
            explained(scene, &format!("cat {file}"))[0]["suggestion"],
            format!("--read {}", environment.display())
        );
        let note = &explained(scene, &format!("date >> {file}"))[0]["note"];
        assert!(note.as_str().unwrap().contains("installed tools writable"), "{note}");
    });
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_program_that_the_filter_kills_is_named_without_explain() {
    on_both_hosts(|scene| {
        scene.write("old.c", r#"int main(void) { int call = 20; __asm__ volatile("int $0x80" : "+a"(call)); }"#);
        scene.set_up("cc -o old old.c");
        // The filter that simulates a container kills it too.
        if scene.host.has_namespaces() {
            scene.set_up("./old");
        }
        scene.typed("run -- ./old").exited(159).said("./old").said("32-bit");
        scene.shell(&[], "./old; exit $?").run().exited(159).said("seccomp filter");
    });
}

#[test]
fn a_refused_download_fails_and_names_its_host() {
    in_own_network("", || {
        on_both_hosts(|scene| {
            scene.write("package.json", "{}");
            let npm = "npm install --registry https://packages.example.test made-up";
            let commands = [
                npm.to_owned(),
                format!("{PYTHON} -m pip download --index-url https://packages.example.test/simple made-up"),
                "curl -s http://packages.example.test/x".to_owned(),
                "git ls-remote https://packages.example.test/x.git".to_owned(),
            ];
            for command in commands {
                let result = scene.typed(&format!("run --json -- {command}")).json();
                assert_eq!(result["status"], "failed");
                assert_eq!(result["denials"][0]["suggestion"], "--allow-host packages.example.test", "{result:#}");
            }
            scene.script("setup", &format!("#!/bin/sh\n{npm}\n"));
            scene.typed("run -- ./setup").failed().said("--allow-host packages.example.test");
            scene.shell(&[], "env").run().passed().never_showed("http_proxy");
        });
    });
}
