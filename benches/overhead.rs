//! What a run costs, against bubblewrap and against no sandbox at all.
//!
//! Commands take turns under hyperfine, as an unprivileged user. Each figure is the median of the rounds' ratios.

#[allow(dead_code, unused_imports)]
#[path = "../tests/cli/support/mod.rs"]
mod support;

use support::{Host, Scene, User};

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const BUBBLEWRAP: &str = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp /bin/true";
const HOSTS: [(&str, Host); 2] = [("with namespaces", Host::NATIVE), ("without namespaces", Host::DOCKER)];

const CONNECT_LOOP: &str = "import socket
server = socket.create_server(('127.0.0.1', 0))
for _ in range(2000):
    with socket.create_connection(server.getsockname()): server.accept()[0].close()";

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

const DATAGRAM_LOOP: &str = "import socket
own = socket.socket(type=socket.SOCK_DGRAM); own.bind(('127.0.0.1', 0)); address = own.getsockname()
for _ in range(5000): own.sendto(b'x', address); own.recv(1)";

/// Prints the milliseconds that it takes to make and bind so many sockets of a kind.
const BIND_LOOP: &str = "import socket, sys, time
start, sockets = time.perf_counter(), []
for _ in range(int(sys.argv[2])):
    sockets.append(socket.socket(type=getattr(socket, sys.argv[1]))); sockets[-1].bind(('127.0.0.1', 0))
print((time.perf_counter() - start) * 1e3)";

/// A command, the directory to run it in, and the host to run it on.
struct Entrant<'a>(String, &'a str, Host);

#[derive(Clone, Copy)]
enum Clock {
    Wall,
    Cpu,
}

/// The first entrant's median time in milliseconds, and that times each other's median ratio to it. The machine's speed
/// drifts, so only times of one round are compared, and each round starts with another entrant.
fn race(scene: &mut Scene, path: &str, effort: (usize, usize), clock: Clock, entrants: &[Entrant<'_>]) -> Vec<f64> {
    let (rounds, runs) = effort;
    let mut times = vec![Vec::new(); entrants.len()];
    let report = scene.home.join("times.json");
    for round in 0..rounds {
        // A long command needs warming once. A short one also pays for whatever ran just before it.
        let warm_ups = if round == 0 || runs > 1 { "1" } else { "0" };
        for turn in 0..entrants.len() {
            let index = (round + turn) % entrants.len();
            let Entrant(command, directory, host) = &entrants[index];
            scene.host = *host;
            let options = ["hyperfine", "-N", "--warmup", warm_ups, "--runs", &runs.to_string(), "--export-json"];
            let launch = scene.program(options).args([report.to_str().unwrap(), command]);
            launch.cwd(directory).env("PATH", path).run().passed();
            let report: serde_json::Value = serde_json::from_str(&scene.read(&report)).unwrap();
            let millis = |field: &str| report["results"][0][field].as_f64().unwrap() * 1e3;
            times[index].push(match clock {
                Clock::Wall => millis("median"),
                Clock::Cpu => millis("user") + millis("system"),
            });
        }
    }
    scene.host = Host::NATIVE;
    let first = median(times[0].clone());
    let scaled = |own: &Vec<f64>| first * median(own.iter().zip(&times[0]).map(|(own, first)| own / first).collect());
    times.iter().map(scaled).collect()
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// The broker's time should grow no faster than the number of sockets.
fn compare_binding(scene: &Scene) {
    for kind in ["SOCK_STREAM", "SOCK_DGRAM"] {
        let time = |count| scene.python(&[], BIND_LOOP).args([kind, count]).run().passed().stdout.trim().parse();
        let [few, many] = ["100", "1000"].map(|count| median((0..9).map(|_| time(count).unwrap()).collect()));
        println!("binding 100 of {kind} without namespaces: {few:.2} ms; 1,000: {:.2} times", many / few);
    }
}

/// Races `command` on both hosts against `baseline`, and prints the ratios. The baseline runs twice, to show the noise.
fn compare(scene: &mut Scene, path: &str, title: &str, effort: (usize, usize), baseline: Option<&str>, command: &str) {
    let confined = format!("{} run -- {command}", scene.binary().display());
    let mut entrants = vec![Entrant(baseline.unwrap_or(command).into(), ".", Host::NATIVE)];
    entrants.extend(HOSTS.map(|(_, host)| Entrant(confined.clone(), ".", host)));
    entrants.push(Entrant(baseline.unwrap_or(command).into(), ".", Host::NATIVE));
    let medians = race(scene, path, effort, Clock::Wall, &entrants);
    print_ratios(title, &HOSTS.map(|(label, _)| label), &medians);
}

/// The first and the last of `medians` are the baseline's.
fn print_ratios(title: &str, labels: &[&str], medians: &[f64]) {
    println!("{title}: {:.2} ms", medians[0]);
    for (label, median) in labels.iter().chain(&["the baseline again"]).zip(&medians[1..]) {
        println!("  {label:<22}{median:>10.2} ms {:>6.2} times", median / medians[0]);
    }
}

fn fill(scene: &Scene, root: &str, directories: usize, files_each: usize) {
    for directory in 0..directories {
        for file in 0..files_each {
            scene.write(format!("{root}/{}/{}/{file}.txt", directory / 50, directory % 50), "some text\n");
        }
    }
}

fn new_scene() -> Scene {
    Scene::on(Host::NATIVE, User::Unprivileged).expect("the comparison needs user namespaces")
}

/// `cargo bench --bench overhead -- calls` runs one part.
fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts =
        [("basics", basics as fn()), ("calls", calls), ("trees", trees), ("growth", growth), ("projects", projects)];
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            part();
        }
    }
}

