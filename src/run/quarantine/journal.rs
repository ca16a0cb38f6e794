//! What a later run needs to finish the quarantine of one that was killed: the baseline, and what the command wrote.
//!
//! It is made when the command first writes. Its lock says that the run is alive.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::SystemTime,
};

use super::baseline::Baseline;
use crate::base::store::{Dir, Draft};

/// It is followed by the baseline's length and a NUL, the baseline, and each written path with a NUL.
const HEADER: &[u8] = b"palisade journal 1\0";

pub(super) struct Journal {
    pub path: PathBuf,
    pub baseline: Baseline,
    /// What the operator has allowed the command to write.
    pub allowed: Vec<PathBuf>,
    pub file: OnceLock<Option<File>>,
}

/// The journal of a run that was killed.
pub(super) struct Abandoned {
    pub baseline: Baseline,
    pub written: BTreeSet<PathBuf>,
    /// Nothing that the command wrote is older.
    pub since: SystemTime,
    _lock: File,
}

impl Journal {
    /// If it cannot be written, only a run that ends by itself is swept up after.
    pub(super) fn note(&self, written: &Path) {
        if let Some(mut file) = self.file.get_or_init(|| self.create().ok()).as_ref()
            && !self.allowed.iter().any(|allowed| written.starts_with(allowed))
        {
            let _ = file.write_all(&[written.as_os_str().as_bytes(), b"\0"].concat());
        }
    }

    fn create(&self) -> io::Result<File> {
        let (folder, baseline) =
            (Dir::open_real(self.path.parent().unwrap_or(&self.path), None, true)?, self.baseline.encode());
        let draft =
            Draft::filled(&folder, None, &[HEADER, baseline.len().to_string().as_bytes(), b"\0", &baseline].concat())?;
        draft.file.lock()?;
        draft.replace(self.path.file_name().unwrap_or_default())?;
        draft.file.try_clone()
    }

    pub(super) fn discard(&self) {
        if self.file.get().is_some() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A run that is dropped before its end leaves its journal to the next.
impl Drop for Journal {
    fn drop(&mut self) {
        if let Some(Some(file)) = self.file.get() {
            let _ = file.unlock();
        }
    }
}

impl Abandoned {
    /// `None` while its run is alive.
    pub(super) fn read(path: &Path) -> io::Result<Option<Self>> {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        if file.try_lock().is_err() || !path.exists() {
            return Ok(None);
        }
        file.read_to_end(&mut bytes)?;
        let decode = || {
            let rest = bytes.strip_prefix(HEADER)?;
            let (length, rest) = rest.split_at(memchr::memchr(0, rest)?);
            let (baseline, written) = rest[1..].split_at_checked(str::from_utf8(length).ok()?.parse().ok()?)?;
            let written = written.split(|byte| *byte == 0).map(|path| PathBuf::from(OsStr::from_bytes(path)));
            Some((Baseline::decode(baseline)?, written.filter(|path| path.is_absolute()).collect()))
        };
        let (baseline, written) =
            decode().ok_or_else(|| io::Error::other("it is damaged, or from a later Palisade"))?;
        let since = file.metadata()?.created().unwrap_or(SystemTime::UNIX_EPOCH);
        Ok(Some(Self { baseline, written, since, _lock: file }))
    }
}
