//! The paths that a command may read or write.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::base::error::{Context as _, Result, bail};
use crate::base::paths::{self, Resolved, resolve};
use crate::facts::{Facts, Project};
use crate::policy::names::Capability;
use crate::sandbox::{Access, Boundary, Grant};
use crate::toolchain::profile::is_listed;
use crate::toolchain::selection::Toolchains;
use crate::toolchain::warm::Warm;

fn grant_at(found: &Resolved, access: Access, why: &str) -> io::Result<Grant> {
    let kind = fs::metadata(&found.real)?.file_type();
    Ok(Grant { path: found.real.clone(), access, kind, explicit: false, why: why.to_owned() })
}

/// Grants what Palisade found by itself, if it exists. Never the home directory or the workspace's
/// surroundings by accident, and nothing through a link that a command could have planted.
pub(super) fn offer(boundary: &mut Boundary, project: &Project, path: &Path, access: Access, why: &str) {
    if !path.exists() {
        return;
    }
    let Ok(found) = resolve(path) else { return };
    let is_planted =
        !found.links.is_empty() && open_trees(boundary, project).any(|tree| found.escapes_through_link_in(tree));
    if is_planted || is_too_wide(&found.real, project) {
        return;
    }
    let Ok(grant) = grant_at(&found, access, why) else { return };
    if !boundary.grants_over(&grant.path).any(|outer| outer.access >= access) {
        boundary.grants.push(grant);
    }
    boundary.links.extend(found.links);
}

/// Where an earlier run like this one could have planted a link. The home directory is left out: whoever can
/// write that needs no link.
fn open_trees<'a>(boundary: &'a Boundary, project: &'a Project) -> impl Iterator<Item = &'a Path> {
    let named = boundary.grants.iter().filter(|grant| grant.is_named_write_tree()).map(|grant| &*grant.path);
    named.filter(|tree| paths::may_be_workspace(tree, project.home.as_deref())).chain([project.scope()])
}

fn is_too_wide(real: &Path, project: &Project) -> bool {
    // A home directory under `/usr` or `/opt` is hidden again, so that the system stays readable.
    let is_system = real.components().count() == 2 && !real.starts_with("/home") && !real.starts_with("/tmp");
    let surrounds = |inner: &Path| inner == real || (inner.starts_with(real) && !is_system);
    real.parent().is_none() || project.home.as_deref().is_some_and(surrounds) || surrounds(project.scope())
}

pub(super) fn grant_workspace(boundary: &mut Boundary, facts: &Facts, toolchains: &Toolchains, cache: Option<&Path>) {
    let project = &facts.project;
    if let Some(workspace) = &project.workspace {
        let is_read_only = toolchains.profiles.iter().any(|profile| profile.read_only_workspace);
        let access = if is_read_only { Access::Read } else { Access::Write };
        let found = Resolved { real: workspace.clone(), links: Vec::new() };
        if let Ok(grant) = grant_at(&found, access, "the workspace") {
            boundary.grants.push(grant);
        }
    }
    // The shell may know these directories by other names, and so may the arguments.
    for (variable, real) in [("PWD", Some(&facts.cwd)), ("HOME", project.home.as_ref())] {
        if let (Some(typed), Some(real)) = (project.variable(variable), real)
            && typed != real.as_os_str()
            && let Ok(found) = resolve(typed.as_ref())
            && found.real == *real
        {
            boundary.links.extend(found.links);
        }
    }
    if let Some(cache) = cache {
        offer(boundary, project, cache, Access::Write, "this workspace's private cache");
    }
    for directory in facts.lent.iter().filter(|directory| paths::real(directory) == **directory) {
        offer(boundary, project, directory, Access::Write, "in place of the runner's files");
    }
    if let Some(repository) = &project.repository {
        offer(boundary, project, &repository.common_dir, Access::Read, "the repository");
        offer(boundary, project, &repository.root.join(".git"), Access::Read, "the repository");
    }
}

pub(super) fn grant_named(boundary: &mut Boundary, facts: &Facts) -> Result<()> {
    let grants = &facts.grants;
    for (flag, paths, access) in [("--read", &grants.read, Access::Read), ("--write", &grants.write, Access::Write)] {
        for path in paths {
            let typed = format!("{flag} {}", path.display());
            let found = resolve(path).context(|| typed.clone())?;
            match grant_at(&found, access, "named by the operator") {
                Ok(grant) => {
                    boundary.grants.push(Grant { explicit: true, ..grant });
                    boundary.links.extend(found.links);
                }
                // What does not exist yet inside a grant needs none of its own.
                Err(_) if boundary.granted(&found.real) >= Some(access) => {}
                Err(cause) => bail!("{typed}: {cause}; create it first, or grant the directory above it"),
            }
        }
    }
    Ok(())
}

