//! A workspace's record in the state directory. Each of its runs holds a shared lock on it, and sets its time.

use std::{
    ffi::OsStr,
    fs::{self, File, TryLockError},
    io::{self, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use crate::{base::store::RECORDS, facts::Storage, sandbox::Tmp};

pub(super) struct Lease {
    file: File,
    path: PathBuf,
}

/// What a record says. Its text is the workspace and the base of its temp directory, each ended by a NUL.
pub(super) struct Recorded {
    pub workspace: PathBuf,
    pub tmp: Tmp,
}

impl Lease {
    /// For a run. It waits while the workspace's storage is being tidied.
    pub(super) fn share(storage: &Storage, key: &str, workspace: &Path, base: &Path) -> io::Result<Self> {
        loop {
            let lease = Self::open(storage, key)?;
            // On a file system without locks, every run takes itself for the only one.
            let _ = lease.file.lock_shared();
            if lease.file.metadata()?.nlink() > 0 {
                let text = [workspace.as_os_str().as_bytes(), base.as_os_str().as_bytes(), b""].join(&0);
                return lease.file.write_all_at(&text, 0).map(|()| lease);
            }
        }
    }

    /// `None` while the workspace has a run.
    pub(super) fn take(storage: &Storage, key: &str) -> Option<Self> {
        Self::open(storage, key).ok().filter(Self::is_alone)
    }

    fn open(storage: &Storage, key: &str) -> io::Result<Self> {
        let path = storage.state.join(RECORDS).join(key);
        let open = || File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file = open().or_else(|_| fs::create_dir_all(storage.state.join(RECORDS)).and_then(|()| open()))?;
        Ok(Self { file, path })
    }

    /// If true, no run starts until this is dropped. If false, the shared lock is gone.
    pub(super) fn is_alone(&self) -> bool {
        !matches!(self.file.try_lock(), Err(TryLockError::WouldBlock))
    }

    /// `None` if no run has written it.
    pub(super) fn read(&self, storage: &Storage, key: &str) -> Option<Recorded> {
        let mut text = Vec::new();
        (&self.file).read_to_end(&mut text).ok()?;
        let mut paths = text.split(|byte| *byte == 0).map(|path| Path::new(OsStr::from_bytes(path)));
        let (workspace, base) = (paths.next()?, paths.next().filter(|base| base.is_absolute())?);
        Some(Recorded { workspace: workspace.into(), tmp: storage.tmp(key, base) })
    }

    pub(super) fn last_used(&self) -> SystemTime {
        self.file.metadata().and_then(|found| found.modified()).unwrap_or_else(|_| SystemTime::now())
    }

    pub(super) fn remove(self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Closing would not do: another thread's fork may hold a copy of the descriptor.
        let _ = self.file.unlock();
    }
}
