//! A writable shadow of a read-only tree: directories of its own, with links to the tree's entries.
//!
//! A command could have filled either side, so both are walked from descriptors and no link is followed. Every step
//! may be repeated, so two runs can refresh one shadow at once. What fails is left out, which costs only time.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::File,
    io::{self, Read},
    mem,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Component, Path},
    time::UNIX_EPOCH,
};

use nix::{
    dir::Type,
    errno::Errno,
    fcntl::{AtFlags, OFlag, openat, readlinkat},
    sys::stat::{Mode, fstatat, mkdirat},
    unistd::{UnlinkatFlags, symlinkat, unlinkat},
};
use serde::{Deserialize, Serialize};

use crate::base::store::{Draft, dir::Dir};

/// In the shadow, so that whatever empties it also makes the next run start over.
const RECORD: &str = ".palisade-shadow";
const LARGEST_RECORD: u64 = 32 << 20;
const MOST_ENTRIES: usize = 400_000;
const MOST_DIRECTORIES: usize = 50_000;
const MOST_COPIED_BYTES: u64 = 256 << 20;
const DEEPEST: usize = 16;

const CAREFUL: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_NONBLOCK).union(OFlag::O_CLOEXEC);

/// What the shadow gets for one entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Treatment {
    /// A link for a file. For a directory, one of its own, and the same for what is in it.
    Usual,
    /// One link, even for a directory.
    Whole,
    /// A copy of a file, renewed when the original changes.
    Copy,
    Skip,
}

/// A change time, in seconds and nanoseconds.
type Changed = (i64, i64);

/// What the last refresh saw, by relative path. A command can rewrite it, and so spoil its own shadow alone.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    origin: String,
    directories: BTreeMap<String, Changed>,
    copies: BTreeMap<String, Changed>,
}

/// Brings `shadow` up to date with the tree at the real path `origin`, which may be gone. What a command made stays.
pub(crate) fn refresh(shadow: &Dir, origin: &Path, treat: &mut dyn FnMut(&str) -> Treatment) -> io::Result<()> {
    let mut old = read_record(shadow).unwrap_or_default();
    let shared = Dir::open_real(origin, None, false).and_then(|root| enter(root.as_fd(), ".")).ok();
    let new = Record { origin: origin.to_string_lossy().into(), ..Record::default() };
    if old.origin != new.origin {
        for changed in old.directories.values_mut() {
            *changed = Changed::default();
        }
    } else if shared.as_ref().is_some_and(|shared| is_current(&old, shared)) {
        return Ok(());
    }

    let private = enter(shadow.as_fd(), ".")?;
    let mut walk = Walk { origin, treat, old, new, entries_left: MOST_ENTRIES, bytes_left: MOST_COPIED_BYTES };
    if let Some(shared) = &shared {
        // What it got done is recorded, also if it ran into a limit.
        let _ = walk.visit(shared, &private, "");
    }
    // The deepest come first.
    for path in mem::take(&mut walk.old.directories).into_keys().rev() {
        if !walk.new.directories.contains_key(&path) {
            let _ = walk.remove_directory(&private, &path);
        }
    }
    shadow.overwrite(RECORD.as_ref(), &serde_json::to_vec(&walk.new)?)
}

fn read_record(shadow: &Dir) -> Option<Record> {
    let mut bytes = Vec::new();
    let file = shadow.open_regular(RECORD.as_ref(), OFlag::O_RDONLY).ok()?;
    file.take(LARGEST_RECORD).read_to_end(&mut bytes).ok()?;
    let record: Record = serde_json::from_slice(&bytes).ok()?;
    let stays_inside = |path: &String| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
    let is_sound = record.directories.keys().chain(record.copies.keys()).all(stays_inside);
    (is_sound && record.directories.len() <= MOST_DIRECTORIES).then_some(record)
}

fn is_current(record: &Record, shared: &OwnedFd) -> bool {
    for (path, changed) in record.directories.iter().chain(&record.copies) {
        if change_time(shared, path) != Ok(*changed) {
            return false;
        }
    }
    !record.directories.is_empty()
}

struct Walk<'a> {
    origin: &'a Path,
    treat: &'a mut dyn FnMut(&str) -> Treatment,
    old: Record,
    new: Record,
    entries_left: usize,
    bytes_left: u64,
}

