//! Copies one output stream through the redactor to its sink, and keeps its tail.

use std::{
    io,
    io::IsTerminal,
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Mutex, PoisonError},
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd::read,
};
use tokio::{io::unix::AsyncFd, sync::oneshot};

use super::{
    flow::{LARGEST_PIPE, enlarge_pipe, flow},
    pace::{PAUSE_MS, Pace},
    stop::Stop,
};
use crate::{
    base::stream::OutputStream,
    config::{
        Input,
        request::stdio::{Sink, Stdio},
    },
    redact::{
        Clean, Redactor,
        declarations::{Piece, Readers},
    },
    sys,
};

const DEFAULT_PIPE_SIZE: usize = 64 * 1024;

/// The redacted end of a stream.
#[derive(Debug, Default)]
pub(crate) struct Captured {
    tail: Vec<u8>,
    pub truncated: bool,
    pub redactions: u64,
    /// Why the sink took no more, unless its reader simply left.
    pub failure: Option<io::Error>,
}

impl Captured {
    fn keep(&mut self, clean: Clean<'_>, limit: usize) {
        let bytes = clean.as_bytes();
        if bytes.len() > limit {
            self.truncated = true;
            self.tail.clear();
        }
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(limit)..]);
        if self.tail.len() > limit.saturating_mul(2) {
            self.cut(limit);
        }
    }

    fn cut(&mut self, limit: usize) {
        self.truncated |= self.tail.len() > limit;
        self.tail.drain(..self.tail.len().saturating_sub(limit));
    }

    /// Without the half of a character that the cut may have left.
    pub(crate) fn text(&self) -> String {
        let halves =
            self.tail.iter().take(if self.truncated { 3 } else { 0 }).take_while(|byte| **byte & 0xc0 == 0x80).count();
        String::from_utf8_lossy(&self.tail[halves..]).into_owned()
    }
}

struct Copier {
    stream: OutputStream,
    sink: Option<Sink>,
    attached: bool,
    input: Input,
    redactor: Redactor,
    limit: usize,
    stop: Arc<Stop>,
    readers: Option<Arc<Readers>>,
    captured: Mutex<Captured>,
}

enum State {
    /// A stream that stays empty costs neither a thread nor a matcher.
    Silent(AsyncFd<OwnedFd>),
    /// On a thread, because a sink that blocks must not hold up the timeout.
    Copying(oneshot::Receiver<()>),
    Ended,
}

pub(super) struct Pump {
    state: State,
    copier: Arc<Copier>,
}

impl Pump {
    pub(super) fn new(
        source: OwnedFd,
        stream: OutputStream,
        stdio: &Stdio,
        redactor: &Redactor,
        stop: &Arc<Stop>,
        readers: Option<Arc<Readers>>,
    ) -> io::Result<Self> {
        if let Some(readers) = &readers {
            readers.open(stream, &source)?;
        }
        let (sink, redactor, stop) = (stdio.sink.clone(), redactor.clone(), Arc::clone(stop));
        let copier = Copier {
            stream,
            sink,
            attached: stdio.attached,
            input: stdio.input.clone(),
            redactor,
            limit: stdio.tail,
            stop,
            readers,
            captured: Mutex::default(),
        };
        Ok(Self { state: State::Silent(sys::watch_readable(source)?), copier: Arc::new(copier) })
    }

    /// Returns when the stream has ended. Safe to drop and call again.
    pub(super) async fn run(&mut self) {
        if let State::Silent(source) = &self.state
            && !self.copier.stop.is_set()
        {
            let _ = source.readable().await;
        }
        self.state = match std::mem::replace(&mut self.state, State::Ended) {
            State::Silent(source) => self.start(source.into_inner()),
            other => other,
        };
        if let State::Copying(done) = &mut self.state {
            let _ = done.await;
            self.state = State::Ended;
        }
    }

    fn start(&self, source: OwnedFd) -> State {
        let mut wait = [PollFd::new(source.as_fd(), PollFlags::POLLIN)];
        let has_ended = |events: PollFlags| {
            !events.contains(PollFlags::POLLIN) && (events.contains(PollFlags::POLLHUP) || self.copier.stop.is_set())
        };
        if poll(&mut wait, PollTimeout::ZERO).is_ok() && wait[0].revents().is_some_and(has_ended) {
            return State::Ended;
        }
        let (copier, (finished, done)) = (Arc::clone(&self.copier), oneshot::channel());
        let started = sys::process::spawn_thread(move || {
            let copied = match &copier.readers {
                Some(readers) => copier.copy_and_learn(source, readers),
                None => copier.copy(source),
            };
            copier.close();
            copier.captured().failure = copied.err().filter(|cause| cause.kind() != io::ErrorKind::BrokenPipe);
            let _ = finished.send(());
        });
        if let Err(cause) = started {
            self.copier.close();
            self.copier.captured().failure = Some(cause);
        }
        State::Copying(done)
    }

