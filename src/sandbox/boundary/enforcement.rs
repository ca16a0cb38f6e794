//! How far one sandbox holds the boundary's hidden and protected files.

use crate::policy::names::Protection;
use crate::sandbox::plan::ancestors::GuardedAncestors;
use crate::sandbox::plan::kernel::{Kernel, Tier};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileEnforcement {
    pub tier: Tier,
    /// Even inside a write grant.
    pub hides: bool,
    pub protects: bool,
    /// Whether a file that is out of sight can have a copy in its place.
    pub shows_copies: bool,
}

impl FileEnforcement {
    pub(crate) fn new(tier: Tier, ancestors: &GuardedAncestors, host: &Kernel) -> Self {
        let holds = |protection| tier == Tier::Namespaces || ancestors.guards.contains(&protection);
        let shows_copies = tier == Tier::Namespaces || (tier == Tier::Shared && host.broker.is_ok() && host.abi() > 0);
        Self { tier, hides: holds(Protection::HiddenFiles), protects: holds(Protection::ProtectedFiles), shows_copies }
    }

    /// What holds in both.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            tier: if other.tier == Tier::Namespaces { self.tier } else { other.tier },
            hides: self.hides && other.hides,
            protects: self.protects && other.protects,
            shows_copies: self.shows_copies && other.shows_copies,
        }
    }
}
