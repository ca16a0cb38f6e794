//! After a run: names what changed, and takes back each claim that did not hold to the end.

use super::{quarantine::Swept, saves::Saves};
use crate::policy::{names::DifferenceKind, outcome::Difference};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    changes::{Guarded, Tracked, Unguarded},
    record::Record,
    written::Written,
};
use crate::{
    base::error::Result,
    decide::Permit,
    facts::Facts,
    policy::{Refusal, names::Protection, outcome::Status},
    sandbox::{FileEnforcement, Permission, Role, Tier},
    scan::{Ended, Hold, PostRun, snapshot::Change},
};

/// More paths than this in one sentence are only counted.
pub(super) const MOST_NAMED: usize = 10;
/// The same for the warnings about `changed`, which has them all.
const MOST_CHANGES_NAMED: usize = 100;

type Paths = BTreeSet<PathBuf>;

/// How things stood when the command started.
pub(super) struct Before<'a> {
    pub guarded: Guarded<'a>,
    pub unguarded: Unguarded<'a>,
    pub hold: Option<Hold>,
}

/// What is known once it has ended.
pub(super) struct After<'a> {
    pub enforcement: FileEnforcement,
    pub written: &'a Written,
    pub swept: &'a Swept,
    pub saves: &'a Saves,
}

/// Returns the guards that were lost.
pub(super) fn report(
    Before { guarded, unguarded, hold }: Before<'_>,
    known: &After<'_>,
    facts: &Facts,
    permit: &Permit,
    record: &mut Record<'_>,
) -> Vec<Difference> {
    let (files, &After { enforcement, written, swept, saves }) = (&permit.boundary.files, known);
    let could_write = |path: &Path| !enforcement.protects || files.permission(path, enforcement) == Permission::Write;
    let ended =
        Ended { could_write: &could_write, wrote: &|path| written.is_the_runs(path), redactor: &record.redactor };
    let (mut after, fault) = match facts.scan.post_run(hold, &ended) {
        Ok(after) => (after, None),
        Err(error) => (PostRun::default(), Some(format!("after the run, {error}"))),
    };
    let lost = take_back_claims(&guarded, &after, fault.as_deref(), known, facts, record);

    let mut protected = changed_guarded_files(&guarded, known, record);
    for config in &after.configs {
        record.result.changed_policy = Some(record.redact(&config.to_string_lossy()));
        admit_creation(config, record);
    }
    protected.extend(after.configs);
    protected.extend(unguarded.trees.iter().flat_map(|tree| tree.changes(&[]).into_keys()));
    for path in after.protected.into_iter().filter(|path| files.may_change(path, enforcement)) {
        admit_creation(&path, record);
        protected.insert(path);
    }
    after.auto_run.retain(|file| files.may_change(file, enforcement) && could_write(file));
    let mut auto_run = Paths::from_iter(unguarded.auto_run.changes(&Vec::from_iter(after.auto_run)).into_keys());
    protected.retain(|path| !saves.safe.contains(path));

    let mut changed: Paths =
        protected.union(&auto_run).chain(&swept.undone).chain(&after.repositories).cloned().collect();
    changed.retain(|path| !saves.safe.contains(path));
    record.result.changed = changed.iter().map(|path| record.redact(&path.to_string_lossy())).collect();
    // With no sandbox, nothing was quarantined.
    if enforcement.tier == Tier::Off {
        protected.extend(after.repositories);
    }
    let is_settled = |path: &PathBuf| {
        let is_cleaned_up = facts.scan.is_in_a_fetched_clone(path) && !path.exists();
        is_cleaned_up || swept.harmless.contains(path) || swept.undone.iter().any(|it| it.starts_with(path))
    };
    protected.retain(|path| !is_settled(path));
    if !protected.is_empty() {
        let files = list(&protected, MOST_CHANGES_NAMED);
        record.warn(format!(
            "protected files changed during the run; look at them before git or Palisade next reads them: {files}"
        ));
    }
    auto_run.retain(|path| !protected.contains(path) && !is_settled(path));
    if !auto_run.is_empty() {
        record.warn(format!(
            "auto-run files changed during the run, which an editor, an agent, a hook, a package manager or CI runs by \
             itself; if that was not you, look at them first: {}",
            list(&auto_run, MOST_CHANGES_NAMED)
        ));
    }
    if let Some((files, hold)) = after.newly_tracked {
        record.warn(format!(
            "git came to track {} during the run, so later runs still keep its secrets; if that was you, remove {}",
            list(&files, MOST_NAMED),
            hold.display()
        ));
    }
    if let Some(tracked) = unguarded.tracked {
        fail_on_change(tracked, changed, fault, record);
    }
    let kind = DifferenceKind::LostGuard;
    lost.into_iter().map(|path| Difference { kind, target: path.to_string_lossy().into(), suggestion: None }).collect()
}

