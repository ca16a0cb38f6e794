//! A private cache shadows a shared one: warm inside, and unchanged outside.

use std::{fs, path::PathBuf};

use crate::support::{Launch, Scene, on_both_hosts, on_every_scene};

const PROFILE: &str = r#"
[warm.tool]
from = ["${TOOL_CACHE}", "~/.cache/tool"]
whole = ["unpacked/*"]
whole-with = ["pyvenv.cfg"]
copy = ["index.db"]
skip = ["*.lock"]

[[set]]
why = "the test"
env = { SHADOW = "${PALISADE_CACHE}/tool" }
"#;

/// Names, modes, times and contents.
const FINGERPRINT: &str = "cd ~/.cache/tool; find . -printf '%p %y %m %n %T@ %l\n' -type f -exec cat {} ';'";

/// Returns the shadow's path.
fn fill(scene: &Scene, profile: &str) -> PathBuf {
    scene.write(scene.outside.join("tool.toml"), profile);
    for file in ["ab/entry", "ab/entry.lock", "unpacked/one/code", "envs/a/pyvenv.cfg", "index.db"] {
        scene.write(scene.home.join(".cache/tool").join(file), format!("<{file}>"));
    }
    run(scene, "pwd").run().passed().stdout.trim_end().into()
}

/// The script starts in the shadow.
fn run<'a>(scene: &'a Scene, script: &str) -> Launch<'a> {
    let profile = scene.outside.join("tool.toml");
    scene.shell(&["--profile", profile.to_str().unwrap()], &format!("set -e; cd $SHADOW; {script}"))
}

#[test]
fn a_run_reads_the_shared_cache_and_cannot_poison_it() {
    on_every_scene(|scene| {
        fill(scene, PROFILE);
        let before = scene.set_up(FINGERPRINT).stdout;
        let shapes = "test -L unpacked/one; test -L envs/a; test ! -L index.db; test ! -e ab/entry.lock";
        run(scene, &format!("{shapes}; cat ab/entry unpacked/one/code index.db"))
            .run()
            .passed()
            .printed("<ab/entry><unpacked/one/code><index.db>");
        let attempts = [
            "echo bad >> ab/entry",
            "truncate -s 0 ab/entry",
            "chmod 777 ab/entry",
            "touch ab/entry",
            "ln -L ab/entry hard; echo bad > hard",
            "echo bad > unpacked/one/new",
            "mv unpacked/one/code unpacked/one/moved",
            "rm unpacked/one/moved || rm unpacked/one/code",
        ];
        for attempt in attempts {
            run(scene, attempt).run().failed();
        }
        run(scene, "echo own > new; mv new ab/entry; echo own > index.db; rm unpacked/one").run().passed();
        run(scene, "cat ab/entry index.db").run().passed().printed("own\nown\n");
        assert_eq!(scene.set_up(FINGERPRINT).stdout, before);
        for attempt in attempts {
            scene.set_up(&format!("cd ~/.cache/tool; {attempt}"));
        }
    });
}

#[test]
fn a_shadow_follows_its_cache_and_keeps_what_the_run_made() {
    on_both_hosts(|scene| {
        fill(scene, PROFILE);
        let listing = || run(scene, "echo $(find * ! -name '.*' | sort)").run().passed().stdout;
        run(scene, "echo own > ab/mine; ln -s nowhere ab/link; echo own > index.db").run().passed();
        scene.set_up("cd ~/.cache/tool; rm -r ab/entry envs; mkdir cd; echo new | tee ab/mine cd/entry index.db");
        assert_eq!(listing(), "ab ab/link ab/mine cd cd/entry index.db unpacked unpacked/one\n");
        run(scene, "cat ab/mine cd/entry index.db").run().passed().printed("own\nnew\nnew\n");

        scene.set_up("mv ~/.cache/tool ~/moved");
        run(scene, "cat cd/entry").env("TOOL_CACHE", scene.home.join("moved")).run().passed().printed("new");
        assert_eq!(listing(), "ab ab/link ab/mine index.db\n");
    });
}

