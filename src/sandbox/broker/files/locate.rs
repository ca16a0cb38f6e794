//! Finds what a path means to the command, as descriptors that nothing can redirect afterwards.

use std::{
    ffi::{OsStr, OsString},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use nix::{
    fcntl::{AtFlags, OFlag, OpenHow, ResolveFlag, openat2, readlinkat},
    sys::stat::{FileStat, fstat, fstatat},
};

use crate::sandbox::broker::{
    call::split,
    caller::{Caller, real_path},
};

/// A name in a directory. There need not be a file.
pub(super) struct Entry {
    pub parent: OwnedFd,
    pub name: OsString,
    /// With the slash that the command put after it.
    pub spelled: OsString,
    pub real: PathBuf,
    pub found: Option<FileStat>,
}

/// A file that the command has open.
pub(super) struct Opened {
    pub fd: OwnedFd,
    pub real: PathBuf,
    pub found: FileStat,
}

pub(super) fn kind(found: &FileStat) -> u32 {
    found.st_mode & libc::S_IFMT
}

impl Entry {
    /// `None` if it cannot be found, or ends in `.` or `..`: the kernel then has the right answer.
    pub(super) fn new(caller: &Caller, directory: i32, path: &Path) -> Option<Self> {
        let (above, spelled) = split(path)?;
        let parent = if above.as_os_str().is_empty() {
            caller.locate_descriptor(directory)
        } else {
            caller.locate(directory, above, true)
        };
        Self::spelled_in(parent.ok()?, spelled)
    }

    fn spelled_in(parent: OwnedFd, spelled: &OsStr) -> Option<Self> {
        let directory = real_path(&parent).ok()?;
        let name = Path::new(spelled).file_name()?;
        Some(Self { spelled: spelled.into(), ..Self::in_directory(parent, &directory, name) })
    }

    pub(super) fn in_directory(parent: OwnedFd, directory: &Path, name: &OsStr) -> Self {
        let found = fstatat(&parent, name, AtFlags::AT_SYMLINK_NOFOLLOW).ok();
        Self { parent, name: name.into(), spelled: name.into(), real: directory.join(name), found }
    }

    /// The text of the link that is here, if one is.
    pub(super) fn link(&self) -> Option<PathBuf> {
        self.found.filter(|found| kind(found) == libc::S_IFLNK)?;
        readlinkat(&self.parent, &*self.name).ok().map(PathBuf::from)
    }

    /// Where a link that is here, with this text, leads.
    pub(super) fn follow(self, caller: &Caller, text: &Path) -> Option<Self> {
        if text.is_absolute() {
            return Self::new(caller, libc::AT_FDCWD, text);
        }
        let (above, spelled) = split(text)?;
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS);
        Self::spelled_in(openat2(&self.parent, &Path::new(".").join(above), how).ok()?, spelled)
    }
}

impl Opened {
    pub(super) fn new(fd: OwnedFd) -> Option<Self> {
        Some(Self { real: real_path(&fd).ok()?, found: fstat(&fd).ok()?, fd })
    }
}
