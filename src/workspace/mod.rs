//! Facts about paths, git and programs. None of them comes from running a program.

pub(crate) mod git;
pub(crate) mod git_config;
pub(crate) mod git_index;
pub(crate) mod paths;
pub(crate) mod patterns;
pub(crate) mod programs;
pub(crate) mod survey;

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// A regular file, opened so that a FIFO in its place cannot make us wait.
fn open_regular(path: &Path) -> Option<File> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}

/// The first `limit` bytes of a regular file.
pub(crate) fn read_start(path: &Path, limit: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1024);
    open_regular(path)?.take(limit).read_to_end(&mut bytes).ok().map(|_| bytes)
}
