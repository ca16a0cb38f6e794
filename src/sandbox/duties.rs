//! What the broker has to do in one run.

use super::boundary::Boundary;
use super::cover::Cover;
use super::grants::Grant;
use super::host::{Host, Tier};
use super::landlock::{ABI_TRUNCATE, ABI_UNIX};
use super::privileges::Powers;
use super::spine::{Part, Spine};
use crate::policy::names::{Network, Protection};

/// The work that falls to the broker, because no namespace or Landlock rule does it here.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Duties {
    /// Keep TCP and UDP on loopback, between the run's own sockets.
    pub tcp: bool,
    /// Hand the proxy the connections and name lookups that would leave the run.
    pub detours: bool,
    pub unix: bool,
    pub metadata: bool,
    pub truncate: bool,
    /// The run's own `/tmp`, shared memory, System V objects and ptys, and the names in the spine.
    pub shared: bool,
    /// What is new beside a hidden file has no rule, even for reading.
    pub reads: bool,
    /// Tell `stat` that some files are absent.
    pub looks: bool,
    /// Answer `open` and `stat` with the copies of the files that hold secrets.
    pub copies: bool,
    /// Note the files that the command writes, and the services that it is refused.
    pub notes_effects: bool,
    /// Answer for the directories above a grant.
    pub listings: bool,
    pub signals: bool,
    /// Make tools' directories in the private home.
    pub home: bool,
    /// Renames from one write grant to another.
    pub renames: bool,
    /// Keep what root makes within its reach, since it has no capability.
    pub reach: bool,
    /// Act as whichever user makes the call.
    pub users: bool,
    pub observe: bool,
    /// Note the attempts to change a protected file, even if nothing else is observed.
    pub protected: bool,
    /// Refuse nothing and perform nothing: only note what a confined run would have been refused.
    pub rehearses: bool,
}

impl Duties {
    pub(super) fn new(boundary: &Boundary, host: &Host, tier: Tier, spine: &Spine) -> Self {
        let (abi, powers) = (host.abi(), Powers::of(boundary));
        let detours = boundary.proxy && boundary.net == Network::Loopback;
        let cover = Cover::new(tier, spine, host);
        let copies = boundary.hidden.values().any(|hidden| boundary.shows_a_copy(hidden, cover));
        match (tier, &host.broker) {
            (Tier::Off, Ok(())) if boundary.rehearses.is_some() => {
                Self { observe: true, rehearses: true, ..Self::default() }
            }
            (Tier::Off, _) | (_, Err(_)) => Self::default(),
            (Tier::Namespaces, Ok(())) => Self {
                // A sandbox inside has mounts of its own, which the broker would go round.
                renames: !boundary.nests
                    && (boundary.joins_temp || boundary.grants.iter().any(Grant::is_named_write_tree)),
                detours,
                home: boundary.private_home.is_some() && !boundary.starts_palisade,
                reach: powers == Powers::Withheld && !boundary.nests && !boundary.starts_palisade,
                users: powers == Powers::Users,
                observe: boundary.observe,
                protected: boundary.mutates_git && !boundary.nests,
                notes_effects: !boundary.nests && !boundary.starts_palisade,
                ..Self::default()
            },
            (Tier::Shared, Ok(())) => Self {
                tcp: boundary.net == Network::Loopback,
                detours,
                unix: abi < ABI_UNIX || host.scopes.is_err(),
                metadata: abi > 0,
                truncate: (1..ABI_TRUNCATE).contains(&abi) || !spine.is_empty(),
                shared: abi > 0,
                home: boundary.private_home.is_some() && abi > 0,
                reads: spine.has(Part::AboveHidden) || copies,
                copies,
                notes_effects: abi > 0,
                looks: spine.has(Part::AboveHidden) || (abi > 0 && !boundary.passed_over.is_empty()),
                protected: boundary.mutates_git && spine.guards.contains(&Protection::ProtectedFiles),
                listings: abi > 0 && boundary.lists_above,
                signals: host.scopes.is_err(),
                reach: powers == Powers::Withheld && abi > 0,
                users: powers == Powers::Users,
                observe: boundary.observe,
                ..Self::default()
            },
        }
    }
}
