//! One layer of sandbox settings: a config table, a command's own table or the flags.

use super::images::ImageRule;
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    hosts::{CredentialRule, HostRule},
    names::{Capability, DifferenceKind, Network, Protection, RedactMode, SandboxMode},
};
use crate::base::paths;

/// The word that stands for the profiles' auto-run files in `protect`.
pub(crate) const AUTO_RUN: &str = "auto-run";

/// A variable for the child: Palisade's own value of it, or a literal one. Without a value, `name` can be a glob.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct EnvGrant {
    pub name: String,
    pub value: Option<OsString>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Grants {
    pub mode: Option<SandboxMode>,
    pub net: Option<Network>,
    /// Built-in names, or absolute paths of profile files.
    pub profiles: Vec<String>,
    /// Absolute, with links not yet resolved.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub hide: Vec<String>,
    pub unhide: Vec<String>,
    /// Globs of workspace files to make read-only, or `auto-run`.
    pub protect: Vec<String>,
    pub fail_on_change: bool,
    pub redact: Option<RedactMode>,
    /// Names or globs of variables that are kept back on purpose.
    pub withhold: Vec<String>,
    pub hosts: Vec<HostRule>,
    /// Hosts that can be downloaded from, and not uploaded to.
    pub fetch: Vec<HostRule>,
    pub credentials: Vec<CredentialRule>,
    /// Ports on which the host's loopback reaches the run's servers.
    pub publish: Vec<u16>,
    /// The images of which the run may start containers.
    pub containers: Vec<ImageRule>,
    pub env: Vec<EnvGrant>,
    pub secrets: Vec<String>,
    /// Names or globs of the variables that a command may set for a CI job's later steps.
    pub export: Vec<String>,
    pub require: Vec<Protection>,
    pub accept_gap: Vec<Protection>,
    pub accept_difference: Vec<DifferenceKind>,
    /// Ids of lifted denylist rules.
    pub allow_unsafe: Vec<String>,
    /// Capabilities that take no scope, such as `package.install` and `git.mutate`.
    pub capabilities: Vec<Capability>,
    /// Root keeps what it takes to become another user.
    pub multi_user: bool,
    pub timeout: Option<Duration>,
    /// Bytes.
    pub max_memory: Option<u64>,
    pub max_procs: Option<u64>,
}

impl Grants {
    /// Lays `later` on top: lists add up, and a later single value wins.
    pub(crate) fn merge(&mut self, later: &Self) {
        self.mode = later.mode.or(self.mode);
        self.net = later.net.or(self.net);
        self.timeout = later.timeout.or(self.timeout);
        self.max_memory = later.max_memory.or(self.max_memory);
        self.max_procs = later.max_procs.or(self.max_procs);
        self.profiles.extend_from_slice(&later.profiles);
        self.read.extend_from_slice(&later.read);
        self.write.extend_from_slice(&later.write);
        self.hide.extend_from_slice(&later.hide);
        self.unhide.extend_from_slice(&later.unhide);
        self.protect.extend_from_slice(&later.protect);
        self.fail_on_change |= later.fail_on_change;
        self.redact = later.redact.or(self.redact);
        self.withhold.extend_from_slice(&later.withhold);
        self.hosts.extend_from_slice(&later.hosts);
        self.fetch.extend_from_slice(&later.fetch);
        self.credentials.extend_from_slice(&later.credentials);
        self.publish.extend_from_slice(&later.publish);
        self.containers.extend_from_slice(&later.containers);
        self.env.extend_from_slice(&later.env);
        self.secrets.extend_from_slice(&later.secrets);
        self.export.extend_from_slice(&later.export);
        self.require.extend_from_slice(&later.require);
        self.accept_gap.extend_from_slice(&later.accept_gap);
        self.accept_difference.extend_from_slice(&later.accept_difference);
        self.allow_unsafe.extend_from_slice(&later.allow_unsafe);
        self.capabilities.extend_from_slice(&later.capabilities);
        self.multi_user |= later.multi_user;
    }

    /// With its relative paths started at `cwd`.
    pub(crate) fn anchored(&self, cwd: &Path) -> Self {
        let mut grants = self.clone();
        for path in grants.read.iter_mut().chain(&mut grants.write) {
            *path = paths::absolute(path, cwd);
        }
        for name in &mut grants.profiles {
            if name.contains('/') || name.ends_with(".toml") {
                *name = paths::normalize(&paths::absolute(name.as_ref(), cwd)).to_string_lossy().into_owned();
            }
        }
        grants
    }

    /// The value that the last grant of this variable sets it to.
    pub(crate) fn literal(&self, name: &str) -> Option<&OsString> {
        self.env.iter().rev().filter(|grant| grant.name == name).find_map(|grant| grant.value.as_ref())
    }

    pub(crate) fn names_a_host(&self) -> bool {
        !self.hosts.is_empty() || !self.fetch.is_empty() || !self.credentials.is_empty()
    }

    pub(crate) fn protects_auto_run(&self) -> bool {
        self.protect.iter().any(|glob| glob == AUTO_RUN)
    }

    pub(crate) fn profile_files(&self) -> Vec<PathBuf> {
        self.profiles.iter().filter(|name| name.starts_with('/')).map(PathBuf::from).collect()
    }

    pub(crate) fn has(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }
}
