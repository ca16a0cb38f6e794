//! Reads each request to the hosts of `--fetch` and `--credential`, inside TLS too.
//!
//! `terms` says which hosts those are. `tunnel` gets from a connection to its requests, and `session` takes each
//! through `rules`, `login` and the audit log to the server, and its reply through `echo`.

mod authority;
mod client;
mod echo;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod git;
mod login;
mod range;
mod refusal;
mod roots;
mod rules;
mod session;
mod terms;
#[cfg(test)]
mod tests;
mod tls;
mod tunnel;
mod wire;

pub(crate) use login::authenticates;
pub(super) use session::Session;
pub(crate) use terms::Inspector;

pub(crate) use client::post_json;
