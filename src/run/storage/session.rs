//! One run's use of its workspace's `/tmp`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, Metadata},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, OpenOptionsExt, symlink},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{
    clean::{self, RUNNING},
    lease::Lease,
    stash,
};
use crate::{
    base::files::is_same,
    base::{
        error::{Context, Result},
        paths,
        store::{trees, unused_name},
    },
    facts::Facts,
    sandbox::{Boundary, MadeInTmp, Ownership, Sandbox, TMP, Tier, Tmp},
    sys,
};

/// The last of a workspace's sessions to be dropped puts its `/tmp` away.
pub(in crate::run) struct Session {
    tmp: Tmp,
    lease: Lease,
    /// A link in the state directory, by which a later run finds what this one leaves if it is killed.
    marker: PathBuf,
    access: Access,
    /// The host's files that have a second name in the store. Each is held, so that no other gets its number.
    borrowed: BTreeMap<PathBuf, File>,
    /// The host's names at which the command found the workspace's own file.
    own: BTreeSet<PathBuf>,
    since: SystemTime,
}

/// How the command reaches the store's entries.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    None,
    Mounted,
    MovedOut,
}

impl Session {
    /// Makes the directories that the sandbox is built on. `None` if it has no `/tmp` of its own.
    pub(in crate::run) fn begin(facts: &Facts, boundary: &Boundary) -> Result<Option<Self>> {
        let (Some(tmp), temp) = (boundary.files.tmp.clone(), &boundary.files.temp) else { return Ok(None) };
        let (storage, key) = (facts.project.storage(), facts.project.key());
        clean::before_a_run(&storage, &key);
        if facts.directories.missing.iter().any(|new| Some(&new.path) == facts.directories.home.as_ref()) {
            clean::move_home(&storage, &key);
        }

        let lease = Lease::share(&storage, &key, facts.project.scope(), temp.parent().unwrap_or(temp));
        let lease = lease.context(|| format!("cannot record the run in {}", storage.state.display()))?;
        let running = storage.state.join(RUNNING);
        let marker = running.join(format!("{key}.{}", temp.file_name().unwrap_or_default().display()));
        if symlink(temp, &marker).is_err() {
            let _ = fs::create_dir(running).and_then(|()| symlink(temp, &marker));
        }
        let (borrowed, own, since) = (BTreeMap::new(), BTreeSet::new(), sys::fs::file_clock());
        let session = Self { tmp, lease, marker, access: Access::None, borrowed, own, since };

        let Tmp { tmpdir, store, .. } = &session.tmp;
        let attempt =
            |path: &Path| format!("cannot use {}; if it is another user's, set XDG_STATE_HOME", path.display());
        let mode = if boundary.options.multi_user && nix::unistd::geteuid().is_root() { 0o1777 } else { 0o700 };
        stash::make_directory(tmpdir, mode).context(|| attempt(tmpdir))?;
        stash::make_store(&session.tmp).context(|| attempt(store))?;
        Ok(Some(session))
    }

    /// To be called before the first command starts in `sandbox`.
    pub(in crate::run) fn open(&mut self, sandbox: &Sandbox, boundary: &Boundary) {
        if boundary.files.granted(TMP.as_ref()).is_some() {
            return;
        }
        for name in self.tmp.hosts_names.iter().filter(|name| name.as_os_str() != TMP) {
            if stash::in_store(&self.tmp, name).symlink_metadata().is_ok() {
                self.own.insert(name.clone());
            }
        }
        if sandbox.serves_tmp() {
            self.access = Access::MovedOut;
            stash::bring_out(&self.tmp);
        } else if sandbox.tier() == Tier::Namespaces {
            self.access = Access::Mounted;
            for name in self.tmp.hosts_names.clone() {
                if let Ok(file) = self.borrow(&name) {
                    self.borrowed.insert(name, file);
                }
            }
        }
    }

    /// Gives the host's file a name in the store. With a mount there, the command could not replace it.
    fn borrow(&self, name: &Path) -> io::Result<File> {
        let file = File::options().read(true).custom_flags(libc::O_PATH | libc::O_NOFOLLOW).open(name)?;
        let (found, stored) = (file.metadata()?, stash::in_store(&self.tmp, name));
        if !found.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        match stored.symlink_metadata() {
            Ok(there) if is_same(&there, &found) => return Ok(file),
            Ok(_) => stash::set_aside(&stored)?,
            Err(_) => {}
        }
        fs::hard_link(name, stored).map(|()| file)
    }

