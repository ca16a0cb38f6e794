//! Lets git change the settings that run no program, in a config that is protected.
//!
//! Git writes `config.lock`, and renames that. The broker reads it once, judges those bytes, and writes them into the
//! config itself: a mount guards that very file.

use std::{ffi::OsStr, io::Read, os::unix::fs::FileExt, path::Path};

use nix::{
    errno::Errno,
    fcntl::OFlag,
    unistd::{UnlinkatFlags, unlinkat},
};

use super::{
    call::Call,
    caller::{Answer, Caller, real_path},
    supervised::Supervised,
};
use crate::{base::store::Dir, policy::git_settings};

const LARGEST: u64 = 1 << 20;

/// `None` leaves the call to the kernel, which refuses it.
pub(super) fn handle(caller: &Caller, run: &Supervised) -> Option<nix::Result<Answer>> {
    let Call::Rename { from, to, flags: 0 } = Call::of(caller)? else { return None };
    let ((above, name), (lock_above, lock)) = (to.parts(caller)?, from.parts(caller)?);
    if lock != Path::new("config.lock") || (from.directory, &lock_above) != (to.directory, &above) {
        return None;
    }
    let real = real_path(&caller.locate_in(run.tier, to.directory, &above, true).ok()?).ok()?;
    run.boundary.files.git_configs.get(&real.join(&name))?;

    let directory = Dir::open_real(&real, None, false).ok()?;
    let read = |name: &OsStr, flags| {
        let (file, mut bytes) = (directory.open_regular(name, flags).ok()?, Vec::new());
        let length = (&file).take(LARGEST).read_to_end(&mut bytes).ok()?;
        (length < LARGEST as usize).then_some((file, bytes))
    };
    let ((_, new), (config, old)) = (read(lock.as_ref(), OFlag::O_RDONLY)?, read(name.as_ref(), OFlag::O_RDWR)?);
    if !git_settings::runs_nothing_new(&old, &new) {
        return None;
    }
    if config.write_all_at(&new, 0).and_then(|()| config.set_len(new.len() as u64)).is_err() {
        let _ = config.write_all_at(&old, 0).and_then(|()| config.set_len(old.len() as u64));
        return Some(Err(Errno::EIO));
    }
    Some(unlinkat(&directory, &lock, UnlinkatFlags::NoRemoveDir).map(|()| Answer::Return(0)))
}
