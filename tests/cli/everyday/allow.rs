//! `palisade allow`, and the questions on a terminal.

use std::{net::TcpListener, process::Stdio};

use nix::sys::signal::Signal;

use crate::{
    support::{PYTHON, Scene, eventually, installed, made_up, network::in_own_network, on_both_hosts, send},
    terminal::Terminal,
};

fn on_a_terminal(scene: &Scene, words: &str) -> Terminal {
    Terminal::start(scene, &["sh", "-c", &format!("exec $P {words}")], &[])
}

#[test]
fn an_application_with_a_database_is_green_two_commands_after_its_first_refusal() {
    if !installed("redis-server") {
        return;
    }
    in_own_network("", || {
        on_both_hosts(|scene| {
            let password = made_up(20);
            let server =
                scene.program(["redis-server", "--save", "", "--bind", "127.0.0.1", "--requirepass", &password]);
            let mut server = server.cwd(&scene.outside).with(|it| it.stdout(Stdio::null())).spawn();
            scene.write(".gitignore", ".env\n");
            scene.script("test", "#!/bin/sh\n. ./.env\nredis-cli --no-auth-warning -u \"$REDIS_URL\" ping | grep PONG");
            scene.commit_all();
            scene.write(".env", format!("REDIS_URL=redis://default:{password}@localhost:6379/0\n"));
            eventually("it passes outside", || scene.program(["./test"]).run().code == 0);

            let first = on_a_terminal(scene, "run -- ./test");
            let said = first.expect("--secret REDIS_URL");
            assert!(said.contains("--allow-host 127.0.0.1:6379") && said.contains("palisade allow --last"), "{said}");
            first.ends_with(1);
            let mut allow = on_a_terminal(scene, "allow --last");
            let shown = allow.expect("[y/N] ");
            assert!(
                shown.contains("  --allow-host 127.0.0.1:6379") && shown.contains("--secret REDIS_URL, which is never"),
                "{shown}"
            );
            allow.press("y\r");
            allow.ends_with(0);
            assert_eq!(scene.typed("allow --list").passed().stdout, "--allow-host 127.0.0.1:6379\n");
            let second = on_a_terminal(scene, "run --secret REDIS_URL -- ./test");
            assert!(!second.expect("PONG").contains("palisade"));
            second.ends_with(0);
            send(&server, Signal::SIGTERM);
            server.wait().unwrap();
        });
    });
}

#[test]
fn grants_hold_in_each_worktree_and_nowhere_else_and_can_be_taken_back() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let data = scene.write(scene.outside.join("data"), "rows").display().to_string();
        scene.set_up("git worktree add -q ../outside/tree; git clone -q . ../outside/clone");
        let secret = made_up(20);
        let words = format!(
            "--read {data} --write .envrc --timeout 90s --max-memory 1G --publish 47113 --install --env KEY={secret}"
        );
        scene.typed(&format!("allow {words}")).passed().never_showed(&secret);
        scene.typed("check -- true").passed().printed("allow: --read").printed("--timeout '1m 30s'");
        scene.typed("allow --remove --publish 47113 --max-memory 1G").passed();
        let read =
            |directory| scene.shell(&[], &format!("cat {data} && echo x > .envrc && test $KEY")).cwd(directory).run();
        read(".").passed();
        read("../outside/tree").passed();
        read("../outside/clone").failed();
        assert!(
            scene
                .audit_records()
                .iter()
                .any(|it| it["reason"].as_str().is_some_and(|it| it.contains("allowed --read")))
        );
        assert!(!scene.read(scene.audit_log()).contains(&secret));
        scene.typed("allow --remove --read /usr").exited(125).said("not among your grants");
        scene.typed("allow --read /no/such/place").exited(125).said("create it first");
        scene.typed("allow --remove").passed();
        read(".").failed();
    });
}

