//! What a file is like, in a form that can be compared after a run.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

#[derive(PartialEq)]
pub(crate) struct Fingerprint {
    pub mode: u32,
    pub content: Content,
}

#[derive(PartialEq)]
pub(crate) enum Content {
    Directory,
    Link(Vec<u8>),
    Hashed {
        size: u64,
        hash: [u8; 32],
    },
    /// Its size and change time, which cannot be set back.
    Stamped(Vec<u8>),
}

impl Fingerprint {
    /// A file larger than `largest` is not read. No link is followed.
    pub(crate) fn of(path: &Path, largest: Option<u64>) -> Option<Self> {
        let found = fs::symlink_metadata(path).ok()?;
        let content = if found.is_dir() {
            Content::Directory
        } else if found.is_symlink() {
            Content::Link(fs::read_link(path).ok()?.into_os_string().into_vec())
        } else if found.is_file()
            && largest.is_some_and(|largest| found.len() <= largest)
            && let Some(hash) = hash(path, found.len())
        {
            Content::Hashed { size: found.len(), hash }
        } else {
            Content::Stamped(stamp(&found))
        };
        Some(Self { mode: found.mode(), content })
    }

    fn hashed_size(&self) -> Option<u64> {
        if let Content::Hashed { size, .. } = self.content { Some(size) } else { None }
    }
}

pub(crate) fn stamp(of: &Metadata) -> Vec<u8> {
    format!("{} {} {}.{}", of.ino(), of.len(), of.ctime(), of.ctime_nsec()).into_bytes()
}

fn hash(path: &Path, size: u64) -> Option<[u8; 32]> {
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path).ok()?;
    let (mut rest, mut hasher, mut buffer) = (file.take(size), Sha256::new(), vec![0; size.clamp(1, 1 << 16) as usize]);
    loop {
        match rest.read(&mut buffer).ok()? {
            0 => return Some(hasher.finalize().into()),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// The fingerprints of some paths, which need not exist.
#[derive(Default)]
pub(crate) struct Snapshot(BTreeMap<PathBuf, Option<Fingerprint>>);

impl Snapshot {
    /// At most `budget` bytes are read. A file beyond that counts as changed even if it is rewritten as it was.
    pub(crate) fn take(paths: impl IntoIterator<Item = PathBuf>, mut budget: u64) -> Self {
        let mut prints = BTreeMap::new();
        for path in paths {
            // No one file gets more than half of what is left.
            let print = Fingerprint::of(&path, (budget > 0).then_some(budget / 2));
            budget -= print.as_ref().and_then(Fingerprint::hashed_size).unwrap_or(0);
            prints.insert(path, print);
        }
        Self(prints)
    }

    pub(crate) fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// The paths that appeared, changed or vanished.
    pub(crate) fn changed(&self) -> Vec<PathBuf> {
        let mut changed = Vec::new();
        for (path, before) in &self.0 {
            if Fingerprint::of(path, before.as_ref().and_then(Fingerprint::hashed_size)) != *before {
                changed.push(path.clone());
            }
        }
        changed
    }
}
