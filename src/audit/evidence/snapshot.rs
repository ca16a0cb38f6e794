//! Fingerprints the files that git can see: their paths, kinds and contents.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::Path,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open, openat, readlinkat},
    sys::stat::Mode,
};
use sha2::{Digest, Sha256};

use crate::base::{
    error::{Context, Error, Result, bail},
    store::hex,
};

/// Gives the output of `git ls-files -z --cached --others --exclude-standard` in a directory.
pub(crate) type Lister<'a> = &'a dyn Fn(&Path) -> Result<Vec<u8>>;

const DIRECTORY: OFlag = OFlag::O_PATH.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);
/// Paths that a thread takes at a time. Neighbours share a directory, which is opened once.
const BATCH: usize = 32;
const MAX_THREADS: usize = 8;
const MAX_NESTING: usize = 16;
const MAX_IGNORED: usize = 10_000;
/// The ending of a file of signed statements, which can so be committed beside what it speaks of.
const BUNDLE: &[u8] = b".intoto.jsonl";

/// What one capture may cost.
#[derive(Debug, Clone, Copy)]
pub(super) struct Budget {
    pub files: usize,
    pub bytes: u64,
    pub time: Duration,
}

pub(super) const BUDGET: Budget = Budget { files: 250_000, bytes: 4 << 30, time: Duration::from_secs(60) };

/// A path relative to the workspace, and the hash of its kind and content.
type Entry = (Vec<u8>, [u8; 32]);

#[derive(Debug, Default)]
pub(super) struct Snapshot {
    /// Sorted by path.
    pub entries: Vec<Entry>,
}

impl Snapshot {
    pub(super) fn digest(&self) -> String {
        let mut hasher = Sha256::new();
        for (path, hash) in &self.entries {
            [path, &[0][..], hash].iter().for_each(|part| hasher.update(part));
        }
        hex(&hasher.finalize())
    }

    /// The topmost paths that it does not cover, directories first.
    pub(super) fn ignored(&self, workspace: &Path) -> Vec<String> {
        let (mut directories, mut covered) = (BTreeSet::from([Path::new("")]), HashSet::new());
        for (path, _) in &self.entries {
            let path = Path::new(OsStr::from_bytes(path));
            covered.insert(path.as_os_str());
            for above in path.ancestors().skip(1) {
                if !covered.insert(above.as_os_str()) {
                    break;
                }
                directories.insert(above);
            }
        }
        let mut found = Vec::new();
        for directory in directories {
            for entry in fs::read_dir(workspace.join(directory)).into_iter().flatten().flatten() {
                let path = directory.join(entry.file_name());
                if !covered.contains(path.as_os_str()) && !path.ends_with(".git") && !path.ends_with("__pycache__") {
                    let is_file = !entry.file_type().is_ok_and(|kind| kind.is_dir());
                    found.extend(path.to_str().map(|path| (is_file, path.to_owned())));
                }
            }
        }
        found.sort_unstable();
        found.into_iter().take(MAX_IGNORED).map(|(_, path)| path).collect()
    }
}

/// Fingerprints all but the paths in `except`. An error says why the capture is incomplete.
pub(super) fn capture(workspace: &Path, lister: Lister, except: &BTreeSet<String>, budget: Budget) -> Result<Snapshot> {
    let root = open(workspace, DIRECTORY, Mode::empty()).context(|| format!("cannot open {}", workspace.display()))?;
    let reader = Reader { root, budget, began: Instant::now(), bytes: AtomicU64::new(0) };
    let is_wanted =
        |path: &[u8]| !path.ends_with(BUNDLE) && !str::from_utf8(path).is_ok_and(|path| except.contains(path));
    let mut entries = Vec::new();
    let mut repositories = vec![(Vec::new(), 0)];
    while let Some((prefix, depth)) = repositories.pop() {
        let dir = workspace.join(OsStr::from_bytes(&prefix));
        let listing = lister(&dir).context(|| format!("cannot list {}", dir.display()))?;
        let names = listing.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        let mut paths: Vec<_> = names
            .map(|name| [&prefix, name.strip_suffix(b"/").unwrap_or(name)].concat())
            .filter(|path| is_wanted(path))
            .take(budget.files + 1)
            .collect();
        if entries.len() + paths.len() > budget.files {
            bail!("more than the budget of {} files", budget.files);
        }
        paths.sort_unstable();
        paths.dedup();
        for (index, found) in reader.read_all(&paths)? {
            let path = &paths[index];
            match found {
                Found::Content(hash) => entries.push((path.clone(), hash)),
                Found::Nothing => {}
                Found::Directory => {
                    let inner = [path, &b"/"[..]].concat();
                    if is_repository(workspace, &inner, &paths)? {
                        if depth == MAX_NESTING {
                            bail!("repositories are nested more than {MAX_NESTING} deep");
                        }
                        repositories.push((inner, depth + 1));
                    }
                }
            }
        }
    }
    entries.sort_unstable();
    entries.dedup();
    Ok(Snapshot { entries })
}

