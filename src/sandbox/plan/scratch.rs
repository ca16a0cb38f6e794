//! Directories that last as long as the run.

use super::copies;
use crate::sandbox::boundary::TMP;
use std::{
    env,
    ffi::CString,
    fs, io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use nix::{
    fcntl::{OFlag, open},
    sys::stat::Mode,
    unistd::{AccessFlags, access},
};

use super::preallocated::Pool;
use crate::{
    base::error::{Context, Result, bail},
    sys::{fs::c_path, remove::remove_tree},
};

/// Leaves room for a socket's name beneath the directory: its whole path may have 107 bytes.
const LONGEST_BASE: usize = 32;

/// A place for the private temp directory, where git will not see it. Nothing is created yet.
pub(crate) fn temp_path(workspace: Option<&Path>) -> Result<PathBuf> {
    let chosen = env::var_os("TMPDIR").map(PathBuf::from).filter(|path| path.is_absolute());
    let fits =
        |base: &PathBuf| base.as_os_str().len() <= LONGEST_BASE && workspace.is_none_or(|root| !base.starts_with(root));
    let bases = chosen.iter().cloned().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    let mut usable = bases
        .filter_map(|base| fs::canonicalize(base).ok())
        .filter(|base| access(base, AccessFlags::W_OK | AccessFlags::X_OK).is_ok());
    let Some(base) = usable.clone().find(fits).or_else(|| usable.next()) else {
        bail!("no writable temp directory; set TMPDIR to one");
    };
    let random = getrandom::u64().context(|| "cannot name the temp directory".into())?;
    Ok(base.join(format!("palisade-{:012x}", random >> 16)))
}

/// Removes what a run left that was killed with all of its processes. `temp` was its own directory.
pub(crate) fn remove_leftovers(temp: &Path, workspace: &Path) {
    let mut left = vec![temp.to_owned(), copies::directory(temp)];
    for directory in [temp.parent().unwrap_or(temp), Path::new(TMP), &workspace.join(".git"), workspace] {
        left.push(Pool::path_in(directory, temp));
    }
    for path in left {
        drop(Scratch::new(&path));
    }
}

/// A directory to remove, held by its parent so that it can be reached from inside the mount tree.
pub(crate) struct Scratch {
    pub parent: OwnedFd,
    name: CString,
    /// The broker still needs it when the monitor ends.
    pub is_a_pool: bool,
}

impl Scratch {
    pub(crate) fn new(path: &Path) -> io::Result<Self> {
        let above = path.parent().unwrap_or(path);
        let parent = open(above, OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?;
        Ok(Self { parent, name: c_path(path.file_name().unwrap_or_default()), is_a_pool: false })
    }

    pub(super) fn of_pool(pool: &Pool) -> io::Result<Self> {
        let mut scratch = Self::new(&pool.path)?;
        scratch.is_a_pool = true;
        Ok(scratch)
    }

    /// Does not allocate.
    pub(crate) fn remove(&self) {
        // Nobody is left to tell: the run is over.
        let _ = remove_tree(&self.parent, &self.name);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.remove();
    }
}
