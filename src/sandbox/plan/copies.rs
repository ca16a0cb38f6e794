//! The copies that a command reads in place of files that hold secrets.
//!
//! The monitor writes them into a directory beside the temp directory. With namespaces each is mounted over its file.
//! Without, the broker opens it for the command, and answers `stat` with it.

use crate::sandbox::boundary::Tier;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::sys::stat::Mode;

use crate::{
    sandbox::{
        boundary::{Boundary, copies::FileCopy, enforcement::FileEnforcement},
        plan::preallocated::Preallocated,
    },
    sys::fs::c_path,
};

/// One copy that a sandbox shows.
#[derive(Clone)]
pub(crate) struct Shown {
    /// The real path of the file that it stands for.
    pub file: PathBuf,
    /// Where it lies.
    pub place: PathBuf,
    pub copy: Arc<FileCopy>,
}

pub(crate) fn directory(temp: &Path) -> PathBuf {
    temp.with_extension("copies")
}

pub(crate) fn shown(boundary: &Boundary, enforcement: FileEnforcement) -> Vec<Shown> {
    let (directory, mut shown) = (directory(&boundary.files.temp), Vec::new());
    for hidden in boundary.files.hidden.values().filter(|hidden| boundary.files.shows_a_copy(hidden, enforcement)) {
        let place = directory.join(shown.len().to_string());
        shown.extend(hidden.copy.clone().map(|copy| Shown { file: hidden.path.clone(), place, copy }));
    }
    for (file, copy) in boundary.files.adopted.iter().filter(|_| enforcement.tier == Tier::Namespaces) {
        shown.push(Shown {
            file: file.clone(),
            place: directory.join(shown.len().to_string()),
            copy: Arc::clone(copy),
        });
    }
    shown
}

/// What the monitor makes for them, in order.
pub(crate) fn preallocated(directory: &Path, mode: Mode, shown: &[Shown]) -> Vec<Preallocated> {
    let mut preallocated = vec![Preallocated::Directory(c_path(directory), mode)];
    preallocated.extend(shown.iter().map(|each| Preallocated::Copy(c_path(&each.place), Arc::clone(&each.copy))));
    preallocated
}

/// The copies of files that appear during a run, until the broker takes them.
pub(crate) type LaterCopies = Arc<std::sync::Mutex<Vec<Shown>>>;
