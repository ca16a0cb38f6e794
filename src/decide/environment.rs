//! A command's variables: the operator's own with stand-ins for their secrets, less those that lead outside.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::{credentials, withheld};
use crate::base::paths;
use crate::facts::{Client, Facts};
use crate::policy::names::{Capability, Network};
use crate::policy::outcome::Denial;
use crate::policy::syntax::quote;
use crate::proxy::{self, Credential, bundle};
use crate::sandbox::{Access, Boundary, Tier};
use crate::toolchain::Toolchains;
use crate::toolchain::profile::{self, Condition, is_listed};

const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

const OUR_GITS: [&str; 2] = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM"];

/// By profile, what makes an installer try a host again for a minute. With no host granted, that cannot help.
const RETRIES: [(&str, &str); 3] =
    [("node", "npm_config_fetch_retries"), ("python", "PIP_RETRIES"), ("rust", "CARGO_NET_RETRY")];

pub(crate) type Variables = BTreeMap<OsString, OsString>;

pub(super) struct Environment<'a> {
    pub facts: &'a Facts,
    pub toolchains: &'a Toolchains,
    pub boundary: &'a Boundary,
    pub cache: Option<&'a Path>,
    pub credentials: &'a [Arc<Credential>],
    /// The variables that hold a secret, with their stand-ins.
    pub replaced: &'a Variables,
    pub tier: Tier,
    /// What stands in for the home directory, where there is no view to do so.
    pub moved_home: Option<&'a Path>,
}

