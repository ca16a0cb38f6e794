//! Keeps a run from showing a `.env` file, or a credential file's values, to later runs by making git track it.
//!
//! Before a command starts, the files that are hidden or masked are written to a hold, in the state directory.
//! While a hold names a file, git's word on it does not count. After the run the hold keeps only what that
//! run made git track. If Palisade is killed first, the next run settles it.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, ErrorKind, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::indexes::Indexes;
use crate::base::{
    error::{Context, Result, bail},
    store::{Dir, Draft, digest},
};

/// A hold is this, then each path and a NUL.
const HEADER: &[u8] = b"palisade hold 1\0";

pub(super) type Files = BTreeSet<PathBuf>;

/// The hold of a run that has not ended. Its lock says so.
pub(crate) struct Hold {
    path: PathBuf,
    _lock: File,
}

impl Hold {
    /// `None` if there is nothing to hold.
    pub(super) fn take(state: &Path, files: &Files) -> Result<Option<Self>> {
        if files.is_empty() {
            return Ok(None);
        }
        let path = folder(state).join(unused_name()?);
        Ok(Some(Self { _lock: write(&path, files)?, path }))
    }

    pub(super) fn release(self) {
        // If it stays, the next run settles it.
        let _ = fs::remove_file(&self.path);
    }
}

/// Holds `files` for as long as git tracks them, and returns the hold's path.
pub(super) fn keep(state: &Path, files: &Files) -> Result<PathBuf> {
    let path = folder(state).join(digest(&encode(files)));
    write(&path, files).map(|_| path)
}

/// Every file that is held. On the way, lets go of those that ended runs held and git does not track.
pub(super) fn held(state: &Path) -> Result<Files> {
    let (folder, mut all) = (folder(state), Files::new());
    let attempt = || format!("cannot read {}", folder.display());
    let entries = match fs::read_dir(&folder) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(all),
        entries => entries.context(attempt)?,
    };
    for entry in entries {
        let path = entry.context(attempt)?.path();
        // A hold that is still being written, by this release or by the first.
        if path.file_name().is_some_and(Draft::is_one) || path.extension() == Some("draft".as_ref()) {
            continue;
        }
        let mut file = match File::open(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
            file => file.context(|| format!("cannot read {}", path.display()))?,
        };
        let files = read(&mut file, &path)?;
        if file.try_lock().is_err() {
            all.extend(files);
            continue;
        }
        // Read only now that the run is known to have ended.
        let mut indexes = Indexes::default();
        let still: Files = files.iter().filter(|file| indexes.tracks(file) || is_out_of_reach(file)).cloned().collect();
        if still != files || still.is_empty() {
            if !still.is_empty() {
                keep(state, &still)?;
            }
            let _ = fs::remove_file(&path);
        }
        all.extend(still);
    }
    Ok(all)
}

/// Whether git tracks such a file is unknown, and its directory may be opened again.
pub(super) fn is_out_of_reach(file: &Path) -> bool {
    file.symlink_metadata().is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied)
}

fn folder(state: &Path) -> PathBuf {
    state.join("holds")
}

fn unused_name() -> Result<String> {
    Ok(format!("{:016x}", getrandom::u64().map_err(|cause| cause.to_string()).context(|| "cannot name a hold".into())?))
}

fn encode(files: &Files) -> Vec<u8> {
    let mut bytes = HEADER.to_vec();
    for file in files {
        bytes.extend([file.as_os_str().as_bytes(), &[0]].concat());
    }
    bytes
}

/// Returns the file, locked. Nobody sees it unlocked or half written.
fn write(path: &Path, files: &Files) -> Result<File> {
    let folder = Dir::open(path.parent().unwrap_or(path), None, true)?;
    let publish = || -> io::Result<File> {
        let draft = Draft::filled(&folder, None, &encode(files))?;
        draft.file.lock()?;
        draft.replace(path.file_name().unwrap_or_default())?;
        draft.file.try_clone()
    };
    publish().context(|| format!("cannot write {}", path.display()))
}

fn read(file: &mut File, path: &Path) -> Result<Files> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).context(|| format!("cannot read {}", path.display()))?;
    // Writes are not synced, so a power cut can leave it empty or zeroed.
    if bytes.iter().all(|byte| *byte == 0) {
        return Ok(Files::new());
    }
    let Some(names) = bytes.strip_prefix(HEADER) else {
        bail!("{} is damaged, or from a later Palisade; remove it, or upgrade", path.display())
    };
    Ok(names
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).into())
        .collect())
}
