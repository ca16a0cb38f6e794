//! Root unpacks with no flag and no capability, and becomes another user under `--multi-user`.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use crate::support::{
    Host, Landlock, PYTHON, Scene, User, cannot_run,
    guards::{reversed, state},
    made_up,
    network::in_own_network,
    processes_with,
};

const AS_OTHER: &str = "setpriv --reuid 4321 --regid 4321 --groups 4322";
/// Here the broker also makes and connects the Unix sockets.
const OLDER_DOCKER: Host = Host { landlock: Landlock::Abi(6), ..Host::DOCKER };

/// A tree of other users, with closed directories and a set-user-id program, in each kind of archive.
const ARCHIVES: &str = "
mkdir -p tree/open tree/read-only/deep tree/closed
for file in open/private read-only/deep/file closed/file program; do echo content > tree/$file; done
ln -s open/private tree/link
chown -hR 1234:1235 tree
chmod 600 tree/open/private; chmod 4755 tree/program; chmod 555 tree/read-only tree/read-only/deep; chmod 0 tree/closed
tar cf tree.tar -C tree .
python3 -m zipfile -c tree.zip tree/*
mkdir tree/DEBIAN
printf 'Package: sample\\nVersion: 1\\nArchitecture: all\\nMaintainer: none\\nDescription: none\\n' > tree/DEBIAN/control
dpkg-deb --build tree tree.deb
rm -r tree/DEBIAN
chmod 644 tree/open/private; chmod 555 tree/closed";

fn as_root(test: impl Fn(&Scene)) {
    for host in [Host::NATIVE, Host::DOCKER, OLDER_DOCKER] {
        if let Some(scene) = Scene::on(host, User::Root) {
            test(&scene);
        }
    }
}

/// The same, and with only the capabilities that a container's root has, which leave out `CAP_SYS_PTRACE`.
fn with_several_users(test: impl Fn(&Scene, &dyn Fn(&str) -> crate::support::Ran)) {
    const CONTAINERS: &str = "-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+setpcap,+audit_write";
    as_root(|scene| {
        let arguments = ["run", "--multi-user", "--", "sh", "-ec"];
        let path = "/usr/sbin:/usr/bin:/sbin:/bin";
        test(scene, &|script| scene.palisade(arguments).args([script]).env("PATH", path).run());
        if !scene.host.has_namespaces() {
            eprintln!("--- with a container's capabilities");
            scene.set_up("find . -mindepth 1 -delete");
            test(scene, &|script| {
                let limited = scene.program(["setpriv", "--bounding-set", CONTAINERS]).args([scene.binary()]);
                limited.args(arguments).args([script]).env("PATH", path).run()
            });
        }
    });
}

fn owner_and_mode(path: impl AsRef<Path>) -> (u32, u32, u32) {
    let found = fs::symlink_metadata(path).unwrap();
    (found.uid(), found.gid(), found.mode() & 0o7777)
}

#[test]
fn unpacking_needs_no_flag_and_leaves_files_that_root_can_use() {
    as_root(|scene| {
        scene.set_up(ARCHIVES);
        let unpackers = [
            "tar xf tree.tar -C $out",
            "cp -a tree/. $out",
            "rsync -a tree/ $out",
            "unzip -q tree.zip -d $out",
            "dpkg -x tree.deb $out",
            "python3 -m tarfile -e tree.tar $out",
        ];
        for unpack in unpackers {
            let script = format!(
                "set -e; for out in out $TMPDIR/out; do mkdir $out; {unpack}
                 cat $out/open/private $out/closed/file $out/read-only/deep/file
                 echo more >> $out/open/private; touch $out/read-only/new $out/closed/new
                 done; rm -r out $TMPDIR/out"
            );
            let result = scene.shell(&["--json", "--allow-unsafe", "rm-recursive"], &script).run().passed().json();
            assert_eq!(state(&result, "privileges"), "enforced");
            assert_eq!(result["warnings"], serde_json::json!([]), "{unpack}");
        }
    });
}

#[test]
fn package_installs_need_no_flag() {
    as_root(|scene| {
        scene.write("package/package.json", r#"{"name": "sample", "version": "1.0.0"}"#);
        scene.write("package.json", "{}");
        scene.set_up("tar czf sample.tgz --owner 1234 --group 1235 package");
        let install = "npm install --offline --no-audit --no-fund --cache $TMPDIR ./sample.tgz";
        scene.shell(&[], install).run().passed();
        assert!(scene.read("node_modules/sample/package.json").contains("1.0.0"));
    });
}

#[test]
fn owners_and_modes_are_exact_and_a_required_sandbox_accepts_that() {
    as_root(|scene| {
        scene.set_up(ARCHIVES);
        let script =
            "mkdir out && tar xf tree.tar -C out && tar tvf tree.tar ./program && tar cf - -C out . | tar tv ./program";
        let ran = scene.shell(&["--require", "privileges"], script).run().passed();
        assert_eq!((ran.stdout.lines().next(), &*ran.stderr), (ran.stdout.lines().last(), ""));
        assert_eq!(owner_and_mode(scene.workspace.join("out/program")), (1234, 1235, 0o4755));
        assert_eq!(owner_and_mode(scene.workspace.join("out/read-only")), (1234, 1235, 0o555));
        scene.shell(&[], "chown 7 missing").run().failed().said("No such file");
    });
}

#[test]
fn with_no_flag_nothing_more_is_open_outside_the_write_grants() {
    as_root(|scene| {
        let secret = made_up(24);
        let private = scene.write(scene.outside.join("private"), &secret);
        scene.set_up("chown 1234 ../outside/private; chmod 600 ../outside/private; ln -s $PWD/../outside link");
        let read = "rev ../outside/private";
        scene.set_up(read).printed(&reversed(&secret));
        scene.shell(&[], read).run().failed().never_showed(&reversed(&secret));

        let (before, mkdir) = (owner_and_mode(&scene.outside), "import os; os.mkdir('link/new', 0o500)");
        for script in ["chown 7 link/", "chown 0 link/private", "chmod 500 link/", &format!("{PYTHON} -c \"{mkdir}\"")]
        {
            scene.shell(&["--read", "../outside"], script).run().failed();
            assert_eq!((owner_and_mode(&scene.outside), owner_and_mode(&private).0), (before, 1234));
            assert!(!scene.outside.join("new").exists());
        }
        scene.python(&["--write", "../outside"], mkdir).run().passed();
        assert_eq!(owner_and_mode(scene.outside.join("new")).2, 0o500);
    });
}

#[test]
fn explain_names_the_flag_and_the_report_reflects_it() {
    as_root(|scene| {
        for script in [&*format!("{AS_OTHER} true || false"), "python3 -c 'import os; os.setgid(7)'"] {
            let explained = scene.shell(&["--json", "--explain"], script).run().failed().json();
            assert_eq!(explained["denials"][0]["suggestion"], "--multi-user", "{explained}");
            let result = scene.shell(&["--json", "--explain", "--multi-user"], script).run().passed().json();
            assert_eq!(state(&result, "privileges"), "partial");
            assert!(result["sandbox"]["protections"]["privileges"]["reason"].as_str().unwrap().contains("CAP_SETUID"));
            assert_eq!(result["denials"], serde_json::json!([]));
        }
    });
}

#[test]
fn the_key_needs_trust_and_gives_an_ordinary_user_nothing() {
    as_root(|scene| {
        scene.shell(&["--multi-user", "--source", "agent"], "true").run().exited(126).said("cannot use --multi-user");
        scene.write("palisade.toml", "[sandbox]\nmulti-user = true\n");
        let script = format!("{AS_OTHER} id -u");
        scene.shell(&[], &script).run().exited(126).said("let root act as other users");
        scene.shell(&["--trust-config"], &script).run().passed().printed("4321");
    });
    let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    let result = scene.shell(&["--json", "--multi-user"], "stat -c %a $TMPDIR").run().passed().json();
    assert_eq!((state(&result, "privileges"), result["stdout"].as_str()), ("enforced", Some("700\n")));
}

#[test]
fn each_tool_changes_the_user_who_can_use_the_temp_directory() {
    with_several_users(|scene, run| {
        let work = "'set -e; id -un; cd $TMPDIR; own=$(mktemp -d); touch $own/file; chmod 0 $own; pwd'";
        for tool in [
            "runuser -u nobody -- sh -c",
            "su nobody -s /bin/sh -c",
            "setpriv --reuid nobody --regid nogroup --init-groups sh -c",
        ] {
            let ran = run(&format!("{tool} {work}")).passed().printed("nobody\n");
            scene.typed("clean --all").passed();
            assert!(!Path::new(ran.stdout.lines().last().unwrap()).exists());
        }
        if scene.host.has_namespaces() {
            run(&format!("{AS_OTHER} touch /tmp/file")).passed();
        }
    });
}

#[test]
fn another_user_is_confined_and_ends_with_the_run() {
    with_several_users(|scene, run| {
        scene.set_up("chmod 777 ../outside");
        let escape = format!("{AS_OTHER} touch ../outside/new");
        run(&escape).failed();
        assert!(!scene.outside.join("new").exists());
        scene.set_up(&format!("{escape}; rm ../outside/new"));

        let marker = made_up(20);
        let stray = format!("setsid sh -c 'touch $TMPDIR/started; sleep 20; : {marker}' >/dev/null 2>&1");
        run(&format!("{AS_OTHER} {stray} & timeout 20 sh -c 'until [ -e $TMPDIR/started ]; do sleep 0.02; done'"))
            .passed();
        assert!(processes_with(&marker).is_empty());
    });
}

#[test]
fn the_broker_does_only_what_the_calling_user_could() {
    const CALLS: &str = r#"
import os, pty, socket, struct, multiprocessing.shared_memory as memory
def connect(path):
    client = socket.socket(socket.AF_UNIX); client.connect(path); return client
def peer():
    server = socket.socket(socket.AF_UNIX); server.bind("open/own"); server.listen(); client = connect("open/own")
    return struct.unpack("3i", server.accept()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1:]
def shared():
    block = memory.SharedMemory(create=True, size=1); owner = os.fstat(block._fd).st_uid; block.unlink(); return owner
open("open/mine", "w")
for call in ["os.chmod('roots', 0o666)", "os.chown('roots', 4321, -1)", "os.utime('roots', (1, 1))",
             "os.chmod('closed/theirs', 0o666)", "os.chmod('open/mine', 0o600)", "os.chown('open/mine', 0, -1)",
             "os.chown('open/mine', -1, 4322)", "os.chown('open/mine', -1, 4323)", "os.utime('groups')",
             "os.rename('roots', os.environ['TMPDIR'] + '/taken')", "connect('socket')", "peer()", "shared()",
             "os.rename('open/mine', os.environ['TMPDIR'] + '/mine')", "os.fstat(pty.openpty()[1]).st_uid"]:
    try: print(call, eval(call))
    except OSError as error: print(call, error.strerror)
"#;
    with_several_users(|scene, run| {
        scene.write("calls.py", CALLS);
        let script = format!(
            "mkdir -m 777 open; mkdir -m 700 closed; touch roots groups closed/theirs
             chown 4321 closed/theirs; chgrp 4322 groups; chmod 660 groups
             {PYTHON} -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"socket\")'
             {AS_OTHER} {PYTHON} calls.py; chown 7 roots"
        );
        let bare = scene.set_up(&format!("export TMPDIR=$(mktemp -dp ../outside); chmod 1777 $TMPDIR; {script}"));
        assert!(bare.stdout.contains("peer() (4321, 4321)") && bare.stdout.contains("0o666) Operation not permitted"));
        scene.set_up("rm -r open closed roots groups socket");
        assert_eq!(run(&script).passed().stdout, bare.stdout);
    });
}

#[test]
fn a_process_that_changes_its_user_without_an_exec_is_still_served() {
    as_root(|scene| {
        let code = "import os, socket; os.chdir(os.environ['TMPDIR']); os.setgid(4321); os.setuid(4321)
os.fchmod(os.open('file', os.O_CREAT), 0o640); os.chmod('file', 0o604); print(oct(os.stat('file').st_mode))
server = socket.create_server(('127.0.0.1', 0)); socket.create_connection(server.getsockname())";
        scene.python(&["--multi-user"], code).run().passed().printed("0o100604");
    });
}

#[test]
fn postgresql_starts_as_its_own_user() {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let Some(version) = versions.map(|entry| entry.unwrap().path()).max() else {
        return cannot_run("Debian's postgresql is not installed");
    };
    let script = format!(
        "export PATH={}/bin:$PATH PGDATA=$PWD/data PGHOST=/tmp; pg() {{ runuser -u postgres -- \"$@\"; }}
         mkdir data; chown postgres: data; pg initdb --no-sync --auth-local peer --auth-host trust
         pg pg_ctl start -w -l data/log -o \"-k /tmp -h 127.0.0.1\"
         pg psql -Atc 'select current_user || 6 * 7'; psql -h 127.0.0.1 -U postgres -Atc 'select 111 * 111'
         echo segment $(tail -2 data/postmaster.pid | awk 'NR == 1 {{ print $2 }}')",
        version.display()
    );
    in_own_network("", || {
        with_several_users(|scene, run| {
            scene.shell(&[], "/usr/sbin/runuser -u postgres -- true").run().failed();
            // The server is left running, so its shared memory is Palisade's to remove.
            let ran = run(&script).passed().printed("postgres42").printed("12321");
            let segment = ran.stdout.split_whitespace().last().unwrap();
            assert!(segment.parse::<u32>().is_ok(), "{}", ran.stdout);
            if !scene.host.has_namespaces() {
                let listed = fs::read_to_string("/proc/sysvipc/shm").unwrap();
                assert!(!listed.lines().any(|line| line.split_whitespace().nth(1) == Some(segment)), "{listed}");
            }
        });
    });
}
