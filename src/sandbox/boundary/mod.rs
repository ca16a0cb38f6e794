//! What a run may reach, whatever the host can enforce.

pub(crate) mod copies;
pub(crate) mod enforcement;
pub(crate) mod files;
pub(crate) mod grants;
pub(crate) mod home;
mod network;
pub(crate) mod tmp;

pub(crate) use copies::FileCopy;
pub(crate) use enforcement::{FileEnforcement, Tier};
pub(crate) use files::{Files, Hidden, Permission, Role, Secrecy};
pub(crate) use grants::{Access, Grant, Layer, Origin};
pub(crate) use home::{PrivateHome, is_dotted};
pub(crate) use network::NetworkAccess;
pub(crate) use tmp::{MOUNT_POINT_MODE, Marks, Ownership, SHARED_MEMORY, TMP, Tmp};

use crate::policy::names::{Protection, SandboxMode};

#[derive(Debug, Clone, Default)]
pub(crate) struct Boundary {
    pub files: Files,
    pub network: NetworkAccess,
    pub limits: ResourceLimits,
    pub options: Options,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ResourceLimits {
    /// In bytes.
    pub max_memory: Option<u64>,
    pub max_procs: Option<u64>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    pub mode: SandboxMode,
    /// The gaps that the operator would rather have than pay for the broker's guard.
    pub accepted: Vec<Protection>,
    /// Whether the run is watched, to explain what it was refused.
    pub observe: bool,
    /// Under `--sandbox observe`, what a confined run gets on this host. Calls are judged as that would judge them.
    pub dry_run: Option<FileEnforcement>,
    /// Whether git may write its repository. It carries on when it cannot replace a protected file.
    pub mutates_git: bool,
    /// Whether root may become another user.
    pub multi_user: bool,
    /// Whether the command may build a sandbox of its own inside this one, where namespaces work.
    pub nests: bool,
}
