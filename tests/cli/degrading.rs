//! Only the host's lack of a feature weakens a sandbox, and a weaker one says so.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{fs::PermissionsExt, net::UnixListener},
    path::Path,
};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use serde_json::Value;

use crate::support::{Host, Landlock, Launch, Namespaces, PYTHON, Ran, Scene, User};

/// Preloaded, fails each mount from or on `$FAILING_PATH` with `$FAILING_ERRNO`, or crashes there if that is 0.
const FAILING_MOUNT: &str = r#"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int mount(const char *from, const char *to, const char *kind, unsigned long flags, const void *options) {
    const char *path = getenv("FAILING_PATH");
    int is_source = from && !strncmp(from, "/.host", 6) && !strcmp(from + 6, path);
    if (!is_source && strcmp(to, path))
        return syscall(SYS_mount, from, to, kind, flags, options);
    if (!(errno = atoi(getenv("FAILING_ERRNO"))))
        __builtin_trap();
    return -1;
}
"#;

fn scene_with_failing_mounts() -> Option<Scene> {
    let scene = Scene::on(Host::NATIVE, User::Unprivileged)?;
    scene.write(scene.outside.join("mount.c"), FAILING_MOUNT);
    scene.set_up("cd ../outside && cc -shared -fPIC -o mount.so mount.c");
    Some(scene)
}

fn touch<'a>(scene: &'a Scene, options: &[&str]) -> Launch<'a> {
    scene.shell(&[&["--json"], options].concat(), "touch ran")
}

fn with_failing_mount(scene: &Scene, options: &[&str], path: &Path, errno: i32) -> Ran {
    let launch = touch(scene, options).env("LD_PRELOAD", scene.outside.join("mount.so"));
    launch.env("FAILING_PATH", path).env("FAILING_ERRNO", errno.to_string()).run()
}

/// Runs with an outer filter that answers `call` with `action`, if its first argument passes `test`.
fn with_failing_call(scene: &Scene, call: i64, test: Option<(SeccompCmpOp, u64)>, action: SeccompAction) -> Ran {
    let rules = test.map(|(comparison, value)| {
        SeccompRule::new(vec![SeccompCondition::new(0, SeccompCmpArgLen::Qword, comparison, value).unwrap()]).unwrap()
    });
    let calls = BTreeMap::from([(call, Vec::from_iter(rules))]);
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, action, std::env::consts::ARCH.try_into().unwrap());
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    // No filter can read that call's flags, so those that care about them refuse it.
    let (clone3, architecture) = ([(libc::SYS_clone3, Vec::new())].into(), std::env::consts::ARCH.try_into().unwrap());
    let without_clone3 = SeccompFilter::new(clone3, SeccompAction::Allow, errno(libc::ENOSYS), architecture);
    let without_clone3 = BpfProgram::try_from(without_clone3.unwrap()).unwrap();
    let launch = touch(scene, &[]);
    let filtered = || {
        seccompiler::apply_filter(&without_clone3).unwrap();
        seccompiler::apply_filter(&program).unwrap();
        launch.run()
    };
    std::thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}

fn errno(number: i32) -> SeccompAction {
    SeccompAction::Errno(number as u32)
}

fn protection(ran: &Ran, name: &str) -> Value {
    ran.json()["sandbox"]["protections"][name].clone()
}

#[track_caller]
fn assert_error(scene: &Scene, ran: Ran, text: &str) {
    ran.exited(125).printed(text);
    assert!(!scene.workspace.join("ran").exists());
}

#[track_caller]
fn assert_ran_without_namespaces(ran: Ran) {
    assert_eq!(protection(&ran.passed(), "fs-read")["by"], serde_json::json!(["landlock"]));
}

#[test]
fn a_failed_mount_of_the_users_paths_is_an_error_that_names_it() {
    let Some(scene) = scene_with_failing_mounts() else { return };
    scene.commit_all();
    let hidden = scene.write("api/.env", "TOKEN=made-up");
    let [read, write] = ["read", "write"].map(|name| scene.outside.join(name));
    scene.directory(&read);
    scene.directory(&write);
    let options = ["--read", read.to_str().unwrap(), "--write", write.to_str().unwrap()];
    let (protected, pinned) = (scene.workspace.join(".git"), scene.workspace.join("api"));
    for path in [&scene.workspace, &hidden, &protected, &pinned, &read, &write] {
        let ran = with_failing_mount(&scene, &options, path, libc::EACCES);
        let text = format!("building the mount tree failed with `Permission denied` at {}\"", path.display());
        assert_error(&scene, ran, &text);
    }
    let control = with_failing_mount(&scene, &options, "/nowhere".as_ref(), libc::EACCES).passed();
    assert_eq!(protection(&control, "hidden-files")["state"], "enforced");
}

