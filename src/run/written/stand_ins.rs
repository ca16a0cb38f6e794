//! Finds a run's stand-ins in the files that it wrote.

use std::{collections::BTreeSet, path::Path};

use aho_corasick::AhoCorasick;

use super::{Written, contents::Contents};
use crate::{
    facts::Facts,
    policy::{names::DifferenceKind, outcome::Difference},
    redact::{StandIn, spellings_of},
    run::{stand_ins::for_real_value, streams},
    toolchain::profile::disposable_files,
};

/// A shorter stand-in would turn up by chance, and so would a number of fewer digits.
const SHORTEST: usize = 8;
const SHORTEST_NUMBER: usize = 13;
/// So much of a stand-in tells it from all others.
const LONGEST_NEEDLE: usize = 32;

/// One difference for each file that holds one of `stand_ins`.
pub(in crate::run) fn search(written: &Written, stand_ins: &[StandIn], facts: &Facts) -> Vec<Difference> {
    let (mut differences, mut contents) = (Vec::new(), Contents::default());
    if stand_ins.is_empty() {
        return differences;
    }
    let written = written.with(facts.request.stdio.attached.then(streams::data_file).flatten());
    if written.is_empty() {
        return differences;
    }
    let Some(needles) = Needles::new(stand_ins) else { return differences };
    let files = written.files(&disposable_files(&facts.toolchains.profiles));
    for path in &files.paths {
        if let Some(stand_in) = needles.find_in(path, &mut contents) {
            let (target, suggestion) =
                (path.to_string_lossy().into_owned(), Some(for_real_value(stand_in, facts).to_string()));
            differences.push(Difference { kind: DifferenceKind::StandInWritten, target, suggestion });
        }
    }
    differences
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

    fn find_in(&self, file: &Path, contents: &mut Contents) -> Option<&'a StandIn> {
        let (mut found, mut seam, reach) = (None, Vec::new(), self.automaton.max_pattern_len());
        let mut holds_one = |piece: &[u8]| {
            // The seam has the end of the last piece and the start of this one.
            seam.extend_from_slice(&piece[..piece.len().min(reach)]);
            found = self.automaton.find(&seam).or_else(|| self.automaton.find(piece));
            seam = piece[piece.len().saturating_sub(reach)..].to_vec();
            found.is_some()
        };
        contents.any(file, &mut holds_one).ok()?;
        Some(self.owners[found?.pattern()])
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