/// A named path must not get, through a link that a command could have planted, more than it would without.
pub(super) fn refuse_planted_links(boundary: &Boundary, Facts { project, grants, scan, .. }: &Facts) -> Result<()> {
    for (flag, named, access) in [("--read", &grants.read, Access::Read), ("--write", &grants.write, Access::Write)] {
        for path in named {
            let Ok(found) = resolve(path) else { continue };
            let holds_link = |tree: &&Path| found.links.iter().any(|(link, _)| link.starts_with(tree));
            let Some(tree) = open_trees(boundary, project).find(holds_link) else { continue };
            let real = &found.real;
            let with_secrets = scan.secret_files.iter().filter(|file| file.may_hold_a_secret());
            let mut guarded = scan.hidden.iter().map(|(file, _)| file).chain(with_secrets.map(|file| &file.path));
            let is_secret = |file: &PathBuf| *file != paths::normalize(path) && real.starts_with(paths::real(file));
            let is_git = |file: &Path| file.iter().any(|name| name == ".git");
            let fault = if !real.starts_with(tree) {
                if tree == project.scope() { "leaves the workspace" } else { "leaves its directory" }
            } else if guarded.any(is_secret) {
                "leads to a hidden file"
            } else if access == Access::Read {
                continue;
            } else if real.strip_prefix(tree).is_ok_and(is_git)
                || boundary.protected.iter().any(|it| real.starts_with(it))
            {
                "leads to a protected file"
            } else if !boundary
                .grants_over(tree)
                .any(|grant| grant.holds_writable_files() && (grant.path != *real || !grant.explicit))
            {
                "leads to a read-only place"
            } else {
                continue;
            };
            let (path, real) = (path.display(), real.display());
            bail!(
                "{flag} {path} {fault} through a link, which a command could have planted; if you mean {real}, name that"
            );
        }
    }
    Ok(())
}

pub(super) fn grant_profiles(boundary: &mut Boundary, facts: &Facts, toolchains: &Toolchains) {
    let project = &facts.project;
    let cached = if facts.grants.has(Capability::PackageInstall) { Access::Write } else { Access::Read };
    for grant in toolchains.grants() {
        for (templates, access) in [(&grant.read, Access::Read), (&grant.write, Access::Write), (&grant.cache, cached)]
        {
            for path in templates.iter().flat_map(|template| granted_paths(template, project)) {
                offer(boundary, project, &path, access, &grant.why);
            }
        }
    }
    for profile in &toolchains.profiles {
        // An earlier run's shadow needs the grant too. But a grant for each entry is too dear for every run.
        for warm in profile.warm.values().filter(|warm| warm.only.is_empty() || toolchains.uses(warm, profile, facts)) {
            for path in shared_parts(warm, project) {
                offer(boundary, project, &path, Access::Read, "a shared cache, which warms the private one");
            }
        }
    }
    for (file, why) in &toolchains.settings {
        offer(boundary, project, file, Access::Read, why);
    }
    for file in &facts.scan.user_git.files {
        offer(boundary, project, file, Access::Read, "the user's git settings");
    }
    for directory in &toolchains.path.0 {
        offer(boundary, project, directory, Access::Read, "on PATH");
    }
}

/// A variable that stands alone may be a search path, as `PERL5LIB` is.
fn granted_paths(template: &str, project: &Project) -> Vec<PathBuf> {
    let name = template.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    match name.and_then(|name| project.variable(name)) {
        Some(list) if !Path::new(&list).exists() => env::split_paths(&list).filter(|path| path.is_absolute()).collect(),
        _ => Vec::from_iter(project.expand(template)),
    }
}

/// The cache, or those of its entries that the profile names.
fn shared_parts(warm: &Warm, project: &Project) -> Vec<PathBuf> {
    let Some(cache) = warm.from.iter().find_map(|template| project.expand(template)) else { return Vec::new() };
    if warm.only.is_empty() {
        return vec![cache];
    }
    let mut parts = Vec::new();
    for entry in fs::read_dir(cache).into_iter().flatten().flatten() {
        if is_listed(&warm.only, &entry.file_name().to_string_lossy()) && !entry.path().is_symlink() {
            parts.push(entry.path());
        }
    }
    parts
}

/// Takes back what was offered in the home directory or for writing, apart from the repository.
pub(super) fn withdraw_personal(boundary: &mut Boundary, project: &Project) {
    let mut kept = vec![project.scope().to_owned()];
    if let Some(repository) = &project.repository {
        kept.extend([repository.common_dir.clone(), repository.root.join(".git")]);
    }
    let home = project.home.as_ref().filter(|home| home.parent().is_some());
    boundary.grants.retain(|grant| {
        let is_personal = grant.holds_writable_files() || home.is_some_and(|home| grant.path.starts_with(home));
        grant.explicit || kept.contains(&grant.path) || !is_personal
    });
}
