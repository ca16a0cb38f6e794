//! The files that a run wrote, and the search for its stand-ins and secrets in them.

mod contents;
pub(super) mod secrets;
pub(super) mod stand_ins;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, Metadata},
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use nix::{sys::stat::Mode, unistd::geteuid};

use crate::{
    base::{glob::Globs, store::Unlocked},
    sandbox::{Boundary, Grant, Origin, Writes},
};

pub(super) const LARGEST_REPORT: u64 = 256 << 20;

/// The names that a run wrote or made in the workspace and the named write grants.
#[derive(Clone)]
pub(super) struct Written {
    /// Real paths, but for their last names. A directory stands for all in it.
    paths: BTreeSet<PathBuf>,
    /// Whether the broker saw the calls. If not, anything may be the host's work.
    pub is_attributed: bool,
    roots: BTreeSet<PathBuf>,
    since: SystemTime,
}

/// The regular files among them. They stay within reach until this is dropped.
#[derive(Default)]
pub(super) struct Files {
    pub paths: BTreeSet<PathBuf>,
    /// What could not be searched, and why.
    faults: BTreeMap<PathBuf, io::Error>,
    unlocked: Unlocked,
}

impl Written {
    pub(super) fn new(writes: Writes, boundary: &Boundary, since: SystemTime) -> Self {
        let is_the_users = |grant: &&Grant| grant.is_named() || grant.origin == Origin::Argument;
        let named = boundary.files.grants.iter().filter(is_the_users).filter(|grant| grant.holds_writable_files());
        let roots: BTreeSet<_> =
            named.map(|grant| grant.path.clone()).chain(boundary.files.workspace.clone()).collect();
        let Writes::These(mut paths) = writes else {
            return Self { paths: roots.clone(), is_attributed: false, roots, since };
        };
        paths.retain(|path| path.ancestors().any(|above| roots.contains(above)));
        Self { paths, is_attributed: true, roots, since }
    }

    /// The same with one more file, if that lies in the grants.
    fn with(&self, path: Option<PathBuf>) -> Self {
        let mut all = self.clone();
        all.paths.extend(path.filter(|path| path.ancestors().any(|above| self.roots.contains(above))));
        all
    }

    /// Whether the run is known to have written `path`.
    pub(super) fn is_the_runs(&self, path: &Path) -> bool {
        self.is_attributed
            && path.ancestors().any(|above| self.paths.contains(above))
            && path.symlink_metadata().is_ok_and(|found| self.is_new(&found))
    }

    fn is_new(&self, found: &Metadata) -> bool {
        crate::sys::fs::changed(found) >= self.since
    }

    /// Whether `globs` cover the path, as it is spelled from its grant.
    pub(super) fn is_among(&self, globs: &Globs, path: &Path, is_dir: bool) -> bool {
        let root = path.ancestors().skip(usize::from(!is_dir)).find(|above| self.roots.contains(*above));
        let inside = path.strip_prefix(root.or(path.parent()).unwrap_or(path));
        inside.is_ok_and(|inside| globs.cover(inside, is_dir))
    }

    /// Leaves out what `left_out` covers.
    pub(super) fn files(&self, left_out: &Globs) -> Files {
        let is_topmost = |path: &&PathBuf| !path.ancestors().skip(1).any(|above| self.paths.contains(above));
        let (mut waiting, mut files) =
            (Vec::from_iter(self.paths.iter().filter(is_topmost).cloned()), Files::default());
        while let Some(path) = waiting.pop() {
            let directory = path.parent().unwrap_or(&path);
            let Some(found) = self.look_into(directory, &mut files, || path.symlink_metadata()) else { continue };
            if self.is_among(left_out, &path, found.is_dir()) {
                continue;
            }
            if found.is_dir() {
                let entries = self.look_into(&path, &mut files, || fs::read_dir(&path));
                waiting.extend(entries.into_iter().flatten().flatten().map(|entry| entry.path()));
            } else if found.is_file() && self.is_new(&found) {
                files.paths.insert(path);
            }
        }
        files
    }

    /// Does `look`, even if the run has taken the owner's rights from `directory` or from one above it.
    fn look_into<T>(&self, directory: &Path, files: &mut Files, look: impl Fn() -> io::Result<T>) -> Option<T> {
        let is_the_runs = |path: &Path| path.symlink_metadata().is_ok_and(|it| self.is_new(&it) && is_ours(&it));
        let mut seen = look();
        if seen.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied) {
            for above in Vec::from_iter(directory.ancestors()).into_iter().rev().filter(|above| is_the_runs(above)) {
                files.unlocked.add(above, Mode::S_IRUSR | Mode::S_IXUSR);
            }
            seen = look();
        }
        let cause = match seen {
            Ok(seen) => return Some(seen),
            Err(cause) => cause,
        };
        if !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) && is_the_runs(directory) {
            files.faults.insert(directory.into(), cause);
        }
        None
    }

    pub(super) fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }
}

fn is_ours(found: &Metadata) -> bool {
    found.uid() == geteuid().as_raw()
}
