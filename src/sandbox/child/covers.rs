//! Mounts a guard anew, once the host has replaced the file that the first one lay on.

use std::{
    ffi::CStr,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::stat::Mode,
    unistd::write,
};

use super::mounts::bind;
use crate::{
    sandbox::plan::mounts::{COVERS, NO_DEVICES},
    sys::{channel, fork::Forked, process::Pages},
};

/// Palisade sends a file with a path in it. With a second file, that content covers the path, and the answer comes with
/// a descriptor to change it. Without, the path becomes read-only.
pub(super) fn answer(_: &Forked, palisade: BorrowedFd<'_>) -> nix::Result<()> {
    let (_, [Some(path), content, ..]) = channel::receive(palisade, 0)? else { return Err(Errno::EPROTO) };
    let covered = Pages::read(path.as_fd()).and_then(|path| {
        let path = CStr::from_bytes_until_nul(path.bytes()).map_err(|_| Errno::EINVAL)?;
        match content {
            Some(content) => cover(path, Pages::read(content.as_fd())?.bytes()).map(Some),
            None => bind(path, path, NO_DEVICES).map(|()| None),
        }
    });
    match covered {
        Ok(Some(copy)) => channel::send(palisade, [0; 4], &[copy.as_fd()]),
        Ok(None) => channel::send(palisade, [0; 4], &[]),
        Err(errno) => channel::send(palisade, [errno as i32, 0, 0, 0], &[]),
    }
}

fn cover(path: &CStr, content: &[u8]) -> nix::Result<OwnedFd> {
    const COPY: &CStr = c"/.covers/copy";
    mount(Some(c"tmpfs"), COVERS, Some(c"tmpfs"), MsFlags::MS_NOSUID, Some(c"mode=700"))?;
    let made = open(COPY, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC, Mode::S_IRUSR).and_then(
        |copy| {
            // The sender has added a byte, since nothing cannot be mapped.
            write(&copy, &content[..content.len().saturating_sub(1)])?;
            bind(COPY, path, NO_DEVICES).map(|()| copy)
        },
    );
    umount2(COVERS, MntFlags::MNT_DETACH).and(made)
}
