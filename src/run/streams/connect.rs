//! Connects a command's three streams: to pipes, or to a pty where Palisade has a terminal.

use std::{
    convert::Infallible,
    io::{self, IsTerminal},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::Arc,
};

use nix::sys::{
    signal::{Signal, raise},
    stat::fstat,
};

use super::{
    input::{self, Relay},
    output::{Captured, Pump},
    stop::{Stop, nonblocking},
    terminal::{Terminal, modes_of_output},
};
use crate::{
    base::stream::OutputStream,
    config::{
        Input,
        request::stdio::{Inherited, Passing, Stdio},
    },
    redact::{Redactor, declarations::Readers},
    sandbox::{Ends, Modes},
};

pub(super) struct Streams {
    stop: Arc<Stop>,
    pumps: [Option<Pump>; 2],
    relay: Option<Relay>,
    terminal: Option<Arc<Terminal>>,
}

impl Streams {
    pub(super) fn connect(
        stdio: Stdio,
        pty: Option<(OwnedFd, OwnedFd)>,
        redactor: &Redactor,
    ) -> io::Result<(Self, Ends)> {
        let stop = Arc::new(Stop::new()?);
        let pty = pty.zip(terminal_modes(&stdio));
        let terminal =
            pty.map(|((master, slave), modes)| Terminal::new(master, slave, modes).map(Arc::new)).transpose()?;
        let readers = stdio.declarations.clone().map(Readers::new).transpose()?.map(Arc::new);
        let connect = |stream, on_pty: Option<&Arc<Terminal>>| -> io::Result<(Pump, OwnedFd)> {
            let (ours, theirs) = match on_pty {
                Some(terminal) => (terminal.master.try_clone()?, terminal.slave.try_clone()?),
                None => io::pipe().and_then(|(reader, writer)| Ok((nonblocking(reader)?, writer.into())))?,
            };
            Ok((Pump::new(ours, stream, &stdio, redactor, &stop, readers.clone())?, theirs))
        };
        let stdout_on_pty = io::stdout().is_terminal();
        let (stdout_pump, stdout) = connect(OutputStream::Stdout, terminal.as_ref().filter(|_| stdout_on_pty))?;
        let (stderr_pump, stderr) =
            if is_merged(&stdio) || (terminal.is_some() && stdout_on_pty && io::stderr().is_terminal()) {
                (None, stdout.try_clone()?)
            } else {
                connect(OutputStream::Stderr, terminal.as_ref().filter(|_| !stdout_on_pty))
                    .map(|(pump, end)| (Some(pump), end))?
            };
        let mut streams = Self { stop, pumps: [Some(stdout_pump), stderr_pump], relay: None, terminal };
        let mut copies = Vec::new();
        for Inherited { fd, passing } in &stdio.inherited {
            match passing {
                Passing::AsItIs => {}
                Passing::Joined(stream) => copies.push((*fd, Some(*stream))),
                Passing::Null => copies.push((*fd, None)),
            }
        }
        let stdin;
        (stdin, streams.relay) = input::connect(stdio, streams.terminal.as_ref(), &streams.stop)?;
        Ok((streams, Ends { stdin, stdout, stderr, copies }))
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

/// The outer terminal's modes. `None` if the command's output does not go to a terminal.
pub(crate) fn terminal_modes(stdio: &Stdio) -> Option<Modes> {
    if stdio.attached { modes_of_output(matches!(stdio.input, Input::Inherit)) } else { None }
}

/// Whether both outputs end up in one place. Two pipes would lose the order of their lines.
fn is_merged(stdio: &Stdio) -> bool {
    let place =
        |fd: BorrowedFd<'_>| fstat(fd).ok().map(|found| (found.st_dev, found.st_ino, found.st_mode & libc::S_IFMT));
    let (stdout, stderr) = (place(io::stdout().as_fd()), place(io::stderr().as_fd()));
    stdio.attached
        && stdout == stderr
        && stdout.is_some_and(|(.., kind)| kind != libc::S_IFCHR || io::stdout().is_terminal())
}
