//! The files that a run may reach. Every path is real: absolute and free of links.

use super::tmp::Tmp;
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    copies::FileCopy,
    enforcement::{FileEnforcement, Tier},
    grants::{Access, Grant, GrantList},
    home::PrivateHome,
};
use crate::{base::paths::Resolved, policy::names::Protection};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Secrecy {
    /// Never part of the grant around it, such as `/etc/shadow`.
    System,
    Credential,
    /// Matched by this `--hide` pattern.
    Pattern(String),
}

impl Secrecy {
    /// The protection that is broken if such a file can be read.
    pub(crate) fn protection(&self) -> Protection {
        if *self == Self::System { Protection::FsRead } else { Protection::HiddenFiles }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Hidden {
    pub path: PathBuf,
    pub is_dir: bool,
    pub secrecy: Secrecy,
    /// What the command reads in its place.
    pub copy: Option<Arc<FileCopy>>,
}

/// Why a file is watched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Palisade, or the CI runner, takes orders from it.
    Policy,
    /// Git obeys or runs it.
    Git,
    /// Its values are masked, and only for as long as it is there.
    Hidden,
    /// `--protect` names it.
    Protected,
}

/// What a command can do with a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Permission {
    Nothing,
    /// It can read a copy that has stand-ins.
    ReadCopy,
    Read,
    Write,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Files {
    pub workspace: Option<PathBuf>,
    pub cwd: PathBuf,
    /// The home directory. It exists for the command, even with nothing granted in it.
    pub home: Option<PathBuf>,
    pub private_home: Option<PrivateHome>,
    /// Palisade's own directory for this run. It exists only while the run does.
    pub temp: PathBuf,
    /// Without it, the command's temporary files go with the run.
    pub tmp: Option<Tmp>,
    pub grants: GrantList,
    /// The links, as place and text, through which the grants are known.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// The files that are unreadable, though they lie inside a grant.
    pub hidden: BTreeMap<PathBuf, Hidden>,
    /// Unreadable settings, by the names that tools use. A tool stops at one that it can see, so they must look absent.
    pub passed_over: Vec<PathBuf>,
    /// Whether the directories above a grant must be listable. Where Landlock cannot allow that, they look empty.
    pub lists_above: bool,
    /// The files that can be neither written nor replaced, even inside a write grant.
    pub protected: BTreeSet<PathBuf>,
    /// The files that are compared before and after the run. They need not exist.
    pub watched: BTreeMap<PathBuf, Role>,
    /// Where these lists fall short of a protection, on any host.
    pub gaps: Vec<(Protection, String)>,
    /// Where all tools keep their directories, such as `~/.config`. Only a run that is observed knows them.
    pub xdg_directories: Vec<PathBuf>,
    /// The protected configs in which git may still change the settings that run no program.
    pub git_configs: BTreeSet<PathBuf>,
    /// The host's sockets that show in the mount tree and refuse. A client that finds no socket never connects.
    pub services: Vec<Resolved>,
    /// Where the mount tree has an empty directory for the run's own servers' sockets.
    pub empty_directories: Vec<Resolved>,
    /// The files that the mount tree shows as the user's own.
    pub adopted: Vec<(PathBuf, Arc<FileCopy>)>,
}

impl Files {
    /// What the command can do at the real `path`, in a sandbox with this `enforcement`.
    pub(crate) fn permission(&self, path: &Path, enforcement: FileEnforcement) -> Permission {
        let Some(granted) = self.granted(path) else { return Permission::Nothing };
        if let Some(hidden) = self.hiding(path).filter(|_| self.conceals(path, enforcement)) {
            return if self.shows_a_copy(hidden, enforcement) { Permission::ReadCopy } else { Permission::Nothing };
        }
        if granted == Access::Read || (enforcement.protects && self.protecting(path).is_some()) {
            return Permission::Read;
        }
        Permission::Write
    }

    /// What `$TMPDIR` names.
    pub(crate) fn tmpdir(&self) -> &Path {
        self.tmp.as_ref().map_or(&self.temp, |tmp| &tmp.tmpdir)
    }