/// Git lists a directory if it is a submodule or another repository, or has replaced a file.
fn is_repository(workspace: &Path, inner: &[u8], listed: &[Vec<u8>]) -> Result<bool> {
    let dir = workspace.join(OsStr::from_bytes(inner));
    if dir.join(".git").symlink_metadata().is_ok() {
        return Ok(true);
    }
    let next = listed.get(listed.partition_point(|path| **path < *inner));
    let is_empty = || fs::read_dir(&dir).is_ok_and(|mut entries| entries.next().is_none());
    if !next.is_some_and(|path| path.starts_with(inner)) && !is_empty() {
        bail!("git cannot see the files in {}: is the submodule checked out?", dir.display());
    }
    Ok(false)
}

enum Found {
    Content([u8; 32]),
    Directory,
    Nothing,
}

struct Reader {
    root: OwnedFd,
    budget: Budget,
    began: Instant,
    bytes: AtomicU64,
}

impl Reader {
    fn read_all(&self, paths: &[Vec<u8>]) -> Result<Vec<(usize, Found)>> {
        let next = AtomicUsize::new(0);
        // Few files can still be large ones, so small lists are shared out one by one.
        let batch = (paths.len() / (MAX_THREADS * BATCH)).clamp(1, BATCH);
        let work = || {
            let (mut found, mut buffer, mut held) = (Vec::new(), vec![0; 128 << 10], None);
            loop {
                let start = next.fetch_add(batch, Relaxed);
                if start >= paths.len() {
                    return Ok(found);
                }
                for (index, path) in paths.iter().enumerate().skip(start).take(batch) {
                    let read = self.read(path, &mut held, &mut buffer);
                    let read = read.inspect_err(|_| next.store(paths.len(), Relaxed));
                    found.push((index, read.context(|| format!("at {}", path.escape_ascii()))?));
                }
            }
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        thread::scope(|scope| {
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..threads.min(paths.len())).filter_map(spawn).collect();
            let mut found = work()?;
            for other in others {
                found.extend(other.join().unwrap_or_else(|_| Err(Error::new("a thread failed")))?);
            }
            Ok(found)
        })
    }

    fn read<'p>(&self, path: &'p [u8], held: &mut Option<(&'p [u8], OwnedFd)>, buffer: &mut [u8]) -> io::Result<Found> {
        if path.split(|byte| *byte == b'/').any(|name| matches!(name, b"" | b"." | b"..")) {
            return Err(io::Error::other("the path does not stay in the workspace"));
        }
        let (parent, name) = path.split_at(memchr::memrchr(b'/', path).map_or(0, |at| at + 1));
        let dir = match held {
            Some((at, dir)) if *at == parent => dir,
            _ => match self.descend(parent) {
                // A link that has replaced a directory is listed by itself.
                Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => return Ok(Found::Nothing),
                opened => &held.insert((parent, opened?)).1,
            },
        };
        let careful = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let content = |parts: &[&[u8]]| Found::Content(Sha256::digest(parts.concat()).into());
        let file = match openat(dir, name, OFlag::O_RDONLY | careful, Mode::empty()) {
            Err(Errno::ENOENT) => return Ok(Found::Nothing),
            Err(Errno::ELOOP) => return Ok(content(&[b"l", readlinkat(dir, name)?.as_bytes()])),
            Err(Errno::ENXIO) => return Ok(content(&[b"s"])),
            opened => File::from(opened?),
        };
        let metadata = file.metadata()?;
        Ok(match metadata.file_type() {
            kind if kind.is_file() => Found::Content(self.hash(file, &metadata, buffer)?),
            kind if kind.is_dir() => Found::Directory,
            _ => content(&[b"s"]),
        })
    }

    /// Opens a directory beneath the workspace, following no link.
    fn descend(&self, path: &[u8]) -> nix::Result<OwnedFd> {
        let enter = |dir: &OwnedFd, name: &[u8]| openat(dir, name, DIRECTORY | OFlag::O_NOFOLLOW, Mode::empty());
        let mut names = path.split(|byte| *byte == b'/').filter(|name| !name.is_empty());
        let first = enter(&self.root, names.next().unwrap_or(b"."))?;
        names.try_fold(first, |dir, name| enter(&dir, name))
    }

    fn hash(&self, mut file: File, is: &fs::Metadata, buffer: &mut [u8]) -> io::Result<[u8; 32]> {
        let Budget { bytes, time, .. } = self.budget;
        if is.len() > bytes || self.bytes.fetch_add(is.len(), Relaxed) + is.len() > bytes {
            return Err(io::Error::other(format!("more than the budget of {} MiB", bytes >> 20)));
        }
        // Like git, keep one bit of the mode: the rest depends on the umask of each checkout.
        let mut hasher = Sha256::new_with_prefix(if is.mode() & 0o100 == 0 { b"f" } else { b"x" });
        let mut total = 0;
        loop {
            if self.began.elapsed() > time {
                return Err(io::Error::other(format!("more than the budget of {time:?}")));
            }
            let count = match file.read(buffer) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                read => read?,
            };
            hasher.update(&buffer[..count]);
            total += count as u64;
            if total == is.len() && count < buffer.len() {
                return Ok(hasher.finalize().into());
            }
            if count == 0 || total > is.len() {
                return Err(io::Error::other("it changed while it was read"));
            }
        }
    }
}
