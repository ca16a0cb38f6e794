//! Directories, mounts and extended attributes.

use std::{
    ffi::{CStr, CString, OsStr},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    time::{Duration, SystemTime},
};

use nix::{
    Result,
    errno::Errno,
    fcntl::{OFlag, openat},
    sys::stat::Mode,
};

use super::raw::syscall;

/// A path as system calls take it. One with a NUL in it becomes empty, which they all refuse. Allocates.
pub(crate) fn c_path(path: impl AsRef<OsStr>) -> CString {
    CString::new(path.as_ref().as_bytes()).unwrap_or_default()
}

/// Opens a directory for listing, unless its last component is a link.
pub(crate) fn open_directory(parent: impl AsFd, name: &CStr) -> Result<OwnedFd> {
    openat(parent, name, OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())
}

/// Shows each name in a directory but `.` and `..` to `visit`, until that returns something.
pub(crate) fn find_entry<T>(directory: impl AsFd, mut visit: impl FnMut(&CStr) -> Option<T>) -> Result<Option<T>> {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let (fd, mut buffer) = (directory.as_fd().as_raw_fd(), [0u8; 4096]);
    loop {
        // SAFETY: the kernel writes at most `buffer.len()` bytes.
        let filled = unsafe { syscall!(libc::SYS_getdents64, fd, buffer.as_mut_ptr(), buffer.len()) }?;
        let mut records = &buffer[..filled as usize];
        if records.is_empty() {
            return Ok(None);
        }
        while records.len() > NAME_AT {
            let name = CStr::from_bytes_until_nul(&records[NAME_AT..]).map_err(|_| Errno::EIO)?;
            if let Some(found) = (name != c"." && name != c"..").then(|| visit(name)).flatten() {
                return Ok(Some(found));
            }
            records = &records[usize::from(u16::from_ne_bytes([records[LENGTH_AT], records[LENGTH_AT + 1]]))..];
        }
    }
}

/// An `open` that shows `ticket` to the broker, in an argument that the kernel ignores.
pub(crate) fn open_with_ticket(path: &CStr, flags: OFlag, ticket: u64) -> Result<OwnedFd> {
    // SAFETY: the call reads a terminated string, and returns a new descriptor.
    unsafe {
        super::raw::own(syscall!(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags.bits(), 0o666, 0, ticket)?)
    }
}

/// Adds `MOUNT_ATTR_*` bits to the mount at `path`, and with `recursive` to those beneath it.
pub(crate) fn restrict_mount(path: &CStr, attributes: u64, recursive: bool) -> Result<()> {
    let request: [u64; 4] = [attributes, 0, 0, 0];
    let flags = if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: `request` has the layout of `struct mount_attr`, and both pointers outlive the call.
    unsafe {
        syscall!(libc::SYS_mount_setattr, libc::AT_FDCWD, path.as_ptr(), flags, request.as_ptr(), size_of_val(&request))
    }
    .map(drop)
}

pub(crate) fn get_attribute<'a>(path: &CStr, name: &CStr, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
    // SAFETY: the kernel writes at most `buffer.len()` bytes.
    let length = unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), buffer.as_mut_ptr().cast(), buffer.len()) };
    Errno::result(length).map(|length| &buffer[..length as usize])
}

pub(crate) fn set_attribute(path: &CStr, name: &CStr, value: &[u8], flags: i32) -> Result<()> {
    // SAFETY: the kernel reads `value.len()` bytes and two terminated strings.
    Errno::result(unsafe { libc::setxattr(path.as_ptr(), name.as_ptr(), value.as_ptr().cast(), value.len(), flags) })
        .map(drop)
}

pub(crate) fn remove_attribute(path: &CStr, name: &CStr) -> Result<()> {
    // SAFETY: the kernel reads two terminated strings.
    Errno::result(unsafe { libc::removexattr(path.as_ptr(), name.as_ptr()) }).map(drop)
}

