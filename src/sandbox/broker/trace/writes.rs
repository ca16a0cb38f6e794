//! Notes which names the command writes or makes, so that nothing else has to be looked at after the run.

use std::path::PathBuf;

use nix::errno::Errno;

use crate::sandbox::{
    boundary::enforcement::Tier,
    broker::{
        call::{Call, Name},
        caller::Caller,
        supervised::Supervised,
    },
};

/// The call has not been made yet, and may fail.
pub(in crate::sandbox::broker) fn note(caller: &Caller, run: &Supervised) -> Option<()> {
    let name = match Call::of(caller)? {
        Call::Open(how) if how.flags & libc::O_TMPFILE == libc::O_TMPFILE => return None,
        Call::Open(how) if how.flags & (libc::O_ACCMODE | libc::O_CREAT) != 0 => how.name,
        Call::Rename { to, .. } | Call::Link { to, .. } | Call::Symlink { name: to } => to,
        _ => return None,
    };
    let path = absolute(caller, run, name)?;
    let is_passing =
        path.starts_with(&run.boundary.files.temp) || path.starts_with("/dev") && !path.starts_with("/dev/shm");
    let is_private =
        run.tier == Tier::Namespaces && path.starts_with("/tmp") && run.boundary.files.granted(&path).is_none();
    if !is_passing && !is_private {
        run.trace.wrote(path);
    }
    Some(())
}

fn absolute(caller: &Caller, run: &Supervised, name: Name) -> Option<PathBuf> {
    match caller.path(name.index) {
        // The launcher opens a step's redirections, and nobody may read its memory.
        Err(Errno::EPERM) => run.announced.get(caller.arguments[5]),
        path => Some(caller.absolute(name.directory, &path.ok()?)?.into_owned()),
    }
}
