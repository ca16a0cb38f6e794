//! Puts the package registries in the place of `--fetch @registries`.

use std::path::PathBuf;

use super::{project::Project, state::Facts, vetting::untrusted};
use crate::{
    base::error::{Result, bail},
    config::trust,
    policy::{grants::Grants, hosts::HostRule},
    toolchain::{
        Registries,
        profile::{BUILT_IN, BuiltIn, Profile},
    },
};

pub(super) fn expand(facts: &mut Facts) -> Result<()> {
    let Facts { request, flags, project, grants, toolchains, vetting, .. } = facts;
    if grants.hosts.iter().any(HostRule::is_registries) {
        bail!("@registries takes no uploads; use --fetch @registries, or name a host");
    }
    if !grants.fetch.iter().any(HostRule::is_registries) {
        return Ok(());
    }
    let Registries { mut defaults, users, of_the_repository } = find(project, &toolchains.profiles);
    // Where a policy lists a mirror, nobody means the public registry.
    defaults.retain(|host| {
        let asked = Grants { fetch: vec![host.clone()], mode: grants.mode, net: grants.net, ..Grants::default() };
        project.layers.policies.iter().all(|policy| !policy.lists_hosts || policy.excess(&asked).is_none())
    });
    let hosts: Vec<_> = of_the_repository.iter().map(|(host, _)| host.to_string()).collect();
    if !hosts.is_empty()
        && !request.trust_config
        && matches!(vetting.trust, Ok(Ok(())))
        && !project.state.any_trusts(|state| trust::are_registries_trusted(state, &hosts, project.scope()))?
    {
        let asked: Vec<_> = of_the_repository
            .iter()
            .map(|(host, file)| format!("download from {host}, which {} names", file.display()))
            .collect();
        vetting.trust = Ok(Err(untrusted(&asked.join("; "), "palisade trust")));
    }
    grants.fetch.retain(|host| !host.is_registries());
    for host in defaults.into_iter().chain(users).chain(of_the_repository.into_iter().map(|(host, _)| host)) {
        if !grants.fetch.contains(&host) {
            grants.fetch.push(host);
        }
    }
    // A config or a kept grant is meant for other commands too.
    if grants.fetch.is_empty() && !flags.fetch.is_empty() {
        bail!(
            "@registries stands for no host here, since no package manager's profile is in use; name the host, or a --profile"
        );
    }
    Ok(())
}

/// The registries that only the repository names, for any tool, each with its file.
pub(crate) fn registries_to_trust(project: &Project) -> Result<Vec<(HostRule, PathBuf)>> {
    let profiles: Vec<_> = BUILT_IN.iter().map(BuiltIn::load).collect::<Result<_>>()?;
    Ok(find(project, &profiles).of_the_repository)
}

fn find(project: &Project, profiles: &[Profile]) -> Registries {
    let top = project.wider_checkout().unwrap_or(project.scope());
    let directories: Vec<_> = project.origin.ancestors().take_while(|above| above.starts_with(top)).collect();
    Registries::find(profiles, &project.variables, top, &directories)
}
