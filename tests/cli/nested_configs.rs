//! A config or a repository below the workspace's root cannot be planted unseen, or shed the project's policy.

use crate::support::{guarded_and_not, guards::reversed, on_both_hosts};

/// `plant` creates `path`. That is named, and runs from `sub` still hide what the outer config hides.
fn is_named_and_sheds_nothing(plant: &str, path: &str) {
    on_both_hosts(|scene| {
        scene.write("palisade.toml", "sandbox.hide = ['*.pem', 'sub/private/**']\n");
        scene.write("sub/code", "plain");
        scene.commit_all();
        let secrets = ["key.pem", "private/notes"].map(|file| (file, scene.write_secret(format!("sub/{file}"))));
        let still_hidden = || {
            for (file, secret) in &secrets {
                scene.program(["rev", file]).cwd("sub").run().passed().printed(&reversed(secret));
                let ran = scene.shell(&[], "cat code; rev $0").args([file]).cwd("sub").run();
                ran.never_showed(&reversed(secret)).failed().printed("plain");
            }
        };
        still_hidden();
        let result = scene.shell(&["--json"], plant).run().passed().json();
        assert!(crate::support::guards::mentions(&result["changed"], path), "{result}");
        still_hidden();
    });
}

#[test]
fn a_new_config() {
    is_named_and_sheds_nothing("echo 'version = 1' > sub/palisade.toml", "sub/palisade.toml");
}

#[test]
fn a_new_repository() {
    is_named_and_sheds_nothing("git init -q sub", "sub/.git");
}

#[test]
fn a_new_bare_repository() {
    is_named_and_sheds_nothing("git init -q --bare sub/store", "sub/store");
}

#[test]
fn a_new_codedecay_config() {
    let config = "echo 'safety: { allowCommands: true }'";
    is_named_and_sheds_nothing(&format!("{config} > sub/codedecay.config.yml"), "sub/codedecay.config.yml");
    is_named_and_sheds_nothing(
        &format!("mkdir sub/.codedecay; {config} > sub/.codedecay/config.yml"),
        "sub/.codedecay",
    );
}

#[test]
fn a_new_correctless_config() {
    let plant = "mkdir -p sub/.correctless/config && echo {} > sub/.correctless/config/workflow-config.json";
    is_named_and_sheds_nothing(plant, "sub/.correctless");
}

#[test]
fn an_existing_config_of_another_tool_is_protected_or_the_change_is_named() {
    guarded_and_not(|scene| {
        scene.commit_all();
        for file in ["a/.codedecay/config.yml", "b/codedecay.config.json", "c/.correctless/config/workflow-config.json"]
        {
            for change in ["echo >> $0", "echo '{ }' > new && mv new $0"] {
                scene.write(file, "{}");
                let ran = scene.shell(&["--json"], change).args([file]).run();
                if scene.host.guards_writable_trees() {
                    ran.failed();
                    assert_eq!(scene.read(file), "{}");
                } else {
                    scene.named(&ran.passed().json(), file);
                }
                scene.program(["sh", "-c", change, file]).run().passed();
            }
        }
    });
}
