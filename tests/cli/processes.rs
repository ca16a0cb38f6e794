//! Supervision: streams, exit codes, signals, limits, and a tree that always ends.

use std::{ffi::OsStr, fs::File, io::Read, os::unix::ffi::OsStrExt, path::Path};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::signal::Signal,
};

use crate::support::{
    Host, PYTHON, Ran, Scene, User, eventually, first_line, made_up, on_both_hosts, on_every_scene, processes_with,
    send,
};

/// Starts a grandchild in its own session that ignores SIGTERM, and prints the temp directory once it runs.
const ESCAPE: &str = r#"setsid sh -c 'trap "" TERM HUP; touch "$XDG_RUNTIME_DIR/up"; sleep 300; :' "$0" &
until [ -e "$XDG_RUNTIME_DIR/up" ]; do sleep 0.01; done; echo "$XDG_RUNTIME_DIR""#;

#[test]
fn a_protected_run_is_transparent_and_logs_its_phases() {
    on_every_scene(|scene| {
        let ran = scene.shell(&[], "cat; echo two >&2; exit 7").input("one\n").run().exited(7);
        assert_eq!((&*ran.stdout, &*ran.stderr), ("one\n", "two\n"));
        assert_eq!(scene.phases(), ["requested", "granted", "started", "completed"]);
    });
}

#[test]
fn each_outcome_has_its_status_exit_code_and_phase() {
    on_both_hosts(|scene| {
        scene.write("plain", "");
        scene.script("no-interpreter", "echo hi");
        let outcomes: [(&[&str], _, _, _); 9] = [
            (&["--", "true"], "passed", 0, "completed"),
            (&["--", "sh", "-c", "exit 125"], "failed", 125, "completed"),
            (&["--", "sh", "-c", "kill -SEGV $$"], "failed", 139, "completed"),
            (&["--", "sh", "-c", "kill -40 $$"], "failed", 168, "completed"),
            (&["--timeout", "100ms", "--", "sleep", "300"], "timed_out", 124, "timed-out"),
            (&["--", "no-such-program"], "error", 127, "completed"),
            (&["--", "./no-such-file"], "error", 127, "completed"),
            (&["--", "./plain"], "error", 126, "completed"),
            (&["--", "./no-interpreter"], "error", 126, "completed"),
        ];
        for (arguments, status, code, phase) in outcomes {
            let result =
                scene.palisade(["run", "--json", "--result", "result.json"]).args(arguments).run().exited(code).json();
            assert_eq!(
                (result["status"].as_str(), scene.phases().last().map(String::as_str)),
                (Some(status), Some(phase))
            );
            assert_eq!(result, serde_json::from_str::<serde_json::Value>(&scene.read("result.json")).unwrap());
            assert_eq!(result["auditHash"], scene.audit_records().last().unwrap()["hash"]);
        }
    });
}

#[test]
fn arguments_arrive_unchanged() {
    let arguments = [&b"a b"[..], b"$HOME", b"a!b", b"", b"\xff\xfe", b"*", b"--", b"x\ny"].map(OsStr::from_bytes);
    on_every_scene(|scene| {
        let ran = scene.palisade(["run", "--", "printf", "[%s]"]).args(arguments).run().passed();
        assert_eq!(ran.bytes, b"[a b][$HOME][a!b][][\xff\xfe][*][--][x\ny]");
    });
}

#[test]
fn variables_are_inherited_and_no_descriptor_that_was_left_open() {
    on_every_scene(|scene| {
        let script = r#"exec 7< /etc/passwd; "$0" run --env NAMED --env SET=to -- sh -c 'env; ls /proc/$$/fd | tr "\n" ,'; exit"#;
        let launch = scene.program(["sh", "-c", script]).args([scene.binary()]);
        let ran = launch.env("NAMED", "yes").env("OTHER", "too").env("SSH_AUTH_SOCK", "/agent").run().passed();
        ran.printed("NAMED=yes")
            .printed("SET=to")
            .printed("LANG=")
            .printed("OTHER=too")
            .never_showed("SSH_AUTH_SOCK")
            .printed("\n0,1,2,")
            .never_showed("7,");
    });
}

