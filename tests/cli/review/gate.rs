//! A review as a gate: what fails it, and what the reviewer gets to see.

use serde_json::json;

use super::{correctless, finding, install_replying, install_stand_in, reply, review};
use crate::support::{Ran, Scene, made_up, on_both_hosts};

#[test]
fn a_review_that_did_not_happen_fails_unless_the_config_is_correctless() {
    let scene = Scene::new();
    let gate = || review(&scene, &["--fail-on", "high"]).run();
    scene.write("spec.md", "Add a parser.");
    gate().exited(2).printed("skipped");
    install_replying(&scene, &reply(&[finding("", "LOW", "a")]));
    gate().passed();
    scene.write("palisade.toml", "review.enabled = false");
    gate().exited(2).printed("reviews are off");
    scene.set_up("rm palisade.toml");
    install_replying(&scene, &reply(&[finding("", "LOW", "a"), finding("", "SEVERE", "b")]));
    gate().exited(2).said("no known severity");
    install_stand_in(&scene, "exit 3");
    gate().exited(2);
    correctless(&scene, json!({}));
    gate().passed().printed("codex exited 3");
}

#[test]
fn pending_fails_while_a_blocking_finding_is_undecided() {
    let scene = Scene::new();
    install_replying(&scene, &reply(&[finding("", "BLOCKING", "a"), finding("", "HIGH", "b")]));
    let id = review(&scene, &["--json"]).run().passed().json()["runId"].take();
    scene.typed("review pending").exited(1).printed("\t2");
    scene.typed(&format!("review set-disposition {} EXT-1 rejected", id.as_str().unwrap())).passed();
    scene.typed("review pending").passed().printed("\t1");
}

#[test]
fn of_what_git_ignores_the_reviewer_reads_only_dependencies() {
    on_both_hosts(|scene| {
        let files = [
            "dump.sql",
            "data/a",
            "src/notes.sql",
            "lib/own",
            "web/node_modules/a/a.js",
            "py/pyvenv.cfg",
            "src/a",
            "new",
        ];
        let script = format!("say \"$(cat {})\"", files.join(" "));
        install_stand_in(scene, &script);
        scene.write(".gitignore", "*.sql\ndata\nnode_modules\npy\n");
        scene.commit_all();
        scene.set_up("git init -q lib; echo own > lib/.gitignore");
        for (index, file) in files.iter().enumerate() {
            scene.write(file, format!("{index},"));
        }
        review(scene, &[]).run().passed().printed("said: 4,5,6,7, (");
        review(scene, &["--unhide", "dump.sql"]).run().passed().printed("said: 0,4,");
    });
}

fn review_change(scene: &Scene, options: &[&str]) -> Ran {
    scene.palisade(["review", "--base", "start"]).args(options).env("PATH", scene.path_with("npm/bin")).run()
}

#[test]
fn a_change_reaches_the_reviewer_whole_or_the_review_fails() {
    let (scene, secret) = (Scene::new(), made_up(32));
    install_stand_in(&scene, "say \"$(grep -a -e '^+[^+]' -e binary)\"");
    scene.write(".gitattributes", "*.js -diff\n");
    scene.commit_all();
    review_change(&scene, &[]).exited(2).printed("names no commit");
    scene.set_up("git branch start");
    review_change(&scene, &[]).exited(2).printed("nothing has changed");

    scene.write("a.js", "committed\n");
    scene.write("image", [0; 999]);
    scene.set_up("git add -A; git commit -qm a");
    scene.write("spec.md", "edited\n");
    scene.write("untracked", format!("fresh {secret}\n"));
    scene.write(".env.local", format!("TOKEN={secret}\n"));
    review_change(&scene, &[]).passed().printed("said: +committed (a binary file) +edited +fresh [redacted] (");
    for file in ["a.js", "untracked"] {
        review_change(&scene, &["--hide", file]).exited(2).printed(&format!("would not receive {file}"));
    }

    scene.set_up("ln -s /etc/passwd link; git init -q nested");
    install_stand_in(
        &scene,
        r#"say "$(grep -a -A1 -e '^new [lfs][a-z]* ".env' -e '^new link' -e '^new sub' | tr -d '"')""#,
    );
    let ran = review_change(&scene, &[]).passed().never_showed(&secret).said(".env.local holds secrets");
    ran.printed("new link link +/etc/passwd new submodule nested/").printed("new file .env.local (it holds secrets");

    install_stand_in(&scene, "say fine");
    review_change(&scene, &[]).exited(2).printed("never received the changed files");
    scene.write("large", "a line\n".repeat(200_000));
    review_change(&scene, &[]).exited(2).printed("review it in parts");
}
