//! Which paths git tracks, from its index: versions 2 to 4, whole or split.

use crate::base::paths;
use std::{
    ffi::OsStr,
    io::Read,
    ops::Range,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use super::Repository;
use crate::base::{
    error::{Result, bail},
    files::open_regular,
};

/// For the file, and for its names once they are spelled out.
const LARGEST_INDEX: usize = 512 << 20;
/// Times, device, inode, mode, owner and size.
const STAT_BYTES: usize = 40;
const NAME_LENGTH: u16 = 0x0fff;
const EXTENDED: u16 = 0x4000;
const INTENT_TO_ADD: u16 = 0x2000;

/// Takes and gives paths that start with the root of the checkout.
#[derive(Debug, Default)]
pub(crate) struct Index {
    root: PathBuf,
    /// All names, one after the other.
    names: Vec<u8>,
    /// In the order of their names. A sparse directory's name ends with a slash.
    entries: Vec<IndexEntry>,
}

#[derive(Debug, Clone)]
struct IndexEntry {
    name: Range<usize>,
    /// Not so after `git add --intent-to-add`.
    has_content: bool,
    /// The low bits of the file's inode and of its time of change, when git last looked.
    identity: [u32; 2],
}

/// Changes whenever the index is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct IndexStamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

/// `None` if there is no index.
pub(crate) fn index_stamp(repository: &Repository) -> Option<IndexStamp> {
    let file = repository.git_dir.join("index").metadata().ok()?;
    Some(IndexStamp { inode: file.ino(), size: file.size(), changed: (file.ctime(), file.ctime_nsec()) })
}

impl Index {
    /// A missing or damaged index tracks nothing.
    pub(crate) fn read(repository: &Repository) -> Result<Self> {
        let git_dir = &repository.git_dir;
        Self::parse(repository, &read_whole(&git_dir.join("index"))?, &|name| read_whole(&git_dir.join(name)))
    }

    /// The same from bytes. `read_shared` gives the file in the git directory that a split index names.
    pub(crate) fn parse(
        repository: &Repository,
        bytes: &[u8],
        read_shared: &dyn Fn(&str) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        // The file does not name its hash, but its lengths add up only for the right one: SHA-1 or SHA-256.
        for hash_bytes in [20, 32] {
            let mut names = Vec::new();
            let mut entries = None;
            if let Some(file) = parse_file(bytes, hash_bytes, &mut names) {
                entries = with_shared_entries(file, hash_bytes, &mut names, read_shared)?;
            }
            if names.len() > LARGEST_INDEX {
                return too_large(&repository.git_dir.join("index"));
            }
            let Some(mut entries) = entries else { continue };
            entries.retain(|entry| entry.has_content && !entry.name.is_empty());
            entries.sort_by_key(|entry| &names[entry.name.clone()]);
            // A file in conflict has an entry for each side.
            entries.dedup_by_key(|entry| &names[entry.name.clone()]);
            return Ok(Self { root: repository.root.clone(), names, entries });
        }
        Ok(Self::default())
    }

    /// False if it was missing or damaged.
    pub(crate) fn is_intact(&self) -> bool {
        !self.root.as_os_str().is_empty()
    }

    /// Whether git made it from this very checkout. No command can choose a file's inode and time of change.
    pub(super) fn describes_its_checkout(&self) -> bool {
        self.entries.iter().any(|entry| {
            let file = self.root.join(OsStr::from_bytes(&self.names[entry.name.clone()]));
            file.symlink_metadata().is_ok_and(|found| [found.ino() as u32, found.ctime() as u32] == entry.identity)
                && paths::meets_no_link(&file)
        })
    }

    /// Whether git has the content of `file`. The index does not show that inside a sparse directory.
    pub(crate) fn tracks(&self, file: &Path) -> bool {
        self.name_of(file).is_some_and(|name| self.first_from(&name) == Some(&name))
    }

    /// Whether anything at or below `path` is tracked. Inside a sparse directory, anything may be.
    pub(crate) fn tracks_at_or_below(&self, path: &Path) -> bool {
        let Some(mut name) = self.name_of(path) else {
            return self.root.starts_with(path) && !self.entries.is_empty();
        };
        if self.tracks(path) {
            return true;
        }
        name.push(b'/');
        for slash in memchr::memchr_iter(b'/', &name) {
            if self.first_from(&name[..=slash]) == Some(&name[..=slash]) {
                return true;
            }
        }
        self.first_from(&name).is_some_and(|first| first.starts_with(&name))
    }

    /// The tracked files whose own name, without the directory, is `wanted`.
    pub(crate) fn tracked_named(&self, wanted: impl Fn(&OsStr) -> bool) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for entry in &self.entries {
            let name = &self.names[entry.name.clone()];
            let mut parts = name.rsplit(|byte| *byte == b'/');
            // A forged name must not lead out of the checkout.
            if wanted(OsStr::from_bytes(parts.clone().next().unwrap_or_default()))
                && parts.all(|part| !matches!(part, b"" | b"." | b".."))
            {
                found.push(self.root.join(OsStr::from_bytes(name)));
            }
        }
        found
    }

    /// How the index would spell `path`, if it is below the root.
    fn name_of(&self, path: &Path) -> Option<Vec<u8>> {
        let relative: PathBuf = path.strip_prefix(&self.root).ok()?.components().collect();
        Some(relative.into_os_string().into_encoded_bytes()).filter(|name| !name.is_empty())
    }

    /// The first tracked name that is not before `name`.
    fn first_from(&self, name: &[u8]) -> Option<&[u8]> {
        let position = self.entries.partition_point(|entry| &self.names[entry.name.clone()] < name);
        Some(&self.names[self.entries.get(position)?.name.clone()])
    }
}

