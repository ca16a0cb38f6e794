//! Lends the owner the rights that a command has taken away with `chmod`.

use std::{
    fs::{self, File, Metadata, Permissions},
    io::{self, ErrorKind},
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use nix::{
    fcntl::{OFlag, openat},
    sys::stat::Mode,
};

use super::dir::Dir;
use crate::base::files::is_same;

/// Each path, and how it was. Its mode is put back when this is dropped.
#[derive(Default)]
pub(crate) struct Unlocked(Vec<(PathBuf, Metadata)>);

impl Unlocked {
    pub(crate) fn new(path: &Path, rights: Mode) -> Self {
        let mut unlocked = Self::default();
        unlocked.add(path, rights);
        unlocked
    }

    pub(crate) fn add(&mut self, path: &Path, rights: Mode) {
        let Ok((held, found)) = hold(path) else { return };
        let mode = found.mode() | rights.bits();
        if mode != found.mode() && set_mode(&held, mode).is_ok() {
            self.0.push((path.into(), found));
        }
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        for (path, before) in self.0.iter().rev() {
            if let Ok((held, found)) = hold(path)
                && is_same(&found, before)
            {
                let _ = set_mode(&held, before.mode());
            }
        }
    }
}

/// Follows no link, since another run may be planting one.
fn hold(path: &Path) -> io::Result<(File, Metadata)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let held = File::from(openat(Dir::open_real(parent, None, false)?, name, flags, Mode::empty())?);
    let found = held.metadata()?;
    if found.is_symlink() { Err(ErrorKind::InvalidInput.into()) } else { Ok((held, found)) }
}

fn set_mode(held: &File, mode: u32) -> io::Result<()> {
    fs::set_permissions(format!("/proc/self/fd/{}", held.as_raw_fd()), Permissions::from_mode(mode))
}
