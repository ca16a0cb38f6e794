//! A command's standard input.
//!
//! Only an anonymous pipe is handed over as it is. A file's descriptor would let the command change that file's
//! mode, a socket's would let it reconnect, and a terminal's would let it go on reading: those are copied.

use std::{
    io::{self, IsTerminal, PipeReader},
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, atomic::Ordering},
    thread::JoinHandle,
    time::Duration,
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        stat::{fstat, makedev},
        statfs::fstatfs,
    },
    unistd::{Whence, lseek, read, write},
};

use super::{
    input_file::InputFile,
    stop::{Stop, nonblocking},
    terminal::{self, Terminal},
};
use crate::{
    config::{Input, request::stdio::Stdio},
    sys,
};

const PIPEFS: i64 = 0x5049_5045;
const END_OF_INPUT: &[u8] = b"\x04";
/// How often to look whether a terminal that is someone else's has become ours.
const RECHECK_MS: u8 = 100;

impl Input {
    /// Whether what comes in may depend on what the command prints.
    pub(super) fn can_answer(&self) -> bool {
        matches!(self, Self::Inherit) && has_live_writer(io::stdin())
    }
}

fn has_live_writer(input: impl AsFd) -> bool {
    let input = input.as_fd();
    match fstat(input).map(|found| found.st_mode & libc::S_IFMT) {
        // Asked for nothing, `poll` still reports that the other end has gone.
        Ok(libc::S_IFIFO | libc::S_IFSOCK) => {
            poll(&mut [PollFd::new(input, PollFlags::empty())], PollTimeout::ZERO) != Ok(1)
        }
        _ => input.is_terminal(),
    }
}

/// Gathers this process's input before a command starts. A terminal counts as empty: nobody expects to type there.
#[derive(Default)]
pub(crate) struct InputReader {
    pub bytes: Vec<u8>,
}

impl InputReader {
    /// Waits at most `pause` for more.
    pub(crate) fn has_ended(&mut self, pause: Duration) -> io::Result<bool> {
        let stdin = io::stdin();
        if stdin.is_terminal() {
            return Ok(true);
        }
        let pause = PollTimeout::try_from(pause).unwrap_or(PollTimeout::MAX);
        let mut buffer = [0; 64 * 1024];
        let read = match poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], pause) {
            Ok(0) => return Ok(false),
            ready => ready.and_then(|_| read(&stdin, &mut buffer)),
        };
        match read {
            Ok(count) => self.bytes.extend_from_slice(&buffer[..count]),
            Err(Errno::EAGAIN | Errno::EINTR) => {}
            Err(cause) => return Err(cause.into()),
        }
        Ok(read == Ok(0))
    }
}

pub(super) enum Relay {
    Copy(InputFile),
    Thread {
        thread: JoinHandle<()>,
        /// The command's end, where the input is a file.
        unread: Option<PipeReader>,
    },
}

impl Relay {
    /// Leaves a file where the command stopped reading, as if it had read the file itself.
    pub(super) fn finish(self) {
        match self {
            Self::Copy(file) => file.finish(),
            Self::Thread { thread, unread } => {
                let _ = thread.join();
                unread.and_then(|pipe| sys::fs::unread_bytes(pipe).ok()).into_iter().for_each(give_back);
            }
        }
    }
}

fn give_back(count: usize) {
    // What cannot seek cannot take anything back.
    let _ = lseek(io::stdin(), -(count as i64), Whence::SeekCur);
}

