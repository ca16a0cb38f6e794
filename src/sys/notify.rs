//! The supervisor's side of seccomp user notification.

use std::{
    mem,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use nix::{Result, errno::Errno};

use super::raw::syscall;

/// A system call that waits for an answer.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Notification {
    pub id: u64,
    pub thread: i32,
    pub number: i64,
    pub arguments: [u64; 6],
}

pub(crate) struct Listener(OwnedFd);

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Listener {
    pub(crate) fn new(fd: OwnedFd) -> Self {
        const SYNCHRONOUS_WAKE_UP: u64 = 1;
        // From Linux 6.6, this keeps caller and supervisor on one CPU; older kernels are only slower.
        // SAFETY: this request takes its flags by value.
        let _ = unsafe {
            syscall!(libc::SYS_ioctl, fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNCHRONOUS_WAKE_UP)
        };
        Self(fd)
    }

    /// # Safety
    /// `T` is the type that `request` reads or writes.
    unsafe fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<libc::c_long> {
        // SAFETY: the caller matches the request with its type.
        unsafe { syscall!(libc::SYS_ioctl, self.0.as_raw_fd(), request, argument as *mut T) }
    }

    pub(crate) fn receive(&self) -> Result<Notification> {
        // SAFETY: the request fills a `seccomp_notif`, which it wants zeroed.
        let raw = unsafe {
            let mut raw: libc::seccomp_notif = mem::zeroed();
            self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut raw)?;
            raw
        };
        Ok(Notification { id: raw.id, thread: raw.pid as i32, number: raw.data.nr.into(), arguments: raw.data.args })
    }

    /// Fails unless the caller still waits, which proves that its thread id was not reused.
    pub(crate) fn confirm(&self, mut id: u64) -> Result<()> {
        // SAFETY: the request reads a `u64`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.map(drop)
    }

    /// Ends the call with this result.
    pub(crate) fn answer(&self, id: u64, result: Result<i64>) {
        let error = result.err().map_or(0, |errno| -(errno as i32));
        self.send(libc::seccomp_notif_resp { id, val: result.unwrap_or(0), error, flags: 0 });
    }

    /// Lets the kernel run the call. Its arguments in memory may have changed since they were read.
    pub(crate) fn resume(&self, id: u64) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.send(libc::seccomp_notif_resp { id, val: 0, error: 0, flags });
    }

    fn send(&self, mut response: libc::seccomp_notif_resp) {
        // It fails only when the caller has gone.
        // SAFETY: the request reads a `seccomp_notif_resp`.
        let _ = unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// Gives the caller a copy of `fd` and returns its number there.
    pub(crate) fn inject(&self, id: u64, fd: impl AsFd, close_on_exec: bool) -> Result<i64> {
        self.inject_as(id, fd, None, close_on_exec)
    }

    /// The same, but if there is a `number`, the copy replaces whatever the caller has under it.
    pub(crate) fn inject_as(&self, id: u64, fd: impl AsFd, number: Option<i32>, close_on_exec: bool) -> Result<i64> {
        let flags = if number.is_some() { libc::SECCOMP_ADDFD_FLAG_SETFD as u32 } else { 0 };
        let (srcfd, newfd_flags) =
            (fd.as_fd().as_raw_fd() as u32, if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 });
        let mut request =
            libc::seccomp_notif_addfd { id, flags, srcfd, newfd: number.unwrap_or(0) as u32, newfd_flags };
        loop {
            // SAFETY: the request reads a `seccomp_notif_addfd`.
            match unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) } {
                Err(Errno::EINTR) => {}
                result => return result,
            }
        }
    }
}
