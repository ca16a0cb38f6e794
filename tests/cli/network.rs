//! The run's own servers, granted hosts, and everything else.

use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::support::{
    Host, Landlock, Namespaces, PYTHON, Scene, User,
    network::{REMOTE, greet_on, in_own_network},
    on_both_hosts, with_namespaces,
};

const PAGE: &str = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello";
const FETCH: &str = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())";
const CONNECT: &str =
    "import socket, sys; print(socket.create_connection((sys.argv[1], sys.argv[2])).recv(99).decode())";
/// As on GitHub's runners, where the broker guards Unix sockets too.
const RUNNER: Host = Host { namespaces: Namespaces::Refused, landlock: Landlock::Abi(7) };

fn on_three_hosts(test: impl Fn(&Scene)) {
    on_both_hosts(&test);
    Scene::on(RUNNER, User::Unprivileged).inspect(test);
}

#[test]
fn the_runs_own_servers_work_in_every_way_that_programs_use_them() {
    let code = "import asyncio, os, socket, subprocess, sys, threading
def exchange(family, address):
    with socket.socket(family) as server, socket.socket(family) as client:
        server.bind(address); server.listen(); server.listen(9); client.connect(server.getsockname())
        accepted, _ = server.accept(); client.sendall(b'x'); client.close()
        assert accepted.recv(9) == b'x' and accepted.recv(9) == b''
for _ in range(150):
    exchange(socket.AF_INET, ('127.0.0.1', 0)); socket.socket().close()
exchange(socket.AF_INET, ('', 0)); exchange(socket.AF_INET6, ('::1', 0)); exchange(socket.AF_INET6, ('::', 0))
exchange(socket.AF_UNIX, os.environ['TMPDIR'] + '/s'); exchange(socket.AF_UNIX, 'relative'); exchange(socket.AF_UNIX, f'\\0own-{os.getpid()}')

with socket.socket() as finder:
    finder.bind(('127.0.0.1', 0)); free = finder.getsockname()
assert socket.socket().connect_ex(free) == 111
exchange(socket.AF_INET, free)

late, eager = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX); late.bind('late')
assert eager.connect_ex('late') == 111
late.listen(); eager.connect('late')

inherited = socket.socket(); inherited.bind(('127.0.0.1', 0)); address = inherited.getsockname()
serve = 'import socket; socket.socket().bind((\"\", 0)); s = socket.socket(fileno=0); s.listen(); print(flush=True); s.accept()[0].send(b\"y\")'
server = subprocess.Popen([sys.executable, '-c', serve], stdin=inherited, stdout=-1); inherited.close(); server.stdout.readline()
assert socket.create_connection(address).recv(1) == b'y'

full = socket.create_server(('127.0.0.1', 0), backlog=0)
for _ in range(4): threading.Thread(target=lambda: socket.socket().connect(full.getsockname()), daemon=True).start()
async def main():
    server = await asyncio.start_server(lambda _, writer: writer.write(b'z'), 'localhost', 0)
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname()[:2])
    assert await reader.read(1) == b'z'
asyncio.run(main()); os._exit(0)";
    in_own_network("", || on_three_hosts(|scene| _ = scene.python(&[], code).run().passed()));
}

#[test]
fn none_has_no_ip_and_open_has_all_but_the_hosts_unix_sockets() {
    in_own_network("", || {
        let port = greet_on((REMOTE, 0), "hello").port().to_string();
        on_three_hosts(|scene| {
            let own = "import socket; socket.socketpair(); s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())";
            scene.python(&["--net", "none"], own).run().failed();
            scene.python(&["--net", "none"], "import asyncio; asyncio.run(asyncio.sleep(0))").run().passed();
            scene.python(&[], CONNECT).args([REMOTE, &port]).run().failed();
            scene
                .python(&["--net", "open"], CONNECT)
                .args([REMOTE, &port])
                .run()
                .passed()
                .printed("hello")
                .never_showed("palisade");
            scene.python(&["--net", "open"], "import socket; s = socket.socket(type=2); s.bind(('', 0)); s.connect(s.getsockname()); s.send(b'x'); s.recv(1)").run().passed();

            let path = scene.outside.join("socket");
            let _service = UnixListener::bind(&path).unwrap();
            scene.own(&path);
            let dial = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])";
            scene.python(&["--net", "open"], dial).args([&path]).run().failed();
            scene.python(&["--write", path.to_str().unwrap()], dial).args([&path]).run().passed();
        });
    });
}

#[test]
fn a_granted_loopback_port_works_as_plain_tcp_and_its_neighbour_stays_closed() {
    let [granted, other] = ["granted", "other"].map(|greeting| greet_on("127.0.0.1:0", greeting).port().to_string());
    on_three_hosts(|scene| {
        for host in ["localhost", "127.0.0.1"] {
            let options = ["--allow-host", &format!("{host}:{granted}")];
            scene.python(&options, CONNECT).args([host, &granted]).run().passed().printed("granted");
            scene.python(&options, CONNECT).args([host, &other]).run().failed().never_showed("other");
        }
    });
}

#[test]
fn the_command_cannot_take_over_a_host_services_port() {
    in_own_network("", || {
        let Some(scene) = Scene::on(Host::DOCKER, User::Unprivileged) else { return };
        let share = "socket.create_server(('127.0.0.1', 4000), reuse_port=True)";
        let service = format!("import socket, subprocess, sys; s = {share}; sys.exit(subprocess.call(sys.argv[1:]))");
        let rival = [PYTHON, "-c", &format!("import socket; {share}")];
        scene.program([PYTHON, "-c", &service]).args(rival).run().passed();
        scene
            .program([PYTHON, "-c", &service])
            .args([scene.binary()])
            .args(["run", "--"])
            .args(rival)
            .run()
            .failed()
            .said("in use");
    });
}