    pub(super) fn take(&mut self) -> Captured {
        let mut captured = std::mem::take(&mut *self.copier.captured());
        captured.cut(self.copier.limit);
        captured
    }
}

impl Copier {
    fn captured(&self) -> std::sync::MutexGuard<'_, Captured> {
        self.captured.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn copy(&self, source: OwnedFd) -> io::Result<()> {
        // Whatever comes after a pipeful was written after the run.
        let (mut left_after_stop, mut enlarged) = (LARGEST_PIPE, false);
        // In a dialogue, each answer would wait out a pause.
        let mut pace = if self.input.can_answer() { Pace::Hurry } else { Pace::Read };
        let next = |buffer: &mut [u8]| {
            if pace == Pace::Pause {
                self.stop.wait_for(&source, PollFlags::empty(), PAUSE_MS.into());
            }
            let (count, stopped) =
                if left_after_stop > 0 { self.read(&source, || read(&source, buffer)) } else { (0, true) };
            left_after_stop = left_after_stop.saturating_sub(if stopped { count } else { 0 });
            pace = pace.after(&buffer[..count]);
            // Large pipes count against the user's quota, so only a busy stream gets one.
            if count >= DEFAULT_PIPE_SIZE / 2 && !std::mem::replace(&mut enlarged, true) {
                enlarge_pipe(&source);
                match self.stream {
                    _ if !self.attached => {}
                    OutputStream::Stdout => enlarge_pipe(io::stdout()),
                    OutputStream::Stderr => enlarge_pipe(io::stderr()),
                }
            }
            count
        };
        let mut masker = self.redactor.stream();
        if self.attached && source.is_terminal() && io::stdin().is_terminal() {
            masker.show_typing();
        }
        let mut pass_on = |piece: Option<&[u8]>| {
            let delivered = self.deliver(match piece {
                Some(piece) => masker.push(piece),
                None => masker.finish(),
            });
            self.captured().redactions = masker.count();
            delivered
        };
        flow(next, |piece| pass_on(Some(piece)))?;
        pass_on(None)
    }

    fn copy_and_learn(&self, source: OwnedFd, readers: &Readers) -> io::Result<()> {
        let (mut masker, mut buffer) = (self.redactor.stream(), vec![0; DEFAULT_PIPE_SIZE]);
        let (mut left_after_stop, mut known) = (LARGEST_PIPE, 0);
        loop {
            let mut piece = Piece::default();
            let (count, stopped) = self.read(&source, || readers.read(self.stream, &source, &mut buffer, &mut piece));
            left_after_stop = left_after_stop.saturating_sub(if stopped { count } else { 0 });
            let has_ended = count == 0 || left_after_stop == 0;
            if has_ended {
                readers.finish(self.stream, &mut piece);
            }
            readers.relay(self.stream, &mut piece)?;
            if let Some(declared) = readers.declarations.news(&mut known) {
                masker.mask_too(&declared);
            }
            self.deliver(masker.push(&piece.kept))?;
            if has_ended {
                self.deliver(masker.finish())?;
            }
            self.captured().redactions = masker.count();
            if has_ended {
                return Ok(());
            }
        }
    }

    fn close(&self) {
        if let Some(readers) = &self.readers {
            readers.close(self.stream);
        }
    }

    /// How many bytes came, or 0 at the end, and whether the command had gone by then.
    fn read(&self, source: &OwnedFd, mut attempt: impl FnMut() -> nix::Result<usize>) -> (usize, bool) {
        loop {
            // Read after looking, so that the last look at the stream comes after the stop.
            let stopped = self.stop.is_set();
            match attempt() {
                Err(Errno::EAGAIN) if !stopped => self.stop.wait_for(source, PollFlags::POLLIN, PollTimeout::NONE),
                // A pty ends with an error.
                result => return (result.unwrap_or(0), stopped),
            };
        }
    }

    fn deliver(&self, clean: Clean<'_>) -> io::Result<()> {
        self.captured().keep(clean, self.limit);
        self.sink.as_ref().filter(|_| !clean.as_bytes().is_empty()).map_or(Ok(()), |sink| sink(self.stream, clean))
    }
}
