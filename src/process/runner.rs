//! The runner: the first confined process. It starts each step, so all share one sandbox, and it opens
//! redirections and directories, so the sandbox decides on those too. A lone step replaces it.
//!
//! It is a fork that has not yet exec'd, so nothing here allocates or locks.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::Mode;
use nix::unistd::{ForkResult, chdir};

use super::protocol::{Message, fields, tag};
use crate::policy::syntax::MAX_STEPS;
use crate::sys::process::{Pages, execute, exit, fork, redirect, wait};

/// Serves Palisade until it has nothing more to start.
pub(super) fn serve(palisade: BorrowedFd<'_>, listener: Option<OwnedFd>) -> nix::Result<()> {
    Message::Ready.send(palisade, listener.as_ref().map(AsFd::as_fd).as_slice())?;
    // Whoever holds the listener answers the filter's questions.
    drop(listener);
    // Ctrl-Z must stop this process with its steps: the keeper sees no other.
    SigSet::from(Signal::SIGTSTP).thread_unblock()?;
    let mut pids = [0; MAX_STEPS];
    loop {
        let (message, [invocation, streams @ ..]) = Message::receive(palisade, 0)?;
        let invocation = invocation.map(|file| Pages::read(file.as_fd())).transpose()?;
        let invocation = invocation.as_ref().map_or(&[][..], Pages::bytes);
        match message {
            Message::Start { step, in_place: true } => start(palisade, step, invocation, streams),
            Message::Start { step, .. } => match fork(CloneFlags::empty(), Some(Signal::SIGCHLD)) {
                Ok(ForkResult::Child) => start(palisade, step, invocation, streams),
                Ok(ForkResult::Parent { child }) => *pids.get_mut(step as usize).ok_or(Errno::EPROTO)? = child.as_raw(),
                Err(errno) => Message::Unstarted { step, field: -1, errno }.send(palisade, &[])?,
            },
            Message::Directory { enter } => {
                let (_, path) = fields(invocation).next().ok_or(Errno::EPROTO)?;
                let listing = || open(path, OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty());
                let result = if enter { chdir(path).map(|()| None) } else { listing().map(Some) };
                let opened = result.iter().flatten().next().map(AsFd::as_fd);
                Message::Done(result.as_ref().map(drop).map_err(|errno| *errno)).send(palisade, opened.as_slice())?;
            }
            _ => {
                while let Ok(Some((pid, status))) = wait(-1, 0) {
                    if let Some(step) = pids.iter().position(|started| *started == pid.as_raw()) {
                        pids[step] = 0;
                        Message::Exited { step: step as i32, status }.send(palisade, &[])?;
                    }
                }
                Message::Done(Ok(())).send(palisade, &[])?;
            }
        }
    }
}

/// Becomes the step, or says which field of `invocation` stood in the way.
fn start(palisade: BorrowedFd<'_>, step: i32, invocation: &[u8], streams: [Option<OwnedFd>; 3]) -> ! {
    let connected =
        (0..).zip(streams).try_for_each(|(fd, stream)| redirect(stream.ok_or(Errno::EPROTO)?.as_raw_fd(), fd));
    // Before the redirections, since opening a FIFO can wait for ever.
    let ready = connected.and_then(|()| SigSet::empty().thread_set_mask()).map_err(|errno| (-1, errno));
    let failure = ready.and_then(|()| {
        (0..)
            .zip(fields(invocation))
            .try_for_each(|(index, (tag, text))| carry_out(tag, text, invocation).map_err(|errno| (index, errno)))
    });
    if let Err((field, errno)) = failure {
        let _ = Message::Unstarted { step, field, errno }.send(palisade, &[]);
    }
    exit(127)
}

fn carry_out(field: u8, text: &CStr, invocation: &[u8]) -> nix::Result<()> {
    let all = |wanted: u8| fields(invocation).filter(move |(tag, _)| *tag == wanted).map(|(_, text)| text);
    let open_as = |fd, flags| {
        redirect(
            open(text, flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY, Mode::from_bits_truncate(0o666))?.as_raw_fd(),
            fd,
        )
    };
    let output_in = |tags: [u8; 2]| (1..).zip(tags).find(|(_, tag)| *tag == field).map(|(fd, _)| fd);
    match (field, output_in(tag::WRITE), output_in(tag::APPEND), output_in(tag::JOIN)) {
        (tag::DIRECTORY, ..) => chdir(text),
        (tag::READ, ..) => open_as(0, OFlag::O_RDONLY),
        (tag::PROGRAM, ..) => Err(execute(text, all(tag::ARGUMENT), all(tag::VARIABLE))),
        (_, Some(fd), ..) => open_as(fd, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC),
        (_, _, Some(fd), _) => open_as(fd, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_APPEND),
        (_, _, _, Some(fd)) => redirect(3 - fd, fd),
        _ => Ok(()),
    }
}
