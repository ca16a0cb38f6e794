//! The values of `--credential`, and the ways by which one could reach the command all the same.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::Arc;

use memchr::memmem;

use super::environment::Variables;
use crate::base::error::{Result, bail};
use crate::base::files::read_start;
use crate::facts::Facts;
use crate::policy::hosts::CredentialRule;
use crate::policy::names::Network;
use crate::proxy::{self, Credential, bundle};
use crate::redact::{Source, StandIns};
use crate::sandbox::{Boundary, FileEnforcement, Tier};

const LARGEST_SEARCHED: u64 = 1 << 20;

/// One for each value of each variable, with all of its hosts. The environment's comes before those in files.
pub(super) fn read(facts: &Facts, stand_ins: &mut StandIns) -> Result<Vec<Arc<Credential>>> {
    let Facts { grants, project, scan, .. } = facts;
    let needs_inspection = !grants.fetch.is_empty() || !grants.credentials.is_empty();
    if needs_inspection && !proxy::CAN_INSPECT {
        bail!("{}", proxy::NO_TLS);
    }
    let mut credentials: Vec<Arc<Credential>> = Vec::new();
    for CredentialRule { name, host } in &grants.credentials {
        if let Some(address) = host.loopback_addresses().iter().find(|it| grants.publish.contains(&it.port())) {
            bail!(
                "--publish {} would make the command itself the host that gets {name}; use another port",
                address.port()
            );
        }
        if credentials.iter().any(|known| known.name == *name) {
            continue;
        }
        let set = grants.literal(name).cloned().or(project.variable(name)).filter(|value| !value.is_empty());
        let mut values = Vec::from_iter(set.as_ref().map(|value| (Source::Variable, value.as_bytes())));
        for (file, value) in scan.secret_files.values_of(name) {
            let is_usable = values.is_empty() || Credential::check(name, value).is_ok();
            if is_usable && values.iter().all(|(_, known)| *known != value) {
                values.push((Source::File(file.real.clone()), value));
            }
        }
        if values.is_empty() {
            bail!("the credential {name} is not set; export it, or drop it from --credential and `credentials`");
        }
        let rules = grants.credentials.iter().filter(|rule| rule.name == *name);
        let hosts: Vec<_> = rules.map(|rule| rule.host.clone()).collect();
        for (source, value) in values {
            credentials.push(Arc::new(Credential::new(name, &source, value, hosts.clone(), stand_ins)?));
        }
    }
    Ok(credentials)
}

/// Wherever a variable holds the value.
pub(super) fn put_stand_ins(variables: &mut Variables, credentials: &[Arc<Credential>]) {
    for credential in credentials {
        for (name, value) in variables.iter_mut() {
            // A pasted token often ends in a line break, which no header can carry.
            let text = if *name == *credential.name { value.as_bytes().trim_ascii() } else { value.as_bytes() };
            let mut bytes = text.to_vec();
            for start in memmem::find_iter(text, &credential.value) {
                bytes[start..][..credential.stand_in.len()].copy_from_slice(&credential.stand_in);
            }
            *value = OsString::from_vec(bytes);
        }
    }
}

/// Where a credential will not work, or may reach the command: an open network, its words, a variable, a file.
pub(super) fn warnings(
    Facts { scan, command, .. }: &Facts,
    credentials: &[Arc<Credential>],
    boundary: &Boundary,
    passed: &Variables,
    enforcement: FileEnforcement,
) -> Vec<String> {
    let mut warnings = Vec::new();
    if !credentials.is_empty() && (boundary.net == Network::Open || enforcement.tier == Tier::Off) {
        warnings.push("with the network unconfined, --credential serves only clients that follow $HTTPS_PROXY".into());
        if boundary.credential_ports().next().is_some() {
            warnings.push("with the network unconfined, the command could listen where a credential is sent".into());
        }
    }
    for credential in credentials {
        let name = &credential.name;
        let mut words = command.steps().flat_map(|step| step.argv()).chain([command.text.clone().into()]);
        if words.any(|word| memmem::find(word.as_bytes(), &credential.value).is_some()) {
            warnings.push(format!(
                "the command line holds the value of {name}, so the command has it after all; \
                 have the command read the variable itself, as in sh -c '... ${name}'"
            ));
        }
        for (other, value) in passed {
            if other != OsStr::new(name) && memmem::find(value.as_bytes(), &credential.stand_in).is_some() {
                warnings.push(format!("{} holds the value of {name}, so it gets the stand-in too", other.display()));
            }
        }
        let found = scan.secret_files.iter().map(|file| &file.real);
        for file in found.chain(boundary.grants.iter().filter(|it| it.explicit).map(|it| &it.path)) {
            let is_hidden = boundary.hiding(file).is_some() && boundary.conceals(file, enforcement);
            if !is_hidden
                && boundary.granted(file).is_some()
                && read_start(file, LARGEST_SEARCHED).is_some_and(|it| memmem::find(&it, &credential.value).is_some())
            {
                let file = file.display();
                warnings.push(format!("the command can read the value of {name} in {file}; hide that, or take it out"));
            }
        }
    }
    warnings
}

/// The files and directories of authorities that the operator's variables name, as they are and as they are granted.
pub(super) fn root_files(Facts { grants, project, cwd, .. }: &Facts) -> Vec<PathBuf> {
    let values = |name| project.variable(name).into_iter().chain(grants.literal(name).cloned());
    let mut files: Vec<_> = bundle::VARIABLES.into_iter().flat_map(values).map(PathBuf::from).collect();
    for list in values("SSL_CERT_DIR") {
        files.extend(std::env::split_paths(&list));
    }
    files.retain(|file| !file.as_os_str().is_empty());
    let mut files: Vec<_> = files.into_iter().map(|file| cwd.join(file)).collect();
    files.sort();
    files.dedup();
    files
}
