//! Notes which names the command writes or makes, so that its work can be told from the host's.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use nix::errno::Errno;

use crate::{
    base::paths,
    sandbox::{
        boundary::{SHARED_MEMORY, TMP, Tier},
        broker::{
            call::{Call, Name, split},
            caller::{Caller, real_path},
            metadata,
            supervised::Supervised,
            unshare,
        },
    },
};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// The call has not been made yet. An error is what it has to fail with.
pub(in crate::sandbox::broker) fn note(caller: &Caller, run: &Supervised) -> nix::Result<()> {
    let call = Call::of(caller);
    let (name, changes_content) = match call {
        Some(Call::Open(how)) if how.flags & libc::O_TMPFILE == libc::O_TMPFILE => return Ok(()),
        Some(Call::Open(how)) if how.flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != 0 => {
            (how.name, how.flags & libc::O_EXCL == 0)
        }
        None if caller.call == libc::SYS_truncate => (Name { directory: libc::AT_FDCWD, index: 0 }, true),
        None => return metadata::part_from_other_links(caller, run),
        Some(
            Call::Rename { to: name, .. }
            | Call::Symlink { name }
            | Call::MakeDirectory { name, .. }
            | Call::MakeNode { name, .. },
        ) => (name, false),
        // The file can be written by its new name too.
        Some(Call::Link { from, to, .. }) => {
            if let Some(source) = resolve(caller, run, from, false) {
                run.trace.wrote(source);
            }
            (to, false)
        }
        _ => return Ok(()),
    };
    let Some(path) = resolve(caller, run, name, changes_content) else {
        if lies_too_deep(caller, name) {
            run.trace.lose_track_of_writes();
        }
        return Ok(());
    };
    let files = &run.boundary.files;
    let is_granted = files.granted(&path).is_some();
    if changes_content && is_granted {
        let locate = || caller.locate_in(run.tier, name.directory, &caller.path(name.index)?, true);
        unshare::before_changing(&path, &locate, run)?;
    }
    if path.starts_with(&files.temp) || path.starts_with(files.tmpdir()) {
        return Ok(());
    }
    if !is_granted && (path.starts_with(TMP) || path.starts_with(SHARED_MEMORY)) {
        run.trace.made_in_tmp(path.clone(), matches!(call, Some(Call::Rename { .. })).then(SystemTime::now));
        // The same path of the host's is another file.
        if run.tier == Tier::Namespaces {
            return Ok(());
        }
    }
    let holds_data = !matches!(call, Some(Call::MakeDirectory { .. } | Call::MakeNode { .. }));
    if holds_data && (!path.starts_with("/dev") || path.starts_with(SHARED_MEMORY)) {
        run.trace.wrote(path);
    }
    Ok(())
}

/// The real path that the call means now. Later, the links on the way may be gone.
fn resolve(caller: &Caller, run: &Supervised, name: Name, follows: bool) -> Option<PathBuf> {
    let mut path = match caller.path(name.index) {
        // The launcher opens a step's redirections, and nobody may read its memory.
        Err(Errno::EPERM) => return run.announced.get(caller.arguments[5]).map(|path| paths::real(&path)),
        path => caller.absolute(name.directory, &path.ok()?)?.into_owned(),
    };
    if is_plain(&path, run) {
        return Some(path);
    }
    for _ in 0..MOST_LINKS {
        let locate = |path: &Path, follows| caller.locate_in(run.tier, libc::AT_FDCWD, path, follows);
        if follows && let Ok(file) = locate(&path, true) {
            return real_path(&file).ok();
        }
        let (above, last) = split(&path)?;
        let (directory, last) = (locate(above, true).ok()?, Path::new(last).file_name()?);
        let real = real_path(&directory).ok()?;
        match nix::fcntl::readlinkat(&directory, last) {
            Ok(text) if follows => path = real.join(text),
            _ => return Some(real.join(last)),
        }
    }
    None
}

/// Whether its directory is there, and has a longer path than the kernel will tell.
fn lies_too_deep(caller: &Caller, name: Name) -> bool {
    let Ok(path) = caller.path(name.index) else { return false };
    let Some((above, _)) = split(&path) else { return false };
    let directory = caller.locate(name.directory, &Path::new(".").join(above), true);
    directory.is_ok_and(|directory| real_path(&directory) == Err(Errno::ENAMETOOLONG))
}

/// Whether `path` is real as it is. In a grant, the command sees the host's own links.
fn is_plain(path: &Path, run: &Supervised) -> bool {
    path == Path::new("/dev/null")
        || (!paths::goes_up(path) && run.boundary.files.holds_writable_file(path) && paths::meets_no_link(path))
}
