//! The other names of files that have several hard links.

use std::{
    collections::BTreeMap,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::base::store::trees;

/// For each of `files`, its other names in `roots`, and whether those are all that it has. It walks every tree whole.
pub(crate) fn other_names(files: &[PathBuf], roots: &[&Path]) -> BTreeMap<PathBuf, (Vec<PathBuf>, bool)> {
    let mut names: BTreeMap<(u64, u64), Vec<PathBuf>> = BTreeMap::new();
    let found: Vec<_> = files.iter().filter_map(|file| Some((file, file.symlink_metadata().ok()?))).collect();
    names.extend(found.iter().map(|(_, it)| ((it.dev(), it.ino()), Vec::new())));
    let is_outermost =
        |root: &&&Path| !found.is_empty() && !roots.iter().any(|other| other != *root && root.starts_with(other));
    for (path, entry) in roots.iter().filter(is_outermost).flat_map(|root| trees::walk(root)) {
        if let Some(known) = names.get_mut(&(entry.dev(), entry.ino())).filter(|known| !known.contains(&path)) {
            known.push(path);
        }
    }
    let mut others = BTreeMap::new();
    for (file, entry) in found {
        let rest: Vec<_> = names[&(entry.dev(), entry.ino())].iter().filter(|name| *name != file).cloned().collect();
        let is_complete = rest.len() as u64 + 1 >= entry.nlink();
        others.insert(file.clone(), (rest, is_complete));
    }
    others
}
