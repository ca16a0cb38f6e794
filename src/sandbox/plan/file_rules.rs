//! Turns the grants into Landlock rules. Rules only add, so a hole in a tree means a rule for everything around it.

use crate::sandbox::boundary::{Origin, Ownership, TMP, Tmp};
use std::{
    ffi::CStr,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use landlock::{ABI, AccessFs, make_bitflags};
use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    sys::stat::Mode,
};

use super::{
    ancestors::{GuardedAncestors, Part, inode_of},
    claims::{Claims, Mechanism},
    kernel::{ABI_RENAME, Kernel},
    landlock::{Rights, Ruleset},
    preallocated::Pool,
};
use crate::{
    base::{
        error::{Context, Result},
        lookup::Kind,
    },
    policy::names::Protection::{
        self, FsMetadata, FsRead, FsWrite, HiddenFiles, HostSockets, ProcessTree, ProtectedFiles, Signals,
    },
    sandbox::boundary::{
        Boundary,
        enforcement::Tier,
        grants::{Access, Grant},
    },
    sys::{fs::c_path, security::landlock_allow},
};

const READ: Rights = make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir});

struct Rules<'a> {
    ruleset: &'a Ruleset,
    tier: Tier,
    /// Sorted. Empty where the mount tree masks them.
    hidden: Vec<&'a Path>,
    ancestors: &'a mut GuardedAncestors,
    claims: &'a mut Claims,
}

impl Ruleset {
    /// Adds the grants, and records what they hold.
    pub(super) fn grant(
        &mut self,
        boundary: &Boundary,
        tier: Tier,
        ancestors: &mut GuardedAncestors,
        pools: &[Pool],
        claims: &mut Claims,
    ) -> Result<()> {
        if self.files.is_empty() {
            return Ok(());
        }
        add(self, boundary, tier, ancestors, pools, claims)?;
        claims.hold(&[FsRead, FsWrite], Mechanism::LandlockFileRules);
        if tier == Tier::Namespaces || !is_left_open(boundary, ancestors, HiddenFiles) {
            claims.hold(&[HiddenFiles], Mechanism::LandlockFileRules);
        }
        if !is_left_open(boundary, ancestors, ProtectedFiles) {
            claims.hold(&[ProtectedFiles], Mechanism::LandlockFileRules);
        }
        if !self.files.contains(AccessFs::Refer) {
            let fault = "Landlock ABI 1 refuses every rename between directories, which cargo and others need";
            claims.caveats.push(format!("{fault}; use Linux 5.19 or later"));
        }
        Ok(())
    }
}

/// Where Landlock stands in for namespaces: what it cannot do, and what is lost if the host lacks it too.
pub(super) fn record_gaps_without_mounts(
    boundary: &Boundary,
    host: &Kernel,
    ancestors: &GuardedAncestors,
    claims: &mut Claims,
) {
    for protection in [FsRead, HiddenFiles, ProtectedFiles] {
        if host.landlock.is_err() || !is_left_open(boundary, ancestors, protection) {
            continue;
        }
        let stand_in = match &host.broker {
            Ok(()) if host.abi() < ABI_RENAME => Err("Landlock ABI 1 cannot guard a file in a writable tree".into()),
            Ok(()) => Err("--accept-gap does without the broker's guard".into()),
            lacking => lacking.clone(),
        };
        match protection {
            FsRead => claims.gap(&[protection], &host.why_neither(&stand_in)),
            _ => claims.lack(&[protection], &host.why_neither(&stand_in)),
        }
    }
    if host.landlock.is_err() {
        let reason = host.why_neither(&host.landlock);
        claims.lack(&[FsRead, FsWrite, FsMetadata, HiddenFiles, ProtectedFiles], &reason);
        // The command can take over a process outside, and act through it.
        claims.gap(&[Protection::Network, HostSockets], &reason);
    }
    if host.scopes.is_err() {
        claims.gap(&[Signals, ProcessTree], &host.why_neither(&host.scopes));
    }
}

/// Whether a rule for writing covers a file that `protection` is about.
fn is_left_open(boundary: &Boundary, ancestors: &GuardedAncestors, protection: Protection) -> bool {
    if ancestors.guards.contains(&protection) {
        return false;
    }
    if protection == ProtectedFiles {
        return boundary.files.protected.iter().any(|path| boundary.files.holds_writable_file(path));
    }
    let mut hidden = boundary.files.hidden.values().filter(|hidden| hidden.secrecy.protection() == protection);
    hidden.any(|hidden| boundary.files.granted(&hidden.path) == Some(Access::Write))
}

