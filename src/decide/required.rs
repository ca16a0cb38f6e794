//! What a gap in a protection means for a request: a refusal, a warning or nothing.

use crate::policy::grants::Grants;
use crate::policy::names::{Protection, SandboxMode};
use crate::policy::outcome::{ProtectionReport, ProtectionState, SandboxReport};
use crate::policy::{Check, Refusal};

/// The protections without which the command must not start.
pub(super) fn required(grants: &Grants) -> Vec<Protection> {
    let mut required = grants.require.clone();
    if grants.mode == Some(SandboxMode::Required) {
        required.extend(Protection::CORE);
    }
    required
}

pub(super) fn check(grants: &Grants, report: &SandboxReport) -> Check {
    let (required, mut lacking) = (required(grants), Gaps::default());
    for (protection, held) in &report.protections {
        let holds = match held.state {
            ProtectionState::Enforced => true,
            ProtectionState::NotRequested => report.mode.confines(),
            ProtectionState::Partial | ProtectionState::Missing => false,
        };
        if required.contains(protection) && !holds {
            lacking.add(*protection, held);
        }
    }
    if lacking.0.is_empty() {
        return Ok(());
    }
    Err(Refusal::unenforced(format!("required but not enforced: {}; `palisade doctor` shows the cure", lacking.text())))
}

/// The one line about protections that do not hold.
pub(super) fn warning(grants: &Grants, report: &SandboxReport) -> Option<String> {
    if report.mode == SandboxMode::Off {
        let text = "the sandbox is off, so the command can do whatever you can; drop `--sandbox off` to confine it";
        return Some(text.into());
    }
    if report.mode == SandboxMode::Observe {
        let text = "this run is unconfined and only observed, so the command can do whatever you can";
        return Some(format!("{text}; drop `--sandbox observe` to confine it"));
    }
    let mut gaps = Gaps::default();
    for (protection, held) in report.gaps() {
        if !grants.accept_gap.contains(&protection) {
            gaps.add(protection, held);
        }
    }
    if gaps.0.is_empty() {
        return None;
    }
    Some(format!("not enforced: {}; see `palisade doctor`, or pass --accept-gap {}", gaps.text(), gaps.names()))
}

/// The names of protections, grouped by the cause of their gap.
#[derive(Default)]
struct Gaps<'a>(Vec<(&'a str, Vec<&'static str>)>);

impl<'a> Gaps<'a> {
    fn add(&mut self, protection: Protection, held: &'a ProtectionReport) {
        let cause = held.reason.as_deref().unwrap_or_default();
        match self.0.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, names)) => names.push(protection.as_str()),
            None => self.0.push((cause, vec![protection.as_str()])),
        }
    }

    /// As a flag takes them.
    fn names(&self) -> String {
        self.0.iter().map(|(_, names)| names.join(",")).collect::<Vec<_>>().join(",")
    }

    fn text(&self) -> String {
        self.0.iter().map(|(cause, names)| format!("{} ({cause})", names.join(", "))).collect::<Vec<_>>().join("; ")
    }
}