/// The `struct stat` of an open file, as the kernel writes it.
pub(crate) fn stat_bytes(file: impl AsFd) -> Result<Vec<u8>> {
    let mut bytes = vec![0u8; size_of::<libc::stat>()];
    // SAFETY: the kernel writes one `struct stat`, for which there is room.
    unsafe { syscall!(libc::SYS_fstat, file.as_fd().as_raw_fd(), bytes.as_mut_ptr()) }?;
    Ok(bytes)
}

/// The same for `struct statx`.
pub(crate) fn statx_bytes(file: impl AsFd, mask: u32) -> Result<Vec<u8>> {
    let (fd, mut bytes) = (file.as_fd().as_raw_fd(), vec![0u8; 256]);
    // SAFETY: the kernel reads a terminated string, and writes one `struct statx`, which always has 256 bytes.
    unsafe { syscall!(libc::SYS_statx, fd, c"".as_ptr(), libc::AT_EMPTY_PATH, mask, bytes.as_mut_ptr()) }?;
    Ok(bytes)
}

/// The time that a file would get now. It lags the exact clock by up to a tick.
pub(crate) fn file_clock() -> SystemTime {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one `timespec`. If it fails, the time stays at the epoch, before every file.
    unsafe { libc::clock_gettime(libc::CLOCK_REALTIME_COARSE, &mut now) };
    SystemTime::UNIX_EPOCH + Duration::new(now.tv_sec.max(0) as u64, now.tv_nsec as u32)
}

/// How many bytes wait in a pipe.
pub(crate) fn unread_bytes(pipe: impl AsFd) -> Result<usize> {
    let mut count: libc::c_int = 0;
    // SAFETY: `FIONREAD` writes one `int`.
    Errno::result(unsafe { libc::ioctl(pipe.as_fd().as_raw_fd(), libc::FIONREAD, &mut count) })?;
    Ok(count as usize)
}

/// A mount of `path` alone, attached nowhere. It keeps its attributes when the original's change.
pub(crate) fn clone_mount(path: &CStr) -> Result<OwnedFd> {
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | libc::AT_SYMLINK_NOFOLLOW as u32;
    // SAFETY: the call reads a terminated string, and returns a new descriptor.
    unsafe { super::raw::own(syscall!(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags)?) }
}

/// Mounts a symbolic link on itself, which `mount` cannot do: it would follow the link.
pub(crate) fn mount_link_on_itself(path: &CStr) -> Result<()> {
    let (tree, flags) = (clone_mount(path)?, libc::MOVE_MOUNT_F_EMPTY_PATH);
    // SAFETY: the call reads two terminated strings.
    unsafe { syscall!(libc::SYS_move_mount, tree.as_raw_fd(), c"".as_ptr(), libc::AT_FDCWD, path.as_ptr(), flags) }
        .map(drop)
}

/// Moves a mount with those beneath it. A link at either path is not followed.
pub(crate) fn move_mount(from: &CStr, to: &CStr) -> Result<()> {
    // SAFETY: the call reads two terminated strings.
    unsafe { syscall!(libc::SYS_move_mount, libc::AT_FDCWD, from.as_ptr(), libc::AT_FDCWD, to.as_ptr(), 0) }.map(drop)
}

/// Takes a lease and gives it up at once. `EAGAIN` says that someone else has the file open: for `F_RDLCK`, to write.
pub(crate) fn try_lease(file: impl AsFd, kind: libc::c_int) -> Result<()> {
    const F_SETSIG: libc::c_int = 10;
    let fd = file.as_fd().as_raw_fd();
    // SAFETY: none of these calls takes a pointer.
    unsafe {
        // Whoever opens the file meanwhile has a signal sent to us, and this one is ignored unless it is handled.
        syscall!(libc::SYS_fcntl, fd, F_SETSIG, libc::SIGURG)?;
        syscall!(libc::SYS_fcntl, fd, libc::F_SETLEASE, kind)?;
        syscall!(libc::SYS_fcntl, fd, libc::F_SETLEASE, libc::F_UNLCK).map(drop)
    }
}

/// When a file's content, names or attributes last changed. Nobody can set this time back.
pub(crate) fn changed(found: &std::fs::Metadata) -> std::time::SystemTime {
    use std::os::unix::fs::MetadataExt;
    std::time::UNIX_EPOCH + std::time::Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32)
}
