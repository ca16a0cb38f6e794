//! Sees a run to its end: the timeout, the caller's signals, and the last of the output.

use super::leftovers;
use std::{
    collections::BTreeSet,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use nix::sys::signal::Signal;
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, sleep_until, timeout},
};

use super::{connect::Streams, output::Captured};
use crate::{
    base::error::{Context, Result},
    config::request::stdio::Stdio,
    redact::Redactor,
    sandbox::{
        child::protocol::FromMonitor,
        process::{
            handle::Sandbox,
            script::{Command, End, Progress, StepOutcome},
        },
    },
};

/// Between a forwarded signal and SIGKILL.
const CANCEL_GRACE: Duration = Duration::from_secs(5);
/// After a timeout the grace is as long as the timeout was, within these bounds.
const TIMEOUT_GRACE: (Duration, Duration) = (Duration::from_millis(300), Duration::from_secs(2));
/// How long an interrupted run waits for a process that SIGKILL does not end, or for a stalled reader.
const LAST_WAIT: Duration = Duration::from_millis(1500);

/// What the caller can tell a run.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Control {
    /// Pass the signal on, and end the run.
    Cancel(Signal),
    Forward(Signal),
    Resize,
    /// Palisade was continued after a stop.
    Resume,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interruption {
    TimedOut,
    Cancelled(Signal),
}

pub(crate) struct Outcome {
    pub steps: Vec<StepOutcome>,
    /// The index of the step whose end is the run's.
    pub deciding_step: usize,
    pub interruption: Option<Interruption>,
    /// The monitor died or hung, so processes may be left.
    pub unswept: bool,
    /// The programs that the command left behind, and that had to be ended in the middle of their work.
    pub killed: BTreeSet<String>,
    pub stdout: Captured,
    pub stderr: Captured,
}

async fn at(moment: Option<Instant>) {
    match moment {
        Some(moment) => sleep_until(moment).await,
        None => std::future::pending().await,
    }
}

pub(crate) async fn supervise(
    sandbox: &mut Sandbox,
    command: &Command<'_>,
    stdio: Stdio,
    redactor: &Redactor,
    limit: Option<Duration>,
    controls: &mut UnboundedReceiver<Control>,
) -> Result<Outcome> {
    let pipe_status = stdio.pipe_status;
    let (mut streams, ends) = Streams::connect(stdio, sandbox.pty.take(), redactor)
        .context(|| "cannot connect the command's streams".into())?;
    let mut watch = Watch { sandbox, stopping: &AtomicBool::new(false), interruption: None, alarm: None, swept: false };
    watch.alarm = limit.and_then(|limit| Instant::now().checked_add(limit));
    let mut progress = Progress::new(command, watch.sandbox.announced.clone(), pipe_status);
    let (mut launcher_end, mut script_result, mut killed) = (None, None, BTreeSet::new());
    {
        let Watch { sandbox, stopping, .. } = watch;
        let mut script = pin!(progress.run(command, &sandbox.launcher, ends, stopping));
        let (mut has_leftovers, mut leftovers) = (false, pin!(leftovers::see_out(sandbox, &mut killed)));
        loop {
            tokio::select! { biased;
                Some(control) = controls.recv() => watch.obey(control, &streams),
                result = &mut script, if script_result.is_none() => {
                    script_result = Some(result);
                    sandbox.launcher.hang_up();
                }
                message = sandbox.monitor.channel.receive() => match message {
                    Some((FromMonitor::Exited(status), _)) => launcher_end = Some(End::from_wait_status(status)),
                    Some((FromMonitor::Leftovers, _)) if watch.interruption.is_some() => {}
                    // The command has ended in time.
                    Some((FromMonitor::Leftovers, _)) => (has_leftovers, watch.alarm) = (true, None),
                    Some((FromMonitor::Stopped, _)) => watch.suspend(&streams),
                    None => break,
                },
                () = at(watch.alarm) => if !watch.escalate(limit) { break },
                never = streams.pump() => match never {},
                never = &mut leftovers, if has_leftovers => match never {},
            }
        }
        if script_result.is_none() {
            script_result = timeout(LAST_WAIT, script).await.ok();
        }
    }
    // The channel breaks when a lone step replaces the launcher, or when the launcher is killed.
    if let Some(Err(cause)) = script_result
        && cause.kind() != std::io::ErrorKind::BrokenPipe
    {
        return Err(cause).context(|| "cannot start a step".into());
    }
    let unswept = launcher_end.is_none();
    progress.settle_the_rest(&launcher_end.unwrap_or(End::Signalled(libc::SIGKILL)));

    // A slow reader gets everything, unless the run is being cut short.
    let mut deadline = watch.interruption.map(|_| Instant::now() + LAST_WAIT);
    loop {
        tokio::select! {
            () = streams.drain() => break,
            () = at(deadline) => break,
            Some(control) = controls.recv() => if let Control::Cancel(signal) = control {
                watch.interruption.get_or_insert(Interruption::Cancelled(signal));
                deadline.get_or_insert(Instant::now() + LAST_WAIT);
            },
        }
    }
    let [stdout, stderr] = streams.finish(watch.interruption.is_some());
    Ok(Outcome {
        deciding_step: progress.deciding_step(),
        steps: progress.steps,
        interruption: watch.interruption,
        unswept,
        killed,
        stdout,
        stderr,
    })
}

