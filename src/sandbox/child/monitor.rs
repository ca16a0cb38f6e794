//! The monitor: the parent of everything in the run, and the last to go.
//!
//! It adopts every orphan, so it can find and kill the whole tree, even after Palisade itself was killed.

use std::{
    net::SocketAddr,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd},
};

use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, OFlag, open},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        prctl,
        signal::{SigSet, Signal, kill, killpg},
        signalfd::{SfdFlags, SignalFd},
        socket::{Shutdown, shutdown},
        stat::Mode,
        wait::{Id, WaitPidFlag, waitid},
    },
    unistd::{Pid, getpid, read, setpgid, setsid, tcsetpgrp},
};

use super::{
    confine, launcher, ports,
    protocol::{FromMonitor, Message, SetUp, ToMonitor},
    terminal::{self, Modes},
};
use crate::{
    sandbox::{
        loopback::Loopback,
        plan::{Failure, Plan, Stage},
    },
    sys,
    sys::fork::{Forked, Memory},
};

pub(crate) struct Arguments<'a> {
    pub plan: &'a Plan,
    /// Sorted: the only descriptors that survive the fork.
    pub descriptors: &'a [RawFd],
    /// When this closes, the run is over.
    pub palisade: BorrowedFd<'a>,
    pub launcher: BorrowedFd<'a>,
    /// Where Palisade wants to listen on the run's loopback.
    pub addresses: &'a [SocketAddr],
    /// Where it wants to answer name lookups.
    pub nameservers: &'a [SocketAddr],
    /// Where it asks for more sockets on that loopback.
    pub sockets: Option<BorrowedFd<'a>>,
    /// The outer terminal's modes, if the run gets a pty.
    pub terminal: Option<Modes>,
    /// The launcher can borrow the monitor's if it will exec its only step at once.
    pub launcher_memory: Memory,
}

/// The monitor's whole life.
pub(crate) fn live(forked: &Forked, arguments: &Arguments<'_>) -> ! {
    match set_up(forked, arguments) {
        Ok((launcher, children, _terminal)) => keep(forked, arguments, launcher, &children),
        // Palisade notices a failed send by the silence.
        Err(failure) => _ = SetUp::Failed(failure).send(arguments.launcher, &[]),
    }
    for scratch in &arguments.plan.scratch {
        scratch.remove();
    }
    // Palisade can go on at once; exiting takes the namespaces down, which is slow.
    forked.close(arguments.palisade.as_raw_fd());
    sys::process::exit(0)
}

/// Builds the sandbox. Returns the launcher, the queue of SIGCHLD, and the pty's slave, which has to stay open.
fn set_up(forked: &Forked, arguments: &Arguments<'_>) -> Result<(Pid, SignalFd, Option<OwnedFd>), Failure> {
    forked.reset_signal_handlers();
    // Its own session: no signal meant for Palisade's group or terminal reaches the run.
    Stage::Monitor.run(setsid())?;
    Stage::Monitor.run(forked.close_all_except(arguments.descriptors))?;
    confine::surround(forked, arguments.plan, arguments.launcher)?;
    Stage::Monitor.run(prctl::set_child_subreaper(true))?;
    Stage::Listening.run(ports::open(forked, arguments.addresses, arguments.nameservers, arguments.launcher))?;
    let slave = match arguments.terminal {
        Some(_) => Some(Stage::Terminal.run(terminal::open(forked, arguments.plan, arguments.launcher))?),
        None => None,
    };
    let children = Stage::Monitor.run(SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), SfdFlags::SFD_CLOEXEC))?;
    let launcher =
        forked.spawn(arguments.launcher_memory, &|forked| become_launcher(forked, arguments, slave.as_ref()));
    Ok((Stage::Launcher.run(launcher)?, children, slave))
}

fn become_launcher(forked: &Forked, arguments: &Arguments<'_>, slave: Option<&OwnedFd>) -> ! {
    forked.close(arguments.palisade.as_raw_fd());
    if let Some(sockets) = arguments.sockets {
        forked.close(sockets.as_raw_fd());
    }
    // Each of these can fail only if the monitor or Palisade is gone, and then the run is over.
    let _ = prctl::set_pdeathsig(Signal::SIGKILL);
    let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
    if let Some(slave) = slave {
        let _ = tcsetpgrp(slave, getpid());
    }
    let _ = match confine::restrict(forked, arguments.plan) {
        Ok(listener) => launcher::serve(forked, arguments.launcher, listener),
        Err(failure) => SetUp::Failed(failure).send(arguments.launcher, &[]),
    };
    sys::process::exit(0)
}