impl Environment<'_> {
    /// A later source wins: the operator's, the profiles' settings, the proxy, the grants, the credentials.
    pub(super) fn build(&self, proxy_port: Option<u16>) -> Variables {
        let mut variables = Variables::new();
        for (name, value) in &self.facts.project.variables {
            match self.replaced.get(name) {
                _ if !self.is_passed(&name.to_string_lossy()) => None,
                Some(_) if self.has_a_short_list() => None,
                Some(stand_in) => variables.insert(name.clone(), stand_in.clone()),
                None => variables.insert(name.clone(), value.clone()),
            };
        }
        if let Ok(path) = env::join_paths(&self.toolchains.path.0) {
            variables.insert("PATH".into(), path);
        }
        if let Some(front) = self.moved_home {
            move_home(&mut variables, front);
        }
        for setting in self.toolchains.profiles.iter().flat_map(|profile| &profile.set) {
            for (name, template) in &setting.env {
                if let Some(value) = profile::expand(template, &|name| self.in_template(name))
                    && self.holds(setting.when, name, &value)
                {
                    variables.insert(name.into(), value);
                }
            }
        }
        if self.reaches_no_host() {
            for (profile, name) in RETRIES {
                if self.toolchains.profiles.iter().any(|used| used.name == profile) {
                    variables.entry(name.into()).or_insert("0".into());
                }
            }
        }
        self.with_grants(variables, proxy_port)
    }

    /// For `--sandbox observe`: all of the caller's variables.
    pub(super) fn whole(&self, proxy_port: Option<u16>) -> Variables {
        self.with_grants(self.facts.project.variables.clone(), proxy_port)
    }

    /// The variables that [`Self::build`] leaves out or replaces, as denials. No flag is proposed for a secret.
    pub(super) fn denials(&self) -> Vec<Denial> {
        let (mut denials, passed) = (Vec::new(), self.build(None));
        let mut deny = |name: String, suggestion, note| {
            denials.push(Denial { operation: "env".into(), target: name, suggestion, program: None, note });
        };
        let absent = withheld::variables(self.facts, self.toolchains, &passed);
        for name in self.facts.project.variables.keys() {
            let text = name.to_string_lossy().into_owned();
            if is_listed(&self.facts.grants.withhold, &text) {
                continue;
            }
            if self.replaced.contains_key(name) && (passed.contains_key(name) || absent.contains(&text)) {
                let note =
                    "this looks like a credential, so a confined run gets a stand-in; --secret gives the real value";
                deny(text, None, Some(note.into()));
            } else if absent.contains(&text) {
                deny(text, Some(quote(&["--env".into(), name.clone()])), None);
            }
        }
        denials
    }

    fn with_grants(&self, mut variables: Variables, proxy_port: Option<u16>) -> Variables {
        let Facts { project, grants, scan, cwd, .. } = self.facts;
        for (name, value) in proxy_port.into_iter().flat_map(proxy::variables) {
            variables.insert(name.into(), value.into());
        }
        for name in grants.secrets.iter().chain(grants.credentials.iter().map(|rule| &rule.name)) {
            let in_a_file = || scan.secret_files.sole_value(name, cwd).map(|it| OsStr::from_bytes(it).to_owned());
            if let Some(value) = project.variable(name).or_else(in_a_file) {
                variables.insert(name.into(), value);
            }
        }
        for grant in &grants.env {
            if let Some(value) = grant.value.clone().or(project.variable(&grant.name)) {
                variables.insert((&grant.name).into(), value);
            }
        }
        if self.boundary.inspects {
            self.lead_to_the_inspector(&mut variables);
        }
        credentials::put_stand_ins(&mut variables, self.credentials);
        variables
    }

    /// The bundle holds what these variables named before.
    fn lead_to_the_inspector(&self, variables: &mut Variables) {
        let Boundary { temp, net, fetch, .. } = self.boundary;
        for name in bundle::VARIABLES {
            variables.insert(name.into(), bundle::pem_file(temp).into());
        }
        // A JVM announces this variable, and a run that only observes does not catch its connections.
        if !fetch.is_empty() || !self.credentials.is_empty() {
            let options = variables.entry("JAVA_TOOL_OPTIONS".into()).or_default();
            options.push(if options.is_empty() { "" } else { " " });
            options.push(bundle::java_option(temp));
        }
        // Nothing else would keep a client from going to such a host directly, with the stand-in.
        if (*net == Network::Open || self.tier == Tier::Off) && self.boundary.credential_ports().next().is_some() {
            variables.retain(|name, _| !name.eq_ignore_ascii_case("no_proxy"));
        }
    }

    fn reaches_no_host(&self) -> bool {
        self.boundary.net != Network::Open && self.boundary.host_rules().next().is_none() && self.tier != Tier::Off
    }

    /// Variables such as `BASH_ENV` would get round a pinned command, or steer Palisade's own git.
    fn has_a_short_list(&self) -> bool {
        let Facts { request, client, .. } = self.facts;
        matches!(client, Client::Reviewer(_) | Client::Git) || !request.stated_source().is_trusted()
    }

    fn is_passed(&self, name: &str) -> bool {
        let Facts { grants, client, .. } = self.facts;
        // In a hook, these would point Palisade's own git at another index or repository.
        let steers_our_git = matches!(client, Client::Git) && name.starts_with("GIT_") && !OUR_GITS.contains(&name);
        if steers_our_git || is_listed(&grants.withhold, name) {
            return false;
        }
        let uses_hosts_network = self.boundary.net == Network::Open || self.tier == Tier::Off;
        let is_proxy = uses_hosts_network && PROXY_VARIABLES.iter().any(|known| known.eq_ignore_ascii_case(name));
        let is_granted = grants.env.iter().any(|grant| grant.value.is_none() && profile::matches(&grant.name, name));
        let profiles = || self.toolchains.profiles.iter();
        let leads_outside = || profiles().any(|profile| is_listed(&profile.withheld, name));
        is_proxy
            || is_granted
            || (!self.has_a_short_list() && !leads_outside())
            || profiles().any(|profile| is_listed(&profile.env, name))
    }

    fn in_template(&self, name: &str) -> Option<OsString> {
        match name {
            "PALISADE_TEMP" => Some(self.boundary.temp.clone().into()),
            "PALISADE_CACHE" => Some(self.cache.unwrap_or(&self.boundary.temp).into()),
            "PALISADE_HOME" => self.moved_home.map(OsString::from).or_else(|| self.facts.project.variable("HOME")),
            _ => self.replaced.get(OsStr::new(name)).cloned().or_else(|| self.facts.project.variable(name)),
        }
    }

    fn holds(&self, condition: Option<Condition>, name: &str, value: &OsStr) -> bool {
        match condition {
            None => true,
            Some(Condition::Confined) => self.tier != Tier::Off,
            Some(Condition::Given) => self.facts.project.variable(name).is_some(),
            Some(Condition::Installing) => self.facts.grants.has(Capability::PackageInstall),
            Some(Condition::Offline) => {
                self.reaches_no_host() && !self.boundary.observe && !self.facts.grants.has(Capability::PackageInstall)
            }
            Some(Condition::Exists) => Path::new(value).exists(),
            Some(Condition::Writable) => self.boundary.holds_writable_file(&paths::real(&self.facts.cwd.join(value))),
            Some(Condition::TmpDenied) => {
                self.tier == Tier::Shared && self.boundary.granted("/tmp".as_ref()) != Some(Access::Write)
            }
        }
    }
}

fn move_home(variables: &mut Variables, front: &Path) {
    let Some(real) = variables.insert("HOME".into(), front.into()) else { return };
    for (name, usual) in [("XDG_CONFIG_HOME", ".config"), ("XDG_DATA_HOME", ".local/share")] {
        if variables.get(OsStr::new(name)).is_some_and(|value| Path::new(value) == Path::new(&real).join(usual)) {
            variables.insert(name.into(), front.join(usual).into());
        }
    }
}
