//! Says how far each protection holds under a plan that has been applied. `enforced` must be true.

use landlock::AccessFs;
use nix::sys::resource::Resource;
use nix::unistd::getuid;

use super::boundary::{Access, Boundary, Secrecy};
use super::landlock::{ABI_RENAME, ABI_TCP, ABI_TRUNCATE};
use super::plan::Plan;
use crate::policy::names::{Network, Protection};
use crate::policy::outcome::ProtectionState::{self, Enforced, Missing, NotRequested, Partial};
use crate::policy::outcome::{ProtectionReport, SandboxReport};

const LANDLOCK: &str = "landlock";
const NAMESPACES: &str = "namespaces";
const SECCOMP: &str = "seccomp";
const BROKER: &str = "broker";
const KEPT_CAPABILITIES: &str =
    "root keeps CAP_DAC_OVERRIDE and CAP_FOWNER to work on another user's files; run as their owner to drop them";

pub(crate) fn report(boundary: &Boundary, plan: &Plan) -> SandboxReport {
    let applied = Applied::new(boundary, plan);
    let protections = Protection::ALL.iter().map(|&protection| (protection, applied.judge(protection))).collect();
    SandboxReport { mode: boundary.mode, protections }
}

/// Ordinary things that will not work under this plan, to be said before the run.
pub(crate) fn caveats(boundary: &Boundary, plan: &Plan) -> Vec<String> {
    let applied = Applied::new(boundary, plan);
    let mut caveats = Vec::new();
    if applied.files && applied.abi < ABI_RENAME {
        let fault = "Landlock ABI 1 refuses every rename between directories, which cargo and others need";
        caveats.push(format!("{fault}; use Linux 5.19 or later"));
    }
    if let (true, false, Err(reason)) = (plan.confines, applied.isolated, &plan.features.broker) {
        let servers = if boundary.net == Network::Loopback { "TCP, even on loopback, " } else { "" };
        if applied.files && applied.filtered {
            caveats.push(format!(
                "{servers}shared memory and ptys will not work: {reason}; start Palisade outside the other sandbox"
            ));
        }
    }
    caveats
}

struct Applied<'a> {
    boundary: &'a Boundary,
    plan: &'a Plan,
    isolated: bool,
    /// Landlock guards files.
    files: bool,
    scoped: bool,
    filtered: bool,
    abi: i32,
}

fn held(by: &[(&str, bool)]) -> ProtectionReport {
    let by = by.iter().filter(|(_, applies)| *applies).map(|(name, _)| (*name).to_owned()).collect();
    ProtectionReport { state: Enforced, by, reason: None }
}

fn unheld(state: ProtectionState, reason: impl Into<String>) -> ProtectionReport {
    ProtectionReport { state, by: Vec::new(), reason: Some(reason.into()) }
}

impl ProtectionReport {
    fn unless(self, gap: Option<String>) -> Self {
        match gap {
            Some(reason) if self.state == Enforced => Self { state: Partial, reason: Some(reason), ..self },
            _ => self,
        }
    }
}

impl<'a> Applied<'a> {
    fn new(boundary: &'a Boundary, plan: &'a Plan) -> Self {
        Self {
            boundary,
            plan,
            isolated: plan.is_isolated(),
            files: plan.ruleset.as_ref().is_some_and(|ruleset| !ruleset.files.is_empty()),
            scoped: plan.ruleset.is_some() && plan.features.scopes.is_ok(),
            filtered: plan.filter.is_some(),
            abi: *plan.features.landlock.as_ref().unwrap_or(&0),
        }
    }

    /// The cause of a gap: that namespaces are missing, and `also` what would have stood in for them.
    fn cause<T>(&self, also: &Result<T, String>) -> String {
        let causes = [self.plan.features.namespaces.as_ref().err(), also.as_ref().err()];
        causes.into_iter().flatten().cloned().collect::<Vec<_>>().join(" and ")
    }

    /// With neither, the command can take over a process outside, and act through it.
    fn open_to_takeover(&self) -> Option<String> {
        (!self.isolated && !self.files).then(|| self.cause(&self.plan.features.landlock))
    }

    /// Without the filter, a command in the view can make namespaces and use socket families that none holds.
    fn unfiltered(&self) -> Option<String> {
        self.plan.features.seccomp.clone().err()
    }