    /// Once nothing runs any more, leaves to the host what is the host's. Returns the warnings.
    pub(in crate::run) fn close(&self, made: &MadeInTmp) -> Vec<String> {
        let mut warnings = Vec::new();
        for name in self.for_the_host(made) {
            let delivered = match self.access {
                Access::None => continue,
                Access::Mounted => self.deliver(&name),
                Access::MovedOut => Ok(name.symlink_metadata().is_ok_and(|it| self.tmp.marks.of(&name, &it).is_some())),
            };
            match delivered {
                Ok(true) => self.tmp.marks.set(&name, Ownership::Shared),
                Ok(false) => {}
                Err(cause) => warnings.push(format!(
                    "cannot put the command's {} in the host's /tmp: {cause}; it is at {}",
                    name.display(),
                    stash::in_store(&self.tmp, &name).display()
                )),
            }
        }
        if self.access == Access::MovedOut {
            self.leave_what_the_host_uses(made);
        }
        warnings
    }

    /// The names directly in `/tmp` that mean the host's, and that the command may have changed.
    fn for_the_host(&self, made: &MadeInTmp) -> BTreeSet<PathBuf> {
        let hosts = &self.tmp.hosts_names;
        let mut names: BTreeSet<_> = hosts.difference(&self.own).chain(self.borrowed.keys()).cloned().collect();
        for path in made.keys() {
            if let Some(name) = path.ancestors().find(|above| above.parent() == Some(TMP.as_ref()))
                && (hosts.contains(name) || hosts.contains(Path::new(TMP)))
            {
                names.insert(name.into());
            }
        }
        names.retain(|name| name.as_os_str() != TMP && name.file_name().is_some());
        names
    }

    /// Makes the host's `name` what the store's has become. True if the host has got a new file.
    fn deliver(&self, name: &Path) -> io::Result<bool> {
        let stored = stash::in_store(&self.tmp, name);
        let borrowed = self.borrowed.get(name).map(File::metadata).transpose()?;
        let is_borrowed = |found: &Metadata| borrowed.as_ref().is_some_and(|it| is_same(it, found));
        let is_as_it_was = name.symlink_metadata().is_ok_and(|hosts| is_borrowed(&hosts));
        match stored.symlink_metadata() {
            // The command has removed the file, or moved it.
            Err(_) if is_as_it_was => fs::remove_file(name).map(|()| false),
            Err(_) => Ok(false),
            // The host has replaced or removed it meanwhile.
            Ok(found) if is_borrowed(&found) && !is_as_it_was => fs::remove_file(stored).map(|()| false),
            Ok(found) if is_borrowed(&found) || stash::is_mount_point(&found) => Ok(false),
            // The store keeps its name for the file, since another run may be using that.
            Ok(found) if found.is_file() && borrowed.is_some() => {
                let draft = name.with_file_name(unused_name("tmp")?);
                let replaced = fs::hard_link(stored, &draft).and_then(|()| fs::rename(&draft, name));
                let _ = fs::remove_file(draft);
                replaced.map(|()| true)
            }
            Ok(found) if found.is_file() => match fs::hard_link(&stored, name) {
                Err(_) if name.symlink_metadata().is_ok_and(|hosts| is_same(&hosts, &found)) => Ok(false),
                Err(_) => trees::rename_new(&stored, name).map(|()| true),
                Ok(()) => Ok(true),
            },
            Ok(_) => {
                if is_as_it_was {
                    fs::remove_file(name)?;
                }
                trees::rename_new(&stored, name).map(|()| true)
            }
        }
    }

    /// A directory in which the host has put something stays where it is.
    fn leave_what_the_host_uses(&self, made: &MadeInTmp) {
        let mut real = MadeInTmp::new();
        for (path, moved) in made {
            if let Some((directory, name)) = path.parent().zip(path.file_name()) {
                real.insert(paths::real(directory).join(name), *moved);
            }
        }
        for (entry, ownership) in self.tmp.marks.all() {
            let mut inside = trees::walk(&entry).skip(1);
            if ownership != Some(Ownership::Private) || !inside.any(|(path, it)| self.is_the_hosts(&path, &it, &real)) {
                continue;
            }
            if entry.symlink_metadata().is_ok_and(|found| stash::is_public(&found)) {
                self.tmp.marks.remove(&entry);
            } else {
                self.tmp.marks.set(&entry, Ownership::Shared);
            }
        }
    }

    fn is_the_hosts(&self, path: &Path, found: &Metadata, made: &MadeInTmp) -> bool {
        // The run's own servers have ended.
        if found.file_type().is_socket() {
            let line_end = [b" ", path.as_os_str().as_bytes(), b"\n"].concat();
            return memchr::memmem::find(&fs::read("/proc/net/unix").unwrap_or_default(), &line_end).is_some();
        }
        // A directory's change time says only that a name in it has changed.
        let arrived = if found.is_dir() { found.created().unwrap_or(self.since) } else { sys::fs::changed(found) };
        let born = found.created().unwrap_or(arrived);
        let came_in_a_tree = |above: &Path| made.get(above).copied().flatten().is_some_and(|moved| born <= moved);
        arrived > self.since && !made.contains_key(path) && !path.ancestors().any(came_in_a_tree)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.lease.is_alone() {
            stash::put_away(&self.tmp);
        }
        let _ = fs::remove_file(&self.marker);
    }
}
