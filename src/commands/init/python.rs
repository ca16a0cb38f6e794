//! Python: which environment has the tests' packages, and which runner the tests are written for.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    project::{Project, Suite, word},
    python_runners,
};

const SETTINGS: [&str; 6] = ["pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements.txt", "Pipfile"];
/// Each tool that keeps a project's environment, with its lock file and another sign of it.
const MANAGERS: [(&str, &str, &str); 3] = [
    ("poetry", "poetry.lock", "poetry.toml"),
    ("pdm", "pdm.lock", ".pdm-python"),
    ("pipenv", "Pipfile.lock", "Pipfile"),
];

struct Environment<'a> {
    tool: &'static str,
    /// The words that start its interpreter.
    python: String,
    packages: Packages<'a>,
}

enum Packages<'a> {
    /// In a virtual environment of the project's.
    Own(Project<'a>),
    /// Wherever the tool keeps them. This is its lock file.
    Locked(String),
    /// Beside the `python3` on the `PATH`.
    Shared(Option<Project<'a>>),
}

impl Environment<'_> {
    fn has(&self, package: &str) -> bool {
        match &self.packages {
            Packages::Own(prefix) | Packages::Shared(Some(prefix)) => is_installed(prefix, &package.replace('-', "_")),
            Packages::Locked(lock) => lock.contains(&format!("\"{package}\"")),
            Packages::Shared(None) => false,
        }
    }
}

pub(super) fn suite(project: &Project) -> Option<Suite> {
    let mut tests = project.files();
    tests.retain(|file| is_test(file));
    // Other languages' projects have a pyproject.toml too, for a linter or for packaging, and helpers in Python.
    if !project.has_any(&SETTINGS) || project.has_any(&["Cargo.toml", "go.mod", "package.json"]) {
        tests.retain(|file| matches!(directory_of(file), "." | "test" | "tests"));
    }
    let wants_pytest = project.has_any(&["pytest.ini", "conftest.py", "tests/conftest.py"])
        || SETTINGS.iter().any(|name| project.mentions(name, &["pytest"]));
    let script = own_runner(project);
    if tests.is_empty() && !wants_pytest && script.is_none() && !project.has_any(&["tox.toml", "noxfile.py"]) {
        return None;
    }
    let environment = environment(project);
    let is_shared = matches!(environment.packages, Packages::Shared(_));
    if (is_shared || script.is_none() && !environment.has("pytest"))
        && let Some(suite) = python_runners::prepared(project)
    {
        return Some(suite);
    }
    if is_shared
        && !environment.has("pytest")
        && script.is_none()
        && let Some(suite) = pytest_on_path(project).or_else(|| python_runners::configured(project))
    {
        return Some(suite);
    }
    let is_unittest = |file: &String| project.mentions(file, &["TestCase", "unittest"]);
    let only_unittest = !environment.has("pytest")
        && tests.iter().any(is_unittest)
        && !tests.iter().any(|file| project.mentions(file, &["import pytest", "\ndef test"]))
        && (!wants_pytest || matches!(environment.packages, Packages::Own(_)));
    let arguments = match script {
        Some(script) if !(wants_pytest && environment.has("pytest-django")) => script.to_owned(),
        _ if only_unittest => discover(project, directory_of(&tests[0])),
        _ => "-m pytest".to_owned(),
    };
    let python = &environment.python;
    let coverage = if arguments == "-m pytest" && environment.has("pytest-cov") {
        Some(format!("{python} -m pytest --cov"))
    } else {
        let report = format!("{python} -m coverage run {arguments} && {python} -m coverage report");
        environment.has("coverage").then_some(report)
    };
    Some(Suite { tool: environment.tool, test: format!("{python} {arguments}"), coverage })
}

fn is_test(file: &str) -> bool {
    let name = file.rsplit('/').next().unwrap_or(file);
    name.ends_with("_test.py")
        || name.starts_with("test_") && name.ends_with(".py")
        || ["test.py", "tests.py"].contains(&name)
}