/// Empty if the file cannot be read.
fn read_whole(path: &Path) -> Result<Vec<u8>> {
    let Ok(file) = open_regular(path) else { return Ok(Vec::new()) };
    let size = file.metadata().map_or(0, |found| found.len());
    if size > LARGEST_INDEX as u64 {
        return too_large(path);
    }
    let mut bytes = Vec::with_capacity(size as usize);
    if file.take(size).read_to_end(&mut bytes).is_err() {
        bytes.clear();
    }
    Ok(bytes)
}

fn too_large<T>(path: &Path) -> Result<T> {
    bail!("git's index {} holds more than 512 MiB; rebuild it, or use a sparse index", path.display())
}

struct IndexFile<'a> {
    entries: Vec<IndexEntry>,
    /// The `link` extension of a split index: the shared index's hash, then two bitmaps of its entries.
    link: Option<&'a [u8]>,
    checksum: &'a [u8],
}

/// `None` if the file is damaged.
fn parse_file<'a>(bytes: &'a [u8], hash_bytes: usize, names: &mut Vec<u8>) -> Option<IndexFile<'a>> {
    let (body, checksum) = bytes.split_at(bytes.len().checked_sub(hash_bytes)?);
    let mut rest = body.strip_prefix(b"DIRC")?;
    let version = take_u32(&mut rest).filter(|version| (2..=4).contains(version))?;
    let mut file = IndexFile { entries: Vec::new(), link: None, checksum };
    let mut previous = 0..0;
    for _ in 0..take_u32(&mut rest)? {
        let before = rest.len();
        let stat = rest.split_off(..STAT_BYTES + hash_bytes)?;
        let identity = [u32::from_be_bytes(take(&mut &stat[20..])?), u32::from_be_bytes(take(&mut &stat[..])?)];
        let flags = u16::from_be_bytes(take(&mut rest)?);
        let more_flags = if flags & EXTENDED == 0 { 0 } else { u16::from_be_bytes(take(&mut rest)?) };
        let start = names.len();
        if version == 4 {
            // This version gives only what differs from the name before.
            let kept = previous.len().checked_sub(take_varint(&mut rest)?)?;
            names.extend_from_within(previous.start..previous.start + kept);
        }
        names.extend_from_slice(rest.split_off(..memchr::memchr(0, rest)?)?);
        let padding = if version == 4 { 1 } else { 8 - (before - rest.len()) % 8 };
        rest.split_off(..padding)?;
        previous = start..names.len();
        if previous.len().min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH) || names.len() > LARGEST_INDEX {
            return None;
        }
        file.entries.push(IndexEntry {
            name: previous.clone(),
            has_content: more_flags & INTENT_TO_ADD == 0,
            identity,
        });
    }
    while !rest.is_empty() {
        let signature = take(&mut rest)?;
        let size = take_u32(&mut rest)?;
        let data = rest.split_off(..size)?;
        match &signature {
            b"link" => file.link = Some(data),
            // An extension that starts with a capital is optional. Git refuses any other that it does not know.
            b"sdir" | [b'A'..=b'Z', ..] => {}
            _ => return None,
        }
    }
    Some(file)
}

