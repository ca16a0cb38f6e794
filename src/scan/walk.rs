//! Walks one tree for the names that matter.
//!
//! Listing a large tree takes too long for every run. A directory's change time moves whenever a name in it does,
//! and cannot be set back, so a directory is listed again only if that time differs from the remembered one.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    thread,
    time::{SystemTime, UNIX_EPOCH},
};

use nix::{
    errno::Errno,
    sched::{sched_getaffinity, sched_getcpu, sched_setaffinity},
    sys::stat::FileStat,
    unistd::{AccessFlags, Pid, access, geteuid},
};

use super::{
    cache::Cache,
    listed::{FileList, is_generated},
};
use crate::base::{
    files::{CONFIG_FILES, is_dotenv},
    patterns::Patterns,
    shortcut::Shortcut,
};

/// A smaller tree is listed faster than its memory is read.
const WORTH_REMEMBERING: usize = 500;
/// Directories, each of which takes about a microsecond to look at.
const WORTH_A_THREAD: usize = 400;
/// A change this recent could be followed by another with the same time stamp.
const UNSETTLED_SECONDS: i64 = 2;

// A record is one of these, a relative path and a NUL. A directory's has its stamp before the path.
const DIRECTORY: u8 = b'D';
const NOTABLE: u8 = b'N';
const BARE: u8 = b'B';
const LOCKED: u8 = b'L';
const UNLISTED: u8 = b'U';
const STAMP_BYTES: usize = 16;
/// It equals no stamp, so the directory is listed again.
const NO_STAMP: [u8; STAMP_BYTES] = [b'-'; STAMP_BYTES];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    Whole,
    TopLevel,
}

/// What to note, beside the names that always matter.
#[derive(Default)]
pub(super) struct Wanted {
    pub hide: Patterns,
    pub protect: Patterns,
    pub auto_run: FileList,
    pub credentials: FileList,
}

impl Wanted {
    fn identity(&self) -> Vec<u8> {
        [self.hide.identity(), self.protect.identity(), self.auto_run.identity(), self.credentials.identity()].join(&1)
    }

    fn includes(&self, entry: &fs::DirEntry, name: &OsStr) -> bool {
        let matches = |patterns: &Patterns| !patterns.is_empty() && patterns.matching(&entry.path()).is_some();
        self.auto_run.starts_with(name)
            || self.credentials.starts_with(name)
            || matches(&self.hide)
            || matches(&self.protect)
    }

    /// Of a generated directory only the top level is looked at, unless a pattern could match further down.
    fn goes_below(&self, root: &Path, directory: &Path) -> bool {
        let reaches = |patterns: &Patterns| patterns.may_match_below(&root.join(directory));
        !is_generated(directory) || reaches(&self.hide) || reaches(&self.protect)
    }
}

#[derive(Debug, Default)]
pub(super) struct Walked {
    /// `.env` files, `.git` entries, configs or their directories, and whatever is wanted.
    pub notable: Vec<PathBuf>,
    /// Git directories under another name than `.git`.
    pub bare: Vec<PathBuf>,
    /// Directories that their owner cannot list now, but could open again during the run.
    pub locked: Vec<PathBuf>,
    /// Other directories that could not be listed, though a file in them may be readable.
    pub unlisted: Vec<PathBuf>,
}

/// `state` is a directory beyond the command's reach. It fails if `root` itself cannot be listed.
pub(super) fn walk(root: &Path, depth: Depth, wanted: &Wanted, state: &Path) -> io::Result<Walked> {
    let handle = File::open(root.join("."))?;
    let cache = Cache::open(state, &[root.as_os_str().as_bytes(), &[0, depth as u8], &wanted.identity()].concat());
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64);
    let mut walk = Walk { root, depth, handle, wanted, now, records: Vec::new(), entries_seen: 0 };
    let remembered = cache.records();
    walk.update(remembered);
    if walk.records != remembered && (cache.exists() || walk.entries_seen >= WORTH_REMEMBERING) {
        cache.keep(&walk.records);
    }
    let mut found = Walked::default();
    for record in records(&walk.records) {
        let list = match record[0] {
            NOTABLE => &mut found.notable,
            BARE => &mut found.bare,
            LOCKED => &mut found.locked,
            UNLISTED => &mut found.unlisted,
            _ => continue,
        };
        list.push(if record.len() == 1 { root.into() } else { root.join(OsStr::from_bytes(&record[1..])) });
    }
    Ok(found)
}

fn records(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(0, bytes).map(move |end| &bytes[std::mem::replace(&mut start, end + 1)..end])
}

fn directory_in(record: &[u8]) -> Option<(&[u8], &Path)> {
    let (stamp, path) = record.strip_prefix(&[DIRECTORY])?.split_at_checked(STAMP_BYTES)?;
    Some((stamp, Path::new(OsStr::from_bytes(path))))
}

fn starts_a_config(name: &OsStr) -> bool {
    CONFIG_FILES
        .iter()
        .any(|file| file.as_bytes().strip_prefix(name.as_bytes()).is_some_and(|rest| matches!(rest, [] | [b'/', ..])))
}

/// Some schedulers keep a new thread behind its parent for longer than the whole job takes.
fn leave_cpu(busy: usize) -> nix::Result<()> {
    let this_thread = Pid::from_raw(0);
    let mut allowed = sched_getaffinity(this_thread)?;
    allowed.unset(busy)?;
    sched_setaffinity(this_thread, &allowed)
}

struct Walk<'a> {
    root: &'a Path,
    depth: Depth,
    handle: File,
    wanted: &'a Wanted,
    now: i64,
    records: Vec<u8>,
    entries_seen: usize,
}

