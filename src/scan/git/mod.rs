//! Facts about git, found without running it. Every file that is read here may be hostile.

mod alternates;
mod commands;
mod config;
mod controls;
mod files;
mod head;
mod ignores;
mod index;
mod layout;
mod push;
mod repository;
#[cfg(test)]
mod tests;
mod tracked;
mod user;

use std::ffi::OsString;

use crate::base::git_config as syntax;
pub(crate) use alternates::{ALTERNATES, borrowed_objects, lenders};
pub(crate) use controls::Controls;
pub(crate) use ignores::{IgnoreRules, UsersList, users_list};
pub(crate) use index::{Index, IndexStamp, index_stamp};
pub(crate) use layout::Repository;
pub(crate) use push::{Head, PushSettings, git_dir_at};
pub(crate) use repository::root_above;
pub(crate) use tracked::tracked_files;
pub(crate) use user::UserConfig;

/// Looks up a variable of the environment in which the user runs git.
pub(crate) type Env<'a> = &'a dyn Fn(&str) -> Option<OsString>;

pub(crate) use commands::runs_a_program;

pub(crate) use head::head_commit;
