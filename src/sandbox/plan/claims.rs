//! What the mechanisms of one sandbox say that they hold. A protection that none of them holds is `missing`.

use std::collections::{BTreeMap, BTreeSet};

use crate::policy::{
    names::{Protection, SandboxMode, vocabulary},
    outcome::{ProtectionReport, ProtectionState, SandboxReport},
};

vocabulary! {
    /// What can hold a protection, in the order in which reports name them.
    pub(super) enum Mechanism as "mechanism" {
        LandlockFileRules = "landlock",
        Namespaces = "namespaces",
        Broker = "broker",
        Seccomp = "seccomp",
        LandlockPortsAndScopes = "landlock",
        NoNewPrivs = "no_new_privs",
        Capabilities = "capabilities",
        Monitor = "keeper",
        Cgroup = "cgroup",
        Rlimit = "rlimit",
    }
}

/// Of several reasons of one kind, the first is reported.
#[derive(Default)]
pub(crate) struct Claims {
    held: BTreeSet<(Protection, Mechanism)>,
    gaps: BTreeMap<Protection, String>,
    lacks: BTreeMap<Protection, String>,
    waivers: BTreeMap<Protection, String>,
    /// Ordinary things that will not work, to be said before the run.
    pub caveats: Vec<String>,
}

impl Claims {
    pub(super) fn hold(&mut self, protections: &[Protection], mechanism: Mechanism) {
        for &protection in protections {
            self.held.insert((protection, mechanism));
        }
    }

    /// There is a way round these protections, whoever holds them.
    pub(super) fn gap(&mut self, protections: &[Protection], reason: &str) {
        note(&mut self.gaps, protections, reason);
    }

    /// Why a mechanism does not hold these protections. It is reported only if no other does.
    pub(super) fn lack(&mut self, protections: &[Protection], reason: &str) {
        note(&mut self.lacks, protections, reason);
    }

    /// The run did not ask for these protections, or has nothing for them to protect.
    pub(super) fn waive(&mut self, protections: &[Protection], reason: &str) {
        note(&mut self.waivers, protections, reason);
    }

    pub(super) fn is_held(&self, protection: Protection) -> bool {
        self.held.iter().any(|(held, _)| *held == protection)
    }

    pub(crate) fn report(&self, mode: SandboxMode) -> SandboxReport {
        let protections = Protection::ALL.iter().map(|&protection| (protection, self.report_on(protection)));
        SandboxReport { mode, protections: protections.collect() }
    }

    fn report_on(&self, protection: Protection) -> ProtectionReport {
        let gap = self.gaps.get(&protection);
        if let Some(reason) = self.waivers.get(&protection) {
            let reason = Some(reason.clone());
            return ProtectionReport { state: ProtectionState::NotRequested, by: Vec::new(), reason };
        }
        if !self.is_held(protection) {
            let reason = self.lacks.get(&protection).or(gap).cloned();
            return ProtectionReport { state: ProtectionState::Missing, by: Vec::new(), reason };
        }
        let holders = self.held.iter().filter(|(held, _)| *held == protection);
        ProtectionReport {
            state: if gap.is_some() { ProtectionState::Partial } else { ProtectionState::Enforced },
            by: holders.map(|(_, mechanism)| mechanism.to_string()).collect(),
            reason: gap.cloned(),
        }
    }
}

fn note(reasons: &mut BTreeMap<Protection, String>, protections: &[Protection], reason: &str) {
    for &protection in protections {
        reasons.entry(protection).or_insert_with(|| reason.to_owned());
    }
}
