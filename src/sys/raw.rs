//! What every wrapper is built from.

use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use nix::{Result, errno::Errno};

/// Makes a system call and turns its result into a `Result<c_long>`. Needs an `unsafe` block.
macro_rules! syscall {
    ($number:expr $(, $argument:expr)*) => {
        nix::errno::Errno::result(libc::syscall($number $(, $argument as libc::c_long)*))
    };
}
pub(super) use syscall;

/// # Safety
/// `returned` is the result of a call that creates a descriptor, and nothing else owns it.
pub(super) unsafe fn own(returned: impl Into<i64>) -> Result<OwnedFd> {
    let fd = Errno::result(returned.into() as RawFd)?;
    // SAFETY: the caller passes a new descriptor, and -1 was handled above.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}
