//! Moves a stream from a reader to a consumer, and a busy one on two CPUs.

use std::{io, os::fd::AsFd, sync::mpsc, thread};

use nix::fcntl::{FcntlArg, fcntl};

const READ_SIZE: usize = 256 * 1024;
const BUFFERS_AHEAD: usize = 3;
/// The most that a pipe can hold.
pub(super) const LARGEST_PIPE: usize = 1024 * 1024;

/// Fewer, larger transfers are faster. What is no pipe stays as it is.
pub(crate) fn enlarge_pipe(pipe: impl AsFd) {
    let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(LARGEST_PIPE as i32));
}

/// Gives `consume` whatever `read` returns, in order, until `read` returns 0 or `consume` fails.
pub(crate) fn flow(
    mut read: impl FnMut(&mut [u8]) -> usize + Send,
    mut consume: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; READ_SIZE];
    while let count @ 1.. = read(&mut buffer) {
        consume(&buffer[..count])?;
        if count == READ_SIZE
            && let Some(ending) = read_ahead(&mut read, &mut consume)
        {
            return ending;
        }
    }
    Ok(())
}

/// The rest of the stream, read on another thread. `None` if there is none to be had.
fn read_ahead(
    read: &mut (impl FnMut(&mut [u8]) -> usize + Send),
    consume: &mut impl FnMut(&[u8]) -> io::Result<()>,
) -> Option<io::Result<()>> {
    thread::scope(|scope| {
        let ((recycle, emptied), (hand_over, filled)) = (mpsc::channel(), mpsc::channel());
        let reader = move || {
            for mut buffer in (0..BUFFERS_AHEAD).map(|_| vec![0; READ_SIZE]).chain(emptied) {
                let count = read(&mut buffer);
                if count == 0 || hand_over.send((buffer, count)).is_err() {
                    break;
                }
            }
        };
        thread::Builder::new().spawn_scoped(scope, reader).ok()?;
        Some(filled.into_iter().try_for_each(|(buffer, count)| {
            consume(&buffer[..count])?;
            // The reader has gone if the stream has ended.
            let _ = recycle.send(buffer);
            Ok(())
        }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_arrive_whole_and_in_order_before_and_after_the_stream_gets_busy() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut input = vec![0; 20 * READ_SIZE];
        random.fill(&mut input);
        let mut sizes = [1, 100, READ_SIZE].into_iter().chain(std::iter::repeat_with(|| random.usize(1..=READ_SIZE)));
        let (mut rest, mut output, mut readers) = (&input[..], Vec::new(), std::collections::HashSet::new());
        let read = |buffer: &mut [u8]| {
            readers.insert(thread::current().id());
            io::Read::read(&mut rest, &mut buffer[..sizes.next().unwrap()]).unwrap()
        };
        flow(read, |piece| io::Write::write_all(&mut output, piece)).unwrap();
        assert!(output == input);
        assert_eq!(readers.len(), 2);
    }

    #[test]
    fn a_failure_ends_an_endless_stream() {
        let mut room = &mut vec![0; 10 * READ_SIZE][..];
        let ending = flow(|buffer| buffer.len(), |piece| io::Write::write_all(&mut room, piece));
        assert_eq!(ending.unwrap_err().kind(), io::ErrorKind::WriteZero);
    }
}
