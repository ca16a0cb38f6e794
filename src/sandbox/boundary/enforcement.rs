//! How far one sandbox holds the boundary's hidden and protected files.

/// What a run is built from, on this host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tier {
    /// The run has its own mounts, processes and network.
    Namespaces,
    /// It shares the host's, so Landlock and the broker stand in.
    Shared,
    /// `--sandbox off` or `observe`.
    Off,
}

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
    /// That of a sandbox with no gap, by which a boundary is judged before one is built.
    pub(crate) const WHOLE: Self = Self { tier: Tier::Namespaces, hides: true, protects: true, shows_copies: true };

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