/// The way from running, through a signal and a grace period, to the sweep.
struct Watch<'a> {
    sandbox: &'a Sandbox,
    stopping: &'a AtomicBool,
    interruption: Option<Interruption>,
    /// When to take the next step on that way.
    alarm: Option<Instant>,
    swept: bool,
}

impl Watch<'_> {
    fn interrupt(&mut self, why: Interruption, signal: Signal, grace: Duration) {
        self.interruption = Some(why);
        self.stopping.store(true, Ordering::Relaxed);
        self.sandbox.monitor.signal(signal, true);
        self.sandbox.monitor.signal(Signal::SIGCONT, true);
        self.alarm = Some(Instant::now() + grace);
    }

    /// False when there is nothing left to try.
    fn escalate(&mut self, limit: Option<Duration>) -> bool {
        if self.interruption.is_none() {
            self.interrupt(
                Interruption::TimedOut,
                Signal::SIGTERM,
                limit.unwrap_or_default().clamp(TIMEOUT_GRACE.0, TIMEOUT_GRACE.1),
            );
            return true;
        }
        self.sandbox.monitor.sweep();
        self.alarm = Some(Instant::now() + LAST_WAIT);
        !std::mem::replace(&mut self.swept, true)
    }

    fn obey(&mut self, control: Control, streams: &Streams) {
        match control {
            Control::Cancel(signal) if self.interruption.is_none() => {
                self.interrupt(Interruption::Cancelled(signal), signal, CANCEL_GRACE)
            }
            // A second Ctrl-C means now. Other signals often come twice: to the process, and to its group.
            Control::Cancel(Signal::SIGINT) if !self.swept && self.is_well_into_grace() => {
                self.alarm = Some(Instant::now())
            }
            Control::Cancel(_) => {}
            Control::Forward(signal) => self.sandbox.monitor.signal(signal, false),
            Control::Resize => streams.resize(),
            Control::Resume => {
                streams.resume();
                self.sandbox.monitor.signal(Signal::SIGCONT, false);
            }
        }
    }

    fn suspend(&mut self, streams: &Streams) {
        // Resumed here too: with no shell above it, Palisade does not stop, and gets no SIGCONT.
        if streams.suspend() {
            self.obey(Control::Resume, streams);
        }
    }

    fn is_well_into_grace(&self) -> bool {
        self.alarm.is_some_and(|alarm| alarm < Instant::now() + CANCEL_GRACE - Duration::from_millis(100))
    }
}
