//! Finds what a command has planted, and undoes it.

use crate::scan::git::lenders;
use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use super::{
    baseline::{Baseline, State},
    journal::{Abandoned, Journal},
    store,
};
use crate::{
    base::{
        error::{Context, Result},
        store::{Draft, trees},
        text::quote_word,
    },
    facts::Facts,
    policy::{names::DifferenceKind, outcome::Difference},
    run::record::Record,
    sandbox::{self, FileEnforcement, Files, Permission, Tier, Writes},
    scan::{Armed, Danger, is_installed},
    sys,
};

/// One run's watch over the files that other tools run.
pub(in crate::run) struct Quarantine<'a> {
    facts: &'a Facts,
    files: &'a Files,
    enforcement: FileEnforcement,
    journal: Arc<Journal>,
}

/// What a sweep did.
#[derive(Default)]
pub(in crate::run) struct Swept {
    pub undone: Vec<PathBuf>,
    /// The command's changes that run nothing, or that the operator has allowed.
    pub harmless: BTreeSet<PathBuf>,
    /// What could not be undone, in words.
    faults: Vec<String>,
}

struct Sweep<'a> {
    facts: &'a Facts,
    run: &'a str,
    baseline: &'a Baseline,
    /// `None` if that is not known, so that every change counts as the command's.
    written: Option<&'a BTreeSet<PathBuf>>,
    since: SystemTime,
}

fn journals(facts: &Facts) -> PathBuf {
    facts.project.state.path.join("journals").join(facts.project.key())
}

impl<'a> Quarantine<'a> {
    /// To be made before the command starts. `None` for a run that is not confined.
    pub(in crate::run) fn new(
        facts: &'a Facts,
        files: &'a Files,
        enforcement: FileEnforcement,
        run: &str,
    ) -> Option<Self> {
        if enforcement.tier == Tier::Off {
            return None;
        }
        let armed = facts.scan.armed(&|path| files.permission(path, enforcement) == Permission::Write);
        let allowed = facts.flags.write.iter().map(|path| facts.paths.real(path));
        let allowed = allowed.filter(|path| !path.is_dir() || facts.scan.is_for_armed_files(path)).collect();
        let journal =
            Journal { path: journals(facts).join(run), baseline: Baseline::of(&armed), allowed, file: OnceLock::new() };
        Some(Self { facts, files, enforcement, journal: Arc::new(journal) })
    }

    pub(in crate::run) fn journal(&self) -> sandbox::Journal {
        let journal = Arc::clone(&self.journal);
        Arc::new(move |path| journal.note(path))
    }

    /// Once nothing runs any more. What cannot be undone fails the run.
    pub(in crate::run) fn sweep(&self, writes: &Writes, since: SystemTime, record: &mut Record<'_>) -> Swept {
        let Self { facts, files, enforcement, journal } = self;
        let written = if let Writes::These(paths) = writes { Some(paths) } else { None };
        // A command that has written nothing can still have removed a file that nothing protects.
        if written.is_some_and(BTreeSet::is_empty) && enforcement.protects {
            journal.discard();
            return Swept::default();
        }
        let is_open = |path: &Path| files.permission(path, *enforcement) == Permission::Write;
        let run = record.result.run_id.clone();
        let sweep = Sweep { facts, run: &run, baseline: &journal.baseline, written, since };
        let swept = match facts.scan.armed_now(&|name| facts.project.variable(name), &is_open) {
            Ok(armed) => sweep.undo(&armed, !enforcement.protects),
            // The journal stays, for the run that can search the workspace again.
            Err(_) => return Swept::default(),
        };
        journal.discard();
        if let Some(fault) = swept.faults.first() {
            record.fail(fault);
        }
        swept
    }
}

impl Swept {
    pub(in crate::run) fn differences(&self, run: &str) -> Vec<Difference> {
        let mut differences = Vec::new();
        for path in &self.undone {
            let suggestion = Some(format!("`palisade restore {}`, or --write {}", &run[..8], quote_word(path)));
            differences.push(Difference {
                kind: DifferenceKind::Quarantined,
                target: path.to_string_lossy().into(),
                suggestion,
            });
        }
        differences
    }
}

