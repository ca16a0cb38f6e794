//! Lets the command run a program that has no rule: a new one in `/tmp`, or beside a hidden file.
//!
//! The kernel itself opens a program, so the broker cannot do that for it. While the program runs, a preallocated
//! file with its content has its name, and the program waits in the pool. Then the two are swapped back, so the
//! program keeps its inode, its other names and its locks.

use std::{
    fs::{self, DirBuilder, File, FileTimes, Metadata},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, AtFlags, OFlag, open},
    sys::stat::Mode,
    unistd::linkat,
};

use super::{exchange::exchange, locate::Opened, places::Slot};
use crate::{
    base::store::{Dir, copy_attributes},
    sandbox::{
        broker::{
            caller::{real_path, through_proc},
            identity::inspecting,
        },
        plan::{
            ancestors::{Inode, inode, inode_of},
            preallocated::{Pool, shares_a_mount},
        },
    },
    sys::fs::try_lease,
};

pub(super) struct Programs {
    pools: Vec<Pool>,
    loans: Vec<Loan>,
}

/// A preallocated file that has a program's name.
struct Loan {
    pool: usize,
    /// Where the program waits.
    in_pool: PathBuf,
    /// It follows the copy, if the command moves that.
    copy: OwnedFd,
    /// The copy, as it was lent.
    lent: Metadata,
}

impl Programs {
    pub(super) fn new(pools: &[Pool]) -> Self {
        Self { pools: pools.to_vec(), loans: Vec::new() }
    }

    /// Whether a program's name leads to this copy of it.
    pub(super) fn is_a_copy(&self, file: Inode) -> bool {
        self.loans.iter().any(|loan| inode_of(&loan.lent) == file)
    }

    /// Puts a copy in the place of `program`. If it fails, nothing has changed.
    pub(super) fn lend(&mut self, slot: &Slot, program: &Opened) -> io::Result<()> {
        let original = File::open(through_proc(&program.fd))?;
        if try_lease(&original, libc::F_RDLCK) == Err(Errno::EAGAIN) {
            return Err(Errno::ETXTBSY.into());
        }
        let is_near =
            |pool: &Pool| pool.path.parent().is_some_and(|it| shares_a_mount(it, &through_proc(&slot.parent)));
        let Some(pool) = self.pools.iter().position(is_near) else {
            return Err(io::Error::other("Palisade has no preallocated file on its mount"));
        };
        let in_pool = take_idle(&mut self.pools[pool])?;
        let swapped = fill(&in_pool, &original).and_then(|(copy, lent)| {
            exchange(&in_pool, &slot.parent, &slot.name, inode(&program.found))?;
            Ok((copy, lent))
        });
        match swapped {
            Ok((copy, lent)) => self.loans.push(Loan { pool, in_pool, copy, lent }),
            Err(cause) => {
                self.pools[pool].programs.push(in_pool);
                return Err(cause);
            }
        }
        Ok(())
    }

    /// Gives each program its name back whose copy nobody runs or has open.
    pub(super) fn end_idle_loans(&mut self) {
        self.end_loans(|loan| is_idle(&through_proc(&loan.copy)));
    }

    /// The same for a copy that is still in use, before the command removes or links it.
    pub(super) fn recall(&mut self, copy: Inode) {
        self.end_loans(|loan| inode_of(&loan.lent) == copy);
    }

    fn end_loans(&mut self, is_due: impl Fn(&Loan) -> bool) {
        for loan in std::mem::take(&mut self.loans) {
            if !inspecting(|| is_due(&loan)) {
                self.loans.push(loan);
            } else if inspecting(|| loan.swap_back()).is_some() {
                self.pools[loan.pool].programs.push(loan.in_pool);
            } else {
                // The copy has been changed or replaced, so what has the name now is the newer file.
                let _ = inspecting(|| fs::remove_file(loan.in_pool));
            }
        }
    }
}

impl Drop for Programs {
    fn drop(&mut self) {
        self.end_loans(|_| true);
    }
}

impl Loan {
    fn swap_back(&self) -> Option<()> {
        let (now, real) = (fs::metadata(through_proc(&self.copy)).ok()?, real_path(&self.copy).ok()?);
        let state = |file: &Metadata| (file.len(), file.modified().ok(), file.nlink());
        if state(&now) != state(&self.lent) {
            return None;
        }
        if now.mode() != self.lent.mode() {
            fs::set_permissions(&self.in_pool, now.permissions()).ok()?;
        }
        let parent = Dir::open_real(real.parent()?, None, false).ok()?;
        exchange(&self.in_pool, &parent, real.file_name()?, inode_of(&now)).ok()?;
        // Someone may have opened the copy to write it, at the last moment. Then it has to stay.
        let is_being_written =
            File::open(&self.in_pool).is_ok_and(|it| try_lease(it, libc::F_RDLCK) == Err(Errno::EAGAIN));
        if is_being_written || self.in_pool.metadata().is_ok_and(|after| state(&after) != state(&now)) {
            let program = parent.stat(real.file_name()?)?;
            let _ = exchange(&self.in_pool, &parent, real.file_name()?, inode(&program));
            return None;
        }
        Some(())
    }
}

fn take_idle(pool: &mut Pool) -> io::Result<PathBuf> {
    if let Some(index) = pool.programs.iter().position(|path| is_idle(path)) {
        return Ok(pool.programs.swap_remove(index));
    }
    // Git must not stage the pool, and can read only a file that has a rule.
    if !pool.nameless.is_empty() && DirBuilder::new().mode(0o711).create(&pool.path).is_ok() {
        fs::write(name_next(pool, ".gitignore")?, "*")?;
    }
    let name = format!("p{}", pool.nameless.len());
    name_next(pool, &name)
}

fn name_next(pool: &mut Pool, name: &str) -> io::Result<PathBuf> {
    let Some(file) = pool.nameless.pop() else {
        return Err(io::Error::other("too many new programs are running at once; make their directory before the run"));
    };
    let (from, path) = (format!("/proc/self/fd/{}", file.as_raw_fd()), pool.path.join(name));
    linkat(AT_FDCWD, from.as_str(), AT_FDCWD, &path, AtFlags::AT_SYMLINK_FOLLOW)?;
    Ok(path)
}

/// A lease tells whether anyone has the file open. Where there are none, it is at least known not to be running.
fn is_idle(file: &Path) -> bool {
    match File::open(file).map(|file| try_lease(file, libc::F_WRLCK)) {
        Ok(Ok(())) => true,
        Ok(Err(Errno::EAGAIN)) => false,
        _ => !File::options().write(true).open(file).is_err_and(|it| it.kind() == io::ErrorKind::ExecutableFileBusy),
    }
}

fn fill(in_pool: &Path, mut original: &File) -> io::Result<(OwnedFd, Metadata)> {
    let found = original.metadata()?;
    fs::set_permissions(in_pool, PermissionsExt::from_mode(0o600))?;
    let mut copy = File::options().write(true).truncate(true).open(in_pool)?;
    io::copy(&mut original, &mut copy)?;
    // Only root can give a file away, and only root's file can be someone else's.
    let _ = fchown(&copy, Some(found.uid()), Some(found.gid()));
    let _ = copy_attributes(format!("/proc/self/fd/{}", original.as_raw_fd()).as_ref(), &copy);
    copy.set_permissions(found.permissions())?;
    // Any write to the copy then changes its time, even within the same tick of the clock.
    let modified = found.modified()? - Duration::from_nanos(1);
    copy.set_times(FileTimes::new().set_accessed(found.accessed()?).set_modified(modified))?;
    Ok((open(in_pool, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?, copy.metadata()?))
}
