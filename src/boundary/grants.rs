//! The paths that a command may read or write.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::toolkit::Toolkit;
use crate::config::profile::is_listed;
use crate::config::warm::Warm;
use crate::error::{Context as _, Result, bail};
use crate::policy::names::Capability;
use crate::resolve::{Context, Place};
use crate::sandbox::{Access, Boundary, Grant};
use crate::workspace::paths::{self, Resolved, resolve};

fn grant_at(found: &Resolved, access: Access, why: &str) -> io::Result<Grant> {
    let kind = fs::metadata(&found.real)?.file_type();
    Ok(Grant { path: found.real.clone(), access, kind, explicit: false, why: why.to_owned() })
}

/// Grants what Palisade found by itself, if it exists. Never the home directory or the workspace's
/// surroundings by accident, and nothing through a link that a command could have planted.
pub(super) fn offer(boundary: &mut Boundary, place: &Place, path: &Path, access: Access, why: &str) {
    if !path.exists() {
        return;
    }
    let Ok(found) = resolve(path) else { return };
    let is_planted =
        !found.links.is_empty() && open_trees(boundary, place).any(|tree| found.escapes_through_link_in(tree));
    if is_planted || is_too_wide(&found.real, place) {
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
fn open_trees<'a>(boundary: &'a Boundary, place: &'a Place) -> impl Iterator<Item = &'a Path> {
    let named = boundary.grants.iter().filter(|grant| grant.is_named_write_tree()).map(|grant| &*grant.path);
    named.filter(|tree| paths::may_be_workspace(tree, place.home.as_deref())).chain([place.scope()])
}

fn is_too_wide(real: &Path, place: &Place) -> bool {
    // A home directory under `/usr` or `/opt` is hidden again, so that the system stays readable.
    let is_system = real.components().count() == 2 && !real.starts_with("/home") && !real.starts_with("/tmp");
    let surrounds = |inner: &Path| inner == real || (inner.starts_with(real) && !is_system);
    real.parent().is_none() || place.home.as_deref().is_some_and(surrounds) || surrounds(place.scope())
}

pub(super) fn grant_workspace(boundary: &mut Boundary, context: &Context, toolkit: &Toolkit, cache: Option<&Path>) {
    let place = &context.place;
    if let Some(workspace) = &place.workspace {
        let is_read_only = toolkit.profiles.iter().any(|profile| profile.read_only_workspace);
        let access = if is_read_only { Access::Read } else { Access::Write };
        let found = Resolved { real: workspace.clone(), links: Vec::new() };
        if let Ok(grant) = grant_at(&found, access, "the workspace") {
            boundary.grants.push(grant);
        }
    }
    // The shell may know these directories by other names, and so may the arguments.
    for (variable, real) in [("PWD", Some(&context.cwd)), ("HOME", place.home.as_ref())] {
        if let (Some(typed), Some(real)) = (place.variable(variable), real)
            && typed != real.as_os_str()
            && let Ok(found) = resolve(typed.as_ref())
            && found.real == *real
        {
            boundary.links.extend(found.links);
        }
    }
    if let Some(cache) = cache {
        offer(boundary, place, cache, Access::Write, "this workspace's private cache");
    }
    for directory in context.lent.iter().filter(|directory| paths::real(directory) == **directory) {
        offer(boundary, place, directory, Access::Write, "in place of the runner's files");
    }
    if let Some(repository) = &place.repository {
        offer(boundary, place, &repository.common_dir, Access::Read, "the repository");
        offer(boundary, place, &repository.root.join(".git"), Access::Read, "the repository");
    }
}

pub(super) fn grant_named(boundary: &mut Boundary, context: &Context) -> Result<()> {
    let grants = &context.grants;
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
pub(super) fn refuse_planted_links(
    boundary: &Boundary,
    Context { place, grants, findings, .. }: &Context,
) -> Result<()> {
    for (flag, named, access) in [("--read", &grants.read, Access::Read), ("--write", &grants.write, Access::Write)] {
        for path in named {
            let Ok(found) = resolve(path) else { continue };
            let holds_link = |tree: &&Path| found.links.iter().any(|(link, _)| link.starts_with(tree));
            let Some(tree) = open_trees(boundary, place).find(holds_link) else { continue };
            let real = &found.real;
            let with_secrets = findings.secret_files.iter().filter(|file| file.may_hold_a_secret());
            let mut guarded = findings.hidden.iter().map(|(file, _)| file).chain(with_secrets.map(|file| &file.path));
            let is_secret = |file: &PathBuf| *file != paths::normalize(path) && real.starts_with(paths::real(file));
            let is_git = |file: &Path| file.iter().any(|name| name == ".git");
            let fault = if !real.starts_with(tree) {
                if tree == place.scope() { "leaves the workspace" } else { "leaves its directory" }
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

pub(super) fn grant_profiles(boundary: &mut Boundary, context: &Context, toolkit: &Toolkit) {
    let place = &context.place;
    let cached = if context.grants.has(Capability::PackageInstall) { Access::Write } else { Access::Read };
    for grant in toolkit.grants() {
        for (templates, access) in [(&grant.read, Access::Read), (&grant.write, Access::Write), (&grant.cache, cached)]
        {
            for path in templates.iter().flat_map(|template| granted_paths(template, place)) {
                offer(boundary, place, &path, access, &grant.why);
            }
        }
    }
    for profile in &toolkit.profiles {
        // An earlier run's shadow needs the grant too. But a grant for each entry is too dear for every run.
        for warm in profile.warm.values().filter(|warm| warm.only.is_empty() || toolkit.uses(warm, profile, context)) {
            for path in shared_parts(warm, place) {
                offer(boundary, place, &path, Access::Read, "a shared cache, which warms the private one");
            }
        }
    }
    for (file, why) in &toolkit.settings {
        offer(boundary, place, file, Access::Read, why);
    }
    for file in &context.findings.user_git.files {
        offer(boundary, place, file, Access::Read, "the user's git settings");
    }
    for directory in &toolkit.path.0 {
        offer(boundary, place, directory, Access::Read, "on PATH");
    }
}

/// A variable that stands alone may be a search path, as `PERL5LIB` is.
fn granted_paths(template: &str, place: &Place) -> Vec<PathBuf> {
    let name = template.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    match name.and_then(|name| place.variable(name)) {
        Some(list) if !Path::new(&list).exists() => env::split_paths(&list).filter(|path| path.is_absolute()).collect(),
        _ => Vec::from_iter(place.expand(template)),
    }
}

/// The cache, or those of its entries that the profile names.
fn shared_parts(warm: &Warm, place: &Place) -> Vec<PathBuf> {
    let Some(cache) = warm.from.iter().find_map(|template| place.expand(template)) else { return Vec::new() };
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
pub(super) fn withdraw_personal(boundary: &mut Boundary, place: &Place) {
    let mut kept = vec![place.scope().to_owned()];
    if let Some(repository) = &place.repository {
        kept.extend([repository.common_dir.clone(), repository.root.join(".git")]);
    }
    let home = place.home.as_ref().filter(|home| home.parent().is_some());
    boundary.grants.retain(|grant| {
        let is_personal = grant.holds_writable_files() || home.is_some_and(|home| grant.path.starts_with(home));
        grant.explicit || kept.contains(&grant.path) || !is_personal
    });
}
