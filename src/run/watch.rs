//! What cannot be prevented is detected: guarded files that appeared, changed, vanished or were replaced.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::policy::names::Protection;
use crate::sandbox::{Boundary, Role, Secrecy};
use crate::scan::snapshot::{Content, Fingerprint, stamp};

/// A larger file is compared by its size and change time, which cannot be set back.
const LARGEST_HASHED: u64 = 64 * 1024;

/// Which file a name leads to. The number alone will not do: a new file can get an old one's.
#[derive(PartialEq)]
struct Identity {
    device: u64,
    inode: u64,
    born: Option<SystemTime>,
}

pub(super) struct Watch<'a> {
    boundary: &'a Boundary,
    before: BTreeMap<PathBuf, (Role, Fingerprint)>,
    guarded: Vec<(Protection, &'a Path, Option<Identity>)>,
}

pub(super) struct Change {
    pub path: PathBuf,
    pub role: Role,
    pub is_new: bool,
}

impl<'a> Watch<'a> {
    /// Starts before the sandbox is built, so that nothing can slip in between.
    pub(super) fn start(boundary: &'a Boundary) -> Self {
        let mut guarded = Vec::new();
        for hidden in boundary.hidden.values() {
            let protection =
                if hidden.secrecy == Secrecy::System { Protection::FsRead } else { Protection::HiddenFiles };
            guarded.push((protection, &*hidden.path, identity(&hidden.path)));
        }
        for path in boundary.protected.iter().filter(|path| boundary.holds_writable_file(path)) {
            guarded.push((Protection::ProtectedFiles, path, identity(path)));
        }
        Self { boundary, before: fingerprints(boundary), guarded }
    }

    pub(super) fn changes(&self) -> Vec<Change> {
        let (after, mut changes) = (fingerprints(self.boundary), Vec::new());
        for (path, before) in &self.before {
            if after.get(path) != Some(before) {
                changes.push(Change { path: path.clone(), role: before.0, is_new: false });
            }
        }
        for (path, (role, _)) in after {
            if !self.before.contains_key(&path) {
                changes.push(Change { path, role, is_new: true });
            }
        }
        changes
    }

    /// The guarded names that now lead to another file. A mount guards the file, so it does not cover the new one.
    pub(super) fn replaced(&self) -> Vec<(Protection, &Path)> {
        let lost = self.guarded.iter().filter(|(_, path, before)| identity(path) != *before);
        lost.map(|(protection, path, _)| (*protection, *path)).collect()
    }
}

fn identity(path: &Path) -> Option<Identity> {
    let found = path.symlink_metadata().ok()?;
    Some(Identity { device: found.dev(), inode: found.ino(), born: found.created().ok() })
}

/// Of each watched path, and of the entries of each that is a directory.
fn fingerprints(boundary: &Boundary) -> BTreeMap<PathBuf, (Role, Fingerprint)> {
    let mut found = BTreeMap::new();
    for (root, role) in &boundary.watched {
        let Some(print) = fingerprint(root) else { continue };
        // The trees of `--protect` are compared at every depth, by `planted`.
        if print.content == Content::Directory && *role != Role::Protected {
            for entry in fs::read_dir(root).into_iter().flatten().flatten() {
                let path = entry.path();
                // Git never runs its sample hooks.
                if path.extension() != Some("sample".as_ref())
                    && let Some(print) = fingerprint(&path)
                {
                    found.insert(path, (*role, print));
                }
            }
        }
        found.insert(root.clone(), (*role, print));
    }
    found
}

/// A link's includes the state of the file that it leads to.
fn fingerprint(path: &Path) -> Option<Fingerprint> {
    let mut print = Fingerprint::of(path, Some(LARGEST_HASHED))?;
    if let Content::Link(text) = &mut print.content
        && let Some(target) = fs::metadata(path).ok().filter(|target| !target.is_dir())
    {
        text.extend(stamp(&target));
    }
    Some(print)
}
