//! The launcher: the first confined process. It starts each step, so all share one sandbox, and it opens
//! redirections and directories, so the sandbox decides on those too. A lone step replaces it.

use std::{
    ffi::CStr,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    sys::{
        signal::{SigSet, Signal},
        stat::Mode,
    },
    unistd::chdir,
};

use super::protocol::{FromLauncher, Message, SetUp, ToLauncher, fields, tag};
use crate::{
    policy::syntax::MAX_STEPS,
    sandbox::announced::ticket,
    sys::{
        fork::{Forked, Memory},
        fs::open_with_ticket,
        process::{Pages, execute, exit, wait},
    },
};

/// A step failed before any field of its invocation was carried out.
const NO_FIELD: i32 = -1;

/// Serves Palisade until it has nothing more to start.
pub(super) fn serve(forked: &Forked, palisade: BorrowedFd<'_>, listener: Option<OwnedFd>) -> nix::Result<()> {
    SetUp::Ready.send(palisade, listener.as_ref().map(AsFd::as_fd).as_slice())?;
    // Whoever holds the listener answers the filter's questions.
    drop(listener);
    // Ctrl-Z must stop this process with its steps: the monitor sees no other.
    SigSet::from(Signal::SIGTSTP).thread_unblock()?;
    let mut pids = [0; MAX_STEPS];
    loop {
        let (message, [invocation, streams @ ..]) = ToLauncher::receive(palisade, 0)?;
        let invocation = invocation.map(|file| Pages::read(file.as_fd())).transpose()?;
        let invocation = invocation.as_ref().map_or(&[][..], Pages::bytes);
        match message {
            ToLauncher::Start { step, in_place: true } => start(forked, palisade, step, invocation, &streams),
            ToLauncher::Start { step, in_place: false } => {
                match forked.spawn(Memory::Copied, &|forked| start(forked, palisade, step, invocation, &streams)) {
                    Ok(child) => *pids.get_mut(step as usize).ok_or(Errno::EPROTO)? = child.as_raw(),
                    Err(errno) => FromLauncher::Unstarted { step, field: NO_FIELD, errno }.send(palisade, &[])?,
                }
            }
            ToLauncher::Directory { enter } => {
                let (_, path) = fields(invocation).next().ok_or(Errno::EPROTO)?;
                if enter {
                    FromLauncher::Done(chdir(path)).send(palisade, &[])?;
                } else {
                    match open(path, OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty()) {
                        Ok(directory) => FromLauncher::Done(Ok(())).send(palisade, &[directory.as_fd()])?,
                        Err(errno) => FromLauncher::Done(Err(errno)).send(palisade, &[])?,
                    }
                }
            }
            ToLauncher::Wait => {
                while let Ok(Some((pid, status))) = wait(-1, 0) {
                    if let Some(step) = pids.iter().position(|started| *started == pid.as_raw()) {
                        pids[step] = 0;
                        FromLauncher::Exited { step: step as i32, status }.send(palisade, &[])?;
                    }
                }
                FromLauncher::Done(Ok(())).send(palisade, &[])?;
            }
        }
    }
}

/// Becomes the step, or says which field of `invocation` stood in the way.
fn start(forked: &Forked, palisade: BorrowedFd<'_>, step: i32, invocation: &[u8], streams: &[Option<OwnedFd>; 3]) -> ! {
    let fail = |field, errno| -> ! {
        let _ = FromLauncher::Unstarted { step, field, errno }.send(palisade, &[]);
        exit(127)
    };
    if let Err(errno) = connect(forked, streams) {
        fail(NO_FIELD, errno);
    }
    for (index, (tag, text)) in (0..).zip(fields(invocation)) {
        if let Err(errno) = carry_out(forked, tag, text, invocation) {
            fail(index, errno);
        }
    }
    exit(127)
}

fn connect(forked: &Forked, streams: &[Option<OwnedFd>; 3]) -> nix::Result<()> {
    for (fd, stream) in (0..).zip(streams) {
        let stream = stream.as_ref().ok_or(Errno::EPROTO)?;
        forked.redirect(stream.as_raw_fd(), fd)?;
        forked.close(stream.as_raw_fd());
    }
    // Before the redirections, since opening a FIFO can wait for ever.
    SigSet::empty().thread_set_mask()
}

fn carry_out(forked: &Forked, field: u8, text: &CStr, invocation: &[u8]) -> nix::Result<()> {
    let all = |wanted: u8| fields(invocation).filter(move |(tag, _)| *tag == wanted).map(|(_, text)| text);
    let open_as = |path: &CStr, fd, flags| {
        let file = open_with_ticket(path, flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY, ticket(path.to_bytes()))?;
        forked.redirect(file.as_raw_fd(), fd)
    };
    let number = || text.to_str().ok().and_then(|digits| digits.parse().ok()).ok_or(Errno::EPROTO);
    let output = if [tag::WRITE[1], tag::APPEND[1], tag::JOIN[1], tag::COPY[1]].contains(&field) { 2 } else { 1 };
    match field {
        tag::DIRECTORY => chdir(text),
        tag::READ => open_as(text, 0, OFlag::O_RDONLY),
        tag::PROGRAM => Err(execute(text, ticket(text.to_bytes()), all(tag::ARGUMENT), all(tag::VARIABLE))),
        _ if tag::WRITE.contains(&field) => open_as(text, output, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC),
        _ if tag::APPEND.contains(&field) => open_as(text, output, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_APPEND),
        tag::NULL => open_as(c"/dev/null", number()?, OFlag::O_RDWR),
        _ if tag::COPY.contains(&field) => forked.redirect(output, number()?),
        _ if tag::JOIN.contains(&field) => forked.redirect(3 - output, output),
        _ => Ok(()),
    }
}