fn add(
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
    let names_a_tree = boundary.files.grants.iter().any(Grant::is_named_write_tree);
    let sockets = ruleset.files & AccessFs::ResolveUnix;
    let rights_of = |access, explicit: bool| match access {
        Access::Write if explicit || names_a_tree => write | sockets,
        Access::Write => write,
        Access::Read => READ,
    };
    // With namespaces, the rule for `/tmp` covers it.
    if tier != Tier::Namespaces || !boundary.files.temp.starts_with(TMP) {
        ruleset.late.push((c_path(&boundary.files.temp), rights_of(Access::Write, false)));
    }
    for pool in pools {
        ruleset.late.extend(pool.directories.iter().map(|path| (c_path(path), rights_of(Access::Write, false))));
        ruleset.late.extend(pool.programs.iter().chain(&pool.ignore_list).map(|path| (c_path(path), of_a_file(READ))));
        for file in &pool.nameless {
            landlock_allow(&ruleset.fd, file, of_a_file(READ).bits())
                .context(|| "cannot add a Landlock rule".into())?;
        }
    }
    // The mount tree's `/dev` holds only what is granted, so one rule will do unless a device may only be read.
    let is_device = |grant: &Grant| grant.path.starts_with("/dev");
    let rules_all_devices = tier == Tier::Namespaces
        && boundary
            .files
            .grants
            .iter()
            .all(|it| !is_device(it) || (it.origin == Origin::Toolchain && it.access == Access::Write));
    let mut hidden = Vec::new();
    if tier == Tier::Namespaces {
        ruleset.late.extend([(c"/".into(), AccessFs::ReadDir.into()), (c"/proc".into(), READ)]);
        // If these are the host's after all, their mounts are read-only or granted.
        let devices: &[&CStr] = if rules_all_devices { &[c"/dev"] } else { &[c"/dev/pts", c"/dev/shm"] };
        for path in devices.iter().chain(&[c"/tmp"]) {
            ruleset.late.push(((*path).into(), write));
        }
        ruleset.late.extend(boundary.files.empty_directories.iter().map(|it| (c_path(&it.real), write)));
        // A rule belongs to a file, so a grant of the real one does not cover its copy.
        for hidden in boundary.files.hidden.values().filter(|hidden| hidden.copy.is_some()) {
            if !boundary.files.grants_over(&hidden.path).any(|grant| grant.kind.is_dir()) {
                ruleset.late.push((c_path(&hidden.path), of_a_file(READ)));
            }
        }
        // The mount tree's root stands in for the host's.
        for grant in boundary.files.grants_over(Path::new("/")) {
            ruleset.late.push((c"/".into(), rights_of(grant.access, grant.is_named())));
        }
    } else {
        hidden.extend(boundary.files.hidden.keys().map(PathBuf::as_path));
    }
    let mut rules = Rules { ruleset, tier, hidden, ancestors, claims };
    if let Some(tmp) = boundary.files.tmp.as_ref().filter(|_| tier == Tier::Shared) {
        for directory in directories_in(tmp) {
            rules.allow(&directory, Kind::Directory, rights_of(Access::Write, false), Some(Part::Open))?;
        }
    }
    for grant in boundary.files.grants.iter().filter(|grant| !(rules_all_devices && is_device(grant))) {
        match grant.access {
            Access::Read => rules.allow_reading(&grant.path, grant.kind)?,
            Access::Write => rules.allow_writing(&grant.path, grant.kind, rights_of(grant.access, grant.is_named()))?,
        }
    }
    Ok(())
}

/// The directories that earlier runs left in the workspace's `/tmp`, wherever they are now.
fn directories_in(tmp: &Tmp) -> Vec<PathBuf> {
    let stored = fs::read_dir(&tmp.store).into_iter().flatten().flatten().map(|entry| entry.path());
    let marked = tmp.marks.all().into_iter().filter(|(_, ownership)| *ownership == Some(Ownership::Private));
    let mut directories: Vec<_> = stored.chain(marked.map(|(path, _)| path)).collect();
    directories.retain(|path| path.symlink_metadata().is_ok_and(|found| found.is_dir()));
    directories
}

fn of_a_file(rights: Rights) -> Rights {
    rights & AccessFs::from_file(ABI::from(i32::MAX))
}

impl Rules<'_> {
    fn allow_reading(&mut self, path: &Path, kind: Kind) -> Result<()> {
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

    fn allow_writing(&mut self, path: &Path, kind: Kind, rights: Rights) -> Result<()> {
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
                // The broker opens a file in a guarded ancestor for writing.
                None if !kind.is_dir() => {}
                _ => self.allow_writing(&entry, kind, rights)?,
            }
        }
        Ok(())
    }

    fn list(&mut self, directory: &Path) -> Result<Vec<(PathBuf, Kind)>> {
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
                found.push((entry.path(), Kind::of(kind)));
            }
        }
        Ok(found)
    }

    /// The broker will know the file as `part`.
    fn allow(&mut self, path: &Path, kind: Kind, rights: Rights, part: Option<Part>) -> Result<()> {
        if kind == Kind::Link {
            return Ok(());
        }
        let attempt = || format!("cannot add a Landlock rule for {}", path.display());
        let file = match open(path, OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty()) {
            // What has vanished, or is out of the user's own reach, needs no rule.
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => return Ok(()),
            opened => File::from(opened.context(attempt)?),
        };
        if self.tier == Tier::Shared && (!self.ancestors.is_empty() || part == Some(Part::Open)) {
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
