//! The run's own ids, mounts, processes and network.

use std::ffi::CStr;

use nix::{
    sched::CloneFlags,
    unistd::{getegid, geteuid},
};

use super::{
    claims::{Claims, Mechanism},
    mounts::MountTree,
};
use crate::{
    policy::names::{Network, Protection},
    sandbox::boundary::Boundary,
};

/// The id that root gets in a sandbox that nests: mapping id 0 a second time takes a capability.
const NESTED_ROOT_ID: u32 = 1000;

/// Whose capabilities build the namespaces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Authority {
    /// The caller's own, as root has them.
    Caller,
    UserNamespace,
}

pub(crate) struct Namespaces {
    /// The namespaces to fork into.
    pub flags: CloneFlags,
    /// The files to write, in order, that map the user's ids. None without a user namespace.
    pub id_maps: Vec<(&'static CStr, String)>,
    pub tree: MountTree,
    pub has_loopback: bool,
    /// The process id after which the run's start. Runs share a `/tmp`, and programs name files there by their ids.
    pub last_pid: String,
}

impl Namespaces {
    pub(super) fn new(boundary: &Boundary, authority: Authority, tree: MountTree, claims: &mut Claims) -> Self {
        let mut flags = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC;
        claims.hold(&[Protection::Signals, Protection::ProcessTree], Mechanism::Namespaces);
        if boundary.network.mode != Network::Open {
            flags |= CloneFlags::CLONE_NEWNET;
            claims.hold(&[Protection::Network, Protection::HostSockets], Mechanism::Namespaces);
        }
        let mut id_maps = Vec::new();
        if authority == Authority::UserNamespace {
            flags |= CloneFlags::CLONE_NEWUSER;
            let map =
                |id: u32| format!("{} {id} 1", if boundary.options.nests && id == 0 { NESTED_ROOT_ID } else { id });
            id_maps = vec![
                (c"/proc/self/uid_map", map(geteuid().as_raw())),
                (c"/proc/self/setgroups", "deny".to_owned()),
                (c"/proc/self/gid_map", map(getegid().as_raw())),
            ];
        }
        let last_pid = (300 + getrandom::u32().unwrap_or_default() % 30_000).to_string();
        Self { flags, id_maps, tree, last_pid, has_loopback: boundary.network.mode == Network::Loopback }
    }
}
