//! What the broker adds to one system call.

use crate::{
    race::{HOSTS, median, new_scene},
    support::{Host, Scene},
};

const ROUNDS: usize = 21;

/// It times itself, to leave starting out.
const TIMED_LOOPS: &str = "import os, socket, sys, timeit
data = os.path.abspath('tests/data')
server = socket.create_server(('127.0.0.1', 0)); at = server.getsockname()
own = socket.socket(type=socket.SOCK_DGRAM); own.bind(('127.0.0.1', 0)); address = own.getsockname()
for statement in sys.argv[1:]:
    print(timeit.timeit(statement, globals=globals(), number=1000) / 1000 * 1e6)";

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

/// A title, and a Python statement.
const STATEMENTS: [(&str, &str); 11] = [
    ("stat", "os.stat(data)"),
    ("opening a file in /usr", "os.close(os.open(os.__file__, os.O_RDONLY))"),
    ("access", "os.access(data, os.R_OK)"),
    ("opening a project's file", "os.close(os.open(data, os.O_RDONLY))"),
    ("opening it to write", "os.close(os.open(data, os.O_WRONLY))"),
    ("opening it by a relative path", "os.close(os.open('tests/data', os.O_RDONLY))"),
    ("rename", "os.rename(data, data)"),
    ("chmod", "os.chmod(data, 0o644)"),
    ("making and removing a file in the root", "os.close(os.open('f', os.O_CREAT)); os.unlink('f')"),
    ("a loopback connection", "socket.create_connection(at).close(); server.accept()[0].close()"),
    ("a loopback datagram", "own.sendto(b'x', address); own.recv(1)"),
];

/// With a file to hide, the broker sees them all.
pub fn all() {
    let mut scene = new_scene();
    scene.write("tests/data", "");
    scene.commit_all();
    scene.write_secret(".env");
    let mut added = STATEMENTS.map(|_| [Vec::new(), Vec::new()]);
    for _ in 0..ROUNDS {
        scene.host = Host::NATIVE;
        let bare = time_each(&scene, &[]);
        for (column, (_, host)) in HOSTS.into_iter().enumerate() {
            scene.host = host;
            let confined = time_each(&scene, &[scene.binary().to_str().unwrap(), "run", "--"]);
            for row in 0..STATEMENTS.len() {
                added[row][column].push(confined[row] - bare[row]);
            }
        }
    }
    for ((title, _), added) in STATEMENTS.iter().zip(added) {
        let [with, without] = added.map(median);
        println!("{title}: adds {with:.1} µs with namespaces, and {without:.1} µs without");
    }
    scene.write("interrupt.py", INTERRUPTED_LOOP);
    scene.host = Host::DOCKER;
    print!("{}", scene.palisade(["run", "--", "python3", "interrupt.py"]).run().passed().stdout);
}

/// Microseconds for each statement.
fn time_each(scene: &Scene, prefix: &[&str]) -> Vec<f64> {
    let words = [prefix, &["python3", "-c", TIMED_LOOPS], &STATEMENTS.map(|(_, statement)| statement)].concat();
    scene.program(words).run().passed().stdout.lines().map(|line| line.parse().unwrap()).collect()
}
