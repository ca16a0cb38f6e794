//! The Landlock ruleset: every right that the kernel and the crate share is denied, then the grants are added.

use std::{error::Error as _, ffi::CString, os::fd::OwnedFd};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, RulesetAttr, RulesetError, Scope,
};

use super::{
    claims::{Claims, Mechanism},
    failure::is_io_shortage,
    kernel::{ABI_RENAME, Kernel},
};
use crate::{
    base::error::{Result, bail},
    policy::names::{
        Network,
        Protection::{self, HostSockets, Signals},
    },
    sandbox::boundary::{Boundary, enforcement::Tier},
};

pub(super) type Rights = BitFlags<AccessFs>;

pub(crate) struct Ruleset {
    pub fd: OwnedFd,
    /// The file rights that are denied unless granted. Empty where the mount tree alone guards the files.
    pub files: Rights,
    /// Rules for directories that exist only after the fork.
    pub late: Vec<(CString, Rights)>,
}

impl Ruleset {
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
                Tier::Namespaces if boundary.options.nests || version < ABI_RENAME => BitFlags::EMPTY,
                _ => AccessFs::from_all(abi),
            };
            let ports = match tier {
                // No port is granted: only the broker binds and connects.
                Tier::Shared if boundary.network.mode != Network::Open => AccessNet::from_all(abi),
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
