//! Reads, once, everything that a decision depends on. The result is a [`Facts`].

mod client;
mod command;
pub(crate) mod disposable;
pub(crate) mod enclosing;
mod gather;
mod known_paths;
pub(crate) mod locate;
mod project;
pub(crate) mod pushes;
mod secrets;

pub(crate) use client::{Client, Nesting, Reviewer};
pub(crate) use gather::{Facts, resolve};
pub(crate) use known_paths::KnownPaths;
pub(crate) use locate::{locate, locate_with};
pub(crate) use project::Project;
pub(crate) use secrets::{PATTERN_SOURCE, bare_redactor, fallback_redactor, output_redactor, redactor_for};