pub(super) fn connect(
    Stdio { input, receipt, .. }: Stdio,
    terminal: Option<&Arc<Terminal>>,
    stop: &Arc<Stop>,
) -> io::Result<(Option<OwnedFd>, Option<Relay>)> {
    let stop = Arc::clone(stop);
    let mut is_file = false;
    match (&input, fstat(io::stdin()).map(|found| (found.st_mode & libc::S_IFMT, found.st_rdev))) {
        (Input::Bytes(_), _) => {}
        (Input::Nothing, _) | (_, Err(_) | Ok((libc::S_IFDIR, _))) => return Ok((None, None)),
        (_, Ok((libc::S_IFCHR, device))) if device == makedev(1, 3) => return Ok((None, None)),
        (_, Ok((libc::S_IFIFO, _)))
            if fstatfs(io::stdin()).is_ok_and(|found| found.filesystem_type().0 as u64 == PIPEFS as u64) =>
        {
            return Ok((Some(io::stdin().as_fd().try_clone_to_owned()?), None));
        }
        (_, Ok((kind, _))) => is_file = kind == libc::S_IFREG,
    }
    if is_file && let Ok((file, theirs)) = InputFile::copy() {
        return Ok((Some(theirs), Some(Relay::Copy(file))));
    }
    if let Some(terminal) = terminal.filter(|_| matches!(input, Input::Inherit) && io::stdin().is_terminal()).cloned() {
        terminal.claim();
        let slave = terminal.slave.try_clone()?;
        let thread = sys::process::spawn_thread(move || {
            while copy_stdin(&terminal.master, &stop, || terminal.may_read()) && terminal::is_line_by_line() {
                send(&terminal.master, END_OF_INPUT, &stop);
            }
        })?;
        return Ok((Some(slave), Some(Relay::Thread { thread, unread: None })));
    }
    let (reader, writer) = io::pipe()?;
    let (writer, unread) = (nonblocking(writer)?, is_file.then(|| reader.try_clone()).transpose()?);
    let receipt = receipt.map(|receipt| reader.try_clone().map(|rest| (receipt, rest))).transpose()?;
    let thread = sys::process::spawn_thread(move || match input {
        Input::Bytes(bytes) => {
            let unsent = send(&writer, &bytes, &stop);
            drop(writer);
            if let Some((receipt, rest)) = receipt {
                while !stop.is_set() {
                    std::thread::sleep(Duration::from_millis(RECHECK_MS.into()));
                }
                receipt.store(unsent == 0 && read(&rest, &mut [0]) == Ok(0), Ordering::SeqCst);
            }
        }
        _ => drop(copy_stdin(&writer, &stop, || !io::stdin().is_terminal() || terminal::is_line_by_line())),
    })?;
    Ok((Some(reader.into()), Some(Relay::Thread { thread, unread })))
}

/// True if the input ended, false if the command did.
fn copy_stdin(to: &OwnedFd, stop: &Stop, may_read: impl Fn() -> bool) -> bool {
    let mut buffer = vec![0; 64 * 1024];
    while stop.wait_for(io::stdin(), PollFlags::POLLIN, PollTimeout::NONE) {
        if !may_read() {
            stop.wait_for(io::stdin(), PollFlags::empty(), RECHECK_MS.into());
            continue;
        }
        let unsent = match read(io::stdin(), &mut buffer) {
            Ok(0) => return true,
            Ok(count) => send(to, &buffer[..count], stop),
            Err(Errno::EAGAIN | Errno::EINTR) => 0,
            Err(_) => return false,
        };
        if unsent > 0 {
            give_back(unsent);
            return false;
        }
    }
    false
}

/// Returns how many bytes the command did not take.
fn send(to: &OwnedFd, mut bytes: &[u8], stop: &Stop) -> usize {
    while !bytes.is_empty() {
        match write(to, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EAGAIN) if stop.wait_for(to, PollFlags::POLLOUT, PollTimeout::NONE) => {}
            Err(_) => break,
        }
    }
    bytes.len()
}

#[cfg(test)]
mod tests {
    use std::{fs::File, os::unix::net::UnixStream};

    use super::*;

    #[test]
    fn only_an_open_pipe_a_socket_or_a_terminal_has_someone_behind_it() {
        let (pipe, _writer) = io::pipe().unwrap();
        let (socket, peer) = UnixStream::pair().unwrap();
        let pty = nix::pty::openpty(None, None).unwrap();
        assert!(has_live_writer(&pipe) && has_live_writer(&socket) && has_live_writer(&pty.slave));

        peer.shutdown(std::net::Shutdown::Both).unwrap();
        assert!(!has_live_writer(&socket));
        assert!(!has_live_writer(File::open("/dev/null").unwrap()));
        assert!(!has_live_writer(tempfile::tempfile().unwrap()));
    }
}