#[test]
fn a_policy_caps_them_and_no_command_or_agent_can_add_one() {
    on_both_hosts(|scene| {
        let policy = scene.write(scene.outside.join("policy.toml"), "sandbox.hosts = []\n").display().to_string();
        scene.typed(&format!("allow --policy {policy} --allow-host a.test")).exited(125).said("the policy");
        scene.typed("allow --allow-host a.test").passed();
        scene.typed(&format!("run --policy {policy} -- true")).exited(126).said("--allow-host a.test");

        let (binary, home) = (scene.binary().display().to_string(), scene.home.display().to_string());
        let script = format!(
            "{binary} allow --net open; env -u PALISADE_SANDBOX {binary} allow --net open; cd {home}/.local/state/palisade/allowed && rm *"
        );
        scene.shell(&["--write", &home, "--read", &binary], &script).run().failed().said("outside the sandbox");
        scene.typed("allow --source agent --net open").exited(125);
        let event = serde_json::json!({ "hook_event_name": "PreToolUse", "tool_name": "Bash", "cwd": scene.workspace, "tool_input": { "command": "palisade allow --net open" } });
        scene.palisade(["hook"]).input(event.to_string()).run().printed("cannot consent");
        assert_eq!(scene.typed("allow").passed().stdout, "--allow-host a.test\n");
    });
}

#[test]
fn only_what_the_last_run_was_refused_is_offered_and_a_no_keeps_nothing() {
    let scene = Scene::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    scene.write_secret(scene.home.join(".ssh/id_ed25519"));
    scene.write_secret(".env");
    let script = format!(
        "echo 'palisade: denied: connect a.test; allow it with --allow-host a.test' >&2; cat ~/.ssh/id_ed25519; echo >> .env
        {PYTHON} -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))'"
    );
    scene.shell(&["--explain"], &script).run().failed();
    let ran =
        scene.typed("allow --last").exited(125).said(&format!("run `palisade allow --allow-host 127.0.0.1:{port}`"));
    assert_eq!(ran.stdout.lines().filter(|line| line.starts_with("  --")).count(), 1, "{}", ran.stdout);
    let mut asked = on_a_terminal(&scene, "allow --last");
    asked.expect("[y/N] ");
    asked.press("\r");
    asked.ends_with(1);
    scene.typed("allow --list").passed().printed("no grants");
    scene.typed("run -- true").passed();
    scene.typed("allow --last").exited(1).printed("refused nothing");
}

#[test]
fn trust_asks_on_a_terminal() {
    let scene = Scene::new();
    scene.write("palisade.toml", "sandbox.hosts = ['a.test']\n");
    for (answer, trust, run) in [("no\r", 1, 126), ("y\r", 0, 0)] {
        let mut asked = on_a_terminal(&scene, "trust");
        assert!(asked.expect("[y/N] ").contains("reach a.test"));
        asked.press(answer);
        asked.ends_with(trust);
        scene.typed("run -- true").exited(run);
    }
}

#[test]
fn the_test_command_that_init_writes_takes_arguments() {
    let scene = Scene::new();
    scene.write("Cargo.toml", "[package]\nname = 'a'\n");
    scene.typed("init").passed();
    scene.typed("check test -- --release parser -- --nocapture").passed().printed("--release parser -- --nocapture");
    scene.typed("check test -- --config x").exited(126);
}

#[test]
fn containers_need_trust_an_engine_on_this_machine_and_a_policys_leave() {
    let scene = Scene::new();
    let socket = scene.outside.join("engine.sock");
    let _engine = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    let check = |words: &str, host: &str| {
        scene.palisade(format!("check {words} -- true").split(' ')).env("DOCKER_HOST", host).run()
    };
    let local = format!("unix://{}", socket.display());
    check("--container redis", "tcp://a.test:2375").exited(125).said("no Unix socket");
    check("--container redis", "unix:///absent").exited(125).said("start one");
    check("--container redis --source agent", &local).exited(126);
    scene.write("policy.toml", "sandbox.containers = ['redis:7*']\n");
    check("--container redis:7.2 --policy policy.toml", &local).passed();
    check("--container redis --policy policy.toml", &local).exited(126).printed("`containers`");
    scene.write("palisade.toml", "sandbox.containers = ['redis']\n");
    scene.typed("trust --show").passed().printed("start containers of redis");
}
