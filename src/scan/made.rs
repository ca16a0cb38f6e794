//! Remembers the keys and links that confined runs made in a workspace.
//!
//! A key that a test generated is no secret from the next test. A link that a command made says nothing of its target.

use std::{
    fs::{self, File},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::base::store::digest;

/// Each thing is an empty file in the state directory, named by a hash.
#[derive(Default)]
pub(super) struct Made {
    folder: PathBuf,
    workspace: PathBuf,
}

/// The name of one thing in the folder.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mark(String);

impl Made {
    pub(super) fn new(state: &Path, workspace: &Path) -> Self {
        Self { folder: state.join("made"), workspace: workspace.into() }
    }

    pub(super) fn mark_of_key(&self, content: &[u8]) -> Mark {
        Mark(digest(&[b"key", self.workspace.as_os_str().as_bytes(), content].join(&0)))
    }

    /// `None` if `path` is no link.
    pub(super) fn mark_of_link(&self, path: &Path) -> Option<Mark> {
        let text = fs::read_link(path).ok()?;
        Some(Mark(digest(&[b"link", path.as_os_str().as_bytes(), text.as_os_str().as_bytes()].join(&0))))
    }

    pub(super) fn has(&self, mark: &Mark) -> bool {
        self.folder.join(&mark.0).exists()
    }

    /// If this fails, the next run takes the thing for the user's, which is the safe side.
    pub(super) fn add(&self, mark: &Mark) {
        let _ = fs::create_dir_all(&self.folder).and_then(|()| File::create(self.folder.join(&mark.0)));
    }

    pub(super) fn forget(&self, mark: &Mark) {
        let _ = fs::remove_file(self.folder.join(&mark.0));
    }
}
