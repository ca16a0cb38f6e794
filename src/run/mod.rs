//! The phases of a run, and the one way to build a sandbox.

mod check;
mod description;
mod differences;
pub(crate) mod directories;
mod git;
mod git_ignores;
mod git_stash;
mod inspection;
mod launch;
mod network;
mod origins;
mod outcome;
mod phases;
mod pipes;
mod planted;
mod post_run;
mod record;
mod result;
mod runtime;
mod stand_ins;
pub(crate) mod streams;
mod tracked;
mod watch;
mod written;

pub(crate) use check::{check, probe_host};
pub(crate) use description::Description;
pub(crate) use git::{Deadline, confined_git, interruptibly};
pub(crate) use phases::carry_out;
pub(crate) use pipes::BROKEN_PIPE;
pub(crate) use record::{Event, Listener, Record, TrailOpener};
pub use result::RunResult;
pub(crate) use result::{Expectation, FAULT, REFUSED};
pub(crate) use runtime::{Controls, block_on};
pub(crate) use streams::{Control, InputReader, enlarge_pipe};
