//! Profiles, grants and findings become the real paths of a boundary. Nothing here changes a file.

mod build;
mod copies;
mod downloads;
mod grants;
mod guards;
mod home;
mod programs;
mod unpacked;

pub(crate) use build::build;
pub(crate) use copies::Copied;
pub(crate) use guards::protect;
