//! Counts a run's connections, and sees that what it sent last is not lost with it.

use std::{
    io::{self, ErrorKind},
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use nix::sys::resource::{Resource, getrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore, watch},
};

const MOST_CONNECTIONS: u64 = 16_384;
/// Left for the broker and the log, however many connections the command makes.
const SPARE_DESCRIPTORS: u64 = 256;
const LONGEST_DRAIN: Duration = Duration::from_secs(2);

pub(crate) struct Connections {
    most: usize,
    room: Arc<Semaphore>,
    ran_short: AtomicBool,
    /// The first connection that failed through no fault of the server's.
    fault: OnceLock<String>,
    /// Each [`Inside`] that has not been read to its end holds a receiver.
    sending: watch::Sender<()>,
}

impl Connections {
    /// As many as there are descriptors for, at two each.
    pub(crate) fn new() -> Arc<Self> {
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft);
        let spare = SPARE_DESCRIPTORS.min(descriptors / 2);
        let most = ((descriptors - spare) / 2).min(MOST_CONNECTIONS) as usize;
        let room = Arc::new(Semaphore::new(most));
        Arc::new(Self {
            most,
            room,
            ran_short: AtomicBool::new(false),
            fault: OnceLock::new(),
            sending: watch::Sender::new(()),
        })
    }

    /// Room for one more, until the result is dropped.
    pub(super) fn admit(&self) -> Option<OwnedSemaphorePermit> {
        let permit = Arc::clone(&self.room).try_acquire_owned().ok();
        if permit.is_none() {
            self.ran_short.store(true, Ordering::Relaxed);
        }
        permit
    }

    /// Remembers `error`, if it means that Palisade had no room for a connection.
    pub(super) fn note(&self, error: &io::Error) {
        if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS)) {
            self.ran_short.store(true, Ordering::Relaxed);
        }
    }

    /// Palisade's own failure must not pass for the server's refusal.
    pub(super) fn report(&self, to: SocketAddr, error: &io::Error) {
        self.note(error);
        // The command gave the connection up.
        if ![ErrorKind::ConnectionAborted, ErrorKind::ConnectionRefused].contains(&error.kind()) {
            self.fault.get_or_init(|| format!("the command's connection to {to} could not be taken over: {error}"));
        }
    }

    pub(crate) fn inside(&self, stream: TcpStream) -> Inside {
        Inside { stream, sending: Some(self.sending.subscribe()), was_ended: false }
    }

    /// For when the run's processes have gone. Returns false if some of what they sent was not taken in time.
    pub(crate) async fn deliver_the_rest(&self) -> bool {
        // A client can connect, send and exit before it is accepted: one turn to learn of it, and one to start on it.
        tokio::task::yield_now().await;
        tokio::task::yield_now().await;
        tokio::time::timeout(LONGEST_DRAIN, self.sending.closed()).await.is_ok()
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.fault.get().cloned());
        if self.ran_short.load(Ordering::Relaxed) {
            let cure = if self.most as u64 == MOST_CONNECTIONS { "use --net open" } else { "raise `ulimit -n`" };
            warnings.push(format!(
                "connections were refused, since Palisade has room for at most {} at once; for more, {cure}",
                self.most
            ));
        }
        warnings
    }
}

/// A connection whose other end is a process of the run.
pub(crate) struct Inside {
    pub stream: TcpStream,
    sending: Option<watch::Receiver<()>>,
    was_ended: bool,
}

impl Inside {
    /// For a client of HTTP. It waits for the reply to whatever matters to it, and is not read meanwhile.
    pub(super) fn leave_out_of_the_drain(&mut self) {
        self.sending = None;
    }
}

impl AsyncRead for Inside {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let result = ready!(Pin::new(&mut self.stream).poll_read(context, buffer));
        if room > 0 && buffer.remaining() == room {
            self.sending = None;
        }
        Poll::Ready(result)
    }
}

impl AsyncWrite for Inside {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.was_ended = true;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl Drop for Inside {
    /// A stream that broke off must not look as if it had ended.
    fn drop(&mut self) {
        if !self.was_ended {
            let _ = self.stream.set_zero_linger();
        }
    }
}
