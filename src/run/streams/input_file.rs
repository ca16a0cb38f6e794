//! A file as standard input. The command gets a sealed copy in memory, in which it can seek as in the file itself.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom},
    os::fd::{AsFd, OwnedFd},
};

use nix::{
    fcntl::{FcntlArg, SealFlag, fcntl},
    sys::{
        memfd::{MFdFlags, memfd_create},
        resource::{Resource, getrlimit},
        sendfile::sendfile,
        statfs::fstatfs,
    },
};

/// A larger file goes through a pipe, as does one that `ulimit -f` would not let us copy.
const LARGEST: u64 = 256 << 20;

pub(super) struct InputFile {
    original: File,
    copy: File,
}

impl InputFile {
    /// Also returns the command's descriptor, which shares the copy's offset.
    pub(super) fn copy() -> io::Result<(Self, OwnedFd)> {
        let mut original = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let found = original.metadata()?;
        if found.len() > LARGEST.min(getrlimit(Resource::RLIMIT_FSIZE)?.0) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut copy = File::from(memfd_create(c"input", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
        // The kernel's own files have no length, and can wait for ever.
        if found.len() == 0 && fstatfs(&original)?.blocks() == 0 {
            return Err(io::ErrorKind::NotSeekable.into());
        }
        let mut copied = 0;
        while sendfile(&copy, &original, Some(&mut copied), LARGEST as usize)? > 0 && (copied as u64) < found.len() {}
        copy.set_modified(found.modified()?)?;
        let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SHRINK;
        fcntl(&copy, FcntlArg::F_ADD_SEALS(seals))?;
        copy.seek(SeekFrom::Start(original.stream_position()?))?;
        let theirs = copy.try_clone()?.into();
        Ok((Self { original, copy }, theirs))
    }

    /// Leaves the file where the command stopped reading.
    pub(super) fn finish(mut self) {
        let _ = self.copy.stream_position().and_then(|offset| self.original.seek(SeekFrom::Start(offset)));
    }
}
