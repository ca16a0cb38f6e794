//! What a run costs, against bubblewrap and against no sandbox at all.

mod calls;
mod containers;
mod growth;
mod race;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/cli/support/mod.rs"]
mod support;

use race::{Clock, Entrant, HOSTS, PATH, new_scene, print_ratios, race};
use support::{Host, Scene};

const BUBBLEWRAP: &str = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp /bin/true";

fn fill(scene: &Scene, root: &str, directories: usize, files_each: usize) {
    for directory in 0..directories {
        for file in 0..files_each {
            scene.write(format!("{root}/{}/{}/{file}.txt", directory / 50, directory % 50), "some text\n");
        }
    }
}

/// `cargo bench --bench overhead -- calls` runs one part.
fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts = [
        ("start", start as fn()),
        ("extras", extras),
        ("opening", opening),
        ("calls", calls::all),
        ("trees", trees),
        ("written", written),
        ("growth", growth::all),
        ("projects", projects),
        ("containers", containers::all),
    ];
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            part();
        }
    }
}

/// With the sandbox off, a run still decides, logs, masks and searches the workspace.
fn start() {
    let mut scene = new_scene();
    scene.write("README", "");
    scene.commit_all();
    let run = |options, host| Entrant(format!("{} run {options} -- /bin/true", scene.binary().display()), ".", host);
    let bubblewrap = || Entrant(BUBBLEWRAP.into(), ".", Host::NATIVE);
    let entrants =
        [bubblewrap(), run("", Host::NATIVE), run("", Host::DOCKER), run("--sandbox off", Host::NATIVE), bubblewrap()];
    let medians = race(&mut scene, PATH, (40, 10), Clock::Wall, &entrants);
    print_ratios("/bin/true under bubblewrap", &[HOSTS[0].0, HOSTS[1].0, "with the sandbox off"], &medians);
}

/// What a shim adds to a start, and what an environment of hard links does.
fn extras() {
    let mut scene = new_scene();
    scene.set_up("git init -q plain; git init -q linked");
    scene.install_python("linked/.venv", "pytest-cov click pre-commit").expect("run `make tools`");
    scene.typed("shim true").passed();
    scene.set_up("sleep 3");
    let run = format!("{} run -- true", scene.binary().display());
    let shim = format!("{}/.local/share/palisade-shims/true", scene.home.display());
    let entrants = [(&run, "plain"), (&shim, "plain"), (&run, "linked"), (&run, "plain")]
        .map(|(command, tree)| Entrant(command.clone(), tree, Host::NATIVE));
    let medians = race(&mut scene, PATH, (20, 8), Clock::Wall, &entrants);
    print_ratios("a plain start", &["through a shim", "with uv's environment"], &medians);
}

/// The tree is read three times, so that starting is a small part.
fn opening() {
    const READ: &str = "grep -r --files-without-match text files files files";
    let mut scene = new_scene();
    scene.write("floor.c", include_str!("floor.c"));
    scene.set_up("cc -O2 -o floor floor.c");
    scene.commit_all();
    fill(&scene, "files", 300, 200);
    let floor = || Entrant(format!("./floor {READ}"), ".", Host::NATIVE);
    let confined = |host| Entrant(format!("{} run -- {READ}", scene.binary().display()), ".", host);
    let bare = Entrant(READ.into(), ".", Host::NATIVE);
    let entrants = [floor(), confined(Host::NATIVE), confined(Host::DOCKER), bare, floor()];
    let medians = race(&mut scene, PATH, (7, 1), Clock::Wall, &entrants);
    let title = "reading 180,000 files under a C program's Landlock and seccomp";
    print_ratios(title, &[HOSTS[0].0, HOSTS[1].0, "bare"], &medians);
}

fn trees() {
    let (mut scene, path) = (new_scene(), PATH);
    fill(&scene, "small", 1, 10);
    fill(&scene, "wide", 200, 1000);
    fill(&scene, "middling", 2000, 100);
    fill(&scene, "deep", 10_000, 20);
    scene.set_up("for tree in small wide middling deep; do git init -q $tree; done; sleep 3");
    let command = format!("{} run -- /bin/true", scene.binary().display());
    let medians = race(
        &mut scene,
        path,
        (15, 5),
        Clock::Wall,
        &["small", "wide", "middling", "deep"].map(|tree| Entrant(command.clone(), tree, Host::NATIVE)),
    );
    println!("start-up in a small repository: {:.2} ms", medians[0]);
    for (directories, median) in ["200", "2,000", "10,000"].iter().zip(&medians[1..]) {
        println!("  200,000 files in {directories} directories: {median:.2} ms, {:.2} times", median / medians[0]);
    }
}

/// What a secret adds to a run that writes a file, which then has to be searched.
fn written() {
    let mut scene = new_scene();
    fill(&scene, "files", 2000, 100);
    scene.set_up("git init -q; sleep 3");
    let command = |variable| format!("env {variable} {} run -- cp files/0/0/0.txt built", scene.binary().display());
    let commands = [command("MODE=fast".to_owned()), command(format!("API_TOKEN={}", support::made_up(32)))];
    for (label, host) in HOSTS {
        let medians = race(&mut scene, PATH, (15, 5), Clock::Wall, &commands.clone().map(|it| Entrant(it, ".", host)));
        println!(
            "writing a file among 200,000 {label}: {:.2} ms; with a secret, {:.2} times",
            medians[0],
            medians[1] / medians[0]
        );
    }
}

fn projects() {
    let mut scene = new_scene();
    scene.copy(&support::tool("python/click").expect("run `make tools`"), ".");
    let path = scene.install_python(".venv", "pytest-cov click").expect("run `make tools`");
    compare_hiding(&mut scene, &path, "click's test suite", 11, ".venv/bin/pytest -q");

    let mut scene = new_scene();
    scene.copy(&support::tool("rust/tempfile").expect("run `make tools`"), ".");
    let path = scene.install_rust().expect("run `make tools`");
    compare_hiding(&mut scene, &path, "a cold build of tempfile", 5, "sh -c 'cargo clean && cargo build'");
}

/// Races `command` in a repository, with and without a file that holds a secret.
fn compare_hiding(scene: &mut Scene, path: &str, title: &str, rounds: usize, command: &str) {
    scene.set_up("git init -q");
    scene.write_secret(".env");
    let binary = scene.binary();
    let confined = |options, host| Entrant(format!("{} run {options} -- {command}", binary.display()), ".", host);
    let bare = || Entrant(command.into(), ".", Host::NATIVE);
    let entrants = [
        bare(),
        confined("--unhide .env", Host::NATIVE),
        confined("", Host::NATIVE),
        confined("--unhide .env", Host::DOCKER),
        confined("", Host::DOCKER),
        bare(),
    ];
    let medians = race(scene, path, (rounds, 1), Clock::Wall, &entrants);
    print_ratios(
        title,
        &["with namespaces", "with, and a secret", "without namespaces", "without, and a secret"],
        &medians,
    );
}