    /// Takes out what was planned for directories that do not exist after all.
    pub(crate) fn forgo(&mut self, missing: &BTreeSet<PathBuf>) {
        self.grants.retain(|grant| !missing.contains(&grant.path));
        self.hidden.retain(|path, _| !missing.contains(path));
        self.protected.retain(|path| !missing.contains(path));
        self.tmp.take_if(|tmp| missing.contains(&tmp.tmpdir));
        self.private_home.take_if(|home| home.state.ancestors().any(|above| missing.contains(above)));
    }

    /// What hides `path`: the closest hidden entry, unless a closer grant opens it again.
    pub(crate) fn hiding(&self, path: &Path) -> Option<&Hidden> {
        let closest = path.ancestors().find_map(|above| self.hidden.get(above))?;
        let reopened =
            self.grants_over(path).any(|grant| grant.path != closest.path && grant.path.starts_with(&closest.path));
        (!reopened).then_some(closest)
    }

    /// Whether `path` is hidden or protected, lies in something that is, or holds something that is.
    pub(crate) fn overlaps_guarded(&self, path: &Path) -> bool {
        // Paths sort by component, so what lies beneath one comes right after it.
        let from = (Bound::Included(path), Bound::Unbounded);
        let next_hidden = self.hidden.range::<Path, _>(from).next().map(|(hidden, _)| hidden);
        let next_protected = self.protected.range::<Path, _>(from).next();
        [next_hidden, next_protected].iter().flatten().any(|next| next.starts_with(path))
            || path.ancestors().any(|above| self.hidden.contains_key(above) || self.protected.contains(above))
    }

    /// Whether a hidden `path` is really out of the command's sight.
    pub(crate) fn conceals(&self, path: &Path, enforcement: FileEnforcement) -> bool {
        enforcement.hides || (enforcement.tier == Tier::Shared && self.granted(path) != Some(Access::Write))
    }

    pub(crate) fn shows_a_copy(&self, hidden: &Hidden, enforcement: FileEnforcement) -> bool {
        hidden.copy.is_some() && enforcement.shows_copies && self.conceals(&hidden.path, enforcement)
    }

    /// What protects `path`, unless the operator named a write grant inside it.
    pub(crate) fn protecting(&self, path: &Path) -> Option<&Path> {
        let reopens = |protected: &Path, grant: &Grant| {
            grant.access == Access::Write && grant.path != protected && grant.path.starts_with(protected)
        };
        let mut around = path.ancestors().filter_map(|above| self.protected.get(above)).map(PathBuf::as_path);
        around.find(|protected| !self.grants_over(path).any(|grant| reopens(protected, grant)))
    }

    /// Whether a change of `path` during the run can be the command's doing.
    pub(crate) fn may_change(&self, path: &Path, enforcement: FileEnforcement) -> bool {
        enforcement.tier == Tier::Off
            || (self.holds_writable_file(path) && !(enforcement.hides && self.hiding(path).is_some()))
    }

    pub(crate) fn grants_over<'a>(&'a self, path: &Path) -> impl Iterator<Item = &'a Grant> {
        self.grants.over(path)
    }

    /// What the grants alone allow at `path`, before hiding and protecting.
    pub(crate) fn granted(&self, path: &Path) -> Option<Access> {
        if path.starts_with(&self.temp) {
            return Some(Access::Write);
        }
        self.grants_over(path).map(|grant| grant.access).max()
    }

    /// Whether something is granted at or beneath `path`, so that the mount tree has a directory there.
    pub(crate) fn leads_to_a_grant(&self, path: &Path) -> bool {
        let mut shown = self.grants.iter().map(|grant| &grant.path).chain(&self.home).chain([&self.cwd]);
        shown.any(|inner| inner.starts_with(path))
    }

    pub(crate) fn holds_writable_file(&self, path: &Path) -> bool {
        path.starts_with(&self.temp) || self.grants_over(path).any(Grant::holds_writable_files)
    }
}
