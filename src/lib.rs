//! A sandboxed command runner for Linux.

mod audit;
mod ci;
mod cli;
mod config;
mod error;
mod evidence;
mod executor;
mod fence;
#[cfg(fuzzing)]
pub mod fuzzing;
mod policy;
mod process;
mod proxy;
mod redact;
mod sandbox;
mod store;
mod sys;
mod workspace;

pub use cli::cli_main;
pub use executor::{Request, RunResult, run_configured_command, run_configured_command_blocking};
pub use policy::names::{Capability, Network, Protection, SandboxMode, Source, UnknownName};
pub use policy::outcome::{
    Denial, ProtectionReport, ProtectionState, SandboxReport, Status, StepResult,
};
pub use process::OutputStream;