/// Passes signals on until the run is over, and then kills what is left.
fn keep(forked: &Forked, arguments: &Arguments<'_>, launcher: Pid, children: &SignalFd) {
    forked.close(arguments.launcher.as_raw_fd());
    let mut tree = Tree { palisade: arguments.palisade, launcher, launcher_ended: false };
    let (mut ending, mut sockets) = (false, arguments.sockets);
    // After a signal, what the command started gets the same time to finish as the command.
    while !tree.launcher_ended || (ending && killpg(launcher, None).is_ok()) {
        let sources = [arguments.palisade, children.as_fd(), sockets.unwrap_or(arguments.palisade)];
        let mut waits = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        if poll(&mut waits, PollTimeout::NONE).is_err_and(|errno| errno != Errno::EINTR) {
            break;
        }
        if waits[0].any() == Some(true) {
            let Ok((ToMonitor { signal, ending: last }, _)) = ToMonitor::receive(arguments.palisade, 0) else {
                if let Some(modes) = &arguments.terminal {
                    terminal::restore_if_abandoned(forked, modes);
                }
                break;
            };
            ending |= last;
            if !tree.launcher_ended {
                let _ = killpg(launcher, Signal::try_from(signal).ok());
            }
        }
        if waits[1].any() == Some(true) {
            let _ = children.read_signal();
            while tree.reap(-1, libc::WNOHANG | libc::WUNTRACED) == Ok(true) {}
        }
        if waits[2].any() == Some(true) && sockets.is_some_and(|asker| Loopback::answer(asker).is_err()) {
            stop_answering(sockets.take());
        }
    }
    stop_answering(sockets);
    tree.sweep();
}

/// Palisade waits for each answer, so it has to learn that there will be no more.
fn stop_answering(sockets: Option<BorrowedFd<'_>>) {
    if let Some(sockets) = sockets {
        let _ = shutdown(sockets.as_raw_fd(), Shutdown::Both);
    }
}

struct Tree<'a> {
    palisade: BorrowedFd<'a>,
    launcher: Pid,
    launcher_ended: bool,
}

impl Tree<'_> {
    /// Whether a child had something to report. `ECHILD` once none is left.
    fn reap(&mut self, pid: i32, options: i32) -> nix::Result<bool> {
        let Some((pid, status)) = sys::process::wait(pid, options)? else { return Ok(false) };
        if pid == self.launcher && !self.launcher_ended {
            self.launcher_ended = !libc::WIFSTOPPED(status);
            if self.launcher_ended {
                let _ = FromMonitor::Exited(status).send(self.palisade, &[]);
            } else if libc::WSTOPSIG(status) == libc::SIGTSTP {
                let _ = FromMonitor::Stopped.send(self.palisade, &[]);
            }
        }
        Ok(true)
    }

    /// Kills its own children until it has none: each death hands it the next generation.
    fn sweep(&mut self) {
        // One blow for the command's whole group, which leaves a fork bomb no time to refill.
        if !self.launcher_ended {
            let _ = killpg(self.launcher, Signal::SIGKILL);
        }
        while let Ok(reaped) = self.reap(-1, libc::WNOHANG) {
            if !reaped {
                match kill_children() {
                    Ok(0) => std::thread::yield_now(),
                    Ok(_) => _ = self.reap(-1, 0),
                    Err(_) => return,
                }
            }
        }
    }
}

/// Returns how many it killed.
fn kill_children() -> nix::Result<usize> {
    let mut killed = 0;
    let mut buffer = [0; 4096];
    if let Ok(length) = read_children(&mut buffer) {
        for pid in buffer[..length].split(|byte| *byte == b' ') {
            killed += usize::from(kill_if_child(pid));
        }
    } else {
        // That file is a kernel option.
        sys::fs::find_entry(sys::fs::open_directory(AT_FDCWD, c"/proc")?, |name| {
            killed += usize::from(kill_if_child(name.to_bytes()));
            None::<()>
        })?;
    }
    Ok(killed)
}

/// Never a broadcast: an id is signalled only once the kernel confirms that it is our child, not yet reaped.
fn kill_if_child(digits: &[u8]) -> bool {
    let Ok(Ok(pid @ 1..)) = str::from_utf8(digits).map(str::parse) else { return false };
    let pid = Pid::from_raw(pid);
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
    waitid(Id::Pid(pid), peek) != Err(Errno::ECHILD) && kill(pid, Signal::SIGKILL).is_ok()
}

fn read_children(buffer: &mut [u8]) -> nix::Result<usize> {
    read(open(c"/proc/thread-self/children", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())?, buffer)
}
