//! Which of a tool's directories a command may make in its private home.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use crate::{
    base::glob::{is_listed, matches},
    facts::Facts,
    sandbox::{Files, PrivateHome, is_dotted},
    toolchain::template,
};

/// Git in a later run would obey the first two. The others are of use only in the real home.
const CLOSED: [&str; 8] = [
    ".config/git",
    ".gitconfig",
    ".cache/palisade",
    ".config/palisade",
    ".local/share/palisade",
    ".local/state/palisade",
    ".config/autostart",
    ".config/systemd",
];

/// `None` where the command sees all of the real home, or has no use for one.
pub(super) fn plan(files: &Files, facts: &Facts) -> Option<PrivateHome> {
    let state = facts.directories.home.clone()?;
    let real = files.home.clone().filter(|home| home.parent().is_some() && home != Path::new("/tmp"))?;
    let is_granted = files.granted(&real).is_some() && files.hiding(&real).is_none();
    if is_granted {
        return None;
    }
    let mut all = BTreeSet::new();
    for path in files.grants.iter().map(|grant| &grant.path).chain(files.links.iter().map(|(link, _)| link)) {
        all.extend(path.strip_prefix(&real).map(PathBuf::from));
    }
    let mut shown = all.clone();
    shown.retain(|path| is_dotted(path) && !path.ancestors().skip(1).any(|above| all.contains(above)));

    let mut closed = BTreeSet::from(CLOSED.map(PathBuf::from));
    for template in facts.toolchains.profiles.iter().flat_map(|profile| &profile.credentials) {
        // With no other variable set, a template gives the usual place.
        if let Some(home) = facts.project.variable("HOME")
            && let Some(path) = template::expand(template, &|name| (name == "HOME").then(|| home.clone()))
        {
            closed.extend(Path::new(&path).strip_prefix(home).map(PathBuf::from));
        }
    }
    let virtual_homes =
        facts.project.storage().virtual_homes().filter(|_| may_move(facts)).map(|it| facts.paths.real(&it));
    Some(PrivateHome { real, state, shown, closed, virtual_homes })
}

/// Whether `$HOME` may have another value.
fn may_move(Facts { grants, scan, .. }: &Facts) -> bool {
    let is_named = grants.env.iter().any(|grant| matches(&grant.name, "HOME"));
    // Git compares a repository's real path with these, so it would change a user's name or refuse to work.
    let steers_git = scan.user_git.entries.iter().any(|entry| {
        let is_safe_directory = entry.key == "safe.directory" && entry.value.as_encoded_bytes().starts_with(b"~");
        is_safe_directory || (entry.key.starts_with("includeif.gitdir") && entry.key.contains(":~"))
    });
    !is_named && !is_listed(&grants.withhold, "HOME") && !steers_git
}