fn directory_of(file: &str) -> &str {
    file.rsplit_once('/').map_or(".", |(dir, _)| dir)
}

/// Django's tests need their settings, which these scripts supply.
fn own_runner(project: &Project) -> Option<&'static str> {
    if project.mentions("manage.py", &["django"]) {
        return Some("manage.py test");
    }
    ["runtests.py", "tests/runtests.py"].into_iter().find(|name| project.mentions(name, &["django", "DJANGO"]))
}

fn discover(project: &Project, dir: &str) -> String {
    // A package's tests may import each other.
    let is_package = dir != "." && project.has(&format!("{dir}/__init__.py"));
    let top = if dir.starts_with("src/") { "src" } else { "." };
    format!("-m unittest discover -s {}{}", word(dir), if is_package { format!(" -t {top}") } else { String::new() })
}

fn environment<'a>(project: &Project<'a>) -> Environment<'a> {
    let found = [".venv", "venv", "env"].iter().find_map(|dir| project.nearest(&format!("{dir}/bin/python")));
    let venv = found.as_deref().and_then(|python| python.strip_suffix("/bin/python"));
    let uv_lock = project.nearest("uv.lock").and_then(|path| project.text(&path));
    if let Some(venv) = venv {
        let (tool, python) = if uv_lock.is_some() && venv.ends_with(".venv") && project.program("uv").is_some() {
            ("uv", "uv run --offline --no-sync python".to_owned())
        } else {
            ("pytest", format!("{venv}/bin/python"))
        };
        return Environment { tool, python, packages: Packages::Own(project.at(venv)) };
    }
    for (tool, lock, sign) in MANAGERS {
        let is_declared = tool == "poetry" && project.mentions("pyproject.toml", &["[tool.poetry"]);
        if (project.has_any(&[lock, sign]) || is_declared) && project.program(tool).is_some() {
            let packages = Packages::Locked(project.text(lock).unwrap_or_default());
            return Environment { tool, python: format!("{tool} run python"), packages };
        }
    }
    if let Some(lock) = uv_lock.filter(|_| project.program("uv").is_some()) {
        return Environment { tool: "uv", python: "uv run --offline python".into(), packages: Packages::Locked(lock) };
    }
    let prefix = project.program("python3").and_then(|bin| prefix_of(&bin, project));
    Environment {
        tool: "pytest",
        python: "python3".into(),
        packages: Packages::Shared(prefix.map(|dir| project.at(dir))),
    }
}

/// pipx and `pip install --user` give pytest a place of its own.
fn pytest_on_path(project: &Project) -> Option<Suite> {
    let prefix = prefix_of(&fs::canonicalize(project.program("pytest")?).ok()?, project);
    let has_plugin = prefix.is_some_and(|prefix| is_installed(&project.at(prefix), "pytest_cov"));
    Some(Suite { tool: "pytest", test: "pytest".into(), coverage: has_plugin.then(|| "pytest --cov".into()) })
}

/// The installation that a program in its `bin` belongs to. For a pyenv shim, the selected one.
fn prefix_of(program: &Path, project: &Project) -> Option<PathBuf> {
    let bin = program.parent()?;
    let prefix = bin.parent()?;
    if !bin.ends_with("shims") {
        return Some(prefix.to_owned());
    }
    let selected = project.text(".python-version").or_else(|| project.text(prefix.join("version").to_str()?))?;
    let selected = selected.split_whitespace().next()?;
    let versions = prefix.join("versions");
    let matches = |name: &String| name == selected || name.starts_with(&format!("{selected}."));
    Some(versions.join(project.at(&versions).names("").into_iter().rfind(matches)?))
}

fn is_installed(prefix: &Project, module: &str) -> bool {
    for lib in ["lib", "lib64", "local/lib"] {
        for python in prefix.names(lib).iter().filter(|name| name.starts_with("python")) {
            if ["site", "dist"].iter().any(|kind| prefix.has(&format!("{lib}/{python}/{kind}-packages/{module}"))) {
                return true;
            }
        }
    }
    false
}
