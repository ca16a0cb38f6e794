//! What a gap in a protection means for a request: a refusal, a warning or nothing.

use crate::{
    base::fix::{Fix, Message},
    policy::{
        Check, Refusal,
        grants::Grants,
        names::{Protection, SandboxMode},
        outcome::{ProtectionReport, ProtectionState, SandboxReport},
    },
};

/// The protections without which the command must not start.
pub(super) fn protections(grants: &Grants) -> Vec<Protection> {
    let mut required = grants.require.clone();
    if grants.mode == Some(SandboxMode::Required) {
        required.extend(Protection::CORE);
    }
    required
}

pub(super) fn check(required: &[Protection], report: &SandboxReport) -> Check {
    let mut lacking = Gaps::default();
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
pub(super) fn warning(accepted: &[Protection], report: &SandboxReport) -> Option<Message> {
    if !report.mode.confines() {
        let state = match report.mode {
            SandboxMode::Observe => "this run is unconfined and only observed",
            _ => "the sandbox is off",
        };
        let lead = format!("{state}, so the command can do whatever you can; ");
        return Some(Message::new(lead, Fix::Confine(report.mode.as_str())));
    }
    let mut gaps = Gaps::default();
    for (protection, held) in report.gaps() {
        if !accepted.contains(&protection) {
            gaps.add(protection, held);
        }
    }
    if gaps.0.is_empty() {
        return None;
    }
    Some(format!("not enforced: {}; see `palisade doctor`, or pass --accept-gap {}", gaps.text(), gaps.names()).into())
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
