//! The library, inside someone else's multi-threaded program.

mod released;
#[allow(dead_code, unused_imports, reason = "shared with the tests of the binary")]
#[path = "../cli/support/mod.rs"]
mod support;

use std::{
    env, fs,
    path::Path,
    sync::{Arc, Barrier, Mutex, mpsc},
    thread,
    time::Duration,
};

use nix::sys::{
    prctl::get_child_subreaper,
    wait::{Id, WaitPidFlag, waitid},
};
use palisade::{
    Capability, CapabilityRequest, Network, OutputStream, Protection, ProtectionState, Request, SandboxMode, Source,
    Status, authorize_capability, run_configured_command, run_configured_command_blocking as run,
};
use serde_json::Value;
use support::{eventually, made_up, on_both_hosts, processes_with};
use tokio::runtime::{Builder, Runtime};

/// Runs `test` in a copy of this program with a throwaway home, with and without namespaces.
fn in_own_process(test: fn()) {
    const INSIDE: &str = "LIBRARY_TEST_NAMESPACES";
    if let Ok(expected) = env::var(INSIDE) {
        test();
        let report = run(Request::argv(["true"]).directory("../outside")).sandbox;
        let by = &report.protections[&Protection::ProcessTree].by;
        assert_eq!(by.concat().contains("namespace").to_string(), expected, "{by:?}");
        return;
    }
    let name = thread::current().name().unwrap().to_owned();
    on_both_hosts(|scene| {
        let temp = scene.root.join("temp");
        scene.directory(&temp);
        let copy = scene.program([scene.reachable(&env::current_exe().unwrap())]);
        let copy = copy.args(["--exact", &name]).env("TMPDIR", temp);
        copy.env(INSIDE, scene.host.has_namespaces().to_string()).run().passed().printed(" 1 passed");
    });
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn entries(directory: impl AsRef<Path>) -> Vec<std::path::PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_request_can_protect_files_and_fail_on_a_change() {
    in_own_process(|| {
        let touch = |file: &str| Request::argv(["touch", file]).fail_on_change(true);
        assert_eq!(run(touch("plain")).status, Status::Passed);
        for request in [touch(".envrc"), touch("new.lock").protect("*.lock")] {
            let result = run(request);
            assert_eq!((result.rule.as_deref(), result.process_exit_code()), (Some("fail-on-change"), 126));
            assert_eq!(result.changed.len(), 1);
        }
    });
}

/// What a run could leave behind, or change, in its caller.
fn footprint() -> String {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    let watched = ["SigBlk", "SigIgn", "SigCgt", "Threads", "Umask", "NoNewPrivs", "Seccomp", "Cap"];
    let status: Vec<_> = status.lines().filter(|line| watched.iter().any(|key| line.starts_with(key))).collect();
    let any_child = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
    let children = waitid(Id::All, any_child);
    // Palisade keeps one directory for all of a user's runs.
    let temp: Vec<_> = entries(env::temp_dir()).into_iter().flat_map(entries).collect();
    let settings = (get_child_subreaper(), env::current_dir(), env::vars_os().collect::<Vec<_>>());
    let limits = fs::read_to_string("/proc/self/limits").unwrap();
    format!("{:#?}", (status, children, entries("/proc/self/fd"), temp, settings, limits))
}

#[track_caller]
fn returns_to(before: &str) {
    // A thread that has done its work may still be ending.
    let _ = std::panic::catch_unwind(|| eventually("nothing is left", || footprint() == before));
    assert_eq!(footprint(), before);
}

fn phases() -> Vec<String> {
    let log = Path::new(&env::var("HOME").unwrap()).join(".local/state/palisade/audit.jsonl");
    let phase = |line: &str| serde_json::from_str::<Value>(line).unwrap()["phase"].as_str().unwrap().to_owned();
    fs::read_to_string(log).unwrap().lines().map(phase).collect()
}

#[test]
fn sixty_four_runs_at_once_leak_nothing() {
    in_own_process(|| {
        let (before, marker) = (footprint(), format!("900.{}", fastrand::u64(..)));
        // None ends until all have begun, and each leaves a process and a temporary file.
        let script = format!("sleep {marker} & mktemp >&2; touch began-$0; until [ -e go ]; do sleep 0.2; done; cat");
        let request = |id: usize| {
            let request = Request::argv(["sh", "-c", &script, &id.to_string()]).stdin(id.to_string());
            request.timeout(Duration::from_secs(200))
        };
        let start = Barrier::new(8);
        let eight = |thread: usize| {
            start.wait();
            runtime().block_on(async {
                let ids = thread * 8..thread * 8 + 8;
                let runs: Vec<_> = ids.map(|id| (id, tokio::spawn(run_configured_command(request(id))))).collect();
                for (id, run) in runs {
                    let result = run.await.unwrap();
                    assert_eq!((result.status, &result.stdout), (Status::Passed, &id.to_string()), "{result:?}");
                    fs::remove_file(result.stderr.trim()).unwrap();
                }
            });
        };
        thread::scope(|scope| {
            (0..8).for_each(|thread| _ = scope.spawn(move || eight(thread)));
            eventually("all have begun", || entries(".").len() == 64);
            fs::write("go", "").unwrap();
        });
        // The last run to end has found the temp directory empty, or the next does.
        assert_eq!(run(Request::argv(["true"])).status, Status::Passed);
        returns_to(&before);
        assert!(processes_with(&marker).is_empty());
        assert_eq!(phases().iter().filter(|phase| *phase == "completed").count(), 65);
    });
}

#[test]
fn a_run_outlives_the_thread_that_started_it() {
    in_own_process(|| {
        let runtime = runtime();
        let request = Request::argv(["sh", "-c", "touch began; until [ -e go ]; do sleep 0.05; done; echo alive"]);
        let mut future = Box::pin(run_configured_command(request));
        let until_it_began = async {
            while !Path::new("began").exists() {
                assert!(tokio::time::timeout(Duration::from_millis(10), &mut future).await.is_err());
            }
        };
        let starter = || {
            runtime.block_on(until_it_began);
            fs::canonicalize("/proc/thread-self").unwrap()
        };
        let task = thread::scope(|scope| scope.spawn(starter).join().unwrap());
        eventually("the thread is gone", || !task.exists());
        fs::write("go", "").unwrap();
        let result = runtime.block_on(future);
        assert_eq!((result.status, &*result.stdout), (Status::Passed, "alive\n"));
    });
}

#[test]
fn dropping_the_future_ends_the_tree_and_logs_it() {
    in_own_process(|| {
        let (before, marker) = (footprint(), format!("900.{}", fastrand::u64(..)));
        let script = format!("trap '' TERM; setsid sleep {marker} & echo began; sleep {marker}");
        let (sender, mut output) = tokio::sync::mpsc::unbounded_channel();
        let request = Request::argv(["sh", "-c", &script]).on_output(move |_, _| _ = sender.send(()));
        runtime().block_on(async {
            tokio::select! {
                result = run_configured_command(request) => panic!("{result:?}"),
                _ = output.recv() => {}
            }
        });
        assert!(processes_with(&marker).is_empty());
        assert_eq!(phases(), ["requested", "granted", "started", "cancelled"]);
        returns_to(&before);

        // Also at each point before the command starts.
        for polls in 1..6 {
            let runtime = runtime();
            let mut future = Box::pin(run_configured_command(Request::argv(["sleep", &marker])));
            (0..polls)
                .for_each(|_| _ = runtime.block_on(async { tokio::time::timeout(Duration::ZERO, &mut future).await }));
            drop(future);
            assert_eq!((phases().pop().unwrap(), processes_with(&marker)), ("cancelled".into(), vec![]));
        }
        returns_to(&before);
    });
}

#[test]
fn output_is_streamed_whole_and_redacted() {
    in_own_process(|| {
        let (secret, seen) = (made_up(24), Arc::new(Mutex::new(Vec::new())));
        let sink = Arc::clone(&seen);
        let script = "echo $PHRASE >&2; until [ -e heard ]; do sleep 0.05; done; seq 50000";
        let request = Request::argv(["sh", "-c", script]).env("PHRASE", &secret).secret("PHRASE").output_limit(6);
        assert!(!format!("{request:?}").contains(&secret));
        let result = run(request.on_output(move |stream, bytes| {
            sink.lock().unwrap().extend_from_slice(bytes);
            if stream == OutputStream::Stderr {
                fs::write("heard", "").unwrap();
            }
        }));
        let seen = String::from_utf8(seen.lock().unwrap().clone()).unwrap();
        assert_eq!((seen.lines().next(), seen.lines().count()), (Some("[redacted]"), 50_001));
        assert_eq!((&*result.stdout, result.truncated, result.redactions), ("50000\n", true, 1));
    });
}

#[test]
fn a_stuck_callback_does_not_hold_up_the_timeout() {
    in_own_process(|| {
        let (release, released) = mpsc::channel::<()>();
        let released = Mutex::new(released);
        let request = Request::argv(["yes"]).timeout(Duration::from_millis(200));
        let result = run(request.on_output(move |_, _| _ = released.lock().unwrap().recv()));
        assert_eq!((result.status, result.process_exit_code()), (Status::TimedOut, 124));
        drop(release);
    });
}

#[test]
fn the_builder_reaches_the_config_and_the_sandbox() {
    in_own_process(|| {
        fs::create_dir("app").unwrap();
        fs::write("../outside/data", "shared").unwrap();
        let config = "[commands.show]\nrun = 'cat'\nargs.positional = 'text'\nsandbox.read = '../../outside'\n";
        fs::write("app/palisade.toml", config).unwrap();
        let show = Request::named("show").args(["../../outside/data"]).directory("app");
        assert_eq!(run(show.clone()).rule.as_deref(), Some("trust"));
        assert_eq!(run(show.clone().trust_config(true)).stdout, "shared");
        assert_eq!(run(show.trust_config(true).source(Source::Model)).rule.as_deref(), Some("source"));

        let read = Request::argv(["cat", "../outside/data"]).sandbox(SandboxMode::Required).network(Network::None);
        assert_eq!(run(read.clone().explain(true)).denials[0].operation, "read");
        // The blocking form also works where a runtime is already being driven.
        let result = runtime().block_on(async { run(read.read("../outside").audit_log("../home/own.jsonl")) });
        assert_eq!(result.stdout, "shared");
        assert_eq!(result.sandbox.protections[&Protection::FsRead].state, ProtectionState::Enforced);
        assert!(fs::read_to_string("../home/own.jsonl").unwrap().contains(&result.audit_hash.unwrap()));
    });
}

#[test]
fn a_bad_value_is_an_error_result() {
    in_own_process(|| {
        let touch = || Request::argv(["touch", "ran"]);
        for (request, cause) in [
            (Request::argv([""; 0]), "no program"),
            (Request::named("test"), "no config"),
            (Request::line("touch").args(["ran"]), "takes no arguments"),
            (touch().args(["a\0b"]), "NUL"),
            (touch().env("A", "a\0b"), "NUL"),
            (touch().env("A=B", ""), "name"),
            (touch().allow_host("a b"), "a b"),
            (touch().directory("absent"), "absent"),
            (touch().profile("rusty"), "rust"),
            (touch().max_procs(0), "at least 1"),
        ] {
            let result = run(request);
            assert!(result.status == Status::Error && result.error.as_ref().unwrap().contains(cause), "{result:?}");
        }
        assert!(!Path::new("ran").exists());
        assert_eq!(run(touch().timeout(Duration::MAX).output_limit(usize::MAX)).status, Status::Passed);
    });
}

#[test]
fn a_decision_needs_a_rule_trust_and_any_approval_that_is_asked_for() {
    in_own_process(|| {
        let rule_for = |question: &CapabilityRequest| authorize_capability(question.clone()).rule;
        let fetch = CapabilityRequest::new(Capability::Network).host("https://203.0.113.7/v1");
        assert_eq!(rule_for(&fetch).unwrap(), "capability");
        fs::write("palisade.toml", "[[allow]]\ncapability = 'network'\nhosts = '203.0.113.7'\n").unwrap();
        assert_eq!(rule_for(&fetch).unwrap(), "trust");
        let fetch = fetch.trust_config(true);
        assert_eq!(rule_for(&fetch), None);
        assert!(phases().ends_with(&["requested".into(), "granted".into()]));
        assert!(rule_for(&fetch.clone().host("other.example.invalid")).is_some());
        assert_eq!(rule_for(&fetch.clone().source(Source::Agent)).unwrap(), "source");
        assert_eq!(rule_for(&fetch.clone().approval("session", None)).unwrap(), "approval");
        assert_eq!(rule_for(&fetch.audit_log("/proc/none/log")).unwrap(), "error");
    });
}
