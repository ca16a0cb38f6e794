//! What is taken back out of the grants: the files to hide, to protect and to watch.

use crate::{audit::evidence::key_directory, scan::is_installed};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use crate::{
    base::{
        files::{CONFIG_FILES, REVIEW_HISTORY},
        lookup::{Kind, PathTable},
        paths,
    },
    config::Format,
    facts::{Client, Directories, Facts},
    policy::names::{Capability, Protection},
    sandbox::{Access, Files, Grant, Hidden, Layer, Origin, Role, Secrecy},
};

/// This comes before the grants, so that one in a hidden directory is made, and opens its part again.
pub(super) fn hide_system_secrets(files: &mut Files, Facts { scan, paths, .. }: &Facts) {
    for path in scan.system_secrets.iter().filter(|path| paths.real(path) == **path) {
        if let Some(kind) = paths.kind(path) {
            let hidden = Hidden { path: path.clone(), is_dir: kind.is_dir(), secrecy: Secrecy::System, copy: None };
            files.hidden.insert(path.clone(), hidden);
        }
    }
}

pub(super) fn hide(files: &mut Files, facts: &Facts) {
    // A grant of the very path shows it.
    let shown: Vec<_> = files
        .hidden
        .keys()
        .filter(|path| files.grants_over(path).next().is_none_or(|it| it.path == **path))
        .cloned()
        .collect();
    for path in shown {
        files.hidden.remove(&path);
    }

    let Facts { project, scan, toolchains, paths, .. } = facts;
    for template in toolchains.profiles.iter().flat_map(|profile| &profile.credentials) {
        let Some(path) = project.expand(template) else { continue };
        let is_settings = toolchains.settings.iter().any(|file| file.path == path);
        if !is_settings && files.granted(&paths.real(&path)).is_some() {
            hide_one(files, facts, &path, Secrecy::Credential);
        }
    }
    // A home directory can lie in a system tree, such as `/opt`.
    if let Some(home) = &project.home
        && !files.grants_over(home).any(|grant| grant.is_named())
    {
        hide_one(files, facts, home, Secrecy::System);
    }
    if let Client::Reviewer(reviewer) = &facts.client {
        for path in reviewer.ignored.iter().filter(|path| !paths.is_link(path)) {
            hide_one(files, facts, path, Secrecy::Credential);
        }
    }
    for (path, secrecy) in &scan.hidden {
        hide_one(files, facts, path, secrecy.clone());
    }
    for (path, repository) in &scan.also_in_git {
        if files.hiding(path).is_some() && files.granted(repository).is_some() {
            let reason = format!("git tracks {}, so `git show` can print it", path.display());
            files.gaps.push((Protection::HiddenFiles, reason));
            break;
        }
    }
}

fn hide_one(files: &mut Files, facts: &Facts, path: &Path, secrecy: Secrecy) {
    let Facts { project, scan, paths, .. } = facts;
    let (real, Some(kind)) = (paths.real(path), paths.kind(path)) else { return };
    let is_unhidden = scan.unhide.matching(path).is_some() || scan.unhide.matching(&real).is_some();
    let is_shown = match &secrecy {
        // No option lifts a policy's pattern.
        Secrecy::Pattern(text) => {
            is_unhidden && !project.layers.policies.iter().any(|it| it.grants.hide.contains(text))
        }
        _ => is_unhidden || files.grants.iter().any(|grant| grant.is_named() && grant.path == real),
    };
    if is_shown || files.granted(&real).is_none() {
        return;
    }
    // A planted link must not be able to hide a tool, or the workspace itself.
    if real != path && scan.is_found(path) && (kind.is_dir() || !scan.was_scanned(&real)) {
        if files.hiding(&real).is_none() {
            let reason = format!("{} is a link to {}, which is not hidden", path.display(), real.display());
            files.gaps.push((Protection::HiddenFiles, reason));
        }
        return;
    }
    guard_hidden(files, facts, path, Hidden { path: real, is_dir: kind.is_dir(), secrecy, copy: None });
}

