//! The one decision that `run`, `check` and every other caller share, and the only maker of a [`Permit`].
//!
//! It is pure: all that it knows is in the facts that it is given. It reads no file and no variable, and makes nothing.

mod boundary;
pub(crate) mod checks;
mod credentials;
mod environment;
mod file_guards;
pub(crate) mod outward;
mod permit;
pub(crate) mod policies;
mod required;
mod stand_ins;
mod write;

pub(crate) use environment::Sandboxed;
pub(crate) use file_guards::Guards;
pub(crate) use permit::{Permit, Verdict, decide};
pub(crate) use write::{WriteVerdict, decide_write};
