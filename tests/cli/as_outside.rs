//! What works outside the sandbox works inside, or is said not to.

use crate::support::{PYTHON, Scene, on_every_scene, with_namespaces};

#[track_caller]
fn is_the_same(scene: &Scene, code: &str) {
    let bare = scene.program([PYTHON, "-c", code]).run().passed();
    assert_eq!(scene.python(&[], code).run().passed().stdout, bare.stdout);
}

#[test]
fn localhost_resolves_for_a_client_that_asks_which_families_are_configured() {
    on_every_scene(|scene| {
        let code = "from socket import *
for name, family in [('localhost', AF_INET), ('127.0.0.1', AF_UNSPEC)]:
    print(getaddrinfo(name, 80, family, SOCK_STREAM, 0, AI_ADDRCONFIG)[0][4])";
        if scene.host.has_namespaces() {
            let literal =
                format!("{code}\nprint(getaddrinfo('::1', 80, AF_INET6, SOCK_STREAM, 0, AI_ADDRCONFIG)[0][4])");
            scene.python(&[], &literal).run().passed().printed("('127.0.0.1', 80)").printed("::1");
            // Servers that listen on each of the machine's addresses must find no new one.
            if crate::support::installed("ip") {
                let listed =
                    scene.shell(&[], "ip -o addr | awk '{print $4}'").env("PATH", "/usr/sbin:/usr/bin:/bin").run();
                assert_eq!(listed.passed().stdout, "127.0.0.1\n::1\n");
            }
        } else {
            let bare = scene.program([PYTHON, "-c", code]).run();
            assert_eq!(scene.python(&[], code).run().stdout, bare.stdout);
        }
    });
}

#[test]
fn a_file_can_be_renamed_between_the_temp_directory_and_the_workspace() {
    on_every_scene(|scene| {
        is_the_same(
            scene,
            "import os, tempfile
with tempfile.TemporaryDirectory() as temp:
    os.mkdir(f'{temp}/tree'); open(f'{temp}/tree/file', 'w').write('text'); open(f'{temp}/one', 'w')
    os.replace(f'{temp}/one', 'one'); os.rename(f'{temp}/tree', 'tree'); print(open('tree/file').read())
    os.rename('tree', f'{temp}/back'); print(os.listdir(temp))",
        );
    });
}

#[test]
fn such_a_rename_heeds_a_final_slash_or_dot() {
    on_every_scene(|scene| {
        is_the_same(
            scene,
            "import os, tempfile
with tempfile.TemporaryDirectory() as temp:
    os.mkdir(f'{temp}/tree'); open(f'{temp}/file', 'w')
    for old, new in [('file/', 'new'), ('file', 'new/'), ('tree/.', 'new'), ('tree/', 'new/')]:
        try: os.rename(f'{temp}/{old}', new)
        except OSError: print('refused', old, new)
    os.rmdir('new')",
        );
    });
}

#[test]
fn such_a_rename_replaces_nothing_that_is_guarded() {
    with_namespaces(|scene| {
        scene.commit_all();
        scene.write("api/.env", "kept");
        let code =
            "import os, sys, tempfile; new = tempfile.mkstemp()[1]; os.rename(*[it or new for it in sys.argv[1:]])";
        for pair in [["", "api/.env"], ["api/.env", ""], ["api", ""], ["", ".git/config"], [".git/HEAD", ""]] {
            scene.python(&[], code).args(pair).run().failed();
        }
        scene.program([PYTHON, "-c", code, "", "api/.env"]).run().passed();
    });
}

#[test]
fn git_add_passes_over_a_hidden_file_and_that_is_said() {
    with_namespaces(|scene| {
        scene.write(".gitignore", ".env.local\n");
        scene.commit_all();
        scene.write(scene.home.join(".config/git/ignore"), "*.swp");
        for file in [".env.local", "new", "new.swp"] {
            scene.write_secret(file);
        }
        let add = |script: &str| scene.shell(&["--capability", "git.mutate"], script).run().passed();
        assert_eq!(add("git add -A").stderr, "");
        scene.write_secret("a [b]/.env");
        scene.write("newer", "");
        let own = "cd $TMPDIR && git init -q && mkdir 'a [b]' && touch 'a [b]/.env' && git add -A && git ls-files 'a*'";
        add(&format!("git add -A && {own}"))
            .said("git will pass over what holds secrets: a [b]/.env")
            .printed("a [b]/.env");
        assert_eq!(scene.set_up("git ls-files").stdout, ".gitignore\nnew\nnewer\n");
    });
}
