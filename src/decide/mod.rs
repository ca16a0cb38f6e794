//! The one decision that `run`, `check` and every other caller share, and the only maker of a [`Permit`].

mod approval;
pub(crate) mod ceilings;
pub(crate) mod checks;
mod credentials;
mod directories;
mod disposable;
mod environment;
mod floor;
pub(crate) mod outward;
mod permit;
pub(crate) mod pushes;
mod stand_ins;
mod warm;
mod withheld;
mod write;

pub(crate) use approval::Approval;
pub(crate) use environment::Variables;
pub(crate) use permit::{Permit, Verdict, decide};
pub(crate) use withheld::HiddenFromGit;
pub(crate) use write::{WriteVerdict, decide_write};
