//! Turns all that was seen into a short list, whose flags work when they are pasted together.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::{
    advice::{self, Advice, Concern},
    relevance::{self, Relevance, is_hidden_in_project},
    units::{MOST_SIBLINGS, Unit, Units},
};
use crate::{
    base::fix::Allow,
    facts::KnownPaths,
    policy::outcome::{Denial, Status},
    sandbox::{Access, Attempt, Boundary, DenialEvent, Target},
};

/// `--sandbox observe` promises a whole list, so it has no such limit.
const MOST_DENIALS: usize = 40;

#[derive(Default)]
pub(crate) struct Listing {
    pub denials: Vec<Denial>,
    /// How many more there were.
    pub omitted: usize,
    /// One of the project's hidden files was looked at, whether or not that is listed.
    pub saw_hidden_file: bool,
}

struct Entry {
    denial: Denial,
    concern: Concern,
    /// The path that would have to be granted for it.
    unit: Option<Unit>,
}

impl Listing {
    pub(crate) fn new(
        events: &[DenialEvent],
        mut denials: Vec<Denial>,
        boundary: &Boundary,
        known: &KnownPaths,
        status: Status,
    ) -> Self {
        let (mut clear, mut faint) = (Vec::new(), Vec::new());
        for event in events {
            match relevance::of(event, boundary, known) {
                Relevance::Harmless => {}
                Relevance::Faint => faint.push(event),
                Relevance::Clear => clear.push(event),
            }
        }
        if status != Status::Passed && clear.is_empty() && denials.is_empty() {
            clear = faint;
        }
        // Programs look up short names, such as `wpad` or `metadata`, and do without.
        if status == Status::Passed && !boundary.network.proxy {
            denials.retain(|denial| denial.target.contains('.'));
        }
        advice::drop_needless_fetches(&mut denials);
        if boundary.options.mode.confines() {
            for denial in &mut denials {
                advice::add_download_host(denial, known);
            }
        }
        let of_hosts = denials.into_iter().map(|denial| Entry { denial, concern: Concern::Ordinary, unit: None });
        let mut entries = Vec::from_iter(of_hosts);
        entries.extend(grouped(describe(&without_ways(clear, boundary), boundary, known)));
        let mut listed = BTreeSet::new();
        entries.retain(|Entry { denial, .. }| listed.insert((denial.operation.clone(), denial.target.clone())));
        // The warning signs must survive the cut.
        entries.sort_by_key(|entry| entry.concern != Concern::Credential);
        let mut denials: Vec<_> = entries.into_iter().map(|entry| entry.denial).collect();
        let omitted = if boundary.options.mode.confines() { denials.len().saturating_sub(MOST_DENIALS) } else { 0 };
        denials.truncate(denials.len() - omitted);
        let saw_hidden_file = events.iter().filter_map(file_of).any(|(path, _)| is_hidden_in_project(path, boundary));
        Self { denials, omitted, saw_hidden_file }
    }
}

fn file_of(event: &DenialEvent) -> Option<(&Path, Attempt)> {
    let Target::File(path, attempt) = &event.target else { return None };
    Some((path, *attempt))
}

/// Drops each look at a file that was also used, and each directory that is only the way to one.
fn without_ways<'a>(mut events: Vec<&'a DenialEvent>, boundary: &Boundary) -> Vec<&'a DenialEvent> {
    let mut ways = BTreeSet::new();
    for (path, attempt) in events.iter().filter_map(|event| file_of(event)) {
        ways.extend(path.ancestors().skip(usize::from(attempt == Attempt::Look)));
    }
    events.retain(|event| match file_of(event) {
        Some((path, Attempt::Look)) => !ways.contains(path) || boundary.files.hiding(path).is_some(),
        Some((path, Attempt::MakeDirectory)) if boundary.files.xdg_directories.iter().any(|common| common == path) => {
            !ways.iter().any(|way| *way != path && way.starts_with(path))
        }
        _ => true,
    });
    events
}

fn describe(events: &[&DenialEvent], boundary: &Boundary, known: &KnownPaths) -> Vec<Entry> {
    let files: Vec<_> = events.iter().filter_map(|event| file_of(event)).collect();
    let mut units = Units::new(&files, boundary, known);
    let mut entries = Vec::new();
    for event in events {
        let (target, mut advice) = advice::on(&event.target, boundary, known);
        let mut unit = None;
        if let (None, Some((path, attempt))) = (&advice, file_of(event)) {
            match units.choose(path, attempt, event.operation) {
                Ok(chosen) => unit = Some(chosen),
                Err(reason) => advice = Some(Advice::note(reason)),
            }
        }
        let Advice { allow, note, concern } = advice.unwrap_or_default();
        let program = Some(event.program.clone()).filter(|name| !name.is_empty());
        entries.push(Entry {
            denial: Denial { program, ..Denial::new(event.operation, target, allow, note) },
            concern,
            unit,
        });
    }
    merge_units(&mut entries);
    let mut cautions = BTreeMap::new();
    for Entry { denial, unit, .. } in &mut entries {
        let Some(unit) = unit else { continue };
        denial.suggest(vec![if unit.access == Access::Write {
            Allow::write(&unit.path)
        } else {
            Allow::read(&unit.path)
        }]);
        denial.note = cautions.entry(unit.clone()).or_insert_with(|| units.caution(unit)).clone();
    }
    entries
}

/// Gives each entry the outermost unit that covers it. The inner ones may be the command's own, and gone by now.
fn merge_units(entries: &mut [Entry]) {
    let mut widest: BTreeMap<PathBuf, Unit> = BTreeMap::new();
    for unit in entries.iter().filter_map(|entry| entry.unit.as_ref()) {
        if widest.get(&unit.path).is_none_or(|other| other < unit) {
            widest.insert(unit.path.clone(), unit.clone());
        }
    }
    for unit in entries.iter_mut().filter_map(|entry| entry.unit.as_mut()) {
        let around = unit.path.ancestors().filter_map(|above| widest.get(above));
        if let Some(outermost) = around.filter(|other| other.access >= unit.access).last() {
            *unit = outermost.clone();
        }
    }
}

/// Many files that one flag allows are shown as the directory that holds them all.
fn grouped(mut entries: Vec<Entry>) -> Vec<Entry> {
    let mut groups: BTreeMap<(String, String), BTreeSet<PathBuf>> = BTreeMap::new();
    let key_of = |denial: &Denial| {
        let flag = denial.suggestion.clone().filter(|_| denial.target.starts_with('/'))?;
        Some((denial.operation.clone(), flag))
    };
    for Entry { denial, .. } in &entries {
        if let Some(key) = key_of(denial) {
            groups.entry(key).or_default().insert(denial.target.clone().into());
        }
    }
    for Entry { denial, .. } in &mut entries {
        if let Some(files) = key_of(denial).map(|key| &groups[&key]).filter(|files| files.len() > MOST_SIBLINGS)
            && let (Some(first), Some(last)) = (files.first(), files.last())
            && let Some(directory) = first.ancestors().find(|above| last.starts_with(above))
        {
            denial.target = directory.display().to_string();
        }
    }
    entries
}
