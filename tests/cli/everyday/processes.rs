//! What a process may do to itself, and what it learns of the machine.

use crate::support::network::name_the_user;
use std::{os::unix::fs::MetadataExt, process::Command};

use super::as_outside;
use crate::support::{
    PYTHON, Scene, User, installed, network::in_own_network, on_both_hosts, on_every_scene, with_namespaces,
    without_namespaces,
};

#[test]
fn a_process_can_name_its_threads_and_tune_itself_and_no_other() {
    let code = "import os, threading
def put(path, text):
    with open(path, 'w') as file: file.write(text)
    print(open(path).read(), end='')
done = threading.Event(); thread = threading.Thread(target=done.wait); thread.start()
try:
    put(f'/proc/self/task/{thread.native_id}/comm', 'worker'); put('/proc/thread-self/comm', 'main')
    put(f'/proc/{os.getpid()}/oom_score_adj', '900'); put('/proc/self/coredump_filter', '0x3')
finally: done.set()";
    on_every_scene(|scene| {
        scene.write("tune.py", code);
        as_outside(scene, ".", &format!("{PYTHON} tune.py"));
        let others = "echo 900 > /proc/$PPID/oom_score_adj";
        let ran = scene.shell(&["--explain"], others).run().failed().said("denied: write /proc/");
        ran.never_showed("no denial was observed");
    });
}

#[test]
fn what_the_kernel_cannot_give_is_named() {
    let seccomp = if cfg!(target_arch = "x86_64") { 317 } else { 277 };
    let listener = format!(
        "import ctypes, struct, sys; libc = ctypes.CDLL(None); libc.prctl(38, 1, 0, 0, 0)
allow = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000))
sys.exit(libc.syscall({seccomp}, 1, 8, struct.pack('HP', 1, ctypes.addressof(allow))) < 0)"
    );
    on_both_hosts(|scene| {
        scene.program([PYTHON, "-c", &listener]).run().passed();
        scene.python(&[], &listener).run().failed().said("a seccomp listener of its own");
        let ring = "import ctypes, sys; sys.exit(ctypes.CDLL(None).syscall(425, 1, bytes(120)) < 0)";
        scene.python(&["--explain"], ring).run().failed().said("io_uring").never_showed("no denial was observed");
    });
    without_namespaces(|scene| {
        let code = "import os, time; _, slave = os.openpty(); name = os.ttyname(slave)
if os.fork() == 0: os.setsid(); os.open(name, os.O_RDWR)
while not os.path.exists('go'): time.sleep(0.02)";
        super::denials::while_it_runs(
            scene,
            &[],
            &format!("{PYTHON} -c \"{code}\""),
            "a pty as a controlling terminal",
        );
    });
}

#[test]
fn a_stale_pid_file_does_not_look_alive_and_the_interfaces_are_the_runs_own() {
    in_own_network("", || {
        let script = "ip link add other type bridge && mount -t sysfs sysfs /sys";
        assert!(Command::new("sh").args(["-c", script]).status().unwrap().success());
        with_namespaces(|scene| {
            let pids: Vec<_> = (0..3).map(|_| scene.shell(&[], "echo $$").run().passed().stdout).collect();
            assert!(pids[0] != pids[1] || pids[1] != pids[2], "{pids:?}");
            let list = "ls /sys/class/net; cat /sys/class/net/lo/type";
            assert_eq!(scene.shell(&[], list).run().passed().stdout, "lo\n772\n");
            scene.shell(&["--net", "open"], list).run().passed().printed("other");
        });
    });
}

#[test]
fn a_file_keeps_one_of_the_users_other_groups() {
    if !installed("rsync") {
        return;
    }
    let script =
        "set -e; sed -i s/a/b/ d/one d/two; cp -p d/one copy; rsync -a d/ synced; touch named; chgrp 4802 named
        for foreign in 4803 65534 nogroup; do if chgrp $foreign named; then exit 1; fi; done";
    on_both_hosts(|scene| {
        let Some(root) = Scene::on(scene.host, User::Root) else { return };
        let id = scene.workspace.metadata().unwrap().uid();
        for (name, text, group) in [("d/one", "a", 4801), ("d/two", "a longer", 4802)] {
            std::os::unix::fs::chown(scene.write(name, text), None, Some(group)).unwrap();
        }
        let become_member =
            ["setpriv".into(), format!("--reuid={id}"), format!("--regid={id}"), "--groups=4801,4802".into()];
        let launch = root.program(become_member).args([scene.binary()]).env("HOME", &scene.home).cwd(&scene.workspace);
        scene.write("script", script);
        launch.args(["run", "--", "sh", "script"]).run().passed();
        let groups = scene.set_up("stat -c %g d/one d/two copy synced/one synced/two named").stdout;
        assert_eq!(groups.replace('\n', " "), "4801 4802 4801 4801 4802 4802 ");
    });
}

