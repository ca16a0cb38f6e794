//! A run does not end with 0 if Palisade knows that it changed the outcome.

use std::{net::TcpListener, os::unix::net::UnixListener};

use serde_json::{Value, json};

use crate::support::{PYTHON, Ran, Scene, made_up, network::in_own_network, on_both_hosts, on_every_scene};

/// Passes if nothing answers at the address that it is given, as a test that skips does.
const SKIPS: &str = "import socket, sys
to = sys.argv[1]
try:
    if to.isdigit(): socket.create_connection(('localhost', int(to)))
    else: socket.socket(socket.AF_UNIX).connect(to.replace('@', '\\0'))
except OSError: sys.exit(0)
sys.exit(3)";

/// The one difference of a run that it blocked.
#[track_caller]
fn blocked_by(scene: &Scene, ran: Ran, kind: &str) -> Value {
    let ran = ran.exited(126).said(kind);
    let result = ran.json();
    assert_eq!(
        [&result["status"], &result["rule"], &result["exitCode"]],
        [&json!("blocked"), &json!("difference"), &json!(0)]
    );
    assert_eq!(scene.last_record()["differences"], result["differences"]);
    let [difference] = &result["differences"].as_array().unwrap()[..] else { panic!("{result}") };
    assert_eq!(difference["kind"], kind);
    ran.said(difference["target"].as_str().unwrap()).said(difference["suggestion"].as_str().unwrap_or_default());
    difference.clone()
}

#[test]
fn a_stand_in_in_a_written_file_is_a_difference_however_it_got_there() {
    on_every_scene(|scene| {
        scene.write_secret(".env");
        let granted = scene.outside.to_str().unwrap();
        for (script, file) in [
            ("echo $API_TOKEN > dist/old.js", "dist/old.js"),
            ("echo $API_TOKEN >> dist/old.js; touch -d 2020-02-02 dist/old.js", "dist/old.js"),
            ("echo $API_TOKEN | base64 > dist/new.js", "dist/new.js"),
            ("(head -c 262140 /dev/zero; echo $API_TOKEN) > dist/large", "dist/large"),
            ("mkdir $TMPDIR/out; cp .env $TMPDIR/out/a; mv $TMPDIR/out dist/moved", "dist/moved/a"),
            ("ln -s old.js dist/link; echo $API_TOKEN > dist/link", "dist/old.js"),
            ("mkdir -p bootstrap/cache; cp .env bootstrap/cache/config.php", "bootstrap/cache/config.php"),
            ("cp .env ../outside/copy", "outside/copy"),
        ] {
            scene.set_up("rm -rf dist; mkdir dist; touch dist/old.js");
            let ran = scene.shell(&["--json", "--write", granted], &format!(". ./.env; {script}")).run();
            let difference = blocked_by(scene, ran, "stand-in-written");
            assert!(difference["target"].as_str().unwrap().ends_with(file), "{difference}");
            assert_eq!(difference["suggestion"], "--secret API_TOKEN");
        }
    });
}

#[test]
fn a_steps_redirection_and_an_unconfined_run_are_searched_too() {
    on_both_hosts(|scene| {
        scene.write("palisade.toml", "commands.build.run = 'printenv API_TOKEN > built'\n");
        for mode in ["best-effort", "off"] {
            let ran = scene.palisade(["run", "--json", "--sandbox", mode, "build"]).env("API_TOKEN", made_up(24)).run();
            blocked_by(scene, ran, "stand-in-written");
        }
    });
}

#[test]
fn so_is_a_file_that_the_shell_fills_with_the_output_unless_it_is_a_log() {
    on_both_hosts(|scene| {
        scene.write_secret(".env");
        let typed =
            |rest: &str| scene.program(["sh", "-c", &format!("\"$0\" run {rest}")]).args([scene.binary()]).run();
        typed("-- cat .env > settings.ini")
            .exited(126)
            .said("settings.ini holds a stand-in")
            .said("--secret API_TOKEN");
        for harmless in ["-- cat .env > run.log", "-- cat .env > all 2>&1", "-- echo plain > settings.ini"] {
            typed(harmless).passed();
        }
    });
}

#[test]
fn caches_logs_reports_and_what_the_run_did_not_write_are_no_difference() {
    on_both_hosts(|scene| {
        scene.write_secret(".env");
        scene.shell(&[], "cp .env earlier").run().exited(126);
        let script = "mkdir -p .next/cache log coverage; : <> earlier; cp .env gone; rm gone
            for file in .next/cache/a log/test debug.log coverage/index.html junit.xml $TMPDIR/a; do cp .env $file; done";
        let ran = scene.shell(&["--json"], script).run().passed();
        assert_eq!((&*ran.stderr, &ran.json()["differences"]), ("", &json!([])));
    });
}

