//! What a gap in a protection means for a request: a refusal, a warning or nothing.

use crate::{
    base::fix::{Fix, Message},
    facts::{Client, Facts, Nesting},
    policy::{
        Check, Refusal,
        names::{Protection, SandboxMode},
        outcome::{ProtectionReport, ProtectionState, SandboxReport},
    },
    sandbox::{FileEnforcement, Files, Permission, Secrecy},
};
use std::path::{Path, PathBuf};

/// The protections without which the command must not start.
pub(super) fn protections(Facts { grants, client, .. }: &Facts) -> Vec<Protection> {
    let mut required = grants.require.clone();
    if grants.mode == Some(SandboxMode::Required) {
        required.extend(Protection::CORE);
    }
    // Nobody reads the warnings of these runs.
    if matches!(client, Client::Wrapper { .. } | Client::Reviewer(_)) {
        required.extend([Protection::FsRead, Protection::FsWrite, Protection::Network]);
        if !matches!(client, Client::Reviewer(reviewer) if reviewer.nesting == Nesting::Allowed) {
            required.push(Protection::Syscalls);
        }
    }
    required
}

/// Whether the operator would rather run than keep a secret that the host cannot keep. A config needs trust to say so.
pub(super) fn puts_up_with_gaps(Facts { request, client, flags, grants, project, .. }: &Facts) -> bool {
    let is_chosen = flags.mode.or(project.layers.defaults.grants.mode).is_some() || request.vouches_for_config();
    let has_an_operator = !matches!(client, Client::Reviewer(_)) && request.stated_source().is_trusted();
    !grants.mode.unwrap_or_default().confines() || (has_an_operator && is_chosen && grants.mode.is_some())
}

/// One of the user's logins that exists. Only a host that confines no file leaves those open.
pub(super) fn a_login(Facts { project, toolchains, paths, .. }: &Facts) -> Option<PathBuf> {
    let templates = toolchains.profiles.iter().flat_map(|profile| &profile.credentials);
    let mut places = templates.filter_map(|template| project.expand(template));
    places.find(|path| paths.kind(path).is_some())
}

/// Refuses a sandbox that leaves `login`, or a hidden file, open to the command.
pub(super) fn check_secrets(
    (files, login): (&Files, Option<&Path>),
    accepted: &[Protection],
    report: &SandboxReport,
    enforcement: FileEnforcement,
) -> Check {
    let lacks = |protection| {
        let held = report.protections.get(&protection).filter(|held| held.state == ProtectionState::Missing);
        held.filter(|_| !accepted.contains(&protection))
    };
    let mut hidden = files.hidden.values().filter(|it| it.secrecy != Secrecy::System).map(|it| it.path.as_path());
    let (open, held) = match (lacks(Protection::FsRead), lacks(Protection::HiddenFiles)) {
        (Some(held), _) => (login.or(hidden.next()), held),
        (None, Some(held)) => (hidden.find(|path| files.permission(path, enforcement) >= Permission::Read), held),
        (None, None) => return Ok(()),
    };
    let Some(open) = open else { return Ok(()) };
    let cause = held.reason.as_deref().unwrap_or_default();
    let cure = "to run it all the same, pass --sandbox best-effort; `palisade doctor` shows the cure";
    Err(Refusal::unenforced(format!("this host cannot keep {} from the command ({cause}); {cure}", open.display())))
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
