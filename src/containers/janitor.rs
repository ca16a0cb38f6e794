//! A process that removes all that the run has made in the engine, even after Palisade was killed.
//!
//! It is a fork, so it must not allocate. Palisade writes each request for it beforehand.

use std::{
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::Path,
    time::Duration,
};

use nix::{
    sched::CloneFlags,
    sys::{
        memfd::{MFdFlags, memfd_create},
        prctl,
        socket::{MsgFlags, UnixAddr, connect, send, setsockopt, sockopt},
        time::TimeVal,
    },
    unistd::{Pid, read, setsid},
};
use tokio::sync::oneshot;

use super::endpoints::Kind;
use crate::sys::{
    self,
    fork::{Forked, fork},
    process::Pages,
};

/// Containers go first, since they use the rest.
const ORDER: [&[u8]; 3] = [b"DELETE /containers/", b"DELETE /networks/", b"DELETE /volumes/"];
const AT_ONCE: usize = 16;
/// The engine may still be making something that it was asked for just before the end.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(3)];
const LONGEST_ANSWER: TimeVal = TimeVal::new(60, 0);

pub(super) struct Janitor {
    pid: Pid,
    /// The requests, each ended by a NUL.
    orders: File,
    /// It starts when this closes. A byte before that says that nothing was still being made.
    line: UnixStream,
}

impl Janitor {
    pub(super) fn hire(engine: &Path) -> io::Result<Self> {
        let (address, orders) = (UnixAddr::new(engine)?, File::from(memfd_create("orders", MFdFlags::MFD_CLOEXEC)?));
        let (line, theirs) = UnixStream::pair()?;
        let mut kept = [orders.as_raw_fd(), theirs.as_raw_fd()];
        kept.sort_unstable();
        let life = |forked: &Forked| -> std::convert::Infallible {
            // No signal for Palisade's group reaches it, and nobody waits for its streams or reads its memory.
            let _ = (setsid(), prctl::set_dumpable(false), forked.close_all_except(&kept));
            for stream in (0..3).filter(|fd| !kept.contains(fd)) {
                forked.close(stream);
            }
            let is_settled = read(&theirs, &mut [0]) == Ok(1);
            let Ok(orders) = Pages::read(orders.as_fd()) else { sys::process::exit(1) };
            let mut is_done = false;
            for pause in PAUSES {
                std::thread::sleep(pause);
                is_done = remove_all(orders.bytes(), &address);
                if is_done && is_settled {
                    break;
                }
            }
            sys::process::exit(i32::from(!is_done))
        };
        Ok(Self { pid: fork(CloneFlags::empty(), None, &life)?, orders, line })
    }

    /// To be called before the engine is asked to make the thing.
    pub(super) fn note(&mut self, kind: Kind, name: &str) -> io::Result<()> {
        let target = match kind {
            Kind::Container => format!("/containers/{name}?force=1&v=1&t=0"),
            Kind::Network => format!("/networks/{name}"),
            _ => format!("/volumes/{name}"),
        };
        self.orders
            .write_all(format!("DELETE {target} HTTP/1.1\r\nHost: docker\r\nConnection: close\r\n\r\n\0").as_bytes())
    }

    /// Starts the work. The result tells whether all has gone.
    pub(super) fn dismiss(self, is_settled: bool) -> oneshot::Receiver<bool> {
        let Self { pid, line, .. } = self;
        if is_settled {
            let _ = send(line.as_raw_fd(), &[1], MsgFlags::MSG_NOSIGNAL);
        }
        let _ = line.shutdown(std::net::Shutdown::Both);
        let (tell, told) = oneshot::channel();
        let _ = sys::process::spawn_thread(move || {
            let _ = tell.send(matches!(sys::process::wait(pid.as_raw(), libc::__WALL), Ok(Some((_, 0)))));
        });
        told
    }
}

fn remove_all(orders: &[u8], engine: &UnixAddr) -> bool {
    let mut is_done = true;
    for kind in ORDER {
        let mut requests = orders.split(|byte| *byte == 0).filter(|request| request.starts_with(kind)).peekable();
        while requests.peek().is_some() {
            let sent: [_; AT_ONCE] = std::array::from_fn(|_| requests.next().map(|request| ask(request, engine)));
            for socket in sent.into_iter().flatten() {
                let mut reply = [0; 12];
                let has_gone = socket.and_then(|it| read(&it, &mut reply)).is_ok()
                    && matches!(&reply[9..], b"204" | b"200" | b"404");
                is_done &= has_gone;
            }
        }
    }
    is_done
}

fn ask(request: &[u8], engine: &UnixAddr) -> nix::Result<OwnedFd> {
    let socket = sys::net::socket(libc::AF_UNIX, libc::SOCK_STREAM, 0)?;
    setsockopt(&socket, sockopt::ReceiveTimeout, &LONGEST_ANSWER)?;
    setsockopt(&socket, sockopt::SendTimeout, &LONGEST_ANSWER)?;
    connect(socket.as_raw_fd(), engine)?;
    send(socket.as_raw_fd(), request, MsgFlags::MSG_NOSIGNAL)?;
    Ok(socket)
}
