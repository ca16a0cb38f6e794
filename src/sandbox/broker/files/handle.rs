//! Sends each call on a file to its handler.

use super::{exec, preallocated::Directories, programs::Programs};
use crate::sandbox::plan::{
    ancestors::{Reach, inode},
    build::Restrictions,
    copies::LaterCopies,
};
use nix::unistd::symlinkat;
use std::{
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::PoisonError,
};

use nix::{Result, errno::Errno};

use super::{
    above,
    absent::{self, Absent},
    copies::Copies,
    locate::{Entry, Opened},
    names,
    open::{self, Subject, pin, subject},
    places::{Enforcer, Places, Slot},
    remote::Remote,
    setting::Setting,
    sockets::{Bound, Twin},
};
use crate::sandbox::{
    announced::Announced,
    boundary::Boundary,
    broker::{
        call::{Call, Name, Question},
        caller::{Answer, Caller},
        listeners::Address,
        threads::Threads,
    },
    trace::{Attempt, Target},
};

pub(in crate::sandbox::broker) struct Files {
    pub places: Places,
    pub(super) remote: Remote,
    pub(super) absent: Absent,
    pub(super) copies: Copies,
    pub(super) programs: Programs,
    preallocated: Directories,
    announced: Announced,
    waiting: Threads,
    bound: Bound,
    later_copies: LaterCopies,
}

impl Files {
    pub(in crate::sandbox::broker) fn new(
        places: Places,
        boundary: &Boundary,
        restrictions: &Restrictions,
        announced: Announced,
        later_copies: LaterCopies,
    ) -> Self {
        let (remote, absent, copies) =
            (Remote::new(boundary), Absent::new(boundary), Copies::new(&restrictions.copies));
        Self {
            places,
            remote,
            absent,
            copies,
            programs: Programs::new(&restrictions.pools),
            preallocated: Directories::new(&restrictions.pools),
            announced,
            waiting: Threads::default(),
            bound: Bound::default(),
            later_copies,
        }
    }

