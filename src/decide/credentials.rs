//! The values of `--credential`, and their stand-ins.

use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    sync::Arc,
};

use memchr::memmem;

use crate::{
    base::{
        error::{Result, bail},
        variables::Variables,
    },
    facts::Facts,
    policy::hosts::CredentialRule,
    proxy::{self, Credential},
    redact::{Source, StandIns},
};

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
