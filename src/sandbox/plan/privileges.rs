//! Which capabilities the command keeps: root's over files, and with `--multi-user` those over users.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use caps::{
    CapSet,
    Capability::{self, *},
    CapsHashSet,
};
use nix::{sys::stat::Mode, unistd::geteuid};

use super::claims::{Claims, Mechanism};
use crate::{
    policy::names::Protection::Privileges,
    sandbox::boundary::{Boundary, grants::Access},
};

const OVER_FILES: [Capability; 4] = [CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID];
/// All or none: without `CAP_KILL` the monitor could not end another user's process.
const OVER_USERS: [Capability; 3] = [CAP_SETUID, CAP_SETGID, CAP_KILL];

/// How much of root's power the command has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RootCapabilities {
    /// The caller has none to lose, or the command has no use for them.
    None,
    /// Landlock and the mounts hold them inside the grants.
    Files,
    /// Those over files, and becoming another user.
    Users,
}

impl RootCapabilities {
    pub(super) fn of(boundary: &Boundary) -> Self {
        if !geteuid().is_root() {
            return Self::None;
        }
        if boundary.options.multi_user && OVER_USERS.iter().all(|it| held_capabilities().contains(it)) {
            Self::Users
        } else if boundary.options.nests && !needs_override(boundary) {
            Self::None
        } else {
            Self::Files
        }
    }

    /// The mode of a directory that is the run's own. Where it has several users, they share it as they would `/tmp`.
    pub(super) fn scratch_mode(self) -> Mode {
        if self == Self::Users { Mode::from_bits_truncate(0o1777) } else { Mode::S_IRWXU }
    }
}

/// Whether `--multi-user` gives the capability of this name.
pub(crate) fn comes_with_multi_user(name: &str) -> bool {
    OVER_USERS.iter().any(|capability| capability.to_string() == name)
}

pub(crate) fn held_capabilities() -> CapsHashSet {
    caps::read(None, CapSet::Effective).unwrap_or_default()
}

/// The capabilities to keep, as bits.
pub(super) fn kept_capabilities(boundary: &Boundary, held: &CapsHashSet, claims: &mut Claims) -> u32 {
    claims.hold(&[Privileges], Mechanism::NoNewPrivs);
    claims.hold(&[Privileges], Mechanism::Capabilities);
    let mut wanted = match RootCapabilities::of(boundary) {
        RootCapabilities::None => Vec::new(),
        RootCapabilities::Files => OVER_FILES.to_vec(),
        RootCapabilities::Users => [&OVER_FILES[..], &OVER_USERS].concat(),
    };
    wanted.retain(|capability| held.contains(capability));
    if wanted.contains(&CAP_SETUID) {
        let names: Vec<_> = wanted.iter().map(Capability::to_string).collect();
        claims.gap(&[Privileges], &format!("root keeps {} under --multi-user", names.join(", ")));
    }
    wanted.iter().fold(0, |kept, capability| kept | capability.bitmask() as u32)
}

/// Whether root, once it has no capabilities, would be shut out of what it was granted by another owner.
pub(super) fn needs_override(boundary: &Boundary) -> bool {
    for grant in boundary.files.grants.iter() {
        let wanted = match (Some(&grant.path) == boundary.files.workspace.as_ref(), grant.access) {
            (false, _) if !grant.is_named() => continue,
            // Only in a sticky workspace, such as /tmp, are the other owners' files none of the command's business.
            (true, Access::Write) => 0o1002,
            (false, Access::Write) => 0o002,
            (_, Access::Read) => 0o004,
        };
        if shuts_out(&grant.path, wanted) || grant.path.ancestors().skip(1).any(|above| shuts_out(above, 0o001)) {
            return true;
        }
    }
    false
}

fn shuts_out(path: &Path, wanted: u32) -> bool {
    fs::metadata(path).is_ok_and(|found| found.uid() != 0 && found.mode() & wanted != wanted)
}
