//! Makes a file that the command cannot read look absent to a program that asks first. It protects nothing.
//!
//! With namespaces such a file is not in the mount tree, or is no regular file. Git and yarn pass over it there, and would
//! stop at one that they can see but not open.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{
    locate::{Opened, kind},
    places::Places,
};
use crate::{
    base::paths,
    sandbox::{
        boundary::Boundary,
        broker::{
            call::{Question, split},
            caller::Caller,
        },
        plan::ancestors::Part,
    },
};

pub(super) struct Absent {
    hidden_names: BTreeSet<OsString>,
}

impl Absent {
    pub(super) fn new(boundary: &Boundary) -> Self {
        let files = boundary
            .files
            .hidden
            .values()
            .filter(|hidden| !hidden.is_dir && hidden.copy.is_none())
            .map(|hidden| &hidden.path);
        // A `.env` can be a link to the hidden file, and is then protected.
        let links = boundary.files.protected.iter();
        let paths = files.chain(links).chain(&boundary.files.passed_over);
        Self { hidden_names: paths.filter_map(|path| Some(path.file_name()?.into())).collect() }
    }

    pub(super) fn has_name(&self, path: &Path) -> bool {
        split(path).is_some_and(|(_, name)| self.hidden_names.contains(name))
    }

    pub(super) fn may_be(&self, question: Question, path: &Path) -> bool {
        question == Question::Access || self.has_name(path)
    }
}

/// The real path of the file, if it is to look absent.
pub(super) fn find(
    caller: &Caller,
    boundary: &Boundary,
    places: &Places,
    directory: i32,
    path: &Path,
) -> Option<PathBuf> {
    let Opened { real, found, .. } = Opened::new(caller.locate(directory, path, true).ok()?)?;
    if kind(&found) != libc::S_IFREG || found.st_nlink == 0 {
        return None;
    }
    let is_passed_over = || boundary.files.passed_over.iter().any(|file| paths::real(file) == real);
    let is_hidden = places.part(&real, Some(&found)) == Some(Part::Hidden)
        || (boundary.files.hiding(&real).is_some() && is_passed_over());
    (is_hidden || (boundary.files.granted(&real).is_none() && !places.is_own(&real))).then_some(real)
}
