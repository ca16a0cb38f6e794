//! Advice to an agent's harness about a command that it is about to run, unconfined, in a shell.

mod advice;
mod event;
mod judge;
mod wrap;

pub(crate) use advice::{Advice, advise, advise_wrapping, flag, log_refusal};
pub(crate) use event::{EVENT, Event, Harness, Reading};
pub(crate) use wrap::{Wrapped, wrapped};
