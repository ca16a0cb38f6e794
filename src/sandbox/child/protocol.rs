//! What Palisade, the monitor and the launcher say to each other.

use std::{
    ffi::{CStr, OsStr},
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
};

use nix::{
    errno::Errno,
    sys::{
        memfd::{MFdFlags, memfd_create},
        socket::{AddressFamily, SockFlag, SockType, socketpair},
    },
};

use crate::{
    sandbox::plan::{Failure, Stage},
    sys::channel::{self, Fds, Words},
};

/// What goes one way over a channel. The kinds of all directions differ, so a stray one is an error.
pub(crate) trait Message: Sized {
    fn encode(self) -> Words;

    fn decode(words: Words) -> Option<Self>;

    fn send(self, to: impl AsFd, fds: &[BorrowedFd<'_>]) -> nix::Result<()> {
        channel::send(to.as_fd(), self.encode(), fds)
    }

    fn receive(from: impl AsFd, flags: i32) -> nix::Result<(Self, Fds)> {
        // A peer that died with messages unread is reported once, ahead of the messages that it sent.
        let (words, fds) = match channel::receive(from.as_fd(), flags) {
            Err(Errno::ECONNRESET) => channel::receive(from.as_fd(), flags),
            other => other,
        }?;
        Ok((Self::decode(words).ok_or(Errno::EPROTO)?, fds))
    }
}

/// What Palisade hears on the launcher's channel while the sandbox is built. `Ready` or `Failed` comes last.
#[derive(Clone, Copy)]
pub(crate) enum SetUp {
    /// It comes with a listening socket for the address of this index.
    Listening(i32),
    /// It comes with a UDP socket at the address of a name server.
    Nameserver,
    /// It comes with a descriptor through which the virtual home can be written.
    Home,
    /// It comes with the master and the slave of the run's pty.
    Terminal,
    /// The launcher is confined. It comes with the broker's listener, if there is one.
    Ready,
    Failed(Failure),
}

impl Message for SetUp {
    fn encode(self) -> Words {
        match self {
            Self::Listening(index) => [10, index, 0, 0],
            Self::Nameserver => [11, 0, 0, 0],
            Self::Home => [12, 0, 0, 0],
            Self::Terminal => [13, 0, 0, 0],
            Self::Ready => [14, 0, 0, 0],
            Self::Failed(Failure { stage, item, errno }) => [15, stage as i32, item as i32, errno as i32],
        }
    }