#[test]
fn a_grandchild_that_holds_the_pipe_does_not_hold_the_run() {
    on_every_scene(|scene| _ = scene.shell(&[], "sleep 300 & echo done").run().passed().printed("done"));
}

#[test]
fn the_whole_tree_and_the_runs_own_directory_go_however_the_run_ends() {
    on_every_scene(|scene| {
        let endings = [
            (&[][..], "", None, 0),
            (&["--timeout", "3s"], "sleep 300", None, 124),
            (&[], "sleep 300", Some(Signal::SIGTERM), 143),
            (&[], "sleep 300", Some(Signal::SIGKILL), 137),
        ];
        std::thread::scope(|scope| {
            for (options, rest, sent, code) in endings {
                scope.spawn(move || {
                    let marker = made_up(20);
                    let mut child = scene
                        .shell(options, &format!("{ESCAPE}\n{rest}"))
                        .args([&marker])
                        .env("XDG_RUNTIME_DIR", "/run/user")
                        .spawn();
                    let temp = first_line(&mut child);
                    if let Some(sent) = sent {
                        assert!(processes_with(&marker).len() >= 3 && Path::new(&temp).exists());
                        send(&child, sent);
                    }
                    Ran::of(child).exited(code);
                    let is_gone = || processes_with(&marker).is_empty() && !Path::new(&temp).exists();
                    assert!(sent == Some(Signal::SIGKILL) || is_gone());
                    eventually("the tree is gone", is_gone);
                });
            }
        });
    });
}

#[test]
fn the_command_cannot_kill_or_starve_the_monitor() {
    on_every_scene(|scene| {
        let marker = made_up(20);
        let attack = "kill -KILL $PPID; kill -STOP $PPID; prlimit --pid $PPID --nofile=0:0; exit 0";
        let ran = scene
            .shell(&["--json"], &format!("{ESCAPE}\n{attack}"))
            .args([&marker])
            .env("XDG_RUNTIME_DIR", "/run/user")
            .run()
            .passed();
        assert_eq!(ran.json()["sandbox"]["protections"]["process-tree"]["state"], "enforced");
        assert_eq!(processes_with(&marker), [0; 0]);
    });
}

#[test]
fn a_signal_reaches_the_command_once_and_its_last_words_arrive() {
    let listener = "import signal, time
seen = []
for number in (1, 2, 15): signal.signal(number, lambda number, _: seen.append(number))
print('ready', flush=True)
while not seen: time.sleep(0.01)
time.sleep(0.2); print('got', seen)";
    on_every_scene(|scene| {
        for sent in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
            // The shell dies at once, and its child must still get its time.
            let mut child = scene.shell(&[], r#""$0" -c "$1"; :"#).args([PYTHON, listener]).spawn();
            assert_eq!(first_line(&mut child), "ready");
            send(&child, sent);
            Ran::of(child).exited(128 + sent as i32).printed(&format!("got [{}]", sent as i32));
            assert_eq!(scene.phases().last().unwrap(), "cancelled");
        }
    });
}

#[test]
fn a_command_that_ignores_the_signal_is_killed() {
    let scene = Scene::new();
    let mut child = scene.shell(&[], "trap '' TERM; echo ready; sleep 300").spawn();
    assert_eq!(first_line(&mut child), "ready");
    send(&child, Signal::SIGTERM);
    Ran::of(child).exited(143);
    scene.shell(&["--timeout", "200ms"], "trap '' TERM; sleep 300").run().exited(124).said("raise --timeout");
}

#[test]
fn a_run_outlives_the_thread_that_started_it() {
    // Every launch comes from a thread that ends at once.
    on_every_scene(|scene| _ = scene.shell(&[], "sleep 0.3; echo alive").run().passed().printed("alive"));
}

