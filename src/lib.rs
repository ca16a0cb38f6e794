//! A sandboxed command runner for Linux.

mod audit;
mod ci;
mod config;
mod error;
mod evidence;
mod fence;
#[cfg(fuzzing)]
pub mod fuzzing;
mod policy;
mod proxy;
mod redact;
mod store;
mod workspace;
