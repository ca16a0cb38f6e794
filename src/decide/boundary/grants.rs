//! The paths that a command may read or write.

use crate::{base::lookup::Kind, facts::Client, sandbox::Secrecy};
use std::path::{Path, PathBuf};

use crate::{
    base::{
        error::{Context as _, Result, bail},
        paths::{self, Resolved},
    },
    facts::{Facts, Project},
    policy::{grants::Grants, names::Capability},
    sandbox::{Access, Files, Grant, Layer, Origin},
    toolchain::{Toolchains, profile::Profile},
};

/// Grants what Palisade found by itself, if it exists. Never the home directory or the workspace's
/// surroundings by accident, and nothing through a link that a command could have planted.
pub(super) fn offer(files: &mut Files, facts: &Facts, path: &Path, access: Access, origin: &Origin, why: &str) {
    let (Ok(found), Some(kind)) = (facts.paths.resolve(path), facts.paths.kind(path)) else { return };
    let is_planted =
        !found.links.is_empty() && open_trees(files, &facts.project).any(|tree| found.escapes_through_link_in(tree));
    if is_planted || is_too_wide(&found.real, &facts.project) {
        return;
    }
    if !files.grants_over(&found.real).any(|outer| outer.access >= access)
        || files.hiding(&found.real).is_some_and(|it| it.secrecy == Secrecy::System)
    {
        files.grants.push(Grant { path: found.real, access, kind, origin: origin.clone(), why: why.into() });
    }
    files.links.extend(found.links);
}

/// Where an earlier run like this one could have planted a link. The home directory is left out: whoever can
/// write that needs no link.
fn open_trees<'a>(files: &'a Files, project: &'a Project) -> impl Iterator<Item = &'a Path> {
    let named = files.grants.iter().filter(|grant| grant.is_named_write_tree()).map(|grant| &*grant.path);
    named.filter(|tree| paths::may_be_workspace(tree, project.home.as_deref())).chain([project.scope()])
}

fn is_too_wide(real: &Path, project: &Project) -> bool {
    // A home directory under `/usr` or `/opt` is hidden again, so that the system stays readable.
    let is_system = real.components().count() == 2 && !real.starts_with("/home") && !real.starts_with("/tmp");
    let surrounds = |inner: &Path| inner == real || (inner.starts_with(real) && !is_system);
    real.parent().is_none() || project.home.as_deref().is_some_and(surrounds) || surrounds(project.scope())
}

pub(super) fn grant_workspace(files: &mut Files, facts: &Facts) {
    let Facts { project, paths, .. } = facts;
    if let Some(path) = project.workspace.clone()
        && let Some(kind) = paths.kind(&path)
    {
        let is_read_only = facts.toolchains.profiles.iter().any(|profile| profile.read_only_workspace);
        let access = if is_read_only { Access::Read } else { Access::Write };
        files.grants.push(Grant { path, access, kind, origin: Origin::Workspace, why: "the workspace".into() });
    }
    // The shell may know these directories by other names, and so may the arguments.
    for (variable, real) in [("PWD", Some(&facts.cwd)), ("HOME", project.home.as_ref())] {
        if let (Some(typed), Some(real)) = (project.variable(variable), real)
            && let Ok(found) = paths.resolve(typed.as_ref())
            && found.real == *real
        {
            files.links.extend(found.links);
        }
    }
    if let Some(cache) = &facts.directories.cache {
        offer(files, facts, cache, Access::Write, &Origin::Palisade, "this workspace's private cache");
    }
    if let Some(home) = &facts.directories.home {
        offer(files, facts, home, Access::Write, &Origin::Palisade, "this workspace's private home");
    }
    // Git takes a file that it cannot see for deleted.
    if let Some(root) = project.wider_checkout().filter(|_| !matches!(facts.client, Client::Reviewer(_))) {
        let (origin, why) = (Origin::Toolchain, "the rest of the checkout".into());
        files.grants.push(Grant { path: root.into(), access: Access::Read, kind: Kind::Directory, origin, why });
    }
    for directory in facts.lent.iter().filter(|directory| paths.real(directory) == **directory) {
        offer(files, facts, directory, Access::Write, &Origin::Palisade, "in place of the runner's files");
    }
    for path in &facts.shown {
        offer(files, facts, path, Access::Read, &Origin::Palisade, "what the command needs to start");
    }
    if let Some(repository) = &project.repository {
        for path in [&repository.common_dir, &repository.root.join(".git")] {
            offer(files, facts, path, Access::Read, &Origin::Toolchain, "the repository");
        }
    }
}

