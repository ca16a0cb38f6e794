//! What `--container` adds to a container's start, and to the traffic on its port. It needs the tools of `make test-real`.

use crate::{
    race::{HOSTS, PATH, median},
    support::{PYTHON, Scene, User, engine::with_an_engine},
};

const ROUNDS: usize = 5;

/// Prints the seconds that a start takes, and those for 512 MiB from the port. It ends with its input.
const CLIENT: &str = r#"import socket, statistics, subprocess, sys, time
def docker(words):
    started = time.perf_counter()
    output = subprocess.run(['docker', *words.split()], check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - started, output.strip()
start = statistics.median(docker(f'run --rm --network {sys.argv[2]} redis:7 ls')[0] for _ in range(3))
name = docker('run -d -P redis:7')[1]
address = ('127.0.0.1', int(docker(f'port {name} 6379')[1].rsplit(':', 1)[1]))
if sys.argv[1] == 'direct':
    address = (docker('inspect -f {{.NetworkSettings.IPAddress}} ' + name)[1], 6379)
time.sleep(0.3)
server, size, room = socket.create_connection(address), 1 << 20, bytearray(1 << 20)
server.sendall(b'*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n%s\r\n' % (size, bytes(size))); server.recv(9)
started = time.perf_counter()
for _ in range(512):
    server.sendall(b'GET k\r\n'); left = size + len(b'$%d\r\n\r\n' % size)
    while left: left -= server.recv_into(room)
print(start, time.perf_counter() - started, flush=True)
sys.stdin.readline(); docker('rm -fv ' + name)"#;

pub fn all() {
    with_an_engine(|engine| {
        engine.docker(&["network", "create", "--internal", "own"]).run().passed();
        for (label, host) in HOSTS {
            let scene = Scene::on(host, User::Unprivileged).unwrap();
            let client = scene.reachable(&engine.tools.join("bin/docker"));
            let path = format!("{}:{PATH}", client.parent().unwrap().display());
            let (mut ratios, mut memory) = ([const { Vec::new() }; 3], 0.0_f64);
            for _ in 0..ROUNDS {
                let direct = |network| scene.program([PYTHON, "-c", CLIENT, "direct", network]).env("PATH", &path);
                let confined = scene.python(&["--container", "redis:7"], CLIENT).args(["relayed", "bridge"]);
                let [usual, own, ours] = [direct("bridge"), direct("own"), confined.env("PATH", &path)].map(measure);
                for (all, ratio) in ratios.iter_mut().zip([ours[0] / usual[0], ours[0] / own[0], usual[1] / ours[1]]) {
                    all.push(ratio);
                }
                memory = memory.max(ours[2]);
            }
            let [usual, own, rate] = ratios.map(median);
            println!(
                "a container {label}: starts in {usual:.2} times the time, or {own:.2} of that on its own network"
            );
            println!("  its port has {rate:.2} of the direct rate, in {memory:.0} MiB");
        }
    });
}

fn measure(launch: crate::support::Launch<'_>) -> [f64; 3] {
    let mut child = launch.with(|command| command.stdin(std::process::Stdio::piped())).spawn();
    let line = crate::support::first_line(&mut child);
    let times: Vec<f64> = line.split_whitespace().map(|word| word.parse().unwrap()).collect();
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let peak: f64 = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
    [times[0], times[1], peak / 1024.0]
}
