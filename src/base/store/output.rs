//! A file that the operator asked for: checked before a command starts, written after it ends.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd::{AccessFlags, access},
};

use super::dir::{Dir, real_path, split};
use crate::base::error::{Context, Result};

/// How long a FIFO may lack a reader. An earlier command could have planted it.
const READER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct OutputFile {
    typed: PathBuf,
    target: Target,
}

#[derive(Debug)]
enum Target {
    /// A descriptor, a device or a FIFO.
    Stream(File),
    /// `existing` serves where a file can be written but not replaced, as with a bind mount.
    Regular { dir: Dir, name: OsString, existing: Option<File> },
}

impl OutputFile {
    /// Checks that `path` can be written, creating its directory but not the file.
    pub(crate) fn open(path: &Path, workspace: &Path) -> Result<Self> {
        let target = Target::open(path, workspace).context(|| attempt(path))?;
        Ok(Self { typed: path.to_owned(), target })
    }

    pub(crate) fn write(self, content: &[u8]) -> Result<()> {
        match self.target {
            Target::Stream(file) => write_fully(file.as_fd(), content),
            Target::Regular { dir, name, existing } => {
                // The command may have deleted the directory, or put another in its place.
                match Dir::open_real(dir.path(), None, true) {
                    Ok(now) => now.overwrite(&name, content).or_else(|cause| {
                        let mut file = existing.filter(|file| is_at(file, &now, &name)).ok_or(cause)?;
                        file.set_len(0).and_then(|()| file.write_all(content))
                    }),
                    Err(_) => {
                        let _ = dir.overwrite(&name, content);
                        Err(io::Error::other("its directory was replaced during the run"))
                    }
                }
            }
        }
        .context(|| attempt(&self.typed))
    }
}

fn attempt(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn is_at(file: &File, dir: &Dir, name: &OsString) -> bool {
    let both = nix::sys::stat::fstat(file).ok().zip(dir.stat(name));
    both.is_some_and(|(held, now)| (held.st_dev, held.st_ino) == (now.st_dev, now.st_ino))
}

impl Target {
    fn open(path: &Path, workspace: &Path) -> io::Result<Self> {
        if let Some(file) = own_descriptor(path) {
            return file.map(Self::Stream);
        }
        if path.as_os_str().as_bytes().ends_with(b"/") {
            return Err(Errno::EISDIR.into());
        }
        let real = real_path(path, Some(&real_path(workspace, None)?))?;
        let (parent, name) = split(&real)?;
        let dir = Dir::open_real(parent, None, true)?;
        let deadline = Instant::now() + READER_TIMEOUT;
        let is_fifo = || dir.stat(name).is_some_and(|is| is.st_mode & libc::S_IFMT == libc::S_IFIFO);
        let existing = loop {
            match dir.open_here(name, OFlag::O_WRONLY) {
                Ok(file) if file.metadata()?.is_file() => break Some(file),
                Ok(file) => {
                    fcntl(&file, FcntlArg::F_SETFL(OFlag::empty()))?;
                    return Ok(Self::Stream(file));
                }
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                    access(parent, AccessFlags::W_OK)?;
                    break None;
                }
                Err(cause) if cause.raw_os_error() != Some(libc::ENXIO) || !is_fifo() => {
                    return Err(cause);
                }
                Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(5)),
                Err(_) => return Err(io::Error::other("it is a FIFO that nothing reads")),
            }
        };
        Ok(Self::Regular { name: name.to_owned(), dir, existing })
    }
}

/// The standard streams are duplicated, not reopened: they may be sockets, or files with an offset.
fn own_descriptor(path: &Path) -> Option<io::Result<File>> {
    let text = path.to_str()?;
    let number = text.strip_prefix("/dev/fd/").or_else(|| text.strip_prefix("/proc/self/fd/"));
    Some(match number.unwrap_or(text) {
        _ if number.is_none() && !text.starts_with("/dev/") => return None,
        "1" | "/dev/stdout" => io::stdout().as_fd().try_clone_to_owned().map(File::from),
        "2" | "/dev/stderr" => io::stderr().as_fd().try_clone_to_owned().map(File::from),
        _ => number.map(|_| File::options().append(true).open(path))?,
    })
}

/// Writes all of `bytes`, waiting if someone has made the descriptor non-blocking.
pub(crate) fn write_fully(fd: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(fd, bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EAGAIN) => _ = poll(&mut [PollFd::new(fd, PollFlags::POLLOUT)], PollTimeout::NONE),
            Err(Errno::EINTR) => {}
            Err(other) => return Err(other.into()),
        }
    }
    Ok(())
}
