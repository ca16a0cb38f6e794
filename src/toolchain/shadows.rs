//! Gives the workspace's private cache a shadow of each shared cache that the run's tools use.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use super::{
    caches::SharedCache,
    mirrors,
    shadow::{self, Treatment},
    toolchains::Toolchains,
    warm::Warm,
};
use crate::{
    base::{glob::Globs, paths, store::Dir},
    sandbox::Boundary,
};

/// `cache` is the private one.
pub(crate) fn refresh_shadows(toolchains: &Toolchains, boundary: &Boundary, cache: &Path) {
    let (Ok(cache), files) = (paths::resolve(cache), &boundary.files) else { return };
    // Palisade writes only where the command could, and follows no link that it could have planted.
    let is_planted = cache.links.iter().any(|(link, _)| files.holds_writable_file(link));
    if is_planted || !boundary.options.mode.confines() || !files.holds_writable_file(&cache.real) {
        return;
    }
    for SharedCache { name, path, rules, .. } in toolchains.shared_caches.iter().filter(|shared| shared.is_used) {
        let shared = paths::real(path);
        // One in the workspace is the project's own.
        if files.workspace.as_ref().is_some_and(|workspace| shared.starts_with(workspace)) {
            continue;
        }
        // If the shared cache is gone, a shadow that is there must still lose its links.
        if let Ok(shadow) = Dir::open_real(&cache.real.join(name), None, shared.is_dir()) {
            let mut rules = Rules::new(rules, &shared, boundary);
            // A cache that stays cold costs only time.
            let _ = shadow::refresh(&shadow, &shared, &mut |path| rules.treatment(path));
        }
    }
}

struct Rules<'a> {
    warm: &'a Warm,
    shared: &'a Path,
    boundary: &'a Boundary,
    skip: Globs,
    copy: Globs,
    whole: Globs,
    mirror: Globs,
    /// For each directory with entries to mirror, those that were chosen.
    mirrored: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
}

impl<'a> Rules<'a> {
    fn new(warm: &'a Warm, shared: &'a Path, boundary: &'a Boundary) -> Self {
        let [skip, copy, whole, mirror] = [&warm.skip, &warm.copy, &warm.whole, &warm.mirror].map(Globs::lenient);
        Self { warm, shared, boundary, skip, copy, whole, mirror, mirrored: BTreeMap::new() }
    }

    /// `path` starts at the top of the shared cache. The shadow shows nothing that the command may not read.
    fn treatment(&mut self, path: &str) -> Treatment {
        let (warm, real) = (self.warm, self.shared.join(path));
        let is_closed = !path.contains('/') && self.boundary.files.granted(&real).is_none();
        // A link leads to a file's copy, where it has one.
        let is_hidden = self
            .boundary
            .files
            .hiding(&real)
            .is_some_and(|it| it.copy.is_none() || self.copy.match_file(path.as_ref()));
        if is_closed || is_hidden {
            Treatment::Skip
        } else if Path::new(path).ancestors().skip(1).any(|above| self.mirror.match_file(above)) {
            // A package's files may have any name.
            Treatment::Usual
        } else if self.skip.match_file(path.as_ref()) {
            Treatment::Skip
        } else if self.copy.match_file(path.as_ref()) {
            Treatment::Copy
        } else if self.whole.match_file(path.as_ref()) || is_marked_whole(warm, &real) {
            Treatment::Whole
        } else if self.mirror.match_file(path.as_ref()) && !self.is_mirrored(&real) {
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
