//! The Landlock ruleset: every right that the kernel and the crate share is denied, then the grants are added.

use std::error::Error as _;
use std::ffi::CString;
use std::os::fd::OwnedFd;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, RulesetAttr, RulesetError, Scope,
};

use super::ancestors::GuardedAncestors;
use super::claims::{Claims, Mechanism};
use super::failure::is_io_shortage;
use super::file_rules;
use super::kernel::{Kernel, Tier};
use super::preallocated::Pool;
use crate::base::error::{Result, bail};
use crate::policy::names::Network;
use crate::policy::names::Protection::{
    self, FsMetadata, FsRead, FsWrite, HiddenFiles, HostSockets, ProcessTree, ProtectedFiles, Signals,
};
use crate::sandbox::boundary::files::Boundary;
use crate::sandbox::boundary::grants::Access;

/// The first ABI that can allow a rename between directories.
pub(super) const ABI_RENAME: i32 = 2;
pub(super) const ABI_TRUNCATE: i32 = 3;
pub(super) const ABI_UNIX: i32 = 9;

pub(super) type Rights = BitFlags<AccessFs>;

pub(crate) struct Ruleset {
    pub fd: OwnedFd,
    /// The file rights that are denied unless granted. Empty where the view alone guards the files.
    pub files: Rights,
    /// Rules for directories that exist only after the fork.
    pub late: Vec<(CString, Rights)>,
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
        file_rules::add(self, boundary, tier, ancestors, pools, claims)?;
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

    pub(crate) fn guards_socket_files(&self) -> bool {
        self.files.contains(AccessFs::ResolveUnix)
    }

    /// A ruleset that grants nothing yet, and denies as much as this kernel accepts.
    /// `None` if Landlock has nothing to do, or does not work; `host` then says why.
    pub(super) fn new(boundary: &Boundary, host: &mut Kernel, tier: Tier, claims: &mut Claims) -> Result<Option<Self>> {
        while let Ok(version) = host.landlock {
            let abi = ABI::from(version);
            let files = match tier {
                // File rules would stop an inner sandbox from mounting, and under ABI 1 they break `rename`.
                Tier::Namespaces if boundary.nests || version < ABI_RENAME => BitFlags::EMPTY,
                _ => AccessFs::from_all(abi),
            };
            let ports = match tier {
                // No port is granted: only the broker binds and connects.
                Tier::Shared if boundary.net != Network::Open => AccessNet::from_all(abi),
                _ => BitFlags::EMPTY,
            };
            let scopes = if host.scopes.is_ok() { Scope::from_all(abi) } else { BitFlags::EMPTY };
            if files.is_empty() && scopes.is_empty() {
                break;
            }
            let cause = match deny(files, ports, scopes) {
                Ok(Some(fd)) => {
                    if !ports.is_empty() {
                        claims.hold(&[Protection::Network, HostSockets], Mechanism::LandlockPortsAndScopes);
                    }
                    if !scopes.is_empty() {
                        claims.hold(&[Signals], Mechanism::LandlockPortsAndScopes);
                    }
                    return Ok(Some(Self { fd, files, late: Vec::new() }));
                }
                Ok(None) => "no ruleset was created".to_owned(),
                Err(error) if error.source().and_then(|it| it.downcast_ref()).is_some_and(is_io_shortage) => {
                    bail!("cannot create the Landlock ruleset: {error}")
                }
                Err(error) => error.to_string(),
            };
            if scopes.is_empty() {
                host.lose_landlock(format!("Landlock is refused here ({cause})"));
            } else {
                // Some vendor kernels claim an ABI whose scopes they lack.
                host.scopes = Err(format!("this kernel refuses Landlock's scopes ({cause})"));
            }
        }
        Ok(None)
    }
}

fn deny(files: Rights, ports: BitFlags<AccessNet>, scopes: BitFlags<Scope>) -> Result<Option<OwnedFd>, RulesetError> {
    // The crate's default would drop a right silently.
    let mut ruleset = landlock::Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if !files.is_empty() {
        ruleset = ruleset.handle_access(files)?;
    }
    if !ports.is_empty() {
        ruleset = ruleset.handle_access(ports)?;
    }
    if !scopes.is_empty() {
        ruleset = ruleset.scope(scopes)?;
    }
    Ok(ruleset.create()?.into())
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
        return boundary.protected.iter().any(|path| boundary.holds_writable_file(path));
    }
    let mut hidden = boundary.hidden.values().filter(|hidden| hidden.secrecy.protection() == protection);
    hidden.any(|hidden| boundary.granted(&hidden.path) == Some(Access::Write))
}
