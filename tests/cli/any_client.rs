//! Granted hosts, for clients that know of no proxy.

mod inspected;

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::process::CommandExt,
    process::Stdio,
    time::Duration,
};

use nix::sys::{
    signal::Signal,
    socket::{Backlog, listen},
};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};

use crate::support::{
    Host, Landlock, Launch, PYTHON, Ran, Scene, User, cannot_run, first_line,
    network::{REMOTE, add_address, greet_on, in_own_network, serve_names},
    on_both_hosts, on_every_scene, send,
};

const CLIENTS: &str = include_str!("../fixtures/tcp_clients.py");
const PAGE: &str = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello";
const NAMESERVER: &str = "203.0.113.53";
/// As a service container has.
const PRIVATE: &str = "10.77.0.5";

fn granting(hosts: &str) -> Vec<&str> {
    hosts.split_whitespace().flat_map(|host| ["--allow-host", host]).collect()
}

fn clients<'a>(scene: &'a Scene, options: &[&str], words: &str) -> Launch<'a> {
    scene.python(options, CLIENTS).args(words.split_whitespace())
}

#[test]
fn the_rules_decide_and_only_granted_names_are_looked_up() {
    // What is tried, what comes of it, and the flag in its denial.
    let cases = [
        ("api.test:443", "remote", None),
        ("API.test.:443", "remote", None),
        ("a.b.cdn.test:443", "remote", None),
        ("listed.test:443", "listed", None),
        ("10.77.0.5:5432", "private", None),
        ("db.test:5432", "private", None),
        ("[2001:db8::7]:443", "six", None),
        ("absent.test:443", "unknown", None),
        ("api.test:22", "ENETUNREACH", Some(json!("--allow-host api.test:22"))),
        ("cdn.test:443", "unknown", Some(json!("--allow-host cdn.test"))),
        ("canary.other.test:443", "unknown", Some(json!("--allow-host canary.other.test"))),
        ("203.0.113.7:443", "ENETUNREACH", Some(json!("--allow-host 203.0.113.7"))),
        ("10.77.0.5:443", "ENETUNREACH", Some(json!("--allow-host 10.77.0.5"))),
        ("inner.test:443", "ENETUNREACH", Some(Value::Null)),
        ("rebound.test:443", "ENETUNREACH", Some(Value::Null)),
    ];
    let hosts =
        "api.test *.cdn.test listed.test 10.77.0.5:5432 db.test:5432 [2001:db8::7] absent.test inner.test rebound.test";
    in_own_network("203.0.113.8 first.test listed.test", || {
        let records = [
            ("db.test", PRIVATE),
            ("inner.test", PRIVATE),
            ("rebound.test", "127.0.0.1"),
            ("api.test", REMOTE),
            ("*cdn.test", REMOTE),
            ("*other.test", REMOTE),
        ];
        let asked = serve_names(NAMESERVER, "", &records);
        for address in [PRIVATE, "203.0.113.8", "2001:db8::7"] {
            add_address(address);
        }
        for (address, greeting) in [
            (REMOTE, "remote"),
            ("203.0.113.8", "listed"),
            ("2001:db8::7", "six"),
            (PRIVATE, "private"),
            ("127.0.0.1", "local"),
        ] {
            greet_on((address, 443), greeting);
        }
        greet_on((PRIVATE, 5432), "private");
        greet_on((REMOTE, 22), "remote");
        let targets = cases.each_ref().map(|(target, ..)| *target);
        let control = Scene::new().program([PYTHON, "-c", CLIENTS, "each"]).args(&targets[8..]).run().passed();
        control.never_showed("unknown").never_showed(" E");
        assert!(asked.try_iter().any(|name| name == "canary.other.test"));
        asked.try_iter().for_each(drop);

        let check = |scene: &Scene| {
            let options = [granting(hosts), vec!["--json", "--accept-difference", "refused-service"]].concat();
            let result = clients(scene, &options, "each").args(targets).run().passed().json();
            let expected: String = cases.iter().map(|(target, outcome, _)| format!("{target} {outcome}\n")).collect();
            assert_eq!(result["stdout"], expected);
            let denials = result["denials"].as_array().unwrap();
            let flags: Vec<_> = denials.iter().map(|denial| denial["suggestion"].clone()).collect();
            assert_eq!(flags, Vec::from_iter(cases.iter().filter_map(|(.., flag)| flag.clone())), "{denials:#?}");
            assert_eq!(denials[2]["operation"], "lookup");
            assert!(denials[5]["note"].as_str().unwrap().contains("also add --allow-host 10.77.0.5"));
            assert_eq!(scene.audit_records().last().unwrap()["denials"], result["denials"]);
            assert_eq!(result["sandbox"]["protections"]["network"]["state"], "enforced");
            let granted = ["a.b.cdn.test", "absent.test", "api.test", "db.test", "inner.test", "rebound.test"];
            assert_eq!(asked.try_iter().collect::<BTreeSet<_>>(), granted.map(String::from).into());
        };
        on_every_scene(check);
        Scene::on(Host { landlock: Landlock::Abi(2), ..Host::DOCKER }, User::Unprivileged)
            .inspect(|scene| check(scene));
    });
}

