//! Palisade's side of a run: starts a command inside a sandbox and sees it to its end. The other side is `child`.

mod capture;
mod channel;
mod declarations;
mod flow;
mod handle;
mod input;
mod output;
mod pace;
mod ports;
mod script;
mod stop;
mod streams;
mod supervise;
mod terminal;
#[cfg(test)]
mod tests;
mod wiring;

pub(crate) use capture::capture;
pub(crate) use declarations::Declarations;
pub(crate) use flow::{enlarge_pipe, flow};
pub(crate) use handle::Sandbox;
pub(crate) use input::{Input, InputReader};
pub(crate) use ports::{Entrance, Ports};
pub(crate) use script::{Command, End, StepOutcome, Unstarted};
pub(crate) use supervise::{Control, Interruption, Outcome, supervise};
pub use wiring::OutputStream;
pub(crate) use wiring::{PipeStatus, Wiring};
