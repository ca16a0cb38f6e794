//! The evidence file: each run of each check, with the fingerprints around it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    check::{CheckRun, FileList},
    later_runs::LaterRuns,
    place::Place,
};
use crate::base::{
    error::{Context, Result},
    store::{self, Versioned},
};

/// Beyond this many runs, those that can no longer decide a verdict are forgotten.
const MAX_RUNS: usize = 200;
/// File lists only serve to name what changed, so older ones give way at this size.
const MAX_LISTS_BYTES: usize = 32 << 20;
const FORGEABLE: &str = "its evidence file was changed where a command can write, and not by Palisade";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Ledger {
    /// Oldest first.
    pub checks: Vec<CheckRun>,
    /// Palisade's own reports in the workspace, which no snapshot includes.
    pub outputs: BTreeSet<String>,
    /// By the digest of their snapshot.
    pub file_lists: BTreeMap<String, FileList>,
}

impl Versioned for Ledger {
    const VERSION: u64 = 2;
}

/// One file's checks. It stands alone: one shard never vouches for another.
pub(crate) struct Shard {
    pub(super) file: PathBuf,
    pub(super) ledger: Ledger,
    pub(super) origin: Origin,
}

/// Who wrote a file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// Palisade, for this workspace.
    Here,
    /// The operator brought it, as from another machine.
    Elsewhere,
    /// A command may have.
    Suspect,
}

impl Shard {
    pub(crate) fn read(file: &Path, place: &Place) -> Result<Self> {
        let (dir, name) = place.open(file)?;
        let mut ledger: Ledger = store::read_json(&dir, &name)?;
        let origin = ledger.vet(file, place);
        ledger.outputs.extend(place.own_files(file));
        Ok(Self { file: file.into(), ledger, origin })
    }
}

/// Forgets every check in `file`.
pub(crate) fn clear(file: &Path, place: &Place) -> Result<()> {
    update(file, place, |ledger| *ledger = Ledger { outputs: std::mem::take(&mut ledger.outputs), ..Ledger::default() })
}

/// Leaves `output`, which Palisade writes, out of the fingerprints.
pub(crate) fn add_output(file: &Path, place: &Place, output: &Path) -> Result<()> {
    update(file, place, |ledger| ledger.outputs.extend(place.own_files(output)))
}

pub(super) fn update(file: &Path, place: &Place, change: impl FnOnce(&mut Ledger)) -> Result<()> {
    let (dir, name) = place.open(file)?;
    store::update_json(&dir, &name, |ledger: &mut Ledger| {
        ledger.vet(file, place);
        change(ledger);
        if file == place.default_file() {
            return Ok(());
        }
        let (seals, name) = place.open(&place.seal_of(file))?;
        seals.overwrite(name.as_ref(), ledger.digest().as_bytes()).context(|| "cannot seal the evidence file".into())
    })
}

impl Ledger {
    fn digest(&self) -> String {
        store::digest(&serde_json::to_vec(&(&self.checks, &self.outputs)).unwrap_or_default())
    }

    /// Takes back what `file` says, if a command may have written it.
    fn vet(&mut self, file: &Path, place: &Place) -> Origin {
        if file == place.default_file() || fs::read_to_string(place.seal_of(file)).is_ok_and(|it| it == self.digest()) {
            return Origin::Here;
        }
        let is_in_reach = !place.own_files(file).is_empty() && place.has_had_a_run();
        if !is_in_reach && !LaterRuns::read(place).was_changed_during_one(file) {
            return Origin::Elsewhere;
        }
        self.outputs.clear();
        for run in &mut self.checks {
            run.doubt(FORGEABLE);
        }
        Origin::Suspect
    }

    /// Keeps each check's latest run, and a failure for each check and contents: no number of
    /// retries may push one out.
    pub(super) fn prune(&mut self) {
        let (mut names, mut failures, mut lists) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        let mut kept = Vec::new();
        for run in self.checks.iter().rev() {
            let is_latest = names.insert(&run.name);
            let contents = (&run.name, run.before.digest(), run.after.digest());
            if (run.has_failed() && failures.insert(contents)) || is_latest || kept.len() < MAX_RUNS {
                let ignored = if is_latest { run.ignored.clone() } else { Vec::new() };
                kept.push(CheckRun { ignored, ..run.clone() });
            }
            if is_latest && let Some(digest) = run.after.digest() {
                lists.extend(self.file_lists.remove_entry(digest));
            }
        }
        kept.reverse();
        self.checks = kept;
        let mut bytes = 0;
        let fits = |(_, list): &(String, FileList)| {
            bytes += list.keys().map(|path| path.escape_debug().count() + 32).sum::<usize>();
            bytes <= MAX_LISTS_BYTES
        };
        self.file_lists = lists.into_iter().take_while(fits).collect();
    }
}
