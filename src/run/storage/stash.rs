//! Moves the entries of a workspace's `/tmp` between its store and the host's `/tmp`.

use std::{
    fs::{self, DirBuilder, Metadata},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use nix::unistd::geteuid;

use crate::{
    base::{
        files::is_same,
        store::{trees, unused_name},
    },
    sandbox::{MOUNT_POINT_MODE, Ownership, TMP, Tmp},
};

/// In the store, what follows the name of an entry that had to make way. The mount tree's names have it too.
const ASIDE: &str = "~palisade-";

/// Where the store has its entry for a `path` in `/tmp`.
pub(super) fn in_store(tmp: &Tmp, path: &Path) -> PathBuf {
    tmp.store.join(path.strip_prefix(TMP).unwrap_or(path))
}

fn on_host(tmp: &Tmp, stored: &Path) -> PathBuf {
    Path::new(TMP).join(stored.strip_prefix(&tmp.store).unwrap_or(stored))
}

/// Anyone can make a name in `/tmp`, so what is there may be another user's trap.
pub(super) fn is_own_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == geteuid().as_raw())
}

/// Makes a directory, unless this user has one there, and gives it just this `mode`. A command may have changed that.
pub(super) fn make_directory(path: &Path, mode: u32) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Ok(()) if mode == 0o700 => Ok(()),
        Err(cause) if !is_own_directory(path) => Err(cause),
        _ => fs::set_permissions(path, PermissionsExt::from_mode(mode)),
    }
}

/// The store looks like `/tmp`, and the directory around it keeps other users out.
pub(super) fn make_store(tmp: &Tmp) -> io::Result<()> {
    make_directory(tmp.store.parent().unwrap_or(&tmp.store), 0o700)?;
    make_directory(&tmp.store, 0o1777)
}

pub(super) fn is_mount_point(found: &Metadata) -> bool {
    found.mode() & 0o7777 == MOUNT_POINT_MODE
}

pub(super) fn is_public(found: &Metadata) -> bool {
    found.is_dir() && found.mode() & 0o1777 == 0o1777
}

pub(super) fn set_aside(stored: &Path) -> io::Result<()> {
    let mut name = stored.as_os_str().to_owned();
    name.push(ASIDE);
    name.push(unused_name("aside")?);
    trees::rename_new(stored, name.as_ref())
}

/// Without namespaces, puts the store's entries where a command looks for them. One whose name is taken stays.
pub(super) fn bring_out(tmp: &Tmp) {
    let mut waiting = trees::entries(&tmp.store);
    while let Some(stored) = waiting.pop() {
        let (path, Ok(found)) = (on_host(tmp, &stored), stored.symlink_metadata()) else { continue };
        if is_mount_point(&found) {
            continue;
        }
        if trees::rename_new(&stored, &path).is_ok() {
            tmp.marks.set(&path, Ownership::Private);
        } else if found.is_dir()
            && stored.parent() == Some(&tmp.store)
            && path.symlink_metadata().is_ok_and(|hosts| is_public(&hosts))
        {
            waiting.extend(trees::entries(&stored));
        }
    }
}

/// Once the workspace has no run: takes its entries out of the host's directories, and removes what is empty.
pub(super) fn put_away(tmp: &Tmp) {
    let marked = tmp.marks.all();
    for (path, ownership) in &marked {
        match ownership {
            Some(Ownership::Shared) => {}
            Some(Ownership::Private) if take_in(tmp, path).is_err() => {}
            Some(Ownership::Private) | None => tmp.marks.remove(path),
        }
    }
    if !marked.is_empty() {
        let _ = fs::remove_dir(&tmp.marks.0);
    }
    let _ = fs::remove_dir(&tmp.tmpdir);
    if fs::remove_dir(&tmp.store).is_ok() || tidy(tmp).is_ok() {
        let _ = fs::remove_dir(tmp.store.parent().unwrap_or(&tmp.store));
    }
}

fn take_in(tmp: &Tmp, path: &Path) -> io::Result<()> {
    // Shared memory and sockets end with their processes.
    if !path.starts_with(TMP) || path.symlink_metadata()?.file_type().is_socket() {
        return trees::remove(path);
    }
    let stored = in_store(tmp, path);
    make_store(tmp)?;
    make_directory(stored.parent().unwrap_or(&tmp.store), 0o1777)?;
    if stored.symlink_metadata().is_ok() {
        set_aside(&stored)?;
    }
    trees::rename_new(path, &stored)
}

/// Undoes what runs with namespaces needed in the store. It succeeds if that leaves no store.
fn tidy(tmp: &Tmp) -> io::Result<()> {
    if !is_own_directory(tmp.store.parent().unwrap_or(&tmp.store)) {
        return Err(io::ErrorKind::NotFound.into());
    }
    let mut waiting = Vec::new();
    for stored in trees::entries(&tmp.store) {
        let Ok(found) = stored.symlink_metadata() else { continue };
        let is_the_hosts = || on_host(tmp, &stored).symlink_metadata().is_ok_and(|it| is_same(&it, &found));
        if found.is_dir() && is_mount_point(&found) {
            let _ = fs::remove_dir(&stored);
        } else if found.is_file() && ((is_mount_point(&found) && found.len() == 0) || is_the_hosts()) {
            let _ = fs::remove_file(&stored);
        } else {
            waiting.push(stored);
        }
    }
    for stored in waiting {
        let name = stored.file_name().unwrap_or_default().as_bytes();
        if let Some(end) = memchr::memmem::find(name, ASIDE.as_bytes()) {
            let _ = trees::rename_new(&stored, &tmp.store.join(std::ffi::OsStr::from_bytes(&name[..end])));
        }
    }
    fs::remove_dir(&tmp.store)
}
