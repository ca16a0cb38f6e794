//! What is at each path. The disk is asked once for each name, so every part of a decision gets the same answer.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    fs::{self, FileType},
    io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use nix::fcntl::AT_FDCWD;

use super::{
    paths::{self, Resolved},
    shortcut::Shortcut,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Directory,
    File,
    Socket,
    /// Only where links are not followed.
    Link,
    /// A device or a FIFO.
    Other,
}

impl Kind {
    pub(crate) fn of(kind: FileType) -> Self {
        if kind.is_dir() {
            Self::Directory
        } else if kind.is_file() {
            Self::File
        } else if kind.is_socket() {
            Self::Socket
        } else if kind.is_symlink() {
            Self::Link
        } else {
            Self::Other
        }
    }

    pub(crate) fn is_dir(self) -> bool {
        self == Self::Directory
    }

    pub(crate) fn is_file(self) -> bool {
        self == Self::File
    }
}

#[derive(Clone)]
enum Entry {
    Missing,
    Link(PathBuf),
    Found(Kind),
}

/// It fills as it is asked, and never changes the disk. All paths are absolute.
#[derive(Default)]
pub(crate) struct PathTable {
    /// By paths that have no link before their last name. As text they hash much faster.
    entries: Mutex<HashMap<OsString, Entry>>,
    /// Where each path that was asked for leads.
    reals: Mutex<HashMap<OsString, PathBuf>>,
    /// The names in the directories that were listed. They are in lower case, since a file system may ignore case.
    listings: Mutex<HashMap<PathBuf, HashSet<OsString>>>,
    /// The regular files that have more than one name.
    linked: Mutex<HashSet<PathBuf>>,
    shortcut: Mutex<Shortcut>,
}

impl PathTable {
    /// Follows every link in `path`, dangling ones too. Fails only on a loop.
    pub(crate) fn resolve(&self, path: &Path) -> io::Result<Resolved> {
        paths::resolve_with(path, &|place| match self.entry(place) {
            Entry::Link(text) => Some(text),
            Entry::Missing | Entry::Found(_) => None,
        })
    }

    /// Where `path` really leads. A loop of links leads nowhere, so it stands for itself.
    pub(crate) fn real(&self, path: &Path) -> PathBuf {
        let mut reals = self.reals.lock().unwrap_or_else(PoisonError::into_inner);
        let find = || self.resolve(path).map_or_else(|_| path.to_owned(), |found| found.real);
        reals.entry(path.into()).or_insert_with(find).clone()
    }

    /// Of what `path` leads to. `None` if that is nothing.
    pub(crate) fn kind(&self, path: &Path) -> Option<Kind> {
        match self.entry(&self.real(path)) {
            Entry::Found(kind) => Some(kind),
            Entry::Missing | Entry::Link(_) => None,
        }
    }

    /// Whether the real `path` is a regular file with other hard links.
    pub(crate) fn has_other_names(&self, path: &Path) -> bool {
        self.kind(path) == Some(Kind::File) && self.linked.lock().unwrap_or_else(PoisonError::into_inner).contains(path)
    }

    pub(crate) fn is_directory(&self, path: &Path) -> bool {
        self.kind(path) == Some(Kind::Directory)
    }

    /// Whether its last name is a link.
    pub(crate) fn is_link(&self, path: &Path) -> bool {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return false };
        matches!(self.entry(&self.real(directory).join(name)), Entry::Link(_))
    }

    /// The names in the real `directory`. From now on, no call is needed to tell that another is missing there.
    pub(crate) fn list(&self, directory: &Path) -> Vec<OsString> {
        let listed = fs::read_dir(directory).and_then(|entries| entries.map(|it| Ok(it?.file_name())).collect());
        let Ok::<Vec<_>, _>(names) = listed else { return Vec::new() };
        let folded = names.iter().map(|name| name.to_ascii_lowercase()).collect();
        self.listings.lock().unwrap_or_else(PoisonError::into_inner).insert(directory.into(), folded);
        names
    }

    fn is_unlisted(&self, path: &Path) -> bool {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return false };
        let listings = self.listings.lock().unwrap_or_else(PoisonError::into_inner);
        // Where an automounter serves a directory, its listing lacks what a lookup would find. No dot entry is such.
        let is_sure = name.is_ascii() && name.as_encoded_bytes().starts_with(b".");
        is_sure && listings.get(directory).is_some_and(|names| !names.contains(&name.to_ascii_lowercase()))
    }

    /// Takes the real `path` for a directory from now on, as it will be before a command starts. Returns the
    /// directories that are missing on the way, outermost first.
    pub(crate) fn expect_directory(&self, path: &Path) -> Vec<PathBuf> {
        let mut missing: Vec<_> = path.ancestors().take_while(|it| matches!(self.entry(it), Entry::Missing)).collect();
        missing.reverse();
        let above = missing.first().and_then(|outermost| outermost.parent());
        let Some(Entry::Found(Kind::Directory)) = above.map(|above| self.entry(above)) else {
            return Vec::new();
        };
        for directory in &missing {
            self.entries().insert(directory.components().as_path().into(), Entry::Found(Kind::Directory));
        }
        missing.into_iter().map(PathBuf::from).collect()
    }

    fn entry(&self, place: &Path) -> Entry {
        if let Some(known) = self.entries().get(place.as_os_str()) {
            return known.clone();
        }
        let is_in_a_directory = match place.parent() {
            Some(above) if above.parent().is_some() => {
                matches!(self.entry(above), Entry::Found(Kind::Directory))
            }
            _ => true,
        };
        let entry = if is_in_a_directory && !self.is_unlisted(place) { self.look_at(place) } else { Entry::Missing };
        self.entries().insert(place.into(), entry.clone());
        entry
    }

    fn look_at(&self, place: &Path) -> Entry {
        let Ok(found) = self.shortcut.lock().unwrap_or_else(PoisonError::into_inner).stat(AT_FDCWD, place) else {
            return Entry::Missing;
        };
        match found.st_mode & libc::S_IFMT {
            libc::S_IFLNK => fs::read_link(place).map_or(Entry::Missing, Entry::Link),
            libc::S_IFDIR => Entry::Found(Kind::Directory),
            libc::S_IFSOCK => Entry::Found(Kind::Socket),
            libc::S_IFREG => {
                if found.st_nlink > 1 {
                    self.linked.lock().unwrap_or_else(PoisonError::into_inner).insert(place.into());
                }
                Entry::Found(Kind::File)
            }
            _ => Entry::Found(Kind::Other),
        }
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<OsString, Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