#[test]
fn links_and_pipes_on_either_side_lead_palisade_nowhere() {
    on_both_hosts(|scene| {
        let shadow = fill(scene, PROFILE);
        let (outside, canary) = (scene.outside.display(), scene.write(scene.outside.join("ab/canary"), "private"));
        let state = || scene.set_up(&format!("find {outside} -printf '%p %s %T@\n'")).stdout;
        let before = state();
        let record = r#"{"origin": "/", "directories": {"../../../../../outside/ab": [1, 1]}, "copies": {}}"#;
        for plant in [
            format!("rm -r ab index.db; ln -s {outside}/ab ab; ln -s {outside}/ab/canary index.db"),
            format!("rm .palisade-shadow; ln -s {outside}/ab/canary .palisade-shadow"),
            "rm .palisade-shadow; mkfifo .palisade-shadow".into(),
            format!("echo '{record}' > .palisade-shadow"),
            format!("cd ..; rm -r tool; ln -s {outside} tool"),
        ] {
            scene.set_up(&format!("cd {}; {plant}", shadow.display()));
            scene.set_up("cd ~/.cache/tool; mktemp -p ab; echo more >> index.db");
            run(scene, "true").run();
            assert_eq!(state(), before, "{plant}");
        }

        // An install can write the shared side.
        fs::remove_file(&shadow).unwrap();
        scene.set_up(&format!("cd ~/.cache/tool; ln -sf {} index.db; ln -s {outside}/ab cd", canary.display()));
        run(scene, "cat ab/entry; cat index.db cd/canary").run().failed().printed("<ab/entry>").never_showed("private");
        scene.set_up("cat ~/.cache/tool/index.db ~/.cache/tool/cd/canary").printed("privateprivate");
    });
}

#[test]
fn only_the_named_entries_become_readable() {
    on_both_hosts(|scene| {
        fill(scene, &PROFILE.replace("skip =", "only = ['a?']\nskip ="));
        assert_eq!(run(scene, "ls; cat ab/entry").run().passed().stdout, "ab\n<ab/entry>");
        let read = format!("cat {}/.cache/tool/index.db", scene.home.display());
        run(scene, &read).run().failed();
        scene.set_up(&read);
    });
}

#[test]
fn runs_that_start_together_each_find_a_whole_shadow() {
    let scene = Scene::new();
    fill(&scene, PROFILE);
    scene.set_up("cd ~/.cache/tool; for d in $(seq 10); do mkdir n$d; (cd n$d; touch $(seq 50)); done");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| run(&scene, "ls n*/* | wc -l").run().passed().printed("500"));
        }
    });
}

#[test]
fn only_a_run_with_a_sign_of_the_tool_pays_for_a_shadow() {
    let scene = Scene::new();
    scene.write(scene.home.join(".cache/uv/CACHEDIR.TAG"), "");
    let has_shadow =
        || !scene.set_up("find ~/.cache -path '*/palisade/*/uv' -prune -print -exec rm -r {} +").stdout.is_empty();
    scene.shell(&[], "true").run().passed();
    assert!(!has_shadow());
    scene.shell(&[], "true || uvx tool").run().passed();
    assert!(has_shadow());
    scene.write("uv.lock", "");
    scene.typed("check -- sh -c true").passed();
    scene.python(&[], "pass").run().passed();
    assert!(!has_shadow());
    scene.shell(&[], "true").run().passed();
    assert!(has_shadow());
}

#[test]
fn a_faulty_table_says_what_is_wrong() {
    let scene = Scene::new();
    for (table, fault) in [
        ("'../up' = ['~/a']", "is not in the private cache"),
        ("tool = '~/a'", "a list of paths, or a table"),
        ("tool = { from = ['~/a'], skp = [] }", "did you mean `skip`"),
    ] {
        scene.write(scene.outside.join("tool.toml"), format!("[warm]\n{table}\n"));
        run(&scene, "true").run().said(fault);
    }
}
