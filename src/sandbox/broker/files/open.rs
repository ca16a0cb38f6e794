//! Opening and creating files.

use super::modes::NewMode;
use crate::sandbox::broker::call::split;
use std::{os::fd::OwnedFd, path::Path, sync::Arc};

use nix::{
    Result,
    errno::Errno,
    fcntl::{AT_FDCWD, FcntlArg, OFlag, ResolveFlag, fcntl, openat},
    sys::stat::{Mode, fchmod, fstat},
};

use super::{
    fifo,
    locate::{Entry, Opened, kind},
    places::{Enforcer, Places, Slot},
};
use crate::{
    base::paths,
    sandbox::{
        broker::{
            call::Opening,
            caller::{Answer, Caller, through_proc},
            threads::Threads,
        },
        plan::ancestors::{Part, Reach},
    },
};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// What an `open` comes down to.
pub(super) enum Subject {
    Slot(Slot),
    /// A protected file, which may still be read.
    Protected(Entry),
    /// `/dev/stdout` and its like.
    Descriptor(Opened),
}

/// `None` if the command may not use it, or it cannot be found.
pub(super) fn subject(caller: &Caller, places: &Places, directory: i32, path: &Path, follows: bool) -> Option<Subject> {
    let (mut path, mut entry) = (path.to_owned(), None::<Entry>);
    for _ in 0..=MOST_LINKS {
        // It can only be a directory, which the kernel opens or refuses by itself.
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return None;
        }
        if follows && let Some(fd) = caller.descriptor_named(&path) {
            return Opened::new(caller.locate_descriptor(fd).ok()?).map(Subject::Descriptor);
        }
        let next = match entry {
            Some(link) => link.follow(caller, &path)?,
            None => Entry::new(caller, directory, &path)?,
        };
        match next.link().filter(|_| follows) {
            Some(text) => (path, entry) = (text, Some(next)),
            None if places.part(&next.real, next.found.as_ref()) == Some(Part::Protected) => {
                return Some(Subject::Protected(next));
            }
            None => return places.slot(next).map(Subject::Slot),
        }
    }
    None
}

pub(super) fn handle(
    caller: &Caller,
    places: &Places,
    waiting: &Threads,
    how: Opening,
    path: &Path,
) -> Option<Result<Answer>> {
    let flags = OFlag::from_bits_retain(how.flags);
    let is_tmpfile = flags.contains(OFlag::O_TMPFILE);
    if flags.contains(OFlag::O_PATH) || breaks_its_limits(caller, how, path) {
        return None;
    }
    if is_tmpfile {
        return open_nameless(caller, places, how, path);
    }
    if split(path).is_none_or(|(_, name)| name.as_encoded_bytes().ends_with(b"/")) {
        return open_directory(caller, places, waiting, how, path);
    }
    let writes = flags.intersects(OFlag::O_ACCMODE | OFlag::O_TRUNC);
    let follows = !flags.contains(OFlag::O_NOFOLLOW) && !flags.contains(OFlag::O_CREAT | OFlag::O_EXCL);
    let file = match subject(caller, places, how.name.directory, path, follows)? {
        Subject::Slot(slot) => {
            match slot.found {
                _ if slot.enforcer == Enforcer::Landlock => return None,
                None if flags.contains(OFlag::O_CREAT) => match create(caller, places, &slot, how) {
                    // The host has just made it.
                    Err(Errno::EEXIST) if !flags.contains(OFlag::O_EXCL) => pin(&slot.parent, &slot.name)?,
                    created => return Some(created),
                },
                None => return Some(Err(Errno::ENOENT)),
                _ if flags.contains(OFlag::O_CREAT | OFlag::O_EXCL) => return Some(Err(Errno::EEXIST)),
                _ => pin(&slot.parent, &slot.name)?,
            }
        }
        Subject::Protected(entry) if !writes && places.reach(entry.real.parent()?) == Reach::Broker => {
            pin(&entry.parent, &entry.name)?
        }
        Subject::Descriptor(file) => file,
        Subject::Protected(_) => return None,
    };
    // Judged again by the very file that will be opened.
    match places.part(&file.real, Some(&file.found)) {
        Some(Part::Hidden) => None,
        Some(Part::Protected) if writes => None,
        _ if places.reach_of(caller, &file.fd, &file.real) != Reach::Broker => None,
        _ => reopen(caller, waiting, file, flags),
    }
}

