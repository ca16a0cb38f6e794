//! What a run may reach, whatever the host can enforce. Every path is real: absolute and free of links.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::copies::FileCopy;
use super::enforcement::FileEnforcement;
use super::grants::{Access, Grant, GrantList};
use super::home::PrivateHome;
use crate::base::paths::Resolved;
use crate::policy::hosts::{CredentialRule, HostRule};
use crate::policy::names::{Network, Protection, SandboxMode};
use crate::sandbox::plan::kernel::Tier;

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

#[derive(Debug, Clone, Default)]
pub(crate) struct Boundary {
    pub mode: SandboxMode,
    pub workspace: Option<PathBuf>,
    pub cwd: PathBuf,
    /// It exists for the command, even with nothing granted in it.
    pub home: Option<PathBuf>,
    pub private_home: Option<PrivateHome>,
    /// The private temp directory. It exists only while the run does.
    pub temp: PathBuf,
    pub grants: GrantList,
    /// The links, as place and text, through which the grants are known.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Unreadable, though inside a grant.
    pub hidden: BTreeMap<PathBuf, Hidden>,
    /// Unreadable settings, by the names that tools use. A tool stops at one that it can see, so they must look absent.
    pub passed_over: Vec<PathBuf>,
    /// The directories above a grant must be listable. Where Landlock cannot allow that, they look empty.
    pub lists_above: bool,
    /// Neither writable nor replaceable, even inside a write grant.
    pub protected: BTreeSet<PathBuf>,
    /// Those of them that are entries of a package cache.
    pub unpacked: BTreeSet<PathBuf>,
    /// Compared before and after the run. They need not exist.
    pub watched: BTreeMap<PathBuf, Role>,
    /// Where these lists fall short of a protection, on any host.
    pub gaps: Vec<(Protection, String)>,
    /// The gaps that the operator would rather have than pay for the broker's guard.
    pub accepted: Vec<Protection>,
    pub net: Network,
    pub hosts: Vec<HostRule>,
    /// Reached only through the proxy, which reads each request.
    pub fetch: Vec<HostRule>,
    pub credentials: Vec<CredentialRule>,
    /// Ports on which the host's loopback reaches the run's servers.
    pub publish: Vec<u16>,
    pub proxy: bool,
    /// The proxy reads some hosts' requests, so the command has to trust the run's authority.
    pub inspects: bool,
    /// The command installs, so a host that it is refused is likely to be one that it only downloads from.
    pub proposes_fetch: bool,
    pub max_memory: Option<u64>,
    pub max_procs: Option<u64>,
    /// Watch the run to explain what was refused.
    pub observe: bool,
    /// Under `--sandbox observe`, what a confined run gets on this host. Calls are judged as it would.
    pub dry_run: Option<FileEnforcement>,
    /// Where all tools keep their directories, such as `~/.config`. Known only to a run that is watched.
    pub xdg_directories: Vec<PathBuf>,
    /// Git may write its repository, and carries on when it cannot replace a protected file.
    pub mutates_git: bool,
    /// Nobody asked for the proxy: it is there to refuse a download at once, and to learn the host's name.
    pub proxy_only_refuses: bool,
    /// A rename between the temp directory and the workspace would work outside the sandbox, so it must inside.
    pub joins_temp: bool,
    /// The command names Palisade. A kernel allows one broker, so the one inside is left room for its own.
    pub starts_palisade: bool,
    /// Sockets that show in the view and refuse, as they do without one. A client that finds none never connects.
    pub services: Vec<Resolved>,
    /// Root may become another user.
    pub multi_user: bool,
    /// Where namespaces work, let the command build a sandbox of its own inside this one.
    pub nests: bool,
}

impl Boundary {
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

    /// Whether something is granted at or beneath `path`, so that the view has a directory there.
    pub(crate) fn leads_to_a_grant(&self, path: &Path) -> bool {
        let mut shown = self.grants.iter().map(|grant| &grant.path).chain(&self.home).chain([&self.cwd]);
        shown.any(|inner| inner.starts_with(path))
    }

    pub(crate) fn holds_writable_file(&self, path: &Path) -> bool {
        path.starts_with(&self.temp) || self.grants_over(path).any(Grant::holds_writable_files)
    }

    /// Every host that can be reached, on whatever terms.
    pub(crate) fn host_rules(&self) -> impl Iterator<Item = &HostRule> {
        self.hosts.iter().chain(&self.fetch).chain(self.credentials.iter().map(|credential| &credential.host))
    }

    /// The host's loopback services that are granted as plain TCP. One that gets a credential is not.
    pub(crate) fn granted_ports(&self) -> impl Iterator<Item = SocketAddr> {
        let granted = self.hosts.iter().flat_map(HostRule::loopback_addresses);
        granted.filter(|address| !self.credential_ports().any(|taken| taken == *address))
    }

    /// The host's loopback services that get a credential.
    pub(crate) fn credential_ports(&self) -> impl Iterator<Item = SocketAddr> {
        self.credentials.iter().flat_map(|credential| credential.host.loopback_addresses())
    }
}
