//! Gives the command its own copy of a file that has hard links outside the grants, before it writes that file.
//!
//! uv and pnpm link the same files into every project.

use std::{
    collections::HashMap,
    fs::Metadata,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::OFlag,
    unistd::{AccessFlags, access},
};

use super::{identity::inspecting, supervised::Supervised};
use crate::{
    base::store::{Dir, Draft, trees},
    sandbox::{
        boundary::{Origin, Permission},
        plan::ancestors::{Inode, inode_of},
    },
    sys,
};

/// The names that each file with several has in the write grants. They are listed when one is first written.
#[derive(Default)]
pub(super) struct LinkedFiles(Option<HashMap<Inode, Vec<PathBuf>>>);

/// `real` lies in a grant. If it cannot be copied, the write has to fail.
pub(super) fn before_writing(real: &Path, run: &Supervised) -> nix::Result<()> {
    let Some(found) = real.symlink_metadata().ok().filter(|found| found.is_file() && found.nlink() > 1) else {
        return Ok(());
    };
    let files = &run.boundary.files;
    // A grant of the file itself is leave to change it, by whatever name.
    let is_named = files.grants_over(real).any(|grant| grant.path == real);
    let is_new = found.created().is_ok_and(|born| born >= run.started);
    if is_new || is_named || files.permission(real, run.enforcement) != Permission::Write {
        return Ok(());
    }
    let mut linked = run.linked_files.borrow_mut();
    // The run may have linked it since the list was made.
    if sys::fs::changed(&found) >= run.started {
        linked.0.take_if(|all| (names_in(all, &found).len() as u64) < found.nlink());
    }
    let names = names_in(linked.0.get_or_insert_with(|| inspecting(|| list(run))), &found);
    if names.len() as u64 >= found.nlink() || access(real, AccessFlags::W_OK).is_err() {
        return Ok(());
    }
    inspecting(|| replace_with_a_copy(real, &names))
        .map_err(|cause| cause.raw_os_error().map_or(Errno::EIO, Errno::from_raw))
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
