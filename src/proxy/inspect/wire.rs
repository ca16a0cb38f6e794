//! Fits a connection to what rustls and hyper do with it.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf};

use crate::proxy::http::{CHUNK_BYTES, Stream};

/// A connection whose first bytes can be looked at and left. It also spares rustls its reads of 4 KiB.
pub(super) type Wire = BufReader<Adapter>;

pub(super) fn wire(stream: impl Stream) -> Wire {
    BufReader::with_capacity(CHUNK_BYTES, Adapter::new(stream))
}

pub(super) struct Adapter {
    stream: Box<dyn Stream>,
    pieces: Vec<u8>,
}

impl Adapter {
    pub(super) fn new(stream: impl Stream) -> Self {
        Self { stream: Box::new(stream), pieces: Vec::new() }
    }
}

impl AsyncRead for Adapter {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match ready!(Pin::new(&mut self.stream).poll_read(task, buffer)) {
            // Many servers end TLS with no farewell, and clients allow it. A reply with a length still shows a cut.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            read => Poll::Ready(read),
        }
    }
}

impl AsyncWrite for Adapter {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    /// Joins the pieces. Unlike `send`, `writev` raises SIGPIPE, which the program around us may not ignore.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        all: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, pieces } = self.get_mut();
        pieces.clear();
        for piece in all {
            pieces.extend_from_slice(piece);
        }
        Pin::new(stream).poll_write(task, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
