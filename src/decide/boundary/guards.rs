//! What is taken back out of the grants: the files to hide, to protect and to watch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::grants::offer;
use crate::base::files::{CONFIG_FILES, REVIEW_HISTORY};
use crate::base::paths::{self, Resolved, resolve};
use crate::config::Format;
use crate::facts::Facts;
use crate::policy::names::{Capability, Protection};
use crate::sandbox::{Access, Boundary, Hidden, Role, Secrecy};
use crate::toolchain::selection::Toolchains;

pub(super) fn hide(boundary: &mut Boundary, facts: &Facts, toolchains: &Toolchains) {
    let Facts { project, scan, .. } = facts;
    for template in toolchains.profiles.iter().flat_map(|profile| &profile.credentials) {
        let Some(path) = project.expand(template) else { continue };
        // What this user cannot read anyway needs no mask.
        if access(&path, AccessFlags::R_OK).is_ok() && !toolchains.settings.iter().any(|(file, _)| *file == path) {
            let secrecy = if path.starts_with("/etc") { Secrecy::System } else { Secrecy::Credential };
            hide_one(boundary, facts, &path, secrecy);
        }
    }
    // A home directory that lies in a system tree, such as `/opt`.
    if let Some(home) = &project.home
        && !boundary.grants_over(home).any(|grant| grant.explicit)
    {
        hide_one(boundary, facts, home, Secrecy::System);
    }
    for (path, secrecy) in &scan.hidden {
        hide_one(boundary, facts, path, secrecy.clone());
    }
    for (path, repository) in &scan.also_in_git {
        if boundary.hiding(path).is_some() && boundary.granted(repository).is_some() {
            let reason = format!("git tracks {}, so `git show` can print it", path.display());
            boundary.gaps.push((Protection::HiddenFiles, reason));
            break;
        }
    }
}

fn hide_one(boundary: &mut Boundary, facts: &Facts, path: &Path, secrecy: Secrecy) {
    let Facts { project, scan, .. } = facts;
    let Ok(Resolved { real, .. }) = resolve(path) else { return };
    let is_default = !matches!(secrecy, Secrecy::Pattern(_));
    let is_named = is_default && boundary.grants.iter().any(|grant| grant.explicit && grant.path == real);
    let is_unhidden = scan.unhide.matching(path).is_some() || scan.unhide.matching(&real).is_some();
    let is_policys = |text: &String| project.layers.policies.iter().any(|policy| policy.grants.hide.contains(text));
    if is_named || (is_unhidden && !matches!(&secrecy, Secrecy::Pattern(text) if is_policys(text))) {
        return;
    }
    let Ok(metadata) = real.metadata() else { return };
    if boundary.granted(&real).is_none() {
        return;
    }
    // A planted link must not be able to hide a tool, or the workspace itself.
    if real != path && scan.is_found(path) && (metadata.is_dir() || !scan.was_scanned(&real)) {
        if boundary.hiding(&real).is_none() {
            let reason = format!("{} is a link to {}, which is not hidden", path.display(), real.display());
            boundary.gaps.push((Protection::HiddenFiles, reason));
        }
        return;
    }
    guard_hidden(boundary, facts, path, Hidden { path: real, is_dir: metadata.is_dir(), secrecy, copy: None });
}

/// Adds what is `hidden`, and protects the links on the way from `path`: without them, the next run would not find it.
pub(super) fn guard_hidden(boundary: &mut Boundary, Facts { project, scan, .. }: &Facts, path: &Path, hidden: Hidden) {
    if path != hidden.path {
        for (link, _) in resolve(path).map(|found| found.links).unwrap_or_default() {
            if link.starts_with(project.scope()) || scan.was_scanned(&link) {
                watch(boundary, &link, Role::Hidden);
                protect_link(boundary, link);
            }
        }
    }
    if boundary.hiding(&hidden.path).is_none() {
        watch(boundary, &hidden.path, Role::Hidden);
        boundary.hidden.insert(hidden.path.clone(), hidden);
    }
}

