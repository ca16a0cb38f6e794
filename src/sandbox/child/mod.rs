//! All the code that runs between the fork and the exec.
//!
//! Palisade forks the [`monitor`], which outlives everything else of the run. That starts the [`launcher`], which
//! is confined and then starts the steps that Palisade sends it. [`confine`] has the order of the confinement.
//!
//! The way into each file takes a `Forked`, which only `fork` hands out. Whoever holds one must neither allocate
//! nor lock, so everything that it needs is in the plan. Only [`protocol`] and [`Modes`] serve Palisade's side too.

mod confine;
mod covers;
mod launcher;
mod monitor;
mod mounts;
mod ports;
pub(crate) mod protocol;
mod terminal;

pub(crate) use monitor::{Arguments, live};
pub(crate) use terminal::Modes;
