//! Executing, signals and waiting.

use std::{
    ffi::{CStr, c_char, c_int},
    mem,
    os::fd::{AsRawFd, BorrowedFd, OwnedFd},
    ptr, slice,
};

use nix::{
    Result,
    errno::Errno,
    sys::signal::{SigSet, SigmaskHow, Signal},
    unistd::Pid,
};

use super::raw::syscall;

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

pub(crate) fn open_process(id: i32) -> Result<OwnedFd> {
    // SAFETY: the call takes no pointer, and returns a new descriptor.
    unsafe { super::raw::own(syscall!(libc::SYS_pidfd_open, id, 0)?) }
}

/// From Linux 6.9.
pub(crate) fn open_thread(id: i32) -> Result<OwnedFd> {
    // SAFETY: as in `open_process`.
    unsafe { super::raw::own(syscall!(libc::SYS_pidfd_open, id, libc::PIDFD_THREAD)?) }
}

pub(crate) fn duplicate_from(task: &OwnedFd, fd: i32) -> Result<OwnedFd> {
    // SAFETY: as in `open_process`.
    unsafe { super::raw::own(syscall!(libc::SYS_pidfd_getfd, task.as_raw_fd(), fd, 0)?) }
}

pub(super) fn handler_of(signal: c_int) -> libc::sighandler_t {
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

/// Memory that a forked child can get without the allocator.
pub(crate) struct Pages {
    pub(super) start: *mut u8,
    length: usize,
}

impl Pages {
    pub(super) fn zeroed(length: usize) -> Result<Self> {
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

/// Replaces this process. Returns only if that failed. `ticket` is for the broker; the kernel ignores it.
pub(crate) fn execute<'a>(
    program: &CStr,
    ticket: u64,
    arguments: impl Iterator<Item = &'a CStr> + Clone,
    environment: impl Iterator<Item = &'a CStr> + Clone,
) -> Errno {
    match (Pages::pointers(arguments), Pages::pointers(environment)) {
        (Ok(arguments), Ok(environment)) => {
            // SAFETY: both arrays are null-terminated and point to strings that outlive the call.
            let _ = unsafe {
                syscall!(libc::SYS_execve, program.as_ptr(), arguments.start, environment.start, 0, 0, ticket)
            };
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
