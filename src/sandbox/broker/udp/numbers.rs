//! Gives UDP sockets the descriptor numbers on which the filter traps every kind of send.
//!
//! A filter cannot tell a UDP socket from any other descriptor, but it can see a number. So `write`, `send` and
//! `sendmsg` on files, pipes and TCP sockets stay clear of the broker.

use std::{io::ErrorKind, os::fd::AsFd};

use nix::{Result, errno::Errno};

use crate::sandbox::{
    broker::caller::Caller,
    plan::syscalls::{FIRST_UDP_NUMBER, UDP_NUMBERS},
};

/// Placing a descriptor replaces whatever another thread has just opened under that number. The kernel hands out
/// the lowest free one, so that is no danger while a number this far below is free.
const MARGIN: i32 = 64;
/// How many numbers are tried for a thread that had none left the last time.
const SHORT_SEARCH: i32 = 4;

#[derive(Default)]
pub(super) struct Numbers {
    next: i32,
    crowded_thread: Option<i32>,
}

impl Numbers {
    /// With none of those numbers to be had, the socket gets the usual one, and only `sendto` works on it.
    pub(super) fn give(&mut self, socket: impl AsFd, caller: &Caller) -> Result<i64> {
        let close_on_exec = caller.int(1) & libc::SOCK_CLOEXEC != 0;
        if let Some(number) = self.find_free(caller) {
            match caller.listener.inject_as(caller.id, &socket, Some(number), close_on_exec) {
                // It is beyond the caller's limit.
                Err(Errno::EBADF | Errno::EMFILE) => {}
                given => return given,
            }
        }
        caller.listener.inject(caller.id, socket, close_on_exec)
    }

    fn find_free(&mut self, caller: &Caller) -> Option<i32> {
        if !is_free(FIRST_UDP_NUMBER - MARGIN, caller) {
            return None;
        }
        let attempts = if self.crowded_thread == Some(caller.thread) { SHORT_SEARCH } else { UDP_NUMBERS };
        for _ in 0..attempts {
            let number = FIRST_UDP_NUMBER + self.next;
            self.next = (self.next + 1) % UDP_NUMBERS;
            if is_free(number, caller) {
                self.crowded_thread = None;
                return Some(number);
            }
        }
        self.crowded_thread = Some(caller.thread);
        None
    }
}

fn is_free(number: i32, caller: &Caller) -> bool {
    caller.descriptor(number).symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}
