//! A thread that waits in a system call: its arguments, its memory and its descriptors.

use std::{
    borrow::Cow,
    cell::OnceCell,
    ffi::OsStr,
    fs::{self, File},
    io::IoSliceMut,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::{
    Result,
    errno::Errno,
    fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, open, openat2},
    sys::{
        stat::{Mode, stat},
        uio::{RemoteIoVec, process_vm_readv},
    },
    unistd::Pid,
};

use super::identity::inspecting;
use crate::{
    sandbox::{
        boundary::enforcement::Tier,
        trace::{DenialEvent, Target, Trace},
    },
    sys,
    sys::notify::{Listener, Notification},
};

const PATH_MAX: usize = libc::PATH_MAX as usize;
/// Most paths are shorter, and a long read is slower.
pub(super) const SHORT_PATH: usize = 256;

/// How a call ends.
pub(super) enum Answer {
    Return(i64),
    /// Let the kernel run the call.
    Resume,
    /// Another thread will answer.
    Later,
}

pub(super) struct Caller {
    pub listener: Arc<Listener>,
    pub id: u64,
    pub thread: i32,
    pub call: i64,
    pub arguments: [u64; 6],
    memory: OnceCell<Option<File>>,
}

/// The path that reaches one of our own descriptors, whatever has happened to its name.
pub(super) fn through_proc(fd: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_raw_fd()).into()
}

pub(super) fn real_path(fd: &OwnedFd) -> Result<PathBuf> {
    nix::fcntl::readlink(&through_proc(fd)).map(PathBuf::from)
}

/// The only way to read one without changing it. If it cannot be read, the strictest is taken.
fn umask_in(status: &Path) -> u32 {
    let mut start = [0; 128];
    let _ = File::open(status).and_then(|file| file.read_at(&mut start, 0));
    let digits = memchr::memmem::find(&start, b"\nUmask:\t").and_then(|at| start.get(at + 8..at + 12));
    digits.and_then(|digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()).unwrap_or(0o077)
}

pub(super) fn own_umask() -> u32 {
    thread_local!(static OWN: u32 = umask_in(Path::new("/proc/thread-self/status")));
    OWN.with(|own| *own)
}

impl Caller {
    pub(super) fn new(listener: &Arc<Listener>, notification: Notification) -> Self {
        let Notification { id, thread, number, arguments } = notification;
        Self { listener: Arc::clone(listener), id, thread, call: number, arguments, memory: OnceCell::new() }
    }

