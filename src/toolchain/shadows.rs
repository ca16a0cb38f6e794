//! Gives the workspace's private cache a shadow of each shared cache that the run's tools use.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::mirrors;
use super::profile::matches;
use super::selection::Toolchains;
use super::shadow::{self, Treatment};
use super::warm::Warm;
use crate::base::paths;
use crate::base::store::Dir;
use crate::facts::Facts;
use crate::sandbox::Boundary;

pub(crate) fn refresh_shadows(facts: &Facts, toolchains: &Toolchains, boundary: &Boundary, cache: &Path) {
    let Ok(cache) = paths::resolve(cache) else { return };
    // Palisade writes only where the command could, and follows no link that it could have planted.
    let is_planted = cache.links.iter().any(|(link, _)| boundary.holds_writable_file(link));
    if is_planted || !boundary.mode.confines() || !boundary.holds_writable_file(&cache.real) {
        return;
    }
    for profile in &toolchains.profiles {
        for (name, warm) in &profile.warm {
            let Some(shared) = warm.from.iter().find_map(|template| facts.project.expand(template)) else { continue };
            if !toolchains.uses(warm, profile, facts) {
                continue;
            }
            let shared = paths::real(&shared);
            // One in the workspace is the project's own.
            if shared.starts_with(facts.project.scope()) {
                continue;
            }
            // If the shared cache is gone, a shadow that is there must still lose its links.
            if let Ok(shadow) = Dir::open_real(&cache.real.join(name), None, shared.is_dir()) {
                let mut rules = Rules { warm, shared: &shared, boundary, mirrored: BTreeMap::new() };
                // A cache that stays cold costs only time.
                let _ = shadow::refresh(&shadow, &shared, &mut |path| rules.treatment(path));
            }
        }
    }
}

struct Rules<'a> {
    warm: &'a Warm,
    shared: &'a Path,
    boundary: &'a Boundary,
    /// For each directory with entries to mirror, those that were chosen.
    mirrored: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
}

impl Rules<'_> {
    /// `path` starts at the top of the shared cache. The shadow shows nothing that the command may not read.
    fn treatment(&mut self, path: &str) -> Treatment {
        let (warm, real) = (self.warm, self.shared.join(path));
        let is_closed = !path.contains('/') && self.boundary.granted(&real).is_none();
        // A link leads to a file's copy, where it has one.
        let is_hidden = self.boundary.hiding(&real).is_some_and(|it| it.copy.is_none() || is_among(&warm.copy, path));
        if is_closed || is_hidden {
            Treatment::Skip
        } else if Path::new(path).ancestors().skip(1).any(|above| is_among(&warm.mirror, &above.to_string_lossy())) {
            // A package's files may have any name.
            Treatment::Usual
        } else if is_among(&warm.skip, path) {
            Treatment::Skip
        } else if is_among(&warm.copy, path) {
            Treatment::Copy
        } else if is_among(&warm.whole, path) || is_marked_whole(warm, &real) {
            Treatment::Whole
        } else if is_among(&warm.mirror, path) && !self.is_mirrored(&real) {
            Treatment::Skip
        } else {
            Treatment::Usual
        }
    }

    fn is_mirrored(&mut self, entry: &Path) -> bool {
        let directory = entry.parent().unwrap_or(entry);
        let chosen = self.mirrored.entry(directory.into()).or_insert_with(|| {
            let mut entries: Vec<_> =
                fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path()).collect();
            entries.retain(|entry| !is_marked_whole(self.warm, entry));
            mirrors::choose(entries, &self.warm.mirror_first)
        });
        chosen.contains(entry)
    }
}

fn is_marked_whole(warm: &Warm, directory: &Path) -> bool {
    warm.whole_with.iter().any(|name| directory.join(name).exists())
}

/// As in `.gitignore`: a pattern with a slash starts at the top, and any other matches a name at any depth.
fn is_among(patterns: &[String], path: &str) -> bool {
    patterns.iter().any(|pattern| {
        if !pattern.contains('/') {
            return matches(pattern, path.rsplit('/').next().unwrap_or(path));
        }
        let pattern = pattern.trim_start_matches('/');
        pattern.split('/').count() == path.split('/').count() && matches(pattern, path)
    })
}