#[test]
fn a_failure_keeps_its_code_and_an_accepted_difference_passes() {
    let scene = Scene::new();
    let secret = scene.write_secret(".env");
    scene.shell(&[], "cp .env built; exit 3").run().exited(3).said("stand-in-written");
    let ran =
        scene.shell(&["--json", "--accept-difference", "refused-service,stand-in-written"], "cp .env built").run();
    assert_eq!((ran.code, &*ran.stderr, &ran.json()["differences"][0]["kind"]), (0, "", &json!("stand-in-written")));
    scene.shell(&["--secret", "API_TOKEN", "--accept-difference", "secret-written"], "cp .env built").run().passed();
    assert!(scene.read("built").contains(&secret));

    scene.write("palisade.toml", "sandbox.accept-difference = 'stand-in-written'\n");
    scene.shell(&[], "cp .env built").run().exited(126).said("palisade trust");
    scene.shell(&["--trust-config"], "cp .env built").run().passed();
    scene
        .typed("run --source model --accept-difference stand-in-written -- true")
        .exited(126)
        .said("--accept-difference");
    scene.typed("run --accept-difference other -- true").exited(125).said("refused-service");
}

#[test]
fn a_test_that_skips_because_a_listening_service_was_refused_does_not_pass() {
    on_every_scene(|scene| {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = scene.outside.join("engine.sock");
        let _engine = UnixListener::bind(&socket).unwrap();
        scene.own(&socket);
        for to in [server.local_addr().unwrap().port().to_string(), socket.display().to_string()] {
            scene.program([PYTHON, "-c", SKIPS, &to]).run().exited(3);
            let run = |options: &[&str]| scene.python(&[&["--json"], options].concat(), SKIPS).args([&to]).run();
            let difference = blocked_by(scene, run(&[]), "refused-service");
            assert!(difference["target"].as_str().unwrap().ends_with(&to), "{difference}");
            let cure = shlex::split(difference["suggestion"].as_str().unwrap()).unwrap();
            assert_eq!(run(&[&cure[0], &cure[1]]).exited(3).json()["differences"], json!([]));
            run(&["--accept-difference", "refused-service"]).passed();
        }
    });
}

#[test]
fn a_client_that_looks_for_dockers_socket_first_finds_it_and_is_refused() {
    on_both_hosts(|scene| {
        let socket = scene.outside.join("docker.sock");
        let _engine = UnixListener::bind(&socket).unwrap();
        scene.own(&socket);
        let script = format!("test -S $1 || exit 0; exec {PYTHON} -c \"$0\" $1");
        let launch = scene.shell(&["--json"], &script).args([SKIPS]).args([&socket]);
        blocked_by(scene, launch.env("DOCKER_HOST", format!("unix://{}", socket.display())).run(), "refused-service");
    });
}

#[test]
fn a_service_that_is_not_there_or_is_the_runs_own_is_no_difference() {
    let waits_for_its_own = "import socket, sys
address = ('127.0.0.1', int(sys.argv[1]))
socket.socket().connect_ex(address)
server = socket.create_server(address)
socket.create_connection(address)";
    in_own_network("", || {
        on_both_hosts(|scene| {
            let stale = scene.outside.join("stale.sock");
            drop(UnixListener::bind(&stale).unwrap());
            scene.own(&stale);
            for to in ["5432", stale.to_str().unwrap(), "@nobody"] {
                assert_eq!(scene.python(&[], SKIPS).args([to]).run().passed().stderr, "");
            }
            // Without namespaces there is one port, and the host has it.
            let _hosts = scene.host.has_namespaces().then(|| TcpListener::bind("127.0.0.1:3000").unwrap());
            let result = scene.python(&["--json"], waits_for_its_own).args(["3000"]).run().passed().json();
            assert_eq!(result["differences"], json!([]));
        });
    });
}

#[test]
fn a_profiles_probe_is_no_difference() {
    on_both_hosts(|scene| {
        let socket = scene.outside.join("bus");
        let _bus = UnixListener::bind(&socket).unwrap();
        scene.own(&socket);
        let run = || scene.python(&[], SKIPS).args([&socket]);
        run().run().exited(126);
        run().env("XDG_RUNTIME_DIR", &scene.outside).run().passed();
    });
}
