//! Where the caller wants a command's streams to lead.

use std::{
    io,
    os::fd::RawFd,
    sync::{Arc, atomic::AtomicBool},
};

use crate::{
    base::stream::OutputStream,
    policy::syntax::PipeStatus,
    redact::{Clean, Declarations},
};

/// It may block, and so slow the command down. After an error it gets no more, and the command gets SIGPIPE.
pub(crate) type Sink = Arc<dyn Fn(OutputStream, Clean<'_>) -> io::Result<()> + Send + Sync>;

#[derive(Debug, Clone, Default)]
pub(crate) enum Input {
    #[default]
    Nothing,
    /// This process's own.
    Inherit,
    Bytes(Arc<[u8]>),
}

/// A descriptor of this process that the command gets under the same number.
#[derive(Clone, Copy)]
pub(crate) struct Inherited {
    pub fd: RawFd,
    pub passing: Passing,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Passing {
    AsItIs,
    /// It leads where this stream does, so it becomes a copy of the command's, and is masked with that.
    Joined(OutputStream),
    /// The sandbox's `/dev/null` takes the place of the host's, whose mode root could change.
    Null,
}

/// Where a command's streams lead.
#[derive(Clone, Default)]
pub(crate) struct Stdio {
    pub input: Input,
    pub inherited: Vec<Inherited>,
    pub sink: Option<Sink>,
    /// The sink writes to this process's own standard output and error.
    pub attached: bool,
    /// How many bytes of each stream's end to keep.
    pub tail: usize,
    /// With these, a command can declare a secret by a line of its output.
    pub declarations: Option<Arc<Declarations>>,
    pub pipe_status: PipeStatus,
    /// It is set once the command has read all the bytes that it was given.
    pub receipt: Option<Arc<AtomicBool>>,
}

impl Stdio {
    /// Shows `watch` each piece of the output, on its way to the sink.
    pub(crate) fn tap(&mut self, watch: impl Fn(OutputStream, &[u8]) + Send + Sync + 'static) {
        let sink = self.sink.take();
        self.sink = Some(Arc::new(move |stream, clean| {
            watch(stream, clean.as_bytes());
            sink.as_ref().map_or(Ok(()), |sink| sink(stream, clean))
        }));
    }
}
