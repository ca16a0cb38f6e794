//! The commands in the manual are run, and its links lead somewhere.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::support::{Ran, Scene, installed, node_reads_env_files};

/// Their commands need a scene of their own, and what they print is checked too.
const TESTED_APART: [&str; 5] = ["README.md", "evidence.md", "getting-started.md", "migrating.md", "secrets.md"];

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        docs.filter(|path| path.extension().is_some_and(|extension| extension == "md")).chain([root.join("README.md")]);
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The lines of each code block in this language.
pub fn code<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
        .flat_map(str::lines)
}

fn type_in(scene: &Scene, line: &str) -> Ran {
    let path = format!(
        "{}:{}/bin:/usr/local/bin:/usr/bin:/bin",
        scene.binary().parent().unwrap().display(),
        scene.root.display()
    );
    scene.program(["sh", "-c", &format!("exec 2>&1; {line}")]).env("PATH", path).run()
}

#[test]
fn getting_started_goes_as_it_is_written() {
    let scene = Scene::new();
    scene.write("Makefile", "test:\n\t@echo all tests passed\n");
    scene.write(scene.home.join("datasets/train.csv"), "id,label\n");
    scene.commit_all();
    assert!(follow("getting-started.md", &scene) > 10);
}

#[test]
fn the_readme_shows_an_application_with_a_stand_in() {
    if node_reads_env_files() && installed("openssl") {
        assert_eq!(follow("README.md", &Scene::new()), 3);
    }
}

#[test]
fn the_page_on_secrets_shows_a_real_stand_in() {
    assert_eq!(follow("secrets.md", &Scene::new()), 2);
}

/// Types a page's commands, checks that they print what it shows, and counts them.
pub fn follow(name: &str, scene: &Scene) -> usize {
    let (_, page) = pages().into_iter().find(|(path, _)| path.ends_with(name)).unwrap();
    let (mut screen, mut commands) = (String::new(), 0);
    for line in code(&page, "console") {
        match line.strip_prefix("$ ") {
            Some(command) => {
                (screen, commands) =
                    (type_in(scene, command).stdout.replace(scene.home.to_str().unwrap(), "~"), commands + 1)
            }
            None => assert!(screen.contains(line), "no {line:?} in: {screen}"),
        }
    }
    commands
}

#[test]
fn every_other_command_in_the_manual_is_understood() {
    let scene = Scene::new();
    for tool in ["cargo", "npm", "pytest", "make"] {
        scene.script(scene.root.join("bin").join(tool), "#!/bin/sh\n");
    }
    let commands = ["lint", "test", "build", "release"].map(|name| format!("[commands.{name}]\nrun = 'true'\n"));
    scene.write("palisade.toml", format!("version = 1\n{}", commands.concat()));
    ["docs/plan.md", "issue.txt", "src/lib.rs"].into_iter().for_each(|name| _ = scene.write(name, "text\n"));
    scene.commit_all();
    scene.set_up("git update-ref refs/remotes/origin/main HEAD");
    let mut count = 0;
    for (path, page) in pages().iter().filter(|(path, _)| !TESTED_APART.iter().any(|name| path.ends_with(name))) {
        let typed = code(page, "sh").chain(code(page, "console").filter_map(|line| line.strip_prefix("$ ")));
        for line in typed.filter(|line| line.contains("palisade ")) {
            let ran = type_in(&scene, line);
            // These stand for a value of the reader's, so only their form can be right.
            let has_placeholder =
                [" RUN", "$AUDIT_HASH", "shards/", "5f0c"].iter().any(|placeholder| line.contains(placeholder));
            let is_understood = if has_placeholder {
                !ran.stdout.contains("unexpected argument") && !ran.stdout.contains("unrecognized")
            } else {
                ran.code != 125 && ran.code != 127
            };
            assert!(is_understood, "{}: {line}\n{}", path.display(), ran.stdout);
            count += 1;
        }
    }
    assert!(count > 15);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (path, page) in pages() {
        for link in
            page.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", path.display());
            let slug = |heading: &str| {
                heading
                    .trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
            };
            let has_heading = || {
                fs::read_to_string(&target).unwrap().lines().any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(anchor.is_empty() || has_heading(), "{}: {link}", path.display());
        }
    }
}
