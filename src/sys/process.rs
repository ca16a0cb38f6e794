//! Forking, executing and waiting.

use std::ffi::{CStr, c_char, c_int};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::{mem, ptr, slice};

use nix::Result;
use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::unistd::{ForkResult, Pid};

use super::syscall;

/// Forks, running no `atfork` handler. The child starts with every signal blocked.
///
/// The caller may be one thread of many, so the child must not allocate, lock or unwind: it leaves
/// through [`execute`] or [`exit`]. Without an `exit_signal`, the rest of this process neither gets a
/// signal for the child nor reaps it by accident.
pub(crate) fn fork(namespaces: CloneFlags, exit_signal: Option<Signal>) -> Result<ForkResult> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let flags = namespaces.bits() | exit_signal.map_or(0, |signal| signal as c_int);
    // SAFETY: no flag that shares memory is passed, so the child runs on its own copy of this stack.
    let pid = unsafe { syscall!(libc::SYS_clone, flags & !libc::CLONE_VM, 0, 0, 0, 0) };
    if pid == Ok(0) {
        #[cfg(test)]
        super::fork_guard::IS_FORKED.store(true, std::sync::atomic::Ordering::Relaxed);
        return Ok(ForkResult::Child);
    }
    mask.thread_set_mask()?;
    Ok(ForkResult::Parent { child: Pid::from_raw(pid? as i32) })
}

/// Starts `child` as a process that borrows this one's memory, which is cheaper than a copy, and runs `meanwhile`.
/// For a forked process only: the two also share `errno`.
///
/// # Safety
/// `flags` holds `CLONE_VFORK`, or else `meanwhile` waits for the child's exit and uses nothing that it changes.
pub(super) unsafe fn lend_memory<T>(
    flags: c_int,
    mut child: &mut dyn FnMut(),
    meanwhile: impl FnOnce(Result<Pid>) -> T,
) -> T {
    const STACK_BYTES: usize = 256 << 10;
    extern "C" fn enter(child: *mut libc::c_void) -> c_int {
        // SAFETY: this points to `child` below, which stays borrowed for as long as the process uses it.
        (unsafe { &mut *child.cast::<&mut dyn FnMut()>() })();
        0
    }
    let stack = Pages::zeroed(STACK_BYTES);
    // SAFETY: the child has the stack to itself, and it is unmapped only after `meanwhile`.
    let started = stack.as_ref().map_err(|errno| *errno).and_then(|stack| unsafe {
        Errno::result(libc::clone(
            enter,
            stack.start.add(STACK_BYTES).cast(),
            flags | libc::CLONE_VM,
            (&raw mut child).cast(),
        ))
    });
    meanwhile(started.map(Pid::from_raw))
}

/// Starts `child` as a process, from a forked process. With `at_once` it must exec soon: its parent
/// stands still until then, and is spared the copying.
pub(crate) fn spawn(at_once: bool, child: &mut dyn FnMut()) -> Result<Pid> {
    if at_once {
        // SAFETY: `CLONE_VFORK` is passed.
        return unsafe { lend_memory(libc::CLONE_VFORK | libc::SIGCHLD, child, |started| started) };
    }
    match fork(CloneFlags::empty(), Some(Signal::SIGCHLD))? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            child();
            exit(0)
        }
    }
}

pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: `_exit` touches no memory.
    unsafe { libc::_exit(code) }
}

/// Reaps the child `pid` (-1: any) and returns its raw status. `None`: `WNOHANG`, and nothing changed.
/// Unlike nix's, it understands real-time signals.
pub(crate) fn wait(pid: i32, options: c_int) -> Result<Option<(Pid, i32)>> {
    let mut status = 0;
    loop {
        // SAFETY: `status` outlives the call.
        match Errno::result(unsafe { libc::waitpid(pid, &mut status, options | libc::__WALL) }) {
            Err(Errno::EINTR) => {}
            other => return other.map(|pid| (pid != 0).then_some((Pid::from_raw(pid), status))),
        }
    }
}

fn handler_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and a null new action only reads the current one.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut current);
        current.sa_sigaction
    }
}

pub(crate) fn is_ignored(signal: Signal) -> bool {
    handler_of(signal as c_int) == libc::SIG_IGN
}

