//! Ordinary work beside hidden and protected files.

use crate::support::{made_up, network::in_own_network};
use nix::sys::signal::Signal;
use std::process::Command;

use super::in_containers;
use crate::support::{Host, Landlock, PYTHON, Ran, Scene, User, eventually, on_both_hosts, send};

#[test]
fn new_files_and_directories_can_be_built_moved_and_run() {
    in_containers(|scene, _| {
        scene.write("m.c", "int puts(const char *); int main(void) { return puts(\"built\") < 0; }");
        let script = "set -e
            for turn in $(seq 40); do cp /bin/echo e; ./e again-$turn; rm e; done | tail -1
            cc -o m m.c; ./m
            mkdir -p out/a/b; cc -o out/a/b/m m.c; out/a/b/m
            mkdir $TMPDIR/made; cp m $TMPDIR/made; mv $TMPDIR/made .; made/m
            mkdir kept/inner; cp m kept/inner; mv kept/inner .; inner/m
            printf '#!/bin/sh\necho script' > s; chmod +x s; ./s
            sed -i s/was/is/ old; cat old
            mkfifo pipe; echo piped > pipe & cat pipe; wait
            (umask 077; touch closed); (umask 0; touch open; mkdir shared); stat -c %a closed open shared";
        let expected = "again-40\nbuilt\nbuilt\nbuilt\nbuilt\nscript\nis here\npiped\n600\n666\n777\n";
        assert_eq!(scene.shell(&[], script).run().passed().stdout, expected);
    });
}

#[test]
fn a_path_that_leaves_an_old_directory_reaches_new_files() {
    in_containers(|scene, _| {
        let script = "set -e
            cd kept; ln -s ../new file-link; ln -s .. up
            echo one > file-link; echo two >> up/new; echo three >> ../new; echo four >> $PWD/../new
            mkdir up/made $PWD/up/made/inner; rmdir ../kept/../made/inner
            cat file-link $PWD/up/new ../new | sort | uniq -c | xargs; ls -A ../made";
        assert_eq!(scene.shell(&[], script).run().passed().stdout, "3 four 3 one 3 three 3 two\n");
    });
}

#[test]
fn a_slash_after_a_file_is_an_error_however_the_file_is_named() {
    in_containers(|scene, _| {
        scene.write("palisade.toml", "");
        let script = "echo new > new; ln -s new link; ln -s palisade.toml/ slashed; exec 3< new
            cat new/ link/ palisade.toml/ slashed /dev/fd/3/ 2>&1 | grep -c 'Not a directory'";
        assert_eq!(scene.shell(&[], script).run().passed().stdout, "5\n");
    });
}

#[test]
fn a_file_is_linked_and_moved_between_the_root_and_an_old_directory() {
    in_containers(|scene, _| {
        let script = "set -e
            echo new > new; ln new kept/linked; mv new kept/moved; ln kept/file linked; mv kept/file moved
            cat kept/linked kept/moved linked moved";
        assert_eq!(scene.shell(&[], script).run().passed().stdout, "new\nnew\nwas here\nwas here\n");
    });
}

#[test]
fn a_directory_that_the_command_replaces_can_be_used_at_once() {
    let code = "import os
os.mkdir('kept/plain'); open('kept/plain/file', 'w').write('plain'); os.rename('kept/plain', 'plain')
for _ in range(50):
    open('kept/file').close(); os.rename('kept', 'other'); os.rename('plain', 'kept')
    assert open('kept/file', 'r+').read() == 'plain'
    os.rename('kept', 'plain'); os.rename('other', 'kept')";
    in_containers(|scene, _| drop(scene.python(&[], code).run().passed()));
}

#[test]
fn a_directory_that_the_host_replaces_during_the_run_can_be_used() {
    in_containers(|scene, _| {
        let running = scene.pause_between(&[], "cat kept/file", "cat kept/file && touch kept/new");
        scene.set_up("mv kept before && mkdir kept && echo replaced > kept/file");
        scene.resume(running).passed().printed("replaced");
    });
}

