//! Many runs at once, cancelled and killed at random, leave nothing behind.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;

use crate::support::{Host, PYTHON, Ran, Scene, User, eventually, made_up, on_both_hosts, processes_with, send};

const TIME_LIMIT: Duration = Duration::from_secs(600);
/// What to run, and how it ends if left alone.
const JOBS: [(&[&str], &str, i32); 5] = [
    (&[], "true", 0),
    (&[], "t=$(mktemp -d) && seq 9999 > $t/b && rm $t/b && rmdir $t; seq 9999; exit 3", 3),
    (&[], "setsid sh -c 'trap \"\" TERM; sleep 300; :' $0 & sleep 0.02", 0),
    (&["--timeout", "50ms"], "sleep 300; :", 124),
    (&["--explain"], "cat ../outside/canary", 1),
];

fn storm(host: Host, runs: usize, at_once: usize) {
    let Some(scene) = Scene::on(host, User::Unprivileged) else { return };
    scene.write(scene.outside.join("canary"), "x");
    let (temp, marker, deadline) = (scene.root.join("t"), made_up(20), Instant::now() + TIME_LIMIT);
    scene.directory(&temp);
    let mounts = || fs::read_to_string("/proc/self/mountinfo").unwrap();
    let (mounts_before, next, undisturbed) = (mounts(), AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        for number in
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|number| *number < runs)
        {
            assert!(Instant::now() < deadline, "out of time after {number} runs");
            let mut random = fastrand::Rng::with_seed(number as u64);
            let (options, script, code) = JOBS[random.usize(..JOBS.len())];
            let child = scene.shell(options, script).args([&marker]).env("TMPDIR", &temp).spawn();
            let signal = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGKILL].get(random.usize(..6)).copied();
            if let Some(signal) = signal {
                std::thread::sleep(Duration::from_micros(random.u64(..at_once as u64 * 5000)));
                send(&child, signal);
            }
            let ran = Ran::of(child).never_showed("panicked");
            assert!(
                ran.code == code || signal.is_some_and(|signal| ran.code == 128 + signal as i32),
                "run {number}: {ran:?}"
            );
            undisturbed.fetch_add(usize::from(ran.code == code), Ordering::Relaxed);
        }
    };
    std::thread::scope(|scope| (0..at_once).for_each(|_| _ = scope.spawn(work)));

    // A process that is gone holds no descriptor.
    eventually("every process is gone", || processes_with(&marker).is_empty());
    scene.palisade(["clean", "--all"]).run().passed();
    assert_eq!(fs::read_dir(&temp).unwrap().count(), 0);
    assert_eq!(mounts(), mounts_before);
    scene.palisade(["audit", "verify"]).run().passed();
    println!("{host:?}: {runs} runs, {} of them cut short", runs - undisturbed.into_inner());
}

#[test]
fn a_short_storm_leaves_nothing_behind() {
    [Host::NATIVE, Host::DOCKER].into_iter().for_each(|host| storm(host, 60, 8));
}

#[test]
#[ignore = "takes minutes; `make stress` runs it"]
fn ten_thousand_runs_leave_nothing_behind() {
    [Host::NATIVE, Host::DOCKER].into_iter().for_each(|host| storm(host, 5000, 64));
}

#[test]
fn a_command_that_floods_forks_or_never_reads_does_not_hang_the_run() {
    // At most 127 processes, which all ignore SIGTERM and leave their session.
    let swarm = "import os, signal, time
signal.signal(15, signal.SIG_IGN)
for _ in range(7):
    try: os.fork() or os.setsid()
    except OSError: pass
time.sleep(300)";
    on_both_hosts(|scene| {
        let marker = made_up(20);
        scene.shell(&["--json", "--timeout", "300ms"], "yes & yes >&2").run().exited(124);
        scene
            .shell(&["--timeout", "1s", "--max-procs", "50"], r#""$1" -c "$2" $0"#)
            .args([&marker, PYTHON, swarm])
            .run()
            .exited(124);
        assert_eq!(processes_with(&marker), [0; 0]);
        let input = scene.write("input", vec![b'x'; 4 << 20]);
        scene.shell(&[], "true").input(scene.read(&input)).run().passed();
        scene.shell(&[], "true").with(|command| command.stdin(fs::File::open(&input).unwrap())).run().passed();
    });
}

#[test]
#[ignore = "slow: `make stress` runs it"]
fn a_hundred_fresh_npm_installs_pass_without_namespaces() {
    crate::nothing_lost::files::install_afresh(100);
}
