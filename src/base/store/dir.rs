//! A held directory, and the careful ways to use the files in it.

use nix::fcntl::{AT_FDCWD, OpenHow, ResolveFlag, openat2};
use std::{
    ffi::{OsStr, OsString},
    fs::{self, File, TryLockError},
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    fcntl::{AtFlags, OFlag, open, openat, readlinkat, renameat},
    sys::stat::{FileStat, Mode, fstatat, mkdirat},
};

use super::draft::{Draft, unused_name};
use crate::base::{
    error::{Context, Result, bail},
    files::{CONFIG_FILES, REVIEW_HISTORY, is_dotenv},
    paths,
};

const DIRECTORY: OFlag = OFlag::O_PATH.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);
/// A command that holds a lock in the workspace must not stall Palisade for ever.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// File names given to its methods are single components.
#[derive(Debug)]
pub(crate) struct Dir {
    fd: OwnedFd,
    path: PathBuf,
    untrusted_root: Option<PathBuf>,
}

/// An exclusive lock, held until it is dropped.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub(super) fn take(file: File, attempt: impl Fn() -> String) -> Result<Self> {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(cause)) => return Err(cause).context(attempt),
                Err(TryLockError::WouldBlock) if Instant::now() > deadline => {
                    bail!("{}: another process keeps holding it", attempt())
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing would not do: another thread's fork may hold a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl From<Dir> for OwnedFd {
    fn from(directory: Dir) -> Self {
        directory.fd
    }
}

impl Dir {
    /// Opens `path`. Beneath `untrusted_root`, no link may lead out of it or to a protected file.
    pub(crate) fn open(path: &Path, untrusted_root: Option<&Path>, create: bool) -> Result<Self> {
        let attempt = || format!("cannot open the directory {}", path.display());
        let Some(root) = untrusted_root else {
            let mut fd = open(path, DIRECTORY, Mode::empty());
            if create && fd.is_err() {
                fs::create_dir_all(path).context(attempt)?;
                fd = open(path, DIRECTORY, Mode::empty());
            }
            let fd = fd.map_err(io::Error::from).context(attempt)?;
            return Ok(Self { fd, path: path.to_owned(), untrusted_root: None });
        };
        let root = real_path(root, None).context(attempt)?;
        let real = real_path(path, Some(&root)).context(attempt)?;
        Self::open_real(&real, Some(root), create).context(attempt)
    }

    /// Walks down `real` and follows no link at all, so one planted since it was resolved fails.
    pub(crate) fn open_real(real: &Path, root: Option<PathBuf>, create: bool) -> io::Result<Self> {
        let how = OpenHow::new().flags(DIRECTORY).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        match openat2(AT_FDCWD, real, how) {
            Ok(fd) => return Ok(Self { fd, path: real.to_owned(), untrusted_root: root }),
            Err(Errno::ENOENT) if !create => return Err(Errno::ENOENT.into()),
            Err(_) => {}
        }
        let mut fd = open("/", DIRECTORY, Mode::empty())?;
        for name in real.iter().skip(1) {
            let enter = || openat(&fd, name, DIRECTORY | OFlag::O_NOFOLLOW, Mode::empty());
            fd = match enter() {
                Err(Errno::ENOENT) if create => match mkdirat(&fd, name, Mode::from_bits_truncate(0o777)) {
                    Ok(()) | Err(Errno::EEXIST) => enter()?,
                    Err(cause) => return Err(cause.into()),
                },
                entered => entered?,
            };
        }
        Ok(Self { fd, path: real.to_owned(), untrusted_root: root })
    }

