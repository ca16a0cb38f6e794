//! Directories that last as long as the run.

use std::{
    env,
    ffi::{CStr, CString},
    fs, io,
    io::Write,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use nix::{
    fcntl::{AtFlags, OFlag, open},
    sys::stat::{FileStat, Mode, fstat, fstatat},
    unistd::{AccessFlags, access},
};

use super::preallocated::{PLACED, Pool};
use crate::{
    base::error::{Context, Result, bail},
    sys::{
        fs::{c_path, find_entry, open_directory, read_link},
        remove::remove_tree,
    },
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

/// A directory to remove, held by its parent so that it can be reached from inside the mount tree.
pub(crate) struct Scratch {
    pub parent: OwnedFd,
    pub name: CString,
    /// If it is the pool of a shared temp directory, how the links into it begin.
    links: Option<CString>,
}

impl Scratch {
    pub(crate) fn new(path: &Path) -> io::Result<Self> {
        let above = path.parent().unwrap_or(path);
        let parent = open(above, OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?;
        Ok(Self { parent, name: c_path(path.file_name().unwrap_or_default()), links: None })
    }

    pub(super) fn of_pool(pool: &Pool) -> io::Result<Self> {
        let mut scratch = Self::new(&pool.path)?;
        scratch.links = pool.shared_temp.is_some().then(|| c_path(pool.path.join("")));
        Ok(scratch)
    }

    /// Does not allocate.
    pub(crate) fn remove(&self) {
        // Nobody is left to tell: the run is over.
        if let Some(links) = &self.links {
            let _ = self.clear_shared_temp(links);
        }
        let _ = remove_tree(&self.parent, &self.name);
    }

    /// Removes the links into the pool, and the spares that left it. A spare's rule keeps its number from reuse.
    fn clear_shared_temp(&self, links: &CStr) -> nix::Result<()> {
        let placed = open_directory(open_directory(&self.parent, &self.name)?, PLACED)?;
        let device = fstat(&placed)?.st_dev;
        let was_placed = |found: &FileStat| {
            let mut digits = [0; 24];
            found.st_dev == device
                && write!(&mut digits[..], "{}", found.st_ino).is_ok()
                && CStr::from_bytes_until_nul(&digits)
                    .is_ok_and(|name| fstatat(&placed, name, AtFlags::empty()).is_ok())
        };
        find_entry(open_directory(&self.parent, c".")?, |name| {
            let found = fstatat(&self.parent, name, AtFlags::AT_SYMLINK_NOFOLLOW).ok()?;
            let is_own = match found.st_mode & libc::S_IFMT {
                libc::S_IFDIR => was_placed(&found),
                libc::S_IFLNK => read_link(&self.parent, name, &mut [0; 512]).ok()?.starts_with(links.to_bytes()),
                _ => false,
            };
            if is_own {
                let _ = remove_tree(&self.parent, name);
            }
            None::<()>
        })
        .map(drop)
    }
}

/// The monitor has normally removed it already.
impl Drop for Scratch {
    fn drop(&mut self) {
        self.remove();
    }
}
