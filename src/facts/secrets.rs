//! The values to mask, and the redactor that masks them.

use crate::base::error::bail;
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use super::project::{Project, vouched_names};
use crate::{
    base::{error::Result, glob::is_listed},
    config::request::Request,
    policy::{grants::Grants, hosts::CredentialRule, names::RedactMode},
    redact::{Redactor, Secrets, Settings, Vouched},
    scan::Scan,
};

/// Correctless's way to name another pattern file.
pub(crate) const PATTERN_SOURCE: &str = "REDACT_PATTERN_SOURCE";

impl Project {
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
    scan: Option<&Scan>,
) -> (Secrets, Vec<String>) {
    let (mut secrets, mut warnings) = (Secrets::default(), Vec::new());
    let vouched = scan.map_or_else(|| vouched_names(&[], grants), |found| found.secret_files.vouched().to_vec());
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
        let in_files = scan.map(|found| found.secret_files.values_of(name)).unwrap_or_default();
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
            secrets.add_declared(&value);
        }
    }
    if let Some(scan) = scan {
        scan.add_secrets(&mut secrets);
    }
    (secrets, warnings)
}

/// A repository's own patterns must not blank the record of what it ran.
pub(super) fn for_records(secrets: Secrets, project: &Project, request: &Request) -> Result<Redactor> {
    if request.vouches_for_config() {
        Redactor::new(secrets, &project.redact_settings())
    } else {
        Redactor::with_untrusted(secrets, &project.own_redact_settings(), &project.layers.defaults.redact)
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

fn shared_grants(request: &Request, project: &Project) -> Grants {
    let mut grants = project.grants_for(None);
    grants.merge(&request.grants.anchored(&project.origin));
    grants
}

/// For text that no run produces: what a run of `request` would mask, and `more`. Also gives warnings.
pub(crate) fn redactor_for(request: &Request, project: &Project, more: &Secrets) -> Result<(Redactor, Vec<String>)> {
    let grants = shared_grants(request, project);
    let scan = project.scan(&grants)?;
    let (mut secrets, mut warnings) = known(request, &grants, &project.variables, Some(&scan));
    secrets.add_all(more);
    warnings.extend(scan.fault.map(|fault| format!("values in .env files may show: {fault}")));
    let redactor = Redactor::new(secrets, &project.redact_settings())?;
    warnings.extend_from_slice(redactor.warnings());
    Ok((redactor, warnings))
}

/// For a request that could not be read in full: whatever can be known of its secrets all the same.
pub(crate) fn fallback_redactor(request: &Request, project: Option<&Project>) -> Redactor {
    let Some(project) = project else {
        // With `--config-ref`, the config on the disk has no say.
        let configured = if request.config_ref.is_none() { Project::with_config(request).ok() } else { None };
        return match configured.or_else(|| Project::around(request).ok()) {
            Some(project) => fallback_redactor(request, Some(&project)),
            None => bare_redactor(request),
        };
    };
    let scan = project.scan(&Grants::default()).ok();
    let (secrets, _) = known(request, &shared_grants(request, project), &project.variables, scan.as_ref());
    for_records(secrets.clone(), project, request).unwrap_or_else(|_| Redactor::with_defaults(secrets))
}

/// Reads no file.
pub(crate) fn bare_redactor(request: &Request) -> Redactor {
    Redactor::with_defaults(known(request, &request.grants, &std::env::vars_os().collect(), None).0)
}

/// Fails if a `--secret` would show in the output.
pub(super) fn check_maskable(grants: &Grants, project: &Project, scan: &Scan) -> Result<()> {
    for name in grants.secrets.iter().filter(|_| grants.redact != Some(RedactMode::Off)) {
        let set = grants.literal(name).cloned().or(project.variable(name));
        let in_files = scan.secret_files.values_of(name).into_iter().map(|(_, value)| value);
        let mut values = set.iter().map(|value| value.as_bytes()).chain(in_files);
        if values.any(|value| !value.trim_ascii().is_empty() && !Secrets::default().add_declared(value)) {
            bail!(
                "the secret {name} has under 4 characters, too few to mask; if it may show, pass it with --env {name}"
            );
        }
    }
    Ok(())
}
