//! Profiles, grants and findings become the real paths of a boundary. Nothing here changes a file.

mod build;
pub(crate) mod commons;
mod copies;
mod downloads;
mod grants;
mod guards;
mod home;
mod landmarks;
mod programs;
mod toolkit;
mod unpacked;

pub(crate) use build::build;
pub(crate) use copies::Covering;
pub(crate) use guards::protect;
pub(crate) use landmarks::Landmarks;
pub(crate) use toolkit::Toolkit;
