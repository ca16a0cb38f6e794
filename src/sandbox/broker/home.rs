//! Makes a tool's directory in the private home. A call that is left to the kernel is refused there.

use std::path::{Path, PathBuf};

use libc::AT_FDCWD;
use nix::{
    fcntl::{OFlag, OpenHow, ResolveFlag, openat, openat2},
    sys::stat::{Mode, mkdirat},
    unistd::symlinkat,
};

use super::{
    call::{Call, Name},
    caller::{Answer, Caller, real_path},
    supervised::Supervised,
};
use crate::{
    base::store::Dir,
    sandbox::{
        boundary::home::{PrivateHome, VirtualHome, XDG_DIRECTORIES, is_dotted},
        plan::syscalls::ENTERING,
    },
};

pub(super) fn handle(caller: &Caller, run: &Supervised) -> Option<nix::Result<Answer>> {
    let (home, virtual_home) = (run.boundary.files.private_home.as_ref()?, run.virtual_home.as_ref()?);
    let entry = |path| named_entry(caller, run, path).filter(|entry| home.may_hold(entry));
    let answer = match Call::of(caller)? {
        Call::MakeDirectory { name, mode } => make(caller, run, home, virtual_home, &entry(name)?, mode),
        Call::Open(how) if how.flags & (ENTERING | libc::O_ACCMODE) == ENTERING && how.resolve == 0 => {
            enter(caller, run, &home.state.join(entry(how.name)?), how.flags)
        }
        _ => None,
    };
    answer.map(Ok)
}

/// What the path in this argument names, below the virtual home.
fn named_entry(caller: &Caller, run: &Supervised, path: Name) -> Option<PathBuf> {
    let (above, name) = path.parts(caller)?;
    // Most directories can be told from these by their spelling.
    let may_be_common =
        above.file_name().is_none_or(|last| XDG_DIRECTORIES.iter().any(|it| Path::new(it).ends_with(last)));
    if !may_be_common && !is_dotted(&name) {
        return None;
    }
    let above = real_path(&caller.locate_in(run.tier, path.directory, &above, true).ok()?).ok()?;
    Some(above.strip_prefix(&run.virtual_home.as_ref()?.path).ok()?.join(name))
}

fn make(
    caller: &Caller,
    run: &Supervised,
    home: &PrivateHome,
    virtual_home: &VirtualHome,
    entry: &Path,
    mode: u32,
) -> Option<Answer> {
    let (above, name) = (entry.parent()?, entry.file_name()?);
    let state = Dir::open_real(&home.state.join(above), None, true).ok()?;
    let mode = Mode::from_bits_truncate((mode & 0o777 & !caller.umask()) | libc::S_IRWXU);
    let is_new = mkdirat(&state, name, mode).is_ok();
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    let parent = openat2(&virtual_home.fd, &Path::new(".").join(above), how).ok()?;
    let is_linked = symlinkat(&home.state.join(entry), &parent, name).is_ok();
    if is_new {
        run.trace.made_private(home.real.join(entry));
    }
    (is_new || is_linked).then_some(Answer::Return(0))
}

/// `mkdir -p` opens what it has just made, and refuses a link. It gets a directory that it could have opened itself.
fn enter(caller: &Caller, run: &Supervised, state: &Path, flags: i32) -> Option<Answer> {
    // With namespaces the handle has to be the mount tree's: from the host's, `..` would lead out of the mount tree.
    let found = caller.locate_in(run.tier, AT_FDCWD, state, true).ok()?;
    if real_path(&found).ok()? != state {
        return None;
    }
    let directory = openat(&found, ".", OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty()).ok()?;
    caller.give(directory, flags).ok()
}

/// What a command means by a path.
pub(super) enum Meaning {
    /// It leads through no virtual home.
    Plain,
    /// This path of the real home.
    Real(PathBuf),
    /// The same, but it looks absent unless it is granted.
    Dotted(PathBuf),
    /// It lies in a tool's private directory, which stands in for this path.
    Private(PathBuf),
}

pub(super) fn meaning(run: &Supervised, path: &Path) -> Meaning {
    let (Some(home), Some(virtual_home)) = (&run.boundary.files.private_home, &run.virtual_home) else {
        return Meaning::Plain;
    };
    match path.strip_prefix(&virtual_home.path) {
        Ok(below) if home.holds(below) => Meaning::Private(home.real.join(below)),
        Ok(below) if is_dotted(below) => Meaning::Dotted(home.real.join(below)),
        Ok(below) => Meaning::Real(home.real.join(below)),
        Err(_) => Meaning::Plain,
    }
}
