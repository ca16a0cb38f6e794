//! Git's indexes, each read once.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::git::{self, Index, Repository};

/// By the root of the checkout. `None` where there is no repository, or its index cannot be read.
#[derive(Default)]
pub(super) struct Indexes(BTreeMap<PathBuf, Option<Index>>);

impl Indexes {
    pub(super) fn at(&mut self, root: &Path) -> Option<&Index> {
        let read = || Index::read(&Repository::at(root)?).ok();
        self.0.entry(root.into()).or_insert_with(read).as_ref()
    }

    /// The index of the closest checkout around `file`, which need not exist.
    pub(super) fn around(&mut self, file: &Path) -> Option<&Index> {
        self.at(root_around(file)?)
    }

    pub(super) fn tracks(&mut self, file: &Path) -> bool {
        self.around(file).is_some_and(|index| index.tracks(file))
    }
}

pub(super) fn root_around(file: &Path) -> Option<&Path> {
    file.ancestors().skip(1).find(|directory| directory.exists()).and_then(git::root_above)
}
