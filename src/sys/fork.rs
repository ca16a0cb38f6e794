//! Forking, and what only a forked process may do.

use std::{
    convert::Infallible,
    ffi::{c_int, c_void},
    marker::PhantomData,
    os::fd::{AsRawFd, RawFd},
};

use nix::{
    Result,
    errno::Errno,
    fcntl::AT_FDCWD,
    sched::CloneFlags,
    sys::signal::{SigSet, SigmaskHow, Signal},
    unistd::Pid,
};

use super::{
    fs::{find_entry, open_directory},
    process::{Pages, exit, handler_of},
    raw::syscall,
};

/// The exit code of a forked process that panicked. It is the one that Palisade's own failures have.
const PANICKED: i32 = 125;

/// The child of `clone3` starts with no signal handler.
const CLONE_CLEAR_SIGHAND: u64 = 1 << 32;

/// Proof that this process is a fork, which never returns to the code that forked it. So the values that it
/// inherited are never dropped, and it may close their descriptors.
///
/// The parent may be one thread of many, and their locks are copied as they stood: whoever is given this must
/// neither allocate nor lock.
pub(crate) struct Forked {
    handlers: Handlers,
    one_thread: PhantomData<*const ()>,
}

/// What became of the parent's signal handlers.
#[derive(Clone, Copy, PartialEq)]
enum Handlers {
    Inherited,
    Cleared,
}

/// The whole life of a forked process. It ends in an exec or an exit.
pub(crate) type Life<'a> = &'a dyn Fn(&Forked) -> Infallible;

/// What a process that is started from a fork runs on.
#[derive(Clone, Copy)]
pub(crate) enum Memory {
    Copied,
    /// Cheaper, but the parent stands still until the child execs or exits.
    Borrowed,
}

fn live(life: Life<'_>, handlers: Handlers) -> ! {
    /// Without it, a panic would unwind into a second copy of the caller's program.
    struct ExitOnPanic;
    impl Drop for ExitOnPanic {
        fn drop(&mut self) {
            exit(PANICKED)
        }
    }
    #[cfg(test)]
    super::fork_guard::IS_FORKED.store(true, std::sync::atomic::Ordering::Relaxed);
    let _guard = ExitOnPanic;
    match life(&Forked { handlers, one_thread: PhantomData }) {}
}

/// Forks, running no `atfork` handler. The child starts with every signal blocked.
///
/// Without an `exit_signal`, the rest of this process neither gets a signal for the child nor reaps it by accident.
pub(crate) fn fork(namespaces: CloneFlags, exit_signal: Option<Signal>, life: Life<'_>) -> Result<Pid> {
    const NAMESPACES: c_int =
        libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC | libc::CLONE_NEWNET;
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let (flags, signal) = (namespaces.bits() & NAMESPACES, exit_signal.map_or(0, |signal| signal as c_int));
    // The fields of `struct clone_args`, of which the first are the flags and the fifth is the exit signal.
    let arguments: [u64; 8] = [flags as u64 | CLONE_CLEAR_SIGHAND, 0, 0, 0, signal as u64, 0, 0, 0];
    // SAFETY: no flag that shares anything is passed, so the child has its own copy of this stack and of the
    // descriptors. It never returns from `live`.
    let mut pid = unsafe { syscall!(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments)) };
    let mut handlers = Handlers::Cleared;
    // Containers' filters refuse that call, and so does our own.
    if pid.is_err() {
        // SAFETY: as above.
        pid = unsafe { syscall!(libc::SYS_clone, flags | signal, 0, 0, 0, 0) };
        handlers = Handlers::Inherited;
    }
    if pid == Ok(0) {
        live(life, handlers);
    }
    mask.thread_set_mask()?;
    Ok(Pid::from_raw(pid? as i32))
}

