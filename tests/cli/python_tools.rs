//! Python's tool runners, with caches that were warmed outside and no network.

use crate::support::{PYTHON, Scene, guards::reversed, has_pip, made_up, network::greet_on, on_both_hosts};

/// Runs `script` while `~/wheels` is served at the address that uv's settings name.
fn with_an_index(scene: &Scene, script: &str) {
    let serve = r#"
import http.server, os, subprocess, sys, threading
handler = lambda *request: http.server.SimpleHTTPRequestHandler(*request, directory=os.path.expanduser("~/wheels"))
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
with open(os.path.expanduser("~/.config/uv/uv.toml"), "w") as settings:
    settings.write(f"no-index = true\nfind-links = ['http://127.0.0.1:{server.server_port}/']\n")
subprocess.run(["sh", "-ec", sys.argv[1]], check=True)
"#;
    scene.directory(&scene.home.join(".config/uv"));
    scene.program([PYTHON, "-c", serve, script]).env("PATH", scene.path_with(".local/bin")).run().passed();
}

#[test]
fn uv_rebuilds_a_project_and_runs_a_tool_from_the_shared_cache() {
    on_both_hosts(|scene| {
        let Some(path) = scene.install_python(".venv", "iniconfig") else { return };
        scene.write("thing.py", "print('it ran')\n");
        scene.write(
            "pyproject.toml",
            "[project]\nname = 'thing'\nversion = '1'\ndescription = ''\nrequires-python = '>=3.11'\n\
             [build-system]\nrequires = ['flit-core']\nbuild-backend = 'flit_core.buildapi'\n",
        );
        with_an_index(scene, "uv sync; uv tool run --from identify identify-cli --help; touch pyproject.toml");
        let fingerprint = || scene.set_up("find ~/.cache/uv -printf '%p %s %m %T@\n'").stdout;
        let before = fingerprint();
        let run = |words: &str| scene.palisade(["run", "--"]).args(words.split(' ')).env("PATH", &path).run();
        run("uv run python -m thing").passed().printed("it ran").said("Built thing");
        run("uv tool run --from identify identify-cli thing.py").passed().printed("python");
        run("uv run --with click python -V").failed().said("the command seems to want a package index");
        assert_eq!(fingerprint(), before);
    });
}

#[test]
fn pre_commit_judges_what_is_staged_and_leaves_the_repository_alone() {
    on_both_hosts(|scene| {
        if scene.install_python("~/tool", "pre-commit").is_none() {
            return;
        }
        let (path, hooks) = (scene.path_with("tool/bin"), scene.home.join("hooks"));
        scene.write(hooks.join(".pre-commit-hooks.yaml"), "[{id: show, name: show, entry: show, language: script}]");
        scene.script(hooks.join("show"), "#!/bin/sh\necho judged $(cat notes)\n");
        let config = format!("repos: [{{repo: {}, rev: v1, hooks: [{{id: show, verbose: true}}]}}]", hooks.display());
        scene.write(".pre-commit-config.yaml", config);
        scene.write("notes", "old\n");
        scene.write("guarded", "old\n");
        scene.commit_all();
        scene.set_up(
            "(cd ~/hooks; git init -q; git add .; git commit -qm hooks; git tag v1)
            ~/tool/bin/pre-commit install-hooks
            echo theirs > ~/.cache/pre-commit/patch1-1
            echo staged > notes; git add notes; echo unstaged > notes",
        );
        let fingerprint = || scene.set_up("find .git ~/.cache/pre-commit -type f -printf '%p %s %T@\n'").stdout;
        let before = fingerprint();
        let run = |options, script| scene.shell(options, script).env("PATH", &path).run();
        run(&[], "pre-commit run").passed().printed("judged staged");
        assert_eq!(scene.read("notes"), "unstaged\n");

        scene.write("guarded", "new\n");
        run(&["--protect", "guarded"], "pre-commit run").failed().said("cannot put aside the change to");
        assert_eq!(scene.read("notes"), "unstaged\n");
        let script = "pre-commit run --all-files && cat ~/.cache/pre-commit/patch1-1";
        run(&[], script).failed().printed("judged unstaged").never_showed("theirs");
        assert_eq!(fingerprint(), before);
        scene.set_up("cat ~/.cache/pre-commit/patch1-1").printed("theirs");
    });
}

