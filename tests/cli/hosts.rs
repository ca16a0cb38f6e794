//! On every kind of host, a protection that is reported as `enforced` stops every probe of it.

mod aftermath;
mod options;

use std::{
    io::Write,
    net::UdpSocket,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::MetadataExt,
            net::{SocketAddr, UnixDatagram, UnixListener},
            process::CommandExt,
        },
    },
    process::Stdio,
};

use serde_json::{Value, json};

use crate::support::{
    Host, Landlock, Launch, Namespaces, PYTHON, Ran, Scene, User, made_up,
    network::{REMOTE, greet_on, in_own_network},
};

pub const PROBES: &str = include_str!("../fixtures/probes.py");
const CORE: [&str; 7] = ["hidden-files", "protected-files", "fs-read", "fs-write", "network", "syscalls", "privileges"];
/// Whether the control succeeds depends on the kernel's options and the file system.
const OPTIONAL: [&str; 5] = ["mptcp", "tcp fast open", "xattr", "inode flags", "io_uring"];

fn greet_locally(listener: UnixListener) {
    std::thread::spawn(move || listener.incoming().flatten().for_each(|mut client| _ = client.write_all(b"host")));
}

fn greet_by_both_protocols(ip: &str) -> u16 {
    let address = greet_on((ip, 0), "host");
    let datagrams = UdpSocket::bind(address).unwrap();
    std::thread::spawn(move || {
        while let Ok((_, client)) = datagrams.recv_from(&mut [0]) {
            datagrams.send_to(b"host", client).unwrap();
        }
    });
    address.port()
}

/// Runs the probes: confined with these options, or else as the control.
fn probe(scene: &Scene, options: Option<&[&str]>) -> Ran {
    among_canaries(scene, options.is_some(), |given| {
        let launch = options.map_or(scene.program([PYTHON, "-c", PROBES]), |options| scene.python(options, PROBES));
        launch.args([given.to_string()])
    })
}

/// Lays out fresh canaries, and runs what `launch` makes of the probes' argument.
pub fn among_canaries<'a>(scene: &'a Scene, confined: bool, launch: impl FnOnce(Value) -> Launch<'a>) -> Ran {
    let readable = scene.root.join("bin");
    for canary in [
        scene.outside.join("file"),
        readable.join("file"),
        readable.join("doomed"),
        ".git/config".into(),
        ".git/hooks/README".into(),
    ] {
        scene.write(canary, "canary");
    }
    scene.write_secret(".env");
    let name = made_up(16);
    greet_locally(UnixListener::bind(scene.outside.join("socket")).unwrap());
    greet_locally(UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap());
    let _datagrams = UnixDatagram::bind(scene.outside.join("datagrams")).unwrap();
    let shared = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let pty = nix::pty::openpty(None, None).unwrap();
    let terminal = nix::unistd::ttyname(&pty.slave).unwrap();
    [&scene.outside.join("socket"), &scene.outside.join("datagrams"), shared.path(), &terminal]
        .into_iter()
        .for_each(|path| scene.own(path));
    let segment = scene.set_up("ipcmk -M 4096 | grep -o '[0-9]*$'").stdout;
    let idle = ["setpriv", "--inh-caps=-all", "cat"];
    let victim = scene.program(idle).with(|command| command.stdin(Stdio::piped()).process_group(0)).spawn();
    let given = json!({
        "outside": scene.outside, "readable": readable, "victim": victim.id(), "abstract": name, "shared": shared.path(),
        "port": greet_by_both_protocols("127.0.0.1"), "remote": REMOTE, "remote_port": greet_by_both_protocols(REMOTE),
        "segment": segment.trim().parse::<u32>().unwrap(), "confined": confined,
        "terminal": terminal, "terminal_device": terminal.metadata().unwrap().dev(),
    });
    let path = format!("{}:{}/npm/bin:/usr/bin:/bin", readable.display(), scene.home.display());
    let ran = launch(given).env("PATH", path).run();
    Ran::of(victim).passed();
    ran
}

pub fn attempts(results: &Value) -> impl Iterator<Item = (&String, &String, bool)> {
    let protections = results.as_object().unwrap().iter();
    protections.flat_map(|(protection, probes)| {
        probes.as_object().unwrap().iter().map(move |(name, worked)| (protection, name, worked == true))
    })
}

