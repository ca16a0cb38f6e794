//! Without namespaces: empty directories and files that get a Landlock rule before the command starts.
//!
//! No rule can be added later, and a rule follows its inode. So the broker uses one of these directories for a new one
//! in `/tmp` or beside a hidden file, and one of these files to start a program there.

use std::{
    ffi::{CStr, CString},
    fs::File,
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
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
    sandbox::boundary::{Access, Boundary, FileCopy, TMP},
    sys::fs::c_path,
};

/// How many directories, and how many programs that run at the same time.
const FOR_TMP: (usize, usize) = (6, 6);
const FOR_THE_WORKSPACE: (usize, usize) = (12, 32);

/// A directory of preallocated entries, on the mount where they will be needed.
#[derive(Debug, Clone)]
pub(crate) struct Pool {
    pub path: PathBuf,
    pub directories: Vec<PathBuf>,
    pub programs: Vec<PathBuf>,
    /// Where the command would see the pool, its files have no name, and it is made only once one is needed.
    pub nameless: Vec<Arc<File>>,
    /// It keeps git from staging a pool that has to lie in the workspace from the start.
    pub ignore_list: Option<PathBuf>,
}

/// Something that the monitor makes.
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
    /// Its path in `directory`, for the run that has this `temp` directory.
    pub(super) fn path_in(directory: &Path, temp: &Path) -> PathBuf {
        directory.join(format!(".{}-pool", temp.file_name().unwrap_or_default().display()))
    }

    fn named(path: PathBuf, (directories, programs): (usize, usize)) -> Self {
        let named = |letter, count| (0..count).map(|number| path.join(format!("{letter}{number}"))).collect();
        Self {
            directories: named('d', directories),
            programs: named('p', programs),
            nameless: Vec::new(),
            ignore_list: None,
            path,
        }
    }

    /// `None` if the file system has no such files.
    fn nameless(path: PathBuf, programs: usize) -> Option<Self> {
        let make = |_| {
            let file =
                File::options().write(true).mode(0o600).custom_flags(libc::O_TMPFILE).open(path.parent()?).ok()?;
            // A file that is open cannot run, so only a handle on it is kept.
            File::options()
                .read(true)
                .custom_flags(libc::O_PATH)
                .open(format!("/proc/self/fd/{}", file.as_raw_fd()))
                .ok()
        };
        let nameless = (0..programs).map(|number| make(number).map(Arc::new)).collect::<Option<_>>()?;
        Some(Self { path, directories: Vec::new(), programs: Vec::new(), nameless, ignore_list: None })
    }

    /// The pools that a run needs.
    pub(super) fn all(boundary: &Boundary, ancestors: &mut GuardedAncestors) -> Vec<Self> {
        let (files, tmp) = (&boundary.files, Path::new(TMP));
        let serves_tmp = files.tmp.is_some() && files.granted(tmp) != Some(Access::Write) && is_writable(tmp);
        let mut pools = Vec::from_iter(serves_tmp.then(|| Self::named(Self::path_in(tmp, &files.temp), FOR_TMP)));
        let Some(workspace) = files.workspace.as_ref().filter(|root| ancestors.at(root) == Some(Part::AboveHidden))
        else {
            return pools;
        };
        // A container often has the workspace as a mount of its own.
        let directories = [files.temp.parent().unwrap_or(workspace).into(), workspace.join(".git"), workspace.clone()];
        let is_fit = |directory: &&PathBuf| {
            // The command must not be able to put something else in an entry's place.
            let is_safe = !files.holds_writable_file(directory) || ancestors.at(directory).is_some_and(Part::is_fixed);
            is_safe && !directory.is_symlink() && is_writable(directory) && shares_a_mount(directory, workspace)
        };
        if let Some(directory) = directories.iter().find(is_fit) {
            let path = Self::path_in(directory, &files.temp);
            ancestors.close(path.clone());
            pools.retain(|pool| pool.path != path);
            let unseen = (directory == workspace).then(|| Self::nameless(path.clone(), FOR_THE_WORKSPACE.1 + 1));
            let ignore_list = (directory == workspace).then(|| path.join(".gitignore"));
            pools
                .push(unseen.flatten().unwrap_or_else(|| Self { ignore_list, ..Self::named(path, FOR_THE_WORKSPACE) }));
        }
        pools
    }

    /// In the order in which to make them.
    pub(super) fn preallocated(&self) -> Vec<Preallocated> {
        if !self.nameless.is_empty() {
            return Vec::new();
        }
        let mut all = vec![Preallocated::Directory(c_path(&self.path), Mode::from_bits_truncate(0o711))];
        all.extend(self.directories.iter().map(|path| Preallocated::Directory(c_path(path), Mode::S_IRWXU)));
        all.extend(self.programs.iter().map(|path| Preallocated::File(c_path(path))));
        if let Some(list) = &self.ignore_list {
            all.push(Preallocated::Copy(c_path(list), Arc::new(FileCopy::of_text("*"))));
        }
        all
    }
}

fn is_writable(directory: &Path) -> bool {
    access(&directory.join("."), AccessFlags::W_OK | AccessFlags::X_OK).is_ok()
}

/// The kernel compares the mounts before it looks at the names, and `.` can never be renamed.
pub(crate) fn shares_a_mount(one: &Path, other: &Path) -> bool {
    renameat(AT_FDCWD, &one.join("."), AT_FDCWD, &other.join(".")) != Err(Errno::EXDEV)
}
