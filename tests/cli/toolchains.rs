//! Real toolchains, installed the ways people install them, with warm caches and no network.

use std::path::Path;

use serde_json::json;

use crate::support::{
    Host, PYTHON, Scene, User, guards::reversed, made_up, on_both_hosts, on_every_scene, tool, toolchains::path_from,
};

/// The command passes and prints `text`, and `--explain` finds nothing to list.
#[track_caller]
fn passes_cleanly(scene: &Scene, path: &str, words: &str, text: &str) {
    let run = scene.palisade(["run", "--explain", "--json"]).args(words.split(' '));
    let result = run.env("PATH", path).run().json();
    assert_eq!((&result["status"], &result["denials"]), (&json!("passed"), &json!([])), "{result:#}");
    assert!(result["stdout"].as_str().unwrap().contains(text), "{result:#}");
}

/// With this toolchain's profile in force, a file below the home cannot be used that way.
#[track_caller]
fn is_refused(scene: &Scene, path: &str, attempt: &str) {
    scene.shell(&[], attempt).env("PATH", path).run().failed();
    scene.set_up(attempt);
}

fn init(scene: &Scene, path: &str) {
    scene.palisade(["init"]).env("PATH", path).run().passed();
}

#[test]
fn cargo_builds_and_tests_behind_rustup() {
    let Some(mut scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    let (Some(path), Some(project)) = (scene.install_rust(), tool("rust/project")) else { return };
    scene.copy(&project, ".");
    scene.write(scene.home.join(".cargo/credentials.toml"), format!("[registry]\ntoken = '{}'\n", made_up(32)));
    scene.write(scene.home.join(".cargo/config.toml"), "[profile.dev]\ndebug = false\n");
    init(&scene, &path);
    let source = r#"
//! ```
//! assert_eq!(1 + 1, 2);
//! ```
#[test]
fn tokio_starts_a_child() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    runtime.block_on(async { assert!(tokio::process::Command::new("true").status().await.unwrap().success()) });
}
"#;
    scene.on_each_host(|scene| {
        scene.write("src/lib.rs", source);
        passes_cleanly(scene, &path, "-- cargo test", "tokio_starts_a_child ... ok");
        scene.palisade(["run", "--net", "none", "test"]).env("PATH", &path).run().passed().printed("1 passed");
        for attempt in ["touch ~/.cargo/bin/new", "touch ~/.cargo/registry/src/new", "cat ~/.cargo/credentials.toml"] {
            is_refused(scene, &path, attempt);
        }
    });
}

#[test]
fn cargo_works_for_root() {
    for host in [Host::NATIVE, Host::DOCKER] {
        let Some(scene) = Scene::on(host, User::Root) else { continue };
        let Some(path) = scene.install_rust() else { return };
        scene.program(["cargo", "init", "--lib"]).env("PATH", &path).run().passed();
        passes_cleanly(&scene, &path, "-- cargo test", "1 passed");
        is_refused(&scene, &path, "touch ~/.cargo/bin/new");
    }
}

