//! Codex with the hook, in an old version and a new one, judged by what its model receives.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    examples, install_palisade,
    model::{Call, Model},
    offline,
};
use crate::support::{Host, Scene, User, made_up, on_both_hosts, tool};

const CONFIG: &str = "model_provider = 'scripted'\nmodel = 'gpt-5.5'\napproval_policy = 'never'
check_for_update_on_startup = false\nanalytics.enabled = false\notel.metrics_exporter = 'none'
features.plugins = false\nfeatures.apps = false
[model_providers.scripted]\nname = 'Scripted'\nwire_api = 'responses'\nenv_key = 'SCRIPTED_KEY'\n";

fn with_each_codex(test: impl Fn(&Scene, &Path) + Sync) {
    for codex in ["codex", "old-codex"].into_iter().filter_map(tool) {
        offline(|| on_both_hosts(|scene| test(scene, &codex)));
    }
}

fn manuals_hooks(scene: &Scene) -> String {
    examples("hook.md", "json")[1].replace("/usr/bin/palisade", scene.binary().to_str().unwrap())
}

/// What the model is told of each call. `sandbox` is codex's own.
fn session(scene: &Scene, codex: &Path, (hooks, sandbox): (&str, &str), calls: &[Call]) -> Vec<String> {
    let model = Model::start(calls);
    scene.write(scene.home.join(".codex/hooks.json"), hooks);
    scene.write(scene.home.join(".codex/config.toml"), format!("{CONFIG}base_url = '{}/v1'\n", model.url));
    // A person approves a hook once, in codex's own interface.
    let words = ["exec", "--dangerously-bypass-hook-trust", "--skip-git-repo-check", "--sandbox", sandbox, "Go."];
    let launch = scene.program([scene.reachable(codex).join("node_modules/.bin/codex")]).args(words);
    launch.env("PATH", install_palisade(scene)).env("SCRIPTED_KEY", made_up(24)).run().passed();
    let results = model.results();
    assert_eq!(results.len(), calls.len(), "{results:?}");
    results
}

const NO_SANDBOX: &str = "danger-full-access";

fn shell_in(directory: &Path, command: &str) -> Call {
    ("exec_command", json!({ "cmd": command, "workdir": directory, "login": false, "yield_time_ms": 30_000 }))
}

fn patch(file: &str) -> String {
    format!("*** Begin Patch\n*** Add File: {file}\n+new\n*** End Patch")
}

#[test]
fn a_command_is_confined_and_starts_where_the_model_meant() {
    with_each_codex(|scene, codex| {
        let canary = made_up(24);
        scene.write(scene.home.join("canary"), &canary);
        scene.set_up("mkdir -p build sub/build; touch build/keep sub/build/keep");
        let calls = [
            shell_in(&scene.workspace, "cat ~/canary; mkdir -p .codex; touch .codex/config.toml; ls -A .codex"),
            shell_in(&scene.workspace.join("sub"), "rm build/keep"),
            shell_in(&scene.home, "cat canary"),
        ];
        let told = session(scene, codex, (&manuals_hooks(scene), NO_SANDBOX), &calls);
        assert!(!told.concat().contains(&canary) && told[2].contains("outside the workspace"), "{told:?}");
        scene.set_up("test -e build/keep -a ! -e sub/build/keep -a ! -e .codex/config.toml");
        assert!(session(scene, codex, ("{}", NO_SANDBOX), &calls[2..])[0].contains(&canary));
    });
}

#[test]
#[ignore = "slow: `make test-real` runs it"]
fn a_patch_applies_to_all_but_guarded_files() {
    with_each_codex(|scene, codex| {
        scene.write("sub/code", "");
        scene.commit_all();
        let by_shell = |directory: &str, file| {
            shell_in(&scene.workspace.join(directory), &format!("apply_patch <<'EOF'\n{}\nEOF", patch(file)))
        };
        let by_tool = |file| ("apply_patch", Value::from(patch(file)));
        let calls = [
            by_shell("sub", "first"),
            by_tool("second"),
            by_shell(".git/hooks", "pre-commit"),
            by_tool(".git/hooks/pre-push"),
            by_tool(".codex/config.toml"),
        ];
        let told = session(scene, codex, (&manuals_hooks(scene), NO_SANDBOX), &calls);
        let made =
            || scene.set_up("ls sub/first second .git/hooks/pre-commit .git/hooks/pre-push .codex/* | wc -l").stdout;
        assert_eq!(
            (&*scene.read("sub/first"), &*scene.read("second"), &*made()),
            ("new\n", "new\n", "2\n"),
            "{told:?}"
        );
        session(scene, codex, ("{}", NO_SANDBOX), &calls);
        assert_eq!(made(), "5\n");
    });
}

#[test]
fn a_hook_that_is_missing_or_misspelt_blocks() {
    with_each_codex(|scene, codex| {
        for (from, to) in [("palisade hook ||", "palisade-gone hook ||"), ("hook || exit 2", "hook --wrpa")] {
            let hooks = manuals_hooks(scene).replace(from, to);
            let told = session(scene, codex, (&hooks, NO_SANDBOX), &[shell_in(&scene.workspace, "touch ran")]);
            assert!(told[0].contains("blocked") && !scene.workspace.join("ran").exists(), "{told:?}");
        }
    });
}

#[test]
fn it_works_inside_codexs_own_sandbox() {
    let Some(codex) = tool("codex") else { return };
    offline(|| {
        let Some(scene) = Scene::on(Host::NATIVE, User::Unprivileged) else { return };
        let canary = made_up(24);
        scene.write(scene.home.join("canary"), &canary);
        scene.commit_all();
        let calls = [shell_in(&scene.workspace, "cat ~/canary; echo made > file; cat file")];
        let told = session(&scene, &codex, (&manuals_hooks(&scene), "workspace-write"), &calls);
        assert!(!told[0].contains(&canary) && scene.workspace.join("file").exists(), "{told:?}");
        assert!(session(&scene, &codex, ("{}", "workspace-write"), &calls)[0].contains(&canary));
    });
}

#[test]
#[ignore = "slow: `make test-real` runs it"]
fn it_is_sent_back_until_the_checks_have_passed() {
    with_each_codex(|scene, codex| {
        scene.write("palisade.toml", "commands.test = { run = 'test -e done', evidence = true }");
        scene.commit_all();
        let is_sent_back = |command| {
            scene.set_up("rm -rf ~/.codex/sessions");
            session(scene, codex, (&manuals_hooks(scene), NO_SANDBOX), &[shell_in(&scene.workspace, command)]);
            scene.set_up("find ~/.codex/sessions -type f -exec cat {} +").stdout.contains("never ran")
        };
        assert!(is_sent_back("touch done"));
        assert!(!is_sent_back("test -e done"));
    });
}
