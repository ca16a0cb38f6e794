//! The keeper: the parent of everything in the run, and the last to go.
//!
//! It adopts every orphan, so it can find and kill the whole tree, even after Palisade itself was killed.
//! It is a fork that never execs, so nothing here allocates or locks.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, open};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::socket::{SockaddrStorage, bind};
use nix::sys::stat::Mode;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, getpid, read, setpgid, setsid, tcsetpgrp};

use super::protocol::Message;
use super::runner;
use super::terminal::Modes;
use crate::sandbox::{Bind, Failure, Plan, Stage, confine};
use crate::sys;

pub(super) struct Orders<'a> {
    pub plan: &'a Plan,
    /// Sorted: the only descriptors that survive the fork.
    pub descriptors: &'a [RawFd],
    /// When this closes, the run is over.
    pub palisade: BorrowedFd<'a>,
    pub runner: BorrowedFd<'a>,
    /// Where Palisade wants to listen on the run's loopback.
    pub addresses: &'a [SocketAddr],
    /// The outer terminal's modes, if the run gets a pty.
    pub terminal: Option<Modes>,
    /// The runner will exec its only step at once.
    pub is_lone: bool,
}

/// The whole life of the forked process, and of the runner that it forks.
pub(super) fn live(orders: &Orders<'_>) -> ! {
    sys::process::reset_signal_handlers();
    // Its own session: no signal meant for Palisade's group or terminal reaches the run.
    let prepared = Stage::Keeper.run(setsid().and_then(|_| sys::process::close_all_except(orders.descriptors)));
    let Err(failure) = prepared.and_then(|()| confine(orders.plan, |bind| split(orders, bind)));
    // Palisade notices a failed send by the silence.
    let _ = Message::Failed(failure).send(orders.runner, &[]);
    orders.plan.clean_up();
    sys::process::exit(0)
}

/// Starts the runner, and keeps it.
fn split(orders: &Orders<'_>, bind: Bind<'_>) -> Result<Infallible, Failure> {
    Stage::Keeper.run(prctl::set_child_subreaper(true))?;
    for (index, address) in orders.addresses.iter().enumerate() {
        // A host may lack IPv6; Palisade knows which listeners it cannot do without.
        if let Ok(listener) = listen(*address) {
            Stage::Keeper.run(Message::Listening(index as i32).send(orders.runner, &[listener.as_fd()]))?;
        }
    }
    let terminal = Stage::Terminal.run(orders.terminal.map(|_| open_terminal(orders)).transpose())?;
    let children = Stage::Keeper.run(SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), SfdFlags::SFD_CLOEXEC))?;
    let mut become_runner = || {
        sys::process::close(orders.palisade.as_raw_fd());
        // Each of these can fail only if the keeper or Palisade is gone, and then the run is over.
        let _ = prctl::set_pdeathsig(Signal::SIGKILL);
        let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
        let _ = terminal.as_ref().map(|slave| tcsetpgrp(slave, getpid()));
        let _ = match bind() {
            Ok(listener) => runner::serve(orders.runner, listener),
            Err(failure) => Message::Failed(failure).send(orders.runner, &[]),
        };
    };
    keep(orders, Stage::Keeper.run(sys::process::spawn(orders.is_lone, &mut become_runner))?, &children)
}

fn listen(address: SocketAddr) -> nix::Result<OwnedFd> {
    let family = if address.is_ipv6() { libc::AF_INET6 } else { libc::AF_INET };
    let socket = sys::net::socket(family, libc::SOCK_STREAM, 0)?;
    bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
    sys::net::listen(&socket, libc::SOMAXCONN).map(|()| socket)
}

fn open_terminal(orders: &Orders<'_>) -> nix::Result<OwnedFd> {
    let (master, slave) = sys::terminal::open_controlling_pty()?;
    orders.plan.allow_terminal(&slave)?;
    Message::Terminal.send(orders.runner, &[master.as_fd(), slave.as_fd()]).map(|()| slave)
}

fn keep(orders: &Orders<'_>, runner: Pid, children: &SignalFd) -> ! {
    sys::process::close(orders.runner.as_raw_fd());
    let mut tree = Tree { palisade: orders.palisade, runner, runner_ended: false };
    let mut ending = false;
    // After a signal, what the command started gets the same time to finish as the command.
    while !tree.runner_ended || (ending && killpg(runner, None).is_ok()) {
        let mut waits = [orders.palisade, children.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        if poll(&mut waits, PollTimeout::NONE).is_err_and(|errno| errno != Errno::EINTR) {
            break;
        }
        if waits[0].any() == Some(true) {
            let Ok((Message::Signal { number, ending: last }, _)) = Message::receive(orders.palisade, 0) else {
                orders.terminal.inspect(Modes::restore_if_abandoned);
                break;
            };
            ending |= last;
            if !tree.runner_ended {
                let _ = killpg(runner, Signal::try_from(number).ok());
            }
        }
        if waits[1].any() == Some(true) {
            let _ = children.read_signal();
            while tree.reap(-1, libc::WNOHANG | libc::WUNTRACED) == Ok(true) {}
        }
    }
    tree.sweep();
    orders.plan.clean_up();
    // Palisade can go on at once; exiting takes the namespaces down, which is slow.
    sys::process::close(orders.palisade.as_raw_fd());
    sys::process::exit(0)
}

struct Tree<'a> {
    palisade: BorrowedFd<'a>,
    runner: Pid,
    runner_ended: bool,
}

impl Tree<'_> {
    /// Whether a child had something to report. `ECHILD` once none is left.
    fn reap(&mut self, pid: i32, options: i32) -> nix::Result<bool> {
        let Some((pid, status)) = sys::process::wait(pid, options)? else { return Ok(false) };
        if pid == self.runner && !self.runner_ended {
            self.runner_ended = !libc::WIFSTOPPED(status);
            if self.runner_ended {
                let _ = Message::Exited { step: 0, status }.send(self.palisade, &[]);
            } else if libc::WSTOPSIG(status) == libc::SIGTSTP {
                let _ = Message::Stopped.send(self.palisade, &[]);
            }
        }
        Ok(true)
    }

    /// Kills its own children until it has none: each death hands it the next generation.
    fn sweep(&mut self) {
        // One blow for the command's whole group, which leaves a fork bomb no time to refill.
        if !self.runner_ended {
            let _ = killpg(self.runner, Signal::SIGKILL);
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

/// Never a broadcast: an id is signalled only once the kernel confirms that it is our child, not yet reaped.
fn kill_children() -> nix::Result<usize> {
    let mut killed = 0;
    let mut strike = |text: &[u8]| {
        let pid = Pid::from_raw(str::from_utf8(text).ok()?.parse().ok().filter(|pid| *pid > 0)?);
        let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
        (waitid(Id::Pid(pid), peek) != Err(Errno::ECHILD) && kill(pid, Signal::SIGKILL).is_ok()).then(|| killed += 1)
    };
    let mut buffer = [0; 4096];
    match read_children(&mut buffer) {
        Ok(length) => buffer[..length].split(|byte| *byte == b' ').for_each(|pid| _ = strike(pid)),
        // That file is a kernel option.
        Err(_) => {
            _ = sys::fs::find_entry(sys::fs::open_directory(AT_FDCWD, c"/proc")?, |name| {
                strike(name.to_bytes()).and(None::<()>)
            })?
        }
    }
    Ok(killed)
}

fn read_children(buffer: &mut [u8]) -> nix::Result<usize> {
    read(open(c"/proc/thread-self/children", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())?, buffer)
}