#[test]
fn names_resolve_whatever_the_name_server_and_the_search_list() {
    for nameserver in [NAMESERVER, "127.0.0.53", "2001:db8::53"] {
        in_own_network("", || {
            let records = [("db.corp.test", REMOTE), ("api.test", REMOTE), ("cache.lab.test", REMOTE)];
            let asked = serve_names(nameserver, "search corp.test lab.test\noptions ndots:5", &records);
            greet_on((REMOTE, 443), "remote");
            let options = granting("*.corp.test api.test cache.lab.test");
            on_both_hosts(|scene| {
                let ran = clients(scene, &options, "each db:443 api.test:443 cache:443").run().passed();
                assert_eq!(
                    ran.never_showed("palisade").stdout,
                    "db:443 remote\napi.test:443 remote\ncache:443 remote\n"
                );
                clients(scene, &options, &format!("raw_lookup {nameserver} api.test"))
                    .run()
                    .passed()
                    .printed("remote\nremote");
                let refused =
                    clients(scene, &["--json", "--allow-host", "api.test"], "each canary.test:443").run().json();
                assert_eq!(refused["denials"].as_array().unwrap().len(), 1, "{refused:#}");
                assert_eq!(refused["denials"][0]["target"], "canary.test");
            });
            assert!(asked.try_iter().all(|name| !name.contains("canary")));
        });
    }
}

#[test]
fn connect_tells_the_truth_about_the_server_and_the_socket_stays_the_commands() {
    let scenario = |host: Host, comes_up: bool| {
        in_own_network("", || {
            let Some(scene) = Scene::on(host, User::Unprivileged) else { return };
            serve_names(NAMESERVER, "", &[("db.test", REMOTE)]);
            let [ready, slow] = [5000, 5002].map(|port| TcpListener::bind((REMOTE, port)).unwrap());
            listen(&slow, Backlog::new(0).unwrap()).unwrap();
            let _filler = TcpStream::connect((REMOTE, 5002)).unwrap();
            std::thread::spawn(move || {
                let mut clients: Vec<_> =
                    ready.incoming().take(3).flatten().inspect(|mut it| it.write_all(b"hi").unwrap()).collect();
                clients[0].read_exact(&mut [0]).unwrap();
                if comes_up {
                    let _clients: Vec<_> = slow.incoming().collect();
                }
            });
            let options = granting("db.test:5000 db.test:5001 db.test:5002");
            let ran = clients(&scene, &options, "like_any_socket db.test 5000 5001 5002").run().passed();
            ran.printed(if comes_up { "connected" } else { "ECONNREFUSED" }).never_showed("palisade");
        });
    };
    // Each waits for the kernel to try again.
    std::thread::scope(|scope| {
        for (host, comes_up) in
            [(Host::NATIVE, true), (Host::NATIVE, false), (Host::DOCKER, true), (Host::DOCKER, false)]
        {
            scope.spawn(move || scenario(host, comes_up));
        }
    });
}

