//! What the workspace holds that must be hidden or protected.
//!
//! An earlier run may have written any of it. So a finding only ever narrows a boundary, and what cannot be
//! looked at is a gap or an error. The one exception, that git tracks a secret file, is kept honest by `holds`.

mod armed;
mod cache;
mod candidates;
pub(crate) mod git;
mod holds;
mod indexes;
mod links;
mod listed;
mod made;
mod post_run;
mod predict;
mod result;
mod search;
mod secret_files;
pub(crate) mod snapshot;
mod startup;
mod system;
mod walk;

pub(crate) use holds::Hold;
pub(crate) use post_run::{Ended, PostRun};
pub(crate) use result::{Scan, Surroundings};
pub(crate) use secret_files::{Content, Owner, SecretFile, SecretFiles};

pub(crate) use armed::{Armed, Danger};
pub(crate) use links::other_names;
pub(crate) use listed::is_installed;