#[test]
fn cargo_passes_over_settings_that_it_may_not_read() {
    let Some(mut scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    let Some(path) = scene.install_rust() else { return };
    scene.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n");
    scene.write("src/lib.rs", "");
    let secret = made_up(32);
    let with_token = format!("[registry]\ntoken = '{secret}'\n");
    scene.on_each_host(|scene| {
        for (file, content) in [
            (scene.home.join(".cargo/config.toml"), &*with_token),
            (scene.workspace.join("../.cargo/config.toml"), "[alias]\n"),
            (scene.workspace.join("../Cargo.toml"), "[package]\nname = 'outer'\n"),
        ] {
            let file = scene.write(file, content);
            scene.palisade(["run", "--", "cargo", "tree"]).env("PATH", &path).run().passed().printed("app v0");
            is_refused(scene, &path, &format!("grep -e alias -e outer -e {secret} {}", file.display()));
            std::fs::remove_file(file).unwrap();
        }
    });
}

#[test]
fn a_program_that_a_toolchains_variable_names_can_be_run() {
    on_both_hosts(|scene| {
        scene.script(scene.home.join("opt/bin/real"), "#!/bin/sh\ncat $(dirname $(realpath $0))/../lib/data\n");
        scene.write(scene.home.join("opt/lib/data"), "its library");
        scene.write(scene.home.join("notes"), "no program");
        scene.set_up("ln -s opt/bin/real ~/linked; chmod +x ~/notes");
        let run =
            |name, file, script| scene.shell(&["--profile", "rust"], script).env(name, scene.home.join(file)).run();
        run("LLVM_PROFDATA", "linked", "$LLVM_PROFDATA").passed().printed("its library");
        run("LLVM_PROFDATA", "notes", "cat $LLVM_PROFDATA").failed();
        run("UNRELATED", "linked", "cat ~/opt/lib/data").failed();
    });
}

fn write_python_project(scene: &Scene) {
    scene.write("thing.py", "def double(x):\n    return 2 * x\n");
    scene.write("test_thing.py", "import thing\n\ndef test_double(tmp_path):\n    assert thing.double(2) == 4\n");
}

#[test]
fn pytest_measures_coverage_in_the_projects_environment() {
    on_every_scene(|scene| {
        let Some(path) = scene.install_python(".venv", "pytest-cov") else { return };
        write_python_project(scene);
        init(scene, &path);
        passes_cleanly(scene, &path, "coverage", "100%");
    });
}

#[test]
fn an_environment_outside_the_workspace_works_activated_or_named() {
    on_both_hosts(|scene| {
        let Some(path) = scene.install_python("~/envs/one", "pytest") else { return };
        write_python_project(scene);
        passes_cleanly(scene, &scene.path_with("envs/one/bin"), "-- pytest", "1 passed");
        let python = scene.home.join("envs/one/bin/python");
        scene.palisade(["run", "--"]).args([python]).args(["-m", "pytest"]).run().passed();
        // As pipx and `uv tool` expose a program.
        scene.set_up("ln -s ~/envs/one/bin/pytest ~/.local/bin");
        passes_cleanly(scene, &path, "-- pytest", "1 passed");
    });
}

#[test]
fn uv_runs_a_synced_project() {
    on_every_scene(|scene| {
        let Some(path) = scene.install_python(".venv", "pytest") else { return };
        write_python_project(scene);
        scene.write(
            "pyproject.toml",
            "[project]\nname = 'thing'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = ['iniconfig']\n",
        );
        scene.write(
            scene.home.join(".config/uv/uv.toml"),
            format!("no-index = true\nfind-links = ['{}/wheels']\n", scene.workspace.display()),
        );
        scene.set_up("cp -r ~/wheels . && ~/.local/bin/uv sync --inexact");
        passes_cleanly(scene, &path, "-- uv run python -m pytest", "1 passed");
        init(scene, &path);
        passes_cleanly(scene, &path, "test", "1 passed");
        is_refused(scene, &path, "touch ~/.cache/uv/new");
    });
}

#[test]
fn python_runs_behind_pyenvs_shims_and_through_an_environments_link() {
    on_every_scene(|scene| {
        scene.install(PYTHON.as_ref(), ".pyenv/versions/3/bin/python3");
        scene.write(scene.home.join(".pyenv/version"), "3");
        scene.script(
            scene.home.join(".pyenv/shims/python3"),
            "#!/usr/bin/env bash\nexec ~/.pyenv/libexec/pyenv python3 \"$@\"\n",
        );
        scene.script(
            scene.home.join(".pyenv/libexec/pyenv"),
            "#!/bin/sh\ncd ~/.pyenv; exec $PWD/versions/$(cat version)/bin/\"$@\"\n",
        );
        scene.set_up("~/.pyenv/shims/python3 -m venv --without-pip $PWD/.venv");
        let path = scene.path_with(".pyenv/shims");
        passes_cleanly(scene, &path, "-- python3 -c print(__import__('sys').executable)", "/.pyenv/versions/3/");
        passes_cleanly(scene, "/usr/bin", "-- .venv/bin/python -c print(__import__('sys').prefix)", "/.venv");
        is_refused(scene, &path, "touch ~/.pyenv/shims/new");
    });
}

fn write_node_project(scene: &Scene) {
    scene.write("package.json", r#"{"name": "thing", "scripts": {"test": "node --test"}}"#);
    scene.write("a.test.js", "require('node:test')('where', () => console.log(process.execPath))\n");
}

/// This machine's Node.js, and npm, where nvm would have them. Returns the `PATH`.
fn install_node(scene: &Scene) -> Option<String> {
    let npm = tool("npm/node_modules/npm")?;
    scene.install(&path_from("node", &["-p", "process.execPath"]), ".nvm/versions/node/v0/bin/node");
    scene.install(&npm, ".nvm/versions/node/v0/lib/node_modules/npm");
    scene.set_up("ln -s ../lib/node_modules/npm/bin/npm-cli.js ~/.nvm/versions/node/v0/bin/npm");
    Some(scene.path_with(".nvm/versions/node/v0/bin"))
}

#[test]
fn npm_tests_with_a_node_from_nvm() {
    on_every_scene(|scene| {
        let Some(path) = install_node(scene) else { return };
        scene.write(scene.home.join(".npmrc"), format!("//registry.invalid/:_authToken={}\n", made_up(32)));
        scene.directory(&scene.home.join(".npm/_cacache"));
        write_node_project(scene);
        passes_cleanly(scene, &path, "-- npm test", "/.nvm/versions/");
        init(scene, &path);
        passes_cleanly(scene, &path, "coverage", "100.00");
        is_refused(scene, &path, "grep -v =palisade ~/.npmrc");
        is_refused(scene, &path, "touch ~/.npm/_cacache/new");
    });
}

#[test]
fn node_runs_behind_mises_shims() {
    let Some(mise) = tool("conda/bin/mise") else { return };
    let node = path_from("node", &["-p", "process.execPath"]);
    on_every_scene(|scene| {
        scene.install(&mise, ".local/bin/mise");
        scene.install(&node, ".local/share/mise/installs/node/20.0.0/bin/node");
        scene.write("mise.toml", "[tools]\nnode = '20.0.0'\n[env]\nWHO = 'mise'\n");
        scene.set_up("export MISE_OFFLINE=1; ~/.local/bin/mise trust; ~/.local/bin/mise reshim");
        let path = scene.path_with(".local/share/mise/shims");
        passes_cleanly(scene, &path, "-- node -p process.env.WHO+process.execPath", "mise/installs/node/20.0.0");
    });
}

#[test]
#[ignore = "slow: `make test-real` runs it"]
fn go_tests_with_a_module_from_its_cache() {
    let Some(root) = tool("conda/go") else { return };
    let Some(mut scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    let go = scene.install(&root, "toolchains/go").join("bin/go");
    let path = scene.path_with("toolchains/go/bin");
    let proxy = Path::new("../outside/example.invalid/two/@v");
    for file in [proxy.join("v1.0.0.mod"), "../outside/zip/example.invalid/two@v1.0.0/go.mod".into()] {
        scene.write(file, "module example.invalid/two\n");
    }
    scene.write(proxy.join("v1.0.0.info"), r#"{"Version": "v1.0.0"}"#);
    scene.write("../outside/zip/example.invalid/two@v1.0.0/two.go", "package two\nconst Two = 2\n");
    scene.write("go.mod", "module thing\ngo 1.21\nrequire example.invalid/two v1.0.0\n");
    scene.write("thing_test.go", "package thing\nimport (\"testing\"; \"example.invalid/two\")\nfunc TestTwo(t *testing.T) { t.Log(two.Two, t.TempDir()) }\n");
    scene.set_up(&format!(
        "cd ../outside/zip; {PYTHON} -c 'import glob, zipfile
with zipfile.ZipFile(\"../example.invalid/two/@v/v1.0.0.zip\", \"w\") as zip: [zip.write(file) for file in glob.glob(\"*/*/*\")]'
        cd ../../project; export GOPROXY=file://{} GOSUMDB=off GOFLAGS=-modcacherw; {} mod download all",
        scene.outside.display(),
        go.display()
    ));
    init(&scene, &path);
    scene.on_each_host(|scene| {
        passes_cleanly(scene, &path, "-- go test -count=1 ./...", "ok");
        scene.palisade(["run", "test"]).env("PATH", &path).run().passed().printed("ok");
        is_refused(scene, &path, "touch ~/go/pkg/mod/new");
    });
}

#[test]
fn a_tools_settings_are_readable_less_their_logins() {
    on_every_scene(|scene| {
        let secret = made_up(24);
        for (file, plain, with_login) in [
            (".yarnrc", "lastUpdateCheck 1", format!("\"//registry.invalid/:_authToken\" {secret}")),
            (".yarnrc.yml", "enableTelemetry: false", format!("npmAuthIdent: me:{secret}")),
            (
                ".config/pip/pip.conf",
                "index-url = http://index.invalid/",
                format!("index-url = http://me:{secret}@index.invalid/"),
            ),
        ] {
            let file = scene.write(scene.home.join(file), plain);
            let shown = scene.shell(&[], "cat $0").args([&file]).run().passed();
            assert_eq!((&*shown.stdout, &*shown.stderr), (plain, ""));
            scene.write(&file, with_login);
            let ran = scene.shell(&[], "rev $0").args([&file]).run().passed();
            ran.printed(&reversed("palisade")).never_showed(&reversed(&secret));
        }
    });
}

#[test]
fn an_install_links_nothing_from_the_shared_cache() {
    on_both_hosts(|scene| {
        let Some(path) = scene.install_python(".venv", "click") else { return };
        let install = "uv pip install --no-index --find-links wheels iniconfig && find .venv -path '*iniconfig*' -type f -printf %n";
        scene.set_up("cp -r ~/wheels .");
        let links = scene.shell(&["--install"], install).env("PATH", path).run().passed().stdout;
        assert_eq!(links.trim_start_matches('1'), "", "{links}");
        assert_ne!(links, "");
        scene.set_up("test -z \"$(find ~/.cache/uv | grep iniconfig)\"");
    });
}

/// What a login shell on a desktop sets, in tmux, with version managers.
const ORDINARY_SHELL: &str = "USER LOGNAME SHELL TERM EDITOR PAGER LS_COLORS LESSOPEN DISPLAY WAYLAND_DISPLAY XAUTHORITY \
    XDG_RUNTIME_DIR XDG_SESSION_ID XDG_DATA_DIRS DBUS_SESSION_BUS_ADDRESS SSH_AUTH_SOCK GNOME_TERMINAL_SCREEN VTE_VERSION \
    TMUX TMUX_PANE SHLVL OLDPWD NVM_BIN SDKMAN_DIR QT_IM_MODULE SYSTEMD_EXEC_PID";

#[test]
fn a_clean_run_in_an_ordinary_shell_adds_nothing_on_its_second_run() {
    let Some(mut scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
    let (Some(rust), Some(_)) = (scene.install_rust(), scene.install_python(".venv", "pytest")) else { return };
    let Some(node) = install_node(&scene) else { return };
    write_python_project(&scene);
    scene.write("package.json", r#"{"scripts": {"test": "node -e 0"}}"#);
    scene.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n");
    scene.write("src/lib.rs", "");
    scene.on_each_host(|scene| {
        for command in [&[".venv/bin/pytest", "-q"][..], &["cargo", "test", "--lib"], &["npm", "test"]] {
            let run = || {
                let mut launch = scene.palisade(["run", "--"]).args(command).env("CI", "true").env("MY_SETTING", "1");
                for name in ORDINARY_SHELL.split(' ') {
                    launch = launch.env(name, "x");
                }
                launch.env("PATH", format!("{rust}:{node}")).run().passed()
            };
            run().never_showed("DISPLAY");
            run().never_showed("palisade:");
        }
    });
}
