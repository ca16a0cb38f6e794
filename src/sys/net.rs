//! Sockets whose family and address are only known as numbers and bytes.

use std::mem;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use nix::Result;
use nix::errno::Errno;
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::Pid;

use super::process::{lend_memory, wait};
use super::syscall;

pub(crate) fn socket(family: i32, kind: i32, protocol: i32) -> Result<OwnedFd> {
    // SAFETY: `socket` returns a new descriptor.
    unsafe { super::own(libc::socket(family, kind | libc::SOCK_CLOEXEC, protocol)) }
}

pub(crate) fn bind(socket: impl AsFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel reads `address.len()` bytes.
    unsafe { syscall!(libc::SYS_bind, socket.as_fd().as_raw_fd(), address.as_ptr(), address.len()) }.map(drop)
}

pub(crate) fn connect(socket: impl AsFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel reads `address.len()` bytes.
    unsafe { syscall!(libc::SYS_connect, socket.as_fd().as_raw_fd(), address.as_ptr(), address.len()) }.map(drop)
}

/// Takes any backlog, as the kernel does; nix refuses large ones.
pub(crate) fn listen(socket: impl AsFd, backlog: i32) -> Result<()> {
    // SAFETY: `listen` takes no pointer.
    Errno::result(unsafe { libc::listen(socket.as_fd().as_raw_fd(), backlog) }).map(drop)
}

fn bring_up_loopback(socket: &OwnedFd) -> Result<()> {
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: `SIOCSIFFLAGS` reads one `ifreq`.
    unsafe { syscall!(libc::SYS_ioctl, socket.as_raw_fd(), libc::SIOCSIFFLAGS, &raw const request) }.map(drop)
}

/// Moves this forked process into a new network namespace, after `meanwhile` has run.
///
/// Making one takes as long as all the rest of the set-up, so a helper does it on another CPU. If both fail at
/// once, one may report the other's error.
pub(crate) fn enter_new_network<T>(loopback: bool, meanwhile: impl FnOnce() -> T) -> (T, Result<()>) {
    const NAMESPACE_OF_SOCKET: libc::c_ulong = 0x894c;
    let mut made = Err(Errno::ESRCH);
    let mut make = || {
        let inside = unshare(CloneFlags::CLONE_NEWNET).and_then(|()| socket(libc::AF_INET, libc::SOCK_DGRAM, 0));
        made =
            inside.and_then(|socket| if loopback { bring_up_loopback(&socket).map(|()| socket) } else { Ok(socket) });
    };
    let work_and_wait = |helper: Result<Pid>| (meanwhile(), helper.and_then(|helper| wait(helper.as_raw(), 0)));
    // SAFETY: the helper is our only child and no signal can reap it, so `wait` returns only once it has exited.
    // It changes `made` alone.
    let (done, exited) = unsafe { lend_memory(libc::CLONE_FILES, &mut make, work_and_wait) };
    let entered = exited.and(made).and_then(|socket| {
        // SAFETY: this request returns a new descriptor.
        let namespace = unsafe { super::own(syscall!(libc::SYS_ioctl, socket.as_raw_fd(), NAMESPACE_OF_SOCKET, 0)?) }?;
        setns(namespace, CloneFlags::CLONE_NEWNET)
    });
    (done, entered)
}
