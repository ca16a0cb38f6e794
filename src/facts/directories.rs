//! The directories that a run needs and that may not exist yet. Only what exists can be granted, so they are planned
//! here, and made once the run is sure to start.

use crate::toolchain::SharedCache;
use std::{
    fs::File,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access};

use super::{client::Client, project::Project};
use crate::{
    base::lookup::PathTable,
    policy::{grants::Grants, names::Capability},
    toolchain::{Toolchains, xdg},
};

const PRIVATE: u32 = 0o700;
const USUAL: u32 = 0o777;

#[derive(Clone, Default)]
pub(crate) struct Directories {
    /// Where this workspace's tools keep their caches.
    pub cache: Option<PathBuf>,
    pub real_cache: Option<PathBuf>,
    /// Where they keep what they would in the home directory. A real path.
    pub home: Option<PathBuf>,
    /// Each comes after the one that holds it.
    pub missing: Vec<NewDirectory>,
}

#[derive(Clone)]
pub(crate) struct NewDirectory {
    /// A real path.
    pub path: PathBuf,
    pub mode: u32,
}

impl Directories {
    /// From now on, `paths` takes them to exist.
    pub(super) fn plan(
        project: &Project,
        client: &Client,
        grants: &Grants,
        toolchains: &Toolchains,
        paths: &PathTable,
    ) -> Self {
        let (mut planned, storage) = (Self::default(), project.storage());
        if !matches!(client, Client::Git | Client::Doctor | Client::Reviewer(_))
            && grants.mode.unwrap_or_default().confines()
            && let Some(home) = storage.home(&project.key())
            && (planned.expect(&home, PRIVATE, paths) || is_usable(&home))
        {
            planned.home = Some(paths.real(&home));
        }
        if !matches!(client, Client::Git | Client::Doctor)
            && let Some(cache) = storage.cache(&project.cache_key())
            && (planned.expect(&cache, PRIVATE, paths) || is_usable(&cache))
        {
            // A profile's settings can ask whether a shadow exists.
            let is_needed = |it: &&SharedCache| it.is_used && (it.rules.for_installs || paths.is_directory(&it.path));
            for shared in toolchains.shared_caches.iter().filter(is_needed) {
                let shadow = paths.real(&cache).join(&shared.name);
                let is_shadowed =
                    grants.mode.unwrap_or_default().confines() && !shared.path.starts_with(project.scope());
                if is_shadowed && paths.real(&shadow) == shadow {
                    planned.expect(&shadow, USUAL, paths);
                }
            }
            planned.real_cache = Some(paths.real(&cache));
            planned.cache = Some(cache);
        }
        for grant in toolchains.grants().filter(|_| grants.has(Capability::PackageInstall)) {
            for cache in grant.cache.iter().filter_map(|template| project.expand(template)) {
                planned.expect(&cache, USUAL, paths);
            }
        }
        // A tool cannot make its own directory without leave to write all of `~/.config`, or of the home directory.
        for found in grants.write.iter().filter_map(|path| paths.resolve(path).ok()) {
            let home = project.home.as_deref();
            // A command could have planted a link.
            if found.links.is_empty()
                && xdg::is_made_on_demand(&found.real, &xdg::all(home, &project.variables, paths), home)
            {
                planned.expect(&found.real, PRIVATE, paths);
            }
        }
        // With `.git` writable, a command could otherwise create the hooks.
        if let Some(repository) = &project.repository
            && (grants.has(Capability::GitMutate)
                || grants.write.iter().any(|it| paths.real(it) == repository.common_dir))
            && !paths.is_link(&repository.common_dir.join("hooks"))
        {
            planned.expect(&repository.common_dir.join("hooks"), USUAL, paths);
        }
        planned
    }

    /// True if it has to be made.
    pub(crate) fn expect(&mut self, path: &Path, mode: u32, paths: &PathTable) -> bool {
        let missing = paths.expect_directory(&paths.real(path));
        let is_new = !missing.is_empty();
        self.missing.extend(missing.into_iter().map(|path| NewDirectory { path, mode }));
        is_new
    }
}

/// `access` does not ask Landlock, which is what refuses inside another sandbox.
fn is_usable(directory: &Path) -> bool {
    access(directory, AccessFlags::W_OK).is_ok() && File::open(directory).is_ok()
}
