//! What a start may cost, as a count of system calls.

use crate::support::{Host, Scene, User, installed};

/// The manual has the same figures.
const BUDGETS: [(Host, usize); 2] = [(Host::NATIVE, 860), (Host::DOCKER, 945)];

/// Threads that wait for each other make a few more calls on a busy machine.
const TRIES: usize = 5;

/// A run that lasts 10 ms begins to watch for saves. Under strace, even this one may.
const WATCH: usize = 11;

#[test]
fn a_warm_start_keeps_to_its_budget() {
    if !installed("strace") {
        return;
    }
    for (host, budget) in BUDGETS {
        let Some(scene) = Scene::on(host, User::Unprivileged) else { continue };
        scene.write("src/main.c", "int main(void) {}\n");
        scene.commit_all();
        let trace = scene.outside.join("trace");
        let count = |_| {
            let strace = scene.program(["strace", "--follow-forks", "--quiet=all", "--signal=none", "--output"]);
            strace.args([&trace, &scene.binary()]).args(["run", "--", "/bin/true"]).run().passed();
            // A build with debug assertions asks for each descriptor's flags before it closes it.
            let is_a_check = |line: &str| line.contains("F_GETFD");
            // Which descriptors a test inherits is its runner's choice.
            let is_for_a_stray = |line: &str| line.contains("statx(AT_FDCWD, \"/proc/") && line.contains("/fd/");
            let is_a_call = |line: &&str| !line.contains(" resumed>") && !is_a_check(line) && !is_for_a_stray(line);
            let text = scene.read(&trace);
            // Which modules the C library loads to find a user's name is the machine's choice.
            let naming = text.lines().skip_while(|line| !line.contains("getuid()"));
            let naming = naming.take_while(|line| !line.contains("uname(")).filter(is_a_call).count();
            text.lines().filter(is_a_call).count() - naming - if text.contains("inotify_init1") { WATCH } else { 0 }
        };
        let calls = (0..TRIES).map(count).min().unwrap();
        eprintln!("{calls} calls");
        assert!((budget / 2..=budget).contains(&calls), "{calls} calls on {host:?}:\n{}", scene.read(&trace));
    }
}