impl Walk<'_> {
    fn visit(&mut self, shared: &OwnedFd, private: &OwnedFd, path: &str) -> io::Result<()> {
        let changed = change_time(shared, "")?;
        let is_changed = self.old.directories.get(path) != Some(&changed);
        self.new.directories.insert(path.into(), if is_settled(changed) { changed } else { Changed::default() });
        if is_changed {
            self.remove_stale_links(private, path)?;
        }
        for (name, kind) in self.list(shared)? {
            let below = if path.is_empty() { name.clone() } else { format!("{path}/{name}") };
            // One entry's failure must not cost the others.
            let _ = match ((self.treat)(&below), kind) {
                (Treatment::Skip, _) => continue,
                _ if name.starts_with(".palisade-") => continue,
                (Treatment::Usual | Treatment::Copy, Type::Directory) => self.descend(shared, private, &name, &below),
                (Treatment::Copy, Type::File) => self.copy(shared, private, &name, &below),
                (Treatment::Usual | Treatment::Whole, Type::File | Type::Directory | Type::Symlink) if is_changed => {
                    symlinkat(&self.origin.join(&below), private, &*name).map_err(io::Error::from)
                }
                _ => continue,
            };
        }
        Ok(())
    }

    fn descend(&mut self, shared: &OwnedFd, private: &OwnedFd, name: &str, path: &str) -> io::Result<()> {
        if self.entries_left == 0 || self.new.directories.len() == MOST_DIRECTORIES || path.split('/').count() > DEEPEST
        {
            return Ok(());
        }
        let shared = enter(shared, name)?;
        if mkdirat(private, name, Mode::S_IRWXU).is_ok() {
            // A command may have removed it, with its links.
            self.old.directories.remove(path);
        }
        self.visit(&shared, &enter(private, name)?, path)
    }

    fn copy(&mut self, shared: &OwnedFd, private: &OwnedFd, name: &str, path: &str) -> io::Result<()> {
        let original = File::from(openat(shared, name, CAREFUL, Mode::empty())?);
        let found = original.metadata()?;
        if !found.is_file() || found.len() > self.bytes_left {
            return Ok(());
        }
        let changed = (found.ctime(), found.ctime_nsec());
        if self.old.copies.get(path) != Some(&changed) {
            self.bytes_left -= found.len();
            let mut draft = Draft::new(private, found.mode() & 0o700 | 0o600)?;
            let copied = io::copy(&mut original.take(found.len()), &mut draft.file);
            if copied.is_err() || draft.replace(name.as_ref()).is_err() {
                return Ok(());
            }
        }
        self.new.copies.insert(path.into(), changed);
        Ok(())
    }

    /// Our links are told by their targets. Those go that dangle, or that lead to an earlier origin.
    fn remove_stale_links(&mut self, private: &OwnedFd, path: &str) -> io::Result<()> {
        for (name, kind) in self.list(private)? {
            if kind != Type::Symlink {
                continue;
            }
            let Ok(target) = readlinkat(private, &*name) else { continue };
            let (target, below) = (Path::new(&target), Path::new(path).join(&name));
            let is_stale = if target == self.origin.join(&below) {
                target.symlink_metadata().is_err()
            } else {
                target == Path::new(&self.old.origin).join(&below)
            };
            if is_stale {
                let _ = unlinkat(private, &*name, UnlinkatFlags::NoRemoveDir);
            }
        }
        Ok(())
    }

    /// A tool may take an empty directory for a complete entry.
    fn remove_directory(&mut self, top: &OwnedFd, path: &str) -> io::Result<()> {
        if path.is_empty() {
            return self.remove_stale_links(top, path);
        }
        let mut names: Vec<_> = path.split('/').collect();
        let (name, mut parent) = (names.pop().unwrap_or(path), top.try_clone()?);
        for above in names.into_iter().take(DEEPEST) {
            parent = enter(&parent, above)?;
        }
        self.remove_stale_links(&enter(&parent, name)?, path)?;
        Ok(unlinkat(&parent, name, UnlinkatFlags::RemoveDir)?)
    }

    /// As many entries as the limit leaves. No tool's cache has names that are not UTF-8.
    fn list(&mut self, directory: &OwnedFd) -> io::Result<Vec<(String, Type)>> {
        let mut entries = Vec::new();
        for entry in nix::dir::Dir::from_fd(enter(directory, ".")?)?.iter().take(self.entries_left) {
            self.entries_left -= 1;
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if let Some(name) = name.to_str().filter(|name| ![".", ".."].contains(name))
                && let Some(kind) = entry.file_type().or_else(|| kind_of(directory, name))
            {
                entries.push((name.to_owned(), kind));
            }
        }
        Ok(entries)
    }
}

fn enter(parent: impl AsFd, name: &str) -> io::Result<OwnedFd> {
    Ok(openat(parent, name, CAREFUL | OFlag::O_DIRECTORY, Mode::empty())?)
}

/// For a file system whose listings do not say.
fn kind_of(directory: &OwnedFd, name: &str) -> Option<Type> {
    match fstatat(directory, name, AtFlags::AT_SYMLINK_NOFOLLOW).ok()?.st_mode & libc::S_IFMT {
        libc::S_IFDIR => Some(Type::Directory),
        libc::S_IFREG => Some(Type::File),
        libc::S_IFLNK => Some(Type::Symlink),
        _ => None,
    }
}

fn change_time(directory: &OwnedFd, path: &str) -> Result<Changed, Errno> {
    let found = fstatat(directory, path, AtFlags::AT_SYMLINK_NOFOLLOW | AtFlags::AT_EMPTY_PATH)?;
    Ok((found.st_ctime, found.st_ctime_nsec))
}

/// A second change within the same tick of the file system's clock would not show.
fn is_settled((seconds, _): Changed) -> bool {
    UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_secs().abs_diff(seconds.unsigned_abs()) > 1)
}
