//! Evidence that checks passed on exactly the files that are there now.

mod check;
mod counts;
mod envelope;
mod junit;
mod keys;
mod later_runs;
mod ledger;
mod place;
mod recording;
mod shell;
mod snapshot;
mod statement;
mod summaries;
#[cfg(test)]
mod tests;
mod verdict;

pub(crate) use check::{Changes, CheckRun, Conditions, Definition, Outcome};
pub(crate) use counts::Counts;
pub(crate) use junit::count_junit;
pub(crate) use keys::{KEY_VARIABLE, Key, PublicKey, key_directory};
pub(crate) use later_runs::{Activity, Leftovers, Presence};
pub(crate) use ledger::{Shard, add_output, clear};
pub(crate) use place::Place;
pub(crate) use recording::Recording;
pub(crate) use shell::lost_failure;
#[cfg(fuzzing)]
pub(crate) use statement::sealed;
pub(crate) use statement::{MAX_BUNDLE_BYTES, export, read_bundle};
pub(crate) use summaries::Summaries;
pub(crate) use verdict::{Assessment, Judged, Question, Verdict, assess};
