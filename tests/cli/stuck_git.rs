//! A repository that makes git hang cannot make Palisade ignore its time limit or a signal.

use std::{
    fs,
    process::Child,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;

use crate::support::{Ran, Scene, eventually, on_both_hosts, send};

/// Far more than it takes, and well under the minute that git is otherwise given.
const SOON: Duration = Duration::from_secs(20);
/// A process that lasts this long is taken to be waiting.
const SETTLED: Duration = Duration::from_millis(300);
const OPTIONS: [&[&str]; 2] = [&["--evidence"], &["--config-ref", "HEAD"]];

/// The ids and names of the processes that work in the scene.
fn processes_in(scene: &Scene) -> Vec<(i32, String)> {
    let mut found = Vec::new();
    for entry in fs::read_dir("/proc").unwrap().flatten() {
        let Ok(pid) = entry.file_name().to_string_lossy().parse() else { continue };
        if fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(&scene.root)) {
            found.push((pid, fs::read_to_string(entry.path().join("comm")).unwrap_or_default()));
        }
    }
    found
}

/// Whether git, or else the command, has started and does not end.
fn is_waiting(scene: &Scene) -> bool {
    let mut waiting = processes_in(scene);
    waiting.retain(|(_, name)| ["git", "sleep"].contains(&name.trim()));
    if waiting.is_empty() {
        return false;
    }
    std::thread::sleep(SETTLED);
    processes_in(scene).iter().any(|process| waiting.contains(process))
}

#[track_caller]
fn ends_soon(scene: &Scene, mut child: Child) -> Ran {
    let deadline = Instant::now() + SOON;
    while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    let has_ended = child.try_wait().unwrap().is_some();
    child.kill().unwrap();
    let ran = Ran::of(child);
    assert!(has_ended, "it was still running after {SOON:?}: {ran:?}");
    eventually("no process is left", || processes_in(scene).is_empty());
    ran
}

/// Calls `test` with each option that makes Palisade run git, and each file as a FIFO.
fn with_each_fifo(test: impl Fn(&Scene, &[&str]) + Sync) {
    let with_fifo = |file: &str| {
        on_both_hosts(|scene| {
            scene.write("palisade.toml", "version = 1\n");
            scene.commit_all();
            for options in OPTIONS {
                scene.shell(options, "true").run().passed();
            }
            scene.set_up(&format!("rm {file} && mkfifo {file}"));
            scene.program(["timeout", "0.2", "git", "status"]).run().exited(124);
            for options in OPTIONS {
                eprintln!("--- {file} with {options:?}");
                test(scene, options);
            }
        });
    };
    // They mostly wait, so all three run at once.
    std::thread::scope(|scope| {
        for file in [".git/config", ".git/HEAD", ".git/index"] {
            scope.spawn(move || with_fifo(file));
        }
    });
}

#[test]
fn the_time_limit_holds() {
    with_each_fifo(|scene, options| {
        let running = scene.shell(&[options, &["--timeout", "1s"]].concat(), "sleep 200").spawn();
        let ran = ends_soon(scene, running);
        assert!([124, 125].contains(&ran.code), "{ran:?}");
    });
}

#[test]
fn a_signal_ends_it() {
    with_each_fifo(|scene, options| {
        for signal in [Signal::SIGINT, Signal::SIGTERM] {
            let mut running = scene.shell(options, "sleep 200").spawn();
            eventually("it waits or gives up", || is_waiting(scene) || running.try_wait().unwrap().is_some());
            // To refuse such a repository outright is as good.
            let mut expected = 125;
            if running.try_wait().unwrap().is_none() {
                send(&running, signal);
                expected = 128 + signal as i32;
            }
            ends_soon(scene, running).exited(expected);
        }
    });
}
