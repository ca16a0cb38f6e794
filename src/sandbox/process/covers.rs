//! Guards a file anew while the command runs.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{
            ffi::OsStrExt,
            fs::{FileExt, OpenOptionsExt, PermissionsExt},
        },
    },
    path::{Path, PathBuf},
    sync::{Arc, PoisonError},
};

use nix::{
    errno::Errno,
    sys::memfd::{MFdFlags, memfd_create},
};

use crate::{
    sandbox::{
        boundary::{Boundary, FileCopy},
        plan::{
            Plan,
            ancestors::{GuardedAncestors, Part},
            copies::{LaterCopies, Shown},
        },
    },
    sys::channel,
};

pub(crate) struct Covers {
    way: Way,
    /// Where each first copy lies.
    places: BTreeMap<PathBuf, PathBuf>,
    /// The copies that a file has had, the latest last. A watcher may still look at the one before.
    copies: BTreeMap<PathBuf, Vec<File>>,
}

enum Way {
    /// The monitor mounts what is sent on this channel.
    Mounts(OwnedFd),
    /// A guard goes by the path, and so outlasts a save. The broker can take more copies, which are made in `directory`.
    Broker { ancestors: GuardedAncestors, later: LaterCopies, directory: PathBuf },
}

impl Covers {
    pub(super) fn new(boundary: &Boundary, plan: &Plan, monitor: Option<OwnedFd>) -> Option<Self> {
        let restrictions = plan.confinement.restrictions().filter(|_| !boundary.options.nests)?;
        let way = monitor.map(Way::Mounts).unwrap_or_else(|| Way::Broker {
            ancestors: restrictions.ancestors.clone(),
            later: Arc::clone(&plan.later_copies),
            directory: boundary.files.temp.clone(),
        });
        let places = restrictions.copies.iter().map(|shown| (shown.file.clone(), shown.place.clone())).collect();
        Some(Self { way, places, copies: BTreeMap::new() })
    }

    /// Whether a guard lies on a file, and not on its name.
    pub(crate) fn are_mounts(&self) -> bool {
        matches!(self.way, Way::Mounts(_))
    }

    /// Whether a hidden file that is moved into `directory` stays hidden.
    pub(crate) fn holds_in(&self, directory: &Path) -> bool {
        match &self.way {
            Way::Mounts(_) => true,
            Way::Broker { ancestors, .. } => ancestors.at(directory) == Some(Part::AboveHidden),
        }
    }

    pub(crate) fn protect(&self, path: &Path) -> io::Result<()> {
        match &self.way {
            Way::Mounts(monitor) => ask(monitor, path, None).map(drop),
            Way::Broker { .. } => Ok(()),
        }
    }

    /// Puts `content` in the place of the file that is at `path` now.
    pub(crate) fn cover(&mut self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.open_first_copy(path);
        let copy = match &self.way {
            Way::Mounts(monitor) => ask(monitor, path, Some(content))?.ok_or(Errno::EMFILE)?,
            Way::Broker { ancestors, .. }
                if ancestors.at(path) == Some(Part::Hidden) || self.copies.contains_key(path) =>
            {
                return Ok(());
            }
            Way::Broker { .. } if !self.holds_in(path.parent().unwrap_or(path)) => return Err(Errno::EOPNOTSUPP.into()),
            Way::Broker { later, directory, .. } => {
                let place = directory.join(crate::base::store::unused_name("copy")?);
                let mut file = File::options().write(true).create_new(true).mode(0o400).open(&place)?;
                file.write_all(content)?;
                let shown = Shown { file: path.into(), place, copy: Arc::new(FileCopy::of_text("")) };
                later.lock().unwrap_or_else(PoisonError::into_inner).push(shown);
                file
            }
        };
        let copies = self.copies.entry(path.into()).or_default();
        copies.push(copy);
        copies.drain(1..copies.len().saturating_sub(2).max(1));
        Ok(())
    }

    /// Changes what the command reads at a `path` that is covered.
    pub(crate) fn refresh(&mut self, path: &Path, copy: &FileCopy) -> io::Result<()> {
        self.open_first_copy(path);
        for file in self.copies.get(path).into_iter().flatten().rev() {
            file.write_all_at(&copy.content, 0)?;
            file.set_len(copy.content.len() as u64)?;
            file.set_permissions(PermissionsExt::from_mode(copy.mode.bits()))?;
        }
        Ok(())
    }

    fn open_first_copy(&mut self, path: &Path) {
        let Some(place) = self.places.remove(path) else { return };
        let Ok(found) = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(place) else {
            return;
        };
        let own = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&found));
        // A command that may write `/tmp` could have put a link to another file there.
        let is_ours = found.metadata().is_ok_and(|it| it.is_file() && std::os::unix::fs::MetadataExt::nlink(&it) == 1);
        if is_ours && fs::set_permissions(&own, PermissionsExt::from_mode(0o600)).is_ok() {
            self.copies.entry(path.into()).or_default().extend(File::options().write(true).open(own));
        }
    }
}

fn ask(monitor: &OwnedFd, path: &Path, content: Option<&[u8]>) -> io::Result<Option<File>> {
    let mut files = Vec::new();
    for bytes in [path.as_os_str().as_bytes()].into_iter().chain(content) {
        let mut file = File::from(memfd_create(c"cover", MFdFlags::MFD_CLOEXEC)?);
        file.write_all(&[bytes, b"\0"].concat())?;
        files.push(file);
    }
    channel::send(monitor.as_fd(), [0; 4], &files.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
    match channel::receive(monitor.as_fd(), 0)? {
        ([0, ..], [copy, ..]) => Ok(copy.map(File::from)),
        ([errno, ..], _) => Err(Errno::from_raw(errno).into()),
    }
}
