//! The shared caches of a command's tools.

use std::{fs, path::PathBuf};

use super::{
    profile::Profile,
    selection::{Needs, Selection, last_name},
    template,
    warm::Warm,
};
use crate::base::glob::is_listed;

/// A cache of the user's, which warms the workspace's private one.
pub(crate) struct SharedCache {
    /// That of its shadow in the private cache.
    pub name: String,
    pub path: PathBuf,
    /// What the command may read: the cache, or those of its entries that the profile names.
    pub parts: Vec<PathBuf>,
    /// A shell gets the profile of every installed toolchain, and should not pay for the shadows of them all.
    pub is_used: bool,
    pub rules: Warm,
}

pub(super) fn shared(needs: &Needs<'_>, selection: &Selection) -> Vec<SharedCache> {
    let mut caches = Vec::new();
    for profile in &selection.profiles {
        for (name, warm) in &profile.warm {
            let Some(path) = warm.from.iter().find_map(|from| template::path(from, needs.variables)) else { continue };
            let has_shadow = || needs.private_cache.as_ref().is_some_and(|it| needs.paths.is_directory(&it.join(name)));
            let is_used = match needs.installs {
                true if warm.for_installs => true,
                _ => is_used(warm, profile, needs, selection) && (!warm.for_installs || has_shadow()),
            };
            let mut parts = Vec::new();
            // An earlier run's shadow needs the grant too. But a grant for each entry is too dear for every run.
            if warm.only.is_empty() {
                parts.push(path.clone());
            } else if is_used {
                for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
                    if is_listed(&warm.only, &entry.file_name().to_string_lossy()) && !entry.path().is_symlink() {
                        parts.push(entry.path());
                    }
                }
            }
            caches.push(SharedCache { name: name.clone(), path, parts, is_used, rules: warm.clone() });
        }
    }
    caches
}

fn is_used(warm: &Warm, profile: &Profile, needs: &Needs<'_>, selection: &Selection) -> bool {
    let is_its_own = |name: &str| is_listed(&profile.tools, name) || is_listed(&profile.programs, name);
    let is_sign = |name: &str| {
        if warm.signs.is_empty() {
            is_its_own(name) || is_listed(&profile.markers, name)
        } else {
            is_listed(&warm.signs, name)
        }
    };
    for words in needs.commands {
        let Some((program, arguments)) = words.split_first() else { continue };
        let program = last_name(program);
        // A sign can be a subcommand, as in `npm install`.
        if is_sign(program) || (is_its_own(program) && arguments.iter().any(|word| is_sign(word))) {
            return true;
        }
    }
    (warm.signs.is_empty() && needs.chosen.contains(&profile.name)) || selection.nearby.iter().any(|name| is_sign(name))
}
