//! Sends each call on a file to its handler.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::Result;
use nix::errno::Errno;

use super::absent::{self, Absent};
use super::locate::{Entry, Opened};
use super::open::{self, Subject, pin, subject};
use super::places::{Places, Slot, Warden};
use super::sockets::{Bound, Twin};
use super::{above, names, programs};
use crate::sandbox::announced::Announced;
use crate::sandbox::boundary::{Boundary, Secrecy};
use crate::sandbox::broker::call::{Call, Name};
use crate::sandbox::broker::caller::{Answer, Caller};
use crate::sandbox::broker::listeners::Address;
use crate::sandbox::broker::pool::Pool;
use crate::sandbox::broker::supervised::Supervised;
use crate::sandbox::grants::Access;
use crate::sandbox::observed::{Attempt, Target};
use crate::sandbox::spares::WORKSPACE_PROGRAMS;
use crate::sandbox::spine::Reach;
use crate::workspace::paths;

pub(in crate::sandbox::broker) struct Files {
    pub places: Places,
    /// Read-only trees that lead to nothing writable. Most calls are about these, and need no closer look.
    remote: Vec<PathBuf>,
    announced: Announced,
    waiting: Pool,
    bound: Bound,
    absent: Absent,
}

impl Files {
    pub(in crate::sandbox::broker) fn new(places: Places, boundary: &Boundary, announced: Announced) -> Self {
        let writable: Vec<_> =
            boundary.grants.iter().filter(|grant| grant.holds_writable_files()).map(|it| &it.path).collect();
        let mut ways_in: Vec<&Path> = writable.iter().map(|path| path.as_path()).collect();
        ways_in.extend(["/tmp", "/dev/shm", "/proc/self/fd"].map(Path::new));
        // These must look absent, wherever they are.
        ways_in.extend(
            boundary.hidden.values().filter(|it| it.secrecy == Secrecy::GitInclude).map(|it| it.path.as_path()),
        );
        ways_in.extend(boundary.passed_over.iter().map(PathBuf::as_path));
        let (mut remote, overlaps) =
            (vec![PathBuf::from("/dev/null")], |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a));
        for (link, _) in &boundary.links {
            let target = paths::real(link);
            if writable.iter().any(|path| overlaps(path, &target)) {
                ways_in.push(link);
            } else if boundary.granted(&target) == Some(Access::Read) {
                remote.push(link.clone());
            }
        }
        remote.extend(
            boundary.grants.iter().filter(|grant| grant.access == Access::Read).map(|grant| grant.path.clone()),
        );
        remote.retain(|tree| !ways_in.iter().any(|way| way.starts_with(tree)) && !boundary.holds_writable_file(tree));
        Self {
            places,
            remote,
            announced,
            waiting: Pool::default(),
            bound: Bound::default(),
            absent: Absent::new(boundary),
        }
    }

    pub(in crate::sandbox::broker) fn is_idle_question(&self, caller: &Caller) -> bool {
        self.absent.is_idle_question(caller)
    }

    /// `None` leaves the call to the kernel.
    pub(in crate::sandbox::broker) fn handle(&mut self, caller: &Caller, run: &Supervised) -> Option<Result<Answer>> {
        match caller.call {
            libc::SYS_bind if !run.duties.unix => return self.bind_twin(caller),
            libc::SYS_connect if !self.bound.is_empty() => {
                let file = caller.locate(libc::AT_FDCWD, &socket_path(caller)?, true).ok()?;
                return self.bound.connect(caller, file, &self.waiting);
            }
            _ => {}
        }
        let (slot, done) = match Call::of(caller)? {
            Call::Open(how) => {
                let path = self.near(caller, how.name)?;
                if run.duties.listings && above::is_listed(caller, &run.boundary, how, &path) {
                    return Some(above::give_empty_directory(caller, &run.boundary, how));
                }
                if self.is_plainly_landlocks(caller, how.name, &path) {
                    return None;
                }
                return open::handle(caller, &self.places, &self.waiting, how, &path);
            }
            Call::Ask { name, question } => {
                let path = self.near(caller, name).filter(|path| self.absent.may_be(question, path))?;
                let real = absent::find(caller, &run.boundary, &self.places, name.directory, &path)?;
                if run.duties.observe {
                    run.saw(caller, "read", Target::File(real, Attempt::Look));
                }
                return Some(Err(Errno::ENOENT));
            }
            Call::Look { .. } => return None,
            Call::Execute { name } => {
                if let Err(program) = programs::prepare(caller, &self.places, name.directory, self.near(caller, name)?)
                {
                    let target = Target::Other(format!(
                        "{}, since at most {WORKSPACE_PROGRAMS} new programs can run from beside a hidden file in the \
                         workspace; make their directory before the run",
                        program.display()
                    ));
                    run.saw(caller, "exec", target);
                }
                return None;
            }
            Call::Rename { from, to, flags } => {
                let (from, to) = (self.slot(caller, from)?, self.slot(caller, to)?);
                if from.warden == Warden::Landlock && to.warden == Warden::Landlock {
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
        self.places.slot(entry).filter(|slot| slot.warden != Warden::Landlock)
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
        let bytes = path.as_os_str().as_encoded_bytes();
        let is_in =
            |tree: &PathBuf| matches!(bytes.strip_prefix(tree.as_os_str().as_encoded_bytes()), Some([] | [b'/', ..]));
        let is_remote = self.remote.iter().any(is_in) && memchr::memmem::find(bytes, b"/../").is_none();
        (!is_remote).then_some(path)
    }

    fn slot(&self, caller: &Caller, name: Name) -> Option<Slot> {
        self.places.slot(Entry::new(caller, name.directory, &self.near(caller, name)?)?)
    }

    fn brokered_slot(&self, caller: &Caller, name: Name) -> Option<Slot> {
        let path = self.near(caller, name).filter(|path| !self.is_plainly_landlocks(caller, name, path))?;
        self.places.slot(Entry::new(caller, name.directory, &path)?).filter(|slot| slot.warden != Warden::Landlock)
    }

    /// Whether `path` leads, through no link, into a directory that has a rule. This is less work than finding its
    /// slot, but nothing holds the answer true, so it can only be a reason to leave a call to the kernel.
    fn is_plainly_landlocks(&self, caller: &Caller, name: Name, path: &Path) -> bool {
        let start = if path.is_absolute() { Ok(PathBuf::new()) } else { caller.descriptor(name.directory).read_link() };
        let Ok(path) = start.map(|start| start.join(path)) else { return false };
        path.parent().is_some_and(|directory| self.places.reach(directory) == Reach::Landlock)
            && paths::has_no_link(&path)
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
