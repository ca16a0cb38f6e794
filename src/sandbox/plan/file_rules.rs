//! Turns the grants into Landlock rules. Rules only add, so a hole in a tree means a rule for everything around it.

use std::fs::{self, File, FileType};
use std::io;
use std::path::{Path, PathBuf};

use landlock::{ABI, AccessFs, make_bitflags};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use super::ancestors::{GuardedAncestors, Part, inode_of};
use super::claims::Claims;
use super::kernel::Tier;
use super::landlock::{Rights, Ruleset};
use super::preallocated::Pool;
use crate::base::error::{Context, Result};
use crate::sandbox::boundary::files::Boundary;
use crate::sandbox::boundary::grants::{Access, Grant};
use crate::sys::fs::c_path;
use crate::sys::security::landlock_allow;

const READ: Rights = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});

struct Rules<'a> {
    ruleset: &'a Ruleset,
    /// Sorted. Empty where the view masks them.
    hidden: Vec<&'a Path>,
    ancestors: &'a mut GuardedAncestors,
    claims: &'a mut Claims,
}

pub(super) fn add(
    ruleset: &mut Ruleset,
    boundary: &Boundary,
    tier: Tier,
    ancestors: &mut GuardedAncestors,
    pools: &[Pool],
    claims: &mut Claims,
) -> Result<()> {
    // The run's own sockets need no right.
    let write = ruleset.files & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::ResolveUnix);
    // The host's sockets are part of what the operator names. Landlock refuses a rename that would gain a
    // right, so once a directory has this one, every writable directory needs it.
    let names_a_tree = boundary.grants.iter().any(Grant::is_named_write_tree);
    let sockets = ruleset.files & AccessFs::ResolveUnix;
    let rights_of = |access, explicit: bool| match access {
        Access::Write if explicit || names_a_tree => write | sockets,
        Access::Write => write,
        Access::Read => READ,
    };
    ruleset.late.push((c_path(&boundary.temp), rights_of(Access::Write, false)));
    for (path, access) in pools.iter().flat_map(Pool::ruled) {
        let rights = if access == Access::Write { rights_of(access, false) } else { of_a_file(READ) };
        ruleset.late.push((c_path(path), rights));
    }
    let mut hidden = Vec::new();
    if tier == Tier::Namespaces {
        ruleset.late.extend([(c"/".into(), AccessFs::ReadDir.into()), (c"/proc".into(), READ)]);
        // If these are the host's after all, their mounts are read-only or granted.
        for path in [c"/dev/pts", c"/tmp", c"/dev/shm"] {
            ruleset.late.push((path.into(), write));
        }
        // A rule belongs to a file, so a grant of the real one does not cover its copy.
        for hidden in boundary.hidden.values().filter(|hidden| hidden.copy.is_some()) {
            if !boundary.grants_over(&hidden.path).any(|grant| grant.kind.is_dir()) {
                ruleset.late.push((c_path(&hidden.path), of_a_file(READ)));
            }
        }
        // The view's root stands in for the host's.
        for grant in boundary.grants_over(Path::new("/")) {
            ruleset.late.push((c"/".into(), rights_of(grant.access, grant.explicit)));
        }
    } else {
        hidden.extend(boundary.hidden.keys().map(PathBuf::as_path));
    }
    let mut rules = Rules { ruleset, hidden, ancestors, claims };
    for grant in boundary.grants.iter() {
        match grant.access {
            Access::Read => rules.allow_reading(&grant.path, grant.kind)?,
            Access::Write => rules.allow_writing(&grant.path, grant.kind, rights_of(grant.access, grant.explicit))?,
        }
    }
    Ok(())
}

fn of_a_file(rights: Rights) -> Rights {
    rights & AccessFs::from_file(ABI::from(i32::MAX))
}

impl Rules<'_> {
    fn allow_reading(&mut self, path: &Path, kind: FileType) -> Result<()> {
        let next = self.hidden.partition_point(|hidden| *hidden < path);
        match self.hidden.get(next).filter(|hole| hole.starts_with(path)) {
            None => self.allow(path, kind, READ, None),
            Some(hole) if *hole == path => Ok(()),
            Some(_) => {
                self.allow(path, kind, AccessFs::ReadDir.into(), None)?;
                for (entry, kind) in self.list(path)? {
                    self.allow_reading(&entry, kind)?;
                }
                Ok(())
            }
        }
    }

    fn allow_writing(&mut self, path: &Path, kind: FileType, rights: Rights) -> Result<()> {
        let part = match self.ancestors.at(path) {
            Some(part @ (Part::AboveProtected | Part::AboveHidden)) => part,
            Some(Part::Protected) => return self.allow_reading(path, kind),
            // The broker knows it by its number too, which a rule keeps from being given to another file.
            // A program cannot run unless it can be read.
            Some(Part::Hidden) => return self.allow(path, kind, AccessFs::Execute.into(), Some(Part::Hidden)),
            _ => return self.allow(path, kind, rights, kind.is_dir().then_some(Part::Open)),
        };
        let above_hidden = part == Part::AboveHidden;
        self.allow(path, kind, if above_hidden { AccessFs::ReadDir.into() } else { READ }, Some(part))?;
        for (entry, kind) in self.list(path)? {
            match self.ancestors.at(&entry) {
                Some(Part::Protected) if !above_hidden => {}
                None if kind.is_file() && above_hidden => self.allow(&entry, kind, READ, Some(Part::Readable))?,
                // The broker opens a file of the spine for writing.
                None if !kind.is_dir() => {}
                _ => self.allow_writing(&entry, kind, rights)?,
            }
        }
        Ok(())
    }

    fn list(&mut self, directory: &Path) -> Result<Vec<(PathBuf, FileType)>> {
        let attempt = || format!("cannot list {} to guard a file in it", directory.display());
        let entries = match fs::read_dir(directory) {
            // A rule for the whole directory would cover the hole, so it gets none.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.claims.caveats.push(format!("{}, so nothing in it can be read; make it listable", attempt()));
                return Ok(Vec::new());
            }
            // Something that does not exist yet can be guarded too.
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(Vec::new());
            }
            listing => listing.context(attempt)?,
        };
        let mut found = Vec::new();
        for entry in entries {
            let entry = entry.context(attempt)?;
            // An entry with no type has vanished.
            if let Ok(kind) = entry.file_type() {
                found.push((entry.path(), kind));
            }
        }
        Ok(found)
    }

    /// The spine is told of the rule as `part`.
    fn allow(&mut self, path: &Path, kind: FileType, rights: Rights, part: Option<Part>) -> Result<()> {
        if kind.is_symlink() {
            return Ok(());
        }
        let attempt = || format!("cannot add a Landlock rule for {}", path.display());
        let file = match open(path, OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty()) {
            // What has vanished, or is out of the user's own reach, needs no rule.
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => return Ok(()),
            opened => File::from(opened.context(attempt)?),
        };
        if !self.ancestors.is_empty() {
            let found = file.metadata().context(attempt)?;
            // A rule for another name of a hidden file would be one for the file.
            if self.ancestors.of(inode_of(&found)) == Some(Part::Hidden) && part != Some(Part::Hidden) {
                return Ok(());
            }
            if let Some(part) = part {
                self.ancestors.mark(&found, part);
            }
        }
        let rights = if kind.is_dir() { rights } else { of_a_file(rights) };
        match landlock_allow(&self.ruleset.fd, file, rights.bits()) {
            // A directory has turned into a link, or it is a pipe or the like, which Landlock does not guard.
            Err(Errno::EINVAL | Errno::EBADFD) => Ok(()),
            added => added.context(attempt),
        }
    }
}
