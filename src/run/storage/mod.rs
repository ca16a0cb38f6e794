//! Looks after what outlasts a run: the workspace's `/tmp`, its cache and its private home.

mod clean;
mod lease;
mod session;
mod stash;

pub(crate) use clean::{Item, Sweep, clean};
pub(super) use session::Session;
