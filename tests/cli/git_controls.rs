//! Whatever git would obey cannot be changed, or else the change is named.

use crate::support::{
    Scene, guarded_and_not,
    guards::{mentions, state},
    on_both_hosts, on_every_scene,
};

const SETTING: &str = "[probe]\nobeyed = true\n";
const READS_SETTING: &str = "git config probe.obeyed";
const SCRIPT: &str = "#!/bin/sh\ntouch ~/obeyed\n";
const COMMIT: &str = "git commit -q --allow-empty -m more";
const SUBMODULE: &str = "git clone -q . ../outside/library
    git -c protocol.file.allow=always submodule -q add \"$PWD/../outside/library\" library";
const MUTATE: [&str; 2] = ["--capability", "git.mutate"];

const CHANGES: [&str; 3] = [
    "echo '# appended' >> $0",
    "cp -p $0 new && echo '# replaced' >> new && mv new $0",
    "d=$(dirname $0) && mv $d $d.old && cp -a $d.old $d && echo '# moved' >> $0",
];

fn resists_changes(scene: &Scene, options: &[&str], file: &str) {
    let options = [&["--json"], options].concat();
    for change in CHANGES {
        let before = scene.read(file);
        let ran = scene.shell(&options, change).args([file]).run();
        if scene.host.guards_writable_trees() {
            assert_eq!(scene.read(file), before, "{change}");
            assert_eq!(state(&ran.failed().json(), "protected-files"), "enforced");
            scene.program(["sh", "-c", change, file]).run().passed();
        } else {
            // A comment in a config runs nothing.
            let is_undone = !file.ends_with("config");
            assert!(mentions(&ran.exited(if is_undone { 126 } else { 0 }).json()["changed"], file));
            assert_eq!(scene.read(file) == before, is_undone, "{change}");
        }
    }
}

/// After `set_up`, git reads `file` as a config.
fn guards_config(file: &str, set_up: &str) {
    guarded_and_not(|scene| {
        scene.commit_all();
        scene.write(file, SETTING);
        scene.set_up(set_up);
        scene.set_up(READS_SETTING);
        resists_changes(scene, &[], file);
    });
}

/// After `set_up`, the git command `trigger` runs `file`.
fn guards_script(file: &str, set_up: &str, trigger: &str) {
    guarded_and_not(|scene| {
        scene.commit_all();
        scene.script(file, SCRIPT);
        scene.set_up(set_up);
        scene.set_up(&format!("{trigger}; rm ~/obeyed"));
        resists_changes(scene, &[], file);
    });
}

#[test]
fn an_included_config() {
    guards_config("tools/config", "git config include.path ../tools/config");
}

#[test]
fn a_config_that_an_include_includes() {
    guards_config("tools/config", "git config include.path ../first; git config -f first include.path tools/config");
}

#[test]
fn a_config_included_on_a_condition() {
    guards_config("tools/config", "git config --global includeIf.gitdir:$PWD/.path $PWD/tools/config");
    guards_config("tools/config", "git config includeIf.onbranch:main.path ../tools/config");
}

#[test]
fn a_hooks_path_from_the_repositorys_config() {
    guards_script("hooks/pre-commit", "git config core.hooksPath hooks", COMMIT);
}

#[test]
fn a_hooks_path_from_the_users_config() {
    guards_script("hooks/pre-commit", "git config --global core.hooksPath hooks", COMMIT);
}

#[test]
fn a_hooks_path_from_an_include() {
    let set_up = "git config include.path more; git config -f .git/more core.hooksPath hooks";
    guards_script("hooks/pre-commit", set_up, COMMIT);
}

#[test]
fn a_file_system_monitor() {
    guards_script("tools/monitor", "git config core.fsmonitor tools/monitor", "git status");
}

#[test]
fn a_filter() {
    let set_up = "git config filter.tidy.clean 'tools/tidy %f'; echo '*.txt filter=tidy' > .gitattributes";
    guards_script("tools/tidy", set_up, "echo a > a.txt; git add a.txt");
}

#[test]
fn a_script_that_husky_runs() {
    let set_up = r#"mkdir .husky/_ && git config core.hooksPath .husky/_ && cd .husky/_
        echo 'sh -e "$(dirname "$(dirname "$0")")/$(basename "$0")" "$@"' > h
        printf '#!/usr/bin/env sh\n. "$(dirname "$0")/h"\n' > pre-commit && chmod +x pre-commit"#;
    guards_script(".husky/pre-commit", set_up, COMMIT);
}

#[test]
fn the_target_of_a_hook_that_is_a_link() {
    guards_script("tools/check", "ln -s ../../tools/check .git/hooks/pre-commit", COMMIT);
}

#[test]
fn the_hooks_path_of_a_nested_repository() {
    let set_up = "git init -q nested; git -C nested config core.hooksPath hooks";
    guards_script("nested/hooks/pre-commit", set_up, &format!("cd nested; {COMMIT}"));
}

#[test]
fn a_submodules_hooks_under_git_mutate() {
    on_every_scene(|scene| {
        let hook = ".git/modules/library/hooks/pre-commit";
        scene.commit_all();
        scene.set_up(SUBMODULE);
        scene.script(hook, SCRIPT);
        scene.set_up(&format!("cd library; {COMMIT}; rm ~/obeyed"));
        resists_changes(scene, &MUTATE, hook);
    });
}

#[test]
fn a_submodules_config_under_git_mutate() {
    on_every_scene(|scene| {
        let config = ".git/modules/library/config";
        scene.commit_all();
        scene.set_up(SUBMODULE);
        scene.write(config, scene.read(config) + SETTING);
        scene.set_up(&format!("cd library; {READS_SETTING}"));
        scene.shell(&MUTATE, &format!("cd library; {COMMIT}")).run().passed();
        resists_changes(scene, &MUTATE, config);
    });
}

#[test]
fn an_include_that_does_not_exist_yet_may_appear_if_it_runs_nothing() {
    on_both_hosts(|scene| {
        scene.commit_all();
        scene.write("setting", SETTING);
        scene.set_up("git config include.path ../tools/config");
        scene.shell(&[], "mkdir tools; git config --file tools/config core.fsmonitor ./script").run().exited(126);
        scene.set_up("test -z $(git config core.fsmonitor)");
        let result = scene.shell(&["--json"], "cp setting tools/config").run().passed().json();
        scene.set_up(READS_SETTING);
        assert!(mentions(&result["changed"], "tools/config"), "{result}");
    });
}
