//! Facts about paths, git and programs. None of them comes from running a program.

use std::{
    ffi::OsStr,
    fs::{File, Metadata},
    io::{self, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
};

/// Every config file that Palisade can read, relative to a workspace, in order of preference.
pub(crate) const CONFIG_FILES: &[&str] = &[
    "palisade.toml",
    ".codedecay/config.yml",
    ".codedecay/config.yaml",
    ".codedecay/config.json",
    "codedecay.config.yml",
    "codedecay.config.yaml",
    "codedecay.config.json",
    ".correctless/config/workflow-config.json",
];

/// Correctless's history of reviews, relative to a workspace.
pub(crate) const REVIEW_HISTORY: &str = ".correctless/meta/external-review-history.json";

/// `.env`, `.env.*`, and an editor's backup of one.
pub(crate) fn is_dotenv(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    matches!(name.strip_prefix(b"#").unwrap_or(name).strip_prefix(b".env"), Some([] | [b'.' | b'~' | b'#', ..]))
}

pub(crate) fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// A regular file. Anything else is refused unopened: a FIFO would make us wait, and a device could act.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    open_with_length(path).map(|(file, _)| file)
}

fn open_with_length(path: &Path) -> io::Result<(File, u64)> {
    let refusal = || io::Error::other("it is not a regular file");
    if !path.metadata()?.is_file() {
        return Err(refusal());
    }
    // It may have been replaced since.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let found = file.metadata()?;
    if found.is_file() { Ok((file, found.len())) } else { Err(refusal()) }
}

/// The first `limit` bytes of a regular file.
pub(crate) fn try_read_start(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, length) = open_with_length(path)?;
    // The kernel's own files have no length.
    let limit = if length == 0 { limit } else { limit.min(length) };
    let mut bytes = Vec::with_capacity(1024);
    file.take(limit).read_to_end(&mut bytes).map(|_| bytes)
}

/// The same, for a file that need not be there.
pub(crate) fn read_start(path: &Path, limit: u64) -> Option<Vec<u8>> {
    try_read_start(path, limit).ok()
}