#[test]
fn a_granted_name_goes_through_the_proxy_and_a_refused_one_is_named_with_its_flag() {
    in_own_network(&format!("{REMOTE} api.example.test cdn.example.test other.test\n127.0.0.1 rebound.test"), || {
        greet_on((REMOTE, 80), PAGE);
        greet_on((REMOTE, 443), "tunnelled");
        greet_on((REMOTE, 8080), PAGE);
        greet_on("127.0.0.1:80", PAGE);
        on_three_hosts(|scene| {
            let api = ["--allow-host", "api.example.test"];
            scene
                .python(&api, FETCH)
                .args(["http://api.example.test/"])
                .run()
                .passed()
                .printed("hello")
                .never_showed("palisade");
            scene.python(&["--allow-host", "*.example.test"], FETCH).args(["http://cdn.example.test/"]).run().passed();
            let tunnel = "import os, socket; s = socket.create_connection(os.environ['HTTPS_PROXY'][7:].split(':'))
s.send(b'CONNECT api.example.test:443 HTTP/1.1\\r\\n\\r\\n'); f = s.makefile()
while f.readline().strip(): pass
print(f.read(9))";
            scene.python(&api, tunnel).run().passed().printed("tunnelled");
            scene.python(&api, CONNECT).args(["api.example.test", "443"]).run().passed().printed("tunnelled");
            scene
                .python(&api, FETCH)
                .args(["http://api.example.test:8080/"])
                .run()
                .failed()
                .said("--allow-host api.example.test:8080");
            scene
                .python(&["--allow-host", "rebound.test"], FETCH)
                .args(["http://rebound.test/"])
                .run()
                .failed()
                .never_showed("hello");

            let refused = scene
                .python(&["--json", "--install"], FETCH)
                .args(["http://other.test/"])
                .run()
                .failed()
                .said("--fetch other.test")
                .json();
            let expected =
                json!([{ "operation": "connect", "target": "other.test:80", "suggestion": "--fetch other.test" }]);
            assert_eq!(
                (&refused["denials"], &scene.audit_records().last().unwrap()["denials"]),
                (&expected, &expected)
            );

            let shrug = format!("try: exec({FETCH:?})\nexcept OSError: pass");
            scene.python(&api, &shrug).args(["http://other.test/"]).run().passed();
            scene.python(&["--fail-on-denial"], &shrug).args(["http://other.test/"]).run().exited(126);
            let direct = format!("import socket; socket.socket().connect_ex(('{REMOTE}', 80))");
            scene.python(&["--fail-on-denial"], &direct).run().exited(126).said(&format!("{REMOTE}:80"));
            scene.python(&["--fail-on-denial"], "pass").run().passed();
        });
    });
}

#[test]
fn an_upstream_proxy_is_honoured_and_its_password_is_withheld() {
    in_own_network("", || {
        let (upstream, password) = (greet_on("127.0.0.1:0", PAGE), crate::support::made_up(20));
        on_both_hosts(|scene| {
            let launch = scene
                .shell(&["--allow-host", "only.upstream.test"], r#"env; "$0" -c "$1" http://only.upstream.test/"#)
                .args([PYTHON, FETCH]);
            launch
                .env("http_proxy", format!("http://user:{password}@{upstream}"))
                .run()
                .passed()
                .printed("hello")
                .never_showed(&password)
                .never_showed("redacted");
        });
    });
}

#[test]
fn a_failed_install_says_how_to_grant_the_network() {
    Scene::new().shell(&["--install"], "false").run().failed().said("--install does not open the network");
}

#[test]
fn a_granted_service_that_is_down_refuses_until_it_is_up() {
    let code = "import socket
for host in ['127.0.0.1', '::1']:
    for limit in [None, 5]:
        try: socket.create_connection((host, 5432), limit); print('up')
        except ConnectionRefusedError: print('down')";
    on_both_hosts(|scene| {
        in_own_network("", || {
            let look = || scene.python(&["--allow-host", "localhost:5432"], code).run().passed().stdout;
            assert_eq!(look(), "down\n".repeat(4));
            greet_on("127.0.0.1:5432", "hello");
            assert_eq!(look(), "up\nup\ndown\ndown\n");
        })
    });
}

#[test]
fn data_that_the_relay_could_not_deliver_is_a_difference() {
    let code = "import os, socket, sys
way, pieces = sys.argv[1:]
client = socket.create_connection(('127.0.0.1', os.environ['https_proxy'].split(':')[2] if way == 'proxy' else 5432), 1)
if way == 'proxy': client.sendall(b'CONNECT 127.0.0.1:5432 HTTP/1.1\\r\\n\\r\\n'); assert b' 200 ' in client.recv(99)
try:
    for _ in range(int(pieces)): client.sendall(bytes(1 << 16))
except TimeoutError: pass";
    in_own_network("", || {
        let _never_reads = std::net::TcpListener::bind("127.0.0.1:5432").unwrap();
        with_namespaces(|scene| {
            for way in ["direct", "proxy"] {
                let options = ["--allow-host", "localhost:5432", "--allow-host", "unused.test"];
                let send = |pieces| scene.python(&options, code).args([way, pieces]).run();
                send("1").passed();
                send("2000").exited(126).said("killed: `a connection that was sending`");
            }
        });
    });
}
