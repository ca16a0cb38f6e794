//! Default settings give no secret away, and a layer only narrows those of the user.

use std::fs;

use serde_json::json;

use crate::support::{Host, Landlock, Namespaces, Scene, User, on_both_hosts};

const BARE: Host = Host { namespaces: Namespaces::Refused, landlock: Landlock::Refused(libc::ENOSYS) };

/// A scene whose user has chosen nothing.
fn without_defaults(host: Host) -> Option<Scene> {
    let scene = Scene::on(host, User::Unprivileged)?;
    fs::remove_file(scene.defaults()).unwrap();
    Some(scene)
}

#[test]
fn a_host_that_cannot_keep_a_secret_refuses_the_run() {
    for (host, file) in [(BARE, "../home/.ssh/id_ed25519"), (BARE, ".env"), (Host::UNGUARDED, ".env")] {
        let Some(scene) = without_defaults(host) else { return };
        scene.typed("run -- true").passed().said("not enforced");
        scene.write_secret(file);
        scene.typed("run -- touch ran").exited(126).said("--sandbox best-effort");
        let lacking = if file == ".env" { "hidden-files" } else { "fs-read" };
        scene.typed("run --sandbox required -- touch ran").exited(126).said(lacking);
        scene.write("palisade.toml", "sandbox.mode = 'best-effort'\n");
        scene.typed("run -- touch ran").exited(126);
        assert!(!scene.workspace.join("ran").exists());
        scene.typed("run --sandbox best-effort -- touch ran").passed().said("not enforced");
    }
}

#[test]
fn a_login_that_the_host_can_keep_refuses_nothing() {
    let Some(scene) = without_defaults(Host::UNGUARDED) else { return };
    scene.write_secret("../home/.ssh/id_ed25519");
    scene.shell(&[], "! cat ~/.ssh/id_ed25519").run().passed();
}

#[test]
fn the_hook_never_runs_without_the_core_protections() {
    let Some(scene) = Scene::on(BARE, User::Unprivileged) else { return };
    let event = json!({"tool_name": "Bash", "tool_input": {"command": "touch ran"}, "cwd": scene.workspace});
    let answer = scene.palisade(["hook", "--wrap"]).input(event.to_string()).run().passed().json();
    let wrapped = answer["hookSpecificOutput"]["updatedInput"]["command"].as_str().unwrap();
    scene.program(["bash", "-c", wrapped]).run().exited(126).said("required but not enforced");
    assert!(!scene.workspace.join("ran").exists());
}

#[test]
fn a_config_needs_trust_to_give_back_what_the_user_took_away() {
    for (users, repositorys) in [
        ("profiles = ['read-only']", "write = ['.']"),
        ("net = 'none'", "net = 'loopback'"),
        ("mode = 'required'", "mode = 'best-effort'"),
        ("timeout = '1m'", "timeout = '1h'"),
        ("max-procs = 5000", "max-procs = 9000"),
    ] {
        let scene = Scene::new();
        scene.write("palisade.toml", format!("sandbox.{repositorys}\n"));
        scene.typed("run -- true").passed();
        scene.write(scene.defaults(), format!("sandbox.{users}\n"));
        scene.typed("run -- true").exited(126).said("palisade trust");
        scene.typed("run --trust-config -- true").passed();
        scene.write("palisade.toml", format!("sandbox.{users}\n"));
        scene.typed("run -- true").passed();
    }
}

#[test]
fn a_config_cannot_swap_the_users_read_only_profile_for_its_own() {
    let scene = Scene::new();
    scene.write(scene.defaults(), "sandbox.profiles = ['read-only']\n");
    scene.write("palisade.toml", "sandbox.profiles = ['rust']\n");
    scene.typed("run -- touch made").failed();
}

#[test]
fn a_policy_caps_the_paths_that_a_run_may_ask_for() {
    on_both_hosts(|scene| {
        scene.set_up("mkdir -p ~/data/set ~/output ~/other sub; ln -s ~/other ~/data/link");
        scene.write("../outside/policy.toml", "[sandbox]\nread = ['~/data']\nwrite = ['~/output']\n");
        let run = |options: &str| scene.typed(&format!("run --policy ../outside/policy.toml {options} -- true"));
        for allowed in ["", "--read ~/data/set", "--read ~/output", "--write ~/output", "--write sub"] {
            run(allowed).passed();
        }
        for refused in ["--write ~", "--write ~/data", "--read ~/other", "--read ~/data/link", "--read ~/data/../other"]
        {
            run(refused).exited(126).said("does not list that");
            scene.typed(&format!("run {refused} -- true")).passed();
        }
        scene.write("../outside/mine.toml", "[[grant]]\nwhy = 'a test'\nwrite = ['~/other']\n");
        run("--profile ../outside/mine.toml").exited(126);
        run("--sandbox off").exited(126);
    });
}

#[test]
fn a_directory_of_all_tools_settings_is_no_workspace() {
    let scene = Scene::new();
    scene.directory(&scene.home.join(".config/project"));
    scene.shell(&[], "touch made").cwd("../home/.config").run().never_showed("panicked");
    assert!(!scene.home.join(".config/made").exists());
    scene.shell(&[], "touch made").cwd("../home/.config/project").run().passed();
}

#[test]
fn a_short_secret_is_masked_or_refused() {
    let scene = Scene::new();
    let run = |value| scene.shell(&["--secret", "PIN"], "echo is $PIN.").env("PIN", value).run();
    run("73914").passed().printed("is [redacted].");
    run("739").exited(125).said("too few to mask");
}

#[test]
fn a_denial_is_not_a_failing_test() {
    on_both_hosts(|scene| {
        scene.write(scene.home.join("data"), "");
        scene.shell(&["--expect", "red"], "cat ~/data").run().exited(1).said("the sandbox refused");
        scene.shell(&["--expect", "red"], "exit 1").run().passed();
    });
}

#[test]
fn a_system_call_that_is_newer_than_the_filter_does_not_exist() {
    on_both_hosts(|scene| {
        let code = "import ctypes; c = ctypes.CDLL(None, use_errno=True)\n\
            print({(c.syscall(call, 0, 0, 0), ctypes.get_errno()) for call in range(470, 512)})";
        scene.python(&[], code).run().passed().printed("{(-1, 38)}");
    });
}
