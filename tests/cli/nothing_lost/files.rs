//! Files behave as they do outside, on every host.

use std::{fs, os::unix::fs::MetadataExt};

use crate::support::{Host, PYTHON, Scene, User, installed, on_both_hosts, on_every_scene, registry::with_registry};

/// What `script` prints unconfined, it prints in the sandbox beside a secret.
#[track_caller]
fn same_as_bare(script: &str) {
    on_every_scene(|scene| {
        scene.commit_all();
        scene.write_secret(".env");
        let bare = scene.program(["sh", "-ec", script]).cwd(&scene.outside).run().passed().stdout;
        assert_eq!(scene.shell(&[], &format!("set -e; {script}")).run().passed().stdout, bare);
    });
}

#[test]
fn threads_that_make_the_same_directories_all_succeed() {
    let code = "import os, threading
failures = []
def make(path):
    try: os.makedirs(path, exist_ok=True); open(path + '/f', 'w').close()
    except OSError as error: failures.append(error)
for turn in range(150):
    threads = [threading.Thread(target=make, args=(f'out{turn}/a/{name}',)) for name in 'wxyz']
    for thread in threads: thread.start()
    for thread in threads: thread.join()
print(failures)";
    on_both_hosts(|scene| {
        scene.commit_all();
        assert_eq!(scene.python(&[], code).run().passed().stdout, "[]\n");
    });
}

#[test]
fn fresh_npm_installs_pass_without_namespaces() {
    install_afresh(8);
}

pub fn install_afresh(times: usize) {
    with_registry(|registry| {
        let install = |_| {
            let Some(scene) = Scene::on(Host::DOCKER, User::Unprivileged) else { return };
            scene.write(
                "package.json",
                r#"{"dependencies": {"demo": "1", "a": "npm:demo@1", "@x/b": "npm:demo@1", "@x/c": "npm:demo@1"}}"#,
            );
            scene.write(
                ".npmrc",
                "registry=https://registry.test/npm/\nupdate-notifier=false\naudit=false\nfund=false\n",
            );
            scene.commit_all();
            for _ in 0..times / 2 {
                let options = "--install --allow-host registry.test";
                let launch = registry.shell(
                    &scene,
                    options,
                    "npm install --prefer-offline; test -e node_modules/@x/c/package.json",
                );
                launch.env("npm_config_cafile", registry.authority()).run().passed();
                fs::remove_dir_all(scene.workspace.join("node_modules")).unwrap();
            }
        };
        std::thread::scope(|scope| {
            for half in 0..2 {
                scope.spawn(move || install(half));
            }
        });
    });
}

#[test]
fn a_removed_script_goes_on_with_its_own_text() {
    same_as_bare(
        r#"printf '#!/bin/sh\nrm first; cp second third; ./third\n%20000s\necho first\n' '' > first
        printf '#!/bin/sh\necho second\n' > second; chmod +x first second; ./first"#,
    );
}

