//! Pseudo-terminals and terminal modes.

use std::{
    mem,
    os::fd::{AsFd, AsRawFd, OwnedFd},
};

use nix::{
    Result,
    fcntl::{OFlag, open},
    sys::stat::Mode,
};

use super::raw::syscall;

/// Opens a new pty, makes it this session's terminal, and returns its master and its slave.
pub(crate) fn open_controlling_pty() -> Result<(OwnedFd, OwnedFd)> {
    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let master = open(c"/dev/ptmx", flags, Mode::empty())?;
    let unlocked: libc::c_int = 0;
    // SAFETY: `TIOCSPTLCK` reads one `int`; `TIOCGPTPEER` returns a new descriptor; `TIOCSCTTY` takes a value.
    unsafe {
        syscall!(libc::SYS_ioctl, master.as_raw_fd(), libc::TIOCSPTLCK, &raw const unlocked)?;
        let slave = super::raw::own(syscall!(libc::SYS_ioctl, master.as_raw_fd(), libc::TIOCGPTPEER, flags.bits())?)?;
        syscall!(libc::SYS_ioctl, slave.as_raw_fd(), libc::TIOCSCTTY, 0)?;
        Ok((master, slave))
    }
}

pub(crate) fn copy_window_size(from: impl AsFd, to: impl AsFd) -> Result<()> {
    // SAFETY: all zeros is a valid `winsize`, which the first call writes and the second reads.
    unsafe {
        let mut size: libc::winsize = mem::zeroed();
        syscall!(libc::SYS_ioctl, from.as_fd().as_raw_fd(), libc::TIOCGWINSZ, &raw mut size)?;
        syscall!(libc::SYS_ioctl, to.as_fd().as_raw_fd(), libc::TIOCSWINSZ, &raw const size).map(drop)
    }
}

/// Standard input without `std::io::stdin()`, which allocates.
// SAFETY: descriptor 0 stays open for the life of the process.
pub(crate) const STDIN: std::os::fd::BorrowedFd<'static> = unsafe { std::os::fd::BorrowedFd::borrow_raw(0) };