/// All the entries that `file` stands for. `None` if it or its shared index is damaged.
fn with_shared_entries(
    file: IndexFile<'_>,
    hash_bytes: usize,
    names: &mut Vec<u8>,
    read_shared: &dyn Fn(&str) -> Result<Vec<u8>>,
) -> Result<Option<Vec<IndexEntry>>> {
    let Some(link) = file.link else { return Ok(Some(file.entries)) };
    let Some((hash, bitmaps)) = link.split_at_checked(hash_bytes) else { return Ok(None) };
    if hash.iter().all(|byte| *byte == 0) {
        return Ok(Some(file.entries));
    }
    let hex: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    let bytes = read_shared(&format!("sharedindex.{hex}"))?;
    match parse_file(&bytes, hash_bytes, names) {
        Some(shared) if shared.checksum == hash => Ok(merge(shared.entries, file.entries, bitmaps)),
        _ => Ok(None),
    }
}

/// The first of `changes` replace shared entries, whose names they keep. The others are new.
fn merge(mut shared: Vec<IndexEntry>, changes: Vec<IndexEntry>, mut bitmaps: &[u8]) -> Option<Vec<IndexEntry>> {
    let mut changes = changes.into_iter();
    if !bitmaps.is_empty() {
        let deleted = take_bitmap(&mut bitmaps, shared.len())?;
        for position in take_bitmap(&mut bitmaps, shared.len())? {
            shared[position].has_content = changes.next()?.has_content;
        }
        for position in deleted {
            shared[position].has_content = false;
        }
    }
    shared.extend(changes);
    Some(shared)
}

/// The positions of the set bits in an EWAH bitmap. `None` unless all are below `limit`.
fn take_bitmap(rest: &mut &[u8], limit: usize) -> Option<Vec<usize>> {
    let _bit_count = take_u32(rest)?;
    let word_count = take_u32(rest)?;
    let mut words = rest.split_off(..word_count.checked_mul(8)?)?;
    let _last_marker = take_u32(rest)?;
    let mut set = Vec::new();
    let mut position = 0usize;
    while !words.is_empty() {
        // From its lowest bit, a marker has: a bit, how many words are filled with it, how many plain words follow.
        let marker = u64::from_be_bytes(take(&mut words)?);
        let run_end = position.checked_add(usize::try_from((marker >> 1 & 0xffff_ffff) * 64).ok()?)?;
        if marker & 1 == 1 {
            if run_end > limit {
                return None;
            }
            set.extend(position..run_end);
        }
        position = run_end;
        for _ in 0..marker >> 33 {
            let word = u64::from_be_bytes(take(&mut words)?);
            for bit in 0..64 {
                if word >> bit & 1 == 1 {
                    if position >= limit {
                        return None;
                    }
                    set.push(position);
                }
                position = position.checked_add(1)?;
            }
        }
    }
    Some(set)
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn take_u32(rest: &mut &[u8]) -> Option<usize> {
    u32::from_be_bytes(take(rest)?).try_into().ok()
}

/// Git's variable-length number.
fn take_varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let [byte] = take(rest)?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