#[test]
fn a_removed_directory_never_returns_as_another() {
    same_as_bare(
        "mkdir a; cd a; here=$(stat -c %i .); rmdir ../a; mkdir \"$OLDPWD/b\"; echo x > \"$OLDPWD/b/f\"
        ls -A | wc -l; test $here != $(stat -c %i \"$OLDPWD/b\")",
    );
}

#[test]
fn a_program_that_has_run_keeps_its_inode_links_and_attributes() {
    if installed("setfattr") {
        same_as_bare(
            "cp /bin/echo p; ln p q; setfattr -n user.mark -v kept p; before=$(stat -c '%i %y' p); ./p ran; ./q again
            test \"$before\" = \"$(stat -c '%i %y' p)\"; stat -c %h p; getfattr --only-values -n user.mark q
            cp /bin/true p; ./q silent",
        );
    }
}

#[test]
fn a_hundred_new_programs_run() {
    same_as_bare("for n in $(seq 100); do cp /bin/echo t$n; ./t$n $n; done | tail -1");
}

#[test]
fn a_program_that_is_being_written_is_not_cut() {
    same_as_bare("cp /bin/true p; exec 3>> p; ./p 2>&1 | grep -c 'file busy'; echo end >&3; tail -c 4 p");
}

#[test]
fn a_save_from_outside_is_never_undone_by_running_the_program() {
    let Some(scene) = Scene::on(Host::DOCKER, User::Unprivileged) else { return };
    scene.write_secret(".env");
    let running = scene
        .shell(&[], "touch started; for _ in $(seq 20000); do [ -e go ] && break; ./p; done 2> /dev/null; true")
        .spawn();
    scene.await_pause();
    let saves = "import os, time
for n in range(500):
    text = f'#!/bin/sh\\n# {n}\\n'
    with open('draft', 'w') as file: file.write(text)
    os.chmod('draft', 0o755); os.rename('draft', 'p'); time.sleep(0.002)
    assert any(open('p').read() == text or time.sleep(0.01) for _ in range(20)), n";
    let saved = scene.program([PYTHON, "-c", saves]).run();
    scene.resume(running).passed();
    saved.passed();
    assert!(scene.read("p").contains("499"));
}

#[test]
fn git_in_a_worktree_stages_nothing_of_palisades() {
    on_both_hosts(|scene| {
        scene.write(".gitignore", ".env\np\n");
        scene.commit_all();
        scene.set_up("git worktree add -q ../outside/tree");
        let tree = scene.outside.join("tree");
        scene.write_secret(tree.join(".env"));
        super::on_own_mount(scene, || {
            assert!(std::process::Command::new("mount").arg("--bind").args([&tree; 2]).status().unwrap().success());
            let script = "set -e; cp /bin/true p; ./p; touch new; git add -A; git status --short";
            assert_eq!(
                scene.shell(&["--capability", "git.mutate"], script).cwd(&tree).run().passed().stdout,
                "A  new\n"
            );
            assert_eq!(scene.set_up("ls -A ../outside/tree | xargs").stdout, ".env .git .gitignore new p\n");
        });
    });
}

#[test]
fn a_default_access_list_overrides_the_umask() {
    if !installed("setfacl") {
        return;
    }
    on_every_scene(|scene| {
        scene.commit_all();
        scene.set_up("setfacl -d -m u::rwx,g::rwx,o::- . ../outside");
        let script =
            "for mask in 000 022 077; do umask $mask; touch f$mask; mkdir d$mask; mkfifo p$mask; done; stat -c %a ?0??";
        let bare = scene.program(["sh", "-c", script]).cwd(&scene.outside).run().passed().printed("660").stdout;
        assert_eq!(scene.shell(&[], script).run().passed().stdout, bare);
    });
}

#[test]
fn a_write_keeps_the_access_list_and_refuses_a_closed_input() {
    if !installed("setfacl") {
        return;
    }
    let scene = Scene::new();
    let file = scene.write("notes", "old");
    let write = format!("{} write notes --if-match $(sha256sum notes | cut -c-64)", scene.binary().display());
    let before =
        scene.set_up("chmod 600 notes; setfacl -m u:1234:rw notes; setfacl -d -m u:1235:r .; getfacl notes").stdout;
    for redirection in ["<&-", "0> /dev/null"] {
        scene.program(["sh", "-c", &format!("{write} {redirection}")]).run().exited(125).said("closed");
    }
    assert_eq!(scene.read("notes"), "old");
    let inode = file.metadata().unwrap().ino();
    scene.set_up(&format!("echo new | {write}"));
    assert_ne!(file.metadata().unwrap().ino(), inode);
    assert_eq!(scene.set_up("getfacl notes").stdout, before);
}

#[test]
fn an_interrupted_write_leaves_no_draft() {
    if !installed("strace") {
        return;
    }
    let scene = Scene::new();
    let strace = ["strace", "-o", "/dev/null", "-e", "inject=fsync:signal=SIGINT"];
    let launch = scene.program(strace).args([scene.binary()]).args(["write", "notes", "--if-absent"]);
    launch.input("whole").run().exited(130);
    assert_eq!(scene.set_up("ls -A; cat notes").stdout, "notes\nwhole");
}