#[test]
fn psql_java_curl_node_and_ssh_reach_a_granted_host_and_no_other() {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let Some(bin) = versions.map(|entry| entry.unwrap().path().join("bin")).max() else {
        return cannot_run("Debian's postgresql is not installed");
    };
    let script = r#"
        psql -h 10.77.0.5 -U tester -d postgres -Atc "select 'address ' || 6 * 7"
        psql -h db.test -U tester -d postgres -Atc "select 'name ' || 6 * 7"
        java -Xshare:auto -XX:TieredStopAtLevel=1 Get http://repo.maven.test/
        curl -sS --noproxy '*' -w ' curl\n' http://repo.maven.test/
        env -u NODE_USE_ENV_PROXY node -e 'fetch("http://repo.maven.test/").then(it => it.text()).then(it => console.log(it, "node"))'
        env -u NODE_USE_ENV_PROXY node -e 'require("dns").resolve4("repo.maven.test", (_, it) => console.log(it.length, "c-ares"))'
        GIT_SSH_COMMAND='ssh -v -F none' git ls-remote git@git.test:project 2>&1 | grep -o 'remote software version.*'"#;
    let java = "class Get { public static void main(String[] url) throws Exception {
        System.out.println(new String(new java.net.URL(url[0]).openStream().readAllBytes()) + \" java\"); } }";
    in_own_network("", || {
        serve_names(NAMESERVER, "", &[("db.test", PRIVATE), ("*.test", REMOTE)]);
        add_address(PRIVATE);
        greet_on((REMOTE, 80), PAGE);
        greet_on((REMOTE, 22), "SSH-2.0-Greeter\r\n\0\0\0\0\0\0\0\0");
        let database = Scene::on(Host::DOCKER, User::Unprivileged).unwrap();
        // PostgreSQL wants a user that has a name, and so does ssh.
        let as_nobody = |argv: &[&str]| database.program(argv).with(|command| command.uid(65_534).gid(65_534));
        std::os::unix::fs::chown(&database.workspace, Some(65_534), None).unwrap();
        let [initdb, pg_ctl] = ["initdb", "pg_ctl"].map(|name| bin.join(name).display().to_string());
        as_nobody(&[&initdb, "--no-sync", "--no-locale", "-U", "tester", "data"]).run().passed();
        std::fs::write(database.workspace.join("data/pg_hba.conf"), "host all all all trust").unwrap();
        as_nobody(&[&pg_ctl, "start", "-D", "data", "-l", "log", "-o", &format!("-h {PRIVATE} -k ''")]).run().passed();
        struct Stop<'a>(Option<Launch<'a>>);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.take().map(Launch::run);
            }
        }
        let _stop = Stop(Some(as_nobody(&[&pg_ctl, "stop", "-D", "data", "-m", "immediate"])));

        let mut scene = Scene::new();
        scene.write("Get.java", java);
        scene.set_up("javac -J-XX:TieredStopAtLevel=1 Get.java");
        scene.on_each_host(|scene| {
            let ran = scene.shell(&granting("10.77.0.5:5432 db.test:5432 *.maven.test git.test:22"), script).run();
            let expected =
                "address 42\nname 42\nhello java\nhello curl\nhello node\n1 c-ares\nremote software version Greeter";
            ran.passed().printed(expected).never_showed("--allow-host");
            let refused = scene.shell(&granting("other.test"), script).run().failed();
            assert_eq!(refused.stdout, " curl\n", "{}", refused.stderr);
            refused
                .said("--allow-host 10.77.0.5:5432")
                .said("--allow-host db.test")
                .said("--allow-host repo.maven.test");
        });
    });
}

