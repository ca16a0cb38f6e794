//! The monitor: the parent of everything in the run, and the last to go.
//!
//! It adopts every orphan, so it can find and kill the whole tree, even after Palisade itself was killed.

use super::covers;
use nix::unistd::getpgid;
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
    /// Where it asks for a guard to be mounted anew.
    pub covers: Option<BorrowedFd<'a>>,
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
        if !scratch.is_a_pool || has_died(arguments.palisade) {
            scratch.remove();
        }
    }
    // Palisade can go on at once; exiting takes the namespaces down, which is slow.
    forked.close(arguments.palisade.as_raw_fd());
    sys::process::exit(0)
}

/// Palisade only shuts its end down, so the channel hangs up only if Palisade has gone.
fn has_died(palisade: BorrowedFd<'_>) -> bool {
    poll(&mut [PollFd::new(palisade, PollFlags::empty())], PollTimeout::ZERO) == Ok(1)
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
    for channel in [arguments.sockets, arguments.covers].into_iter().flatten() {
        forked.close(channel.as_raw_fd());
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
    let (mut ending, mut has_leftovers, mut sockets) = (false, false, arguments.sockets);
    let mut covers = arguments.covers;
    // After a signal, what the command started gets the same time to finish as the command.
    while !tree.launcher_ended || if ending { killpg(launcher, None).is_ok() } else { has_leftovers } {
        let sources = [Some(arguments.palisade), Some(children.as_fd()), sockets, covers]
            .map(|fd| fd.unwrap_or(arguments.palisade));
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
            let signal = Signal::try_from(signal).ok();
            if tree.launcher_ended {
                let _ = for_each_child(|child| getpgid(Some(child)).and_then(|group| signal_group(group, signal)));
            } else {
                let _ = killpg(launcher, signal);
            }
        }
        if waits[1].any() == Some(true) {
            let _ = children.read_signal();
            let had_leftovers = has_leftovers;
            has_leftovers = tree.reap_all() && tree.launcher_ended;
            if has_leftovers && !had_leftovers {
                let _ = FromMonitor::Leftovers.send(arguments.palisade, &[]);
            }
        }
        if waits[2].any() == Some(true) && sockets.is_some_and(|asker| Loopback::answer(asker).is_err()) {
            stop_answering(sockets.take());
        }
        if waits[3].any() == Some(true) && covers.is_some_and(|asker| covers::answer(forked, asker).is_err()) {
            stop_answering(covers.take());
        }
    }
    stop_answering(covers);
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

    /// False if no child is left.
    fn reap_all(&mut self) -> bool {
        loop {
            match self.reap(-1, libc::WNOHANG | libc::WUNTRACED) {
                Ok(true) => {}
                other => return other.is_ok(),
            }
        }
    }

    /// Kills its own children until it has none: each death hands it the next generation.
    fn sweep(&mut self) {
        // One blow for the command's whole group, which leaves a fork bomb no time to refill.
        if !self.launcher_ended {
            let _ = killpg(self.launcher, Signal::SIGKILL);
        }
        while let Ok(reaped) = self.reap(-1, libc::WNOHANG) {
            if !reaped {
                match for_each_child(|child| kill(child, Signal::SIGKILL)) {
                    Ok(0) => std::thread::yield_now(),
                    Ok(_) => _ = self.reap(-1, 0),
                    Err(_) => return,
                }
            }
        }
    }
}

/// The monitor's own group is spared: a command can join it.
fn signal_group(group: Pid, signal: Option<Signal>) -> nix::Result<()> {
    if group == getpid() { Ok(()) } else { killpg(group, signal) }
}

/// Returns for how many `act` succeeded.
fn for_each_child(act: impl Fn(Pid) -> nix::Result<()>) -> nix::Result<usize> {
    let mut count = 0;
    let mut visit = |digits: &[u8]| count += usize::from(as_child(digits).is_some_and(|child| act(child).is_ok()));
    let mut buffer = [0; 4096];
    if let Ok(length) = read_children(&mut buffer) {
        for pid in buffer[..length].split(|byte| *byte == b' ') {
            visit(pid);
        }
    } else {
        // That file is a kernel option.
        sys::fs::find_entry(sys::fs::open_directory(AT_FDCWD, c"/proc")?, |name| {
            visit(name.to_bytes());
            None::<()>
        })?;
    }
    Ok(count)
}

/// Never a broadcast: an id is signalled only once the kernel confirms that it is our child, not yet reaped.
fn as_child(digits: &[u8]) -> Option<Pid> {
    let pid = Pid::from_raw(str::from_utf8(digits).ok()?.parse().ok().filter(|pid| *pid > 0)?);
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
    (waitid(Id::Pid(pid), peek) != Err(Errno::ECHILD)).then_some(pid)
}

fn read_children(buffer: &mut [u8]) -> nix::Result<usize> {
    read(open(c"/proc/thread-self/children", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())?, buffer)
}
