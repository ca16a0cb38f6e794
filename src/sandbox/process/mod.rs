//! Palisade's side of a run: starts a command inside a sandbox and sees it to its end. The other side is `child`.

pub(crate) mod capture;
mod channel;
mod covers;
pub(crate) mod handle;
mod ports;
pub(crate) mod script;

pub(crate) use capture::capture;
pub(crate) use handle::Sandbox;
pub(crate) use ports::{Entrance, Ports};
pub(crate) use script::{Command, End, Ends, StepOutcome, Unstarted};

pub(crate) use covers::Covers;
