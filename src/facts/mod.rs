//! Reads all that a decision depends on: the environment, the config, the workspace and the toolchains. It changes
//! nothing, and allows nothing.

mod approval;
mod client;
mod command;
mod directories;
mod disposable;
mod enclosing;
mod engine;
mod gather;
mod host_tmp;
mod known_paths;
mod locate;
mod project;
mod pushes;
mod registries;
mod secrets;
mod state;
mod storage;
mod temporary;
mod vetting;

pub(crate) use approval::Approval;
pub(crate) use client::{Client, Nesting, Reviewer};
pub(crate) use directories::Directories;
pub(crate) use disposable::excuses;
pub(crate) use gather::gather;
pub(crate) use known_paths::KnownPaths;
pub(crate) use locate::{locate, locate_with};
pub(crate) use project::Project;
pub(crate) use secrets::{PATTERN_SOURCE, bare_redactor, fallback_redactor, output_redactor, redactor_for};
pub(crate) use state::Facts;
pub(crate) use storage::Storage;

pub(crate) use pushes::pushed_sources;

pub(crate) use registries::registries_to_trust;

pub(crate) use engine::Engine;
