//! Everything that comes before the sandbox is built: the same for `run` and `check`.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::asked::Asked;
use super::boundary;
use super::findings::Findings;
use super::profiles::{self, Toolkit};
use super::request::{Request, words_of};
use super::site::Site;
use crate::error::Result;
use crate::policy::grants::Grants;
use crate::policy::names::{Network, Protection, SandboxMode};
use crate::policy::outcome::{ProtectionReport, ProtectionState, SandboxReport};
use crate::policy::syntax::{Script, Step};
use crate::policy::{Refusal, denylist};
use crate::process::Unstarted;
use crate::redact::{Redactor, Secrets};
use crate::sandbox::Boundary;
use crate::workspace::programs::SearchPath;

pub(super) struct Prepared {
    pub site: Site,
    pub asked: Asked,
    pub redactor: Redactor,
    pub warnings: Vec<String>,
    /// A refusal that a missing protection would outrank. [`Self::check_floor`] gives it.
    pub postponed: Option<Refusal>,
}

/// What a request gets only once policy has allowed it.
pub(super) struct Authorized {
    pub scripts: Vec<Script>,
    pub toolkit: Toolkit,
    pub boundary: Boundary,
}

pub(super) fn prepare(request: &Request) -> Result<(Prepared, Result<Authorized, Refusal>)> {
    let site = Site::of(request)?;
    let asked = Asked::read(&site, request)?;
    let findings = Findings::gather(&site, &asked.grants)?;
    let mut warnings = site.config.warnings.clone();
    warnings.extend(site.state.fallback_notice.clone());
    let mut secrets = known_secrets(request, &asked.grants, &mut warnings);
    secrets.add_arguments(&words_of(&asked.text));
    findings.add_secrets(&site, &mut secrets);
    let redactor = redactor_with(secrets, &site, request)?;

    let (mut decided, mut postponed) = (asked.check_standing(&site, request)?, None);
    if decided.is_ok() {
        decided = asked.check_command(&site, request);
        if asked.grants.mode == Some(SandboxMode::Required) || !asked.grants.require.is_empty() {
            postponed = std::mem::replace(&mut decided, Ok(())).err();
        }
    }
    let verdict = match decided.and_then(|()| asked.scripts.clone()) {
        Err(refusal) => Err(refusal),
        Ok(scripts) => {
            let toolkit = profiles::select(&site, &asked.grants, &scripts)?;
            let boundary = boundary::build(&site, request, &asked.grants, &toolkit, &findings)?;
            Ok(Authorized { scripts, toolkit, boundary })
        }
    };
    if verdict.as_ref().is_ok_and(|allowed| allowed.boundary.granted(&site.cwd).is_none()) && !site.has_workspace() {
        warnings.push(format!(
            "{} is never a workspace, so the command cannot use it; change to a project, or pass --read or --write",
            site.cwd.display()
        ));
    }
    if asked.grants.net == Some(Network::None) && !asked.grants.hosts.is_empty() {
        warnings.push("with the network at `none`, the granted hosts cannot be reached; use --net loopback".into());
    }
    Ok((Prepared { site, asked, redactor, warnings, postponed }, verdict))
}

/// A repository's own patterns must not blank the record of what it ran.
pub(super) fn redactor_with(secrets: Secrets, site: &Site, request: &Request) -> Result<Redactor> {
    match request.vouches_for_config() {
        true => Redactor::new(secrets, &site.config.redact),
        false => Redactor::wary(secrets, &site.config.redact),
    }
}

/// The redactor that a run of `request` would get, and warnings about it.
pub(crate) fn redactor_for(request: &Request, site: &Site) -> Result<(Redactor, Vec<String>)> {
    let (mut grants, mut warnings) = (site.config.grants_for(None, &site.workspace), Vec::new());
    grants.merge(&request.grants);
    let mut secrets = known_secrets(request, &grants, &mut warnings);
    Findings::gather(site, &grants)?.add_secrets(site, &mut secrets);
    Ok((Redactor::new(secrets, &site.config.redact)?, warnings))
}

/// For a request that could not be read in full: whatever can be known of its secrets all the same.
pub(crate) fn fallback_redactor(request: &Request) -> Redactor {
    let Ok(site) = Site::of(request).or_else(|_| Site::around(request)) else { return bare_redactor(request) };
    let mut grants = site.config.grants_for(None, &site.workspace);
    grants.merge(&request.grants);
    let mut secrets = known_secrets(request, &grants, &mut Vec::new());
    if let Ok(findings) = Findings::gather(&site, &Grants::default()) {
        findings.add_secrets(&site, &mut secrets);
    }
    redactor_with(secrets.clone(), &site, request).unwrap_or_else(|_| Redactor::with_defaults(secrets))
}

/// Reads no file.
pub(crate) fn bare_redactor(request: &Request) -> Redactor {
    Redactor::with_defaults(known_secrets(request, &request.grants, &mut Vec::new()))
}

