//! A command's variables: a short allowlist, the profiles' and the granted ones. The rest is withheld.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::boundary;
use super::profiles::Toolkit;
use super::site::Site;
use crate::config::profile::{self, Condition, is_listed};
use crate::policy::grants::Grants;
use crate::policy::names::{Capability, Network, SandboxMode};
use crate::proxy;
use crate::redact::is_secret_name;
use crate::sandbox::{Access, Boundary};
use crate::workspace::paths::resolve;

const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

pub(super) fn build(
    site: &Site,
    grants: &Grants,
    toolkit: &Toolkit,
    boundary: &Boundary,
    isolated: bool,
    proxy_port: Option<u16>,
) -> BTreeMap<OsString, OsString> {
    let has_own_network = boundary.net == Network::Open || boundary.mode == SandboxMode::Off;
    let is_allowed = |name: &str| {
        let is_proxy = has_own_network && PROXY_VARIABLES.iter().any(|known| known.eq_ignore_ascii_case(name));
        (is_proxy || toolkit.profiles.iter().any(|profile| is_listed(&profile.env, name))) && !is_secret_name(name)
    };
    let mut variables: BTreeMap<_, _> =
        env::vars_os().filter(|(name, value)| name.to_str().is_some_and(is_allowed) && !has_login(value)).collect();
    variables.extend(env::join_paths(&toolkit.path.0).ok().map(|path| ("PATH".into(), path)));

    for setting in toolkit.profiles.iter().flat_map(|profile| &profile.set) {
        let holds = |value: &OsString| match setting.when {
            None => true,
            Some(Condition::Installing) => grants.has(Capability::PackageInstall),
            Some(Condition::Exists) => Path::new(value).exists(),
            Some(Condition::Writable) => {
                resolve(&site.cwd.join(value)).is_ok_and(|found| boundary.holds_writable_file(&found.real))
            }
            Some(Condition::TmpDenied) => {
                !isolated
                    && boundary.mode != SandboxMode::Off
                    && boundary.granted("/tmp".as_ref()) != Some(Access::Write)
            }
        };
        for (name, template) in &setting.env {
            let value = profile::expand(template, &|name| boundary::variable(name, site, boundary));
            variables.extend(value.filter(holds).map(|value| (name.into(), value)));
        }
    }
    variables
        .extend(proxy_port.into_iter().flat_map(proxy::variables).map(|(name, value)| (name.into(), value.into())));
    let secrets = grants.secrets.iter().map(|name| (name, None));
    for (name, literal) in secrets.chain(grants.env.iter().map(|grant| (&grant.name, grant.value.clone()))) {
        variables.extend(literal.or_else(|| env::var_os(name)).map(|value| (name.into(), value)));
    }
    variables
}

/// Whether the value holds a URL with a user or a password, as an index's address may.
pub(super) fn has_login(value: &OsStr) -> bool {
    value
        .to_string_lossy()
        .split("://")
        .skip(1)
        .any(|rest| rest.split('/').next().is_some_and(|authority| authority.contains('@')))
}

/// The names of Palisade's own variables that the command does not get.
pub(super) fn withheld(passed: &BTreeMap<OsString, OsString>) -> Vec<String> {
    let is_shells = |name: &str| ["_", "PWD", "OLDPWD", "SHLVL"].contains(&name);
    let names = env::vars_os()
        .filter(|(name, _)| !passed.contains_key(name))
        .map(|(name, _)| name.to_string_lossy().into_owned());
    let mut names: Vec<_> = names.filter(|name| !is_shells(name)).collect();
    names.sort();
    names
}
