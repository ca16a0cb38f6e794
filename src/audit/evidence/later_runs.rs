//! When commands ran in a workspace that has evidence, and what they did to the files that no fingerprint covers.
//!
//! A run only notes when it began and ended. The files' change times, which no command can set, tell the rest.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io::Write,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{check::CheckRun, place::Place};
use crate::{
    base::{
        error::{Context, Result},
        glob::Globs,
    },
    policy::names::vocabulary,
    sys,
};

const EXTENSION: &str = "runs";
/// A longer list starts afresh, as one run that lasted until now.
const MAX_BYTES: u64 = 4 << 20;

vocabulary! {
    pub(crate) enum Activity as "activity" {
        Check = "check",
        /// It may change the packages that the workspace keeps outside its tree.
        Install = "install",
        Other = "other",
    }
}

/// Which ignored files are which.
pub(crate) struct Leftovers {
    /// No check depends on these.
    pub disposable: Globs,
    pub dependencies: Globs,
}

/// A run that is on the list. Its end is noted when it is dropped.
pub(crate) struct Presence {
    list: File,
    line: String,
}

impl Presence {
    /// `None` in a workspace with no evidence, where it costs one system call.
    pub(crate) fn note(place: &Place, run_id: &str, activity: Activity) -> Option<Self> {
        let mut list = File::options().append(true).open(place.in_state(EXTENSION)).ok()?;
        let line = format!("{run_id} {activity} {}", nanoseconds(sys::fs::file_clock()));
        list.write_all(format!("{line}\n").as_bytes()).ok()?;
        Some(Self { list, line })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        // Without this line the run counts as still going on.
        let _ = self.list.write_all(format!("{} {}\n", self.line, nanoseconds(SystemTime::now())).as_bytes());
    }
}

struct Period {
    activity: Activity,
    start: SystemTime,
    end: Option<SystemTime>,
}

/// By the id of each run.
pub(super) struct LaterRuns(BTreeMap<String, Period>);

impl LaterRuns {
    pub(super) fn begin_to_keep(place: &Place) -> Result<()> {
        let path = place.in_state(EXTENSION);
        let _made = place.open(&path)?;
        let begin = || {
            let mut list = File::options().append(true).create(true).open(&path)?;
            if list.metadata()?.len() > MAX_BYTES {
                list.set_len(0)?;
                list.write_all(
                    format!("earlier {} 0 {}\n", Activity::Install, nanoseconds(SystemTime::now())).as_bytes(),
                )?;
            }
            Ok::<_, std::io::Error>(())
        };
        begin().context(|| format!("cannot write {}", path.display()))
    }

    pub(super) fn read(place: &Place) -> Self {
        let time = |word: &str| Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(word.parse().ok()?));
        let mut periods = BTreeMap::new();
        for line in fs::read_to_string(place.in_state(EXTENSION)).unwrap_or_default().lines() {
            if let [id, activity, start, end @ ..] = &line.split(' ').collect::<Vec<_>>()[..]
                && let (Ok(activity), Some(start)) = (activity.parse(), time(start))
            {
                periods
                    .insert((*id).to_owned(), Period { activity, start, end: end.first().and_then(|end| time(end)) });
            }
        }
        Self(periods)
    }

    /// For a file that Palisade did not write. A run that was killed is left out, since it never ends.
    pub(super) fn was_changed_during_one(&self, file: &Path) -> bool {
        let Ok(changed) = file.metadata().map(|found| sys::fs::changed(&found)) else { return false };
        self.0.values().any(|period| period.end.is_some_and(|end| (period.start..=end).contains(&changed)))
    }

    /// What a later run did to the things that `check` may depend on.
    pub(super) fn disturbance(&self, check: &CheckRun, workspace: &Path, leftovers: &Leftovers) -> Option<String> {
        let own = self.0.get(&check.run_id);
        let began = humantime::parse_rfc3339(&check.at).ok()?;
        let ended = own.and_then(|period| period.end).unwrap_or(began);
        let (mut of_checks, mut of_others) = (Vec::new(), Vec::new());
        for (id, period) in &self.0 {
            if *id == check.run_id || period.end.unwrap_or(period.start) <= ended {
                continue;
            }
            let times = period.start.max(ended)..=period.end.unwrap_or_else(SystemTime::now);
            match period.activity {
                Activity::Install => return Some("a later run installed packages".into()),
                Activity::Check => of_checks.push(times),
                Activity::Other => of_others.push(times),
            }
        }
        let search = Search { workspace, leftovers, ignored: &check.ignored };
        if let Some(path) = search.changed(&of_others, Among::All) {
            return Some(format!("a later run changed {}", path.display()));
        }
        // Checks share their build directories.
        let path = search.changed(&of_checks, Among::Dependencies).filter(|_| !installs_its_own(check))?;
        Some(format!("a later check changed {}", path.display()))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Among {
    All,
    Dependencies,
}

struct Search<'a> {
    workspace: &'a Path,
    leftovers: &'a Leftovers,
    ignored: &'a [String],
}

impl Search<'_> {
    /// A path that changed at one of these times, or that is gone.
    fn changed(&self, times: &[RangeInclusive<SystemTime>], among: Among) -> Option<PathBuf> {
        if times.is_empty() {
            return None;
        }
        let is_new = |found: &Metadata| times.iter().any(|range| range.contains(&sys::fs::changed(found)));
        let mut waiting = Vec::new();
        for path in self.ignored.iter().map(Path::new) {
            let found = self.workspace.join(path).symlink_metadata().ok();
            let is_dir = found.as_ref().is_none_or(Metadata::is_dir);
            if self.leftovers.disposable.cover(path, is_dir)
                || (among == Among::Dependencies && !self.leftovers.dependencies.cover(path, is_dir))
            {
                continue;
            }
            let Some(found) = found else { return Some(path.into()) };
            waiting.push((path.to_owned(), found));
        }
        while let Some((path, found)) = waiting.pop() {
            // A new cache changes the directory that holds it.
            let mut has_a_new_cache = false;
            let entries = found.is_dir().then(|| fs::read_dir(self.workspace.join(&path)).ok()).flatten();
            for entry in entries.into_iter().flatten().flatten() {
                let (inner, Ok(found)) = (path.join(entry.file_name()), entry.metadata()) else { continue };
                if self.leftovers.disposable.cover(&inner, found.is_dir()) {
                    has_a_new_cache |= is_new(&found);
                } else {
                    waiting.push((inner, found));
                }
            }
            if is_new(&found) && !has_a_new_cache {
                return Some(path);
            }
        }
        None
    }
}

fn nanoseconds(time: SystemTime) -> u128 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos()
}

/// Such a check does not depend on the packages that were there.
fn installs_its_own(check: &CheckRun) -> bool {
    let mut words = check.outcome.iter().flat_map(|outcome| &outcome.steps).flat_map(|step| step.argv.get(1));
    words.any(|word| matches!(word.as_str(), "ci" | "install" | "sync"))
}
