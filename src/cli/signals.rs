//! Turns the signals that Palisade gets into controls for the run. Only the binary does this.

use std::os::fd::AsFd;

use nix::sys::{
    signal::{SigSet, Signal},
    signalfd::{SfdFlags, SignalFd},
};
use tokio::{io::Interest, sync::mpsc::unbounded_channel};

use crate::{
    base::error::{Context, Result},
    run::{Control, Controls, block_on},
    sys,
};

const CONTROLS: [(Signal, Control); 8] = [
    (Signal::SIGINT, Control::Cancel(Signal::SIGINT)),
    (Signal::SIGTERM, Control::Cancel(Signal::SIGTERM)),
    (Signal::SIGHUP, Control::Cancel(Signal::SIGHUP)),
    (Signal::SIGQUIT, Control::Cancel(Signal::SIGQUIT)),
    (Signal::SIGUSR1, Control::Forward(Signal::SIGUSR1)),
    (Signal::SIGUSR2, Control::Forward(Signal::SIGUSR2)),
    (Signal::SIGWINCH, Control::Resize),
    (Signal::SIGCONT, Control::Resume),
];

/// Drives `work` to its end. The signals stay blocked afterwards, so none can cut the last words short.
pub(super) fn with_controls<T: Send, F: Future<Output = T> + Send>(
    work: impl FnOnce(Controls) -> F + Send,
) -> Result<T> {
    // Under `nohup`, a hang-up is meant for nobody.
    let is_wanted = |signal: &Signal| *signal != Signal::SIGHUP || !sys::process::is_ignored(*signal);
    let signals: SigSet = CONTROLS.iter().map(|(signal, _)| *signal).filter(is_wanted).collect();
    let attempt = || "cannot listen for signals".to_owned();
    signals.thread_block().context(attempt)?;
    let queue = SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC).context(attempt)?;
    block_on(async {
        let source = sys::watch_readable(queue.as_fd().try_clone_to_owned().context(attempt)?).context(attempt)?;
        let (sender, controls) = unbounded_channel();
        let next = |_: &_| queue.read_signal()?.ok_or(std::io::ErrorKind::WouldBlock.into());
        let listen = async {
            while let Ok(received) = source.async_io(Interest::READABLE, next).await {
                let control = CONTROLS.iter().find(|(signal, _)| *signal as u32 == received.ssi_signo);
                if let Some((_, control)) = control {
                    // It fails only once the work is done.
                    let _ = sender.send(*control);
                }
            }
            std::future::pending().await
        };
        // Boxed, because each copy of a large future costs page faults on the stack.
        let work = Box::pin(work(controls));
        tokio::select! {
            biased;
            never = listen => never,
            done = work => Ok(done),
        }
    })?
}
