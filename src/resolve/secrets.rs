//! The values to mask, and the redactor that masks them.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::place::Place;
use crate::config::profile::is_listed;
use crate::error::Result;
use crate::findings::{Findings, vouched_names};
use crate::policy::grants::Grants;
use crate::policy::hosts::CredentialRule;
use crate::policy::names::RedactMode;
use crate::redact::{Redactor, Secrets, Settings, Vouched};
use crate::request::Request;

/// Correctless's way to name another pattern file.
pub(crate) const PATTERN_SOURCE: &str = "REDACT_PATTERN_SOURCE";

impl Place {
    pub(crate) fn pattern_source(&self) -> Option<PathBuf> {
        self.variable(PATTERN_SOURCE).filter(|path| !path.is_empty()).map(|path| self.origin.join(path))
    }

    /// Without the user's defaults.
    pub(super) fn own_redact_settings(&self) -> Settings {
        Settings { source: self.pattern_source(), ..self.config.redact.clone() }
    }
}

/// The values of these names and globs are plain, however random they look.
pub(super) fn vouch(names: &[String], name: &str) -> Vouched {
    if is_listed(names, name) { Vouched::Yes } else { Vouched::No }
}

/// The secrets of a request, its environment and the files that were found. Also gives warnings.
pub(super) fn known(
    request: &Request,
    grants: &Grants,
    variables: &BTreeMap<OsString, OsString>,
    findings: Option<&Findings>,
) -> (Secrets, Vec<String>) {
    let (mut secrets, mut warnings) = (Secrets::default(), Vec::new());
    let vouched = findings.map_or_else(|| vouched_names(&[], grants), |found| found.secret_files.vouched().to_vec());
    for (name, value) in variables {
        let name = name.to_string_lossy();
        secrets.add_variable(&name, value.as_bytes(), vouch(&vouched, &name));
    }
    secrets.add_arguments(&request.target.words());
    for grant in &grants.env {
        if let Some(value) = &grant.value {
            secrets.add_variable(&grant.name, value.as_bytes(), Vouched::Yes);
        }
    }
    let values_of = |name: &'_ String| {
        let set = grants.literal(name).or(variables.get(OsStr::new(name))).map(|value| value.as_bytes().to_vec());
        let in_files = findings.map(|found| found.secret_files.values_of(name)).unwrap_or_default();
        Vec::from_iter(set.into_iter().chain(in_files.iter().map(|(_, value)| value.to_vec())))
    };
    for CredentialRule { name, .. } in &grants.credentials {
        for value in values_of(name) {
            secrets.add_value(&value);
        }
    }
    for name in &grants.secrets {
        let values = values_of(name);
        if values.is_empty() {
            warnings.push(format!("the secret {name} is not set, so it is not passed"));
        }
        for value in values {
            if !secrets.add_value(&value) {
                warnings.push(format!("the secret {name} is too short to mask safely; it is passed, and may show"));
            }
        }
    }
    if let Some(findings) = findings {
        findings.add_secrets(&mut secrets);
    }
    (secrets, warnings)
}

/// A repository's own patterns must not blank the record of what it ran.
pub(super) fn for_records(secrets: Secrets, place: &Place, request: &Request) -> Result<Redactor> {
    if request.vouches_for_config() {
        Redactor::new(secrets, &place.redact_settings())
    } else {
        Redactor::wary(secrets, &place.own_redact_settings(), &place.layers.defaults.redact)
    }
}

/// For what a command itself writes.
pub(crate) fn output_redactor(redactor: &Redactor, grants: &Grants) -> Redactor {
    match grants.redact.unwrap_or_default() {
        RedactMode::All => redactor.in_full(),
        RedactMode::Known => redactor.known_only(),
        RedactMode::Off => redactor.switched_off(),
    }
}

fn shared_grants(request: &Request, place: &Place) -> Grants {
    let mut grants = place.grants_for(None);
    grants.merge(&request.grants.anchored(&place.origin));
    grants
}

/// For text that no run produces: what a run of `request` would mask, and `more`. Also gives warnings.
pub(crate) fn redactor_for(request: &Request, place: &Place, more: &Secrets) -> Result<(Redactor, Vec<String>)> {
    let grants = shared_grants(request, place);
    let findings = place.findings(&grants)?;
    let (mut secrets, mut warnings) = known(request, &grants, &place.variables, Some(&findings));
    secrets.add_all(more);
    warnings.extend(findings.fault.map(|fault| format!("values in .env files may show: {fault}")));
    let redactor = Redactor::new(secrets, &place.redact_settings())?;
    warnings.extend_from_slice(redactor.warnings());
    Ok((redactor, warnings))
}

/// For a request that could not be read in full: whatever can be known of its secrets all the same.
pub(crate) fn fallback_redactor(request: &Request, place: Option<&Place>) -> Redactor {
    let Some(place) = place else {
        // With `--config-ref`, the config on the disk has no say.
        let configured = if request.config_ref.is_none() { Place::with_config(request).ok() } else { None };
        return match configured.or_else(|| Place::around(request).ok()) {
            Some(place) => fallback_redactor(request, Some(&place)),
            None => bare_redactor(request),
        };
    };
    let findings = place.findings(&Grants::default()).ok();
    let (secrets, _) = known(request, &shared_grants(request, place), &place.variables, findings.as_ref());
    for_records(secrets.clone(), place, request).unwrap_or_else(|_| Redactor::with_defaults(secrets))
}

/// Reads no file.
pub(crate) fn bare_redactor(request: &Request) -> Redactor {
    Redactor::with_defaults(known(request, &request.grants, &std::env::vars_os().collect(), None).0)
}