    /// Hides the secret files that the host has made meanwhile, and serves their copies.
    pub(super) fn take_later_copies(&mut self) {
        for shown in self.later_copies.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            self.copies.add(&shown);
            self.places.ancestors.close(shown.file);
        }
    }

    /// `None` leaves the call to the kernel.
    pub(in crate::sandbox::broker) fn handle(&mut self, caller: &Caller, run: &Setting) -> Option<Result<Answer>> {
        match caller.call {
            libc::SYS_readlinkat => return self.copies.name(caller),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_readlink => return self.copies.name(caller),
            libc::SYS_bind if !run.features.unix => return self.bind_twin(caller),
            libc::SYS_connect if !self.bound.is_empty() => {
                let file = caller.locate(libc::AT_FDCWD, &socket_path(caller)?, true).ok()?;
                return self.bound.connect(caller, file, &self.waiting);
            }
            _ => {}
        }
        let call = Call::of(caller)?;
        // The kernel refuses these flags before it looks at the path.
        const CONTRADICTION: i32 = libc::O_CREAT | libc::O_DIRECTORY;
        if matches!(call, Call::Open(how) if how.flags & CONTRADICTION == CONTRADICTION) {
            return None;
        }
        for name in call.names() {
            if let Some(errno) = self.look_ahead(caller, run, &call, name) {
                // The kernel looks for the first name first.
                let (first, follows) =
                    (call.names()[0], matches!(call, Call::Link { flags: libc::AT_SYMLINK_FOLLOW, .. }));
                let found = caller.path(first.index).and_then(|path| match call {
                    Call::Link { .. } if !path.as_os_str().is_empty() => caller.locate(first.directory, &path, follows),
                    _ => caller.locate(
                        first.directory,
                        &Path::new(".").join(path.parent().unwrap_or(&path)).join("."),
                        true,
                    ),
                });
                return Some(Err(found
                    .err()
                    .filter(|it| matches!(it, Errno::ENOTDIR | Errno::ELOOP))
                    .unwrap_or(errno)));
            }
        }
        let (slot, done) = match call {
            Call::Open(how) => {
                let path = self.near(caller, how.name)?;
                if run.features.listings && above::is_listed(caller, run.boundary, how, &path) {
                    return Some(above::give_empty_directory(caller, run.boundary, how));
                }
                let copy = self.copies.open(caller, how, &path);
                return copy.or_else(|| open::handle(caller, &self.places, &self.waiting, how, &path));
            }
            Call::Ask { name, question } => {
                let path = self.near(caller, name)?;
                let of_a_copy = match question {
                    Question::Access => self.copies.allow(caller, name, &path),
                    Question::Status => self.copies.describe(caller, name, &path, true),
                };
                if of_a_copy.is_some() || !self.absent.may_be(question, &path) {
                    return of_a_copy;
                }
                let real = absent::find(caller, run.boundary, &self.places, name.directory, &path)?;
                if run.features.observe {
                    caller.report(run.trace, "read", Target::File(real, Attempt::Look));
                }
                return Some(Err(Errno::ENOENT));
            }
            Call::Look { .. } if caller.call == libc::SYS_chdir => return None,
            Call::Look { name } => return self.copies.describe(caller, name, &self.near(caller, name)?, false),
            Call::Execute { name } => {
                let program = (name.directory, self.near(caller, name)?);
                return exec::handle(caller, (&self.places, &mut self.programs), run.trace, program);
            }
            Call::Rename { from, to, flags } => {
                let (from, to) = (self.slot(caller, from)?, self.slot(caller, to)?);
                if from.enforcer == Enforcer::Landlock && to.enforcer == Enforcer::Landlock {
                    return None;
                }
                let done = names::rename(&from, &to, flags).inspect(|()| self.places.note_change(&from));
                (to, done)
            }
            Call::Link { from, to, flags } => {
                let to = self.slot(caller, to)?;
                let done = names::link(caller, &self.places, &self.linked_file(caller, from, flags)?, &to)?;
                (to, done)
            }
            Call::MakeDirectory { name, mode } => {
                let slot = self.brokered_slot(caller, name)?;
                let done = names::make_directory(caller, &mut self.places, &mut self.preallocated, &slot, mode);
                (slot, done)
            }
            Call::MakeNode { name, mode } => {
                let slot = self.brokered_slot(caller, name)?;
                let done = names::make_node(caller, &slot, mode);
                (slot, done)
            }
            Call::Symlink { name } => {
                let slot = self.brokered_slot(caller, name)?;
                let done = symlinkat(&caller.path(0).ok()?, &slot.parent, &*slot.spelled);
                (slot, done)
            }
            Call::Remove { name, flags } => {
                let slot = self.brokered_slot(caller, name)?;
                let done = names::remove(&slot, flags);
                (slot, done)
            }
        };
        Some(done.inspect(|()| self.places.note_change(&slot)).map(|()| Answer::Return(0)))
    }

    /// Prepares for a call on `name`. Returns the error, if it has to fail.
    fn look_ahead(&mut self, caller: &Caller, run: &Setting, call: &Call, name: Name) -> Option<Errno> {
        let path = self.near(caller, name)?;
        let Some(entry) = Entry::new(caller, name.directory, &path) else {
            return self.lacks_its_directory(caller, name.directory, &path).then_some(Errno::ENOENT);
        };
        let (found, is_moved) = (entry.found?, matches!(call, Call::Rename { from, .. } if from.index == name.index));
        let only_reads = matches!(call, Call::Open(how) if how.flags & libc::O_ACCMODE == 0);
        let is_taken = entry.real.parent().is_some_and(|directory| self.places.is_public(directory))
            && run.boundary.files.granted(&entry.real).is_none()
            && !self.places.is_own(&entry.real);
        if is_taken && !only_reads && !matches!(call, Call::MakeDirectory { .. }) {
            caller.report(run.trace, "write", Target::Taken(entry.real));
        }
        // A program that is moved goes on running under its new name.
        if !is_moved && !matches!(call, Call::Open(_)) {
            self.programs.recall(inode(&found));
        }
        None
    }

    /// Whether a directory on the way is missing where only the broker could make it. If the call were left to the
    /// kernel and another thread made the directory first, Landlock would refuse it.
    fn lacks_its_directory(&self, caller: &Caller, directory: i32, path: &Path) -> bool {
        for (missing, above) in path.ancestors().skip(1).enumerate() {
            let found = match caller.locate(directory, &Path::new(".").join(above), true) {
                Err(Errno::ENOENT) => continue,
                found => found.ok().and_then(Opened::new),
            };
            let is_ours = |it: Opened| self.places.reach(&it.real) == Reach::Broker || self.places.is_public(&it.real);
            return missing > 0 && found.is_some_and(is_ours);
        }
        false
    }

    /// Does a `bind` on the broker's copy of a Unix socket. `None` leaves it to the kernel.
    pub(in crate::sandbox::broker) fn bind(&self, caller: &Caller, socket: &OwnedFd) -> Option<Result<()>> {
        Some(self.bind_at(caller, &self.socket_slot(caller)?, socket))
    }

    fn bind_twin(&mut self, caller: &Caller) -> Option<Result<Answer>> {
        let (slot, twin) = (self.socket_slot(caller)?, Twin::of(caller)?);
        if let Err(errno) = self.bind_at(caller, &slot, &twin.socket) {
            return Some(Err(errno));
        }
        self.bound.add(pin(&slot.parent, &slot.name)?);
        Some(twin.swap_in(&caller.listener, caller.id).map(Answer::Return))
    }

    fn socket_slot(&self, caller: &Caller) -> Option<Slot> {
        let entry = Entry::new(caller, libc::AT_FDCWD, &socket_path(caller)?)?;
        self.places.slot(entry).filter(|slot| slot.enforcer != Enforcer::Landlock)
    }

    fn bind_at(&self, caller: &Caller, slot: &Slot, socket: &OwnedFd) -> Result<()> {
        names::bind(caller, slot, socket).inspect(|()| self.places.note_change(slot))
    }

    /// The path, unless it plainly leads nowhere that the broker looks after.
    fn near(&self, caller: &Caller, name: Name) -> Option<PathBuf> {
        let path = match caller.path(name.index) {
            Err(Errno::EPERM) => self.announced.get(caller.arguments[5])?,
            path => path.ok()?,
        };
        (!self.remote.holds(&path)).then_some(path)
    }

    fn slot(&self, caller: &Caller, name: Name) -> Option<Slot> {
        self.places.slot(Entry::new(caller, name.directory, &self.near(caller, name)?)?)
    }

    fn brokered_slot(&self, caller: &Caller, name: Name) -> Option<Slot> {
        self.slot(caller, name).filter(|slot| slot.enforcer != Enforcer::Landlock)
    }

    fn linked_file(&self, caller: &Caller, name: Name, flags: i32) -> Option<Opened> {
        let path = self.near(caller, name)?;
        if path.as_os_str().is_empty() && flags == libc::AT_EMPTY_PATH {
            return Opened::new(caller.locate_descriptor(name.directory).ok()?);
        }
        // It can only be a directory, and the kernel has to say so.
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") || path.as_os_str().as_encoded_bytes().ends_with(b"/.") {
            return Opened::new(caller.locate(name.directory, &path, true).ok()?);
        }
        match subject(caller, &self.places, name.directory, &path, flags & libc::AT_SYMLINK_FOLLOW != 0)? {
            Subject::Slot(slot) => pin(&slot.parent, &slot.name),
            Subject::Descriptor(file) => Some(file),
            Subject::Protected(_) => None,
        }
    }
}

fn socket_path(caller: &Caller) -> Option<PathBuf> {
    match Address::parse(&caller.address().ok()?) {
        Address::Path(path) => Some(path.into()),
        _ => None,
    }
}
