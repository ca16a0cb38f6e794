//! Whether the command still has a socket that the broker gave it. `close` is never trapped, so it must be looked for.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use nix::sys::stat::stat;

use super::{identity::inspecting, tree::Tree};

/// How many duplicates may pile up before those that the command has closed are looked for.
const TOLERATED: usize = 64;

/// Waiting until their number has doubled keeps the cost of all searches linear.
pub(super) fn is_due(held: usize, held_after_last: usize) -> bool {
    held > 2 * held_after_last + TOLERATED
}

/// Lists the run's descriptors at most once, and only if a socket is not where it was.
pub(super) struct Search<'a> {
    tree: &'a Tree,
    places: Option<HashMap<u64, PathBuf>>,
}

impl<'a> Search<'a> {
    pub(super) fn new(tree: &'a Tree) -> Self {
        Self { tree, places: None }
    }

    /// `place` is where in `/proc` the socket was last seen. It is corrected if the socket has moved.
    pub(super) fn is_open(&mut self, inode: u64, place: &mut PathBuf) -> bool {
        if socket_at(place) == Some(inode) {
            return true;
        }
        let places = self.places.get_or_insert_with(|| inspecting(|| list_sockets(self.tree)));
        let Some(found) = places.get(&inode) else { return false };
        place.clone_from(found);
        true
    }
}

fn list_sockets(tree: &Tree) -> HashMap<u64, PathBuf> {
    let mut places = HashMap::new();
    for entry in tree.descriptors("fd") {
        if let Some(inode) = socket_at(&entry.path()) {
            places.insert(inode, entry.path());
        }
    }
    places
}

fn socket_at(place: &Path) -> Option<u64> {
    let found = inspecting(|| stat(place)).ok()?;
    (found.st_mode & libc::S_IFMT == libc::S_IFSOCK).then_some(found.st_ino)
}
