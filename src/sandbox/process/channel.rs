//! Palisade's ends of the channels to the keeper and the runner.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{Shutdown, shutdown};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::sandbox::child::protocol::Message;
use crate::sys;
use crate::sys::channel::Fds;

/// How long to wait for the keeper or the runner to do something that takes no time.
const REPLY_TIMEOUT_MS: u16 = 5000;

pub(super) struct Channel(AsyncFd<OwnedFd>);

impl Channel {
    pub(super) fn new(socket: OwnedFd) -> io::Result<Self> {
        sys::watch_readable(socket).map(Self)
    }

    pub(super) fn send(&self, message: Message, fds: &[std::os::fd::BorrowedFd<'_>]) -> io::Result<()> {
        Ok(message.send(&self.0, fds)?)
    }

    /// `None` once the other side has gone.
    pub(crate) async fn receive(&self) -> Option<(Message, Fds)> {
        self.0.async_io(Interest::READABLE, |socket| Ok(Message::receive(socket, libc::MSG_DONTWAIT)?)).await.ok()
    }

    /// For callers that cannot await. `None` also if nothing arrives in time.
    pub(super) fn receive_soon(&self) -> Option<(Message, Fds)> {
        while poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::from(REPLY_TIMEOUT_MS))
            == Err(nix::Error::EINTR)
        {}
        Message::receive(&self.0, libc::MSG_DONTWAIT).ok()
    }

    /// Unlike closing, this works even if a fork elsewhere in this process holds a copy.
    pub(crate) fn hang_up(&self) {
        let _ = shutdown(self.0.as_raw_fd(), Shutdown::Write);
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.hang_up();
    }
}

pub(super) struct Monitor {
    pub pid: Pid,
    pub channel: Channel,
}

impl Monitor {
    pub(crate) fn signal(&self, signal: Signal, ending: bool) {
        // This fails only if the run is over.
        let _ = self.channel.send(Message::Signal { number: signal as i32, ending }, &[]);
    }

    /// For a set-up that fell silent: ends the keeper, and returns the signal that had killed it, if one had.
    pub(super) fn killed_by(&self) -> Option<Signal> {
        self.sweep();
        loop {
            match waitid(Id::Pid(self.pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL) {
                Err(nix::Error::EINTR) => {}
                Ok(WaitStatus::Signaled(_, signal, _)) => return Some(signal),
                _ => return None,
            }
        }
    }

    /// Has it kill whatever is left.
    pub(crate) fn sweep(&self) {
        self.channel.hang_up();
        // Where signals are not confined, the command can have stopped it. Its id is ours until we reap it.
        let _ = kill(self.pid, Signal::SIGCONT);
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.sweep();
        while self.channel.receive_soon().is_some() {}
        let pid = self.pid.as_raw();
        let reap = move || _ = sys::process::wait(pid, 0);
        match Message::receive(&self.channel.0, libc::MSG_DONTWAIT) {
            // It is waiting for a process that is stuck in the kernel.
            Err(nix::Error::EAGAIN) => drop(sys::process::spawn_thread(reap)),
            _ => reap(),
        }
    }
}
