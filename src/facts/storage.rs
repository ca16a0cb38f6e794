//! Where Palisade keeps things for a workspace between its runs.

use std::{
    collections::BTreeSet,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access, geteuid};

use crate::{
    base::store,
    sandbox::{Marks, TMP, Tmp},
};

/// The directories in which each workspace has an entry, named by its key.
#[derive(Clone)]
pub(crate) struct Storage {
    pub state: PathBuf,
    /// All in it can be made again.
    pub caches: Option<PathBuf>,
    /// The private homes, which may hold a user's only copies.
    pub data: Option<PathBuf>,
}

impl Storage {
    pub(crate) fn cache(&self, key: &str) -> Option<PathBuf> {
        Some(self.caches.as_ref()?.join(key))
    }

    pub(crate) fn home(&self, key: &str) -> Option<PathBuf> {
        Some(self.data.as_ref()?.join(key))
    }

    pub(crate) fn virtual_homes(&self) -> Option<PathBuf> {
        Some(self.data.as_ref()?.join("homes"))
    }

    pub(crate) fn marks(&self, key: &str) -> Marks {
        Marks(self.state.join("marks").join(key))
    }

    /// The workspace's own `/tmp`, where `base` is the directory for temporary files.
    pub(crate) fn tmp(&self, key: &str, base: &Path) -> Tmp {
        let whose = [&geteuid().as_raw().to_le_bytes(), self.state.as_os_str().as_bytes(), key.as_bytes()].join(&0);
        // It is short, for the sake of sockets' paths.
        let id = &store::digest(&whose)[..12];
        // Entries are renamed between the store and the host's `/tmp`, so they have to share a mount.
        let is_in_tmp = base != Path::new(TMP) && access(TMP, AccessFlags::W_OK).is_ok();
        let store = if is_in_tmp { Path::new(TMP) } else { base }.join(format!(".palisade-{id}/tmp"));
        Tmp { tmpdir: base.join(format!("palisade-{id}")), store, marks: self.marks(key), hosts_names: BTreeSet::new() }
    }
}
