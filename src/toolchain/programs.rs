//! Finds the command's programs, with their installations and interpreters.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{profile::Profile, selection::Needs};
use crate::base::{
    files::read_start,
    glob::is_listed,
    lookup::Kind,
    programs::{self, SearchPath},
};

/// A script whose interpreter is a script, and so on.
const MOST_INTERPRETERS: usize = 4;

#[rustfmt::skip]
const PROGRAM_VARIABLES: [&str; 17] = [
    "CC", "CXX", "AR", "LD", "CC_*", "PKG_CONFIG", "PROTOC", "RUSTC*", "RUSTDOC", "CARGO_BUILD_RUST*", "CARGO_TARGET_*", "LLVM_*",
    "CMAKE_*", "PYO3_PYTHON", "*_PYTHON", "PYTHON", "MIX_REBAR3",
];

/// A program that the workspace has no say in.
pub(crate) struct Program {
    pub path: PathBuf,
    /// The trees that were installed with it, and with each link on the way to it.
    pub installations: Vec<PathBuf>,
}

pub(super) fn find(needs: &Needs<'_>, profiles: &[Profile], path: &SearchPath) -> Vec<Program> {
    let mut wanted = BTreeSet::new();
    for tool in profiles.iter().flat_map(|profile| &profile.tools) {
        wanted.extend(path.find_installed(tool, needs.scope));
    }
    for (name, value) in needs.variables {
        let named = Path::new(value);
        if named.is_absolute() && is_listed(&PROGRAM_VARIABLES, &name.to_string_lossy()) && is_program(named) {
            wanted.insert(named.into());
        }
    }
    for program in &needs.programs {
        wanted.extend(if program.is_absolute() {
            Some(program.clone())
        } else {
            path.find_installed(program, needs.scope)
        });
    }
    let mut found = Vec::new();
    for mut program in wanted {
        for _ in 0..MOST_INTERPRETERS {
            let Some((installed, real)) = installed(program, needs) else { break };
            found.push(installed);
            let Some(interpreter) = interpreter(&real, needs.scope, path) else { break };
            program = interpreter;
        }
    }
    found
}

/// A mode says too little: on some mounts every file is executable.
fn is_program(path: &Path) -> bool {
    read_start(path, 4).is_some_and(|start| start.starts_with(b"#!") || start == b"\x7fELF")
}

/// Also returns its real path.
fn installed(path: PathBuf, Needs { paths, scope, .. }: &Needs<'_>) -> Option<(Program, PathBuf)> {
    let found = paths.resolve(&path).ok()?;
    if found.real.starts_with(scope) || found.escapes_through_link_in(scope) {
        return None;
    }
    // A link counts as well: a virtual environment's `python` is one.
    let links = found.links.iter().map(|(link, _)| link).filter(|link| paths.kind(link) == Some(Kind::File));
    let mut installations: Vec<PathBuf> =
        links.chain([&found.real]).map(|file| programs::installation(file, paths).into()).collect();
    installations.retain(|installation| !paths.is_link(installation));
    Some((Program { path, installations }, found.real))
}

fn interpreter(script: &Path, scope: &Path, path: &SearchPath) -> Option<PathBuf> {
    let mut words = programs::interpreter_of(script).into_iter();
    let first = words.next()?;
    if first.ends_with("env") {
        return path.find_installed(words.find(|word| !word.starts_with("-S"))?, scope);
    }
    first.is_absolute().then_some(first)
}
