//! `palisade init`: a first config, from the files of a project. It runs no program.

mod arguments;
mod builds;
mod detect;
mod node;
mod project;
mod python;
mod python_runners;
#[cfg(test)]
mod tests;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use project::{Project, Suite, word};

use crate::base::{
    error::{Context, Result},
    files::CONFIG_FILES,
    store::Dir,
};

/// Directories whose projects are not the one being set up.
const NOT_OURS: &[&str] = &[
    "bench",
    "benchmarks",
    "build",
    "deps",
    "dist",
    "doc",
    "docs",
    "example",
    "examples",
    "fixtures",
    "fuzz",
    "node_modules",
    "target",
    "test",
    "testdata",
    "tests",
    "third_party",
    "vendor",
    "venv",
];
const MAX_SUITES: usize = 8;

const HEADER: &str = "\
# `palisade run NAME` runs a command from this file, in a sandbox that can write only this
# directory and has no network. Fetch dependencies first.
";
const EXAMPLE: &str = "
# No test suite was recognised. Name yours:
# [commands.test]
# run = \"make check\"
";
const FOOTER: &str = "
# To allow more, add keys like these, then run `palisade trust`:
# [sandbox]
# read = [\"~/datasets\"]
# hosts = [\"localhost:5432\"]
";

/// Where `init` was started.
pub(crate) struct Surroundings<'a> {
    pub origin: &'a Path,
    pub workspace: &'a Path,
}

/// Creates `palisade.toml`, and returns its `test` command if it has one.
///
/// The file goes to the workspace's root. Further down, it would shrink the workspace to its own directory.
pub(crate) fn write(around: &Surroundings) -> Result<Option<String>> {
    let programs = env::var_os("PATH").unwrap_or_default();
    let programs: Vec<_> = env::split_paths(&programs).filter(|dir| dir.is_absolute()).collect();
    let (text, test) = propose(around, &programs)?;
    Dir::open(around.workspace, None, false)?.create(CONFIG_FILES[0], text.as_bytes())?;
    Ok(test)
}

/// The config's text, and its `test` command.
fn propose(around: &Surroundings, path: &[PathBuf]) -> Result<(String, Option<String>)> {
    let &Surroundings { origin, workspace } = around;
    fs::read_dir(origin).context(|| format!("cannot read {}", origin.display()))?;
    let root = Project { dir: workspace.to_owned(), workspace, path };
    let (mut tests, mut coverage) = (Vec::new(), Vec::new());
    for dir in origin.ancestors() {
        let Ok(below) = dir.strip_prefix(workspace) else { break };
        let enter = if dir == workspace { String::new() } else { format!("cd {} && ", word(&below.to_string_lossy())) };
        let suites = suites(&root.at(dir));
        tests = commands("test", &enter, &suites, |suite| Some(&suite.test));
        coverage = commands("coverage", &enter, &suites, |suite| suite.coverage.as_ref());
        if !suites.is_empty() {
            break;
        }
    }
    let mut text = format!("{HEADER}version = 1\n");
    if tests.is_empty() {
        text += EXAMPLE;
    }
    for (name, run) in tests.iter().chain(&coverage) {
        text += &format!("\n[commands.{name}]\nrun = {}\n", toml::Value::from(run.as_str()));
        if name.starts_with("test") {
            text += &arguments::table(run);
        }
    }
    Ok((text + FOOTER, tests.into_iter().next().map(|(_, run)| run)))
}

/// Names and `run` strings. `kind` runs every suite, and in a mixed project each also gets a command of its own.
fn commands(
    kind: &str,
    enter: &str,
    suites: &[(Option<String>, Suite)],
    run: fn(&Suite) -> Option<&String>,
) -> Vec<(String, String)> {
    let (mut chain, mut singles) = (Vec::new(), Vec::new());
    for (subdirectory, suite) in suites {
        let Some(run) = run(suite) else { continue };
        let (name, run) = match subdirectory {
            None => (format!("{kind}-{}", suite.tool), run.clone()),
            Some(sub) => (format!("{kind}-{sub}-{}", suite.tool), format!("cd {sub} && {run}")),
        };
        singles.push((name, format!("{enter}{run}")));
        chain.push(if subdirectory.is_some() { run + " && cd .." } else { run });
    }
    let all = chain.join(" && ");
    let all = (kind.to_owned(), format!("{enter}{}", all.strip_suffix(" && cd ..").unwrap_or(&all)));
    match chain.len() {
        0 => Vec::new(),
        1 => vec![all],
        _ => [vec![all], singles].concat(),
    }
}

/// Each toolchain's suite at the top, or else those that it has one directory down.
fn suites(top: &Project) -> Vec<(Option<String>, Suite)> {
    if let Some(build) = builds::configured(top) {
        return vec![(None, build)];
    }
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let mut below = top.names("");
    below.retain(|name| {
        name.chars().all(plain) && !name.starts_with('-') && !NOT_OURS.contains(&&**name) && top.is_directory(name)
    });
    let mut suites = Vec::new();
    for detect in detect::TOOLCHAINS {
        match detect(top) {
            Some(suite) => suites.push((None, suite)),
            None => suites.extend(below.iter().filter_map(|name| Some((Some(name.clone()), detect(&top.at(name))?)))),
        }
    }
    // Beside a toolchain's own files, a Makefile only wraps them, and often installs things too.
    if suites.iter().all(|(subdirectory, _)| subdirectory.is_some())
        && let Some(build) = builds::fresh(top)
    {
        return vec![(None, build)];
    }
    suites.truncate(MAX_SUITES);
    suites
}
