//! The code that already lies in a package cache. An install adds to the cache, and must not rewrite what other
//! projects will run unconfined.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use crate::base::paths;
use crate::facts::Facts;
use crate::policy::names::{Capability, Protection};
use crate::sandbox::Boundary;
use crate::toolchain::profile::matches;
use crate::toolchain::selection::Toolchains;

/// Each takes a mount, of which the kernel allows 100,000.
const MOST_PROTECTED: usize = 40_000;

pub(super) fn protect(boundary: &mut Boundary, Facts { project, grants, .. }: &Facts, toolchains: &Toolchains) {
    if !grants.has(Capability::PackageInstall) {
        return;
    }
    let mut entries = Vec::new();
    for pattern in toolchains.grants().flat_map(|grant| &grant.unpacked).filter_map(|template| project.expand(template))
    {
        let names: Vec<_> = pattern.iter().collect();
        let plain = names.iter().take_while(|name| !name.to_string_lossy().contains(['*', '?'])).count();
        let (start, rest) = names.split_at(plain.min(names.len() - 1));
        collect(&paths::real(&PathBuf::from_iter(start)), rest, &mut entries);
    }
    for entry in entries {
        // Every run can write these, so they are not the install's doing.
        let is_open =
            entry.starts_with(project.scope()) || boundary.grants_over(&entry).any(|grant| grant.is_named_write_tree());
        if is_open || !boundary.holds_writable_file(&entry) || boundary.hiding(&entry).is_some() {
            continue;
        }
        if boundary.unpacked.len() == MOST_PROTECTED {
            let reason = format!("the package caches hold too many entries to protect, such as {}", entry.display());
            boundary.gaps.push((Protection::ProtectedFiles, reason));
            return;
        }
        boundary.protected.insert(entry.clone());
        boundary.unpacked.insert(entry);
    }
}

/// Adds what `names` match in `directory`. `**` stands for any directories. No link is followed.
fn collect(directory: &Path, names: &[&OsStr], found: &mut Vec<PathBuf>) {
    let is_any_depth = names.len() > 1 && names[0] == "**";
    let Some((wanted, rest)) = names[usize::from(is_any_depth)..].split_first() else { return };
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let fits = matches(&wanted.to_string_lossy(), &entry.file_name().to_string_lossy());
        let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
        if fits && rest.is_empty() {
            found.push(entry.path());
        } else if is_dir && fits {
            collect(&entry.path(), rest, found);
        } else if is_dir && is_any_depth {
            collect(&entry.path(), names, found);
        }
    }
}