#[test]
fn an_observed_run_proposes_the_names_that_its_clients_looked_up() {
    in_own_network("", || {
        serve_names(NAMESERVER, "", &[("db.test", PRIVATE), ("api.test", REMOTE), ("git.test", REMOTE)]);
        add_address(PRIVATE);
        for port in [22, 443, 5432] {
            greet_on(("0.0.0.0", port), "hi");
        }
        let targets = "each api.test:443 git.test:22 db.test:5432";
        on_both_hosts(|scene| {
            let flags = |options: &[&str]| {
                let result =
                    clients(scene, &[&["--json", "--sandbox", "observe"], options].concat(), targets).run().json();
                let denials = result["denials"].as_array().unwrap().iter().filter(|it| it["operation"] == "connect");
                BTreeSet::from_iter(denials.map(|denial| denial["suggestion"].as_str().unwrap().to_owned()))
            };
            let hosts = "api.test git.test:22 db.test:5432 10.77.0.5:5432";
            assert_eq!(flags(&[]), hosts.split(' ').map(|host| format!("--allow-host {host}")).collect());
            assert_eq!(flags(&granting(hosts)), BTreeSet::new());
            let confined = clients(scene, &granting(hosts), targets).run().passed();
            assert_eq!(confined.stdout, "api.test:443 hi\ngit.test:22 hi\ndb.test:5432 hi\n");
        });
    });
}

#[test]
fn a_name_that_only_the_upstream_proxy_knows_is_reached_through_it() {
    in_own_network("", || {
        serve_names(NAMESERVER, "", &[]);
        let upstream = greet_on("127.0.0.1:0", "HTTP/1.1 200 OK\r\n\r\ntunnelled");
        on_both_hosts(|scene| {
            let launch = clients(scene, &granting("far.test:22"), "each far.test:22 other.test:22");
            let ran = launch.env("https_proxy", format!("http://{upstream}")).run().passed();
            assert_eq!(ran.stdout, "far.test:22 tunnelled\nother.test:22 unknown\n");
        });
    });
}

#[test]
fn where_connections_cannot_be_taken_over_the_run_says_so() {
    in_own_network("", || {
        greet_on((REMOTE, 80), PAGE);
        let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
        let script = format!("curl -sS {REMOTE}; curl -sS --noproxy '*' {REMOTE}");
        for (call, words) in
            [(libc::SYS_pidfd_getfd, "pidfd_getfd fails here"), (libc::SYS_seccomp, "only programs that follow")]
        {
            let (refusal, architecture) =
                (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into().unwrap());
            let filter = SeccompFilter::new([(call, Vec::new())].into(), SeccompAction::Allow, refusal, architecture);
            let filter: BpfProgram = filter.unwrap().try_into().unwrap();
            // A filter belongs to a thread and its children.
            let filtered = || {
                seccompiler::apply_filter(&filter).unwrap();
                scene.shell(&granting(REMOTE), &script).run()
            };
            let ran = std::thread::scope(|scope| scope.spawn(filtered).join().unwrap());
            assert_eq!(ran.failed().said(words).stdout, "hello");
        }
    });
}

#[test]
fn hundreds_of_connections_stay_open_at_once_and_the_limit_is_told() {
    in_own_network("", || {
        greet_on("0.0.0.0:5000", "hi");
        on_both_hosts(|scene| {
            for host in ["127.0.0.1", REMOTE] {
                let grant = format!("{host}:5000");
                let ran = clients(scene, &granting(&grant), &format!("many {host} 5000 400")).run();
                ran.passed().printed("400 at once").never_showed("palisade");
                if host == REMOTE || scene.host.has_namespaces() {
                    let limited = scene.program(["prlimit", "--nofile=200"]).args([scene.binary()]);
                    let ran = limited
                        .args(["run", "--allow-host", &grant, "--", PYTHON, "-c", CLIENTS, "many", host, "5000", "80"])
                        .run();
                    ran.passed().printed("50 at once").said("at most 50 at once").said("ulimit -n");
                }
            }
        });
    });
}

