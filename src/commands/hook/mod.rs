//! Confines what a coding agent does: its shell text runs in the sandbox, and its file tools keep to the boundary.

mod advice;
mod event;
mod file_tools;
mod installed;
mod judge;
mod patcher;
mod stop;
mod wrap;

pub(crate) use advice::{Advice, advise_on_files, advise_on_shell_text, flag, log_refusal};
pub(crate) use event::{Call, EVENT, Event, Reading, Stop};
pub(crate) use installed::{installed_hooks, settings_entry};
pub(crate) use patcher::lend_patcher;
pub(crate) use wrap::{Wrapped, session_directory, wrapped};

pub(crate) use stop::{Ending, judge_ending};
