//! Errors, paths, files and text.

pub(crate) mod dns;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod fix;
pub(crate) mod git_config;
pub(crate) mod glob;
pub(crate) mod lookup;
pub(crate) mod paths;
pub(crate) mod patterns;
pub(crate) mod programs;
pub(crate) mod shortcut;
pub(crate) mod store;
pub(crate) mod stream;
pub(crate) mod text;
pub(crate) mod variables;
