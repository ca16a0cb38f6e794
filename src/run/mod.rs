//! Carries out a decision. [`run`] shows a whole run; the other files are its steps.

mod admit;
mod changes;
mod check;
mod context;
mod credentials;
mod definition;
mod description;
mod differences;
mod directories;
mod disclosure;
mod evidence;
mod git;
mod git_ignores;
mod git_settings;
mod git_stash;
mod inspection;
mod launch;
mod live;
mod network;
mod offers;
mod origins;
mod outcome;
mod outward;
mod phases;
mod pipes;
mod post_run;
mod quarantine;
mod record;
mod result;
mod runtime;
mod saves;
mod script;
mod stand_ins;
mod stop;
mod storage;
pub(crate) mod streams;
mod written;

pub(crate) use check::{check, probe_host};
pub(crate) use description::Description;
pub(crate) use evidence::{EvidenceOptions, visible_files};
pub(crate) use git::{Deadline, confined_git, interruptibly};
pub(crate) use phases::run;
pub(crate) use record::{Event, Listener, TrailOpener};
pub(crate) use result::{FAULT, REFUSED};
pub(crate) use runtime::{Controls, block_on};
pub(crate) use storage::{Item, Sweep, clean};
pub(crate) use streams::{Control, enlarge_pipe};

pub(crate) use quarantine::restore;

pub(crate) use definition::digest_of;

pub(crate) use context::context;