/// For a path that can only be a directory's, such as `.`.
fn open_directory(
    caller: &Caller,
    places: &Places,
    waiting: &Threads,
    how: Opening,
    path: &Path,
) -> Option<Result<Answer>> {
    let directory = Opened::new(caller.locate(how.name.directory, path, true).ok()?)?;
    let is_served = how.flags & libc::O_CREAT == 0 && places.reach(&directory.real) == Reach::Broker;
    is_served.then(|| reopen(caller, waiting, directory, OFlag::from_bits_retain(how.flags)))?
}

/// Whether the lookup fails under the limits of an `openat2`, as the kernel will then say.
fn breaks_its_limits(caller: &Caller, how: Opening, path: &Path) -> bool {
    let limits = ResolveFlag::from_bits_retain(how.resolve);
    let follows = how.flags & libc::O_NOFOLLOW == 0;
    !limits.is_empty()
        && (limits.contains(ResolveFlag::RESOLVE_IN_ROOT) && (path.is_absolute() || paths::goes_up(path))
            || !matches!(caller.locate_within(how.name.directory, path, follows, limits), Ok(_) | Err(Errno::ENOENT)))
}

pub(super) fn pin(parent: &OwnedFd, name: &std::ffi::OsStr) -> Option<Opened> {
    Opened::new(openat(parent, name, OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty()).ok()?)
}

fn reopen(caller: &Caller, waiting: &Threads, file: Opened, asked: OFlag) -> Option<Result<Answer>> {
    let flags = (asked - OFlag::O_CREAT - OFlag::O_NOFOLLOW - OFlag::O_EXCL) | OFlag::O_CLOEXEC | OFlag::O_NOCTTY;
    let may_wait = !flags.contains(OFlag::O_NONBLOCK);
    match kind(&file.found) {
        libc::S_IFDIR if asked.contains(OFlag::O_CREAT) => Some(Err(Errno::EISDIR)),
        libc::S_IFIFO if may_wait && flags & OFlag::O_ACCMODE != OFlag::O_RDWR => {
            let (listener, id) = (Arc::clone(&caller.listener), caller.id);
            let started = waiting.run(move |acting| {
                let opened = acting.and_then(|()| fifo::open_waiting(&file.fd, flags, || listener.confirm(id).is_ok()));
                listener.answer(id, opened.and_then(|fd| listener.inject(id, fd, asked.contains(OFlag::O_CLOEXEC))));
            });
            Some(started.map(|()| Answer::Later).map_err(|_| Errno::ENOMEM))
        }
        libc::S_IFREG | libc::S_IFIFO | libc::S_IFDIR => {
            // Someone's lease on the file must not stall the broker.
            let opened = openat(AT_FDCWD, &through_proc(&file.fd), flags | OFlag::O_NONBLOCK, Mode::empty());
            Some(opened.and_then(|fd| fcntl(&fd, FcntlArg::F_SETFL(flags)).and_then(|_| caller.give(fd, asked.bits()))))
        }
        _ => None,
    }
}

fn create(caller: &Caller, places: &Places, slot: &Slot, how: Opening) -> Result<Answer> {
    let file = make(caller, &slot.parent, slot.name.as_ref(), how, OFlag::O_EXCL | OFlag::O_NOFOLLOW)?;
    places.note_change(slot);
    caller.give(file, how.flags)
}

fn open_nameless(caller: &Caller, places: &Places, how: Opening, path: &Path) -> Option<Result<Answer>> {
    let directory = Opened::new(caller.locate(how.name.directory, path, true).ok()?)?;
    if places.reach(&directory.real) != Reach::Broker && !places.is_public(&directory.real) {
        return None;
    }
    Some(make(caller, &directory.fd, ".".as_ref(), how, OFlag::empty()).and_then(|file| caller.give(file, how.flags)))
}

fn make(caller: &Caller, parent: &OwnedFd, name: &Path, how: Opening, more: OFlag) -> Result<OwnedFd> {
    let mode = NewMode::new(caller, parent, how.mode & 0o7777);
    let flags = OFlag::from_bits_retain(how.flags) | more | OFlag::O_CLOEXEC | OFlag::O_NOCTTY;
    let file = openat(parent, name, flags, Mode::from_bits_truncate(mode.asked))?;
    if mode.lost != 0 {
        fchmod(&file, Mode::from_bits_truncate(fstat(&file)?.st_mode | mode.lost))?;
    }
    Ok(file)
}
