//! `--container`: the command talks to Palisade as it would to Docker, and Palisade to the engine.
//!
//! `endpoints` and `fields` say what may be asked, and are pure. `bodies` adds what Palisade insists on. `server` makes
//! each request anew from those, `owned` and `ports` keep what is the run's, and `janitor` removes it.

mod bodies;
mod client;
mod endpoints;
mod fields;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod janitor;
mod owned;
mod ports;
mod refusal;
mod replies;
mod server;
mod service;

pub(crate) use service::{Service, Terms};
