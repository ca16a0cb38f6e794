//! Without namespaces: empty directories and files that get a Landlock rule before the command starts.
//!
//! No rule can be added later, and a rule follows its inode. So where something new needs one, the broker puts a
//! spare in its place: for a directory in `/tmp`, and for a program beside a hidden file.

use std::{
    ffi::{CStr, CString},
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, renameat},
    sys::stat::Mode,
    unistd::{AccessFlags, access},
};

use super::ancestors::{GuardedAncestors, Part};
use crate::{
    sandbox::boundary::{Boundary, copies::FileCopy, grants::Access},
    sys::fs::c_path,
};

/// The directories that every user shares, and how many spare directories each gets.
const SHARED_TEMPS: [(&str, usize); 2] = [("/tmp", 8), ("/dev/shm", 4)];
const WORKSPACE_DIRECTORIES: usize = 12;
pub(crate) const WORKSPACE_PROGRAMS: usize = 32;

/// In a pool: where the run's files in a shared temp directory really are.
pub(crate) const FILES: &str = "files";
/// In a pool: made once the shared temp directory is used. It names each spare that was put there, by its inode.
pub(crate) const PLACED: &CStr = c"placed";

/// A directory of spares, on the mount where they will be needed.
#[derive(Debug, Clone)]
pub(crate) struct Pool {
    pub path: PathBuf,
    /// `/tmp` or `/dev/shm`. `None` for the workspace's pool.
    pub shared_temp: Option<PathBuf>,
    pub directories: Vec<PathBuf>,
    pub programs: Vec<PathBuf>,
}

/// Something that the monitor makes, and removes again.
pub(crate) enum Preallocated {
    Directory(CString, Mode),
    File(CString),
    Copy(CString, Arc<FileCopy>),
}

impl Preallocated {
    pub(super) fn path(&self) -> &CStr {
        let (Self::Directory(path, _) | Self::File(path) | Self::Copy(path, _)) = self;
        path
    }
}

impl Pool {
    fn new(path: PathBuf, shared_temp: Option<PathBuf>, directories: usize, programs: usize) -> Self {
        let named = |letter, count| (0..count).map(|number| path.join(format!("{letter}{number}"))).collect();
        Self { directories: named('d', directories), programs: named('p', programs), path, shared_temp }
    }

    /// The pools that a run needs. The run's own directories among them are added to `ancestors`.
    pub(super) fn all(boundary: &Boundary, ancestors: &mut GuardedAncestors) -> Vec<Self> {
        let name = boundary.files.temp.file_name().unwrap_or_default().to_string_lossy();
        let mut pools = Vec::new();
        for (shared_temp, directories) in SHARED_TEMPS {
            let Ok(shared_temp) = Path::new(shared_temp).canonicalize() else { continue };
            if is_writable(&shared_temp) && boundary.files.granted(&shared_temp) != Some(Access::Write) {
                let pool =
                    Self::new(shared_temp.join(format!("{name}-{}", pools.len())), Some(shared_temp), directories, 0);
                ancestors.open(pool.path.join(FILES));
                pools.push(pool);
            }
        }
        if let Some(workspace) =
            boundary.files.workspace.as_ref().filter(|root| ancestors.at(root) == Some(Part::AboveHidden))
        {
            // A container often has the workspace as a mount of its own.
            let places =
                [boundary.files.temp.parent().unwrap_or(workspace).into(), workspace.join(".git"), workspace.clone()];
            let is_fit = |place: &&PathBuf| {
                // The command must not be able to put something else in a spare's place.
                let is_safe =
                    !boundary.files.holds_writable_file(place) || ancestors.at(place).is_some_and(Part::is_fixed);
                is_safe && !place.is_symlink() && is_writable(place) && shares_a_mount(place, workspace)
            };
            if let Some(place) = places.iter().find(is_fit) {
                let path = place.join(format!(".{name}-spares"));
                ancestors.close(path.clone());
                pools.push(Self::new(path, None, WORKSPACE_DIRECTORIES, WORKSPACE_PROGRAMS));
            }
        }
        pools
    }

    /// Each with what its rule allows.
    pub(super) fn ruled(&self) -> Vec<(PathBuf, Access)> {
        let mut ruled: Vec<_> = self.directories.iter().map(|path| (path.clone(), Access::Write)).collect();
        ruled.extend(self.shared_temp.iter().map(|_| (self.path.join(FILES), Access::Write)));
        ruled.extend(self.programs.iter().map(|path| (path.clone(), Access::Read)));
        ruled
    }

    /// In the order in which to make them. `shared` is the mode that lets in each user of the run.
    pub(super) fn preallocated(&self, shared: Mode) -> Vec<Preallocated> {
        let mut preallocated = vec![Preallocated::Directory(c_path(&self.path), Mode::from_bits_truncate(0o711))];
        preallocated
            .extend(self.shared_temp.iter().map(|_| Preallocated::Directory(c_path(self.path.join(FILES)), shared)));
        preallocated.extend(self.directories.iter().map(|path| Preallocated::Directory(c_path(path), Mode::S_IRWXU)));
        preallocated.extend(self.programs.iter().map(|path| Preallocated::File(c_path(path))));
        preallocated
    }
}

fn is_writable(directory: &Path) -> bool {
    access(&directory.join("."), AccessFlags::W_OK | AccessFlags::X_OK).is_ok()
}

/// The kernel compares the mounts before it looks at the names, and `.` can never be renamed.
fn shares_a_mount(one: &Path, other: &Path) -> bool {
    renameat(AT_FDCWD, &one.join("."), AT_FDCWD, &other.join(".")) != Err(Errno::EXDEV)
}
