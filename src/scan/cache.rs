//! A scan's records from the last run, kept in the state directory.

use std::path::{Path, PathBuf};

use crate::base::{
    files::read_start,
    store::{Dir, digest},
};

const FORMAT: &[u8] = b"survey 3";
const LARGEST: u64 = 256 << 20;
const CHECKSUM_BYTES: usize = 8;

pub(super) struct Cache {
    folder: PathBuf,
    name: String,
    /// The file as it was read: the records, then their checksum.
    stored: Option<Vec<u8>>,
}

impl Cache {
    /// `subject` tells this scan from every other.
    pub(super) fn open(state: &Path, subject: &[u8]) -> Self {
        let (folder, name) = (state.join("surveys"), digest(&[FORMAT, subject].concat()));
        Self { stored: read_start(&folder.join(&name), LARGEST), folder, name }
    }

    pub(super) fn exists(&self) -> bool {
        self.stored.is_some()
    }

    /// Nothing, if the file is damaged: a power cut can leave any part of it zeroed.
    pub(super) fn records(&self) -> &[u8] {
        match self.stored.as_deref().and_then(<[u8]>::split_last_chunk) {
            Some((records, sum)) if *sum == checksum(records) => records,
            _ => &[],
        }
    }

    pub(super) fn keep(&self, records: &[u8]) {
        let content = [records, &checksum(records)].concat();
        // A memory that cannot be written only costs time.
        if self.folder.parent().is_some_and(Path::exists)
            && let Ok(folder) = Dir::open(&self.folder, None, true)
        {
            let _ = folder.replace(&self.name, self.stored.as_deref(), &content);
        }
    }
}

/// Against damage alone: no command can reach the file. If a new build sums differently, the tree is listed again.
fn checksum(records: &[u8]) -> [u8; CHECKSUM_BYTES] {
    use std::hash::Hasher;
    let mut hasher = std::hash::DefaultHasher::new();
    hasher.write(records);
    hasher.finish().to_le_bytes()
}
