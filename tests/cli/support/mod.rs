//! Throwaway homes and workspaces, simulated hosts, and ways to run things in them.

mod binary;
pub mod engine;
pub mod guards;
mod host;
mod launch;
pub mod network;
pub mod registry;
mod scene;
pub mod toolchains;

use std::{
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::Child,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

pub use host::{Host, Landlock, Namespaces};
pub use launch::{Launch, Ran};
pub use scene::{
    Scene, User, guarded_and_not, on_both_hosts, on_every_scene, unguarded, with_namespaces, without_namespaces,
};

/// Debian's, which every user can run.
pub const PYTHON: &str = "/usr/bin/python3";

/// Says why a test cannot run here. In CI that is a failure.
pub fn cannot_run(why: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "this test must run in CI, but {why}");
    let line = format!("skipped: {}: {why}\n", std::thread::current().name().unwrap_or("unnamed"));
    // The harness would swallow `eprintln!`, and print only `ok`.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    if let Some(list) = std::env::var_os("SKIPPED_TESTS") {
        std::fs::File::options().append(true).open(list).unwrap().write_all(line.as_bytes()).unwrap();
    }
}

/// Runs `work` on a throwaway thread, which has the test's name.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let named = std::thread::Builder::new().name(std::thread::current().name().unwrap_or("unnamed").into());
    let ended = std::thread::scope(|scope| named.spawn_scoped(scope, work).unwrap().join());
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Whether the system has this program, or else the reason for a skip.
pub fn installed(program: &str) -> bool {
    let is_there = ["/usr/local/bin", "/usr/bin", "/usr/sbin"].iter().any(|it| Path::new(it).join(program).exists());
    if !is_there {
        cannot_run(&format!("{program} is not installed"));
    }
    is_there
}

/// Whether the system's Node.js has `--env-file`, or else the reason for a skip.
pub fn node_reads_env_files() -> bool {
    succeeds(&["node", "--env-file=/dev/null", "--eval=0"], "Node.js 20.6 or later is not installed")
}

/// Whether the system's Python has pip, or else the reason for a skip.
pub fn has_pip() -> bool {
    succeeds(&[PYTHON, "-m", "pip", "--version"], "the system's Python has no pip")
}

fn succeeds(argv: &[&str], why_not: &str) -> bool {
    let mut command = std::process::Command::new(argv[0]);
    let ran = command.args(&argv[1..]).env_clear().env("PATH", "/usr/local/bin:/usr/bin").output();
    let has_succeeded = ran.is_ok_and(|ran| ran.status.success());
    if !has_succeeded {
        cannot_run(why_not);
    }
    has_succeeded
}

/// Something that `tests/tools.sh` has fetched, or else the reason for a skip.
pub fn tool(name: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools").join(name);
    if !path.exists() {
        cannot_run(&format!("{} is missing; `make tools` fetches it, or says why not", path.display()));
    }
    path.exists().then_some(path)
}

/// Letters and digits that appear nowhere else.
pub fn made_up(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Leaves the rest of the output unread.
pub fn first_line(child: &mut Child) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    line.trim().to_owned()
}

pub fn send(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

/// The processes whose command line holds `marker`.
pub fn processes_with(marker: &str) -> Vec<i32> {
    let pids = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let has_marker = |pid: &i32| {
        std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| String::from_utf8_lossy(&line).contains(marker))
    };
    pids.filter(has_marker).collect()
}
