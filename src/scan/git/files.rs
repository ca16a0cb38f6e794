//! Reads git's small files whole, and tells one that is not there from one that is kept from us.

use crate::base::git_config::before_nul;
use std::{
    ffi::OsStr,
    fs::{self, DirEntry},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::base::{
    error::{Error, Result, bail},
    files::try_read_start,
};

const LARGEST_FILE: usize = 1 << 20;

/// What to do about a file that is there but cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unreadable {
    Skip,
    /// For a repository's files: a command could take the permission away to hide what they name.
    Fail,
}

/// The contents, or `None` if no regular file is there.
pub(super) fn read(path: &Path, unreadable: Unreadable) -> Result<Option<Vec<u8>>> {
    match try_read_start(path, LARGEST_FILE as u64 + 1) {
        Ok(bytes) if bytes.len() > LARGEST_FILE => {
            bail!("git's file {} is larger than 1 MiB; shorten or remove it", path.display())
        }
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if is_absent(&error) || unreadable == Unreadable::Skip => Ok(None),
        Err(error) => Err(cannot_read(path, &error)),
    }
}

/// The path that a one-line file gives after `prefix`. A relative one starts at the file's directory.
pub(super) fn pointer(file: &Path, prefix: &str) -> Result<Option<PathBuf>> {
    let Some(text) = read(file, Unreadable::Fail)? else { return Ok(None) };
    let Some(mut target) = text.strip_prefix(prefix.as_bytes()) else { return Ok(None) };
    while let [rest @ .., b'\n' | b'\r'] = target {
        target = rest;
    }
    Ok(Some(file.parent().unwrap_or(file).join(OsStr::from_bytes(before_nul(target)))))
}

/// What a directory holds: nothing, if it is not there.
pub(super) fn list(directory: &Path) -> Result<impl Iterator<Item = Result<DirEntry>>> {
    let entries = match fs::read_dir(directory) {
        Ok(entries) => Some(entries),
        Err(error) if is_absent(&error) => None,
        Err(error) => return Err(cannot_read(directory, &error)),
    };
    Ok(entries.into_iter().flatten().map(|entry| entry.map_err(|error| cannot_read(directory, &error))))
}

/// An error with no number is the refusal of something that is not a regular file.
fn is_absent(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), None | Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP))
}

fn cannot_read(path: &Path, error: &io::Error) -> Error {
    Error::new(format!("cannot read {}, which git obeys: {error}; make it readable or remove it", path.display()))
}
