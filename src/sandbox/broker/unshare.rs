//! Gives the command its own copy of a file that has hard links outside the grants, before it writes that file.
//!
//! uv and pnpm link the same files into every project.

use std::{
    collections::HashMap,
    fs::Metadata,
    io,
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::OFlag,
    unistd::{AccessFlags, access, geteuid},
};

use super::{
    caller::{real_path, through_proc},
    identity::inspecting,
    supervised::Supervised,
};
use crate::{
    base::store::{Dir, Draft, trees},
    sandbox::{
        boundary::{Origin, Permission},
        plan::ancestors::{Inode, inode_of},
    },
    sys,
};

/// To be called before the file at `real` is changed. `locate` finds the file that the call means.
/// An error is what the call has to fail with.
pub(super) fn before_changing(
    real: &Path,
    locate: &dyn Fn() -> nix::Result<OwnedFd>,
    run: &Supervised,
) -> nix::Result<()> {
    if let Some(names) = own_names(real, run) {
        inspecting(|| replace_with_a_copy(real, &names))
            .map_err(|cause| cause.raw_os_error().map_or(Errno::EIO, Errno::from_raw))?;
    } else if !has_lost_its_name(real) {
        return Ok(());
    }
    // A descriptor keeps to its file, though only the names outside are left.
    let Ok(file) = locate() else { return Ok(()) };
    let is_old = |found: Metadata| found.is_file() && found.nlink() > 0 && !is_new(&found, run);
    let real = real_path(&file)?;
    let was_inside = has_lost_its_name(&real) && run.boundary.files.holds_writable_file(&real);
    if was_inside && through_proc(&file).metadata().is_ok_and(is_old) { Err(Errno::EPERM) } else { Ok(()) }
}

fn has_lost_its_name(real: &Path) -> bool {
    real.as_os_str().as_bytes().ends_with(b" (deleted)")
}

fn is_new(file: &Metadata, run: &Supervised) -> bool {
    file.created().is_ok_and(|born| born >= run.started)
}

/// The names of the file at `real` in the write grants, if it has others too.
fn own_names(real: &Path, run: &Supervised) -> Option<Vec<PathBuf>> {
    let files = &run.boundary.files;
    let found = real.symlink_metadata().ok().filter(|found| found.is_file() && found.nlink() > 1)?;
    // A grant of the file itself is leave to change it, by whatever name.
    let is_named = files.grants_over(real).any(|grant| grant.path == real);
    if is_new(&found, run) || is_named || files.permission(real, run.enforcement) != Permission::Write {
        return None;
    }
    let mut linked = run.linked_files.borrow_mut();
    // The run may have linked it since the list was made.
    if sys::fs::changed(&found) >= run.started {
        linked.take_if(|all| (names_in(all, &found).len() as u64) < found.nlink());
    }
    let names = names_in(linked.get_or_insert_with(|| inspecting(|| list(run))), &found);
    let may_change = found.uid() == geteuid().as_raw() || access(real, AccessFlags::W_OK).is_ok();
    ((names.len() as u64) < found.nlink() && may_change).then_some(names)
}

/// Those that still lead to the file.
fn names_in(all: &HashMap<Inode, Vec<PathBuf>>, file: &Metadata) -> Vec<PathBuf> {
    let mut names = all.get(&inode_of(file)).cloned().unwrap_or_default();
    names.retain(|name| name.symlink_metadata().is_ok_and(|found| inode_of(&found) == inode_of(file)));
    names
}

fn list(run: &Supervised) -> HashMap<Inode, Vec<PathBuf>> {
    let (files, mut all) = (&run.boundary.files, HashMap::<_, Vec<_>>::new());
    // The private cache is left out, since it may be large: what is linked from there is copied too.
    let trees = files.grants.iter().filter(|grant| grant.holds_writable_files() && grant.origin != Origin::Palisade);
    for (path, found) in trees.flat_map(|grant| trees::walk(&grant.path)) {
        if found.is_file() && found.nlink() > 1 && files.permission(&path, run.enforcement) == Permission::Write {
            let names = all.entry(inode_of(&found)).or_default();
            if !names.contains(&path) {
                names.push(path);
            }
        }
    }
    all
}

/// The file's other `names` in the grants come along, so that they stay one file.
fn replace_with_a_copy(real: &Path, names: &[PathBuf]) -> io::Result<()> {
    let place = |path: &Path| {
        let (above, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
        io::Result::Ok((Dir::open_real(above, None, false)?, name.to_owned()))
    };
    let (directory, name) = place(real)?;
    let mut original = directory.open_regular(&name, OFlag::O_RDONLY)?;
    let mut draft = Draft::filled(&directory, Some(&name), b"")?;
    io::copy(&mut original, &mut draft.file)?;
    draft.file.set_modified(original.metadata()?.modified()?)?;
    draft.replace(&name)?;
    for other in names.iter().filter(|other| *other != real) {
        let (above, name) = place(other)?;
        draft.link_over(&above, &name)?;
    }
    Ok(())
}