#[test]
fn a_reader_that_leaves_ends_the_run_quietly() {
    on_every_scene(|scene| {
        let ran = scene.program(["sh", "-c", r#""$0" run -- yes | head -1"#]).args([scene.binary()]).run().passed();
        assert_eq!((&*ran.stdout, &*ran.stderr), ("y\n", ""));
    });
}

#[test]
fn a_slow_non_blocking_reader_gets_everything() {
    on_every_scene(|scene| {
        let (mut reader, writer) = std::io::pipe().unwrap();
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        let child = scene
            .palisade(["run", "--", "head", "-c", "10000000", "/dev/zero"])
            .with(|command| command.stdout(writer))
            .spawn();
        let (mut total, mut buffer) = (0, vec![0; 60_000]);
        while let count @ 1.. = reader.read(&mut buffer).unwrap() {
            total += count;
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ran::of(child).passed();
        assert_eq!(total, 10_000_000);
    });
}

#[test]
fn a_reader_that_never_reads_does_not_stop_the_timeout() {
    let scene = Scene::new();
    let (_reader, writer) = std::io::pipe().unwrap();
    scene.palisade(["run", "--timeout", "200ms", "--", "yes"]).with(|command| command.stdout(writer)).run().exited(124);
}

#[test]
fn streams_that_lead_to_one_place_keep_their_order() {
    on_every_scene(|scene| {
        let script = r#""$0" run -- sh -c 'for n in $(seq 1 2 999); do echo $n; echo $((n + 1)) >&2; done' 2>&1"#;
        let ran = scene.program(["sh", "-c", script]).args([scene.binary()]).run().passed();
        assert_eq!(ran.stdout, (1..=1000).map(|number| format!("{number}\n")).collect::<String>());
    });
}

#[test]
fn progress_dots_all_show_while_the_command_still_runs() {
    on_both_hosts(|scene| {
        let script =
            "for n in $(seq 50); do printf .; sleep 0.002; done; until test -e go; do sleep 0.01; done; printf :";
        let mut running = scene.shell(&[], script).spawn();
        let mut dots = [0; 50];
        running.stdout.as_mut().unwrap().read_exact(&mut dots).unwrap();
        assert_eq!(dots, [b'.'; 50]);
        scene.write("go", "");
        assert_eq!(Ran::of(running).passed().stdout, ":");
    });
}

#[test]
fn a_file_as_input_is_left_where_the_command_stopped_and_keeps_its_mode() {
    on_both_hosts(|scene| {
        let input = scene.write(scene.outside.join("input"), format!("one\ntwo\n{}", "x".repeat(300_000)));
        let mode = || input.metadata().unwrap().permissions();
        let before = mode();
        let script = r#""$0" run -- sh -c 'read line; echo $line; chmod 0 /dev/stdin'; head -1"#;
        let launch = scene.program(["sh", "-c", script]).args([scene.binary()]);
        assert_eq!(launch.with(|command| command.stdin(File::open(&input).unwrap())).run().stdout, "one\ntwo\n");
        assert_eq!(mode(), before);
    });
}

#[test]
fn a_file_as_input_behaves_as_a_file_and_cannot_be_written() {
    on_every_scene(|scene| {
        scene.write(scene.outside.join("input"), "one\ntwo\nthree\n");
        scene.write(scene.outside.join("empty"), "");
        scene.set_up("cp ../outside/input large; truncate -s 300M large");
        let typed = |prefix: &str, (file, script): (&str, &str)| {
            let line = format!("(read -r first; {prefix} sh -c \"$1\"; head -c 5) < {file}");
            scene.program(["sh", "-c", &line]).args([scene.binary()]).args([script]).run().passed().stdout
        };
        for case in [
            ("../outside/input", "head -n 1; echo then; cat"),
            ("../outside/input", "head -n 1"),
            ("../outside/input", "test -f /dev/stdin && cat /dev/stdin /dev/stdin && stat -Lc %s,%Y /dev/stdin"),
            ("../outside/empty", "test -f /dev/stdin && echo a file"),
            ("large", "read -r line; echo $line"),
            ("/proc/filesystems", "read -r line; echo $line"),
        ] {
            assert_eq!(typed("\"$0\" run --", case), typed("", case), "{case:?}");
        }
        let append = ("../outside/input", "echo more >> /dev/stdin && echo written");
        assert!(!typed("\"$0\" run --", append).contains("written") && typed("", append).contains("written"));
    });
}

#[test]
fn the_result_keeps_the_tail_of_long_output() {
    let result = Scene::new().python(&["--json"], "print('é' * 100_000 + 'end')").run().passed().json();
    let text = result["stdout"].as_str().unwrap();
    assert!(result["truncated"] == true && text.starts_with('é') && text.ends_with("end\n") && text.len() <= 65_536);
}

#[test]
fn limits_hold_and_say_how_firmly() {
    let fork = "import os, time
for started in range(100):
    try:
        if os.fork() == 0: time.sleep(300)
    except OSError: break
print(started)";
    on_every_scene(|scene| {
        let state = |ran: &Ran| ran.json()["sandbox"]["protections"]["limits"].clone();
        scene.python(&["--max-memory", "200M"], "bytearray(50 << 20)").run().passed();
        let ran = scene.python(&["--json", "--max-memory", "200M"], "b'x' * (400 << 20)").run();
        assert_ne!(ran.code, 0);
        assert_eq!(state(&ran)["state"], if state(&ran)["by"][0] == "cgroup" { "enforced" } else { "partial" });

        let ran = scene.python(&["--json", "--max-procs", "10"], fork).run().passed();
        let started: u32 = ran.json()["stdout"].as_str().unwrap().trim().parse().unwrap();
        match state(&ran)["state"].as_str().unwrap() {
            "enforced" => assert_eq!(started, 9),
            // Other tests run as the same user, and their processes count.
            "partial" => assert!(started < 99),
            _ => assert_eq!(scene.user, User::Root),
        }
    });
}

#[test]
fn shared_memory_system_v_objects_and_metadata_work_inside() {
    let code = "import ctypes, os
from multiprocessing import shared_memory
mine = shared_memory.SharedMemory(create=True, size=8); mine.buf[0] = 7
again = shared_memory.SharedMemory(mine.name); assert again.buf[0] == 7
print(mine.name); mine.unlink()
libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_long
segment = libc.shmget(1234, 4096, 0o1600)
assert segment >= 0 and libc.shmget(1234, 0, 0) == segment and libc.shmat(segment, None, 0) != -1
open('f', 'w').close(); os.symlink('/etc/passwd', 'l')
os.chmod('f', 0o604); os.utime('f', ns=(1, 2_000_000_003)); os.utime('l', (5, 6), follow_symlinks=False); os.lchown('l', -1, -1)
found = os.stat('f'); assert (found.st_mode & 0o777, found.st_mtime_ns, os.lstat('l').st_mtime) == (0o604, 2_000_000_003, 6)
os.fchmod(os.memfd_create('m'), 0o600); os.fchmod(os.pipe()[0], 0o600)
master, slave = os.openpty(); os.write(os.open(os.ttyname(slave), os.O_RDWR), b'x'); assert os.read(master, 1) == b'x'
os.chmod(os.ttyname(slave), 0o600); assert os.fstat(slave).st_mode & 0o777 == 0o600
totals, SHM_INFO, SEM_INFO, MSG_INFO = ctypes.create_string_buffer(256), 14, 19, 12
assert min(libc.shmctl(0, SHM_INFO, totals), libc.semctl(0, 0, SEM_INFO, totals), libc.msgctl(0, MSG_INFO, totals)) >= 0
assert libc.shmctl(segment, 0, None) == 0 and libc.shmget(1234, 0, 0) == -1";
    on_every_scene(|scene| _ = scene.python(&[], code).run().passed());
    let Some(scene) = Scene::on(Host::DOCKER, User::Unprivileged) else { return };
    let temp = scene
        .python(
            &[],
            "import os; os.open('/dev/shm/left', os.O_RDWR | os.O_CREAT | os.O_EXCL); print(os.environ['TMPDIR'])",
        )
        .run()
        .passed()
        .stdout;
    assert!(!Path::new(&temp.trim().replace("/tmp", "/dev/shm")).exists() && !Path::new("/dev/shm/left").exists());
}

#[test]
fn output_that_cannot_be_written_is_no_success() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    Scene::new().shell(&[], "echo lost").with(|command| command.stdout(full)).run().exited(125).said("No space left");
}