#[test]
fn a_foreign_group_is_refused_as_outside_and_rsync_does_not_ask_for_it() {
    if !installed("rsync") {
        return;
    }
    on_both_hosts(|scene| {
        let Some(root) = Scene::on(scene.host, User::Root) else { return };
        let id = scene.workspace.metadata().unwrap().uid();
        scene.write("file", "");
        scene.write("give.py", "import os; os.chown('file', -1, 65534)");
        for groups in ["--clear-groups", "--groups=4801"] {
            for (words, code) in [("chgrp 65534 file", 1), ("python3 give.py", 1), ("rsync -a /etc/passwd copy", 0)] {
                let user = ["setpriv".into(), format!("--reuid={id}"), format!("--regid={id}"), groups.into()];
                let launch = || root.program(user.clone()).env("HOME", &scene.home).cwd(&scene.workspace);
                launch().args([scene.binary()]).args(["run", "--"]).args(words.split(' ')).run().exited(code);
                launch().args(words.split(' ')).run().exited(code);
                scene.set_up("rm -f copy");
            }
        }
    });
}

#[test]
fn ssh_takes_the_systems_settings() {
    in_own_network("", || {
        let script =
            "cd /etc/ssh; mount -t tmpfs -o mode=755 settings ssh_config.d; echo 'Port 2222' > ssh_config.d/site.conf";
        assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success());
        name_the_user();
        on_every_scene(|scene| {
            let ran = scene.typed("run --read /etc/ssh/ssh_config.d -- ssh -G example.invalid");
            ran.passed().printed("port 2222");
        });
    });
}

#[test]
fn a_throwaway_postgres_cluster_starts() {
    if !installed("pg_virtualenv") {
        return;
    }
    in_own_network("", || {
        let script = "mount -t tmpfs -o mode=755 run /run; install -d -o postgres /run/postgresql";
        assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success());
        name_the_user();
        on_both_hosts(|scene| {
            let launch =
                scene.palisade(["run", "--", "pg_virtualenv", "psql", "-Atc", "select 6 * 7"]).env("USER", "tester");
            launch.run().passed().printed("\n42\n");
        });
    });
}

#[test]
fn the_package_manager_knows_what_is_installed() {
    if installed("dpkg-query") {
        let ask = "dpkg-query --show dpkg; dpkg-query --search /usr/bin/dpkg";
        on_both_hosts(|scene| assert_eq!(scene.shell(&[], ask).run().passed().stdout, scene.set_up(ask).stdout));
    }
}

#[test]
fn a_crash_is_named_as_a_shell_would_name_it() {
    let scene = Scene::new();
    scene.shell(&[], "ulimit -c 0; kill -SEGV $$").run().exited(139).said("killed by SIGSEGV");
    assert_eq!(scene.shell(&[], "kill -PIPE $$").run().exited(141).stderr, "");
}

#[test]
fn the_directory_keeps_the_name_by_which_it_was_entered() {
    on_both_hosts(|scene| {
        scene.set_up("git init -q; mkdir real; ln -s real link; ln -s $PWD ../outside/project");
        for directory in ["link", "../outside/project/link"] {
            let script = format!("cd {directory}; $0 sh -c 'pwd; ls $PWD/'; PWD=/ $0 printenv PWD");
            let typed = |prefix: &str| scene.program(["bash", "-c", &script, prefix]).run().passed().stdout;
            let (inside, outside) = (typed(&format!("{} run --", scene.binary().display())), typed("env"));
            assert_eq!(inside, outside.replace("\n/\n", &format!("\n{}/real\n", scene.workspace.display())));
        }
    });
}