/// Adds what is `hidden`, and protects the links on the way from `path`: without them, the next run would not find it.
pub(super) fn guard_hidden(files: &mut Files, Facts { project, scan, paths, .. }: &Facts, path: &Path, hidden: Hidden) {
    for (link, _) in paths.resolve(path).map(|found| found.links).unwrap_or_default() {
        if link.starts_with(project.scope()) || scan.was_scanned(&link) {
            watch(files, paths, &link, Role::Hidden);
            protect_link(files, link);
        }
    }
    if files.hiding(&hidden.path).is_none() {
        watch(files, paths, &hidden.path, Role::Hidden);
        files.hidden.insert(hidden.path.clone(), hidden);
    }
}

pub(super) fn pass_over_inherited(files: &mut Files, Facts { project, toolchains, paths, .. }: &Facts) {
    for name in toolchains.profiles.iter().flat_map(|profile| &profile.inherited) {
        for file in project.scope().ancestors().skip(1).map(|above| above.join(name)) {
            let real = paths.real(&file);
            let is_closed = files.granted(&real).is_none() || files.hiding(&real).is_some();
            if is_closed && paths.kind(&real) == Some(Kind::File) {
                files.passed_over.push(file);
            }
        }
    }
}

/// Protects the files that Palisade takes its orders from, and keeps its records in.
pub(super) fn protect_policy(files: &mut Files, facts: &Facts, directories: &mut Directories) {
    let Facts { project, grants, scan, paths, .. } = facts;
    let mut obeyed =
        [grants.profile_files(), project.config.redact.pattern_files.clone(), facts.protect.clone()].concat();
    obeyed.extend(project.config.path.clone());
    obeyed.extend(project.layers.files());
    let top = project.repository.as_ref().map_or(project.scope(), |repository| &repository.root);
    // The search has found the others.
    let above = project.origin.ancestors().take_while(|directory| directory.starts_with(top));
    for directory in above.filter(|directory| !scan.was_scanned(directory) || project.origin != project.scope()) {
        obeyed.extend(CONFIG_FILES.iter().map(|name| directory.join(name)));
    }
    obeyed.extend(scan.found.configs.iter().cloned());
    for file in obeyed {
        protect(files, paths, &file);
        watch(files, paths, &file, Role::Policy);
    }
    if files.holds_writable_file(&project.state.path) {
        protect(files, paths, &project.state.path);
        watch(files, paths, &project.state.path.join("trust"), Role::Policy);
    }
    // No option shows the signing key, nor one that is made during the run.
    let keys = key_directory(&project.state.path);
    files.grants.retain(|grant| !grant.path.starts_with(&keys));
    if files.granted(&keys).is_some() && files.hiding(&keys).is_none() {
        directories.expect(&keys, 0o700, paths);
        files.hidden.insert(keys.clone(), Hidden { path: keys, is_dir: true, secrecy: Secrecy::System, copy: None });
    }
    for file in &facts.records {
        protect(files, paths, file);
    }
    // Later runs trust the user's defaults and shims, so a command that can write around them must not be able to make them.
    for directory in project.defaults_directories().into_iter().chain(project.shims()) {
        if files.holds_writable_file(&directory) || files.holds_writable_file(&paths.real(&directory)) {
            directories.expect(&directory, 0o777, paths);
            protect(files, paths, &directory);
        }
    }
}

/// A harness reads its settings again while a command runs, so a quarantine after the run would come too late.
pub(super) fn protect_harness(files: &mut Files, facts: &Facts, directories: &mut Directories) {
    let Facts { client: Client::Wrapper { harness, .. }, project, paths, .. } = facts else { return };
    let levels = project.origin.ancestors().take_while(|above| above.starts_with(project.scope()));
    let mut places: Vec<_> = levels.map(|level| level.join(harness.directory())).collect();
    places.extend(project.expand(harness.home()));
    for place in places {
        if !files.holds_writable_file(&place) || facts.may_arm(&place) {
            continue;
        }
        directories.expect(&place, 0o777, paths);
        protect(files, paths, &place);
        // Claude Code keeps its checkouts there.
        let path = place.join("worktrees");
        if paths.is_directory(&path) && paths.real(&path) == path && files.hiding(&path).is_none() {
            let (origin, why) = (Origin::Palisade, "the agent's worktrees".into());
            files.grants.push(Grant { path, access: Access::Write, kind: Kind::Directory, origin, why });
        }
    }
}