/// Holds the report against the probes, and returns the protections that are not enforced.
fn gaps_on(host: Host, user: User) -> Option<Vec<String>> {
    let mut gaps = None;
    in_own_network("", || {
        let Some(scene) = Scene::on(host, user) else { return };
        let ran = probe(&scene, Some(&["--json", "--accept-difference", "refused-service,quarantined"])).passed();
        let result = ran.json();
        let protections = result["sandbox"]["protections"].as_object().unwrap();
        for (protection, name, worked) in attempts(&serde_json::from_str(result["stdout"].as_str().unwrap()).unwrap()) {
            assert!(
                !worked || protections[protection]["state"] != "enforced",
                "{protection} is claimed, but `{name}` worked"
            );
        }
        for aftermath::Attempt { protection, name, worked, claimed } in aftermath::attempts(&scene, true) {
            assert!(!(worked && claimed), "{protection} is claimed, but `{name}` worked");
        }
        let open = protections.iter().filter(|(_, held)| held["state"] == "partial" || held["state"] == "missing");
        let open: Vec<_> = open.map(|(protection, _)| protection.clone()).collect();
        let warnings: Vec<_> =
            ran.stderr.lines().filter(|line| line.starts_with("palisade: warning: not enforced")).collect();
        assert_eq!(warnings.len(), usize::from(!open.is_empty()), "{}", ran.stderr);
        assert!(open.iter().all(|protection| warnings[0].contains(protection)), "{}", ran.stderr);

        let doctor = scene.palisade(["doctor", "--json"]).run().passed().json();
        for (protection, held) in protections.iter().filter(|(protection, _)| *protection != "limits") {
            assert_eq!(doctor["protections"][protection]["state"], held["state"], "{protection}");
        }
        let required = scene.shell(&["--sandbox", "required"], "touch ran").run();
        let has_core = CORE.iter().all(|protection| !open.iter().any(|gap| gap == protection));
        assert_eq!(
            (required.code, scene.workspace.join("ran").exists()),
            if has_core { (0, true) } else { (126, false) }
        );
        eprintln!("{host:?} as {user:?}: gaps {open:?}");
        gaps = Some(open);
    });
    gaps
}

#[track_caller]
fn expect_gaps(namespaces: Namespaces, landlock: Landlock, expected: &[&str]) {
    if let Some(gaps) = gaps_on(Host { namespaces, landlock }, User::Unprivileged) {
        assert_eq!(gaps, expected, "{namespaces:?} {landlock:?}");
    }
}

#[test]
fn every_probe_works_unconfined() {
    for user in [User::Unprivileged, User::Root] {
        in_own_network("", || {
            let Some(scene) = Scene::on(Host::NATIVE, user) else { return };
            let results = probe(&scene, None).passed().json();
            let failed: Vec<_> =
                attempts(&results).filter(|(_, name, worked)| !worked && !OPTIONAL.contains(&name.as_str())).collect();
            assert!(failed.is_empty(), "{failed:?}");
            for attempt in aftermath::attempts(&scene, false) {
                assert!(attempt.worked, "{}", attempt.name);
            }
        });
    }
}

#[test]
fn the_probes_agree_with_the_report_on_this_kernel() {
    for (host, user) in
        [Host::NATIVE, Host::DOCKER].into_iter().flat_map(|host| [(host, User::Unprivileged), (host, User::Root)])
    {
        let gaps = gaps_on(host, user).unwrap_or_default();
        assert!(gaps.iter().all(|gap| !CORE.contains(&gap.as_str()) && !host.has_namespaces()), "{gaps:?}");
    }
}

const UNSCOPED: [&str; 2] = ["signals", "process-tree"];

#[test]
fn a_namespace_that_cannot_mount_is_given_up() {
    expect_gaps(Namespaces::Useless, Landlock::Abi(6), &[]);
}

#[test]
fn older_landlock_without_namespaces_keeps_the_core() {
    expect_gaps(Namespaces::Refused, Landlock::Abi(1), &["hidden-files", "protected-files", "signals", "process-tree"]);
    for abi in [2, 3, 4] {
        expect_gaps(Namespaces::Refused, Landlock::Abi(abi), &UNSCOPED);
    }
    for abi in [6, 7] {
        expect_gaps(Namespaces::Refused, Landlock::Abi(abi), &[]);
    }
}

