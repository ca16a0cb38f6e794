//! Walks, moves and removes trees that a command has filled. No link is followed.

use std::{
    ffi::CString,
    fs::{self, File, Metadata},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, RenameFlags, renameat2},
};

use super::{attributes::copy_attributes, dir::Dir};
use crate::sys;

/// Nothing, if `directory` cannot be listed.
pub(crate) fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// `root` and all below it, each directory before its entries.
pub(crate) fn walk(root: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> + use<> {
    let mut waiting = vec![root.to_owned()];
    std::iter::from_fn(move || {
        loop {
            let path = waiting.pop()?;
            let Ok(found) = path.symlink_metadata() else { continue };
            if found.is_dir() {
                waiting.extend(entries(&path));
            }
            return Some((path, found));
        }
    })
}

pub(crate) fn remove(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
    let parent = Dir::open_real(parent, None, false)?;
    Ok(sys::remove::remove_tree(&parent.into(), &CString::new(name.as_bytes())?)?)
}

/// Fails if something has the name `to`.
pub(crate) fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    let rename = || match renameat2(AT_FDCWD, from, AT_FDCWD, to, RenameFlags::RENAME_NOREPLACE) {
        // Not every file system knows the flag.
        Err(Errno::EINVAL) if to.symlink_metadata().is_err() => fs::rename(from, to),
        done => Ok(done?),
    };
    let refusal = match rename() {
        Err(cause) if cause.raw_os_error() == Some(libc::EACCES) => cause,
        done => return done,
    };
    // Moving a directory takes the right to write it.
    let Some(found) = from.symlink_metadata().ok().filter(Metadata::is_dir) else { return Err(refusal) };
    fs::set_permissions(from, PermissionsExt::from_mode(found.mode() | 0o200))?;
    let done = rename();
    fs::set_permissions(if done.is_ok() { to } else { from }, found.permissions()).and(done)
}

/// Moves `from` to `to`, which is missing or an empty directory, and may be on another mount.
pub(crate) fn move_across(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {}
        done => return done,
    }
    let staged = to.with_file_name(super::draft::unused_name("moving")?);
    if let Err(cause) = copy(from, &staged).and_then(|()| fs::rename(&staged, to)) {
        let _ = remove(&staged);
        return Err(cause);
    }
    remove(from)
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    if found.is_symlink() {
        return symlink(fs::read_link(from)?, to);
    } else if found.is_dir() {
        fs::create_dir(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))?;
        }
    } else if found.is_file() {
        fs::copy(from, to)?;
    } else {
        // A socket or a FIFO holds no data.
        return Ok(());
    }
    let copy = File::open(to)?;
    copy_attributes(from, &copy)?;
    copy.set_modified(found.modified()?)?;
    copy.set_permissions(found.permissions())
}