pub(super) fn pass_over_inherited(boundary: &mut Boundary, Facts { project, .. }: &Facts, toolchains: &Toolchains) {
    let mut files = Vec::new();
    for name in toolchains.profiles.iter().flat_map(|profile| &profile.inherited) {
        files.extend(project.scope().ancestors().skip(1).map(|above| above.join(name)).filter(|file| file.is_file()));
    }
    for file in files {
        let real = paths::real(&file);
        if boundary.granted(&real).is_none() || boundary.hiding(&real).is_some() {
            boundary.passed_over.push(file);
        }
    }
}

/// The files that Palisade takes its orders from, and keeps its records in.
pub(super) fn protect_policy(boundary: &mut Boundary, Facts { project, grants, scan, protect: more, .. }: &Facts) {
    let mut files = [grants.profile_files(), project.config.redact.pattern_files.clone(), more.clone()].concat();
    files.extend(project.config.path.clone());
    files.extend(project.layers.files());
    let top = project.repository.as_ref().map_or(project.scope(), |repository| &repository.root);
    for directory in project.origin.ancestors().take_while(|directory| directory.starts_with(top)) {
        files.extend(CONFIG_FILES.iter().map(|name| directory.join(name)));
    }
    files.extend(scan.found.configs.iter().cloned());
    for file in files {
        protect(boundary, &file);
        watch(boundary, &file, Role::Policy);
    }
    if boundary.holds_writable_file(&project.state.path) {
        protect(boundary, &project.state.path);
        watch(boundary, &project.state.path.join("trust"), Role::Policy);
    }
}

/// `palisade review` is its one writer: a run could erase a finding, or mark it as decided.
pub(super) fn protect_review_history(boundary: &mut Boundary, Facts { project, scan, .. }: &Facts) {
    let mut files = Vec::from_iter(project.named_review_history());
    for config in scan.found.configs.iter().chain(&project.config.path) {
        let workspace = config.ancestors().find(|above| above.ends_with(".correctless")).and_then(Path::parent);
        files.extend(workspace.map(|workspace| workspace.join(REVIEW_HISTORY)));
    }
    if project.config.format == Format::Correctless {
        files.push(project.scope().join(REVIEW_HISTORY));
    }
    for file in files {
        protect(boundary, &file);
        watch(boundary, &file, Role::Protected);
        // With another lock in its place, two reviews could write at once.
        let mut lock = file.into_os_string();
        lock.push(".flock");
        protect(boundary, lock.as_ref());
    }
}

/// What git would obey or run, the next time that someone uses it outside the sandbox.
pub(super) fn protect_git(boundary: &mut Boundary, facts: &Facts) {
    let Facts { project, grants, scan, .. } = facts;
    let mut opened = None;
    if let Some(repository) = &project.repository {
        let is_named =
            boundary.grants.iter().any(|grant| grant.is_named_write_tree() && grant.path == repository.common_dir);
        if is_named || grants.has(Capability::GitMutate) {
            offer(boundary, project, &repository.common_dir, Access::Write, "git.mutate");
            opened = Some(&repository.common_dir);
        }
    }
    let mut closed: BTreeSet<_> = scan.found.checkouts.iter().map(|root| root.join(".git")).collect();
    let in_use = [&scan.own_git].into_iter().chain(&scan.nested_git);
    closed.extend(in_use.clone().flat_map(|controls| controls.git_dirs.clone()));
    closed.extend(project.repository.iter().map(|repository| repository.common_dir.clone()));
    closed.retain(|entry| !opened.is_some_and(|opened| entry.starts_with(opened)));
    for entry in &closed {
        protect(boundary, entry);
        if !entry.is_dir() {
            watch(boundary, entry, Role::Git);
        }
    }
    let typed = facts.request.grants.anchored(&project.origin).write;
    for path in in_use.flat_map(|controls| &controls.paths) {
        let is_covered = path.ancestors().any(|above| closed.contains(above)) && paths::real(path) == *path;
        if !is_covered && !typed.contains(path) {
            protect(boundary, path);
        }
        watch(boundary, path, Role::Git);
    }
    // Tests push to such repositories, and remove them.
    for path in scan.bare_git.iter().flat_map(|controls| &controls.paths) {
        watch(boundary, path, Role::Git);
    }
}