impl Walk<'_> {
    fn update(&mut self, remembered: &[u8]) {
        let mut waiting = if remembered.is_empty() { vec![PathBuf::new()] } else { Vec::new() };
        let directories: Vec<_> = records(remembered).filter_map(directory_in).collect();
        let (mut verdicts, mut unchanged) = (self.unchanged(&directories).into_iter(), false);
        for record in records(remembered) {
            if let Some((_, path)) = directory_in(record) {
                unchanged = verdicts.next().unwrap_or_default();
                if !unchanged {
                    waiting.push(path.to_owned());
                }
            }
            if unchanged {
                self.records.extend_from_slice(record);
                self.records.push(0);
            }
        }
        if waiting.is_empty() {
            return;
        }
        let known: HashSet<&Path> = directories.iter().map(|(_, path)| *path).collect();
        while let Some(path) = waiting.pop() {
            waiting.extend(self.visit(&path).into_iter().filter(|below| !known.contains(below.as_path())));
        }
    }

    /// Whether each directory still has its stamp. Many are shared out among the CPUs.
    fn unchanged(&self, directories: &[(&[u8], &Path)]) -> Vec<bool> {
        if directories.len() < 2 * WORTH_A_THREAD {
            return self.compare(directories);
        }
        let cpus = thread::available_parallelism().map_or(1, usize::from);
        let share = directories.len().div_ceil(cpus).max(WORTH_A_THREAD);
        let (own, rest) = directories.split_at(share);
        let busy = sched_getcpu();
        thread::scope(|scope| {
            let mut helpers = Vec::new();
            for part in rest.chunks(share) {
                let help = move || {
                    let _ = busy.and_then(leave_cpu);
                    self.compare(part)
                };
                helpers.push((part, thread::Builder::new().spawn_scoped(scope, help)));
            }
            thread::yield_now();
            let mut verdicts = self.compare(own);
            for (part, helper) in helpers {
                match helper.map(|helper| helper.join()) {
                    Ok(Ok(more)) => verdicts.extend(more),
                    _ => verdicts.extend(self.compare(part)),
                }
            }
            verdicts
        })
    }

    fn compare(&self, directories: &[(&[u8], &Path)]) -> Vec<bool> {
        let mut shortcut = Shortcut::default();
        let mut stamp_of = |path| self.stamp(&self.stat(path, &mut shortcut).ok()?);
        directories.iter().map(|(stamp, path)| stamp_of(path).is_some_and(|now| now == *stamp)).collect()
    }

    fn stat(&self, path: &Path, shortcut: &mut Shortcut) -> nix::Result<FileStat> {
        let found = shortcut.stat(&self.handle, if path.as_os_str().is_empty() { Path::new(".") } else { path })?;
        if found.st_mode & libc::S_IFMT == libc::S_IFDIR { Ok(found) } else { Err(Errno::ENOTDIR) }
    }

    fn stamp(&self, found: &FileStat) -> Option<[u8; STAMP_BYTES]> {
        let mixed = (found.st_ctime as u64).wrapping_mul(1_000_000_000).wrapping_add(found.st_ctime_nsec as u64)
            ^ found.st_ino.rotate_left(32);
        (found.st_ctime + UNSETTLED_SECONDS < self.now)
            .then(|| std::array::from_fn(|index| b'a' + (mixed >> (4 * index) & 15) as u8))
    }

    fn note(&mut self, head: &[u8], path: &Path) {
        self.records.extend([head, path.as_os_str().as_bytes(), &[0]].concat());
    }

    fn note_directory(&mut self, stamp: [u8; STAMP_BYTES], path: &Path) {
        self.note(&[&[DIRECTORY][..], &stamp].concat(), path);
    }

    /// Records one directory, and returns those in it that are to be listed too.
    fn visit(&mut self, path: &Path) -> Vec<PathBuf> {
        let start = self.records.len();
        let cause = match self.list(path) {
            Ok(below) => return below,
            Err(cause) => cause,
        };
        self.records.truncate(start);
        if matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR)) {
            return Vec::new();
        }
        self.note_directory(NO_STAMP, path);
        // Where this user cannot even enter, neither can the command.
        if access(&self.root.join(path), AccessFlags::X_OK) != Err(Errno::EACCES) {
            self.note(&[UNLISTED], path);
        }
        Vec::new()
    }

    fn list(&mut self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let found = self.stat(path, &mut Shortcut::default())?;
        self.note_directory(self.stamp(&found).unwrap_or(NO_STAMP), path);
        let is_locked = found.st_mode & 0o500 != 0o500 && found.st_uid == geteuid().as_raw();
        // Root can usually list it all the same.
        if is_locked && File::open(self.root.join(path).join(".")).is_err() {
            self.note(&[LOCKED], path);
            return Ok(Vec::new());
        }
        let goes_below = self.depth == Depth::Whole && self.wanted.goes_below(self.root, path);
        let (mut below, mut parts_of_git) = (Vec::new(), 0);
        for entry in fs::read_dir(self.root.join(path))? {
            self.entries_seen += 1;
            let entry = entry?;
            let name = entry.file_name();
            let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let is_own = name == ".git" || starts_a_config(&name) || (is_dotenv(&name) && !is_dir);
            if is_own || self.wanted.includes(&entry, &name) {
                self.note(&[NOTABLE], &path.join(&name));
            }
            parts_of_git += usize::from(["HEAD", "objects", "refs"].iter().any(|part| name == *part));
            if is_dir && goes_below && name != ".git" {
                below.push(path.join(name));
            }
        }
        if parts_of_git == 3 {
            self.note(&[BARE], path);
        }
        Ok(below)
    }
}