    fn decode(words: Words) -> Option<Self> {
        match words {
            [10, index, ..] => Some(Self::Listening(index)),
            [11, ..] => Some(Self::Nameserver),
            [12, ..] => Some(Self::Home),
            [13, ..] => Some(Self::Terminal),
            [14, ..] => Some(Self::Ready),
            [15, stage, item, errno] => {
                let stage = *Stage::ALL.get(stage as usize)?;
                Some(Self::Failed(Failure { stage, item: item as usize, errno: Errno::from_raw(errno) }))
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum ToLauncher {
    /// It comes with an [`Invocation`] and the three standard streams.
    Start { step: i32, in_place: bool },
    /// It comes with an [`Invocation`] that names a directory: change to it, or send it back open.
    Directory { enter: bool },
    /// Report each step's end.
    Wait,
}

impl Message for ToLauncher {
    fn encode(self) -> Words {
        match self {
            Self::Start { step, in_place } => [20, step, in_place.into(), 0],
            Self::Directory { enter } => [21, enter.into(), 0, 0],
            Self::Wait => [22, 0, 0, 0],
        }
    }

    fn decode(words: Words) -> Option<Self> {
        match words {
            [20, step, in_place, _] => Some(Self::Start { step, in_place: in_place != 0 }),
            [21, enter, ..] => Some(Self::Directory { enter: enter != 0 }),
            [22, ..] => Some(Self::Wait),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum FromLauncher {
    /// How the last request went. It comes with the directory, if one was to be opened.
    Done(Result<(), Errno>),
    /// This field of a step's invocation could not be carried out.
    Unstarted { step: i32, field: i32, errno: Errno },
    /// A step ended with this raw wait status.
    Exited { step: i32, status: i32 },
}

impl Message for FromLauncher {
    fn encode(self) -> Words {
        match self {
            Self::Done(Ok(())) => [30, 0, 0, 0],
            Self::Done(Err(errno)) => [30, errno as i32, 0, 0],
            Self::Unstarted { step, field, errno } => [31, step, field, errno as i32],
            Self::Exited { step, status } => [32, step, status, 0],
        }
    }

    fn decode(words: Words) -> Option<Self> {
        match words {
            [30, 0, ..] => Some(Self::Done(Ok(()))),
            [30, errno, ..] => Some(Self::Done(Err(Errno::from_raw(errno)))),
            [31, step, field, errno] => Some(Self::Unstarted { step, field, errno: Errno::from_raw(errno) }),
            [32, step, status, _] => Some(Self::Exited { step, status }),
            _ => None,
        }
    }
}

/// A signal for the command's group, or for those that it has left. If it is `ending`, the group gets time to finish.
#[derive(Clone, Copy)]
pub(crate) struct ToMonitor {
    pub signal: i32,
    pub ending: bool,
}

impl Message for ToMonitor {
    fn encode(self) -> Words {
        [40, self.signal, self.ending.into(), 0]
    }

    fn decode([kind, signal, ending, _]: Words) -> Option<Self> {
        (kind == 40).then_some(Self { signal, ending: ending != 0 })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum FromMonitor {
    /// The launcher ended with this raw wait status.
    Exited(i32),
    /// The command was suspended.
    Stopped,
    /// The command has ended, and left processes running. They stay until Palisade hangs up.
    Leftovers,
}

impl Message for FromMonitor {
    fn encode(self) -> Words {
        match self {
            Self::Exited(status) => [50, status, 0, 0],
            Self::Stopped => [51, 0, 0, 0],
            Self::Leftovers => [52, 0, 0, 0],
        }
    }

    fn decode(words: Words) -> Option<Self> {
        match words {
            [50, status, ..] => Some(Self::Exited(status)),
            [51, ..] => Some(Self::Stopped),
            [52, ..] => Some(Self::Leftovers),
            _ => None,
        }
    }
}

pub(crate) fn channel() -> nix::Result<(OwnedFd, OwnedFd)> {
    socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)
}

/// The first byte of each field of an invocation.
pub(crate) mod tag {
    pub(crate) const DIRECTORY: u8 = b'D';
    pub(crate) const ARGUMENT: u8 = b'A';
    pub(crate) const VARIABLE: u8 = b'V';
    pub(crate) const READ: u8 = b'<';
    /// For standard output, and for standard error.
    pub(crate) const WRITE: [u8; 2] = *b"wW";
    pub(crate) const APPEND: [u8; 2] = *b"aE";
    /// Makes that stream a copy of the other.
    pub(crate) const JOIN: [u8; 2] = *b"jJ";
    /// Makes the descriptor of this number a copy of that stream.
    pub(crate) const COPY: [u8; 2] = *b"cC";
    /// Opens `/dev/null` as the descriptor of this number.
    pub(crate) const NULL: u8 = b'0';
    /// Comes last.
    pub(crate) const PROGRAM: u8 = b'P';
}

/// How to start one step: tagged strings, in a form that the launcher can read without allocating.
#[derive(Default)]
pub(crate) struct Invocation(Vec<u8>);

impl Invocation {
    /// `text` ends at a NUL, as it would for the kernel, so that it cannot add a field.
    pub(crate) fn add(&mut self, tag: u8, text: impl AsRef<OsStr>) {
        self.0.push(tag);
        self.0.extend(text.as_ref().as_bytes().iter().take_while(|byte| **byte != 0));
        self.0.push(0);
    }

    pub(crate) fn field(&self, index: i32) -> Option<(u8, &OsStr)> {
        fields(&self.0).nth(index as usize).map(|(tag, text)| (tag, OsStr::from_bytes(text.to_bytes())))
    }

    /// As a file, because an argv can be larger than any message.
    pub(crate) fn to_file(&self) -> io::Result<std::fs::File> {
        let mut file = std::fs::File::from(memfd_create(c"invocation", MFdFlags::MFD_CLOEXEC)?);
        io::Write::write_all(&mut file, &self.0).map(|()| file)
    }
}

pub(crate) fn fields(bytes: &[u8]) -> impl Iterator<Item = (u8, &CStr)> + Clone {
    bytes
        .split_inclusive(|byte| *byte == 0)
        .filter_map(|field| Some((*field.first()?, CStr::from_bytes_with_nul(&field[1..]).ok()?)))
}
