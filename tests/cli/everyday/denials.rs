//! Denials, named while the command runs.

use crate::{
    support::{
        PYTHON, Ran, Scene, eventually,
        network::{REMOTE, greet_on, in_own_network},
        on_both_hosts, with_namespaces,
    },
    terminal::Terminal,
};

const WAIT: &str = "until [ -e go ]; do sleep 0.02; done";

/// `script` has to end once the file `go` is there, which is after `expected` was said. Returns all that was said.
#[track_caller]
pub fn while_it_runs(scene: &Scene, options: &[&str], script: &str, expected: &str) -> String {
    let log = scene.write(scene.outside.join("log"), "");
    let _ = std::fs::remove_file(scene.workspace.join("go"));
    let file = std::fs::File::create(&log).unwrap();
    let running = scene.shell(options, script).with(|command| command.stderr(file)).spawn();
    let was_said = std::panic::catch_unwind(|| {
        eventually(&format!("{expected:?} is said"), || scene.read(&log).contains(expected));
    });
    scene.write("go", "");
    Ran::of(running);
    assert!(was_said.is_ok(), "{}", scene.read(&log));
    scene.read(&log)
}

fn retry(command: &str) -> String {
    format!("until [ -e go ]; do {command} 2> /dev/null; printf . >&2; sleep 0.05; done")
}

#[test]
fn a_refused_host_service_or_file_is_named_at_once_and_once() {
    in_own_network("", || {
        greet_on("127.0.0.1:5432", "rows");
        on_both_hosts(|scene| {
            let canary = scene.write(scene.outside.join("canary"), "");
            for (options, command, flag) in [
                (&[][..], "curl -s telnet://localhost:5432", "--allow-host 127.0.0.1:5432"),
                (&[], "curl -s https://registry.test", "--allow-host registry.test"),
                (&[], "curl -s db", "--allow-host db"),
                (
                    &["--allow-host", "other.test"],
                    &format!("curl -s http://{REMOTE}:81"),
                    &format!("--allow-host {REMOTE}:81"),
                ),
                (&["--explain"], &format!("cat {}", canary.display()), "--read "),
            ] {
                let said = while_it_runs(scene, options, &retry(command), flag);
                let lines: Vec<_> = said.lines().filter(|line| line.contains("denied: ")).collect();
                assert!(
                    matches!(lines[..], [only] if only.starts_with("palisade: ") && !only.ends_with('.')),
                    "{said}"
                );
            }
        });
    });
}

#[test]
fn a_server_that_nobody_can_reach_is_named_and_one_that_a_test_uses_is_not() {
    in_own_network("", || {
        with_namespaces(|scene| {
            let serve = |more: &str| {
                let code = format!(
                    "import os, socket, time; own = [socket.create_server(('', port)) for port in (8000, 8001)]\n{more}"
                );
                format!("{PYTHON} -c \"{code}\nwhile not os.path.exists('go'): time.sleep(0.02)\"")
            };
            let visited = serve("client = socket.create_connection(('localhost', 8000))");
            assert_eq!(while_it_runs(scene, &[], &visited, "--publish 8001").lines().count(), 1);
            assert_eq!(while_it_runs(scene, &["--publish", "8000"], &serve(""), "--publish 8001").lines().count(), 1);
        });
    });
}

#[test]
fn a_progress_line_is_drawn_again_and_a_full_screen_is_left_alone() {
    in_own_network("", || {
        on_both_hosts(|scene| {
            let script = format!(
                "printf '10%%\\r50%%'; curl -s http://a.test; {WAIT}; rm go
                printf '\\n\\033[?1049hfull'; curl -s http://b.test; sleep 1; printf 'screen\\033[?1049l\\n'; {WAIT}"
            );
            let terminal = Terminal::running(scene, &[], &script);
            terminal.expect("50%\x18\r\x1b[0m\x1b[Kpalisade: denied: ");
            assert!(terminal.expect("\r\n50%").contains("--allow-host a.test"));
            scene.write("go", "");
            terminal.expect("fullscreen\x1b[?1049l\r\npalisade: denied: ");
            scene.write("go", "");
            assert!(!terminal.expect("palisade allow --last").contains("denied: "));
            terminal.ends_with(0);
        });
    });
}