#[test]
fn palisades_own_redirections_and_steps_reach_new_files() {
    in_containers(|scene, secret| {
        let command = "echo one > new && cp /bin/cat copy && ./copy < new >> old && ./copy old";
        scene.write("palisade.toml", format!("commands.steps.run = '{command}'\ncommands.hidden.run = 'rev < .env'\n"));
        assert_eq!(scene.palisade(["run", "steps"]).run().passed().stdout, "was here\none\n");
        scene
            .typed("run hidden")
            .passed()
            .printed("=NEKOT_IPA")
            .never_showed(&secret.chars().rev().collect::<String>());
        scene.typed("run --hide .env hidden").failed().said(".env");
    });
}

#[test]
fn thousands_of_entries_sqlite_and_sockets_work() {
    let code = "import os, socket, sqlite3
for n in range(1000):
    os.mkdir(f'd{n}'); open(f'f{n}', 'w').write('x')
assert all(open(f'f{n}').read() == 'x' for n in range(1000))
for journal in ['delete', 'wal']:
    db = sqlite3.connect(f'{journal}.db'); db.execute(f'pragma journal_mode={journal}'); db.execute('create table t(a)')
    for n in range(50): db.execute('insert into t values(1)'); db.commit()
    print(db.execute('select sum(a) from t').fetchone())
for kind, path in [(socket.SOCK_STREAM, 'a.sock'), (socket.SOCK_SEQPACKET, 'd999/b.sock')]:
    server = socket.socket(socket.AF_UNIX, kind); server.bind(path); server.listen()
    client = socket.socket(socket.AF_UNIX, kind); client.connect(path); client.send(b'hi')
    print(server.accept()[0].recv(2))";
    in_containers(|scene, _| assert_eq!(scene.python(&[], code).run().passed().stdout, "(50,)\n(50,)\nb'hi'\nb'hi'\n"));
}

#[test]
fn no_preallocated_entry_is_left_even_if_palisade_is_killed() {
    on_both_hosts(|scene| {
        scene.commit_all();
        scene.write_secret(".env");
        let running = scene.pause_between(&[], "mkdir made", "true");
        let temp = scene.set_up("readlink ~/.local/state/palisade/running/*").stdout;
        let name = temp.trim().rsplit('/').next().unwrap();
        let left = || scene.set_up(&format!("ls -A /tmp /dev/shm . .git | grep {name} || true")).stdout;
        assert_ne!(left(), "");
        send(&running, Signal::SIGKILL);
        Ran::of(running).exited(137);
        eventually("they are gone", || left().is_empty());
        assert!(scene.workspace.join("made").is_dir());
    });
}

#[test]
fn random_operations_give_the_same_results_and_the_same_tree_as_bare() {
    for seed in 0..8 {
        let landlock = if seed % 4 < 2 { Landlock::Real } else { Landlock::Abi(2) };
        let host = if seed == 7 { Host::NATIVE } else { Host { landlock, ..Host::DOCKER } };
        let [Some(bare), Some(confined)] =
            [&[][..], &["run", "--"]].map(|prefix| random_operations(host, seed, prefix))
        else {
            return;
        };
        for (bare, confined) in bare.lines().zip(confined.lines()) {
            assert_eq!(bare, confined, "seed {seed}");
        }
        assert_eq!(bare.len(), confined.len());
        assert!(bare.matches(" None\n").count() > 100 && bare.contains("b'ran"), "too little worked:\n{bare}");
    }
}

/// With a secret for an even seed, and with the workspace on a mount of its own for every third.
fn random_operations(host: Host, seed: u32, prefix: &[&str]) -> Option<String> {
    let scene = Scene::on(host, User::Unprivileged)?;
    for file in ["old", "tree/old", "kept/file"] {
        scene.write(file, "was here");
    }
    scene.write("random_files.py", include_str!("../../fixtures/random_files.py"));
    scene.commit_all();
    if seed.is_multiple_of(2) {
        scene.write_secret(".env");
    }
    let (stem, mut output) = (made_up(12), None);
    in_own_network("", || {
        if seed.is_multiple_of(3) {
            assert!(Command::new("mount").arg("--bind").args([&scene.workspace; 2]).status().unwrap().success());
        }
        let saver = scene.program([PYTHON, "random_files.py", "save"]).spawn();
        let launch = if prefix.is_empty() { scene.program([PYTHON]) } else { scene.palisade(prefix).args([PYTHON]) };
        let ran = launch.args(["random_files.py", &seed.to_string(), "1500", &stem]).run();
        scene.write("stop", "");
        Ran::of(saver).passed();
        output = Some(ran.passed().stdout);
    });
    output
}
