//! Without namespaces, the run's UDP sockets reach each other and nobody else.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, UdpSocket},
    os::fd::AsRawFd,
    process::{Command, Stdio},
};

use nix::sys::socket::{AddressFamily, SockFlag, SockType, SockaddrStorage, bind, setsockopt, socket, sockopt};

use crate::support::{Host, Landlock, Launch, Namespaces, PYTHON, Ran, Scene, User, network::in_own_network};

const DATAGRAMS: &str = include_str!("../fixtures/datagrams.py");

/// From ABI 9 the broker lets `connect` resume, and from ABI 10 Landlock knows of UDP.
fn on_each_landlock(test: impl Fn(&Scene) + Sync) {
    for landlock in [Landlock::Abi(2), Landlock::Abi(9), Landlock::Real] {
        in_own_network("", || {
            if let Some(scene) = Scene::on(Host { namespaces: Namespaces::Refused, landlock }, User::Unprivileged) {
                test(&scene);
            }
        });
    }
}

fn confined<'a>(scene: &'a Scene, arguments: &[&str]) -> Launch<'a> {
    scene.python(&[], DATAGRAMS).args(arguments)
}

fn bare<'a>(scene: &'a Scene, arguments: &[&str]) -> Launch<'a> {
    scene.program([PYTHON, "-c", DATAGRAMS]).args(arguments)
}

/// A service of the host's that is willing to share its port.
fn service(port: u16) -> nix::Result<UdpSocket> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let service = socket(AddressFamily::Inet, SockType::Datagram, flags, None)?;
    setsockopt(&service, sockopt::ReuseAddr, &true)?;
    setsockopt(&service, sockopt::ReusePort, &true)?;
    bind(service.as_raw_fd(), &SockaddrStorage::from(SocketAddr::from(([127, 0, 0, 1], port))))?;
    Ok(service.into())
}

fn service_and_port() -> (UdpSocket, String) {
    // Outside the range that the kernel picks from.
    (service(8125).unwrap(), "8125".to_owned())
}

fn received(service: &UdpSocket) -> usize {
    std::iter::from_fn(|| service.recv(&mut [0]).ok()).count()
}

#[test]
fn the_runs_own_sockets_talk_as_they_do_unconfined() {
    on_each_landlock(|scene| {
        let expected = bare(scene, &["converse"]).run().passed().printed("ECONNREFUSED").printed("count:1|c");
        assert_eq!(confined(scene, &["converse"]).run().passed().stdout, expected.stdout);
    });
}

#[test]
fn a_service_of_the_host_gets_nothing_and_keeps_its_port() {
    on_each_landlock(|scene| {
        let (service, port) = service_and_port();
        for ip in ["127.0.0.1", "0.0.0.0"] {
            confined(scene, &["send_every_way", ip, &port]).run().passed().printed("EPERM").never_showed("done");
        }
        assert_eq!(confined(scene, &["share", &port]).run().passed().stdout, "EADDRINUSE\nEADDRINUSE\n");
        assert_eq!(received(&service), 0);

        let control = bare(scene, &["send_every_way", "127.0.0.1", &port]).run().passed();
        assert_eq!(received(&service), control.stdout.lines().count());
        assert_eq!(bare(scene, &["share", &port]).run().passed().stdout, "done\ndone\n");
    });
}

#[test]
fn a_service_that_takes_the_port_later_gets_nothing() {
    // Whether the host could share the port while the run had it, and how much it got once it had it alone.
    fn follow(launch: Launch<'_>) -> (bool, usize) {
        let mut child = launch.with(|command| command.stdin(Stdio::piped())).spawn();
        let (mut input, mut output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let mut bind_next = || {
            let mut line = String::new();
            output.read_line(&mut line).unwrap();
            service(line.trim().parse().unwrap())
        };
        let shared = bind_next().is_ok();
        writeln!(input).unwrap();
        let service = bind_next().unwrap();
        writeln!(input).unwrap();
        Ran::of(child).passed();
        (shared, received(&service))
    }
    on_each_landlock(|scene| {
        assert_eq!(follow(confined(scene, &["outlive_a_server"])), (false, 0));
        assert!(matches!(follow(bare(scene, &["outlive_a_server"])), (true, 1..)));
    });
}

#[test]
fn swapping_addresses_and_descriptors_gains_nothing() {
    on_each_landlock(|scene| {
        let (service, port) = service_and_port();
        assert_eq!(confined(scene, &["race", &port]).run().passed().stdout, "False\n");
        assert_eq!(received(&service), 0);
        assert_eq!(bare(scene, &["race", &port]).run().passed().stdout, "True\n");
    });
}

/// Joins the interfaces `near` and `far`. Neither gets an IPv6 address, which would make the kernel chatter.
fn lay_a_wire() {
    let script = "ip link add near type veth peer name far
        for end in near far; do ip link set $end addrgenmode none; ip link set $end up; done
        ip address add 198.51.100.1/24 dev near
        ip neighbour add 198.51.100.2 lladdr 02:00:00:00:00:02 dev near";
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success());
}

#[test]
fn nothing_arrives_from_another_interface() {
    fn first_to_arrive(launch: Launch<'_>) -> String {
        let mut child = launch.with(|command| command.stdin(Stdio::piped())).spawn();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let frame = ["-c", DATAGRAMS, "send_a_frame", "far", "198.51.100.2", "198.51.100.1", "8125"];
        assert!(Command::new(PYTHON).args(frame).status().unwrap().success());
        writeln!(child.stdin.take().unwrap()).unwrap();
        Ran::of(child).passed().stdout
    }
    on_each_landlock(|scene| {
        lay_a_wire();
        assert_eq!(first_to_arrive(confined(scene, &["listen_for_a_frame", "8125"])), "b'own'\n");
        assert_eq!(first_to_arrive(bare(scene, &["listen_for_a_frame", "8125"])), "b'foreign'\n");
    });
}

#[test]
fn nothing_leaves_by_another_interface() {
    fn packets_sent() -> u64 {
        let table = std::fs::read_to_string("/proc/thread-self/net/dev").unwrap();
        let counters = table.lines().find_map(|line| line.trim().strip_prefix("near:")).unwrap();
        counters.split_whitespace().nth(9).unwrap().parse().unwrap()
    }
    on_each_landlock(|scene| {
        lay_a_wire();
        let attempts: [&[&str]; 2] =
            [&["send_every_way", "198.51.100.2", "9"], &["leave_by", "near", "198.51.100.1", "198.51.100.2"]];
        for attempt in attempts {
            confined(scene, attempt).run().passed().printed("ENETUNREACH").never_showed("done");
        }
        assert_eq!(packets_sent(), 0);
        for attempt in attempts {
            let before = packets_sent();
            bare(scene, attempt).run().passed().printed("done");
            assert!(packets_sent() > before);
        }
    });
}

#[test]
fn a_flag_is_proposed_only_for_datagrams_that_are_refused() {
    in_own_network("", || {
        let Some(scene) = Scene::on(Host::DOCKER, User::Unprivileged) else { return };
        let (_service, port) = service_and_port();
        for options in [&["--explain"][..], &["--sandbox", "observe"]] {
            let own = format!("{DATAGRAMS}\nsys.exit(1)");
            scene.python(options, &own).args(["converse"]).run().printed("count:1|c").never_showed("--net open");
            let foreign = scene.python(options, &own).args(["send_every_way", "127.0.0.1", &port]).run();
            foreign.said("UDP at 127.0.0.1:8125").said("--net open");
        }
    });
}
