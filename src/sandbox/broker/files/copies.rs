//! Gives the command the copy of a file that holds secrets. Landlock keeps the real one closed.
//!
//! `cp` and `tar` compare what `stat` said with the file that they opened, so the copy answers both.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use nix::{
    Result,
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl, open},
    sys::stat::{Mode, fstat, stat},
};

use super::locate::{Opened, kind};
use crate::{
    sandbox::{
        broker::{
            call::{Name, Opening},
            caller::{Answer, Caller, SHORT_PATH, through_proc},
            identity::inspecting,
        },
        plan::{
            ancestors::{Inode, inode},
            copies::Shown,
        },
    },
    sys,
};

/// Git replaces these beside its config. A new one has no rule, since the directory can have none.
const GITS_OWN: [&str; 6] = ["index", "HEAD", "ORIG_HEAD", "FETCH_HEAD", "packed-refs", "shallow"];

#[derive(Default)]
pub(super) struct Copies {
    /// By the real path of the file: where its copy lies, and which file that was before the command started.
    by_file: HashMap<PathBuf, (PathBuf, Inode)>,
    /// The last names and the inodes of the real files, by which most calls are ruled out.
    names: HashSet<OsString>,
    inodes: HashSet<Inode>,
    beside_gits_config: HashSet<PathBuf>,
}

impl Copies {
    pub(super) fn new(shown: &[Shown]) -> Self {
        let mut copies = Self::default();
        for each in shown {
            copies.add(each);
        }
        copies
    }

    pub(super) fn add(&mut self, Shown { file, place, .. }: &Shown) {
        self.names.extend(file.file_name().map(OsString::from));
        self.inodes.extend(stat(file).map(|found| inode(&found)));
        self.by_file.extend(stat(place).map(|found| (file.clone(), (place.clone(), inode(&found)))));
        if file.ends_with(".git/config") {
            self.names.extend(GITS_OWN.map(OsString::from));
            self.beside_gits_config.extend(GITS_OWN.map(|name| file.with_file_name(name)));
        }
    }

    pub(super) fn has_name(&self, path: &Path) -> bool {
        !self.names.is_empty() && path.file_name().is_some_and(|name| self.names.contains(name))
    }

    /// Whether `path` may lead to one of the files, also as a link of another name.
    pub(super) fn may_be_at(&self, caller: &Caller, name: Name, path: &Path) -> bool {
        let is_behind_a_link = || {
            let found = match path.is_absolute() {
                true if !path.starts_with("/proc") => stat(path),
                true => caller.locate(name.directory, path, true).and_then(fstat),
                false => inspecting(|| stat(&caller.descriptor(name.directory).join(path))),
            };
            found.is_ok_and(|found| self.inodes.contains(&inode(&found)))
        };
        !self.names.is_empty() && (self.has_name(path) || is_behind_a_link())
    }

    /// `None` leaves the call to the other handlers.
    pub(super) fn open(&self, caller: &Caller, how: Opening, path: &Path) -> Option<Result<Answer>> {
        let not_a_read = libc::O_ACCMODE | libc::O_TRUNC | libc::O_PATH | libc::O_DIRECTORY | libc::O_EXCL;
        if how.flags & not_a_read != 0 {
            return None;
        }
        let file = self.locate(caller, how.name, path, how.flags & libc::O_NOFOLLOW == 0)?;
        let opened = if self.beside_gits_config.contains(&file.real) && !self.inodes.contains(&inode(&file.found)) {
            open(&through_proc(&file.fd), OFlag::O_CLOEXEC | OFlag::O_NONBLOCK, Mode::empty())
        } else {
            self.open_copy(&file.real, OFlag::O_NONBLOCK)?
        };
        let status = OFlag::from_bits_retain(how.flags) & OFlag::O_NONBLOCK;
        Some(opened.and_then(|fd| fcntl(&fd, FcntlArg::F_SETFL(status)).and_then(|_| caller.give(fd, how.flags))))
    }

    /// Answers any call of the `stat` family.
    pub(super) fn describe(&self, caller: &Caller, name: Name, path: &Path, follows: bool) -> Option<Result<Answer>> {
        let copy = self.open_copy(&self.locate(caller, name, path, follows)?.real, OFlag::O_PATH)?;
        let (answer, place) = match caller.call {
            libc::SYS_statx => (copy.and_then(|fd| sys::fs::statx_bytes(fd, caller.int(3) as u32)), 4),
            _ => (copy.and_then(sys::fs::stat_bytes), name.index + 1),
        };
        Some(answer.and_then(|bytes| caller.write(caller.arguments[place], &bytes)).map(|()| Answer::Return(0)))
    }

    /// Answers `access`: a copy can be read and not written.
    pub(super) fn allow(&self, caller: &Caller, name: Name, path: &Path) -> Option<Result<Answer>> {
        self.by_file.get(&self.locate(caller, name, path, true)?.real)?;
        Some(if caller.int(name.index + 1) & libc::W_OK == 0 { Ok(Answer::Resume) } else { Err(Errno::EACCES) })
    }

    /// Answers `readlink` of a copy's descriptor in `/proc`, by which some tools check what they have opened.
    pub(super) fn name(&self, caller: &Caller) -> Option<Result<Answer>> {
        let index = usize::from(caller.call == libc::SYS_readlinkat);
        let mut buffer = [0; SHORT_PATH];
        let descriptor = caller.descriptor(caller.descriptor_named(caller.glimpse(index, &mut buffer)?)?);
        let found = inode(&inspecting(|| stat(&descriptor)).ok()?);
        let (file, _) = self.by_file.iter().find(|(_, (_, copy))| *copy == found)?;
        let room = usize::try_from(caller.int(index + 2)).ok().filter(|room| *room > 0)?;
        let text = file.as_os_str().as_encoded_bytes();
        let text = &text[..text.len().min(room)];
        Some(caller.write(caller.arguments[index + 1], text).map(|()| Answer::Return(text.len() as i64)))
    }

    fn locate(&self, caller: &Caller, name: Name, path: &Path, follows: bool) -> Option<Opened> {
        if !self.may_be_at(caller, name, path) {
            return None;
        }
        Opened::new(caller.locate(name.directory, path, follows).ok()?).filter(|it| kind(&it.found) == libc::S_IFREG)
    }

    /// A command that may write `/tmp` could have put another file in the copy's place.
    fn open_copy(&self, real: &Path, flags: OFlag) -> Option<Result<OwnedFd>> {
        let (place, expected) = self.by_file.get(real)?;
        let opened = open(place, flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty());
        Some(opened.and_then(|fd| if inode(&fstat(&fd)?) == *expected { Ok(fd) } else { Err(Errno::EACCES) }))
    }
}
