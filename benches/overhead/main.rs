//! What a run costs, against bubblewrap and against no sandbox at all.

mod growth;
mod race;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/cli/support/mod.rs"]
mod support;

use race::{Clock, Entrant, HOSTS, PATH, median, new_scene, print_ratios, race};
use support::{Host, Scene};

const BUBBLEWRAP: &str = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp /bin/true";

const TIMED_LOOP: &str = "import os, socket, sys, timeit
data = os.path.abspath('tests/data')
server = socket.create_server(('127.0.0.1', 0)); at = server.getsockname()
own = socket.socket(type=socket.SOCK_DGRAM); own.bind(('127.0.0.1', 0)); address = own.getsockname()
print(timeit.timeit(sys.argv[1], globals=globals(), number=2000) / 2000 * 1e6)";

const INTERRUPTED_LOOP: &str = "import os, signal
signals = failures = 0
def count(*_):
    global signals; signals += 1
signal.signal(signal.SIGALRM, count); signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
while signals < 5000:
    try: os.unlink('absent')
    except InterruptedError: failures += 1
    except FileNotFoundError: pass
signal.setitimer(signal.ITIMER_REAL, 0)
print(f'signals that fail an unlink in a tight loop, without namespaces: {failures / signals:.1%}')";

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
        ("opening", opening),
        ("calls", calls),
        ("trees", trees),
        ("growth", growth::all),
        ("projects", projects),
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
    let medians = race(&mut scene, PATH, (60, 15), Clock::Wall, &entrants);
    print_ratios("/bin/true under bubblewrap", &[HOSTS[0].0, HOSTS[1].0, "with the sandbox off"], &medians);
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
    let medians = race(&mut scene, PATH, (25, 1), Clock::Wall, &entrants);
    let title = "reading 180,000 files under a C program's Landlock and seccomp";
    print_ratios(title, &[HOSTS[0].0, HOSTS[1].0, "bare"], &medians);
}

fn calls() {
    let mut scene = new_scene();
    scene.write("tests/data", "");
    scene.commit_all();
    time_call(&mut scene, "opening /dev/null to write", "os.close(os.open('/dev/null', os.O_WRONLY))");
    time_call(&mut scene, "opening a project's file to write", "os.close(os.open(data, os.O_WRONLY))");
    time_call(&mut scene, "access", "os.access(data, os.R_OK)");
    time_call(&mut scene, "rename", "os.rename(data, data)");
    time_call(&mut scene, "chmod", "os.chmod(data, 0o644)");
    time_call(
        &mut scene,
        "making and removing a file in the root",
        "os.close(os.open('f', os.O_CREAT)); os.unlink('f')",
    );
    time_call(&mut scene, "a loopback connection", "socket.create_connection(at).close(); server.accept()[0].close()");
    time_call(&mut scene, "a loopback datagram", "own.sendto(b'x', address); own.recv(1)");
    scene.write("interrupt.py", INTERRUPTED_LOOP);
    scene.host = Host::DOCKER;
    print!("{}", scene.palisade(["run", "--", "python3", "interrupt.py"]).run().passed().stdout);
    scene.write_secret(".env");
    time_call(&mut scene, "stat, with a file to hide", "os.stat(data)");
    for (place, path) in
        [("in /usr", "os.__file__"), ("by its full path", "data"), ("by a relative one", "'tests/data'")]
    {
        let title = format!("opening a file to read {place}, with a file to hide");
        time_call(&mut scene, &title, &format!("os.close(os.open({path}, os.O_RDONLY))"));
    }
}

/// Prints the median of what each host adds to a Python statement. The loop times itself, to leave starting out.
fn time_call(scene: &mut Scene, title: &str, statement: &str) {
    let mut added = [Vec::new(), Vec::new()];
    let words = ["python3", "-c", TIMED_LOOP, statement];
    for _ in 0..9 {
        scene.host = Host::NATIVE;
        let bare: f64 = scene.program(words).run().passed().stdout.trim().parse().unwrap();
        for (added, (_, host)) in added.iter_mut().zip(HOSTS) {
            scene.host = host;
            let ran = scene.palisade(["run", "--"]).args(words).run();
            added.push(ran.passed().stdout.trim().parse::<f64>().unwrap() - bare);
        }
    }
    let [with, without] = added.map(median);
    println!("{title}: adds {with:.1} µs with namespaces, and {without:.1} µs without");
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
        (30, 8),
        Clock::Wall,
        &["small", "wide", "middling", "deep"].map(|tree| Entrant(command.clone(), tree, Host::NATIVE)),
    );
    println!("start-up in a small repository: {:.2} ms", medians[0]);
    for (directories, median) in ["200", "2,000", "10,000"].iter().zip(&medians[1..]) {
        println!("  200,000 files in {directories} directories: {median:.2} ms, {:.2} times", median / medians[0]);
    }
}

fn projects() {
    let mut scene = new_scene();
    scene.copy(&support::tool("python/click").expect("run `make tools`"), ".");
    let path = scene.install_python(".venv", "pytest-cov click").expect("run `make tools`");
    compare_hiding(&mut scene, &path, "click's test suite", 25, ".venv/bin/pytest -q");

    let mut scene = new_scene();
    scene.copy(&support::tool("rust/tempfile").expect("run `make tools`"), ".");
    let path = scene.install_rust().expect("run `make tools`");
    compare_hiding(&mut scene, &path, "a cold build of tempfile", 10, "sh -c 'cargo clean && cargo build'");
}

/// Races `command` in a repository, with and without a file to hide.
fn compare_hiding(scene: &mut Scene, path: &str, title: &str, rounds: usize, command: &str) {
    scene.set_up("git init -q");
    scene.write_secret(".env");
    let binary = scene.binary();
    let confined = |options, host| Entrant(format!("{} run {options} -- {command}", binary.display()), ".", host);
    let bare = || Entrant(command.into(), ".", Host::NATIVE);
    let entrants = [
        bare(),
        confined("", Host::NATIVE),
        confined("--unhide .env", Host::DOCKER),
        confined("", Host::DOCKER),
        bare(),
    ];
    let medians = race(scene, path, (rounds, 1), Clock::Wall, &entrants);
    print_ratios(title, &["with namespaces", "without namespaces", "without, hiding .env"], &medians);
}
