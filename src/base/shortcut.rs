//! Looks at many long paths that lie near each other.
//!
//! The kernel walks each path from its start, so a deep tree would cost the square of its depth.

use std::{
    os::{
        fd::{AsFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use nix::{
    errno::Errno,
    fcntl::{AtFlags, OFlag, openat},
    sys::stat::{FileStat, Mode, fstatat},
};

/// At most about so many bytes of a path are walked each time.
const STRIDE: usize = 256;

/// A directory on the way to the last path, which is kept open.
#[derive(Default)]
pub(crate) struct Shortcut(Option<(Vec<u8>, OwnedFd)>);

impl Shortcut {
    /// Follows no link in the last name. `start` has to be the same in each call.
    pub(crate) fn stat(&mut self, start: impl AsFd, path: &Path) -> nix::Result<FileStat> {
        let (bytes, flags) = (path.as_os_str().as_bytes(), AtFlags::AT_SYMLINK_NOFOLLOW);
        // No call that takes the whole path would reach it.
        if bytes.len() >= libc::PATH_MAX as usize {
            return Err(Errno::ENAMETOOLONG);
        }
        let is_before_a_name = |pair: &[u8]| pair[0] == b'/' && pair[1] != b'/';
        let Some(slash) = bytes[..bytes.len() / STRIDE * STRIDE].windows(2).rposition(is_before_a_name) else {
            return fstatat(start, path, flags);
        };
        let (way, rest) = bytes.split_at(slash + 1);
        let held = match self.0.take() {
            Some((known, held)) if known == way => held,
            _ => openat(start, way, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?,
        };
        fstatat(&self.0.insert((way.to_vec(), held)).1, rest, flags)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::MetadataExt};

    use nix::fcntl::AT_FDCWD;

    use super::*;

    #[test]
    fn it_sees_what_the_whole_path_leads_to_on_the_way_down_and_up() {
        let (root, mut shortcut) = (tempfile::tempdir().unwrap(), Shortcut::default());
        let deepest = root.path().join("ab//c/".repeat(200));
        fs::create_dir_all(&deepest).unwrap();
        let upwards = Vec::from_iter(deepest.ancestors());
        for directory in upwards.iter().rev().chain(&upwards) {
            for path in [directory.to_path_buf(), directory.join("missing/below")] {
                let seen = shortcut.stat(AT_FDCWD, &path).ok().map(|found| found.st_ino);
                assert_eq!(seen, path.symlink_metadata().ok().map(|found| found.ino()));
            }
        }
    }
}
