//! Sends each call on a file to its handler.

use std::{os::fd::OwnedFd, path::PathBuf, time::Instant};

use nix::{Result, errno::Errno};

use super::{
    above,
    absent::{self, Absent},
    copies::Copies,
    locate::{Entry, Opened},
    names,
    open::{self, Subject, pin, subject},
    places::{Enforcer, Places, Slot},
    programs,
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
    plan::{copies::Shown, preallocated::WORKSPACE_PROGRAMS},
    trace::{Attempt, Target},
};

pub(in crate::sandbox::broker) struct Files {
    pub places: Places,
    pub(super) remote: Remote,
    pub(super) absent: Absent,
    pub(super) copies: Copies,
    pub(super) recent: Option<Recent>,
    announced: Announced,
    waiting: Threads,
    bound: Bound,
}

impl Files {
    pub(in crate::sandbox::broker) fn new(
        places: Places,
        boundary: &Boundary,
        copies: &[Shown],
        announced: Announced,
    ) -> Self {
        let (remote, absent, copies) = (Remote::new(boundary), Absent::new(boundary), Copies::new(copies));
        Self {
            places,
            remote,
            absent,
            copies,
            recent: None,
            announced,
            waiting: Threads::default(),
            bound: Bound::default(),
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
        let (slot, done) = match Call::of(caller)? {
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
                if let Err(program) = programs::prepare(caller, &self.places, name.directory, self.near(caller, name)?)
                {
                    let target = Target::Other(format!(
                        "{}, since at most {WORKSPACE_PROGRAMS} new programs can run from beside a hidden file in the \
                         workspace; make their directory before the run",
                        program.display()
                    ));
                    caller.report(run.trace, "exec", target);
                }
                return None;
            }
            Call::Rename { from, to, flags } => {
                let (from, to) = (self.slot(caller, from)?, self.slot(caller, to)?);
                if from.enforcer == Enforcer::Landlock && to.enforcer == Enforcer::Landlock {
                    return None;
                }
                let done = names::rename(&self.places, &from, &to, flags);
                self.places.relink(&from);
                (to, done)
            }
            Call::Link { from, to, flags } => {
                let to = self.slot(caller, to)?;
                let done = names::link(&self.places, &self.linked_file(caller, from, flags)?, &to)?;
                (to, done)
            }
            Call::MakeDirectory { name, mode } => {
                let slot = self.brokered_slot(caller, name)?;
                let done = names::make_directory(caller, &mut self.places, &slot, mode);
                (slot, done)
            }
            Call::MakeNode { name, mode } => {
                let slot = self.brokered_slot(caller, name)?;
                let done = names::make_node(caller, &slot, mode);
                (slot, done)
            }
            Call::Symlink { name } => {
                let slot = self.brokered_slot(caller, name)?;
                let done = names::make_link(&self.places, &slot, &caller.path(0).ok()?);
                (slot, done)
            }
            Call::Remove { name, flags } => {
                let slot = self.brokered_slot(caller, name)?;
                let done = names::remove(&mut self.places, &slot, flags);
                (slot, done)
            }
        };
        self.places.relink(&slot);
        Some(done.map(|()| Answer::Return(0)))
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
        let done = names::bind(caller, slot, socket);
        self.places.relink(slot);
        done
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

/// The directory that was last found to have a rule: calls come in bursts.
pub(super) struct Recent {
    pub directory: PathBuf,
    pub found: Instant,
}
