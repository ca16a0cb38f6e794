//! Gives the workspace's private cache a shadow of each shared cache that the run's tools use.

use std::path::Path;

use crate::boundary::Toolkit;
use crate::config::profile::matches;
use crate::config::warm::Warm;
use crate::resolve::Context;
use crate::sandbox::Boundary;
use crate::store::Dir;
use crate::store::shadow::{self, Treatment};
use crate::workspace::paths;

pub(super) fn refresh_shadows(context: &Context, toolkit: &Toolkit, boundary: &Boundary, cache: &Path) {
    let Ok(cache) = paths::resolve(cache) else { return };
    // Palisade writes only where the command could, and follows no link that it could have planted.
    let is_planted = cache.links.iter().any(|(link, _)| boundary.holds_writable_file(link));
    if is_planted || !boundary.mode.confines() || !boundary.holds_writable_file(&cache.real) {
        return;
    }
    for profile in &toolkit.profiles {
        for (name, warm) in &profile.warm {
            let Some(shared) = warm.from.iter().find_map(|template| context.place.expand(template)) else { continue };
            if !toolkit.uses(warm, profile, context) {
                continue;
            }
            let shared = paths::real(&shared);
            // One in the workspace is the project's own.
            if shared.starts_with(context.place.scope()) {
                continue;
            }
            // If the shared cache is gone, a shadow that is there must still lose its links.
            if let Ok(shadow) = Dir::open_real(&cache.real.join(name), None, shared.is_dir()) {
                // A cache that stays cold costs only time.
                let _ = shadow::refresh(&shadow, &shared, &|path| treatment(warm, &shared, path, boundary));
            }
        }
    }
}

/// `path` starts at the top of the `shared` cache. The shadow shows nothing that the command may not read.
fn treatment(warm: &Warm, shared: &Path, path: &str, boundary: &Boundary) -> Treatment {
    let real = shared.join(path);
    let is_closed = !path.contains('/') && boundary.granted(&real).is_none();
    if is_closed || boundary.hiding(&real).is_some() || is_among(&warm.skip, path) {
        Treatment::Skip
    } else if is_among(&warm.copy, path) {
        Treatment::Copy
    } else if is_among(&warm.whole, path) || warm.whole_with.iter().any(|name| real.join(name).exists()) {
        Treatment::Whole
    } else {
        Treatment::Usual
    }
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
