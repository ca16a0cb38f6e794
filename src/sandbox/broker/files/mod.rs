//! Does for the command what it may do to files, but no Landlock rule allows: in the [guarded ancestors](crate::sandbox::plan::ancestors),
//! and in `/tmp` and `/dev/shm`.
//!
//! A call is performed on descriptors whose real path has been judged. Any other call is left to the kernel, so
//! that a path which the command rewrites meanwhile meets Landlock.

mod above;
mod absent;
mod copies;
mod exchange;
mod exec;
mod fast_path;
mod fifo;
mod handle;
mod locate;
mod modes;
mod names;
mod open;
mod places;
mod preallocated;
mod programs;
mod remote;
mod setting;
mod shared_temp;
mod sockets;

pub(super) use handle::Files;
pub(super) use places::Places;
pub(super) use setting::Setting;
