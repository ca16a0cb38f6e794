//! The one atomic write: a file is filled under another name, and then takes its own in one step.

use std::{
    ffi::{OsStr, OsString},
    fs::{File, Permissions},
    io::{self, ErrorKind, Seek, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::{PermissionsExt, fchown},
    },
};

use nix::{
    errno::Errno,
    fcntl::{AtFlags, OFlag, openat, renameat},
    sys::stat::{FileStat, Mode},
    unistd::{UnlinkatFlags, linkat, unlinkat},
};

const PREFIX: &str = ".palisade-";

/// A new file under a temporary name, which is removed when this is dropped.
pub(crate) struct Draft<'a> {
    directory: BorrowedFd<'a>,
    name: OsString,
    pub file: File,
}

impl<'a> Draft<'a> {
    /// An empty one. The umask applies to `mode`.
    pub(crate) fn new(directory: &'a impl AsFd, mode: u32) -> io::Result<Self> {
        let (directory, name) = (directory.as_fd(), unused_name("tmp")?);
        Ok(Self { file: create_new(directory, &name, mode)?, directory, name })
    }

    /// One that holds `content`, with the mode and owner of the file that it is to replace.
    pub(crate) fn filled(directory: &'a impl AsFd, old: Option<FileStat>, content: &[u8]) -> io::Result<Self> {
        let old = old.filter(|old| old.st_mode & libc::S_IFMT == libc::S_IFREG);
        // Nobody else may open the copy of a private file, even for a moment.
        let mut draft = Self::new(directory, if old.is_some() { 0o600 } else { 0o666 })?;
        draft.file.write_all(content)?;
        if let Some(old) = old {
            // Only root can give a file away, and others only to a group of their own.
            if fchown(&draft.file, Some(old.st_uid), Some(old.st_gid)).is_err() {
                let _ = fchown(&draft.file, None, Some(old.st_gid));
            }
            draft.file.set_permissions(Permissions::from_mode(old.st_mode & 0o777))?;
        }
        Ok(draft)
    }

    /// Takes `name`, whatever file has it now.
    pub(crate) fn replace(&self, name: &OsStr) -> io::Result<()> {
        Ok(renameat(self.directory, &*self.name, self.directory, name)?)
    }

    /// Takes `name`. Anything of that name, a dangling link too, makes it fail.
    pub(crate) fn publish_new(&self, name: &OsStr) -> io::Result<()> {
        match linkat(self.directory, &*self.name, self.directory, name, AtFlags::empty()) {
            Ok(()) => Ok(()),
            Err(Errno::EEXIST) => Err(ErrorKind::AlreadyExists.into()),
            // Not every file system has hard links.
            Err(_) => {
                let (mut source, mut copy) = (&self.file, create_new(self.directory, name, 0o666)?);
                let copied = source.rewind().and_then(|()| io::copy(&mut source, &mut copy));
                if copied.is_err() {
                    let _ = unlinkat(self.directory, name, UnlinkatFlags::NoRemoveDir);
                }
                copied.map(drop)
            }
        }
    }

    /// Whether `name` is that of a draft, which a writer that was killed can leave behind.
    pub(crate) fn is_one(name: &OsStr) -> bool {
        name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = unlinkat(self.directory, &*self.name, UnlinkatFlags::NoRemoveDir);
    }
}

fn create_new(directory: BorrowedFd<'_>, name: &OsStr, mode: u32) -> io::Result<File> {
    let flags = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    Ok(openat(directory, name, flags, Mode::from_bits_truncate(mode))?.into())
}

pub(crate) fn unused_name(purpose: &str) -> io::Result<OsString> {
    let random = getrandom::u64().map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok(format!("{PREFIX}{purpose}-{random:016x}").into())
}