#[test]
fn what_a_command_sends_just_before_it_exits_arrives() {
    in_own_network("", || {
        let server = TcpListener::bind("0.0.0.0:5000").unwrap();
        on_both_hosts(|scene| {
            for (host, length) in [("127.0.0.1", 1), ("127.0.0.1", 20_000_000), (REMOTE, 1), (REMOTE, 20_000_000)] {
                let grant = format!("{host}:5000");
                let child = clients(scene, &granting(&grant), &format!("send_and_exit {host} 5000 {length}")).spawn();
                let (server, (done, counted)) = (server.try_clone().unwrap(), std::sync::mpsc::channel());
                std::thread::spawn(move || {
                    done.send(std::io::copy(&mut server.accept().unwrap().0, &mut std::io::sink()))
                });
                Ran::of(child).passed().never_showed("palisade");
                assert_eq!(counted.recv_timeout(Duration::from_secs(20)).unwrap().unwrap(), length);
            }
        });
    });
}

#[test]
fn nobody_but_the_run_can_use_its_proxy() {
    in_own_network("", || {
        greet_on((REMOTE, 80), PAGE);
        let url = format!("http://{REMOTE}/");
        let Some(scene) = Scene::on(Host::DOCKER, User::Unprivileged) else { return };
        for mode in ["required", "observe"] {
            let launch = scene
                .shell(&["--sandbox", mode, "--allow-host", REMOTE], r#"echo $http_proxy; read go; curl -sS "$0""#);
            let mut child = launch.args([&url]).with(|command| command.stdin(Stdio::piped())).spawn();
            let proxy = first_line(&mut child);
            assert!(proxy.starts_with("http://127.0.0.1:"), "{proxy}");
            let as_nobody =
                |proxy| scene.program(["curl", "-sS", "-x", proxy, &url]).with(|command| command.uid(65_534)).run();
            as_nobody("").passed().printed("hello");
            as_nobody(&proxy).failed().never_showed("hello");
            drop(child.stdin.take());
            Ran::of(child).passed().printed("hello");
        }
        // An unconfined command may become another user.
        let as_nobody = format!("setpriv --reuid 65534 curl -sS {url}");
        Scene::new().shell(&["--sandbox", "observe"], &as_nobody).run().passed().printed("hello");
    });
}

#[test]
fn the_host_reaches_a_published_port() {
    in_own_network("", || {
        on_every_scene(|scene| {
            for (inside, outside, count) in
                [("127.0.0.1", "127.0.0.1", 300), ("0.0.0.0", "127.0.0.1", 1), ("::1", "::1", 1)]
            {
                let mut child = clients(scene, &["--publish", "3000"], &format!("serve {inside} 3000 {count}")).spawn();
                assert_eq!(first_line(&mut child), "listening");
                let mut open = Vec::new();
                for _ in 0..count {
                    let (mut client, mut greeting) = (TcpStream::connect((outside, 3000)).unwrap(), [0; 6]);
                    client.read_exact(&mut greeting).unwrap();
                    assert_eq!(&greeting, b"inside");
                    open.push(client);
                }
                Ran::of(child).passed().never_showed("palisade");
                assert!(TcpStream::connect((outside, 3000)).is_err());
            }
        });
        let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
        let mut child = clients(&scene, &["--publish", "3000"], "serve 0.0.0.0 3001 1").spawn();
        assert_eq!(first_line(&mut child), "listening");
        assert!(TcpStream::connect("127.0.0.1:3001").is_err() && TcpStream::connect((REMOTE, 3000)).is_err());
        send(&child, Signal::SIGTERM);
        Ran::of(child).exited(143);
    });
}

#[test]
fn a_port_that_cannot_be_published_is_an_error_before_the_command_starts() {
    in_own_network("", || {
        let _taken = ["127.0.0.1:3000", "[::1]:3001"].map(|address| TcpListener::bind(address).unwrap());
        on_both_hosts(|scene| {
            for (options, cause) in [
                ("--publish 3000", "127.0.0.1:3000 is already in use"),
                ("--publish 3001 --net open", "[::1]:3001 is already in use"),
                ("--publish 80", "only root"),
                ("--publish 3002 --allow-host localhost:3002", "both published and granted"),
            ] {
                scene.typed(&format!("run {options} -- echo started")).exited(125).said(cause).never_showed("started");
            }
            scene.typed("run --publish 3000 --net none -- true").passed().said("no port is published");
            scene.typed("run --publish 3002 --publish 3002 -- echo started").passed().printed("started");
        });
    });
}
