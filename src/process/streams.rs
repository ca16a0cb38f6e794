//! Connects a command's three streams: to pipes, or to a pty where Palisade has a terminal.

use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{Signal, raise};
use nix::sys::stat::fstat;

use super::input::{self, Input, Relay};
use super::output::{Captured, OutputStream, Pump, Sink};
use super::terminal::{Modes, Terminal};
use crate::redact::Redactor;

/// Where a command's streams lead.
#[derive(Clone, Default)]
pub(crate) struct Wiring {
    pub input: Input,
    pub sink: Option<Sink>,
    /// The sink writes to this process's own standard output and error.
    pub attached: bool,
    /// How many bytes of each stream's end to keep.
    pub tail: usize,
}

impl Wiring {
    /// `None` if the command's output does not go to a terminal.
    pub(super) fn terminal_modes(&self) -> Option<Modes> {
        self.attached.then(|| Modes::of_output(matches!(self.input, Input::Inherit))).flatten()
    }

    /// Two pipes would lose the order of lines that end up in one place.
    fn is_merged(&self) -> bool {
        let place =
            |fd: BorrowedFd<'_>| fstat(fd).ok().map(|found| (found.st_dev, found.st_ino, found.st_mode & libc::S_IFMT));
        let (stdout, stderr) = (place(io::stdout().as_fd()), place(io::stderr().as_fd()));
        self.attached
            && stdout == stderr
            && stdout.is_some_and(|(.., kind)| kind != libc::S_IFCHR || io::stdout().is_terminal())
    }
}

/// The command's ends. Without `stdin` it reads nothing.
pub(super) struct Ends {
    pub stdin: Option<OwnedFd>,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

/// Tells the copying threads that the command is gone.
pub(super) struct Stop {
    event: EventFd,
    is_set: AtomicBool,
}

impl Stop {
    fn set(&self) {
        if !self.is_set.swap(true, Ordering::SeqCst) {
            let _ = self.event.write(1);
        }
    }

    pub(super) fn is_set(&self) -> bool {
        self.is_set.load(Ordering::SeqCst)
    }

    /// Waits until `fd` is ready, or the time is up. False if the stop came first.
    pub(super) fn wait_for(&self, fd: impl AsFd, ready: PollFlags, limit: PollTimeout) -> bool {
        let mut waits = [PollFd::new(fd.as_fd(), ready), PollFd::new(self.event.as_fd(), PollFlags::POLLIN)];
        while poll(&mut waits, limit) == Err(Errno::EINTR) {}
        !self.is_set()
    }
}

/// Only for descriptors of Palisade's own: the flag is shared with every copy.
pub(super) fn nonblocking(fd: impl Into<OwnedFd>) -> io::Result<OwnedFd> {
    let fd = fd.into();
    fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(fd)
}

pub(super) struct Streams {
    stop: Arc<Stop>,
    pumps: [Option<Pump>; 2],
    relay: Option<Relay>,
    terminal: Option<Arc<Terminal>>,
}

impl Streams {
    pub(super) fn connect(
        wiring: Wiring,
        pty: Option<(OwnedFd, OwnedFd)>,
        redactor: &Redactor,
    ) -> io::Result<(Self, Ends)> {
        let stop =
            Arc::new(Stop { event: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?, is_set: AtomicBool::new(false) });
        let pty = pty.zip(wiring.terminal_modes());
        let terminal =
            pty.map(|((master, slave), modes)| Terminal::new(master, slave, modes).map(Arc::new)).transpose()?;
        let connect = |stream, on_pty: Option<&Arc<Terminal>>| -> io::Result<(Pump, OwnedFd)> {
            let (ours, theirs) = match on_pty {
                Some(terminal) => (terminal.master.try_clone()?, terminal.slave.try_clone()?),
                None => io::pipe().and_then(|(reader, writer)| Ok((nonblocking(reader)?, writer.into())))?,
            };
            Ok((Pump::new(ours, stream, &wiring, redactor, &stop)?, theirs))
        };
        let stdout_on_pty = io::stdout().is_terminal();
        let (stdout_pump, stdout) = connect(OutputStream::Stdout, terminal.as_ref().filter(|_| stdout_on_pty))?;
        let (stderr_pump, stderr) =
            if wiring.is_merged() || (terminal.is_some() && stdout_on_pty && io::stderr().is_terminal()) {
                (None, stdout.try_clone()?)
            } else {
                connect(OutputStream::Stderr, terminal.as_ref().filter(|_| !stdout_on_pty))
                    .map(|(pump, end)| (Some(pump), end))?
            };
        let mut streams = Self { stop, pumps: [Some(stdout_pump), stderr_pump], relay: None, terminal };
        let stdin;
        (stdin, streams.relay) = input::connect(wiring.input, streams.terminal.as_ref(), &streams.stop)?;
        Ok((streams, Ends { stdin, stdout, stderr }))
    }

    /// Returns when both outputs have ended. Safe to drop and call again.
    async fn copy(&mut self) {
        let [stdout, stderr] = self.pumps.each_mut().map(|pump| async move {
            if let Some(pump) = pump {
                pump.run().await;
            }
        });
        tokio::join!(stdout, stderr);
    }

    pub(super) async fn pump(&mut self) -> Infallible {
        self.copy().await;
        std::future::pending().await
    }

    /// Copies what the command wrote before it ended, even if something still holds the other end.
    pub(super) async fn drain(&mut self) {
        self.stop.set();
        self.copy().await;
    }

    pub(super) fn finish(mut self, interrupted: bool) -> [Captured; 2] {
        self.terminal.iter().filter(|_| interrupted).for_each(|terminal| terminal.reset_screen());
        self.pumps.each_mut().map(|pump| pump.as_mut().map(Pump::take).unwrap_or_default())
    }

    pub(super) fn resize(&self) {
        self.terminal.iter().for_each(|terminal| terminal.resize());
    }

    /// Ctrl-Z stopped the command on its own pty; the shell sees only Palisade, which now stops too.
    /// Returns when it is continued, or false at once if there is no terminal.
    pub(super) fn suspend(&self) -> bool {
        let Some(terminal) = &self.terminal else { return false };
        terminal.release();
        raise(Signal::SIGTSTP).is_ok()
    }

    pub(super) fn resume(&self) {
        self.terminal.iter().for_each(|terminal| terminal.claim());
        self.resize();
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        self.stop.set();
        self.relay.take().into_iter().for_each(Relay::finish);
        self.terminal.iter().for_each(|terminal| terminal.release());
    }
}