    pub(super) fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    pub(super) fn in_proc(&self, name: impl std::fmt::Display) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    pub(super) fn program(&self) -> String {
        let name = fs::read_link(self.in_proc("exe")).ok().and_then(|path| path.file_name().map(OsStr::to_owned));
        name.unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Adds a denial of this caller's to the `trace`.
    pub(super) fn report(&self, trace: &Trace, operation: &'static str, target: Target) {
        trace.add(DenialEvent { target, operation, program: self.program() });
    }

    /// Up to `length` bytes: fewer where the caller's memory ends.
    pub(super) fn read(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let remote = [RemoteIoVec { base: address as usize, len: length }];
        let count = match process_vm_readv(Pid::from_raw(self.thread), &mut [IoSliceMut::new(&mut bytes)], &remote) {
            Ok(count) => self.listener.confirm(self.id).map(|()| count)?,
            // Some container filters refuse that call, and it reads nothing of a range that ends unmapped.
            Err(_) => {
                let open = || {
                    inspecting(|| File::open(self.in_proc("mem")))
                        .ok()
                        .filter(|_| self.listener.confirm(self.id).is_ok())
                };
                let memory = self.memory.get_or_init(open).as_ref().ok_or(Errno::EPERM)?;
                memory.read_at(&mut bytes, address).map_err(|_| Errno::EFAULT)?
            }
        };
        bytes.truncate(count);
        Ok(bytes)
    }

    /// The short path that this argument points to. Nothing confirms that it is the caller's, so it can only be a
    /// reason to leave a call to the kernel.
    pub(super) fn glimpse<'a>(&self, index: usize, buffer: &'a mut [u8; SHORT_PATH]) -> Option<&'a Path> {
        let remote = [RemoteIoVec { base: self.arguments[index] as usize, len: SHORT_PATH }];
        let count = process_vm_readv(Pid::from_raw(self.thread), &mut [IoSliceMut::new(buffer)], &remote).ok()?;
        Some(Path::new(OsStr::from_bytes(&buffer[..memchr::memchr(0, &buffer[..count])?])))
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let memory = inspecting(|| File::options().write(true).open(self.in_proc("mem"))).map_err(|_| Errno::EPERM)?;
        self.listener.confirm(self.id)?;
        memory.write_all_at(bytes, address).map_err(|_| Errno::EFAULT)
    }

    /// Returns a socket address as the kernel does: `length` points to the room at `place`, and gets the whole length.
    pub(super) fn write_address(&self, place: u64, length: u64, address: &[u8]) -> Result<()> {
        if place == 0 {
            return Ok(());
        }
        let room =
            self.read(length, size_of::<i32>())?.try_into().map(i32::from_ne_bytes).map_err(|_| Errno::EFAULT)?;
        let room = usize::try_from(room).map_err(|_| Errno::EINVAL)?;
        self.write(place, &address[..address.len().min(room)])?;
        self.write(length, &(address.len() as i32).to_ne_bytes())
    }

    /// The caller's open file itself. Containers refuse this.
    pub(super) fn duplicate(&self, fd: i32) -> Result<OwnedFd> {
        let task = sys::process::open_thread(self.thread).or_else(|_| sys::process::open_process(self.process()?))?;
        self.listener.confirm(self.id)?;
        inspecting(|| sys::process::duplicate_from(&task, fd))
    }

    fn process(&self) -> Result<i32> {
        let status = fs::read(self.in_proc("status")).map_err(|_| Errno::ESRCH)?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok()).ok_or(Errno::ESRCH)
    }

    /// Whether it has this very file open for writing. One look at `fdinfo` tells both, so no swap can come between.
    pub(super) fn writes_to(&self, file: &OwnedFd) -> bool {
        let field =
            |info: &str, name: &str| info.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()));
        let identity = |info: &str| field(info, "mnt_id:").zip(field(info, "ino:"));
        let own = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).unwrap_or_default();
        let is_it = |info: String| {
            let flags = field(&info, "flags:").and_then(|flags| i32::from_str_radix(&flags, 8).ok()).unwrap_or(0);
            flags & libc::O_ACCMODE != 0 && identity(&info).is_some() && identity(&info) == identity(&own)
        };
        let mut all = inspecting(|| fs::read_dir(self.in_proc("fdinfo"))).into_iter().flatten().flatten();
        all.any(|entry| inspecting(|| fs::read_to_string(entry.path())).is_ok_and(is_it))
    }

    pub(super) fn umask(&self) -> u32 {
        umask_in(&self.in_proc("status"))
    }

    /// The `length` bytes that this argument points to.
    pub(super) fn bytes(&self, index: usize, length: usize) -> Result<Vec<u8>> {
        Some(self.read(self.arguments[index], length)?).filter(|bytes| bytes.len() == length).ok_or(Errno::EFAULT)
    }

    /// The string that this argument points to.
    pub(super) fn path(&self, index: usize) -> Result<PathBuf> {
        let mut bytes = self.read(self.arguments[index], SHORT_PATH)?;
        if !bytes.contains(&0) {
            bytes = self.read(self.arguments[index], PATH_MAX)?;
        }
        let end = memchr::memchr(0, &bytes).ok_or(if bytes.len() == PATH_MAX {
            Errno::ENAMETOOLONG
        } else {
            Errno::EFAULT
        })?;
        Ok(OsStr::from_bytes(&bytes[..end]).into())
    }

    /// The socket address of a `bind` or a `connect`.
    pub(super) fn address(&self) -> Result<Vec<u8>> {
        let length = usize::try_from(self.int(2))
            .ok()
            .filter(|length| (2..=size_of::<libc::sockaddr_storage>()).contains(length));
        self.bytes(1, length.ok_or(Errno::EINVAL)?)
    }

    /// The name in `/proc` of a descriptor, or of the working directory for `AT_FDCWD`.
    pub(super) fn descriptor(&self, fd: i32) -> PathBuf {
        if fd == libc::AT_FDCWD { self.in_proc("cwd") } else { self.in_proc(format_args!("fd/{fd}")) }
    }

    /// `path` from the root, by the name that the caller's descriptor `directory` has now.
    pub(super) fn absolute<'a>(&self, directory: i32, path: &'a Path) -> Option<Cow<'a, Path>> {
        if path.is_absolute() {
            return Some(path.into());
        }
        let start = inspecting(|| fs::read_link(self.descriptor(directory))).ok()?;
        start.is_absolute().then(|| start.join(path).into())
    }

    /// The inode of a descriptor that is a socket.
    pub(super) fn socket_inode(&self, fd: i32) -> Option<u64> {
        inspecting(|| stat(&self.descriptor(fd)))
            .ok()
            .filter(|found| found.st_mode & libc::S_IFMT == libc::S_IFSOCK)
            .map(|found| found.st_ino)
    }

    /// The kernel's name for a socket's protocol, such as `TCPv6` or `UNIX-STREAM`.
    pub(super) fn protocol(&self, fd: i32) -> Result<Vec<u8>> {
        let (path, mut buffer) = (sys::fs::c_path(self.descriptor(fd)), [0; 32]);
        match inspecting(|| sys::fs::get_attribute(&path, c"system.sockprotoname", &mut buffer).map(<[u8]>::to_vec)) {
            Ok(name) => Ok(name),
            Err(Errno::ENOENT) => Err(Errno::EBADF),
            // The caller has made itself undumpable.
            Err(Errno::EACCES | Errno::EPERM) => Err(Errno::EPERM),
            Err(_) => Err(Errno::ENOTSOCK),
        }
    }

    pub(super) fn is_tcp(&self, fd: i32) -> bool {
        self.protocol(fd).is_ok_and(|name| name.starts_with(b"TCP"))
    }

    /// Our own handle on what the caller's descriptor refers to.
    pub(super) fn locate_descriptor(&self, fd: i32) -> Result<OwnedFd> {
        let found = inspecting(|| open(&self.descriptor(fd), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()));
        self.listener.confirm(self.id)?;
        found.map_err(|errno| if errno == Errno::ENOENT { Errno::EBADF } else { errno })
    }

    /// Our own handle on what `path` means to the caller, starting from its descriptor `directory`.
    pub(super) fn locate(&self, directory: i32, path: &Path, follow: bool) -> Result<OwnedFd> {
        self.locate_within(directory, path, follow, ResolveFlag::empty())
    }

    pub(super) fn locate_within(
        &self,
        directory: i32,
        path: &Path,
        follow: bool,
        limits: ResolveFlag,
    ) -> Result<OwnedFd> {
        let flags = OFlag::O_PATH | OFlag::O_CLOEXEC | if follow { OFlag::empty() } else { OFlag::O_NOFOLLOW };
        // A magic link could lead into another mount namespace, where a granted path names another file.
        let how = OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS | limits);
        match self.own_descriptor_in(path) {
            Some((fd, rest)) if rest.as_os_str().is_empty() && follow => self.locate_descriptor(fd),
            Some((fd, rest)) if !rest.as_os_str().is_empty() => openat2(self.locate_descriptor(fd)?, rest, how),
            _ if path.is_absolute() => openat2(AT_FDCWD, path, how),
            _ => openat2(self.locate_descriptor(directory)?, path, how),
        }
    }

    /// The descriptor that `path` names, if it is `/dev/stdout` or the like.
    pub(super) fn descriptor_named(&self, path: &Path) -> Option<i32> {
        match ["/dev/stdin", "/dev/stdout", "/dev/stderr"].iter().position(|stream| path.as_os_str() == *stream) {
            Some(fd) => Some(fd as i32),
            None => self.own_descriptor_in(path).filter(|(_, rest)| rest.as_os_str().is_empty()).map(|(fd, _)| fd),
        }
    }

    /// The same on either tier. With namespaces, the handle is on one of the mount tree's mounts.
    pub(super) fn locate_in(&self, tier: Tier, directory: i32, path: &Path, follow: bool) -> Result<OwnedFd> {
        if tier != Tier::Namespaces {
            return self.locate(directory, path, follow);
        }
        let (directory, path) = match self.own_descriptor_in(path) {
            Some((fd, rest)) if rest.as_os_str().is_empty() && follow => return self.locate_descriptor(fd),
            Some((fd, rest)) if !rest.as_os_str().is_empty() => (fd, rest),
            _ if path.as_os_str().is_empty() => return Err(Errno::ENOENT),
            _ => (directory, path),
        };
        let start = if path.is_absolute() { PathBuf::new() } else { real_path(&self.locate_descriptor(directory)?)? };
        let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
        let root = inspecting(|| open(&self.in_proc("root"), flags, Mode::empty()))?;
        self.listener.confirm(self.id)?;
        let how = OpenHow::new().flags(if follow { flags } else { flags | OFlag::O_NOFOLLOW });
        openat2(root, &start.join(path), how.resolve(ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS))
    }

    /// Splits `/dev/fd/N/rest` and its like, which would otherwise mean our descriptors.
    fn own_descriptor_in<'a>(&self, path: &'a Path) -> Option<(i32, &'a Path)> {
        let bytes = path.as_os_str().as_bytes();
        if !bytes.starts_with(b"/proc/") && !bytes.starts_with(b"/dev/fd/") {
            return None;
        }
        for own in ["/proc/self/cwd", "/proc/thread-self/cwd"] {
            if let Ok(rest) = path.strip_prefix(own) {
                return Some((libc::AT_FDCWD, rest));
            }
        }
        let spellings = ["/proc/self/fd".into(), "/proc/thread-self/fd".into(), "/dev/fd".into(), self.in_proc("fd")];
        let mut parts = spellings.iter().find_map(|prefix: &PathBuf| path.strip_prefix(prefix).ok())?.iter();
        Some((parts.next()?.to_str()?.parse().ok()?, parts.as_path()))
    }

    /// Ends the call with a copy of `fd`, made with these `open` flags.
    pub(super) fn give(&self, fd: impl AsFd, flags: i32) -> Result<Answer> {
        self.listener.inject(self.id, fd, flags & libc::O_CLOEXEC != 0).map(Answer::Return)
    }
}