/// Returns the guarded files that the command may have reached.
fn take_back_claims(
    guarded: &Guarded<'_>,
    after: &PostRun,
    fault: Option<&str>,
    &After { enforcement, written, saves, .. }: &After<'_>,
    facts: &Facts,
    record: &mut Record<'_>,
) -> Paths {
    let (mut losses, mut lost) = (Vec::new(), saves.lost.clone());
    if let Some(fault) = fault {
        losses.push((Protection::HiddenFiles, fault.to_owned()));
    }
    for path in after.secret_files.iter().filter(|path| !saves.safe.contains(*path)) {
        // A pattern's new match may be anything, and without the broker any new file may be the command's own.
        if written.is_attributed && enforcement.hides && facts.scan.would_cover(path) {
            lost.insert(path.clone());
        } else {
            let reason = format!("{} appeared during the run, and only later runs keep its secrets", path.display());
            losses.push((Protection::HiddenFiles, reason));
        }
    }
    let replaced = guarded.replaced();
    for (protection, path) in
        replaced.iter().filter(|(_, path)| enforcement.tier == Tier::Namespaces && !saves.safe.contains(path))
    {
        if *protection == Protection::HiddenFiles && path.exists() {
            lost.insert(path.clone());
        } else if path.exists() && !lost.contains(path) {
            losses.push((*protection, format!("{} was replaced from outside during the run", path.display())));
        }
    }
    // The difference is warning enough.
    for path in &lost {
        let protection = replaced.iter().find(|(_, it)| it == path).map_or(Protection::HiddenFiles, |(it, _)| *it);
        record.weaken(protection, &format!("{} was saved from outside during the run", path.display()));
    }
    let mut warned = BTreeSet::new();
    for (protection, reason) in losses {
        if record.weaken(protection, &reason)
            && !facts.grants.accept_gap.contains(&protection)
            && warned.insert(protection)
        {
            record.warn(format!("{protection} did not hold to the end: {reason}"));
        }
    }
    if let Some(fault) = fault.filter(|_| !warned.contains(&Protection::HiddenFiles)) {
        record.warn(format!("what the command planted is unknown: {fault}"));
    }
    lost
}

fn changed_guarded_files(
    guarded: &Guarded<'_>,
    &After { enforcement, swept, .. }: &After<'_>,
    record: &mut Record<'_>,
) -> Paths {
    let mut changed = Paths::new();
    for (path, role, change) in guarded.changes() {
        // Out of the command's sight, a file is changed by its owner alone.
        if role == Role::Hidden && enforcement.hides {
            continue;
        }
        if role == Role::Policy {
            record.result.changed_policy = Some(record.redact(&path.to_string_lossy()));
        }
        if change == Change::Appeared
            && role != Role::Hidden
            && !swept.undone.iter().chain(&swept.harmless).any(|it| it.starts_with(&path))
        {
            admit_creation(&path, record);
        }
        changed.insert(path);
    }
    changed
}

/// Naming the file is warning enough.
fn admit_creation(path: &Path, record: &mut Record<'_>) {
    record.weaken(Protection::ProtectedFiles, &format!("{} did not exist, so it could be created", path.display()));
}

/// `fault` says why `changed` may be incomplete.
fn fail_on_change(
    tracked: Result<Option<Tracked>>,
    mut changed: Paths,
    mut fault: Option<String>,
    record: &mut Record<'_>,
) {
    if !matches!(record.result.status, Status::Passed | Status::Failed) {
        return;
    }
    match tracked.and_then(|tracked| tracked.as_ref().map(Tracked::changed).transpose()) {
        Ok(Some(files)) => changed.extend(files),
        Ok(None) => record.warn("this is no git checkout, so --fail-on-change sees only protected and auto-run files"),
        Err(error) => fault = Some(error.to_string()),
    }
    let reason = match fault {
        _ if !changed.is_empty() => format!("the command changed {}", list(&changed, MOST_NAMED)),
        Some(fault) => format!("what the command changed is unknown ({fault})"),
        None => return,
    };
    record.refuse(&Refusal::new("fail-on-change", format!("{reason}, and --fail-on-change is set")));
}

pub(super) fn list<'a>(paths: impl IntoIterator<Item = &'a PathBuf>, most: usize) -> String {
    let mut paths = paths.into_iter();
    let named: Vec<_> = paths.by_ref().take(most).map(|path| path.to_string_lossy()).collect();
    match paths.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
