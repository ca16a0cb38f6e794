//! Facts about paths, git and programs.

pub(crate) mod paths;