/// Each path under `read` and `write`, with its flag.
pub(crate) fn named_paths(grants: &Grants) -> impl Iterator<Item = (&'static str, &PathBuf, Access)> {
    let read = grants.read.iter().map(|path| ("--read", path, Access::Read));
    read.chain(grants.write.iter().map(|path| ("--write", path, Access::Write)))
}

pub(super) fn grant_named(files: &mut Files, facts: &Facts) -> Result<()> {
    for (flag, path, access) in named_paths(&facts.grants) {
        let typed = format!("{flag} {}", path.display());
        let Resolved { real, links } = facts.paths.resolve(path).context(|| typed.clone())?;
        if let Some(kind) = facts.paths.kind(&real) {
            let origin = Origin::Named(layer_naming(&real, access, facts));
            files.grants.push(Grant { path: real, access, kind, origin, why: "named by the operator".into() });
            files.links.extend(links);
        } else if files.granted(&real) < Some(access) {
            // What does not exist yet inside a grant needs none of its own.
            bail!("{typed}: No such file or directory; create it first, or grant the directory above it");
        }
    }
    Ok(())
}

/// The highest layer that gives this much.
fn layer_naming(real: &Path, access: Access, facts: &Facts) -> Layer {
    let names_it =
        |grants| named_paths(grants).any(|(_, path, given)| given >= access && facts.paths.real(path) == real);
    if names_it(&facts.flags) {
        Layer::Flags
    } else if names_it(&facts.project.layers.defaults.grants) {
        Layer::User
    } else {
        Layer::Repository
    }
}

/// A named path must not get, through a link that a command could have planted, more than it would without.
pub(super) fn refuse_planted_links(files: &Files, facts: &Facts) -> Result<()> {
    for (flag, path, access) in named_paths(&facts.grants) {
        let Ok(found) = facts.paths.resolve(path) else { continue };
        let holds_link = |tree: &&Path| found.links.iter().any(|(link, _)| link.starts_with(tree));
        let Some(tree) = open_trees(files, &facts.project).find(holds_link) else { continue };
        if let Some(gain) = gain_through_link(files, facts, (path, &found.real), tree, access) {
            let (path, real) = (path.display(), found.real.display());
            bail!(
                "{flag} {path} {gain} through a link, which a command could have planted; if you mean {real}, name that"
            );
        }
    }
    Ok(())
}

/// What a grant of `path` would gain by leading to `real`, through a link in `tree`.
fn gain_through_link(
    files: &Files,
    Facts { project, scan, paths, .. }: &Facts,
    (path, real): (&Path, &Path),
    tree: &Path,
    access: Access,
) -> Option<&'static str> {
    let Ok(inside) = real.strip_prefix(tree) else {
        return Some(if tree == project.scope() { "leaves the workspace" } else { "leaves its directory" });
    };
    let with_secrets = scan.secret_files.iter().filter(|file| file.may_hold_a_secret()).map(|file| &file.path);
    let mut secret = scan.hidden.iter().map(|(file, _)| file).chain(with_secrets);
    if secret.any(|file| *file != paths::normalize(path) && real.starts_with(paths.real(file))) {
        return Some("leads to a hidden file");
    }
    if access == Access::Read {
        return None;
    }
    if inside.iter().any(|name| name == ".git") || files.protected.iter().any(|it| real.starts_with(it)) {
        return Some("leads to a protected file");
    }
    let is_writable_anyway =
        files.grants_over(tree).any(|grant| grant.holds_writable_files() && (grant.path != real || !grant.is_named()));
    (!is_writable_anyway).then_some("leads to a read-only place")
}

