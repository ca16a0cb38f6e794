//! The monitor's part in a run that has a terminal.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use landlock::AccessFs;
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};

use super::protocol::{Message, SetUp};
use crate::{
    sandbox::plan::Plan,
    sys::{
        fork::Forked,
        security::landlock_allow,
        terminal::{STDIN, open_controlling_pty},
    },
};

/// The outer terminal as it was found.
#[derive(Clone, Copy)]
pub(crate) struct Modes {
    pub found: libc::termios,
    /// The command has both the keyboard and the screen, so no other program is using them.
    pub interactive: bool,
}

impl Modes {
    pub(crate) fn raw(&self) -> Termios {
        let mut raw = self.found.into();
        cfmakeraw(&mut raw);
        raw
    }
}

/// Opens the run's pty, sends both ends to Palisade, and returns the slave.
pub(super) fn open(_: &Forked, plan: &Plan, palisade: BorrowedFd<'_>) -> nix::Result<OwnedFd> {
    let (master, slave) = open_controlling_pty()?;
    // The command may reopen it, as `/dev/stdout` does.
    if let Some(ruleset) = plan.confinement.ruleset()
        && !ruleset.files.is_empty()
    {
        let rights = ruleset.files & (AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev);
        landlock_allow(&ruleset.fd, &slave, rights.bits())?;
    }
    SetUp::Terminal.send(palisade, &[master.as_fd(), slave.as_fd()])?;
    Ok(slave)
}

/// For when Palisade was killed. Modes that a shell has set since are left alone.
pub(super) fn restore_if_abandoned(_: &Forked, modes: &Modes) {
    let (Ok(now), raw) = (tcgetattr(STDIN), modes.raw()) else { return };
    if modes.interactive && (now.local_flags, now.output_flags) == (raw.local_flags, raw.output_flags) {
        let _ = tcsetattr(STDIN, SetArg::TCSANOW, &modes.found.into());
    }
}
