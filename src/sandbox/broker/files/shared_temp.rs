//! Which entries of the host's `/tmp` and `/dev/shm` are the workspace's. No rule can be given for either directory:
//! it would open the host's entries.

use std::{
    collections::BTreeSet,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::sandbox::{
    boundary::{Access, Files, Marks, Ownership, SHARED_MEMORY, TMP},
    broker::identity::inspecting,
};

pub(super) struct SharedTemp {
    roots: Vec<&'static Path>,
    marks: Marks,
    hosts_names: BTreeSet<PathBuf>,
}

impl SharedTemp {
    pub(super) fn new(files: &Files) -> Option<Self> {
        let (tmp, mut roots) = (files.tmp.as_ref()?, vec![Path::new(TMP), Path::new(SHARED_MEMORY)]);
        roots.retain(|root| files.granted(root) != Some(Access::Write));
        Some(Self { roots, marks: tmp.marks.clone(), hosts_names: tmp.hosts_names.clone() })
    }

    /// Whether the command may add names to this directory of the host's: a root, or one like `/tmp/.X11-unix`.
    pub(super) fn is_public(&self, directory: &Path) -> bool {
        let is_like_tmp =
            |found: Metadata| found.is_dir() && found.mode() & 0o1777 == 0o1777 && !self.owns(directory, &found);
        self.roots.contains(&directory)
            || (directory.parent().is_some_and(|parent| self.roots.contains(&parent))
                && directory.symlink_metadata().is_ok_and(is_like_tmp))
    }

    /// The entry of a public directory that `real` is, or lies in.
    pub(super) fn entry_around(&self, real: &Path) -> Option<PathBuf> {
        let root = self.roots.iter().find(|root| real.starts_with(root))?;
        let mut names = real.strip_prefix(root).ok()?.iter();
        let entry = root.join(names.next()?);
        match names.next() {
            Some(name) if self.is_public(&entry) => Some(entry.join(name)),
            _ => Some(entry),
        }
    }

    /// For an entry of a public directory.
    pub(super) fn owns(&self, entry: &Path, found: &Metadata) -> bool {
        (found.is_file() && self.hosts_names.contains(entry)) || inspecting(|| self.marks.of(entry, found)).is_some()
    }

    /// To be called after the command has made, replaced or removed the entry.
    pub(super) fn mark(&self, entry: &Path) {
        let ownership = if self.hosts_names.contains(entry) { Ownership::Shared } else { Ownership::Private };
        inspecting(|| self.marks.set(entry, ownership));
    }
}
