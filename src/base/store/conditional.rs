//! A write that happens only if the file is as its writer last saw it.

use std::ffi::OsStr;
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use nix::fcntl::OFlag;
use sha2::{Digest, Sha256};

use super::dir::{Dir, Lock, split, unused_name};
use super::hex;
use crate::base::error::{Context, Result};

/// What must be there for a write to go ahead.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Expected {
    Nothing,
    /// Content with this SHA-256, in lower-case hexadecimal.
    Content(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(crate) enum Attempt {
    Written,
    Exists,
    Missing,
    Changed,
}

/// `real` has no link in it, and none is followed: one that was planted since it was judged fails.
pub(crate) fn write_if(real: &Path, expected: &Expected, content: &[u8]) -> Result<Attempt> {
    let attempt = || format!("cannot write {}", real.display());
    let (parent, name) = split(real).context(attempt)?;
    let directory = match Dir::open_real(parent, None, *expected == Expected::Nothing) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Attempt::Missing),
        opened => opened.context(attempt)?,
    };
    match expected {
        Expected::Nothing => create(&directory, name, content).context(attempt),
        Expected::Content(hash) => {
            // The directory itself is the lock: every user and container sees the same one, and it leaves no file.
            let handle = directory.open_here(".".as_ref(), OFlag::O_RDONLY).context(attempt)?;
            let _lock = Lock::take(handle, || format!("cannot lock {}", parent.display()))?;
            replace(&directory, name, hash, content).context(attempt)
        }
    }
}

fn create(directory: &Dir, name: &OsStr, content: &[u8]) -> io::Result<Attempt> {
    if directory.stat(name).is_some() {
        return Ok(Attempt::Exists);
    }
    with_temporary(directory, None, content, |temporary| match directory.publish_new(temporary, name, content) {
        Ok(()) => Ok(Attempt::Written),
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(Attempt::Exists),
        Err(cause) => Err(cause),
    })
}

fn replace(directory: &Dir, name: &OsStr, hash: &str, content: &[u8]) -> io::Result<Attempt> {
    let open = || match directory.open_regular(name, OFlag::O_RDONLY) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    };
    let Some(old) = open()? else { return Ok(Attempt::Missing) };
    with_temporary(directory, Some(&old.metadata()?), content, |temporary| {
        // Compared last, to leave the least time to an editor, which takes no lock.
        let Some(current) = open()? else { return Ok(Attempt::Missing) };
        if hash_of(current)? != hash {
            return Ok(Attempt::Changed);
        }
        directory.rename(temporary, name)?;
        Ok(Attempt::Written)
    })
}

/// Puts `content` on the disk under another name, with the mode and owner of `like`, for `publish` to move.
fn with_temporary(
    directory: &Dir,
    like: Option<&Metadata>,
    content: &[u8],
    publish: impl FnOnce(&OsStr) -> io::Result<Attempt>,
) -> io::Result<Attempt> {
    let temporary = unused_name("tmp")?;
    // Nobody else may open the copy of a private file, even for a moment.
    let file = directory.create_new(&temporary, if like.is_some() { 0o600 } else { 0o666 })?;
    let published = fill(file, like, content).and_then(|()| publish(&temporary));
    directory.remove(&temporary);
    published
}

fn fill(mut file: File, like: Option<&Metadata>, content: &[u8]) -> io::Result<()> {
    file.write_all(content)?;
    if let Some(like) = like {
        // Only root can give a file away, and others only to a group of their own.
        if fchown(&file, Some(like.uid()), Some(like.gid())).is_err() {
            let _ = fchown(&file, None, Some(like.gid()));
        }
        file.set_permissions(Permissions::from_mode(like.mode() & 0o777))?;
    }
    file.sync_all()
}

fn hash_of(mut file: File) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 * 1024]);
    loop {
        match file.read(&mut buffer) {
            Ok(0) => return Ok(hex(&hasher.finalize())),
            Ok(count) => hasher.update(&buffer[..count]),
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
}