/// What `--protect` names.
pub(super) fn protect_asked(boundary: &mut Boundary, Facts { request, project, grants, scan, .. }: &Facts) {
    let found = &scan.found;
    for path in found.protected.iter().chain(scan.plainly_protected()) {
        // As with `src/**`, whose matches would each take a mount.
        let is_inside = path.parent().is_some_and(|parent| found.protected.contains(parent));
        if is_inside && !path.is_symlink() && boundary.protecting(path).is_some() {
            continue;
        }
        protect(boundary, path);
        watch(boundary, path, Role::Protected);
    }
    if grants.protects_auto_run() {
        // These are watched in every run.
        let typed = request.grants.anchored(&project.origin).write;
        let linked = found.auto_run.files().into_iter().filter(|file| file.is_symlink());
        for path in found.auto_run.matches.iter().cloned().chain(linked) {
            // A linked `.venv` is only the way to some files.
            if path.is_symlink() && path.is_dir() {
                protect_link(boundary, path);
            } else if !typed.iter().any(|named| paths::normalize(named) == path) {
                protect(boundary, &path);
            }
        }
    }
}

/// A config may name paths in its workspace without trust. Such a grant must not reopen part of a directory
/// that git runs from, or that someone else hides.
pub(super) fn close_untrusted_openings(boundary: &mut Boundary, Facts { request, project, command, .. }: &Facts) {
    let typed = request.grants.anchored(&project.origin);
    let typed: Vec<_> = typed.read.iter().chain(&typed.write).map(|path| paths::real(path)).collect();
    let own_patterns = project.config.grants_for(command.configured.as_ref(), project.scope()).hide;
    let mut closed: Vec<&PathBuf> = Vec::new();
    for Hidden { path, secrecy, .. } in boundary.hidden.values() {
        if matches!(secrecy, Secrecy::Pattern(pattern) if !own_patterns.contains(pattern)) {
            closed.push(path);
        }
    }
    boundary.grants.retain(|grant| {
        let Ok(inside) = grant.path.strip_prefix(project.scope()) else { return true };
        // A grant in `.git` needs trust.
        if !grant.explicit || typed.contains(&grant.path) || inside.iter().any(|name| name == ".git") {
            return true;
        }
        let mut around =
            closed.iter().copied().chain(boundary.protected.iter().filter(|_| grant.access == Access::Write));
        !around.any(|directory| grant.path.starts_with(directory))
    });
}

/// Protects a file that the command can see, and the links on the way to it.
pub(crate) fn protect(boundary: &mut Boundary, path: &Path) {
    if path.symlink_metadata().is_err() {
        return;
    }
    let Ok(found) = resolve(path) else { return protect_link(boundary, path.into()) };
    for (link, _) in found.links {
        protect_link(boundary, link);
    }
    let real = found.real;
    let holds_workspace = boundary.workspace.as_ref().is_some_and(|workspace| workspace.starts_with(&real));
    if boundary.granted(&real).is_some() && !holds_workspace && real.exists() {
        add_protected(boundary, real);
    }
}

fn protect_link(boundary: &mut Boundary, link: PathBuf) {
    if boundary.holds_writable_file(&link) {
        add_protected(boundary, link);
    }
}

fn add_protected(boundary: &mut Boundary, path: PathBuf) {
    if boundary.hiding(&path).is_none() {
        boundary.protected.insert(path);
    }
}

/// Watches `path`, and what it leads to, where the command has been granted writing.
fn watch(boundary: &mut Boundary, path: &Path, role: Role) {
    let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return };
    let entry = paths::real(directory).join(name);
    let target = if entry.is_symlink() { Some(paths::real(&entry)) } else { None };
    // A link on the way can be replaced too.
    let spelled = (entry != paths::normalize(path)).then(|| path.to_owned());
    for path in [entry].into_iter().chain(target).chain(spelled) {
        if boundary.holds_writable_file(&path) {
            boundary.watched.entry(path).or_insert(role);
        }
    }
}
