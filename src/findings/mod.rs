//! What the workspace holds that must be hidden or protected.
//!
//! An earlier run may have written any of it. So a finding only ever narrows a boundary, and what cannot be
//! looked at is a gap or an error. The one exception, that git tracks a secret file, is kept honest by `holds`.

mod aftermath;
mod candidates;
mod enclosing;
mod foresight;
mod gather;
mod holds;
mod indexes;
mod listed;
mod made;
mod memory;
mod search;
mod secret_files;
mod survey;

pub(crate) use aftermath::{Aftermath, Ended};
pub(crate) use gather::{Findings, Surroundings, vouched_names};
pub(crate) use holds::Hold;
pub(crate) use secret_files::{Content, Owner, SecretFile, SecretFiles};
