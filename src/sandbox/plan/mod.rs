//! The mounts, rules and filter that make a boundary true on one kernel.
//!
//! Each mechanism records what it holds, and where it falls short, in the function that builds it.

pub(crate) mod ancestors;
pub(crate) mod broker_features;
pub(crate) mod build;
mod claims;
pub(crate) mod copies;
mod failure;
mod file_rules;
mod filter;
pub(crate) mod kernel;
pub(crate) mod landlock;
mod limits;
pub(crate) mod mounts;
mod namespaces;
pub(crate) mod preallocated;
pub(crate) mod privileges;
mod scratch;
pub(crate) mod syscalls;

pub(crate) use build::{Confinement, Plan};
pub(crate) use failure::{Failure, Fault, Stage, is_shortage};
pub(crate) use kernel::Kernel;
pub(crate) use landlock::Ruleset;
pub(crate) use limits::{Limits, raise_descriptor_limit};
pub(crate) use namespaces::Namespaces;
pub(crate) use preallocated::Preallocated;
pub(crate) use privileges::comes_with_multi_user;
pub(crate) use scratch::{Scratch, remove_leftovers, temp_path};
