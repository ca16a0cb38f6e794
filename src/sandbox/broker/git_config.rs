//! Lets git change the settings that run no program, in a config that is protected.
//!
//! Git writes `config.lock`, and renames that. The broker reads it once, judges those bytes, and writes them into the
//! config itself: a mount guards that very file.

use super::{
    call::Name,
    caller::through_proc,
    metadata::{self, Change, Naming},
};
use crate::{
    base::{files::read_start, git_config::parse},
    sandbox::{
        boundary::{Permission, Tier},
        trace::{Attempt, Target},
    },
};
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::File,
    io::Read,
    os::{fd::OwnedFd, unix::fs::FileExt},
    path::{Path, PathBuf},
};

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

/// The locks that git believes it holds on configs that it cannot write, by their real paths.
///
/// Git writes a config anew even to set what is set already, as `git submodule update` and husky do.
#[derive(Default)]
pub(super) struct Locks(HashMap<PathBuf, File>);

impl Locks {
    pub(super) fn handle(&mut self, caller: &Caller, run: &Supervised) -> Option<nix::Result<Answer>> {
        let (lock, call) = match Call::of(caller) {
            Some(call @ Call::Open(how)) if how.flags & libc::O_EXCL != 0 => (how.name, Some(call)),
            _ if self.0.is_empty() => return None,
            Some(call @ (Call::Rename { from: name, .. } | Call::Remove { name, .. })) => (name, Some(call)),
            Some(_) => return None,
            None => match metadata::classify(caller)? {
                (Naming::Named(_), Change::Permissions) => (Name { directory: libc::AT_FDCWD, index: 0 }, None),
                (Naming::At(_), Change::Permissions) => (Name { directory: caller.int(0), index: 1 }, None),
                _ => return None,
            },
        };
        let (above, _) = lock.parts(caller).filter(|(_, name)| name == Path::new("config.lock"))?;
        let directory = real_path(&caller.locate_in(run.tier, lock.directory, &above, true).ok()?).ok()?;
        let (files, config) = (&run.boundary.files, directory.join("config"));
        match call {
            Some(Call::Open(how)) => {
                let is_closed = files.permission(&directory.join("config.lock"), run.enforcement) == Permission::Read;
                if !is_closed || !directory.join("HEAD").is_file() {
                    return None;
                }
                let file = File::from(memfd_create("config.lock", MFdFlags::MFD_CLOEXEC).ok()?);
                Some(caller.give(self.0.entry(config).insert_entry(file).get(), how.flags))
            }
            Some(Call::Rename { .. }) => {
                let file = OwnedFd::from(self.0.remove(&config)?);
                let new = read_start(&through_proc(&file), LARGEST);
                let old = match files.permission(&config, run.enforcement) {
                    Permission::ReadCopy => files.hiding(&config)?.copy.as_ref().map(|copy| copy.content.clone()),
                    Permission::Read => read_start(&config, LARGEST),
                    Permission::Nothing | Permission::Write => None,
                };
                if old
                    .zip(new)
                    .is_some_and(|(old, new)| parse(&old).is_ok_and(|old| parse(&new).is_ok_and(|new| old == new)))
                {
                    return Some(Ok(Answer::Return(0)));
                }
                if run.features.observe {
                    run.saw(caller, "write", Target::File(directory.join("config.lock"), Attempt::Rename));
                }
                Some(Err(if run.tier == Tier::Namespaces { Errno::EROFS } else { Errno::EACCES }))
            }
            Some(_) => self.0.remove(&config).map(|_| Ok(Answer::Return(0))),
            None => self.0.contains_key(&config).then_some(Ok(Answer::Return(0))),
        }
    }
}
