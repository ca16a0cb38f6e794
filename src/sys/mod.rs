//! Thin system-call wrappers: the only place with `unsafe`.
//!
//! Nothing here allocates or locks unless its comment says so, which makes it usable after [`fork::fork`].
#![allow(unsafe_code)]

pub(crate) mod channel;
pub(crate) mod cpu;
pub(crate) mod credentials;
pub(crate) mod fork;
#[cfg(test)]
mod fork_guard;
pub(crate) mod fs;
pub(crate) mod ipc;
pub(crate) mod names;
pub(crate) mod net;
pub(crate) mod notify;
pub(crate) mod process;
mod raw;
pub(crate) mod remove;
pub(crate) mod security;
pub(crate) mod start;
pub(crate) mod terminal;

use std::os::fd::OwnedFd;

/// Lets tokio wait until `fd` can be read. Allocates.
pub(crate) fn watch_readable(fd: OwnedFd) -> std::io::Result<tokio::io::unix::AsyncFd<OwnedFd>> {
    // SAFETY: the result owns the descriptor, which so stays open and the same for as long as it is registered.
    Ok(unsafe { tokio::io::unix::AsyncFd::register_with_interest(fd, tokio::io::Interest::READABLE) }?)
}
