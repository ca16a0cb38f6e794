//! The paths that the launcher is about to open or execute.
//!
//! Until it execs, the launcher is a copy of Palisade, whose memory nobody may read: not even the broker. So
//! Palisade says the paths beforehand, and the launcher passes a ticket for one in a spare register. A ticket gives
//! no right: the path is judged like any other.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hasher},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

#[derive(Clone, Default)]
pub(crate) struct Announced(Arc<Mutex<HashMap<u64, PathBuf>>>);

/// Does not allocate.
pub(crate) fn ticket(path: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(path);
    hasher.finish()
}

impl Announced {
    /// `path` is spelled as the launcher will get it.
    pub(crate) fn add(&self, path: &Path, cwd: &Path) {
        let ticket = ticket(path.as_os_str().as_encoded_bytes());
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(ticket, cwd.join(path));
    }

    pub(super) fn get(&self, ticket: u64) -> Option<PathBuf> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&ticket).cloned()
    }
}
