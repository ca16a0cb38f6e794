//! Ordinary work is not taken for planting.

use crate::support::{PYTHON, Scene, on_both_hosts};

#[track_caller]
fn passes(scene: &Scene, path: &str, script: &str) {
    scene.shell(&[], &format!("set -e; {script}")).env("PATH", path).run().passed().never_showed("palisade:");
}

#[test]
fn a_tests_own_repository() {
    on_both_hosts(|scene| {
        scene.commit_all();
        let script = "git init -q fixture; cd fixture; git config user.name A; git commit -q --allow-empty -m a
            git worktree add -q ../tree; git clone -q --bare . ../bare.git; git clone -q . ../copy";
        passes(scene, "/usr/bin:/bin", script);
        scene.set_up("git -C tree status; git -C copy log; git -C bare.git log");
    });
}

#[test]
fn an_environment_that_the_run_makes() {
    on_both_hosts(|scene| {
        let make = format!("{PYTHON} -m venv --clear --without-pip .venv");
        passes(scene, "/usr/bin:/bin", &format!("{make}; cd .venv/lib/*/site-packages; echo 'import json' > own.pth"));
        passes(scene, "/usr/bin:/bin", &format!("find .venv -delete; {make}"));
        passes(scene, "/usr/bin:/bin", &make);
        passes(
            scene,
            "/usr/bin:/bin",
            "cd .venv/lib/*/site-packages; printf '# a\\n/some/path\\r\\n../src\\n' > plain.pth",
        );
        scene.set_up(". .venv/bin/activate; cat .venv/lib/*/site-packages/plain.pth");
    });
}

#[test]
fn installers_in_an_environment_that_exists() {
    on_both_hosts(|scene| {
        let Some(path) = scene.install_python(".venv", "pip setuptools==75.0.0") else { return };
        scene.write("thing.py", "");
        scene.write(
            "pyproject.toml",
            "[project]\nname = 'thing'\nversion = '1'\n[tool.setuptools]\npy-modules = ['thing']\n",
        );
        scene.set_up("cp -r ~/wheels wheels");
        let pip = ".venv/bin/python -m pip install -q --no-index --find-links wheels --disable-pip-version-check";
        passes(scene, &path, &format!("{pip} -U setuptools coverage; {pip} -U --force-reinstall setuptools"));
        passes(scene, &path, &format!("{pip} --no-build-isolation -e ."));
        passes(scene, &path, "uv run --no-index --find-links wheels python -c 'import thing'");
        scene.set_up("cd .venv/lib/*/site-packages; ls distutils-precedence.pth");
    });
}
