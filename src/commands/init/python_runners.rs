//! tox, nox and Hatch, which make environments of their own. Making one needs the network.

use std::env;

use super::project::{Project, Suite, word};
use crate::toolchain::template::expand;

/// A run in an environment that exists.
pub(super) fn prepared(project: &Project) -> Option<Suite> {
    let made = |dir: &str| {
        let mut names = project.names(dir);
        names.retain(|name| project.has(&format!("{dir}/{name}/pyvenv.cfg")));
        names
    };
    let is_for_tests = |name: &String| ["py", "3", "test", "unit"].iter().any(|start| name.starts_with(start));
    let is_linter = |name: &String| ["lint", "right", "flakes", "style", "doc"].iter().any(|part| name.contains(part));
    let choose = |dir: &str| made(dir).into_iter().find(|name| is_for_tests(name) && !is_linter(name));
    if let Some(name) = choose(".tox")
        && let Some(suite) = tox(project, &name)
    {
        return Some(suite);
    }
    // The session `tests-3.11` has the directory `tests-3-11`.
    let name = choose(".nox")?;
    match name.split_once("-3-") {
        Some((session, minor)) if minor.parse::<u8>().is_ok() => nox(project, &format!("{session}-3.{minor}")),
        Some((session, _)) => nox(project, session),
        None => nox(project, &name),
    }
}

/// A run that works once its environment is made.
pub(super) fn configured(project: &Project) -> Option<Suite> {
    let noxfile = project.text("noxfile.py").unwrap_or_default();
    let session = ["tests", "test", "unit"].into_iter().find(|name| noxfile.contains(&format!("def {name}(")));
    hatch(project).or_else(|| tox(project, "py")).or_else(|| nox(project, session?))
}

/// The file, and its name for the settings that every environment shares.
fn tox_settings(project: &Project) -> Option<(&'static str, &'static str)> {
    let places = [
        ("tox.ini", "[testenv", "testenv"),
        ("setup.cfg", "[tox:tox]", "testenv"),
        ("pyproject.toml", "legacy_tox_ini", "testenv"),
        ("pyproject.toml", "[tool.tox", "tool.tox.env_run_base"),
        ("tox.toml", "", "env_run_base"),
    ];
    places.into_iter().find(|(file, sign, _)| project.mentions(file, &[sign])).map(|(file, _, table)| (file, table))
}

fn tox(project: &Project, environment: &str) -> Option<Suite> {
    let (file, table) = tox_settings(project)?;
    project.program("tox")?;
    let mut test = format!("tox -e {}", word(environment));
    // By default each run has pip build an sdist, which needs the index. tox 4 can build a wheel itself.
    let is_older = project.has(&format!(".tox/{environment}/.tox-config1"));
    if !is_older && !project.mentions(file, &["\npackage =", "\npackage=", "usedevelop", "use_develop", "skipsdist"]) {
        test += &format!(" --override {table}.package=wheel");
    }
    Some(Suite::new("tox", test))
}

fn nox(project: &Project, session: &str) -> Option<Suite> {
    project.program("nox").filter(|_| project.has("noxfile.py"))?;
    Some(Suite::new("nox", format!("nox -R -s {}", word(session))))
}

fn hatch(project: &Project) -> Option<Suite> {
    project.program("hatch")?;
    let read = |file: &str| project.text(file)?.parse::<toml::Table>().ok();
    let settings = match read("hatch.toml") {
        Some(table) => toml::Value::Table(table),
        None => read("pyproject.toml")?.get("tool")?.get("hatch")?.clone(),
    };
    let has = |keys: &[&str]| keys.iter().try_fold(&settings, |value, key| value.get(key)).is_some();
    let name = read("pyproject.toml").and_then(|file| Some(file.get("project")?.get("name")?.as_str()?.to_owned()));
    if !has(&["envs", "hatch-test"]) && !name.is_some_and(|name| has_run_hatch_test(project, &name)) {
        for (environment, script) in [("default", "test"), ("test", "test"), ("test", "run")] {
            if has(&["envs", environment, "scripts", script]) {
                return Some(Suite::new("hatch", format!("hatch run {environment}:{script}")));
            }
        }
    }
    Some(Suite { tool: "hatch", test: "hatch test".into(), coverage: Some("hatch test --cover".into()) })
}

/// Hatch keeps environments outside the project, under its name and a hash of its path.
fn has_run_hatch_test(project: &Project, name: &str) -> bool {
    let places = ["${HATCH_DATA_DIR}", "${XDG_DATA_HOME:-~/.local/share}/hatch"];
    let Some(data) = places.iter().find_map(|place| expand(place, &|name| env::var_os(name))) else { return false };
    let made = project.at(data).at("env/virtual").at(name.to_lowercase().replace(['_', '.'], "-"));
    made.names("").iter().any(|hash| made.names(hash).iter().any(|name| name.starts_with("hatch-test")))
}
