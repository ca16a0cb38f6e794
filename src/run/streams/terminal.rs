//! The command's own pty, and the state of the terminal that Palisade was started on.

use std::{
    io::{self, IsTerminal},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::atomic::{AtomicBool, Ordering},
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::termios::{LocalFlags, OutputFlags, SetArg, Termios, tcgetattr, tcsetattr},
    unistd::{getpgrp, tcgetpgrp},
};

use super::stop::nonblocking;
use crate::{
    sandbox::child::Modes,
    sys::terminal::{STDIN, copy_window_size},
};

/// Plain colours, a visible cursor, and no mouse or paste reports.
const PLAIN_SCREEN: &[u8] = b"\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?2004l";

fn with_outer<T>(work: impl FnOnce(BorrowedFd<'_>) -> T) -> T {
    if io::stdout().is_terminal() { work(io::stdout().as_fd()) } else { work(io::stderr().as_fd()) }
}

fn is_foreground() -> bool {
    !tcgetpgrp(io::stdin()).is_ok_and(|group| group != getpgrp())
}

/// Whether the keyboard is ours to read by lines: a pager further down the pipeline would have made it raw.
pub(super) fn is_line_by_line() -> bool {
    is_foreground() && tcgetattr(io::stdin()).is_ok_and(|modes| modes.local_flags.contains(LocalFlags::ICANON))
}

pub(super) fn modes_of_output(takes_input: bool) -> Option<Modes> {
    let found = with_outer(|outer| tcgetattr(outer)).ok()?.into();
    Some(Modes { found, interactive: io::stdin().is_terminal() && takes_input && io::stdout().is_terminal() })
}

/// A terminal that refuses a setting is left as it is: the run can go on without.
pub(super) struct Terminal {
    pub master: OwnedFd,
    pub slave: OwnedFd,
    modes: Modes,
    is_raw: AtomicBool,
}

impl Terminal {
    pub(super) fn new(master: OwnedFd, slave: OwnedFd, modes: Modes) -> io::Result<Self> {
        let mut inner = Termios::from(modes.found);
        // The outer terminal stays as it is, and does these itself.
        if !modes.interactive {
            inner.local_flags.remove(LocalFlags::ECHO);
            inner.output_flags.remove(OutputFlags::OPOST);
        }
        tcsetattr(&slave, SetArg::TCSANOW, &inner)?;
        let terminal = Self { master: nonblocking(master)?, slave, modes, is_raw: AtomicBool::new(false) };
        terminal.resize();
        Ok(terminal)
    }

    pub(super) fn resize(&self) {
        let _ = with_outer(|outer| copy_window_size(outer, &self.master));
    }

    /// Passes every key on as it is, so that the inner pty does the editing, the echo and Ctrl-C.
    pub(super) fn claim(&self) {
        if self.modes.interactive && is_foreground() {
            self.is_raw.store(tcsetattr(io::stdin(), SetArg::TCSANOW, &self.modes.raw()).is_ok(), Ordering::SeqCst);
        }
    }

    pub(super) fn release(&self) {
        if self.is_raw.swap(false, Ordering::SeqCst) {
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.modes.found.into());
        }
    }

    pub(super) fn may_read(&self) -> bool {
        // A shell brings a running job to the foreground without telling it.
        if !self.is_raw.load(Ordering::SeqCst) {
            self.claim();
        }
        if self.modes.interactive { is_foreground() } else { is_line_by_line() }
    }

    /// For a command that was cut short, and could not tidy up.
    pub(super) fn reset_screen(&self) {
        if self.modes.interactive {
            let mut wait = [PollFd::new(STDIN, PollFlags::POLLOUT)];
            if poll(&mut wait, PollTimeout::ZERO) == Ok(1) {
                let _ = nix::unistd::write(io::stdout(), PLAIN_SCREEN);
            }
        }
    }
}
