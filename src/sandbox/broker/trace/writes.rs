//! Notes which names the command writes or makes, so that nothing else has to be looked at after the run.

use crate::{
    base::paths,
    sandbox::boundary::{SHARED_MEMORY, TMP},
};
use std::{path::PathBuf, time::SystemTime};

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
    let files = &run.boundary.files;
    let call = Call::of(caller);
    let path = match call {
        Some(Call::Open(how)) if how.flags & libc::O_TMPFILE == libc::O_TMPFILE => return None,
        Some(Call::Open(how)) if how.flags & (libc::O_ACCMODE | libc::O_CREAT) != 0 => absolute(caller, run, how.name)?,
        Some(Call::Rename { to, .. } | Call::Link { to, .. } | Call::Symlink { name: to }) => {
            absolute(caller, run, to)?
        }
        Some(Call::MakeDirectory { name, .. } | Call::MakeNode { name, .. }) => absolute(caller, run, name)?,
        _ => return None,
    };
    if path.starts_with(&files.temp) || path.starts_with(files.tmpdir()) {
        return None;
    }
    let is_in_tmp = path.starts_with(TMP) || path.starts_with(SHARED_MEMORY);
    if is_in_tmp && files.granted(&paths::normalize(&path)).is_none() {
        let moved = matches!(call, Some(Call::Rename { .. })).then(SystemTime::now);
        run.trace.made_in_tmp(path.clone(), moved);
        // The same path of the host's is another file.
        if run.tier == Tier::Namespaces {
            return None;
        }
    }
    let holds_data = !matches!(call, Some(Call::MakeDirectory { .. } | Call::MakeNode { .. }));
    if holds_data && (is_in_tmp || !path.starts_with("/dev")) {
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