fn basics() {
    let (mut scene, path) = (new_scene(), PATH);
    scene.write("README", "");
    scene.commit_all();
    compare(&mut scene, path, "/bin/true under bubblewrap", (60, 15), Some(BUBBLEWRAP), "/bin/true");

    fill(&scene, "files", 300, 200);
    compare(&mut scene, path, "reading 60,000 files, bare", (41, 1), None, "grep -r --files-without-match text files");
}

fn calls() {
    let (mut scene, path) = (new_scene(), PATH);
    scene.write("chmod.py", "import os\nfor _ in range(10_000): os.chmod('chmod.py', 0o644)");
    compare(&mut scene, path, "10,000 chmod calls, bare", (3, 3), None, "python3 chmod.py");
    scene.write("open.py", "import os\nfor _ in range(20_000): os.close(os.open('/dev/null', os.O_WRONLY))");
    compare(&mut scene, path, "20,000 opens for writing, bare", (3, 3), None, "python3 open.py");
    scene.write("create.py", "import os\nfor _ in range(10_000): os.close(os.open('f', os.O_CREAT)); os.unlink('f')");
    scene.commit_all();
    compare(&mut scene, path, "10,000 files made and removed in the root, bare", (3, 3), None, "python3 create.py");
    scene.write("interrupt.py", INTERRUPTED_LOOP);
    scene.host = Host::DOCKER;
    print!("{}", scene.palisade(["run", "--", "python3", "interrupt.py"]).run().passed().stdout);
    scene.host = Host::NATIVE;
    scene.write("connect.py", CONNECT_LOOP);
    compare(&mut scene, path, "2,000 loopback connections, bare", (3, 3), None, "python3 connect.py");
    scene.write("datagrams.py", DATAGRAM_LOOP);
    compare(&mut scene, path, "5,000 loopback datagrams, bare", (3, 3), None, "python3 datagrams.py");
    scene.host = Host::DOCKER;
    compare_binding(&scene);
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

/// Ten times as many things to guard should cost at most ten times as much.
fn growth() {
    let kinds: [(&str, &str, &[&str]); 3] = [
        ("hidden files", "--hide **/*.key", &["a.key"]),
        (".env files", "", &[".env"]),
        ("repositories", "", &[".git/HEAD", ".git/config", ".git/hooks/pre-commit"]),
    ];
    for (kind, options, files) in kinds {
        let mut scene = new_scene();
        for (tree, count) in [("few", 1000), ("many", 10_000)] {
            for number in 0..count {
                for file in files {
                    let line = format!("[core]\nAPI_TOKEN={}\n", support::made_up(20));
                    scene.write(format!("{tree}/{}/{number}/{file}", number / 50), line);
                }
            }
        }
        let command = format!("{} run {options} -- /bin/true", scene.binary().display());
        for (label, host) in HOSTS {
            let entrants = ["few", "many"].map(|tree| Entrant(command.clone(), tree, host));
            let times = race(&mut scene, PATH, (3, 1), Clock::Cpu, &entrants);
            println!("1,000 {kind} {label}: {:.0} ms of CPU; 10,000: {:.1} times", times[0], times[1] / times[0]);
        }
    }
}

fn projects() {
    let mut scene = new_scene();
    scene.copy(&support::tool("python/click").expect("run `make tools`"), ".");
    let path = scene.install_python(".venv", "pytest-cov click").expect("run `make tools`");
    compare_hiding(&mut scene, &path, "click's test suite", 15, ".venv/bin/pytest -q");

    let mut scene = new_scene();
    scene.copy(&support::tool("rust/tempfile").expect("run `make tools`"), ".");
    let path = scene.install_rust().expect("run `make tools`");
    compare_hiding(&mut scene, &path, "a cold build of tempfile", 5, "sh -c 'cargo clean && cargo build'");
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
