//! Unix sockets whose names only the broker can make, on a kernel where the command makes its own sockets.
//!
//! The broker cannot reach such a socket, so it puts a new one of the same kind in its place. Landlock takes that
//! for the host's, so the broker connects to it in the same way.

use std::{
    collections::HashMap,
    fs,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    sync::Arc,
};

use nix::{Result, errno::Errno, sys::stat::fstat};

use super::locate::Opened;
use crate::{
    sandbox::{
        broker::{
            caller::{Answer, Caller, through_proc},
            identity::inspecting,
            threads::Threads,
        },
        plan::ancestors::{Inode, inode},
    },
    sys,
};

/// The socket files that the broker has made. Each is held, so that no other file gets its number.
#[derive(Default)]
pub(super) struct Bound {
    files: HashMap<Inode, OwnedFd>,
    after_pruning: usize,
}

/// A new socket for the descriptor that is a call's first argument.
pub(super) struct Twin {
    pub socket: OwnedFd,
    number: i32,
    close_on_exec: bool,
}

impl Twin {
    pub(super) fn of(caller: &Caller) -> Option<Self> {
        let number = caller.int(0);
        let kind = match &caller.protocol(number).ok()?[..] {
            b"UNIX-STREAM\0" => libc::SOCK_STREAM,
            b"UNIX\0" => listed_kind(caller.socket_inode(number)?)?,
            _ => return None,
        };
        let info = inspecting(|| fs::read_to_string(caller.in_proc(format_args!("fdinfo/{number}")))).ok()?;
        let flags = i32::from_str_radix(info.lines().find_map(|line| line.strip_prefix("flags:"))?.trim(), 8).ok()?;
        let socket = sys::net::socket(libc::AF_UNIX, kind | (flags & libc::O_NONBLOCK), 0).ok()?;
        Some(Self { socket, number, close_on_exec: flags & libc::O_CLOEXEC != 0 })
    }

    pub(super) fn swap_in(self, listener: &sys::notify::Listener, id: u64) -> Result<i64> {
        listener.inject_as(id, self.socket, Some(self.number), self.close_on_exec).map(|_| 0)
    }
}

fn listed_kind(inode: u64) -> Option<i32> {
    let table = fs::read("/proc/net/unix").ok()?;
    for line in String::from_utf8_lossy(&table).lines() {
        if let [_, _, _, _, kind, _, listed, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            && listed.parse() == Ok(inode)
        {
            return kind.parse().ok();
        }
    }
    None
}

impl Bound {
    pub(super) fn add(&mut self, file: Opened) {
        if self.files.len() > 2 * self.after_pruning + 16 {
            self.files.retain(|_, file| fstat(&*file).is_ok_and(|found| found.st_nlink > 0));
            self.after_pruning = self.files.len();
        }
        self.files.insert(inode(&file.found), file.fd);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// `None` unless `file` is one of these.
    pub(super) fn connect(&self, caller: &Caller, file: OwnedFd, waiting: &Threads) -> Option<Result<Answer>> {
        self.files.get(&inode(&fstat(&file).ok()?))?;
        let (twin, listener, id) = (Twin::of(caller)?, Arc::clone(&caller.listener), caller.id);
        // A server with a full backlog must not stall the broker.
        let started = waiting.run(move |acting| {
            let address = [&(libc::AF_UNIX as u16).to_ne_bytes(), through_proc(&file).as_os_str().as_bytes()].concat();
            listener.answer(
                id,
                acting
                    .and_then(|()| sys::net::connect(&twin.socket, &address))
                    .and_then(|()| twin.swap_in(&listener, id)),
            );
        });
        Some(started.map(|()| Answer::Later).map_err(|_| Errno::EAGAIN))
    }
}