    fn judge(&self, protection: Protection) -> ProtectionReport {
        let features = &self.plan.features;
        match protection {
            Protection::Limits => self.limits(),
            _ if !self.plan.confines => unheld(NotRequested, "the sandbox is off"),
            Protection::FsRead => self.file_rules().unless(self.uncarved(true)),
            Protection::FsWrite => self.writes(),
            Protection::FsMetadata if self.isolated || self.plan.duties.metadata => {
                held(&[(NAMESPACES, self.isolated), (BROKER, !self.isolated)])
            }
            Protection::FsMetadata => {
                unheld(Missing, self.open_to_takeover().unwrap_or_else(|| self.cause(&features.broker)))
            }
            Protection::HiddenFiles => self.hidden_files(),
            Protection::ProtectedFiles => self.protected_files(),
            Protection::Network | Protection::HostSockets if self.boundary.net == Network::Open => {
                unheld(NotRequested, "the network is open")
            }
            Protection::Network => self.network(),
            Protection::HostSockets => self.host_sockets(),
            Protection::Signals if self.isolated || self.scoped => {
                held(&[(NAMESPACES, self.isolated), (LANDLOCK, self.scoped)])
            }
            Protection::Signals if self.plan.duties.signals => {
                held(&[(BROKER, true)]).unless(Some(self.cause(&features.scopes)))
            }
            Protection::Signals => unheld(Missing, self.cause(&features.scopes)),
            Protection::Syscalls => {
                self.unfiltered().map_or_else(|| held(&[(SECCOMP, true)]), |reason| unheld(Missing, reason))
            }
            Protection::Privileges => held(&[("no_new_privs", true), ("capabilities", true)])
                .unless((self.plan.kept_capabilities != 0).then(|| KEPT_CAPABILITIES.into())),
            Protection::ProcessTree => {
                held(&[(NAMESPACES, self.isolated), ("keeper", true)]).unless(match (self.isolated, self.scoped) {
                    (true, _) => None,
                    (false, true) => self.unfiltered(),
                    (false, false) => Some(self.cause(&features.scopes)),
                })
            }
        }
    }

    fn file_rules(&self) -> ProtectionReport {
        self.open_to_takeover().map_or_else(
            || held(&[(LANDLOCK, self.files), (NAMESPACES, self.isolated)]),
            |reason| unheld(Missing, reason),
        )
    }

    fn writes(&self) -> ProtectionReport {
        self.file_rules().unless(self.unfiltered().filter(|_| !self.isolated && self.abi < ABI_TRUNCATE))
    }

    /// Landlock cannot take a hole out of a writable tree.
    fn uncarved(&self, system: bool) -> Option<String> {
        let mut hidden = self.boundary.hidden.iter().filter(|hidden| (hidden.secrecy == Secrecy::System) == system);
        let exposed = hidden.any(|hidden| self.boundary.granted(&hidden.path) == Some(Access::Write));
        (exposed && !self.isolated).then(|| self.cause(&Ok(())))
    }

    fn hidden_files(&self) -> ProtectionReport {
        if self.boundary.hidden.iter().all(|hidden| hidden.secrecy == Secrecy::System) {
            return unheld(NotRequested, "there is no file to hide");
        }
        self.uncarved(false).map_or_else(|| self.file_rules(), |reason| unheld(Missing, reason))
    }

    fn protected_files(&self) -> ProtectionReport {
        let protected = &self.boundary.protected;
        if protected.is_empty() {
            unheld(NotRequested, "there is no file to protect")
        } else if !protected.iter().any(|path| self.boundary.holds_writable_file(path)) {
            self.writes()
        } else if self.isolated {
            held(&[(NAMESPACES, true)])
        } else {
            unheld(Missing, self.cause(&Ok(())))
        }
    }

    fn network(&self) -> ProtectionReport {
        let ports = self.files && !self.isolated && self.abi >= ABI_TCP;
        if !self.isolated && !self.filtered && !ports {
            return unheld(Missing, self.cause(&self.plan.features.seccomp));
        }
        let by =
            [(NAMESPACES, self.isolated), (BROKER, self.plan.duties.tcp), (SECCOMP, self.filtered), (LANDLOCK, ports)];
        held(&by).unless(self.unfiltered()).unless(self.open_to_takeover())
    }

    fn host_sockets(&self) -> ProtectionReport {
        let guards_paths =
            self.plan.ruleset.as_ref().is_some_and(|ruleset| ruleset.files.contains(AccessFs::ResolveUnix));
        // The view leaves out the host's sockets, but a read-only mount does not stop `connect`.
        let shown = self.boundary.grants.iter().find(|grant| {
            grant.explicit && !grant.kind.is_file() && self.boundary.granted(&grant.path) == Some(Access::Read)
        });
        let gap = shown.filter(|_| self.isolated && !guards_paths);
        self.network().unless(gap.map(|grant| {
            format!("sockets under {} can be reached (that takes Landlock ABI 9 to stop)", grant.path.display())
        }))
    }

    fn limits(&self) -> ProtectionReport {
        let limits = &self.plan.limits;
        let by = held(&[("cgroup", limits.uses_cgroup()), ("rlimit", !limits.rlimits.is_empty())]);
        let cause = self.plan.features.cgroup.clone().err().unwrap_or_default();
        let binds = |(resource, _): &(Resource, u64)| *resource != Resource::RLIMIT_NPROC || !getuid().is_root();
        if by.by.is_empty() {
            unheld(NotRequested, "no limit is set")
        } else if limits.rlimits.is_empty() {
            by.unless(
                (!self.isolated && !self.files)
                    .then(|| "the command can leave its cgroup, whose files are writable".into()),
            )
        } else if limits.uses_cgroup() || limits.rlimits.iter().any(binds) {
            by.unless(Some(format!("{cause}, and an rlimit does not bind the tree as a whole")))
        } else {
            unheld(Missing, format!("{cause}, and root ignores the process rlimit"))
        }
    }
}
