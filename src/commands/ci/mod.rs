//! Reports for CI systems: GitHub's summary, outputs and annotations, JUnit XML, a closing table.

mod assignments;
mod commands;
mod github;
mod inert;
mod junit;
mod losses;
mod stand_ins;
mod summary;
pub(crate) mod text;

pub(crate) use commands::Commands;
pub(crate) use github::{GitHub, annotations, is_github};
pub(crate) use inert::{inert, inert_json};
pub(crate) use junit::junit;

use crate::policy::{outcome::Status, result::RunResult};

/// One command of a job.
pub(crate) struct Entry {
    /// Redacted.
    pub name: String,
    /// `None` if an earlier command stopped the job.
    pub result: Option<RunResult>,
}

impl Entry {
    fn cells(&self) -> [String; 3] {
        let result = self.result.as_ref();
        [
            result.map_or("not run", |result| result.status.as_str()).into(),
            text::or_dash(result.map(RunResult::process_exit_code)),
            text::or_dash(result.map(|result| text::duration(result.duration_ms))),
        ]
    }
}

/// A command's program and subcommands. Its other words may hold a secret that only the runner knows, and the runner
/// masks none that is escaped, cut or in a report.
pub(crate) fn short_name(command: &str) -> String {
    let is_a_verb = |word: &&str| word.len() <= 12 && word.bytes().all(|byte| byte.is_ascii_lowercase());
    let mut words = command.split_whitespace();
    let program = words.next().map(|first| first.split_once('=').map_or(first, |(name, _)| name));
    program
        .into_iter()
        .chain(words.take(1).filter(|word| is_a_verb(word) && !command.contains('=')))
        .collect::<Vec<_>>()
        .join(" ")
}

fn results(entries: &[Entry]) -> impl DoubleEndedIterator<Item = &RunResult> {
    entries.iter().filter_map(|entry| entry.result.as_ref())
}

/// Why a command was refused or could not start.
fn complaint(result: &RunResult) -> Option<&str> {
    result.blocked_reason.as_deref().or(result.error.as_deref())
}

/// The result that speaks for the job: a cancelled one, else the first failure, else the last.
pub(crate) fn deciding(entries: &[Entry]) -> Option<&RunResult> {
    results(entries)
        .find(|result| result.status == Status::Cancelled)
        .or_else(|| results(entries).find(|result| result.process_exit_code() != 0))
        .or_else(|| results(entries).next_back())
}

pub(crate) fn closing_table(entries: &[Entry]) -> String {
    let mut rows = vec![["COMMAND", "STATUS", "EXIT", "TIME"].map(String::from)];
    rows.extend(entries.iter().map(|entry| {
        let [status, exit, time] = entry.cells();
        [text::line(&entry.name, 60), status, exit, time]
    }));
    text::table(&rows)
}
