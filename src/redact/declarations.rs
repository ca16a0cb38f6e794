//! Takes `::add-mask::` lines out of a command's output, and learns their values before anything later is masked.

use std::{
    io::{self, PipeReader, PipeWriter, Read},
    os::fd::OwnedFd,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use nix::fcntl::{SpliceFFlags, tee};

use super::{Secrets, could_be_secret};
use crate::base::stream::OutputStream;

const MARKERS: [&[u8]; 2] = [b"::add-mask::", b"##[add-mask]"];
const LONGEST_VALUE: usize = 64 << 10;
const MOST_VALUES: usize = 1000;
const MOST_BYTES: usize = 256 << 10;

/// Gets each line of a declared value that could be a secret, from the thread that copies its stream.
type Relay = Box<dyn Fn(OutputStream, &[u8]) + Send + Sync>;

/// What the commands of one job have declared.
pub(crate) struct Declarations {
    declared: Mutex<Declared>,
    relay: Relay,
}

#[derive(Default, Clone)]
pub(crate) struct Declared {
    /// To mask in the commands' own output.
    pub all: Secrets,
    /// To mask in Palisade's words and records too.
    pub likely: Secrets,
    /// How many were too short to mask.
    pub too_short: usize,
    count: usize,
    bytes: usize,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Declarations {
    pub(crate) fn new(relay: Relay) -> Self {
        Self { declared: Mutex::default(), relay }
    }

    pub(crate) fn declared(&self) -> Declared {
        locked(&self.declared).clone()
    }

    /// All the values, if there are more than `known` says.
    pub(crate) fn news(&self, known: &mut usize) -> Option<Secrets> {
        let declared = locked(&self.declared);
        (std::mem::replace(known, declared.count) != declared.count).then(|| declared.all.clone())
    }

    fn learn(&self, value: &[u8]) -> io::Result<()> {
        let mut declared = locked(&self.declared);
        if value.is_empty() || declared.all.has_value(value) {
            return Ok(());
        }
        if declared.count == MOST_VALUES || declared.bytes + value.len() > MOST_BYTES {
            return Err(io::Error::other("add-mask was given over 1,000 values or 256 KiB; declare fewer"));
        }
        if !declared.all.add_value(value) {
            declared.too_short += 1;
            return Ok(());
        }
        declared.count += 1;
        declared.bytes += value.len();
        for line in likely_lines(value) {
            declared.all.add_value(line);
            declared.likely.add_value(line);
        }
        Ok(())
    }
}

/// The runner masks each line of a value by itself.
fn likely_lines(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii).filter(|line| could_be_secret(line))
}

/// The two streams of one command. Each has its own thread, so a value that is declared on one could be met on the
/// other first. Whichever reads therefore also looks at what waits in the other's pipe, and leaves it there.
pub(crate) struct Readers {
    pub declarations: Arc<Declarations>,
    streams: Mutex<[Reader; 2]>,
    scratch: (PipeReader, PipeWriter),
}

#[derive(Default)]
struct Reader {
    source: Option<OwnedFd>,
    lines: Lines,
}

/// What one read gave.
#[derive(Default)]
pub(crate) struct Piece {
    pub kept: Vec<u8>,
    values: Vec<Vec<u8>>,
    failure: Option<io::Error>,
}

impl Readers {
    pub(crate) fn new(declarations: Arc<Declarations>) -> io::Result<Self> {
        Ok(Self { declarations, streams: Mutex::default(), scratch: io::pipe()? })
    }

    pub(crate) fn open(&self, stream: OutputStream, source: &OwnedFd) -> io::Result<()> {
        locked(&self.streams)[stream as usize].source = Some(source.try_clone()?);
        Ok(())
    }

    /// Lets go of the pipe, so that a command which still writes gets SIGPIPE.
    pub(crate) fn close(&self, stream: OutputStream) {
        locked(&self.streams)[stream as usize].source = None;
    }

    /// Reads without waiting, into `piece`.
    pub(crate) fn read(
        &self,
        stream: OutputStream,
        source: &OwnedFd,
        buffer: &mut [u8],
        piece: &mut Piece,
    ) -> nix::Result<usize> {
        let mut streams = locked(&self.streams);
        let count = nix::unistd::read(source, buffer)?;
        streams[stream as usize].lines.push(&buffer[..count], piece);
        self.learn(piece);

        let other = &streams[1 - stream as usize];
        if let Some(waiting) = &other.source
            && let Ok(length) = tee(waiting, &self.scratch.1, buffer.len(), SpliceFFlags::SPLICE_F_NONBLOCK)
            && (&self.scratch.0).read_exact(&mut buffer[..length]).is_ok()
        {
            // A fault in it is for its own reader to report.
            let mut ahead = Piece::default();
            other.lines.clone().push(&buffer[..length], &mut ahead);
            self.learn(&mut ahead);
        }
        Ok(count)
    }

    /// What was held back when the stream ended.
    pub(crate) fn finish(&self, stream: OutputStream, piece: &mut Piece) {
        std::mem::take(&mut locked(&self.streams)[stream as usize].lines).finish(piece);
        self.learn(piece);
    }

    fn learn(&self, piece: &mut Piece) {
        for value in &piece.values {
            if let Err(cause) = self.declarations.learn(value) {
                piece.failure = Some(cause);
            }
        }
    }

    /// Fails if the piece may hold a value that could not be learnt.
    pub(crate) fn relay(&self, stream: OutputStream, piece: &mut Piece) -> io::Result<()> {
        if let Some(cause) = piece.failure.take() {
            return Err(cause);
        }
        for value in &piece.values {
            for line in likely_lines(value) {
                (self.declarations.relay)(stream, line);
            }
        }
        Ok(())
    }
}

/// Finds the declarations in one stream, however it is cut into pieces.
#[derive(Default, Clone)]
struct Lines {
    within: Within,
    held: Vec<u8>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Within {
    #[default]
    Start,
    Value,
    Text,
}

impl Lines {
    fn push(&mut self, mut input: &[u8], piece: &mut Piece) {
        while let Some((&byte, rest)) = input.split_first() {
            if self.within == Within::Start {
                if self.start(byte, piece) {
                    input = rest;
                }
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', input);
            let line;
            (line, input) = input.split_at(end.map_or(input.len(), |end| end + 1));
            if self.within == Within::Text {
                piece.kept.extend_from_slice(line);
            } else if self.held.len() + line.len() > LONGEST_VALUE {
                piece.failure = Some(io::Error::other("add-mask was given a value of over 64 KiB; declare its parts"));
                return;
            } else {
                self.held.extend_from_slice(line);
            }
            if end.is_some() {
                std::mem::take(self).finish(piece);
            }
        }
    }

    /// False if the byte shows the line to be ordinary text, and is left for that.
    fn start(&mut self, byte: u8, piece: &mut Piece) -> bool {
        if self.held.is_empty() && byte.is_ascii_whitespace() {
            piece.kept.push(byte);
            return true;
        }
        self.held.push(byte);
        let length = self.held.len();
        match MARKERS.iter().find(|marker| marker.get(..length).is_some_and(|it| it.eq_ignore_ascii_case(&self.held))) {
            Some(marker) if marker.len() == length => *self = Self { within: Within::Value, held: Vec::new() },
            Some(_) => {}
            None => {
                self.held.pop();
                piece.kept.append(&mut self.held);
                self.within = Within::Text;
                return false;
            }
        }
        true
    }

    fn finish(self, piece: &mut Piece) {
        if self.within == Within::Value {
            piece.values.push(unescaped(self.held.trim_ascii()));
        } else {
            piece.kept.extend(self.held);
        }
    }
}

fn unescaped(mut text: &[u8]) -> Vec<u8> {
    let mut value = Vec::new();
    loop {
        let byte;
        (byte, text) = match text {
            [b'%', b'0', b'D', rest @ ..] => (b'\r', rest),
            [b'%', b'0', b'A', rest @ ..] => (b'\n', rest),
            [b'%', b'2', b'5', rest @ ..] => (b'%', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return value.trim_ascii().to_vec(),
        };
        value.push(byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_found_however_the_stream_is_cut() {
        let text = b"a ::add-mask::no\n::add-mask::one\n::add\n\t::ADD-MASK::t%250A%0Awo\r##[add-mask] three";
        for size in 1..text.len() {
            let (mut lines, mut piece) = (Lines::default(), Piece::default());
            for chunk in text.chunks(size) {
                lines.push(chunk, &mut piece);
            }
            lines.finish(&mut piece);
            assert_eq!(piece.kept, b"a ::add-mask::no\n::add\n\t");
            assert_eq!(piece.values, [&b"one"[..], b"t%0A\nwo", b"three"]);
        }
    }
}
