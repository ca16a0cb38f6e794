//! Makes the directories that a boundary is about to grant: only what exists can be granted.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::base::{paths, store};
use crate::decide;
use crate::facts::{Client, Facts};
use crate::policy::names::Capability;
use crate::sandbox::Boundary;
use crate::toolchain::{Toolchains, xdg};

/// The directory where this workspace's tools keep their caches, if it can be made.
pub(crate) fn private_cache(Facts { client, project, .. }: &Facts) -> Option<PathBuf> {
    if let Client::Git | Client::Doctor = client {
        return None;
    }
    let cache = project.caches()?.join(store::workspace_key(project.scope()));
    if !is_usable(&cache) {
        DirBuilder::new().recursive(true).mode(0o700).create(&cache).ok()?;
        return is_usable(&cache).then_some(cache);
    }
    Some(cache)
}

/// `access` does not ask Landlock, which is what refuses inside another sandbox.
fn is_usable(directory: &Path) -> bool {
    access(directory, AccessFlags::W_OK).is_ok() && File::open(directory).is_ok()
}

pub(crate) fn make_package_caches(
    Facts { project, grants, .. }: &Facts,
    toolchains: &Toolchains,
    private: Option<&Path>,
) {
    if !grants.has(Capability::PackageInstall) {
        return;
    }
    for grant in toolchains.grants() {
        for cache in grant.cache.iter().filter_map(|template| project.expand(template)) {
            // If it cannot be made, the install fails with its own tool's message.
            let _ = fs::create_dir_all(&cache);
            if let Some(private) = private.filter(|_| grant.linked) {
                link_into(private, &cache);
            }
        }
    }
}

/// A tool cannot make its own directory without leave to write all of `~/.config`, or of the home directory.
pub(crate) fn make_tool_directories(Facts { project, grants, .. }: &Facts) {
    for path in grants.write.iter().filter(|path| !path.exists()) {
        let Ok(found) = paths::resolve(path) else { continue };
        // A command could have planted a link.
        if found.links.is_empty() && xdg::is_made_on_demand(&found.real, &xdg::all(project), project.home.as_deref()) {
            // If it cannot be made, the grant fails with its own message.
            let _ = DirBuilder::new().recursive(true).mode(0o700).create(&found.real);
        }
    }
}

/// Neither call follows a link that a command left under that name. If they fail, the install fills a private cache.
fn link_into(private: &Path, cache: &Path) {
    let Some(name) = cache.file_name() else { return };
    let link = private.join(name);
    if !fs::read_link(&link).is_ok_and(|target| target == cache) {
        let _ = fs::remove_file(&link);
        let _ = symlink(cache, &link);
    }
}

/// With `.git` writable, a command could otherwise create the hooks.
pub(crate) fn make_hooks(Facts { project, grants, .. }: &Facts) {
    let Some(repository) = &project.repository else { return };
    if grants.has(Capability::GitMutate) || grants.write.iter().any(|path| paths::real(path) == repository.common_dir) {
        // It is usually there.
        let _ = fs::create_dir(repository.common_dir.join("hooks"));
    }
}

/// Later runs trust the user's defaults, so a command that can write around them must not be able to make them.
pub(crate) fn close_defaults(Facts { project, .. }: &Facts, boundary: &mut Boundary) {
    for directory in project.defaults_directories() {
        if boundary.holds_writable_file(&directory) || boundary.holds_writable_file(&paths::real(&directory)) {
            // If we cannot make it, neither can the command.
            let _ = fs::create_dir_all(&directory);
            decide::protect(boundary, &directory);
        }
    }
}