/// `palisade review` is its one writer: a run could erase a finding, or mark it as decided.
pub(super) fn protect_review_history(files: &mut Files, Facts { project, scan, paths, .. }: &Facts) {
    let mut histories = Vec::from_iter(project.named_review_history());
    for config in scan.found.configs.iter().chain(&project.config.path) {
        let workspace = config.ancestors().find(|above| above.ends_with(".correctless")).and_then(Path::parent);
        histories.extend(workspace.map(|workspace| workspace.join(REVIEW_HISTORY)));
    }
    if project.config.format == Format::Correctless {
        histories.push(project.scope().join(REVIEW_HISTORY));
    }
    for history in histories {
        protect(files, paths, &history);
        watch(files, paths, &history, Role::Protected);
        // With another lock in its place, two reviews could write at once.
        let mut lock = history.into_os_string();
        lock.push(".flock");
        protect(files, paths, lock.as_ref());
    }
}

/// Protects what git would obey or run, the next time that someone uses it outside the sandbox.
pub(super) fn protect_git(files: &mut Files, facts: &Facts) {
    let Facts { project, grants, scan, paths, .. } = facts;
    let common_dir = project.repository.as_ref().map(|repository| &repository.common_dir);
    let is_named = |path: &PathBuf| files.grants.iter().any(|grant| grant.is_named_write_tree() && grant.path == *path);
    let opened = common_dir.filter(|path| grants.has(Capability::GitMutate) || is_named(path));
    let mut closed: BTreeSet<_> = scan.found.checkouts.iter().map(|root| root.join(".git")).collect();
    let in_use = [&scan.own_git].into_iter().chain(&scan.nested_git);
    closed.extend(in_use.clone().flat_map(|controls| controls.git_dirs.clone()));
    closed.extend(common_dir.cloned());
    closed.retain(|entry| !opened.is_some_and(|opened| entry.starts_with(opened)));
    closed.retain(|entry| !scan.is_in_a_fetched_clone(entry));
    for entry in &closed {
        protect(files, paths, entry);
        if !paths.is_directory(entry) {
            watch(files, paths, entry, Role::Git);
        }
    }
    for path in in_use.flat_map(|controls| &controls.paths) {
        let is_covered = path.ancestors().any(|above| closed.contains(above)) && paths.real(path) == *path;
        if !is_covered && !facts.may_arm(path) && !scan.is_in_a_fetched_clone(path) {
            protect(files, paths, path);
        }
        watch(files, paths, path, Role::Git);
    }
    if let Some(config) = opened.map(|common_dir| common_dir.join("config")).filter(|it| files.protected.contains(it)) {
        files.git_configs.insert(config);
    }
    // Tests push to such repositories, and remove them.
    for path in scan.bare_git.iter().flat_map(|controls| &controls.paths) {
        watch(files, paths, path, Role::Git);
    }
}

/// Protects what `--protect` names, and the auto-run files.
pub(super) fn protect_asked(files: &mut Files, facts: &Facts) {
    let Facts { grants, scan, paths, .. } = facts;
    let found = &scan.found;
    for path in found.protected.iter().chain(&scan.also_protected) {
        // As with `src/**`, whose matches would each take a mount.
        let is_inside = path.parent().is_some_and(|parent| found.protected.contains(parent));
        if is_inside && !paths.is_link(path) && files.protecting(path).is_some() {
            continue;
        }
        protect(files, paths, path);
        watch(files, paths, path, Role::Protected);
    }

    let linked = scan.auto_run_files.iter().filter(|file| paths.is_link(file));
    for path in found.auto_run.matches.iter().chain(linked) {
        // What an installer puts there is judged after the run. If that is Palisade, it may be the next run's judge.
        let is_palisade = path.ends_with("palisade") || path.ends_with("palisade-sandbox/bin");
        let is_replaceable = !is_palisade || grants.has(Capability::PackageInstall);
        let is_fetched = (is_installed(path) && is_replaceable) || scan.is_in_a_fetched_clone(path);
        if facts.may_arm(path) || (is_fetched && !grants.protects_auto_run()) {
            continue;
        }
        // A linked `.venv` is only the way to some files.
        if paths.is_link(path) && paths.is_directory(path) {
            protect_link(files, path.clone());
        } else {
            protect(files, paths, path);
        }
    }
}