#[test]
fn a_failed_mount_of_the_systems_paths_degrades_only_if_it_was_refused() {
    let Some(scene) = scene_with_failing_mounts() else { return };
    for (path, errno) in [("/usr", libc::EIO), ("/proc", libc::ENOMEM), ("/proc", libc::ENOSPC)] {
        assert_error(&scene, with_failing_mount(&scene, &[], path.as_ref(), errno), &format!("at {path}"));
    }
    for (path, errno) in [("/usr", libc::EACCES), ("/proc", libc::EPERM), ("/dev/pts", libc::ENODEV)] {
        assert_ran_without_namespaces(with_failing_mount(&scene, &[], path.as_ref(), errno));
    }
    assert_ran_without_namespaces(with_failing_call(&scene, libc::SYS_mount_setattr, None, errno(libc::ENOSYS)));
    assert_ran_without_namespaces(with_failing_call(&scene, libc::SYS_pivot_root, None, errno(libc::EINVAL)));
}

#[test]
fn a_monitor_that_dies_is_an_error_unless_a_filter_killed_it() {
    let Some(scene) = scene_with_failing_mounts() else { return };
    assert_error(&scene, with_failing_mount(&scene, &[], "/proc".as_ref(), 0), "its monitor process was killed by SIG");
    assert_ran_without_namespaces(with_failing_call(&scene, libc::SYS_mount, None, SeccompAction::KillProcess));
}

#[test]
fn a_shortage_or_one_failed_rule_is_an_error() {
    let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    let new_pids = || Some((SeccompCmpOp::MaskedEq(libc::CLONE_NEWPID as u64), libc::CLONE_NEWPID as u64));
    for (call, test, number, text) in [
        (libc::SYS_clone, new_pids(), libc::EAGAIN, "creating the namespaces failed"),
        (libc::SYS_mount, None, libc::ENFILE, "building the mount tree failed"),
        (libc::SYS_landlock_create_ruleset, Some((SeccompCmpOp::Ne, 0)), libc::EMFILE, "cannot create the Landlock"),
        (libc::SYS_landlock_add_rule, None, libc::EIO, &format!("Landlock rule for {}", scene.workspace.display())),
        (libc::SYS_landlock_restrict_self, None, libc::ENOMEM, "applying the Landlock rules failed"),
        (libc::SYS_seccomp, None, libc::ENOMEM, "filter failed"),
    ] {
        assert_error(&scene, with_failing_call(&scene, call, test, errno(number)), text);
    }
    // This is how a host says that its limit on namespaces is 0.
    assert_ran_without_namespaces(with_failing_call(&scene, libc::SYS_clone, new_pids(), errno(libc::ENOSPC)));
    let unfiltered = with_failing_call(&scene, libc::SYS_seccomp, None, errno(libc::EINVAL)).passed();
    assert_eq!(protection(&unfiltered, "syscalls")["state"], "missing");
}

#[test]
fn a_directory_that_cannot_be_carved_is_not_granted_and_is_named() {
    let Some(scene) = Scene::on(Host::DOCKER, User::Unprivileged) else { return };
    scene.write(scene.home.join(".config/gh/hosts.yml"), "canary");
    let directory = scene.home.join(".config");
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o300)).unwrap();
    let script = "cat ~/.config/gh/hosts.yml";
    scene.set_up(script).printed("canary");
    let ran = scene.shell(&["--read", scene.home.to_str().unwrap()], script).run();
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o700)).unwrap();
    ran.failed().never_showed("canary").said(&format!("cannot list {}", directory.display()));
}