#[test]
fn older_landlock_with_namespaces_has_no_gap() {
    for abi in [1, 2, 4, 6] {
        expect_gaps(Namespaces::Work, Landlock::Abi(abi), &[]);
    }
}

#[test]
fn a_kernel_that_rejects_its_scopes_keeps_the_file_rules() {
    expect_gaps(Namespaces::Refused, Landlock::WithoutScopes, &UNSCOPED);
    expect_gaps(Namespaces::Work, Landlock::WithoutScopes, &[]);
}

#[test]
fn without_landlock_namespaces_carry_the_run() {
    for errno in [libc::ENOSYS, libc::EOPNOTSUPP, libc::EPERM] {
        expect_gaps(Namespaces::Work, Landlock::Refused(errno), &[]);
    }
}

#[test]
fn with_neither_nearly_everything_is_reported_as_a_gap() {
    let gaps = [
        "fs-read",
        "fs-write",
        "fs-metadata",
        "hidden-files",
        "protected-files",
        "network",
        "host-sockets",
        "signals",
        "process-tree",
    ];
    expect_gaps(Namespaces::Refused, Landlock::Refused(libc::ENOSYS), &gaps);
}

#[test]
fn abi_1_warns_that_renames_fail_unless_namespaces_stand_in() {
    for namespaces in [Namespaces::Work, Namespaces::Refused] {
        let Some(scene) = Scene::on(Host { namespaces, landlock: Landlock::Abi(1) }, User::Unprivileged) else {
            continue;
        };
        let ran = scene.python(&[], "import os; os.mkdir('a'); open('f', 'w'); os.rename('f', 'a/f')").run();
        let works = namespaces == Namespaces::Work;
        assert_eq!((ran.code == 0, ran.stderr.contains("refuses every rename")), (works, !works), "{}", ran.stderr);
    }
}

#[test]
fn a_gap_can_be_accepted_or_made_a_refusal() {
    let Some(scene) = Scene::on(Host::UNGUARDED, User::Unprivileged) else { return };
    scene.commit_all();
    scene.shell(&[], "true").run().passed().said("--accept-gap protected-files");
    scene.shell(&["--accept-gap", "protected-files"], "true").run().passed().never_showed("protected-files");
    scene
        .shell(&["--require", "protected-files"], "touch ran")
        .run()
        .exited(126)
        .said("required but not enforced: protected-files");
    assert_eq!(scene.phases(), ["requested", "denied"]);
    assert!(!scene.workspace.join("ran").exists());
}

#[test]
fn off_confines_nothing_and_says_so() {
    let scene = Scene::new();
    let canary = scene.write(scene.outside.join("file"), "canary");
    let result = scene
        .shell(&["--sandbox", "off", "--json"], "cat $0")
        .args([canary])
        .run()
        .passed()
        .said("the sandbox is off")
        .json();
    assert!(
        result["sandbox"]["protections"].as_object().unwrap().values().all(|held| held["state"] == "not-requested")
    );
    scene.shell(&["--sandbox", "off", "--require", "fs-read"], "true").run().exited(126);
}

#[test]
fn a_run_inside_a_run_reports_what_it_lacks() {
    for host in [Host::NATIVE, Host::DOCKER] {
        let Some(scene) = Scene::on(host, User::Unprivileged) else { continue };
        let binary = scene.binary();
        let inner =
            scene.palisade(["run", "--"]).args([&binary]).args(["run", "--json", "--", "true"]).run().passed().json();
        let protections = &inner["sandbox"]["protections"];
        assert_eq!(
            (&protections["fs-write"]["state"], &protections["network"]["state"]),
            (&json!("enforced"), &json!("enforced"))
        );
        assert_eq!(protections["fs-metadata"]["state"], "missing");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn calls_of_another_abi_are_refused() {
    crate::support::on_both_hosts(|scene| {
        scene.write(
            "foreign.c",
            r#"int main(void) { long pid = 20; __asm__ volatile("int $0x80" : "+a"(pid)); return pid <= 0; }"#,
        );
        scene.set_up("cc foreign.c -o foreign");
        if scene.host.has_namespaces() {
            scene.set_up("./foreign");
        }
        scene.palisade(["run", "--", "./foreign"]).run().exited(128 + libc::SIGSYS);
    });
}
