//! Lets a tool keep its state in the home directory, while the real one stays as it is.
//!
//! The command cannot write the directory that `$HOME` names, the *virtual home*. When it makes a tool's directory there, the
//! broker makes one in the workspace's data directory, and links to it. With namespaces the virtual home is the mount tree's own
//! home. Without, it is a directory of links into the real one. None of this gives a right: links only lead.

use crate::base::store::trees;
use std::{
    collections::BTreeSet,
    fs, io,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use nix::{errno::Errno, unistd::symlinkat};

use crate::base::store::{self, Dir};

/// Below the home directory, where all tools keep their directories.
pub(crate) const XDG_DIRECTORIES: [&str; 4] = [".cache", ".config", ".local/share", ".local/state"];

/// The sets hold paths below the home directory.
#[derive(Debug, Clone)]
pub(crate) struct PrivateHome {
    pub real: PathBuf,
    /// Where the tools' directories are. A command can write it, so it is hostile input.
    pub state: PathBuf,
    /// What is granted among the dot entries, and the links that lead there.
    pub shown: BTreeSet<PathBuf>,
    /// What no tool may make.
    pub closed: BTreeSet<PathBuf>,
    /// Where virtual homes are made without namespaces. `None` if `$HOME` has to keep its value.
    pub virtual_homes: Option<PathBuf>,
}

/// The directory that `$HOME` names for a command.
pub(crate) struct VirtualHome {
    pub path: PathBuf,
    /// Palisade can write through this.
    pub fd: OwnedFd,
}

impl PrivateHome {
    /// Whether `entry` is a tool's directory that a command may make.
    pub(crate) fn may_hold(&self, entry: &Path) -> bool {
        let Some(above) = entry.parent().filter(|_| entry.file_name().is_some()) else { return false };
        let is_dot_entry = above.as_os_str().is_empty() && is_dotted(entry);
        let mut taken = self.shown.iter().map(PathBuf::as_path).chain(XDG_DIRECTORIES.map(Path::new));
        (is_dot_entry || XDG_DIRECTORIES.iter().any(|common| above == Path::new(common)))
            && !self.closed.contains(entry)
            && !taken.any(|path| path.starts_with(entry) || (self.shown.contains(path) && entry.starts_with(path)))
    }

    /// Whether `path`, below the home directory, lies in a tool's directory that has been made.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        path.ancestors().any(|entry| self.may_hold(entry) && self.state.join(entry).is_dir())
    }

    /// The tools' directories that earlier runs have made.
    pub(crate) fn entries(&self) -> Vec<PathBuf> {
        let mut entries = Vec::new();
        let mut found_so_far = BTreeSet::from([PathBuf::new()]);
        for above in [""].into_iter().chain(XDG_DIRECTORIES) {
            if !found_so_far.contains(&Path::new(above).iter().take(1).collect::<PathBuf>()) {
                continue;
            }
            // Through a planted link, this would tell the command the names in any directory.
            let Ok(directory) = Dir::open_real(&self.state.join(above), None, false) else { continue };
            for found in trees::entries(format!("/proc/self/fd/{}", directory.as_fd().as_raw_fd()).as_ref()) {
                let name = found.file_name().unwrap_or_default();
                found_so_far.insert(Path::new(above).join(name));
                if self.may_hold(&Path::new(above).join(name)) {
                    entries.push(Path::new(above).join(name));
                }
            }
        }
        entries
    }

    /// The virtual home for a run without namespaces. Runs with the same grants share one, and it stays, so a path that a
    /// tool has recorded goes on working.
    pub(crate) fn create_entries(&self) -> Option<VirtualHome> {
        let mut key = self.state.as_os_str().as_bytes().to_vec();
        for path in &self.shown {
            key.push(0);
            key.extend(self.real.join(path).as_os_str().as_bytes());
        }
        // Short, for the sake of sockets' paths.
        let name = format!("{}{}", Self::virtual_prefix(self.state.file_name()?), &store::digest(&key)[..6]);
        let path = self.virtual_homes.as_ref()?.join(name);
        let virtual_home = Dir::open_real(&path, None, false).or_else(|_| self.make_virtual_home(&path)).ok()?;
        for entry in self.entries() {
            link(&path, &entry, &self.state).ok()?;
        }
        // No tool's state has such a name, so these can all lead where they did.
        for entry in fs::read_dir(&self.real).ok()? {
            let name = entry.ok()?.file_name();
            if !is_dotted(name.as_ref())
                && symlinkat(&self.real.join(&name), &virtual_home, &*name).is_err_and(|it| it != Errno::EEXIST)
            {
                return None;
            }
        }
        Some(VirtualHome { path, fd: virtual_home.into() })
    }

    /// How the names of a workspace's virtual homes start.
    pub(crate) fn virtual_prefix(workspace_key: &std::ffi::OsStr) -> String {
        store::digest(workspace_key.as_bytes())[..8].to_owned()
    }

    fn make_virtual_home(&self, path: &Path) -> io::Result<Dir> {
        let virtual_homes = Dir::open_real(path.parent().unwrap_or(path), None, true)?;
        let name = store::unused_name("home")?;
        let staged = virtual_homes.path().join(&name);
        for common in XDG_DIRECTORIES.iter().map(Path::new) {
            if !common.ancestors().any(|above| self.shown.contains(above)) {
                Dir::open_real(&staged.join(common), None, true)?;
            }
        }
        for shown in &self.shown {
            link(&staged, shown, &self.real)?;
        }
        // Another run may have been quicker.
        if virtual_homes.rename(&name, path.file_name().unwrap_or_default()).is_err() {
            fs::remove_dir_all(&staged)?;
        }
        Dir::open_real(path, None, false)
    }
}

/// Whether a path below the home directory starts with a dot.
pub(crate) fn is_dotted(path: &Path) -> bool {
    path.as_os_str().as_bytes().starts_with(b".")
}

/// Makes `entry` below `virtual_home` a link to the same below `behind`.
fn link(virtual_home: &Path, entry: &Path, behind: &Path) -> io::Result<()> {
    let place = virtual_home.join(entry);
    let directory = Dir::open_real(place.parent().unwrap_or(virtual_home), None, true)?;
    match symlinkat(&behind.join(entry), &directory, place.file_name().unwrap_or_default()) {
        Ok(()) | Err(Errno::EEXIST) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}