#[test]
fn a_socket_in_a_read_only_workspace_is_guarded_or_reported() {
    for landlock in [Landlock::Real, Landlock::Abi(6), Landlock::Refused(libc::ENOSYS)] {
        let Some(scene) = Scene::on(Host { namespaces: Namespaces::Work, landlock }, User::Unprivileged) else {
            return;
        };
        let _service = UnixListener::bind(scene.workspace.join("socket")).unwrap();
        scene.own(&scene.workspace.join("socket"));
        let code = "import socket; socket.socket(socket.AF_UNIX).connect('socket')";
        scene.program([PYTHON, "-c", code]).run().passed();
        let ran = scene.python(&["--json", "--profile", "read-only"], code).run();
        let claim = protection(&ran, "host-sockets");
        assert_eq!(claim["state"], if ran.code == 0 { "partial" } else { "enforced" }, "{}", ran.stdout);
        if landlock != Landlock::Real {
            assert!(claim["reason"].as_str().unwrap().contains(scene.workspace.to_str().unwrap()), "{claim}");
        }
    }
}

const LISTENS: &str = r#"
import errno, os, socket
def listen(on):
    try: on.listen(); return 'ok'
    except OSError as error: return errno.errorcode[error.errno]
for family, address in [(socket.AF_INET, ('127.0.0.1', 0)), (socket.AF_UNIX, f'socket{os.getpid()}')]:
    server, client = socket.socket(family), socket.socket(family)
    server.bind(address)
    print(listen(server), listen(server), client.connect(server.getsockname()), listen(client))
print(listen(socket.socketpair()[0]), listen(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)))
"#;

/// The broker cannot see the descriptors of an undumpable process. The kernel would give this socket a port.
const LISTENS_UNSEEN: &str = r#"
import ctypes, socket
server = socket.socket()
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
server.listen()
"#;

#[test]
fn the_broker_answers_listen_as_the_kernel_would_but_never_blindly() {
    for landlock in [Landlock::Real, Landlock::Abi(6)] {
        let Some(scene) = Scene::on(Host { namespaces: Namespaces::Refused, landlock }, User::Unprivileged) else {
            return;
        };
        let control = scene.program([PYTHON, "-c", LISTENS]).run().passed().printed("ok ok None EINVAL");
        assert_eq!(scene.python(&[], LISTENS).run().passed().stdout, control.stdout);
        let on_loopback = LISTENS_UNSEEN.replace("server.listen", "server.bind(('127.0.0.1', 0)); server.listen");
        scene.program([PYTHON, "-c", &on_loopback]).run().passed();
        scene.python(&[], LISTENS_UNSEEN).run().failed().said("PermissionError");
    }
}

#[test]
fn an_undumpable_agent_can_listen_on_a_unix_socket() {
    let code = "import ctypes, socket as s; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); s.socket(s.AF_UNIX).close(); \
                agent = s.socket(s.AF_UNIX); agent.bind('agent'); agent.listen(); \
                print(agent.getsockopt(s.SOL_SOCKET, s.SO_ACCEPTCONN))";
    for landlock in [Landlock::Real, Landlock::Abi(6)] {
        let Some(scene) = Scene::on(Host { namespaces: Namespaces::Refused, landlock }, User::Unprivileged) else {
            return;
        };
        assert_eq!(scene.python(&[], code).run().passed().stdout, "1\n");
    }
}

/// Fills a server's backlog with 300 blocking connects, waits for a line of input, and then accepts them all.
const CROWD: &str = r#"
import socket, sys, threading, time
server = socket.socket(socket.AF_UNIX)
server.bind('socket')
server.listen(0)
clients = [socket.socket(socket.AF_UNIX) for _ in range(300)]
connected = []
threads = [threading.Thread(target=lambda it=it: connected.append(it.connect('socket'))) for it in clients]
for thread in threads: thread.start()
time.sleep(0.5)
open('crowded', 'w')
sys.stdin.readline()
for _ in clients: server.accept()
for thread in threads: thread.join()
print(len(connected))
"#;

#[test]
fn blocking_connects_beyond_the_brokers_threads_wait_their_turn() {
    let host = Host { namespaces: Namespaces::Refused, landlock: Landlock::Abi(6) };
    let Some(scene) = Scene::on(host, User::Unprivileged) else { return };
    let palisade = scene.python(&[], CROWD).with(|command| command.stdin(std::process::Stdio::piped())).spawn();
    let threads = || fs::read_dir(format!("/proc/{}/task", palisade.id())).unwrap().count();
    crate::support::eventually("the clients wait", || scene.workspace.join("crowded").exists() && threads() > 256);
    let most = threads();
    Ran::of(palisade).passed().printed("300");
    assert!(most < 270, "{most}");
}
