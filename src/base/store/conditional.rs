//! A write that happens only if the file is as its writer last saw it.

use nix::sys::signal::{SigSet, SigmaskHow};
use std::{
    ffi::OsStr,
    fs::File,
    io::{self, ErrorKind, Read},
    path::Path,
};

use nix::fcntl::OFlag;
use sha2::{Digest, Sha256};

use super::{
    dir::{Dir, Lock, split},
    draft::Draft,
    hex,
};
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
        Expected::Nothing => uninterrupted(|| create(&directory, name, content)).context(attempt),
        Expected::Content(hash) => {
            // The directory itself is the lock: every user and container sees the same one, and it leaves no file.
            let handle = directory.open_here(".".as_ref(), OFlag::O_RDONLY).context(attempt)?;
            let _lock = Lock::take(handle, || format!("cannot lock {}", parent.display()))?;
            uninterrupted(|| replace(&directory, name, hash, content)).context(attempt)
        }
    }
}

/// Signals wait until `write` is done, so that none leaves its draft behind.
fn uninterrupted(write: impl FnOnce() -> io::Result<Attempt>) -> io::Result<Attempt> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let attempt = write();
    mask.thread_set_mask()?;
    attempt
}

fn create(directory: &Dir, name: &OsStr, content: &[u8]) -> io::Result<Attempt> {
    if directory.stat(name).is_some() {
        return Ok(Attempt::Exists);
    }
    let draft = Draft::filled(directory, None, content)?;
    draft.file.sync_all()?;
    match draft.publish_new(name) {
        Ok(()) => Ok(Attempt::Written),
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(Attempt::Exists),
        Err(cause) => Err(cause),
    }
}

fn replace(directory: &Dir, name: &OsStr, hash: &str, content: &[u8]) -> io::Result<Attempt> {
    let open = || match directory.open_regular(name, OFlag::O_RDONLY) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    };
    if open()?.is_none() {
        return Ok(Attempt::Missing);
    }
    let draft = Draft::filled(directory, Some(name), content)?;
    draft.file.sync_all()?;
    // An editor takes no lock, so the comparison comes late.
    let Some(current) = open()? else { return Ok(Attempt::Missing) };
    if hash_of(current)? != hash {
        return Ok(Attempt::Changed);
    }
    take_place(directory, &draft, name, hash)
}

/// The file that makes way is compared once more, and put back if it was saved in the last instant.
pub(super) fn take_place(directory: &Dir, draft: &Draft<'_>, name: &OsStr, hash: &str) -> io::Result<Attempt> {
    let displaced = match draft.exchange(name) {
        Ok(displaced) => displaced,
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Attempt::Missing),
        // Not every file system can swap names.
        Err(_) => return draft.replace(name).map(|()| Attempt::Written),
    };
    if directory.open_regular(displaced, OFlag::O_RDONLY).and_then(hash_of).is_ok_and(|found| found == hash) {
        return Ok(Attempt::Written);
    }
    draft.exchange(name).map(|_| Attempt::Changed)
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
