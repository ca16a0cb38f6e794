//! Records one check, from its first fingerprint to its second.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    check::{Changes, CheckRun, FileList, Fingerprint, Outcome, file_list},
    later_runs::LaterRuns,
    ledger::{self, Shard},
    place::Place,
    snapshot::{BUDGET, Lister, Snapshot, capture},
};
use crate::{
    base::error::{Result, bail},
    redact::Redactor,
};

/// A check that has begun.
pub(crate) struct Recording {
    file: PathBuf,
    place: Place,
    outputs: BTreeSet<String>,
    redactor: Redactor,
    run: CheckRun,
    before: Option<Snapshot>,
    /// How many tests the check skipped when it was last counted.
    pub skipped_before: Option<u64>,
}

impl Recording {
    /// Takes the first snapshot and notes the check as unfinished. `reports` are the other files that Palisade writes
    /// for this run.
    pub(crate) fn begin(
        file: &Path,
        place: Place,
        reports: &[PathBuf],
        (name, run_id): (&str, &str),
        redactor: Redactor,
        lister: Lister,
    ) -> Result<Self> {
        let Shard { ledger, .. } = Shard::read(file, &place)?;
        LaterRuns::begin_to_keep(&place)?;
        let (name, mut outputs) = (redactor.text(name).into_string(), ledger.outputs);
        outputs.extend(reports.iter().flat_map(|path| place.own_files(path)));
        let counted = ledger.checks.iter().rev().filter(|run| run.name == name).find_map(CheckRun::tests);
        let before = capture(&place.workspace, lister, &outputs, BUDGET);
        let run = CheckRun {
            name,
            run_id: run_id.to_owned(),
            at: crate::audit::now(),
            outcome: None,
            before: Fingerprint::of(&before, &redactor),
            after: Fingerprint::Incomplete("the check did not finish".into()),
            changed_by_check: Changes::default(),
            ignored: Vec::new(),
        };
        let (file, before, skipped_before) = (file.to_owned(), before.ok(), counted.map(|tests| tests.skipped));
        let recording = Self { file, place, outputs, redactor, run, before, skipped_before };
        recording.store(None)?;
        Ok(recording)
    }

    /// Takes the second snapshot, once nothing of the command is left running. An incomplete capture is recorded, and
    /// is an error too.
    pub(crate) fn finish(mut self, outcome: Outcome, lister: Lister) -> Result<()> {
        let after = capture(&self.place.workspace, lister, &self.outputs, BUDGET);
        self.run.outcome = Some(outcome);
        self.run.after = Fingerprint::of(&after, &self.redactor);
        if let Ok(after) = &after {
            self.run.ignored = after.ignored(&self.place.workspace);
            self.run.ignored.retain(|path| !self.outputs.contains(path) && self.redactor.text(path).as_str() == path);
        }
        let list = |snapshot: &Snapshot| file_list(snapshot, &self.redactor);
        let after = after.as_ref().ok().map(list);
        if let (Some(before), Some(after)) = (&self.before, &after)
            && self.run.before != self.run.after
        {
            self.run.changed_by_check = Changes::between(&list(before), after);
        }
        self.store(after)?;
        match self.run.before.fault().or(self.run.after.fault()) {
            Some(reason) => bail!("{reason}"),
            None => Ok(()),
        }
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.file.clone()
    }

    fn store(&self, files: Option<FileList>) -> Result<()> {
        ledger::update(&self.file, &self.place, |ledger| {
            match ledger.checks.iter_mut().find(|run| run.run_id == self.run.run_id) {
                Some(begun) => begun.clone_from(&self.run),
                None => ledger.checks.push(self.run.clone()),
            }
            ledger.outputs.extend(self.outputs.iter().cloned());
            ledger.file_lists.extend(self.run.after.digest().map(String::from).zip(files));
            ledger.prune();
        })
    }
}
