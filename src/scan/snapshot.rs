//! The one way in which files are compared before and after a run.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io::Read,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use sha2::{Digest, Sha256};

/// What a snapshot keeps of each file.
#[derive(Clone, Copy)]
pub(crate) enum Detail {
    /// Only which file the name leads to.
    Identity,
    /// Its mode and content. At most this many bytes are read, and a file beyond them counts as changed even if it
    /// is rewritten as it was.
    Content { budget: u64 },
    /// The same for each small file, and for a link also the state of the file that it leads to.
    Control,
}

/// How far below its roots a snapshot goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    Roots,
    Entries,
    Whole,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Appeared,
    /// It is not as it was, or is gone.
    Altered,
}

/// The largest file whose content `Detail::Control` reads.
const LARGEST_CONTROL: u64 = 64 << 10;

type Skips<'a> = Box<dyn Fn(&Path) -> bool + Send + Sync + 'a>;

pub(crate) struct Snapshot<'a> {
    /// They need not exist.
    roots: Vec<PathBuf>,
    depth: Depth,
    detail: Detail,
    /// Says which paths below the roots to leave out.
    skips: Skips<'a>,
    before: BTreeMap<PathBuf, Fingerprint>,
}

#[derive(PartialEq)]
enum Fingerprint {
    /// The number alone will not do: a new file can get an old one's.
    Identity {
        device: u64,
        inode: u64,
        born: Option<SystemTime>,
    },
    Directory {
        mode: u32,
    },
    Link {
        text: PathBuf,
        target: Option<Stamp>,
    },
    Hashed {
        mode: u32,
        size: u64,
        hash: [u8; 32],
    },
    Stamped {
        mode: u32,
        stamp: Stamp,
    },
}

/// A file's inode, size and change time. The last cannot be set back.
#[derive(PartialEq)]
struct Stamp(u64, u64, i64, i64);

impl<'a> Snapshot<'a> {
    /// Of these paths alone.
    pub(crate) fn of(paths: impl IntoIterator<Item = PathBuf>, detail: Detail) -> Self {
        Self::below(paths, Depth::Roots, detail, |_| false)
    }

    pub(crate) fn below(
        roots: impl IntoIterator<Item = PathBuf>,
        depth: Depth,
        detail: Detail,
        skips: impl Fn(&Path) -> bool + Send + Sync + 'a,
    ) -> Self {
        let mut snapshot =
            Self { roots: Vec::from_iter(roots), depth, detail, skips: Box::new(skips), before: BTreeMap::new() };
        let mut left = if let Detail::Content { budget } = detail { budget } else { 0 };
        snapshot.before = snapshot.walk(&[], &mut |_, size| match detail {
            // No one file gets more than half of what is left.
            Detail::Content { .. } if left > 0 && size <= left / 2 => {
                left -= size;
                true
            }
            Detail::Control => size <= LARGEST_CONTROL,
            Detail::Content { .. } | Detail::Identity => false,
        });
        snapshot
    }

    /// What is not as it was. `more_roots` have been found since.
    pub(crate) fn changes(&self, more_roots: &[PathBuf]) -> BTreeMap<PathBuf, Change> {
        let was_hashed = &mut |path: &Path, now| matches!(self.before.get(path), Some(Fingerprint::Hashed { size, .. }) if *size == now);
        let (after, mut changes) = (self.walk(more_roots, was_hashed), BTreeMap::new());
        for (path, before) in &self.before {
            if after.get(path) != Some(before) {
                changes.insert(path.clone(), Change::Altered);
            }
        }
        for path in after.into_keys().filter(|path| !self.before.contains_key(path)) {
            changes.insert(path, Change::Appeared);
        }
        changes
    }

    /// No link is followed. `reads` says whether to hash a file of this size.
    fn walk(
        &self,
        more_roots: &[PathBuf],
        reads: &mut dyn FnMut(&Path, u64) -> bool,
    ) -> BTreeMap<PathBuf, Fingerprint> {
        let mut prints = BTreeMap::new();
        let mut waiting: Vec<_> =
            self.roots.iter().chain(more_roots).rev().map(|root| (root.clone(), self.depth)).collect();
        while let Some((path, depth)) = waiting.pop() {
            let is_known = prints.contains_key(&path);
            if is_known && depth != Depth::Entries {
                continue;
            }
            let Ok(found) = fs::symlink_metadata(&path) else { continue };
            if found.is_dir() && depth != Depth::Roots {
                let below = if depth == Depth::Entries { Depth::Roots } else { depth };
                let entries = fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path());
                waiting.extend(entries.filter(|entry| !(self.skips)(entry)).map(|entry| (entry, below)));
            }
            if !is_known {
                let print = self.fingerprint(&path, &found, found.is_file() && reads(&path, found.len()));
                prints.insert(path, print);
            }
        }
        prints
    }

    fn fingerprint(&self, path: &Path, found: &Metadata, reads: bool) -> Fingerprint {
        let mode = found.mode();
        if let Detail::Identity = self.detail {
            Fingerprint::Identity { device: found.dev(), inode: found.ino(), born: found.created().ok() }
        } else if found.is_dir() {
            Fingerprint::Directory { mode }
        } else if found.is_symlink() {
            let target = if let Detail::Control = self.detail { fs::metadata(path).ok() } else { None };
            let target = target.filter(|target| !target.is_dir()).map(|target| stamp(&target));
            Fingerprint::Link { text: fs::read_link(path).unwrap_or_default(), target }
        } else if reads && let Some(hash) = hash(path, found.len()) {
            Fingerprint::Hashed { mode, size: found.len(), hash }
        } else {
            Fingerprint::Stamped { mode, stamp: stamp(found) }
        }
    }
}

fn stamp(of: &Metadata) -> Stamp {
    Stamp(of.ino(), of.len(), of.ctime(), of.ctime_nsec())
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
