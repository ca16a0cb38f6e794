//! A profile of the user's own is read whole, and can be trusted.

use crate::support::{Ran, Scene};

const MANUAL: &str = include_str!("../../docs/profiles.md");

#[test]
fn one_that_is_too_large_is_an_error() {
    let scene = Scene::new();
    let path = scene.outside.join("long.toml");
    let run_with_comments = |lines: usize| {
        scene.write(&path, format!("about = 'Long'\n{}read-only-workspace = true\n", "# a comment\n".repeat(lines)));
        scene.shell(&["--profile", path.to_str().unwrap()], "touch new").run()
    };
    run_with_comments(80_000).failed();
    run_with_comments(100_000).exited(125).said("long.toml");
    assert!(!scene.workspace.join("new").exists());
    scene.shell(&[], "touch new").run().passed();
}

/// The words after `palisade` of the command that a refusal suggests.
#[track_caller]
fn suggestion(refused: &Ran) -> &str {
    let quoted = refused.stderr.split('`').find(|part| part.starts_with("palisade trust --profile "));
    let command = quoted.unwrap_or_else(|| panic!("no command is suggested: {}", refused.stderr));
    command.strip_prefix("palisade ").unwrap()
}

#[test]
fn the_manuals_example_runs_after_the_suggested_command_until_it_changes() {
    let mut blocks = MANUAL.split("```toml\n").map(|rest| rest.split("```").next().unwrap());
    let profile = blocks.find(|block| block.starts_with("about = \"Ruby\"")).unwrap();
    for has_config in [false, true] {
        let scene = Scene::new();
        if has_config {
            scene.write("palisade.toml", "version = 1\n");
        }
        let gem = scene.write(scene.home.join("company/gems/file"), "a gem");
        let run = || scene.shell(&["--profile", "./ruby.toml"], "cat $0").args([&gem]).run();
        for text in [profile.to_owned(), profile.replace("~/company/rubies", "~/.rvm")] {
            scene.write("ruby.toml", text);
            let refused = run().exited(126);
            scene.typed(suggestion(&refused)).passed();
            run().passed().printed("a gem");
        }
    }
}