    /// The directory, created if need be, in which the file `path` really is, and its name there.
    pub(crate) fn holding(path: &Path, workspace: &Path) -> io::Result<(Self, OsString)> {
        let real = real_path(path, Some(&real_path(workspace, None)?))?;
        let (parent, name) = split(&real)?;
        Ok((Self::open_real(parent, None, true)?, name.to_owned()))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The content of a regular file of at most `limit` bytes; `None` if there is no such file.
    pub(crate) fn read(&self, name: impl AsRef<OsStr>, limit: u64) -> Result<Option<Vec<u8>>> {
        self.at(name.as_ref(), "read", |dir, name| dir.read_here(name, limit))
    }

    /// Writes a new file. Anything of that name, a dangling link too, makes it fail.
    pub(crate) fn create(&self, name: impl AsRef<OsStr>, content: &[u8]) -> Result<()> {
        let name = name.as_ref();
        Draft::filled(self, None, content)
            .and_then(|draft| draft.publish_new(name))
            .context(|| self.attempt("create", name))
    }

    /// Locks `name` against other writers, through the side file `NAME.flock`.
    pub(crate) fn lock(&self, name: impl AsRef<OsStr>) -> Result<Lock> {
        let mut side = name.as_ref().to_owned();
        side.push(".flock");
        let attempt = || self.attempt("lock", &side);
        let file = self.open_regular(&side, OFlag::O_RDWR | OFlag::O_CREAT).context(attempt)?;
        Lock::take(file, attempt)
    }

    /// Replaces a file at once, keeping its mode and any link to it, but only if it still holds
    /// `expected`, which is what [`Self::read`] gave.
    pub(crate) fn replace(&self, name: impl AsRef<OsStr>, expected: Option<&[u8]>, content: &[u8]) -> Result<()> {
        let conflict = || io::Error::other("it changed since it was read; try again");
        self.at(name.as_ref(), "write", |dir, name| {
            let draft = Draft::filled(dir, Some(name), content)?;
            let Some(expected) = expected else {
                return match draft.publish_new(name) {
                    Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Err(conflict()),
                    published => published,
                };
            };
            match dir.read_here(name, expected.len() as u64) {
                Ok(Some(now)) if now == expected => draft.replace(name),
                Err(cause) if cause.kind() != io::ErrorKind::FileTooLarge => Err(cause),
                _ => Err(conflict()),
            }
        })
    }

    /// Makes `name` a regular file that holds `content`, whatever is there now.
    pub(crate) fn overwrite(&self, name: &OsStr, content: &[u8]) -> io::Result<()> {
        let draft = Draft::filled(self, Some(name), content)?;
        match draft.replace(name) {
            Err(cause) if cause.kind() == io::ErrorKind::IsADirectory => {
                self.rename(name, &unused_name("displaced")?)?;
                draft.replace(name)
            }
            replaced => replaced,
        }
    }

    /// Neither follows a link nor waits on a FIFO.
    pub(super) fn open_here(&self, name: &OsStr, flags: OFlag) -> io::Result<File> {
        let careful = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        Ok(openat(&self.fd, name, flags | careful, Mode::from_bits_truncate(0o666))?.into())
    }

    pub(crate) fn stat(&self, name: &OsStr) -> Option<FileStat> {
        fstatat(&self.fd, name, AtFlags::AT_SYMLINK_NOFOLLOW).ok()
    }

    /// Runs `action` where `name` really is.
    fn at<T>(&self, name: &OsStr, verb: &str, action: impl FnOnce(&Self, &OsStr) -> io::Result<T>) -> Result<T> {
        let follow = || {
            if readlinkat(&self.fd, name).is_err() {
                return action(self, name);
            }
            let real = real_path(&self.path.join(name), self.untrusted_root.as_deref())?;
            let (parent, name) = split(&real)?;
            action(&Self::open_real(parent, None, false)?, name)
        };
        follow().context(|| self.attempt(verb, name))
    }

    fn attempt(&self, verb: &str, name: &OsStr) -> String {
        format!("cannot {verb} {}", self.path.join(name).display())
    }

    pub(crate) fn open_regular(&self, name: &OsStr, flags: OFlag) -> io::Result<File> {
        let file = self.open_here(name, flags)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(file)
    }

    fn read_here(&self, name: &OsStr, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let file = match self.open_regular(name, OFlag::O_RDONLY) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let mut content = Vec::new();
        if file.take(limit.saturating_add(1)).read_to_end(&mut content)? as u64 > limit {
            let message = format!("it is larger than {limit} bytes");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        Ok(Some(content))
    }

    pub(crate) fn rename(&self, from: &OsStr, to: &OsStr) -> io::Result<()> {
        Ok(renameat(&self.fd, from, &self.fd, to)?)
    }
}

pub(super) fn split(real: &Path) -> io::Result<(&Path, &OsStr)> {
    real.parent().zip(real.file_name()).ok_or_else(|| Errno::EISDIR.into())
}

/// Resolves `path`, unless a link in `root` (a real path) would take Palisade where a command
/// confined to `root` cannot write.
pub(super) fn real_path(path: &Path, root: Option<&Path>) -> io::Result<PathBuf> {
    let resolved = paths::resolve(&std::path::absolute(path)?)?;
    let Some(root) = root else { return Ok(resolved.real) };
    let Some((link, _)) = resolved.links.iter().find(|(link, _)| link.starts_with(root)) else {
        return Ok(resolved.real);
    };
    let own_files = || CONFIG_FILES.iter().chain([&REVIEW_HISTORY]);
    let is_own = |inside: &Path| own_files().any(|file| inside.ends_with(file) && !path.ends_with(file));
    let fault = match resolved.real.strip_prefix(root) {
        Err(_) => "out of the workspace",
        Ok(inside) if inside.iter().any(|name| name == ".git" || is_dotenv(name)) || is_own(inside) => {
            "to a protected file"
        }
        Ok(_) => return Ok(resolved.real),
    };
    Err(io::Error::other(format!("the link {} leads {fault}; remove it", link.display())))
}
