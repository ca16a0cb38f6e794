//! A workspace's own `/tmp`, which outlasts its runs.
//!
//! Between runs its entries lie in a *store*. With namespaces, the store is mounted at `/tmp`. Without, they are moved
//! into the host's `/tmp` while a run lasts, and a *mark* in the state directory tells each from the host's own.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, Metadata},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, symlink},
    },
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use crate::base::store::digest;

pub(crate) const TMP: &str = "/tmp";
pub(crate) const SHARED_MEMORY: &str = "/dev/shm";
/// The mode of an empty entry in the store that is there only to be mounted on.
pub(crate) const MOUNT_POINT_MODE: u32 = 0o1000;

#[derive(Debug, Clone)]
pub(crate) struct Tmp {
    /// What `$TMPDIR` names. It is an ordinary write grant.
    pub tmpdir: PathBuf,
    pub store: PathBuf,
    pub marks: Marks,
    /// The names directly in `/tmp` that mean the host's file. They need not exist.
    pub hosts_names: BTreeSet<PathBuf>,
}

/// Whose an entry is that a run has made in the host's `/tmp` or `/dev/shm`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ownership {
    /// The workspace's alone. It leaves when the last run ends.
    Private,
    /// The host's too, so it stays where it is.
    Shared,
}

/// A directory of links, each named by the hash of a path. Their text says which file had that path.
#[derive(Debug, Clone)]
pub(crate) struct Marks(pub PathBuf);

impl Marks {
    /// Marks the file that is at `path` now, or removes the mark if there is none.
    pub(crate) fn set(&self, path: &Path, ownership: Ownership) {
        let place = self.place(path);
        let Ok(found) = path.symlink_metadata() else { return self.remove(path) };
        let (text, draft) = (text_for(path, &found, ownership), place.with_extension(std::process::id().to_string()));
        // Without a mark the file counts as the host's, which loses nothing.
        let _ = fs::create_dir_all(&self.0)
            .and_then(|()| symlink(OsStr::from_bytes(&text), &draft))
            .and_then(|()| fs::rename(&draft, &place));
    }

    pub(crate) fn remove(&self, path: &Path) {
        let _ = fs::remove_file(self.place(path));
    }

    /// `None` unless the file that is `found` at `path` is the one that was marked.
    pub(crate) fn of(&self, path: &Path, found: &Metadata) -> Option<Ownership> {
        let text = fs::read_link(self.place(path)).ok()?;
        let mut all = [Ownership::Private, Ownership::Shared].into_iter();
        all.find(|ownership| text.as_os_str().as_bytes() == text_for(path, found, *ownership))
    }

    /// Each marked path, with its ownership if the same file is still there.
    pub(crate) fn all(&self) -> Vec<(PathBuf, Option<Ownership>)> {
        let mut all = Vec::new();
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let text = fs::read_link(entry.path()).unwrap_or_default();
            let Some(path) = text.as_os_str().as_bytes().splitn(2, |byte| *byte == b' ').nth(1) else { continue };
            let path = PathBuf::from(OsStr::from_bytes(path));
            if path.starts_with(TMP) || path.starts_with(SHARED_MEMORY) {
                let ownership = path.symlink_metadata().ok().and_then(|found| self.of(&path, &found));
                all.push((path, ownership));
            }
        }
        all
    }

    fn place(&self, path: &Path) -> PathBuf {
        self.0.join(&digest(path.as_os_str().as_bytes())[..32])
    }
}

/// The number alone will not do: a new file can get an old one's.
fn text_for(path: &Path, found: &Metadata, ownership: Ownership) -> Vec<u8> {
    let born = found.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    let kind = if ownership == Ownership::Private { "private" } else { "shared" };
    [format!("{kind}:{}:{} ", found.ino(), born.as_nanos()).as_bytes(), path.as_os_str().as_bytes()].concat()
}
