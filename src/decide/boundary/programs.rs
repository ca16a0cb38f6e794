//! Grants the command's programs, with their installations and interpreters.

use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::grants::offer;
use crate::base::paths::resolve;
use crate::base::programs;
use crate::config::request::Target;
use crate::facts::{Client, Facts, Project};
use crate::sandbox::{Access, Boundary};
use crate::toolchain::selection::Toolchains;

/// A script whose interpreter is a script, and so on.
const MOST_INTERPRETERS: usize = 4;

/// Returns the directories that it granted.
pub(super) fn grant(boundary: &mut Boundary, facts: &Facts, toolchains: &Toolchains) -> Vec<PathBuf> {
    let granted_before = boundary.grants.iter().len();
    let mut wanted: Vec<_> = toolchains.programs.iter().cloned().collect();
    if let Client::Reviewer(reviewer) = &facts.client {
        wanted.extend_from_slice(&reviewer.tools);
    }
    wanted.extend(typed_program(facts));
    for mut program in wanted {
        for _ in 0..MOST_INTERPRETERS {
            let Some(real) = grant_one(boundary, &facts.project, &program) else { break };
            let Some(interpreter) = interpreter(&real, &facts.project, toolchains) else { break };
            program = interpreter;
        }
    }
    let added = boundary.grants.iter().skip(granted_before);
    added.filter(|grant| grant.kind.is_dir()).map(|grant| grant.path.clone()).collect()
}

/// The path that the operator typed. One in a config is the repository's word, and grants nothing.
fn typed_program(Facts { request, cwd, command, .. }: &Facts) -> Option<PathBuf> {
    let Target::Argv(_) = &request.target else { return None };
    let first = &command.steps().next()?.words.first()?.text;
    if !request.stated_source().is_trusted() || !first.as_encoded_bytes().contains(&b'/') {
        return None;
    }
    let path = cwd.join(first);
    (access(&path, AccessFlags::X_OK).is_ok() && path.is_file()).then_some(path)
}

/// Returns its real path, unless the workspace has a say in that.
fn grant_one(boundary: &mut Boundary, project: &Project, program: &Path) -> Option<PathBuf> {
    let found = resolve(program).ok()?;
    if found.real.starts_with(project.scope()) || found.escapes_through_link_in(project.scope()) {
        return None;
    }
    // A link counts as well: a virtual environment's `python` is one.
    let mut files: Vec<_> = found.links.iter().map(|(link, _)| link).filter(|link| link.is_file()).collect();
    files.push(&found.real);
    for file in files {
        let installed = programs::installation(file);
        if boundary.granted(installed).is_none() && !installed.is_symlink() {
            offer(boundary, project, installed, Access::Read, "a program's installation");
        }
    }
    offer(boundary, project, program, Access::Read, "a program");
    Some(found.real)
}

fn interpreter(script: &Path, project: &Project, toolchains: &Toolchains) -> Option<PathBuf> {
    let mut words = programs::interpreter_of(script).into_iter();
    let first = words.next()?;
    if first.ends_with("env") {
        return toolchains.path.find_installed(words.find(|word| !word.starts_with("-S"))?, project.scope());
    }
    first.is_absolute().then_some(first)
}
