//! The one decision that `run`, `check` and every other caller share, and the only maker of a [`Permit`].

mod approval;
mod boundary;
pub(crate) mod checks;
mod credentials;
mod environment;
pub(crate) mod outward;
mod permit;
pub(crate) mod policies;
mod required;
mod stand_ins;
mod withheld;
mod write;

pub(crate) use approval::Approval;
pub(crate) use boundary::protect;
pub(crate) use environment::Variables;
pub(crate) use permit::{Permit, Verdict, decide};
pub(crate) use withheld::HiddenFromGit;
pub(crate) use write::{WriteVerdict, decide_write};
