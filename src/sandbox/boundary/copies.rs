//! A copy of a file, with stand-ins in place of its secrets.

use std::{fs::Metadata, os::unix::fs::MetadataExt};

use nix::sys::{stat::Mode, time::TimeSpec};

/// It has the real file's mode, owner and time, which `make`, `cp -p` and caches go by.
#[derive(Debug)]
pub(crate) struct FileCopy {
    pub content: Vec<u8>,
    pub mode: Mode,
    pub owner: (u32, u32),
    pub modified: TimeSpec,
}

impl FileCopy {
    /// A file of Palisade's own, which anyone may read.
    pub(crate) fn of_text(text: &str) -> Self {
        let (mode, unchanged) = (Mode::from_bits_truncate(0o644), u32::MAX);
        Self { content: text.into(), mode, owner: (unchanged, unchanged), modified: TimeSpec::UTIME_NOW }
    }

    pub(crate) fn new(content: Vec<u8>, real: &Metadata) -> Self {
        let (mode, modified) =
            (Mode::from_bits_truncate(real.mode() & 0o777), TimeSpec::new(real.mtime(), real.mtime_nsec()));
        Self { content, mode, owner: (real.uid(), real.gid()), modified }
    }
}