/// Undoes what the workspace's killed runs have planted. Returns whether that changed a file.
pub(in crate::run) fn finish_killed_runs(facts: &Facts, record: &mut Record<'_>) -> Result<bool> {
    let mut has_changed = false;
    for path in trees::entries(&journals(facts)).into_iter().filter(|path| !path.file_name().is_some_and(Draft::is_one))
    {
        let attempt =
            || format!("an earlier run was killed; look at the auto-run files, and then remove {}", path.display());
        let abandoned = match Abandoned::read(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => continue,
            read => read.context(attempt)?,
        };
        let Some(Abandoned { baseline, written, since, .. }) = &abandoned else { continue };
        let run = path.file_name().unwrap_or_default().to_string_lossy();
        // A file that is in no baseline and is older than that run was protected from it.
        let is_open = |file: &Path| {
            baseline.0.contains_key(file)
                || file
                    .symlink_metadata()
                    .is_ok_and(|it| it.created().unwrap_or(*since) >= *since || !written.contains(file))
        };
        let armed = facts.scan.armed_now(&|name| facts.project.variable(name), &is_open)?;
        let swept = Sweep { facts, run: &run, baseline, written: Some(written), since: *since }.undo(&armed, false);
        for Difference { target, suggestion, .. } in swept.differences(&run) {
            let cure = suggestion.unwrap_or_default();
            record.warn(format!(
                "a run that was killed had written {target}, which is now quarantined; if you meant it, use {cure}"
            ));
        }
        if let Some(fault) = swept.faults.first() {
            return Err(crate::base::error::Error::new(fault));
        }
        fs::remove_file(&path).context(attempt)?;
        has_changed |= !swept.undone.is_empty();
    }
    Ok(has_changed)
}

impl Sweep<'_> {
    /// With `restores_removed`, a file that is gone comes back too.
    fn undo(&self, armed: &Armed, restores_removed: bool) -> Swept {
        let mut swept = Swept::default();
        for (path, danger) in &armed.0 {
            let (old, new) = (self.baseline.0.get(path), State::of(path, u64::MAX));
            if old == new.as_ref() || (new.is_some() && !self.is_the_commands(path)) {
                continue;
            }
            let is_dangerous = match &new {
                None => restores_removed && !is_installed(path) && *danger == Danger::Always,
                Some(new) if *danger == Danger::Alternates => {
                    !new.content().is_some_and(|it| self.lends_nothing_new(path, it))
                }
                Some(new) => new
                    .content()
                    .is_none_or(|new| danger.is_in(path, old.and_then(State::content).unwrap_or_default(), new)),
            };
            if !is_dangerous || self.facts.may_arm(path) || self.is_in_a_new_environment(path, *danger) {
                swept.harmless.insert(path.clone());
                continue;
            }
            let faults = store::with_access(path, || {
                let taken =
                    if new.is_some() { store::take(&self.facts.project.state.path, self.run, path) } else { Ok(()) };
                [taken.err(), old.and_then(|old| old.put_back(path).err())]
            });
            if let Some(cause) = faults.into_iter().flatten().next() {
                let fix = "look at it, and make room in the state directory";
                swept
                    .faults
                    .push(format!("cannot quarantine {}, which the command wrote: {cause}; {fix}", path.display()));
            }
            swept.undone.push(path.clone());
        }
        swept
    }

    fn lends_nothing_new(&self, file: &Path, text: &[u8]) -> bool {
        let Facts { project, shown, tmp, .. } = self.facts;
        let mut readable = vec![project.scope()];
        readable.extend(project.repository.as_ref().map(|repository| repository.common_dir.as_path()));
        readable.extend(shown.iter().chain(tmp.as_ref().map(|tmp| &tmp.tmpdir)).map(PathBuf::as_path));
        lenders(file, text).iter().all(|objects| !objects.exists() || readable.iter().any(|it| objects.starts_with(it)))
    }

    /// A file that was moved there with its directory keeps its own time.
    fn is_the_commands(&self, path: &Path) -> bool {
        let is_new = |path: &Path| path.symlink_metadata().is_ok_and(|found| sys::fs::changed(&found) >= self.since);
        match self.written {
            Some(written) => path.ancestors().any(|above| written.contains(above) && is_new(above)),
            None => true,
        }
    }

    /// An environment that the run has made is its own work. If it took another's place, its `.pth` files still count.
    fn is_in_a_new_environment(&self, path: &Path, danger: Danger) -> bool {
        let marks = |root: &&Path| root.join("pyvenv.cfg").is_file() || root.join("conda-meta").is_dir();
        let Some(root) = path.ancestors().skip(1).take(5).find(marks).filter(|_| is_installed(path)) else {
            return false;
        };
        let is_new = root.symlink_metadata().and_then(|found| found.created()).is_ok_and(|born| born >= self.since);
        let had_files = self.baseline.0.keys().any(|known| known.starts_with(root));
        let is_activation = danger == Danger::Always
            && path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"activate"));
        if had_files { is_new && is_activation } else { is_new || self.is_the_commands(&root.join("pyvenv.cfg")) }
    }
}
