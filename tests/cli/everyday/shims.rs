//! `palisade shim`, and the other ways to do without the prefix.

use std::path::PathBuf;

use crate::support::{Launch, PYTHON, Scene, has_pip, installed, on_both_hosts, tool};

/// Says whether it is confined, and whether it can read the canary.
const PROBE: &str = "#!/bin/sh\necho \"${PALISADE_SANDBOX:-outside} $(cat ../outside/canary 2> /dev/null) $*\"\n";

/// Returns the directory of the shims.
fn with_a_shim(scene: &Scene, name: &str) -> PathBuf {
    scene.write(scene.outside.join("canary"), "read");
    scene.script(scene.root.join("bin").join(name), PROBE);
    scene.typed(&format!("shim {name}")).passed().said("not on PATH");
    scene.home.join(".local/share/palisade-shims")
}

fn bash<'a>(scene: &'a Scene, script: &str) -> Launch<'a> {
    let path = format!("{}/bin:{}:/usr/bin:/bin", scene.root.display(), scene.binary().parent().unwrap().display());
    scene.program(["bash", "-c", script]).env("PATH", path).env("ROOT", &scene.root)
}

#[test]
fn a_shim_confines_its_program_unless_that_is_switched_off() {
    on_both_hosts(|scene| {
        let shims = with_a_shim(scene, "probe");
        let typed = |line: &str| bash(scene, &format!("PATH={}:$PATH; {line}", shims.display())).run();
        assert_eq!(
            typed("probe --help 'a b'; env probe --; PALISADE_SHIM=off probe").stdout,
            "1  --help a b\n1  --\noutside read \n"
        );
        assert_eq!(typed("palisade run -- sh -c probe").passed().stdout, "1  \n");
        typed("palisade shim").passed().printed("PALISADE_SHIM=off");
        typed(&format!("palisade run --write ~ -- rm {}/probe", shims.display())).failed();
        typed("palisade shim absent; absent").exited(127);
        typed("palisade shim ../x").exited(125);
        assert_eq!(typed("palisade shim --remove > /dev/null; probe").passed().stdout, "outside read \n");
    });
}

#[test]
fn a_version_manager_neither_loops_nor_gets_ahead_unnoticed() {
    let scene = Scene::new();
    let shims = with_a_shim(&scene, "probe");
    // As pyenv's does for the system's version.
    scene.script(scene.root.join("manager/probe"), "#!/bin/bash\nPATH=${PATH//\"${0%/*}\":} exec probe \"$@\"\n");
    let script = "eval \"$(palisade shim --init)\"; PATH=$ROOT/manager:$PATH; probe; PALISADE_SHIM=off probe
        PATH=$ROOT/manager:$PATH; eval \"$PROMPT_COMMAND\"; env probe";
    assert_eq!(bash(&scene, script).run().passed().stdout, "1  \noutside read \n1  \n");
    for (words, code) in [("shim", 1), ("doctor", 0)] {
        let ran = bash(&scene, &format!("PATH=$PATH:{} palisade {words} 2>&1", shims.display())).run();
        ran.exited(code).printed("comes first on PATH, so probe is not confined");
    }
}

#[test]
fn zsh_puts_the_shims_first_again_at_each_prompt() {
    if !installed("zsh") {
        return;
    }
    let scene = Scene::new();
    with_a_shim(&scene, "probe");
    scene.write(scene.home.join(".zshrc"), "eval \"$(palisade shim --init)\"\n");
    let typed = "probe 'a b'\nPATH=$ROOT/bin:$PATH; env probe\nenv probe\nPALISADE_SHIM=off probe\n";
    let ran = bash(&scene, "zsh --no-globalrcs -i").input(typed.replace("probe\n", "probe < /dev/null\n")).run();
    assert_eq!(ran.stdout, "1  a b\noutside read \n1  \noutside read \n");
}

#[test]
fn the_manuals_recipe_confines_an_editors_tests() {
    if !installed("vim") {
        return;
    }
    let scene = Scene::new();
    with_a_shim(&scene, "pytest");
    let recipe =
        include_str!("../../../docs/getting-started.md").split("```vim\n").nth(1).unwrap().split("```").next().unwrap();
    scene.write("vimrc", recipe);
    bash(&scene, "vim -Nes -u vimrc -c 'make -x' -c 'call writefile([getqflist()[0].text], \"out\")' -c quit").run();
    assert_eq!(scene.read("out"), "1  -x\n");
}

#[test]
fn pre_commit_runs_a_hook_confined() {
    let Some(tools) = tool("python").filter(|_| has_pip()) else { return };
    let scene = Scene::new();
    with_a_shim(&scene, "pytest");
    let hooks = scene.root.join("hooks");
    scene.write(hooks.join(".pre-commit-hooks.yaml"), include_str!("../../../.pre-commit-hooks.yaml"));
    let recipe = include_str!("../../../docs/getting-started.md")
        .split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    scene.write(".pre-commit-config.yaml", recipe.replace("URL", hooks.to_str().unwrap()));
    scene.commit_all();
    let version = env!("CARGO_PKG_VERSION");
    scene.set_up(&format!("cd ../hooks; git init -q; git add -A; git commit -qm hooks; git tag v{version}"));
    scene.set_up(&format!(
        "{PYTHON} -m pip install -q --no-index -f {}/wheels -t ../packages pre-commit",
        tools.display()
    ));
    let ran = bash(&scene, &format!("PYTHONPATH=../packages {PYTHON} -m pre_commit run --all-files --verbose")).run();
    ran.passed().printed("\n1  -q\n");
}