/// The secrets that can be known without reading a file.
pub(super) fn known_secrets(request: &Request, grants: &Grants, warnings: &mut Vec<String>) -> Secrets {
    let mut secrets = request.known_secrets.clone();
    let literals = || grants.env.iter().filter_map(|grant| Some((OsString::from(&grant.name), grant.value.clone()?)));
    secrets.add_environment(env::vars_os().chain(literals()));
    secrets.add_arguments(&request.target.words());
    for name in &grants.secrets {
        let literal = literals().rfind(|(granted, _)| granted == name.as_str()).map(|(_, value)| value);
        match literal.or_else(|| env::var_os(name)) {
            None => warnings.push(format!("the secret {name} is not set, so it is not passed")),
            Some(value) if !secrets.add_value(value.as_bytes()) => {
                warnings.push(format!("the secret {name} is too short to mask safely; it is passed, and may show"))
            }
            Some(_) => {}
        }
    }
    secrets
}

impl Prepared {
    /// The file that a step will execute. Its words are judged again, now that their globs are expanded.
    pub(super) fn admit(&self, toolkit: &Toolkit, step: &Step, argv: &[OsString]) -> Result<PathBuf, Unstarted> {
        if step.words.iter().any(|word| word.glob.is_some()) {
            self.asked.check_denylist(&self.site, argv).map_err(Unstarted::Refused)?;
        }
        let name = argv.first().ok_or(Unstarted::NotOnPath)?;
        if name.as_bytes().contains(&b'/') {
            return Ok(name.into());
        }
        let granted = self.asked.grants.env.iter().filter_map(|grant| Some((&grant.name, grant.value.as_ref()?)));
        let assigned =
            granted.chain(step.env.iter().map(|(name, value)| (name, value))).rfind(|(name, _)| *name == "PATH");
        let own = assigned.map(|(_, value)| {
            SearchPath(env::split_paths(value).map(|directory| self.site.cwd.join(directory)).collect())
        });
        let (path, workspace) = (own.as_ref().unwrap_or(&toolkit.path), &self.site.workspace);
        let text = name.to_string_lossy();
        let guarded = denylist::has_rules_for(&text) || self.site.config.deny.iter().any(|rule| rule.program == text);
        path.find(name, workspace, guarded).or_else(|| path.find_unusable(name, workspace)).ok_or(Unstarted::NotOnPath)
    }

    /// Refuses a sandbox that lacks a protection which the request insists on, and then gives the
    /// refusal that waited for this check.
    pub(super) fn check_floor(&self, report: &SandboxReport) -> Result<(), Refusal> {
        let grants = &self.asked.grants;
        let core = Protection::CORE.iter().filter(|_| report.mode == SandboxMode::Required);
        let required: Vec<_> = core.chain(&grants.require).collect();
        let lacking = report.protections.iter().filter(|(protection, held)| {
            let holds = held.state == ProtectionState::Enforced
                || (held.state == ProtectionState::NotRequested && report.mode != SandboxMode::Off);
            required.contains(protection) && !holds
        });
        match describe_gaps(lacking.map(|(protection, held)| (*protection, held))) {
            Some((_, gaps)) => Err(Refusal::new(
                "sandbox-required",
                format!("required but not enforced: {gaps}; `palisade doctor` shows the cure"),
            )),
            None => self.postponed.clone().map_or(Ok(()), Err),
        }
    }

    /// The one line about protections that do not hold.
    pub(super) fn gap_warning(&self, report: &SandboxReport) -> Option<String> {
        if report.mode == SandboxMode::Off {
            return Some(
                "the sandbox is off, so the command can do whatever you can; drop `--sandbox off` to confine it".into(),
            );
        }
        let (names, gaps) =
            describe_gaps(report.gaps().filter(|(protection, _)| !self.asked.grants.accept_gap.contains(protection)))?;
        Some(format!("not enforced: {gaps}; see `palisade doctor`, or pass --accept-gap {names}"))
    }
}

/// The names as a flag takes them, and the names grouped by their cause.
fn describe_gaps<'a>(gaps: impl Iterator<Item = (Protection, &'a ProtectionReport)>) -> Option<(String, String)> {
    let mut by_cause: Vec<(&str, Vec<&str>)> = Vec::new();
    for (protection, held) in gaps {
        let cause = held.reason.as_deref().unwrap_or_default();
        match by_cause.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, names)) => names.push(protection.as_str()),
            None => by_cause.push((cause, vec![protection.as_str()])),
        }
    }
    let names: Vec<_> = by_cause.iter().map(|(_, names)| names.join(",")).collect();
    let gaps: Vec<_> = by_cause.iter().map(|(cause, names)| format!("{} ({cause})", names.join(", "))).collect();
    (!names.is_empty()).then(|| (names.join(","), gaps.join("; ")))
}
