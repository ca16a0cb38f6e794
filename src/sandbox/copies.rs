//! The copies that a command reads in place of files that hold secrets.
//!
//! The keeper writes them into a directory beside the temp directory. With namespaces each is mounted over its file.
//! Without, the broker opens it for the command, and answers `stat` with it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::stat::Mode;
use nix::sys::time::TimeSpec;

use super::boundary::Boundary;
use super::cover::Cover;
use super::spares::Spare;
use crate::sys::fs::c_path;

/// It has the real file's mode, owner and time, which `make`, `cp -p` and caches go by.
#[derive(Debug)]
pub(crate) struct FileCopy {
    pub content: Vec<u8>,
    pub mode: Mode,
    pub owner: (u32, u32),
    pub modified: TimeSpec,
}

impl FileCopy {
    pub(crate) fn new(content: Vec<u8>, real: &Metadata) -> Self {
        let (mode, modified) =
            (Mode::from_bits_truncate(real.mode() & 0o777), TimeSpec::new(real.mtime(), real.mtime_nsec()));
        Self { content, mode, owner: (real.uid(), real.gid()), modified }
    }
}

/// One copy that a sandbox shows.
#[derive(Clone)]
pub(super) struct Shown {
    /// The real path of the file that it stands for.
    pub file: PathBuf,
    /// Where it lies.
    pub place: PathBuf,
    pub copy: Arc<FileCopy>,
}

pub(super) fn directory(boundary: &Boundary) -> PathBuf {
    boundary.temp.with_extension("copies")
}

pub(super) fn shown(boundary: &Boundary, cover: Cover) -> Vec<Shown> {
    let (directory, mut shown) = (directory(boundary), Vec::new());
    for hidden in boundary.hidden.values().filter(|hidden| boundary.shows_a_copy(hidden, cover)) {
        let place = directory.join(shown.len().to_string());
        shown.extend(hidden.copy.clone().map(|copy| Shown { file: hidden.path.clone(), place, copy }));
    }
    shown
}

/// What the keeper makes for them, in order.
pub(super) fn spares(directory: &Path, mode: Mode, shown: &[Shown]) -> Vec<Spare> {
    let mut spares = vec![Spare::Directory(c_path(directory), mode)];
    spares.extend(shown.iter().map(|each| Spare::Copy(c_path(&each.place), Arc::clone(&each.copy))));
    spares
}
