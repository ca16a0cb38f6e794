//! The audit log: hash-chained JSON Lines, one for each phase of each run.

mod chain;
mod context;
pub(crate) mod evidence;
mod lines;
mod lock;
mod log;
mod runs;
#[cfg(test)]
mod tests;
mod trail;
pub(crate) mod verify;

pub(crate) use chain::is_hash;
pub(crate) use context::Context;
pub(crate) use lines::is_rotated_from;
pub(crate) use log::Log;
pub(crate) use runs::{INTERRUPTED, RUNNING, Run, history};
pub(crate) use trail::{Details, Trail, new_id, now};
pub(crate) use verify::verify;

use crate::policy::names::vocabulary;

/// The default log's name in the state directory.
pub(crate) const FILE_NAME: &str = "audit.jsonl";

/// The `v` of the records that this build writes.
const VERSION: u64 = 1;

/// The `phase` of a record that tells of one HTTP request, and not of how far its run has come.
const REQUEST_PHASE: &str = "http";

vocabulary! {
    /// How far a run has come.
    pub(crate) enum Phase as "phase" {
        Requested = "requested",
        Denied = "denied",
        Granted = "granted",
        Started = "started",
        Completed = "completed",
        TimedOut = "timed-out",
        Cancelled = "cancelled",
        /// `palisade hook` left the decision to its caller.
        Deferred = "deferred",
        /// A person agreed to something, or took that back. Nothing ran.
        Consented = "consented",
    }
}

impl Phase {
    fn is_final(self) -> bool {
        !matches!(self, Self::Requested | Self::Granted | Self::Started)
    }
}
