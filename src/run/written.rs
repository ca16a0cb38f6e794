//! The files that a run wrote, and the search for its stand-ins in them.

use crate::{
    sandbox::{Grant, Origin},
    toolchain::profile::disposable_files,
};
use std::{
    collections::BTreeSet,
    fs,
    io::Read,
    path::{Path, PathBuf},
    time::SystemTime,
};

use aho_corasick::AhoCorasick;

use super::stand_ins::for_real_value;
use crate::{
    base::{files::open_regular, glob::Globs},
    facts::Facts,
    policy::{names::DifferenceKind, outcome::Difference},
    redact::{StandIn, spellings_of},
    sandbox::{Boundary, Writes},
};

const CHUNK: u64 = 256 << 10;
/// A shorter stand-in would turn up by chance, and so would a number of fewer digits.
const SHORTEST: usize = 8;
const SHORTEST_NUMBER: usize = 13;
/// So much of a stand-in tells it from all others.
const LONGEST_NEEDLE: usize = 32;

/// The names that a run wrote or made in the workspace and the named write grants.
pub(super) struct Written {
    /// Real paths, but for their last names. A directory stands for all in it.
    paths: BTreeSet<PathBuf>,
    /// Whether the broker saw the calls. If not, anything may be the host's work.
    pub is_attributed: bool,
    roots: BTreeSet<PathBuf>,
    since: SystemTime,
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

    /// Whether the run is known to have written `path`.
    pub(super) fn is_the_runs(&self, path: &Path) -> bool {
        self.is_attributed
            && path.ancestors().any(|above| self.paths.contains(above))
            && path.symlink_metadata().is_ok_and(|found| self.is_new(&found))
    }

    fn is_new(&self, found: &fs::Metadata) -> bool {
        crate::sys::fs::changed(found) >= self.since
    }

    /// Whether `globs` cover the path, as it is spelled from its grant.
    pub(super) fn is_among(&self, globs: &Globs, path: &Path, is_dir: bool) -> bool {
        let root = path.ancestors().skip(usize::from(!is_dir)).find(|above| self.roots.contains(*above));
        let inside = path.strip_prefix(root.or(path.parent()).unwrap_or(path));
        inside.is_ok_and(|inside| globs.cover(inside, is_dir))
    }

    /// The regular files, in order, but for those that are `left_out`.
    pub(super) fn files(&self, left_out: &Globs) -> BTreeSet<PathBuf> {
        let is_topmost = |path: &&PathBuf| !path.ancestors().skip(1).any(|above| self.paths.contains(above));
        let (mut waiting, mut files) = (Vec::from_iter(self.paths.iter().filter(is_topmost).cloned()), BTreeSet::new());
        while let Some(path) = waiting.pop() {
            let Ok(found) = path.symlink_metadata() else { continue };
            if self.is_among(left_out, &path, found.is_dir()) {
                continue;
            }
            if found.is_dir() {
                waiting.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
            } else if found.is_file() && self.is_new(&found) {
                files.insert(path);
            }
        }
        files
    }

    pub(super) fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// One difference for each file that holds one of `stand_ins`.
    pub(super) fn search(&self, stand_ins: &[StandIn], facts: &Facts) -> Vec<Difference> {
        let (mut differences, mut buffer) = (Vec::new(), Vec::new());
        if self.is_empty() || stand_ins.is_empty() {
            return differences;
        }
        let Some(needles) = Needles::new(stand_ins) else { return differences };
        for path in self.files(&disposable_files(&facts.toolchains.profiles)) {
            if let Some(stand_in) = needles.find_in(&path, &mut buffer) {
                let (target, suggestion) =
                    (path.to_string_lossy().into_owned(), Some(for_real_value(stand_in, facts).to_string()));
                differences.push(Difference { kind: DifferenceKind::StandInWritten, target, suggestion });
            }
        }
        differences
    }
}

struct Needles<'a> {
    automaton: AhoCorasick,
    /// The stand-in of each pattern.
    owners: Vec<&'a StandIn>,
}

impl<'a> Needles<'a> {
    fn new(stand_ins: &'a [StandIn]) -> Option<Self> {
        let (mut patterns, mut owners, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for stand_in in stand_ins {
            let Some(needle) = needle_of(&stand_in.text).filter(|needle| seen.insert(*needle)) else { continue };
            for spelling in spellings_of(needle) {
                patterns.push(spelling);
                owners.push(stand_in);
            }
        }
        let automaton = AhoCorasick::new(&patterns).ok().filter(|_| !patterns.is_empty())?;
        Some(Self { automaton, owners })
    }

    fn find_in(&self, file: &Path, buffer: &mut Vec<u8>) -> Option<&'a StandIn> {
        let file = open_regular(file).ok()?;
        buffer.clear();
        while (&file).take(CHUNK).read_to_end(buffer).ok()? > 0 {
            if let Some(found) = self.automaton.find(&buffer) {
                return Some(self.owners[found.pattern()]);
            }
            buffer.drain(..buffer.len().saturating_sub(self.automaton.max_pattern_len()));
        }
        None
    }
}

/// The end of a stand-in's longest made-up line. Its start may be public, as a token's prefix is.
fn needle_of(stand_in: &[u8]) -> Option<&[u8]> {
    let lines =
        stand_in.split(|byte| b"\r\n\\".contains(byte)).filter(|line| !line.windows(5).any(|it| it == b"-----"));
    let line = lines.max_by_key(|line| line.len())?.trim_ascii();
    let shortest = if line.iter().all(u8::is_ascii_digit) { SHORTEST_NUMBER } else { SHORTEST };
    (line.len() >= shortest).then(|| &line[line.len().saturating_sub(LONGEST_NEEDLE)..])
}
