//! Appending to the log: one writer at a time, reading only its last bytes, rotating when full.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt},
    },
    path::Path,
    time::Duration,
};

use nix::fcntl::OFlag;

use super::{
    chain::{Link, MAX_ENDING},
    lock,
};
use crate::base::{
    error::{Context, Result},
    store::Dir,
};

pub(super) const APPEND: OFlag = OFlag::O_RDWR.union(OFlag::O_APPEND).union(OFlag::O_CREAT);
const ROTATE_AT: u64 = 16 << 20;
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// How often one append follows the log to a new file. Only a hostile process gets near it.
const MAX_REOPENS: usize = 1000;
/// How far back, past lines that are not records, a writer looks for one to chain to.
const MAX_SEARCH: u64 = 64 << 20;

/// An open log. Each run opens its own, because the locks belong to the open file.
#[derive(Debug)]
pub(crate) struct Log {
    dir: Dir,
    name: OsString,
    file: File,
    identity: (u64, u64),
    pub(super) rotate_at: u64,
    pub(super) deadline: Duration,
}

impl Log {
    /// Opens or creates the log. No link in `workspace` may lead it elsewhere.
    pub(crate) fn open(path: &Path, workspace: &Path) -> Result<Self> {
        let open = || {
            let (dir, name) = Dir::holding(path, workspace)?;
            let file = dir.open_regular(&name, APPEND)?;
            let (identity, rotate_at, deadline) = (identity(&file)?, ROTATE_AT, LOCK_TIMEOUT);
            io::Result::Ok(Self { dir, name, file, identity, rotate_at, deadline })
        };
        open().context(|| attempt(path))
    }

    /// Chains the JSON object `body` to the log, and gives its hash.
    pub(super) fn append(&mut self, body: &str) -> Result<String> {
        self.append_to_current(body).context(|| attempt(&self.dir.path().join(&self.name)))
    }

    /// Shows readers that the run lives, for as long as this stays on its present file.
    pub(super) fn mark_alive(&self, run_id: &str) {
        lock::mark_alive(&self.file, run_id);
    }

    pub(super) fn identity(&self) -> (u64, u64) {
        self.identity
    }

    fn append_to_current(&mut self, body: &str) -> io::Result<String> {
        for _ in 0..MAX_REOPENS {
            lock::take_turn(&self.file, self.deadline)?;
            // While we waited, another writer may have rotated the file, or a person removed it.
            let now = self.dir.stat(&self.name).filter(|is| (is.st_dev, is.st_ino) == self.identity);
            let size = now.map(|is| is.st_size as u64);
            if let Some(size) = size.filter(|size| *size < self.rotate_at || !self.rotate()) {
                let written = self.write(body, size);
                lock::end_turn(&self.file);
                return written;
            }
            lock::release_all(&self.file);
            let file = self.dir.open_regular(&self.name, APPEND)?;
            (self.identity, self.file) = (identity(&file)?, file);
        }
        Err(io::Error::other("another process keeps replacing it"))
    }

    /// A rename is the whole step, so a crash cannot leave it half done. If it fails, the log grows.
    fn rotate(&self) -> bool {
        let Ok(rotated) = rotated(self.dir.path(), &self.name) else { return false };
        let mut next = self.name.clone();
        next.push(format!(".{}", rotated.last().map_or(1, |(number, _)| u64::from(*number) + 1)));
        self.dir.stat(&next).is_none() && self.dir.rename(&self.name, &next).is_ok()
    }

    fn write(&self, body: &str, size: u64) -> io::Result<String> {
        let (last, ends_in_newline) = last_link(&self.file, size)?;
        let last = last.or_else(|| self.last_rotated_link()).unwrap_or_else(Link::origin);
        let (mut line, link) = last.seal(body);
        if !ends_in_newline {
            line.insert(0, '\n');
        }
        // Take back half a line. If that fails too, the next writer steps over it.
        (&self.file).write_all(line.as_bytes()).inspect_err(|_| drop(self.file.set_len(size)))?;
        Ok(link.hash)
    }

    fn last_rotated_link(&self) -> Option<Link> {
        rotated(self.dir.path(), &self.name).ok()?.iter().rev().find_map(|(_, name)| {
            let file = self.dir.open_regular(name, OFlag::O_RDONLY).ok()?;
            last_link(&file, file.metadata().ok()?.len()).ok()?.0
        })
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        lock::release_all(&self.file);
    }
}

fn attempt(path: &Path) -> String {
    format!("cannot write the audit log {} (--audit-log chooses another)", path.display())
}

pub(super) fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|is| (is.dev(), is.ino()))
}

/// The files `NAME.1`, `NAME.2`, ... in `dir`, oldest first.
pub(super) fn rotated(dir: &Path, name: &OsStr) -> io::Result<Vec<(u32, OsString)>> {
    let number = |entry: &OsStr| {
        let digits = entry.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b".")?;
        str::from_utf8(digits).ok()?.parse().ok()
    };
    let names = fs::read_dir(dir)?.filter_map(|entry| Some(entry.ok()?.file_name()));
    let mut found: Vec<_> = names.filter_map(|entry| Some((number(&entry)?, entry))).collect();
    found.sort();
    Ok(found)
}

/// The last whole record among the first `size` bytes, and whether they end a line.
fn last_link(file: &File, size: u64) -> io::Result<(Option<Link>, bool)> {
    let mut buffer = [0; 4 * MAX_ENDING];
    let (mut end, mut ends_in_newline) = (size, true);
    while end > size.saturating_sub(MAX_SEARCH) {
        let start = end.saturating_sub(buffer.len() as u64);
        let window = &mut buffer[..(end - start) as usize];
        file.read_exact_at(window, start)?;
        let mut lines = window.rsplit(|byte| *byte == b'\n');
        if end == size {
            ends_in_newline = window.ends_with(b"\n");
        } else {
            lines.next();
        }
        let link = lines.find_map(Link::parse);
        if link.is_some() || start == 0 {
            return Ok((link, ends_in_newline));
        }
        // Windows overlap, so that one of them holds each ending whole.
        end = start + MAX_ENDING as u64;
    }
    Ok((None, ends_in_newline))
}
