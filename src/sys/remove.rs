//! Removes a tree that a hostile command has filled.

use std::{
    ffi::CStr,
    io::Write,
    os::fd::{AsFd, OwnedFd},
};

use nix::{
    errno::Errno,
    fcntl::renameat,
    sys::stat::{FchmodatFlags, Mode, fchmodat},
    unistd::{UnlinkatFlags, unlinkat},
};

use super::fs::{find_entry, open_directory};

/// Moves each subdirectory up to the top instead of descending: any depth takes two descriptors and no
/// stack, and `..`, which a rename could point elsewhere, is never used.
pub(crate) fn remove_tree(parent: &OwnedFd, name: &CStr) -> nix::Result<()> {
    let mut moved = 0;
    while !remove_entry(parent, name)? {
        let top = open_directory(parent, name)?;
        for_each_full_directory(&top, |full| {
            let directory = open_directory(&top, full)?;
            for_each_full_directory(&directory, |deeper| hoist(&directory, deeper, &top, &mut moved))?;
            remove_entry(&top, full).map(drop)
        })?;
    }
    Ok(())
}

/// Removes the entries that can go at once, and shows the rest to `visit`.
fn for_each_full_directory(directory: &OwnedFd, mut visit: impl FnMut(&CStr) -> nix::Result<()>) -> nix::Result<()> {
    let failure = find_entry(directory, |name| {
        remove_entry(directory, name).and_then(|gone| if gone { Ok(()) } else { visit(name) }).err()
    })?;
    failure.map_or(Ok(()), Err)
}

/// False: it is a directory with entries, and now one that its owner may empty.
fn remove_entry(directory: impl AsFd, name: &CStr) -> nix::Result<bool> {
    let removed = unlinkat(&directory, name, UnlinkatFlags::RemoveDir).or_else(|errno| match errno {
        Errno::ENOTDIR => unlinkat(&directory, name, UnlinkatFlags::NoRemoveDir),
        other => Err(other),
    });
    match removed {
        Ok(()) | Err(Errno::ENOENT) => Ok(true),
        Err(Errno::ENOTEMPTY | Errno::EEXIST) => {
            // If this fails, so does opening the directory, unless it was not needed.
            let _ = fchmodat(&directory, name, Mode::S_IRWXU, FchmodatFlags::NoFollowSymlink);
            Ok(false)
        }
        Err(other) => Err(other),
    }
}

fn hoist(directory: &OwnedFd, name: &CStr, top: &OwnedFd, moved: &mut u64) -> nix::Result<()> {
    loop {
        *moved += 1;
        let mut buffer = [0u8; 24];
        write!(&mut buffer[..], "{moved}").map_err(|_| Errno::EINVAL)?;
        match renameat(directory, name, top, CStr::from_bytes_until_nul(&buffer).map_err(|_| Errno::EINVAL)?) {
            Err(Errno::ENOTEMPTY | Errno::EEXIST | Errno::ENOTDIR) => {}
            result => return result,
        }
    }
}
