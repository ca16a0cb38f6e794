//! Does for the command what it may do to files, but no Landlock rule allows: in the [spine](crate::sandbox::spine),
//! and in `/tmp` and `/dev/shm`.
//!
//! A call is performed on descriptors whose real path has been judged. Any other call is left to the kernel, so
//! that a path which the command rewrites meanwhile meets Landlock.

mod above;
mod absent;
mod commons;
mod copies;
mod fifo;
mod glance;
mod handle;
mod locate;
mod names;
mod open;
mod places;
mod programs;
mod remote;
mod sockets;
mod stock;

pub(super) use handle::Files;
pub(super) use places::Places;
