//! What a command goes without.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::environment::Variables;
use crate::base::paths;
use crate::facts::Facts;
use crate::sandbox::{Boundary, FileEnforcement, Secrecy};
use crate::scan::git::{self, Repository, UsersList};
use crate::toolchain::Toolchains;
use crate::toolchain::profile::is_listed;

/// Those that lead outside are left out, since every desktop and runner has them.
pub(super) fn variables(
    Facts { project, grants, .. }: &Facts,
    toolchains: &Toolchains,
    passed: &Variables,
) -> Vec<String> {
    let mut names = Vec::new();
    for name in project.variables.keys().filter(|name| !passed.contains_key(*name)) {
        let name = name.to_string_lossy();
        let leads_outside = toolchains.profiles.iter().any(|profile| is_listed(&profile.withheld, &name));
        if !leads_outside || is_listed(&grants.withhold, &name) {
            names.push(name.into_owned());
        }
    }
    names
}

pub(super) fn files(boundary: &Boundary, enforcement: FileEnforcement) -> Vec<String> {
    let mut files = Vec::new();
    for hidden in boundary.hidden.values().filter(|hidden| hidden.secrecy != Secrecy::System) {
        if boundary.conceals(&hidden.path, enforcement) && !boundary.shows_a_copy(hidden, enforcement) {
            files.push(hidden.path.to_string_lossy().into_owned());
        }
    }
    files
}

/// The hidden files in a checkout whose index the command may write.
pub(crate) struct HiddenFromGit {
    pub repository: Repository,
    /// From the root of the checkout.
    pub files: BTreeSet<PathBuf>,
    /// The user's lists of what git ignores and of attributes, if the command may read them.
    pub users_ignores: Option<PathBuf>,
    pub users_attributes: Option<PathBuf>,
}

pub(super) fn from_git(
    Facts { project, scan, .. }: &Facts,
    boundary: &Boundary,
    enforcement: FileEnforcement,
) -> Option<HiddenFromGit> {
    let repository = project.repository.clone()?;
    let index = repository.git_dir.join("index");
    if !boundary.holds_writable_file(&index) || boundary.protecting(&index).is_some() {
        return None;
    }
    let concealed = boundary.hidden.values().filter(|hidden| boundary.conceals(&hidden.path, enforcement));
    let mut files: BTreeSet<PathBuf> =
        concealed.filter_map(|hidden| Some(hidden.path.strip_prefix(&repository.root).ok()?.into())).collect();
    files.retain(|file| !file.starts_with(".git"));
    let users = |list| {
        let settings = scan.user_git.entries.iter().chain(&scan.own_git.entries);
        let file = paths::real(&git::users_list(list, settings, &repository.root, &|name| project.variable(name))?);
        (boundary.granted(&file).is_some() && boundary.hiding(&file).is_none()).then_some(file)
    };
    let (users_ignores, users_attributes) = (users(UsersList::Ignore), users(UsersList::Attributes));
    (!files.is_empty()).then_some(HiddenFromGit { repository, files, users_ignores, users_attributes })
}
