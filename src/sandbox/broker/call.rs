//! The calls on files, whichever of their spellings the command used.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use libc::AT_FDCWD;

use super::caller::Caller;
use crate::sandbox::plan::syscalls::SYS_RENAMEAT;

/// A path among a call's arguments, and the directory that it starts at.
#[derive(Clone, Copy)]
pub(super) struct Name {
    pub directory: i32,
    pub index: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Opening {
    pub name: Name,
    pub flags: i32,
    pub mode: u32,
    /// The limits that `openat2` puts on the lookup.
    pub resolve: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Question {
    Access,
    /// Too common to look into, unless it ends in the name of a hidden file.
    Status,
}

#[derive(Clone, Copy)]
pub(super) enum Call {
    Open(Opening),
    MakeDirectory {
        name: Name,
        mode: u32,
    },
    MakeNode {
        name: Name,
        mode: u32,
    },
    /// Its text is the first argument.
    Symlink {
        name: Name,
    },
    Remove {
        name: Name,
        flags: i32,
    },
    Rename {
        from: Name,
        to: Name,
        flags: u32,
    },
    Link {
        from: Name,
        to: Name,
        flags: i32,
    },
    Execute {
        name: Name,
    },
    Ask {
        name: Name,
        question: Question,
    },
    /// `lstat` or `chdir`, which only the trace cares about.
    Look {
        name: Name,
    },
}

impl Call {
    /// The paths that it opens, makes, moves or removes.
    pub(super) fn names(&self) -> Vec<Name> {
        match *self {
            Self::Open(Opening { name, .. })
            | Self::MakeDirectory { name, .. }
            | Self::MakeNode { name, .. }
            | Self::Symlink { name }
            | Self::Remove { name, .. } => vec![name],
            Self::Rename { from, to, .. } | Self::Link { from, to, .. } => vec![from, to],
            Self::Execute { .. } | Self::Ask { .. } | Self::Look { .. } => Vec::new(),
        }
    }

    pub(super) fn of(caller: &Caller) -> Option<Self> {
        let at = |index: usize| Name { directory: caller.int(index), index: index + 1 };
        let named = |index| Name { directory: AT_FDCWD, index };
        let bits = |index| caller.int(index) as u32;
        let open = |name, flags, mode| Self::Open(Opening { name, flags, mode, resolve: 0 });
        Some(match caller.call {
            libc::SYS_openat => open(at(0), caller.int(2), bits(3)),
            libc::SYS_openat2 => {
                let how = caller.bytes(2, 24).ok().filter(|_| caller.arguments[3] == 24)?;
                let &[flags, mode, resolve] = how.as_chunks().0 else { return None };
                let [flags, mode, resolve] = [flags, mode, resolve].map(u64::from_ne_bytes);
                Self::Open(Opening { name: at(0), flags: flags.try_into().ok()?, mode: mode.try_into().ok()?, resolve })
            }
            libc::SYS_mkdirat => Self::MakeDirectory { name: at(0), mode: bits(2) },
            libc::SYS_mknodat => Self::MakeNode { name: at(0), mode: bits(2) },
            libc::SYS_symlinkat => Self::Symlink { name: at(1) },
            libc::SYS_unlinkat => Self::Remove { name: at(0), flags: caller.int(2) },
            SYS_RENAMEAT => Self::Rename { from: at(0), to: at(2), flags: 0 },
            libc::SYS_renameat2 => Self::Rename { from: at(0), to: at(2), flags: bits(4) },
            libc::SYS_linkat => Self::Link { from: at(0), to: at(2), flags: caller.int(4) },
            libc::SYS_execve => Self::Execute { name: named(0) },
            libc::SYS_execveat => Self::Execute { name: at(0) },
            libc::SYS_faccessat | libc::SYS_faccessat2 => Self::Ask { name: at(0), question: Question::Access },
            libc::SYS_newfstatat | libc::SYS_statx
                if caller.int(if caller.call == libc::SYS_statx { 2 } else { 3 }) & libc::AT_SYMLINK_NOFOLLOW == 0 =>
            {
                Self::Ask { name: at(0), question: Question::Status }
            }
            libc::SYS_newfstatat | libc::SYS_statx => Self::Look { name: at(0) },
            libc::SYS_chdir => Self::Look { name: named(0) },
            #[cfg(target_arch = "x86_64")]
            older => match older {
                libc::SYS_open => open(named(0), caller.int(1), bits(2)),
                libc::SYS_creat => open(named(0), libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC, bits(1)),
                libc::SYS_mkdir => Self::MakeDirectory { name: named(0), mode: bits(1) },
                libc::SYS_mknod => Self::MakeNode { name: named(0), mode: bits(1) },
                libc::SYS_symlink => Self::Symlink { name: named(1) },
                libc::SYS_unlink => Self::Remove { name: named(0), flags: 0 },
                libc::SYS_rmdir => Self::Remove { name: named(0), flags: libc::AT_REMOVEDIR },
                libc::SYS_rename => Self::Rename { from: named(0), to: named(1), flags: 0 },
                libc::SYS_link => Self::Link { from: named(0), to: named(1), flags: 0 },
                libc::SYS_access => Self::Ask { name: named(0), question: Question::Access },
                libc::SYS_stat => Self::Ask { name: named(0), question: Question::Status },
                libc::SYS_lstat => Self::Look { name: named(0) },
                _ => return None,
            },
            #[cfg(not(target_arch = "x86_64"))]
            _ => return None,
        })
    }
}

impl Name {
    /// The path's directory and its last name. `None` if it ends in `.` or `..`.
    pub(super) fn parts(self, caller: &Caller) -> Option<(PathBuf, PathBuf)> {
        let path = caller.path(self.index).ok()?;
        let (above, spelled) = split(&path)?;
        let above = if above.as_os_str().is_empty() { Path::new(".") } else { above };
        Some((above.into(), Path::new(spelled).file_name()?.into()))
    }
}

/// The directory part, and the last name with any slash after it. `Path` would pass over a final dot.
pub(super) fn split(path: &Path) -> Option<(&Path, &OsStr)> {
    let bytes = path.as_os_str().as_bytes();
    let end = bytes.iter().rposition(|byte| *byte != b'/')? + 1;
    let start = memchr::memrchr(b'/', &bytes[..end]).map_or(0, |slash| slash + 1);
    if matches!(&bytes[start..end], b"." | b"..") {
        return None;
    }
    Some((Path::new(OsStr::from_bytes(&bytes[..start])), OsStr::from_bytes(&bytes[start..])))
}
