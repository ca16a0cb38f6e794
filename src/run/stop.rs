//! Why a run does not go on to its next phase.

use nix::sys::signal::Signal;

use crate::{base::error::Error, policy::Refusal};

pub(super) enum Stop {
    Refused(Refusal),
    Cancelled(Signal),
    Failed(Error),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Stops if a `signal` has cancelled the run.
pub(super) fn unless_cancelled(signal: Option<Signal>) -> Result<(), Stop> {
    match signal {
        Some(signal) => Err(Stop::Cancelled(signal)),
        None => Ok(()),
    }
}
