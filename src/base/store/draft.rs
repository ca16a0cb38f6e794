//! The one atomic write: a file is filled under another name, and then takes its own in one step.

use super::attributes::copy_attributes;
use std::{
    ffi::{OsStr, OsString},
    fs::{File, Metadata, Permissions},
    io::{self, ErrorKind, Seek, Write},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd},
        unix::fs::{MetadataExt, PermissionsExt, fchown},
    },
};

use nix::{
    errno::Errno,
    fcntl::{AtFlags, OFlag, RenameFlags, openat, renameat, renameat2},
    sys::stat::Mode,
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

    /// One that holds `content`, with the owner, mode and attributes of the file that it is to replace.
    pub(crate) fn filled(directory: &'a impl AsFd, replaced: Option<&OsStr>, content: &[u8]) -> io::Result<Self> {
        let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let old = replaced.and_then(|name| openat(directory, name, flags, Mode::empty()).ok()).map(File::from);
        let old = old.and_then(|file| Some((file.metadata().ok().filter(Metadata::is_file)?, file)));
        // Nobody else may open the copy of a private file, even for a moment.
        let mut draft = Self::new(directory, if old.is_some() { 0o600 } else { 0o666 })?;
        draft.file.write_all(content)?;
        let Some((found, old)) = old else { return Ok(draft) };

        // Only root can give a file away, and others only to a group of their own.
        let mut mode = found.mode() & 0o777;
        if fchown(&draft.file, Some(found.uid()), Some(found.gid())).is_err()
            && fchown(&draft.file, None, Some(found.gid())).is_err()
        {
            // The new group gets no more than everyone had.
            mode &= 0o707 | (mode & 0o007) << 3;
        }
        copy_attributes(format!("/proc/self/fd/{}", old.as_raw_fd()).as_ref(), &draft.file)?;
        draft.file.set_permissions(Permissions::from_mode(mode))?;
        Ok(draft)
    }

    /// Takes `name`, whatever file has it now.
    pub(crate) fn replace(&self, name: &OsStr) -> io::Result<()> {
        Ok(renameat(self.directory, &*self.name, self.directory, name)?)
    }

    /// Swaps names with the file `name`. Returns the name which that file has now.
    pub(crate) fn exchange(&self, name: &OsStr) -> io::Result<&OsStr> {
        renameat2(self.directory, &*self.name, self.directory, name, RenameFlags::RENAME_EXCHANGE)?;
        Ok(&self.name)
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

    /// Gives the file one more name, whatever has that now.
    pub(crate) fn link_over(&self, directory: &impl AsFd, name: &OsStr) -> io::Result<()> {
        let (file, staged) = (format!("/proc/self/fd/{}", self.file.as_raw_fd()), unused_name("tmp")?);
        linkat(self.directory, file.as_str(), directory, &*staged, AtFlags::AT_SYMLINK_FOLLOW)?;
        Ok(renameat(directory, &*staged, directory, name)?)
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
