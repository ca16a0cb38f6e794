//! `/tmp` and `/dev/shm` are the workspace's own.

use std::{fs, os::unix::net::UnixListener};

use super::in_containers;
use crate::support::{Host, Scene, User, installed, made_up, on_every_scene, toolchains::offline};

#[test]
fn a_run_makes_what_it_likes_there_and_leaves_nothing_in_the_hosts() {
    in_containers(|scene, _| {
        for common in ["/tmp", "/dev/shm"] {
            let name = made_up(12);
            let script = "set -e; p=$0/$1; run() { case $1 in /dev/*) echo $2;; *) \"$@\";; esac; }
                echo a > $p; echo b >> $p; mv $p $p.moved; ln $p.moved $p.linked; ln -s $1.linked $p.link; cat $p.link
                touch -h -d 2001-01-01 $p.moved; date -r $p.moved +%Y
                for n in $(seq 20); do mkdir -p $p-$n/inner; cp /bin/echo $p-$n/inner; done; run $p-1/inner/echo c
                test ! -L $p-1; run $p-20/inner/echo d; mv $p-1 $p-first; mv $p-first/inner $p.out; run $p.out/echo e
                cp /bin/echo $p.run; run $p.run f; mv $p.run here; rm $p.moved; test ! -e $p.moved
                mkfifo $p.pipe; echo g > $p.pipe & cat $p.pipe; wait; chmod 0 $p-2
                python3 -c \"from socket import *
server = socket(AF_UNIX); server.bind('$p.sock'); server.listen(); socket(AF_UNIX).connect('$p.sock')\"";
            let ran = scene.shell(&[], &script.replace("$0", common)).args(["sh", &name]).run().passed();
            assert_eq!(ran.stdout, "a\nb\n2001\nc\nd\ne\nf\ng\n");
            assert_eq!(scene.set_up(&format!("ls -A {common} | grep {name} || true")).stdout, "");
        }
    });
}

#[test]
fn the_hosts_entries_are_out_of_reach() {
    in_containers(|scene, _| {
        for common in ["/tmp", "/dev/shm"] {
            let directory = tempfile::tempdir_in(common).unwrap();
            let file = tempfile::NamedTempFile::new_in(common).unwrap();
            let socket = directory.path().join("socket");
            let _service = UnixListener::bind(&socket).unwrap();
            for path in [file.path(), &directory.path().join("file")] {
                fs::write(path, "canary").unwrap();
                [path, directory.path(), &socket].into_iter().for_each(|path| scene.own(path));
            }
            let look = "stat -c '%a %s %h' $0 $1 $1/*; cat $0 $1/file";
            let state = || scene.program(["sh", "-c", look]).args([file.path(), directory.path()]).run().stdout;
            let script = "cat $0 $1/file; ls $1; ln $0 $$; cat $$; ln -s $0 $0.link; cat $0.link; rm $0.link
                python3 -c \"from socket import *; socket(AF_UNIX).connect('$1/socket'); print('connected')\"
                chmod 666 $0; echo more >> $0; touch $1/new; rm $1/file; mv $1 $1.moved && mv $1.moved $1; true";
            let before = state();
            let spelled =
                script.replace("$0", file.path().to_str().unwrap()).replace("$1", directory.path().to_str().unwrap());
            let ran = scene.shell(&[], &spelled).run().exited(126);
            assert_eq!((ran.stdout.as_str(), state()), ("", before.clone()));
            let bare = scene.program(["sh", "-c", script]).args([file.path(), directory.path()]).run();
            bare.printed("canary").printed("connected");
            assert_ne!(state(), before);
        }
    });
}

#[test]
fn two_workspaces_cannot_see_into_each_others_files() {
    in_containers(|scene, _| {
        let path = format!("/tmp/{}", made_up(12));
        let first = format!("echo one > {path}; mkdir {path}.d; echo two > {path}.d/file");
        let look = format!("cat {path} {path}.d/file");
        let running = scene.pause_between(&[], &first, &look);
        assert_eq!(scene.shell(&[], &format!("{look}; rm {path}")).cwd(&scene.outside).run().failed().stdout, "");
        assert_eq!(scene.resume(running).passed().json()["stdout"], "one\ntwo\n");
    });
}

#[test]
fn xvfb_run_starts_a_display() {
    if !installed("xvfb-run") {
        return;
    }
    let client = "import os, socket
display = socket.socket(socket.AF_UNIX); display.connect('/tmp/.X11-unix/X' + os.environ['DISPLAY'][1:])
display.send(b'l\\0\\x0b\\0' + bytes(8)); print('answered', len(display.recv(8)))";
    offline(|| {
        for host in [Host::NATIVE, Host::DOCKER] {
            let Some(scene) = Scene::on(host, User::Unprivileged) else { continue };
            let launch = scene.palisade(["run", "--timeout", "60s", "--", "xvfb-run", "-a", "python3", "-c", client]);
            launch.run().passed().printed("answered 8");
        }
    });
}

#[test]
fn a_jvm_attaches_to_itself() {
    let program = "public class Attach { public static void main(String[] words) throws Exception {
        var machine = com.sun.tools.attach.VirtualMachine.attach(String.valueOf(ProcessHandle.current().pid()));
        System.out.println(\"attached to \" + machine.getSystemProperties().getProperty(\"mark\")); } }";
    if installed("javac") {
        on_every_scene(|scene| {
            scene.write("Attach.java", program);
            let java = ["run", "--", "java", "-Djdk.attach.allowAttachSelf=true", "-Dmark=itself", "Attach.java"];
            scene.palisade(java).run().passed().printed("attached to itself");
        });
    }
}
