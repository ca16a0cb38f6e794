//! Walks the chain, and says where it breaks and how.

use std::{
    fmt,
    ops::{Range, RangeInclusive},
    path::{Path, PathBuf},
};

use serde::de::IgnoredAny;

use super::{
    chain::Link,
    lines::{Line, for_each_line},
};
use crate::base::error::Result;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Cut short by a crash. It never was part of the chain, so the log still verifies.
    Torn,
    Edited,
    NotARecord,
    /// The line is whole, but the one before it is not the one that it was chained to.
    Unchained,
    /// The records with these numbers should come just before this line.
    Missing(Range<u64>),
    OutOfOrder {
        found: u64,
        expected: u64,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Finding {
    pub path: PathBuf,
    pub line: u64,
    pub fault: Fault,
}

#[derive(Debug, Default)]
pub(crate) struct Verification {
    pub records: u64,
    pub scan: Vec<Finding>,
    pub last_hash: Option<String>,
    /// Those of the hashes asked about that belong to a whole record of this log.
    pub anchors: Vec<String>,
}

impl Verification {
    pub(crate) fn is_intact(&self) -> bool {
        self.scan.iter().all(|finding| finding.fault == Fault::Torn)
    }
}

/// With `pruned`, the oldest records may be gone, as when old rotated files were deleted.
pub(crate) fn verify(log: &Path, anchors: &[String], pruned: bool) -> Result<Verification> {
    let mut walk = Walk {
        anchors,
        last: (!pruned).then(Link::origin),
        damaged: 0,
        present: Vec::new(),
        outcome: Verification::default(),
    };
    for_each_line(log, |line| walk.visit(&line))?;
    walk.tell_moved_from_missing();
    Ok(walk.outcome)
}

struct Walk<'a> {
    anchors: &'a [String],
    last: Option<Link>,
    /// Lines since the last whole record that are already reported as damaged.
    damaged: u64,
    /// The numbers of the whole records, in runs.
    present: Vec<RangeInclusive<u64>>,
    outcome: Verification,
}

impl Walk<'_> {
    fn visit(&mut self, line: &Line) {
        let fault = match Link::parse(line.bytes) {
            Some(link) if link.matches(line.bytes) => self.follow(link),
            None if is_torn(line.bytes) => Some(Fault::Torn),
            link => {
                self.damaged += 1;
                Some(if link.is_some() { Fault::Edited } else { Fault::NotARecord })
            }
        };
        let finding = |fault| Finding { path: line.path.to_owned(), line: line.number, fault };
        self.outcome.scan.extend(fault.map(finding));
    }

    fn follow(&mut self, link: Link) -> Option<Fault> {
        let (found, damaged) = (link.seq, std::mem::take(&mut self.damaged));
        self.outcome.records += 1;
        self.outcome.last_hash = Some(link.hash.clone());
        self.outcome.anchors.extend(self.anchors.iter().find(|hash| **hash == link.hash).cloned());
        match self.present.last_mut() {
            Some(run) if found.checked_sub(1) == Some(*run.end()) => *run = *run.start()..=found,
            _ => self.present.push(found..=found),
        }
        let last = self.last.replace(link.clone())?;
        let expected = last.seq.saturating_add(1);
        match found.checked_sub(expected) {
            None => Some(Fault::OutOfOrder { found, expected }),
            Some(0) => (link.prev != last.hash).then_some(Fault::Unchained),
            Some(skipped) => (skipped > damaged).then(|| Fault::Missing(expected + damaged..found)),
        }
    }

    fn tell_moved_from_missing(&mut self) {
        self.present.sort_by_key(|run| *run.start());
        let mut merged: Vec<RangeInclusive<u64>> = Vec::new();
        for run in self.present.drain(..) {
            match merged.last_mut() {
                Some(last) if run.start().saturating_sub(1) <= *last.end() => {
                    *last = *last.start()..=*last.end().max(run.end());
                }
                _ => merged.push(run),
            }
        }
        for finding in &mut self.outcome.scan {
            let Fault::Missing(gap) = &finding.fault else { continue };
            let reaching = merged.get(merged.partition_point(|run| *run.end() < gap.end - 1));
            if reaching.is_some_and(|run| *run.start() <= gap.start) {
                finding.fault = Fault::OutOfOrder { found: gap.end, expected: gap.start };
            }
        }
    }
}

/// The start of a record and no more. After a power cut, zeros can stand in for the rest.
fn is_torn(line: &[u8]) -> bool {
    let written = line.split(|byte| *byte == 0).next().unwrap_or_default();
    let is_cut = serde_json::from_slice::<IgnoredAny>(written).is_err_and(|cause| cause.is_eof());
    is_cut && matches!(line.first(), Some(b'{' | 0))
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: line {}: ", self.path.display(), self.line)?;
        match &self.fault {
            Fault::Torn => write!(f, "torn: cut short by a crash; the chain passes over it"),
            Fault::Edited => write!(f, "edited: it no longer matches its hash"),
            Fault::NotARecord => write!(f, "edited or inserted: it is not a chained record"),
            Fault::Unchained => write!(f, "it, or the line before it, was rewritten"),
            Fault::Missing(gap) if gap.end - gap.start == 1 => {
                write!(f, "record {} was removed before this line", gap.start)
            }
            Fault::Missing(gap) => {
                write!(f, "records {} to {} were removed before this line", gap.start, gap.end - 1)
            }
            Fault::OutOfOrder { found, expected } => {
                write!(f, "reordered or repeated: record {found} stands where {expected} should")
            }
        }
    }
}
