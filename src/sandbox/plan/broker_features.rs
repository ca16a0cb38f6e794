//! What the broker has to do in one run.

use super::{
    ancestors::{GuardedAncestors, Part},
    kernel::{ABI_TRUNCATE, ABI_UNIX, Kernel},
    privileges::RootCapabilities,
};
use crate::{
    policy::names::{Network, Protection},
    sandbox::boundary::{
        Boundary,
        enforcement::{FileEnforcement, Tier},
    },
};

/// The work that falls to the broker, because no namespace or Landlock rule does it here.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BrokerFeatures {
    /// Keep TCP and UDP on loopback, between the run's own sockets.
    pub tcp: bool,
    /// Hand the proxy the name lookups, so that a refused one fails at once and its name is known.
    pub lookups: bool,
    /// Hand the proxy the connections that would leave the run.
    pub redirects: bool,
    pub unix: bool,
    pub metadata: bool,
    pub truncate: bool,
    /// The run's own `/tmp`, shared memory, System V objects and ptys, and the names in the guarded ancestors.
    pub shared: bool,
    /// What is new in `/tmp` or beside a hidden file has no rule, even for reading.
    pub reads: bool,
    /// Tell `stat` that some files are absent.
    pub looks: bool,
    /// Answer `open` and `stat` with the copies of the files that hold secrets.
    pub copies: bool,
    /// Note the files that the command writes, and the services that it is refused.
    pub traces_effects: bool,
    /// Answer for the directories above a grant.
    pub listings: bool,
    pub signals: bool,
    /// Make tools' directories in the private home.
    pub home: bool,
    /// Renames from one write grant to another.
    pub renames: bool,
    /// Act as whichever user makes the call.
    pub users: bool,
    pub observe: bool,
    /// Note the attempts to change a protected file, even if nothing else is observed.
    pub protected: bool,
    /// Refuse nothing and perform nothing: only note what a confined run would have been refused.
    pub dry_run: bool,
}

impl BrokerFeatures {
    pub(super) fn new(boundary: &Boundary, host: &Kernel, tier: Tier, ancestors: &GuardedAncestors) -> Self {
        let (abi, root_capabilities) = (host.abi(), RootCapabilities::of(boundary));
        let lookups = boundary.network.mode == Network::Loopback;
        let redirects = lookups && boundary.network.proxy;
        let enforcement = FileEnforcement::new(tier, ancestors, host);
        let copies = boundary.files.hidden.values().any(|hidden| boundary.files.shows_a_copy(hidden, enforcement));
        let serves_tmp = abi > 0 && boundary.files.tmp.is_some();
        match (tier, &host.broker) {
            (Tier::Off, Ok(())) if boundary.options.dry_run.is_some() => {
                Self { observe: true, dry_run: true, ..Self::default() }
            }
            (Tier::Off, _) | (_, Err(_)) => Self::default(),
            (Tier::Namespaces, Ok(())) => Self {
                // A sandbox inside has mounts of its own, which the broker would go round.
                renames: !boundary.options.nests,
                lookups,
                redirects,
                home: boundary.files.private_home.is_some(),

                users: root_capabilities == RootCapabilities::Users,
                observe: boundary.options.observe,
                protected: boundary.options.mutates_git && !boundary.options.nests,
                traces_effects: !boundary.options.nests,
                ..Self::default()
            },
            (Tier::Shared, Ok(())) => Self {
                tcp: boundary.network.mode == Network::Loopback,
                lookups,
                redirects,
                unix: abi < ABI_UNIX || host.scopes.is_err(),
                metadata: abi > 0,
                truncate: (1..ABI_TRUNCATE).contains(&abi) || !ancestors.is_empty() || serves_tmp,
                shared: abi > 0,
                home: boundary.files.private_home.is_some() && abi > 0,
                reads: ancestors.has(Part::AboveHidden)
                    || copies
                    || serves_tmp
                    || (abi > 0 && boundary.files.lists_above),
                copies,
                traces_effects: abi > 0,
                looks: ancestors.has(Part::AboveHidden) || (abi > 0 && !boundary.files.passed_over.is_empty()),
                protected: boundary.options.mutates_git && ancestors.guards.contains(&Protection::ProtectedFiles),
                listings: abi > 0 && boundary.files.lists_above,
                signals: host.scopes.is_err(),

                users: root_capabilities == RootCapabilities::Users,
                observe: boundary.options.observe,
                ..Self::default()
            },
        }
    }
}
