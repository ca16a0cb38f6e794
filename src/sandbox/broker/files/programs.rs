//! Lets the command run a program that it has put beside a hidden file.
//!
//! The kernel itself opens a program, so that needs a rule, and a new entry of the guarded ancestors has none. Just before it
//! runs, such a file is replaced by a copy in a spare. The pool keeps a name for each spare, which is therefore
//! free again once the command has removed its own.

use std::{
    fs::{self, File, FileTimes},
    io::{self, Read},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use nix::fcntl::{AT_FDCWD, renameat};

use super::{
    locate::kind,
    open::{Subject, pin, subject},
    places::{Enforcer, Places, Slot},
};
use crate::{
    base::programs::interpreter,
    sandbox::{
        broker::{
            caller::{Caller, through_proc},
            identity::inspecting,
        },
        plan::ancestors::Part,
    },
};

/// A script whose interpreter is a script, and so on, as far as the kernel goes.
const MOST_INTERPRETERS: usize = 5;

/// The error is a program for which there is no spare.
pub(super) fn prepare(caller: &Caller, places: &Places, mut directory: i32, mut path: PathBuf) -> Result<(), PathBuf> {
    for _ in 0..MOST_INTERPRETERS {
        let Some(Subject::Slot(slot)) = subject(caller, places, directory, &path, true) else { break };
        let Some(file) = pin(&slot.parent, &slot.name) else { break };
        let part = places.part(&slot.real, Some(&file.found));
        if kind(&file.found) != libc::S_IFREG || file.found.st_mode & 0o111 == 0 || part.is_some_and(Part::is_fixed) {
            break;
        }
        let source = through_proc(&file.fd);
        let is_below_hidden = matches!(places.ancestors.closest(&slot.real), Some((_, Part::AboveHidden)));
        if slot.enforcer == Enforcer::GuardedAncestors && is_below_hidden && part.is_none() {
            let mut free =
                places.programs.iter().filter(|unused| unused.symlink_metadata().is_ok_and(|it| it.nlink() == 1));
            if !free.any(|unused| inspecting(|| replace(&slot, &source, unused)).is_ok()) {
                return Err(slot.real);
            }
        }
        let mut start = Vec::new();
        let _ = File::open(source).and_then(|file| file.take(256).read_to_end(&mut start));
        let Some(next) = interpreter(&start).next() else { break };
        (directory, path) = (libc::AT_FDCWD, next.into());
    }
    Ok(())
}

/// It fails if the spare is still running as an earlier program.
fn replace(slot: &Slot, source: &Path, unused: &Path) -> io::Result<()> {
    let mut original = File::open(source)?;
    let found = original.metadata()?;
    fs::set_permissions(unused, PermissionsExt::from_mode(0o600))?;
    let mut copy = File::options().write(true).truncate(true).open(unused)?;
    io::copy(&mut original, &mut copy)?;
    // Only root can give a file away, and only root's file can be someone else's.
    let _ = fchown(&copy, Some(found.uid()), Some(found.gid()));
    copy.set_permissions(found.permissions())?;
    copy.set_times(FileTimes::new().set_accessed(found.accessed()?).set_modified(found.modified()?))?;
    drop(copy);
    let moving = unused.with_extension("moving");
    fs::hard_link(unused, &moving)?;
    let moved = renameat(AT_FDCWD, &moving, &slot.parent, &*slot.name);
    if moved.is_err() {
        fs::remove_file(moving)?;
    }
    Ok(moved?)
}
