//! Turns the facts into the real paths and hosts of a boundary.

mod build;
mod copies;
mod grants;
mod guards;
mod home;
mod network;

pub(super) use build::{Built, build};