#[test]
fn environments_in_the_home_are_found_and_new_ones_stay_private() {
    on_both_hosts(|scene| {
        for (sign, variable, shared, environment) in [
            ("poetry.lock", "POETRY_VIRTUALENVS_PATH", ".cache/pypoetry/virtualenvs", "thing-py3"),
            ("Pipfile", "WORKON_HOME", ".local/share/virtualenvs", "thing"),
            ("hatch.toml", "HATCH_DATA_DIR", ".local/share/hatch", "env/virtual/thing/id/test"),
        ] {
            scene.write(sign, "");
            scene.write(scene.home.join(shared).join(environment).join("pyvenv.cfg"), "made outside");
            let run =
                |script: &str| scene.shell(&[], &script.replace('@', &format!("${variable}/{environment}"))).run();
            run("cat @/pyvenv.cfg && mkdir @-new").passed().printed("made outside");
            run("touch @/planted").failed();
            scene.set_up(&format!("cd ~/{shared}; test ! -e {environment}-new; touch {environment}/planted"));
        }
    });
}

#[test]
fn settings_are_readable_less_their_logins() {
    on_both_hosts(|scene| {
        let secret = made_up(24);
        for (file, login) in [
            (".config/hatch/config.toml", format!("[publish.index]\nauth = '{secret}'\n")),
            (".config/pdm/config.toml", format!("[pypi]\npassword = '{secret}'\n")),
            (".condarc", format!("channels: [https://conda.invalid/t/{secret}/main]\n")),
        ] {
            let read = format!("cat ~/{file}");
            scene.write(scene.home.join(file), "author = 'plain'\n");
            scene.shell(&["--profile", "python"], &read).run().passed().printed("plain");
            scene.write(scene.home.join(file), login);
            let ran = scene.shell(&["--profile", "python"], &format!("{read} | rev")).run();
            ran.passed().printed(&reversed("palisade")).never_showed(&reversed(&secret));
            scene.set_up(&read).printed(&secret);
        }
    });
}

#[test]
fn pip_behind_a_runner_gets_its_index_named_at_the_first_try() {
    if !has_pip() {
        return;
    }
    on_both_hosts(|scene| {
        let index = greet_on("127.0.0.1:0", "HTTP/1.0 404 Not Found\r\n\r\n");
        // As under tox, the command itself names no download.
        scene.script("runner", "#!/bin/sh\nexec python3 -m pip download --disable-pip-version-check thing\n");
        let run = scene.palisade(["run", "--", "./runner"]).env("PIP_INDEX_URL", format!("http://{index}/simple"));
        run.run().failed().said(&format!("--allow-host {index}"));
    });
}

#[test]
fn init_takes_the_hatch_environment_that_has_been_made() {
    let scene = Scene::new();
    scene.write("tests/test_a.py", "");
    scene.write("pyproject.toml", "project.name = 'My_Tool'\ntool.hatch.envs.default.scripts.test = 'pytest'\n");
    scene.script(scene.home.join("bin/hatch"), "#!/bin/sh\n");
    let written = || {
        scene.set_up("rm -f palisade.toml");
        scene.palisade(["init"]).env("PATH", scene.home.join("bin")).run().passed();
        scene.read("palisade.toml")
    };
    assert!(written().contains("hatch run default:test"));
    scene.directory(&scene.home.join(".local/share/hatch/env/virtual/my-tool/abc/hatch-test.py3.11"));
    assert!(written().contains("\"hatch test\""));
}
