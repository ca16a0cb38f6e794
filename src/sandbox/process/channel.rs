//! Palisade's ends of the channels to the monitor and the launcher.

use std::{
    io,
    marker::PhantomData,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    sync::atomic::{AtomicBool, Ordering},
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        signal::{Signal, kill},
        socket::{Shutdown, shutdown},
        wait::{Id, WaitPidFlag, WaitStatus, waitid},
    },
    unistd::Pid,
};
use tokio::io::{Interest, unix::AsyncFd};

use crate::{
    sandbox::child::protocol::{FromLauncher, FromMonitor, Message, SetUp, ToLauncher, ToMonitor},
    sys,
    sys::channel::Fds,
};

/// How long to wait for the monitor or the launcher to do something that takes no time.
const REPLY_TIMEOUT_MS: u16 = 5000;

/// Palisade sends `Out` on it, and receives `In`.
pub(crate) struct Channel<Out, In> {
    socket: AsyncFd<OwnedFd>,
    has_hung_up: AtomicBool,
    messages: PhantomData<fn(Out) -> In>,
}

pub(crate) type Launcher = Channel<ToLauncher, FromLauncher>;

impl Launcher {
    /// `None` once the other side has gone.
    pub(super) async fn receive_set_up(&self) -> Option<(SetUp, Fds)> {
        next(&self.socket).await
    }
}

async fn next<In: Message>(socket: &AsyncFd<OwnedFd>) -> Option<(In, Fds)> {
    socket.async_io(Interest::READABLE, |socket| Ok(In::receive(socket, libc::MSG_DONTWAIT)?)).await.ok()
}

impl<Out: Message, In: Message> Channel<Out, In> {
    pub(super) fn new(socket: OwnedFd) -> io::Result<Self> {
        Ok(Self { socket: sys::watch_readable(socket)?, has_hung_up: false.into(), messages: PhantomData })
    }

    pub(super) fn send(&self, message: Out, fds: &[std::os::fd::BorrowedFd<'_>]) -> io::Result<()> {
        Ok(message.send(&self.socket, fds)?)
    }

    /// `None` once the other side has gone.
    pub(crate) async fn receive(&self) -> Option<(In, Fds)> {
        next(&self.socket).await
    }

    /// For callers that cannot await. `None` also if nothing arrives in time.
    pub(super) fn receive_soon(&self) -> Option<(In, Fds)> {
        while poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], PollTimeout::from(REPLY_TIMEOUT_MS))
            == Err(nix::Error::EINTR)
        {}
        In::receive(&self.socket, libc::MSG_DONTWAIT).ok()
    }
}

impl<Out, In> Channel<Out, In> {
    /// Unlike closing, this works even if a fork elsewhere in this process holds a copy.
    pub(crate) fn hang_up(&self) {
        if !self.has_hung_up.swap(true, Ordering::Relaxed) {
            let _ = shutdown(self.socket.as_raw_fd(), Shutdown::Write);
        }
    }
}

impl<Out, In> Drop for Channel<Out, In> {
    fn drop(&mut self) {
        self.hang_up();
    }
}

pub(crate) struct Monitor {
    pub pid: Pid,
    pub channel: Channel<ToMonitor, FromMonitor>,
}

impl Monitor {
    pub(crate) fn signal(&self, signal: Signal, ending: bool) {
        // This fails only if the run is over.
        let _ = self.channel.send(ToMonitor { signal: signal as i32, ending }, &[]);
    }

    /// For a set-up that fell silent: ends the monitor, and returns the signal that had killed it, if one had.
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
        match FromMonitor::receive(&self.channel.socket, libc::MSG_DONTWAIT) {
            // It is waiting for a process that is stuck in the kernel.
            Err(nix::Error::EAGAIN) => drop(sys::process::spawn_thread(reap)),
            _ => reap(),
        }
    }
}
