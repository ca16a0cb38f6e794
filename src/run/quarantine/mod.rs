//! Undoes what a command has planted for other tools to run. Nothing is deleted: `palisade restore` brings it back.

mod baseline;
mod journal;
mod store;
mod sweep;

pub(crate) use store::restore;
pub(super) use sweep::{Quarantine, Swept, finish_killed_runs};
