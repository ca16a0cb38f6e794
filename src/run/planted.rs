//! Finds what a command left for others to run: auto-run files, and changes in trees that could not be made read-only.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::decide::Permit;
use crate::sandbox::{Boundary, FileEnforcement, Role};
use crate::scan::snapshot::Snapshot;

/// The bytes that are read for each snapshot.
const BUDGET: u64 = 64 << 20;

pub(super) struct Planted<'a> {
    boundary: &'a Boundary,
    auto_run: Snapshot,
    /// Of `--protect`, and of the package caches, where nothing guards them.
    trees: Vec<(Vec<&'a PathBuf>, Snapshot)>,
}

impl<'a> Planted<'a> {
    /// To be called before the command starts.
    pub(super) fn start(permit: &'a Permit, enforcement: FileEnforcement) -> Self {
        let boundary = &**permit.boundary();
        let mut files = permit.scan().found.auto_run.files();
        files.retain(|file| boundary.may_change(file, enforcement));
        let mut trees = Vec::new();
        if !enforcement.protects {
            let asked = boundary.watched.iter().filter(|(_, role)| **role == Role::Protected);
            let asked = asked.map(|(path, _)| path).collect();
            // No tool rewrites an unpacked package as it was, so those are not read.
            for (roots, budget) in [(asked, BUDGET), (Vec::from_iter(&boundary.unpacked), 0)] {
                let snapshot = Snapshot::take(all_below(&roots, boundary), budget);
                trees.push((roots, snapshot));
            }
        }
        Self { boundary, auto_run: Snapshot::take(files, BUDGET), trees }
    }

    /// The auto-run files that changed or vanished, and those that appeared. `now` is all that there are.
    pub(super) fn auto_run(
        &self,
        mut now: BTreeSet<PathBuf>,
        enforcement: FileEnforcement,
    ) -> (Vec<PathBuf>, BTreeSet<PathBuf>) {
        now.retain(|file| !self.auto_run.has(file) && self.boundary.may_change(file, enforcement));
        (self.auto_run.changed(), now)
    }

    /// What appeared, changed or vanished in the protected trees.
    pub(super) fn in_trees(&self) -> Vec<PathBuf> {
        let mut changed = Vec::new();
        for (roots, before) in &self.trees {
            changed.extend(before.changed());
            changed.extend(all_below(roots, self.boundary).into_iter().filter(|path| !before.has(path)));
        }
        changed
    }
}

/// The roots that exist and all in them, less what a write grant opens again.
fn all_below(roots: &[&PathBuf], boundary: &Boundary) -> Vec<PathBuf> {
    let is_reopened = |path: &Path| {
        boundary.grants.iter().any(|grant| grant.explicit && grant.path == path) && boundary.protecting(path).is_none()
    };
    let (mut found, mut directories) = (Vec::new(), Vec::new());
    // The roots are sorted, so one inside another follows it.
    let mut outer: Option<&PathBuf> = None;
    for &root in roots {
        let Ok(metadata) = root.symlink_metadata() else { continue };
        found.push(root.clone());
        if metadata.is_dir() && !outer.is_some_and(|outer| root.starts_with(outer)) {
            directories.push(root.clone());
            outer = Some(root);
        }
    }
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let path = entry.path();
            if is_reopened(&path) {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                directories.push(path.clone());
            }
            found.push(path);
        }
    }
    found
}