impl Forked {
    /// Starts a child of this process, whose end raises SIGCHLD.
    pub(crate) fn spawn(&self, memory: Memory, life: Life<'_>) -> Result<Pid> {
        const STACK_BYTES: usize = 256 << 10;
        extern "C" fn enter(life: *mut c_void) -> c_int {
            // SAFETY: this points to `life` below, in a frame that stands still while this process uses it.
            live(unsafe { *life.cast::<Life<'_>>() }, Handlers::Inherited)
        }
        if let Memory::Copied = memory {
            return fork(CloneFlags::empty(), Some(Signal::SIGCHLD), life);
        }
        let stack = Pages::zeroed(STACK_BYTES)?;
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the child has the new stack to itself. A fork has one thread, and `CLONE_VFORK` stops that one
        // until the child has left this memory.
        let pid = unsafe {
            libc::clone(enter, stack.start.add(STACK_BYTES).cast(), flags, (&raw const life).cast_mut().cast())
        };
        Errno::result(pid).map(Pid::from_raw)
    }

    /// Forgets the parent's handlers. What it ignores stays ignored, as under `nohup`, apart from
    /// SIGPIPE, which every Rust program ignores, and SIGCHLD, without which nothing can be reaped.
    pub(crate) fn reset_signal_handlers(&self) {
        for signal in 1..=libc::SIGRTMAX() {
            let keep = match signal {
                libc::SIGCHLD | libc::SIGPIPE => false,
                _ => self.handlers == Handlers::Cleared || [libc::SIG_IGN, libc::SIG_DFL].contains(&handler_of(signal)),
            };
            if !keep {
                // SAFETY: the default action runs none of our code.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
        }
    }

    /// Closes every descriptor above standard error but those in `keep`, which is sorted.
    pub(crate) fn close_all_except(&self, keep: &[RawFd]) -> Result<()> {
        let mut first = 3;
        for &end in keep.iter().chain(&[RawFd::MAX]) {
            // SAFETY: as in `close`.
            if first < end && unsafe { syscall!(libc::SYS_close_range, first, end - 1, 0) }.is_err() {
                return self.close_listed_except(keep);
            }
            first = first.max(end.saturating_add(1));
        }
        Ok(())
    }

    /// For kernels and container filters without `close_range`.
    fn close_listed_except(&self, keep: &[RawFd]) -> Result<()> {
        let listing = open_directory(AT_FDCWD, c"/proc/self/fd")?;
        find_entry(&listing, |name| {
            let fd = name.to_str().ok()?.parse().ok()?;
            if fd > 2 && fd != listing.as_raw_fd() && !keep.contains(&fd) {
                self.close(fd);
            }
            None::<()>
        })?;
        Ok(())
    }

    /// Closes a descriptor that this process inherited.
    pub(crate) fn close(&self, fd: RawFd) {
        // SAFETY: its owner is in a frame that this process never returns to, so it is not closed twice.
        unsafe { libc::close(fd) };
    }

    /// Makes `to`, a standard stream, a copy of `from`.
    pub(crate) fn redirect(&self, from: RawFd, to: RawFd) -> Result<()> {
        // SAFETY: no Rust value owns the standard streams.
        Errno::result(unsafe { libc::dup2(from, to) }).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::{
        panic::{catch_unwind, resume_unwind},
        sync::atomic::Ordering,
    };

    use super::*;
    use crate::sys::{fork_guard::IS_FORKED, process::wait};

    fn exit_code(child: Pid) -> i32 {
        let (_, status) = wait(child.as_raw(), 0).unwrap().unwrap();
        if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 128 + libc::WTERMSIG(status) }
    }

    fn exit_code_of_fork(life: Life<'_>) -> i32 {
        exit_code(fork(CloneFlags::empty(), None, life).unwrap())
    }

    /// Unwinding allocates, which the tests' allocator would otherwise answer first.
    fn unwind(_: &Forked) -> Infallible {
        IS_FORKED.store(false, Ordering::Relaxed);
        resume_unwind(Box::new(()))
    }

    #[test]
    fn a_fork_that_allocates_dies_in_tests() {
        assert_eq!(exit_code_of_fork(&|_| exit(*std::hint::black_box(Box::new(0)))), 99);
    }

    #[test]
    fn a_panic_ends_the_fork_and_never_reaches_its_caller() {
        // This leaves the block that unwinding needs in the thread's own cache, where the fork takes no lock for it.
        assert!(catch_unwind(|| resume_unwind(Box::new(()))).is_err());
        assert_eq!(exit_code_of_fork(&unwind), PANICKED);
        for memory in [Memory::Copied, Memory::Borrowed] {
            let report_on_child = |forked: &Forked| exit(exit_code(forked.spawn(memory, &unwind).unwrap()) + 1);
            assert_eq!(exit_code_of_fork(&report_on_child), PANICKED + 1);
        }
    }
}
