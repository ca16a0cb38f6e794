//! What Palisade, the keeper and the runner say to each other.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};

use crate::sandbox::plan::{Failure, Stage};
use crate::sys::channel::{self, Fds, Words};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Message {
    /// From the keeper, with a listening socket for the address of this index.
    Listening(i32),
    /// From the keeper, with a UDP socket at the address of a name server.
    Nameserver,
    /// From the keeper, with a way to write the view's home directory.
    Home,
    /// From the keeper, with the master and the slave of the run's pty.
    Terminal,
    /// From the runner, with the broker's listener if there is one.
    Ready,
    Failed(Failure),
    /// To the runner, with an [`Invocation`] and the three standard streams.
    Start {
        step: i32,
        in_place: bool,
    },
    /// To the runner, with an [`Invocation`] that names a directory: change to it, or send it back open.
    Directory {
        enter: bool,
    },
    /// From the runner: how that went, with the directory if it was to be opened.
    Done(Result<(), Errno>),
    /// To the runner: report each step's end.
    Wait,
    /// From a step: the field of its invocation that could not be carried out.
    Unstarted {
        step: i32,
        field: i32,
        errno: Errno,
    },
    /// A raw wait status: a step's from the runner, the runner's from the keeper.
    Exited {
        step: i32,
        status: i32,
    },
    /// From the keeper: the command was suspended.
    Stopped,
    /// To the keeper. If it is `ending`, the command's group gets time to finish.
    Signal {
        number: i32,
        ending: bool,
    },
}

impl Message {
    fn encode(self) -> Words {
        match self {
            Self::Listening(index) => [0, index, 0, 0],
            Self::Terminal => [1, 0, 0, 0],
            Self::Ready => [2, 0, 0, 0],
            Self::Failed(Failure { stage, item, errno }) => [3, stage as i32, item as i32, errno as i32],
            Self::Start { step, in_place } => [4, step, in_place.into(), 0],
            Self::Directory { enter } => [5, enter.into(), 0, 0],
            Self::Done(result) => [6, result.err().map_or(0, |errno| errno as i32), 0, 0],
            Self::Wait => [7, 0, 0, 0],
            Self::Unstarted { step, field, errno } => [8, step, field, errno as i32],
            Self::Exited { step, status } => [9, step, status, 0],
            Self::Stopped => [10, 0, 0, 0],
            Self::Signal { number, ending } => [11, number, ending.into(), 0],
            Self::Nameserver => [12, 0, 0, 0],
            Self::Home => [13, 0, 0, 0],
        }
    }

    fn decode([kind, a, b, c]: Words) -> Option<Self> {
        Some(match kind {
            0 => Self::Listening(a),
            1 => Self::Terminal,
            2 => Self::Ready,
            3 => Self::Failed(Failure {
                stage: *Stage::ALL.get(a as usize)?,
                item: b as usize,
                errno: Errno::from_raw(c),
            }),
            4 => Self::Start { step: a, in_place: b != 0 },
            5 => Self::Directory { enter: a != 0 },
            6 => Self::Done(if a == 0 { Ok(()) } else { Err(Errno::from_raw(a)) }),
            7 => Self::Wait,
            8 => Self::Unstarted { step: a, field: b, errno: Errno::from_raw(c) },
            9 => Self::Exited { step: a, status: b },
            10 => Self::Stopped,
            11 => Self::Signal { number: a, ending: b != 0 },
            12 => Self::Nameserver,
            13 => Self::Home,
            _ => return None,
        })
    }

    pub(crate) fn send(self, to: impl AsFd, fds: &[BorrowedFd<'_>]) -> nix::Result<()> {
        channel::send(to.as_fd(), self.encode(), fds)
    }

    pub(crate) fn receive(from: impl AsFd, flags: i32) -> nix::Result<(Self, Fds)> {
        // A peer that died with messages unread is reported once, ahead of the messages that it sent.
        let (words, fds) = match channel::receive(from.as_fd(), flags) {
            Err(Errno::ECONNRESET) => channel::receive(from.as_fd(), flags),
            other => other,
        }?;
        Ok((Self::decode(words).ok_or(Errno::EPROTO)?, fds))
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
    /// Comes last.
    pub(crate) const PROGRAM: u8 = b'P';
}

/// How to start one step: tagged strings, in a form that the runner can read without allocating.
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
