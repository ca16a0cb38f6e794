//! The paths that a run may read or write.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use crate::base::lookup::Kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    /// Includes execute.
    Read,
    Write,
}

#[derive(Debug, Clone)]
pub(crate) struct Grant {
    pub path: PathBuf,
    pub access: Access,
    pub kind: Kind,
    pub origin: Origin,
    pub why: String,
}

/// Who asked for a grant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Origin {
    Workspace,
    /// Palisade keeps or makes it for the command, as it does the private cache.
    Palisade,
    /// A built-in profile, `PATH`, or the installation of a program.
    Toolchain,
    /// The profile file at this path.
    ProfileFile(String),
    /// The path is in the host's `/tmp`, and the operator typed it as an argument.
    Argument,
    /// `--capability git.mutate`.
    GitMutate,
    /// This layer names the path under `read` or `write`.
    Named(Layer),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layer {
    User,
    Repository,
    Flags,
}

impl Grant {
    pub(crate) fn is_named(&self) -> bool {
        matches!(self.origin, Origin::Named(_))
    }

    pub(crate) fn is_named_write_tree(&self) -> bool {
        self.is_named() && self.access == Access::Write && self.kind.is_dir()
    }

    /// Writing to a device or a socket changes no file, so its mode and times stay out of reach.
    pub(crate) fn holds_writable_files(&self) -> bool {
        self.access == Access::Write && (self.kind.is_dir() || self.kind.is_file())
    }
}

/// Grants in the order in which they were made.
#[derive(Debug, Clone, Default)]
pub(crate) struct GrantList {
    all: Vec<Grant>,
    /// For each path, its places in `all`.
    by_path: HashMap<PathBuf, Vec<usize>>,
    /// The most levels that a path has. Looking up each level of a deeper one would take quadratic time.
    deepest: usize,
}

impl GrantList {
    pub(crate) fn push(&mut self, grant: Grant) {
        self.by_path.entry(grant.path.clone()).or_default().push(self.all.len());
        self.deepest = self.deepest.max(grant.path.components().count());
        self.all.push(grant);
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&Grant) -> bool) {
        *self = self.iter().filter(|grant| keep(grant)).cloned().collect();
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, Grant> {
        self.all.iter()
    }

    /// Those of `path` and of the directories above it.
    pub(super) fn over<'a>(&'a self, path: &Path) -> impl Iterator<Item = &'a Grant> {
        let shallow = path.ancestors().skip(path.components().count().saturating_sub(self.deepest));
        shallow.filter_map(|above| self.by_path.get(above)).flatten().map(|&place| &self.all[place])
    }
}

impl FromIterator<Grant> for GrantList {
    fn from_iter<T: IntoIterator<Item = Grant>>(grants: T) -> Self {
        let mut list = Self::default();
        for grant in grants {
            list.push(grant);
        }
        list
    }
}
