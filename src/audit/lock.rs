//! Locks on single bytes of the log. They belong to the open file, so they also part threads.
//!
//! Byte 0 is the turn to append. Each run also holds a byte of its own for as long as it lives,
//! which is how a reader tells a run in progress from one that died.

use std::{
    fs::File,
    io,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
};
use sha2::{Digest, Sha256};

/// How many times its patience a writer waits behind others that are making progress.
const BUSY_FACTOR: u32 = 10;

/// Waits for the turn, and gives up once the log has not grown for `patience`.
pub(super) fn take_turn(file: &File, deadline: Duration) -> io::Result<()> {
    let began = Instant::now();
    let (mut size, mut grew) = (0, began);
    let mut pause = Duration::from_micros(50);
    loop {
        match fcntl(file, FcntlArg::F_OFD_SETLK(&range(libc::F_WRLCK, 0, 1))) {
            Err(Errno::EAGAIN | Errno::EACCES | Errno::EINTR) => {}
            done => return Ok(done.map(drop)?),
        }
        let now = file.metadata()?.len();
        if now != size {
            (size, grew) = (now, Instant::now());
        }
        if grew.elapsed() > deadline || began.elapsed() > deadline * BUSY_FACTOR {
            return Err(io::Error::other("another process keeps it locked (is a run stopped?)"));
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(20));
    }
}

pub(super) fn end_turn(file: &File) {
    let _ = fcntl(file, FcntlArg::F_OFD_SETLK(&range(libc::F_UNLCK, 0, 1)));
}

/// Closing is not enough: a process that forked meanwhile shares the open file and its locks.
pub(super) fn release_all(file: &File) {
    let _ = fcntl(file, FcntlArg::F_OFD_SETLK(&range(libc::F_UNLCK, 0, 0)));
}

/// A failure only makes the run read as interrupted until it ends.
pub(super) fn mark_alive(file: &File, run_id: &str) {
    let _ = fcntl(file, FcntlArg::F_OFD_SETLK(&range(libc::F_WRLCK, byte_of(run_id), 1)));
}

pub(super) fn is_alive(file: &File, run_id: &str) -> bool {
    let mut probe = range(libc::F_RDLCK, byte_of(run_id), 1);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut probe)).is_ok() && i32::from(probe.l_type) != libc::F_UNLCK
}

fn byte_of(run_id: &str) -> i64 {
    Sha256::digest(run_id)[..7].iter().fold(1, |offset, byte| offset << 8 | i64::from(*byte))
}

/// A length of 0 reaches to the end of all offsets.
fn range(kind: i32, start: i64, len: i64) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: start as _, l_len: len as _, l_pid: 0 }
}
