//! The ways by which the value of a `--credential` could reach the command all the same, and the roots to trust.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf, sync::Arc};

use memchr::memmem;

use crate::{
    base::{files::read_start, variables::Variables},
    facts::Facts,
    policy::names::Network,
    proxy::{Credential, bundle},
    sandbox::{Boundary, FileEnforcement, Permission, Tier},
};

const LARGEST_SEARCHED: u64 = 1 << 20;

/// Where a credential will not work, or may reach the command: an open network, its words, a variable, a file.
pub(super) fn warnings(
    Facts { scan, command, .. }: &Facts,
    credentials: &[Arc<Credential>],
    boundary: &Boundary,
    passed: &Variables,
    enforcement: FileEnforcement,
) -> Vec<String> {
    let mut warnings = Vec::new();
    if !credentials.is_empty() && (boundary.network.mode == Network::Open || enforcement.tier == Tier::Off) {
        warnings.push("with the network unconfined, --credential serves only clients that follow $HTTPS_PROXY".into());
        if boundary.network.credential_ports().next().is_some() {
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
        for file in found.chain(boundary.files.grants.iter().filter(|it| it.is_named()).map(|it| &it.path)) {
            if boundary.files.permission(file, enforcement) >= Permission::Read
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