/// Forgets the parent's handlers. What it ignores stays ignored, as under `nohup`, apart from
/// SIGPIPE, which every Rust program ignores, and SIGCHLD, without which nothing can be reaped.
pub(crate) fn reset_signal_handlers() {
    for signal in 1..=libc::SIGRTMAX() {
        let keep = match handler_of(signal) {
            _ if signal == libc::SIGCHLD || signal == libc::SIGPIPE => false,
            handler => handler == libc::SIG_IGN || handler == libc::SIG_DFL,
        };
        if !keep {
            // SAFETY: the default action runs none of our code.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
    }
}

/// Closes every descriptor above standard error but those in `keep`, which is sorted.
/// For a forked child only: it never runs the destructors of the values that own them.
pub(crate) fn close_all_except(keep: &[RawFd]) -> Result<()> {
    let mut first = 3;
    for &end in keep.iter().chain(&[RawFd::MAX]) {
        // SAFETY: the child never uses or drops the closed descriptors' owners.
        if first < end && unsafe { syscall!(libc::SYS_close_range, first, end - 1, 0) }.is_err() {
            return close_listed_except(keep);
        }
        first = first.max(end.saturating_add(1));
    }
    Ok(())
}

/// For kernels and container filters without `close_range`.
fn close_listed_except(keep: &[RawFd]) -> Result<()> {
    let listing = super::fs::open_directory(nix::fcntl::AT_FDCWD, c"/proc/self/fd")?;
    super::fs::find_entry(&listing, |name| {
        let fd = name.to_str().ok()?.parse().ok()?;
        if fd > 2 && fd != listing.as_raw_fd() && !keep.contains(&fd) {
            close(fd);
        }
        None::<()>
    })
    .map(drop)
}

/// For a forked child only, like [`close_all_except`].
pub(crate) fn close(fd: RawFd) {
    // SAFETY: the child never uses or drops the descriptor's owner.
    unsafe { libc::close(fd) };
}

/// Makes `to`, a standard stream of a forked child, a copy of `from`.
pub(crate) fn redirect(from: RawFd, to: RawFd) -> Result<()> {
    // SAFETY: no Rust value owns the standard streams.
    Errno::result(unsafe { libc::dup2(from, to) }).map(drop)
}

/// Memory that a forked child can get without the allocator.
pub(crate) struct Pages {
    start: *mut u8,
    length: usize,
}

impl Pages {
    fn zeroed(length: usize) -> Result<Self> {
        let (access, private) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { syscall!(libc::SYS_mmap, 0, length, access, private, -1, 0) }?;
        Ok(Self { start: start as *mut u8, length })
    }

    /// A copy of the whole file.
    pub(crate) fn read(file: BorrowedFd<'_>) -> Result<Self> {
        let pages = Self::zeroed(nix::sys::stat::fstat(file)?.st_size as usize)?;
        // SAFETY: the mapping is `length` writable bytes that nothing else refers to.
        let buffer = unsafe { slice::from_raw_parts_mut(pages.start, pages.length) };
        nix::sys::uio::pread(file, buffer, 0)?;
        Ok(pages)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping is `length` initialised bytes and lives as long as `self`.
        unsafe { slice::from_raw_parts(self.start, self.length) }
    }

    /// A null-terminated array of pointers to `strings`.
    fn pointers<'a>(strings: impl Iterator<Item = &'a CStr> + Clone) -> Result<Self> {
        let count = strings.clone().count();
        let pages = Self::zeroed((count + 1) * size_of::<*const c_char>())?;
        for (index, string) in strings.take(count).enumerate() {
            // SAFETY: the page-aligned mapping has room for `count` pointers and the null after them.
            unsafe { pages.start.cast::<*const c_char>().add(index).write(string.as_ptr()) };
        }
        Ok(pages)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `zeroed` made, and no borrow of it is left.
        unsafe { libc::munmap(self.start.cast(), self.length) };
    }
}

/// Replaces this process. Returns only if that failed.
pub(crate) fn execute<'a>(
    program: &CStr,
    arguments: impl Iterator<Item = &'a CStr> + Clone,
    environment: impl Iterator<Item = &'a CStr> + Clone,
) -> Errno {
    match (Pages::pointers(arguments), Pages::pointers(environment)) {
        (Ok(arguments), Ok(environment)) => {
            // SAFETY: both arrays are null-terminated and point to strings that outlive the call.
            unsafe { libc::execve(program.as_ptr(), arguments.start.cast(), environment.start.cast()) };
            Errno::last()
        }
        (Err(errno), _) | (_, Err(errno)) => errno,
    }
}

/// Starts a thread that takes no signal, so that the host program's handlers never run on it. Allocates.
pub(crate) fn spawn_thread(work: impl FnOnce() + Send + 'static) -> std::io::Result<std::thread::JoinHandle<()>> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = std::thread::Builder::new().name("palisade".into()).spawn(work);
    mask.thread_set_mask()?;
    thread
}

/// Asks for a namespace in a way that the kernel itself rejects, so only a container's filter can refuse it.
pub(crate) fn check_for_namespace_filter() -> Result<()> {
    const CONTRADICTORY: c_int = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_FS | libc::CLONE_THREAD;
    // SAFETY: these flags exclude each other three times over, so no process is ever created.
    match unsafe { syscall!(libc::SYS_clone, CONTRADICTORY, 0, 0, 0, 0) } {
        Err(Errno::EPERM) => Err(Errno::EPERM),
        _ => Ok(()),
    }
}