pub(super) fn grant_profiles(files: &mut Files, facts: &Facts) {
    let Facts { project, toolchains, paths, .. } = facts;
    let cached = if facts.grants.has(Capability::PackageInstall) { Access::Write } else { Access::Read };
    for profile in &toolchains.profiles {
        for grant in &profile.grant {
            for (templates, access) in
                [(&grant.read, Access::Read), (&grant.write, Access::Write), (&grant.cache, cached)]
            {
                for path in templates.iter().flat_map(|it| Toolchains::granted_paths(it, &project.variables, paths)) {
                    offer(files, facts, &path, access, &origin_of(profile), &grant.why);
                }
            }
        }
    }
    for part in toolchains.shared_caches.iter().flat_map(|cache| &cache.parts) {
        offer(files, facts, part, Access::Read, &Origin::Toolchain, "a shared cache, which warms the private one");
    }
    for file in &toolchains.settings {
        offer(files, facts, &file.path, Access::Read, &origin_of(&toolchains.profiles[file.profile]), &file.why);
    }
    for file in &facts.scan.user_git.files {
        offer(files, facts, file, Access::Read, &Origin::Toolchain, "the user's git settings");
    }
    for directory in &toolchains.path.0 {
        offer(files, facts, directory, Access::Read, &Origin::Toolchain, "on PATH");
    }
}

fn origin_of(profile: &Profile) -> Origin {
    if profile.is_built_in { Origin::Toolchain } else { Origin::ProfileFile(profile.name.clone()) }
}

pub(super) fn grant_programs(files: &mut Files, facts: &Facts) {
    for program in &facts.toolchains.programs {
        for installation in &program.installations {
            if files.granted(installation).is_none() || files.hiding(installation).is_some() {
                offer(files, facts, installation, Access::Read, &Origin::Toolchain, "a program's installation");
            }
        }
        offer(files, facts, &program.path, Access::Read, &Origin::Toolchain, "a program");
    }
}

pub(super) fn grant_repository(files: &mut Files, facts: &Facts) {
    if let Some(repository) = facts.project.repository.as_ref().filter(|_| facts.grants.has(Capability::GitMutate)) {
        offer(files, facts, &repository.common_dir, Access::Write, &Origin::GitMutate, "git.mutate");
    }
}

/// Grants the workspace's own `/tmp`, and the paths that mean the host's.
pub(super) fn grant_tmp(files: &mut Files, facts: &Facts) {
    let Facts { host_tmp, scan, paths, .. } = facts;
    // Anyone can put a link at that name.
    let Some(mut tmp) = facts.tmp.clone().filter(|tmp| !paths.is_link(&tmp.tmpdir)) else { return };
    offer(files, facts, &tmp.tmpdir, Access::Write, &Origin::Palisade, "this workspace's temp directory");
    for path in &host_tmp.existing {
        if files.granted(path).is_none() && paths.real(path) == *path {
            offer(files, facts, path, Access::Write, &Origin::Argument, "typed as an argument");
        }
    }
    for name in &host_tmp.names {
        if files.granted(name).is_none() && !scan.would_hide(name, true) && !scan.also_protected.contains(name) {
            tmp.hosts_names.insert(name.clone());
        }
    }
    files.tmp = Some(tmp);
}

/// Takes back what was offered in the home directory or for writing, apart from the repository.
pub(super) fn withdraw_personal(files: &mut Files, project: &Project) {
    let mut kept = vec![project.scope().to_owned()];
    if let Some(repository) = &project.repository {
        kept.extend([repository.common_dir.clone(), repository.root.join(".git")]);
    }
    let home = project.home.as_ref().filter(|home| home.parent().is_some());
    files.grants.retain(|grant| {
        let is_personal = grant.holds_writable_files() || home.is_some_and(|home| grant.path.starts_with(home));
        grant.is_named() || kept.contains(&grant.path) || !is_personal
    });
}
