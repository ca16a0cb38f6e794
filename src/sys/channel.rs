//! Fixed-size messages with descriptors, over a socket pair.

use std::{
    mem,
    os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd},
};

use nix::{Result, errno::Errno};

pub(crate) const MAX_FDS: usize = 4;
pub(crate) type Words = [i32; 4];
pub(crate) type Fds = [Option<OwnedFd>; MAX_FDS];

/// One `SCM_RIGHTS` control message, laid out as the kernel expects it.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    fds: [RawFd; MAX_FDS],
}

/// Runs `call` on a message header that points to `words`, and to room for `fd_count` of `rights`.
fn transfer(
    words: &mut Words,
    rights: &mut Rights,
    fd_count: usize,
    call: impl Fn(&mut libc::msghdr) -> isize,
) -> Result<isize> {
    let mut data = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of::<Words>() };
    // SAFETY: all zeros is a valid, empty `msghdr`.
    let mut message: libc::msghdr = unsafe { mem::zeroed() };
    message.msg_iov = &mut data;
    message.msg_iovlen = 1;
    if fd_count > 0 {
        message.msg_control = (rights as *mut Rights).cast();
        message.msg_controllen = rights_length(fd_count) as _;
    }
    loop {
        match Errno::result(call(&mut message)) {
            Err(Errno::EINTR) => {}
            result => return result,
        }
    }
}

fn rights_length(fd_count: usize) -> usize {
    size_of::<libc::cmsghdr>() + fd_count * size_of::<RawFd>()
}

fn no_rights() -> Rights {
    // SAFETY: all zeros is a valid, empty control message.
    unsafe { mem::zeroed() }
}

pub(crate) fn send(socket: BorrowedFd<'_>, mut words: Words, fds: &[BorrowedFd<'_>]) -> Result<()> {
    if fds.len() > MAX_FDS {
        return Err(Errno::EINVAL);
    }
    let mut rights = no_rights();
    rights.header.cmsg_level = libc::SOL_SOCKET;
    rights.header.cmsg_type = libc::SCM_RIGHTS;
    rights.header.cmsg_len = rights_length(fds.len()) as _;
    rights.fds.iter_mut().zip(fds).for_each(|(slot, fd)| *slot = fd.as_raw_fd());
    // `MSG_EOR` changes nothing here, and lets the call through the filter whatever the descriptor's number.
    let flags = libc::MSG_NOSIGNAL | libc::MSG_EOR;
    // SAFETY: `transfer` passes a header whose buffers are alive and as long as it says.
    let call = |message: &mut _| unsafe { libc::sendmsg(socket.as_raw_fd(), message, flags) };
    transfer(&mut words, &mut rights, fds.len(), call).map(drop)
}

/// The next message. `EPIPE` once the other side has gone.
pub(crate) fn receive(socket: BorrowedFd<'_>, flags: i32) -> Result<(Words, Fds)> {
    let (mut words, mut rights) = (Words::default(), no_rights());
    // SAFETY: as in `send`.
    let call = |message: &mut _| unsafe { libc::recvmsg(socket.as_raw_fd(), message, flags | libc::MSG_CMSG_CLOEXEC) };
    if transfer(&mut words, &mut rights, MAX_FDS, call)? == 0 {
        return Err(Errno::EPIPE);
    }
    let carries_fds = rights.header.cmsg_type == libc::SCM_RIGHTS;
    let fds = std::array::from_fn(|index| {
        let arrived = carries_fds && rights_length(index + 1) as u64 <= rights.header.cmsg_len as u64;
        // SAFETY: the kernel has just installed this descriptor for us.
        arrived.then(|| unsafe { super::raw::own(rights.fds[index]) }.ok()).flatten()
    });
    Ok((words, fds))
}
