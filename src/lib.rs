//! A sandboxed command runner for Linux.
//!
//! A [`Request`] becomes an argv with no shell, is checked against the policy, runs inside Landlock and
//! seccomp, and comes back as a [`RunResult`] with its secrets masked. Each phase goes to an audit log.
//!
//! ```edition2021
//! # let state = tempfile::tempdir()?;
//! # for name in ["XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"] { std::env::set_var(name, state.path()) }
//! use std::time::Duration;
//! use palisade::{Request, Status, run_configured_command_blocking};
//!
//! let request = Request::line("sort | head -n 1").stdin("b\na\n").timeout(Duration::from_secs(60));
//! let result = run_configured_command_blocking(request);
//! assert_eq!((result.status, result.stdout.as_str()), (Status::Passed, "a\n"));
//!
//! let refused = run_configured_command_blocking(Request::line("echo $HOME"));
//! assert_eq!((refused.status, refused.rule.as_deref()), (Status::Blocked, Some("syntax")));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! [`run_configured_command`] is the async form, and [`authorize_capability`] decides without running
//! anything. No `palisade` binary is needed. Any number of threads may run commands at once, and nothing in
//! the calling process is changed: no signal handler, signal mask, directory or variable.

#![warn(unreachable_pub)]
#![cfg_attr(not(feature = "tls"), allow(dead_code))]

mod api;
mod audit;
mod base;
mod cli;
mod commands;
mod compat;
mod config;
mod containers;
mod decide;
mod explain;
mod facts;
#[cfg(fuzzing)]
pub mod fuzzing;
mod policy;
mod proxy;
mod redact;
mod run;
mod sandbox;
mod scan;
mod sys;
mod toolchain;

pub use api::{
    CapabilityRequest, Decision, WriteRequest, WriteResult, WriteStatus, authorize_capability, run_configured_command,
    run_configured_command_blocking, write_file,
};
pub use base::stream::OutputStream;
pub use cli::cli_main;
pub use config::request::Request;
pub use policy::{
    names::{Capability, DifferenceKind, Network, Protection, RedactMode, SandboxMode, Source, UnknownName},
    outcome::{
        Denial, Difference, ProtectionReport, ProtectionState, SandboxReport, StandIns, Status, StepResult, Withheld,
    },
    result::RunResult,
};
