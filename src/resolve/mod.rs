//! Reads, once, everything that a decision depends on. The result is a [`Context`].

mod client;
mod command;
mod context;
mod place;
mod secrets;

pub(crate) use client::{Client, Nesting, Reviewer};
pub(crate) use context::{Context, resolve};
pub(crate) use place::Place;
pub(crate) use secrets::{PATTERN_SOURCE, bare_redactor, fallback_redactor, output_redactor, redactor_for};
