//! Of several commands, one cannot set the policy of the next.

use crate::support::{Host, Scene, User};

const CONFIG: &str = "sandbox.profiles = './extra.toml'
redact.pattern-files = 'masks.txt'
commands.idle.run = 'true'
commands.patterns.run = 'cp other.txt masks.txt'
commands.profile.run = 'cp other.toml extra.toml'
commands.next.run = 'touch ran'
";

fn a_change_stops_the_next(directory: &str, more_config: &str) {
    let Some(scene) = Scene::on(Host::UNGUARDED, User::Unprivileged) else { return };
    for (file, content) in [
        ("palisade.toml", format!("{CONFIG}{more_config}").as_str()),
        ("masks.txt", "acme[0-9]+\n"),
        ("other.txt", "other[0-9]+\n"),
        ("extra.toml", "about = 'One'\n"),
        ("other.toml", "about = 'Two'\n"),
    ] {
        scene.write(format!("{directory}/{file}"), content);
    }
    let run = |first| scene.palisade(["run", "--trust-config", "--keep-going", first, "next"]).cwd(directory).run();
    let ran = scene.workspace.join(directory).join("ran");
    for first in ["patterns", "profile"] {
        run(first).exited(125).said("not started");
        assert!(!ran.exists(), "{first}");
    }
    run("idle").passed();
    assert!(ran.exists());
}

#[test]
fn a_changed_profile_or_pattern_file_stops_the_next() {
    a_change_stops_the_next("plain", "");
}

#[test]
fn also_where_the_workspaces_path_holds_a_git_directory() {
    a_change_stops_the_next("trees/.git/work", "");
}

#[test]
fn also_where_the_files_path_is_masked() {
    a_change_stops_the_next("plain", "redact.patterns = 'masks|extra'\nredact.marker = '/.git/'\n");
}

#[test]
fn the_closing_table_names_a_command_that_could_not_start() {
    let scene = Scene::new();
    scene.write(
        "palisade.toml",
        "commands.idle.run = 'true'\ncommands.upload = { run = 'false', sandbox.credentials = 'UNSET=example.invalid' }",
    );
    let ran = scene.typed("run --trust-config idle upload").exited(125);
    assert!(ran.stderr.lines().last().unwrap().starts_with("palisade: upload "), "{}", ran.stderr);
}
