//! Thin system-call wrappers: the only place with `unsafe`.
//!
//! Nothing here allocates or locks unless its comment says so, which makes it usable after [`process::fork`].
#![allow(unsafe_code)]

pub(crate) mod channel;
pub(crate) mod cpu;
#[cfg(test)]
mod fork_guard;
pub(crate) mod fs;
pub(crate) mod ipc;
pub(crate) mod net;
pub(crate) mod notify;
pub(crate) mod process;
pub(crate) mod security;
pub(crate) mod terminal;

use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use nix::Result;
use nix::errno::Errno;

/// Makes a system call and turns its result into a `Result<c_long>`. Needs an `unsafe` block.
macro_rules! syscall {
    ($number:expr $(, $argument:expr)*) => {
        nix::errno::Errno::result(libc::syscall($number $(, $argument as libc::c_long)*))
    };
}
use syscall;

/// # Safety
/// `returned` is the result of a call that creates a descriptor, and nothing else owns it.
unsafe fn own(returned: impl Into<i64>) -> Result<OwnedFd> {
    let fd = Errno::result(returned.into() as RawFd)?;
    // SAFETY: the caller passes a new descriptor, and -1 was handled above.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Lets tokio wait until `fd` can be read. Allocates.
pub(crate) fn watch_readable(fd: OwnedFd) -> std::io::Result<tokio::io::unix::AsyncFd<OwnedFd>> {
    // SAFETY: the result owns the descriptor, which so stays open and the same for as long as it is registered.
    Ok(unsafe { tokio::io::unix::AsyncFd::register_with_interest(fd, tokio::io::Interest::READABLE) }?)
}