/// Gives each other hard link of a guarded file the same guard.
pub(super) fn guard_other_names(files: &mut Files, facts: &Facts) {
    for (file, (others, is_complete)) in &facts.other_names {
        let hidden = files.hiding(file).cloned();
        for other in others {
            match &hidden {
                Some(hidden) => {
                    guard_hidden(files, facts, other, Hidden { path: other.clone(), is_dir: false, ..hidden.clone() })
                }
                None if files.protecting(file).is_some() => protect(files, &facts.paths, other),
                None => {}
            }
        }
        if hidden.is_some() && !is_complete {
            let reason = format!(
                "{} has a hard link elsewhere, which may be readable; copy the file to part them",
                file.display()
            );
            files.gaps.push((Protection::HiddenFiles, reason));
        }
    }
}

/// A config may name paths in its workspace without trust. Such a grant must not reopen part of a directory
/// that git runs from, or that someone else hides.
pub(super) fn close_untrusted_openings(files: &mut Files, Facts { project, command, .. }: &Facts) {
    let own_patterns = project.config.grants_for(command.configured.as_ref(), project.scope()).hide;
    let mut hidden: Vec<&PathBuf> = Vec::new();
    for Hidden { path, secrecy, .. } in files.hidden.values() {
        if matches!(secrecy, Secrecy::Pattern(pattern) if !own_patterns.contains(pattern)) {
            hidden.push(path);
        }
    }
    files.grants.retain(|grant| {
        let Ok(inside) = grant.path.strip_prefix(project.scope()) else { return true };
        // A grant in `.git` needs trust.
        if !grant.is_named() || grant.origin == Origin::Named(Layer::Flags) || inside.iter().any(|name| name == ".git")
        {
            return true;
        }
        let protected = files.protected.iter().filter(|_| grant.access == Access::Write);
        !hidden.iter().copied().chain(protected).any(|directory| grant.path.starts_with(directory))
    });
}

/// Protects a file that the command can see, and the links on the way to it.
fn protect(files: &mut Files, paths: &PathTable, path: &Path) {
    let exists = paths.kind(path).is_some();
    if !exists && !paths.is_link(path) {
        return;
    }
    let Ok(found) = paths.resolve(path) else { return protect_link(files, path.into()) };
    for (link, _) in found.links {
        protect_link(files, link);
    }
    let holds_workspace = files.workspace.as_ref().is_some_and(|workspace| workspace.starts_with(&found.real));
    if exists && files.granted(&found.real).is_some() && !holds_workspace && files.hiding(&found.real).is_none() {
        files.protected.insert(found.real);
    }
}

fn protect_link(files: &mut Files, link: PathBuf) {
    if files.holds_writable_file(&link) && files.hiding(&link).is_none() {
        files.protected.insert(link);
    }
}

/// Watches `path`, and what it leads to, where the command has been granted writing.
fn watch(files: &mut Files, paths: &PathTable, path: &Path, role: Role) {
    let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return };
    let entry = paths.real(directory).join(name);
    let target = paths.is_link(&entry).then(|| paths.real(&entry));
    // A link on the way can be replaced too.
    let spelled = (entry != paths::normalize(path)).then(|| path.to_owned());
    for path in [entry].into_iter().chain(target).chain(spelled) {
        if files.holds_writable_file(&path) {
            files.watched.entry(path).or_insert(role);
        }
    }
}
