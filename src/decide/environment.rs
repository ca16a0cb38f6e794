//! A command's variables: the operator's own with stand-ins for their secrets, less those that lead outside.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::credentials;
use crate::{
    base::{
        glob::{is_listed, matches},
        variables::Variables,
    },
    facts::{Client, Facts},
    policy::names::{Capability, Network},
    proxy::{self, Credential, bundle},
    sandbox::{Access, Boundary, Tier},
    toolchain::{profile::Condition, template},
};

const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

const OUR_GITS: [&str; 2] = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM"];

/// By profile, what makes an installer try a host again for a minute. With no host granted, that cannot help.
const RETRIES: [(&str, &str); 3] =
    [("node", "npm_config_fetch_retries"), ("python", "PIP_RETRIES"), ("rust", "CARGO_NET_RETRY")];

/// All that the variables are made of, but for what only a built sandbox can tell.
#[derive(Clone)]
pub(crate) struct Environment {
    /// Palisade's own variables, all of which a run that only observes passes.
    own: Variables,
    /// Those that are not withheld by name, with their stand-ins. A profile's settings can refer to these alone.
    visible: Variables,
    /// Those of them that the command gets.
    inherited: Variables,
    settings: Vec<Setting>,
    /// What `--env` and `--secret` give.
    granted: Variables,
    credentials: Vec<Arc<Credential>>,
    avoids_proxy: bool,
    installs: bool,
    /// The workspace's private cache.
    pub cache: Option<PathBuf>,
}

/// What is known only once the sandbox is built.
#[derive(Clone, Copy)]
pub(crate) struct Sandboxed<'a> {
    pub tier: Tier,
    /// The virtual home, where no mount tree can put it in the real one's place.
    pub moved_home: Option<&'a Path>,
    pub proxy_port: Option<u16>,
    /// Whether a connection reaches the proxy without the proxy variables.
    pub redirects: bool,
}

/// A variable that a profile sets.
#[derive(Clone)]
struct Setting {
    name: String,
    template: String,
    tiers: Tiers,
}

/// In which sandboxes a setting holds.
#[derive(Clone, Copy)]
enum Tiers {
    All,
    Confined,
    WithoutNamespaces,
}

impl Environment {
    /// `replaced` has the variables that hold a secret, with their stand-ins.
    pub(super) fn new(
        facts: &Facts,
        boundary: &Boundary,
        replaced: &Variables,
        credentials: &[Arc<Credential>],
    ) -> Self {
        let (mut visible, mut inherited) = (Variables::new(), Variables::new());
        for (name, value) in &facts.project.variables {
            let text = name.to_string_lossy();
            if is_listed(&facts.grants.withhold, &text) {
                continue;
            }
            let value = replaced.get(name).unwrap_or(value);
            visible.insert(name.clone(), value.clone());
            if is_inherited(&text, facts) && !(has_a_short_list(facts) && replaced.contains_key(name)) {
                inherited.insert(name.clone(), value.clone());
            }
        }
        let directories: Vec<_> = facts.toolchains.path.0.iter().map(|directory| directory.as_os_str()).collect();
        inherited.insert("PATH".into(), directories.join(OsStr::new(":")));
        let mut environment = Self {
            own: facts.project.variables.clone(),
            visible,
            inherited,
            settings: Vec::new(),
            granted: granted(facts),
            credentials: credentials.to_vec(),
            avoids_proxy: facts.toolchains.profiles.iter().any(|profile| profile.avoids_proxy),
            installs: facts.grants.has(Capability::PackageInstall),
            cache: facts.directories.cache.clone(),
        };
        environment.add_settings(facts, boundary);
        environment
    }

    fn add_settings(&mut self, facts: &Facts, boundary: &Boundary) {
        let profiles = &facts.toolchains.profiles;
        for (profile, name) in RETRIES {
            let is_wanted = reaches_no_host(boundary) && profiles.iter().any(|used| used.name == profile);
            if is_wanted && !self.inherited.contains_key(OsStr::new(name)) {
                self.settings.push(Setting { name: name.into(), template: "0".into(), tiers: Tiers::Confined });
            }
        }
        for setting in profiles.iter().flat_map(|profile| &profile.set) {
            let needed = setting.with.as_ref().map(|template| self.expand(template, boundary, None));
            if needed.is_some_and(|path| path.is_none_or(|path| facts.paths.kind(&facts.cwd.join(path)).is_none())) {
                continue;
            }
            for (name, template) in &setting.env {
                if let Some(value) = self.expand(template, boundary, None)
                    && let Some(tiers) = tiers(setting.when, name, &value, facts, boundary)
                {
                    self.settings.push(Setting { name: name.clone(), template: template.clone(), tiers });
                }
            }
        }
    }

    /// A later source wins: the operator's, the profiles' settings, the proxy, the grants, the credentials.
    pub(crate) fn confined(&self, boundary: &Boundary, sandbox: Sandboxed<'_>) -> Variables {
        let mut variables = self.inherited.clone();
        if boundary.network.mode == Network::Open || sandbox.tier == Tier::Off {
            for (name, value) in &self.visible {
                if PROXY_VARIABLES.iter().any(|known| name.eq_ignore_ascii_case(known)) {
                    variables.insert(name.clone(), value.clone());
                }
            }
        }
        if let Some(virtual_home) = sandbox.moved_home {
            move_home(&mut variables, virtual_home);
        }
        for Setting { name, template, tiers } in &self.settings {
            let holds = match tiers {
                Tiers::All => true,
                Tiers::Confined => sandbox.tier != Tier::Off,
                Tiers::WithoutNamespaces => sandbox.tier == Tier::Shared,
            };
            if holds && let Some(value) = self.expand(template, boundary, sandbox.moved_home) {
                variables.insert(name.into(), value);
            }
        }
        self.with_grants(variables, boundary, sandbox)
    }

    /// For `--sandbox observe`: all of the caller's variables.
    pub(crate) fn whole(&self, boundary: &Boundary, sandbox: Sandboxed<'_>) -> Variables {
        self.with_grants(self.own.clone(), boundary, sandbox)
    }

    /// Whether the command gets a stand-in for the variable, if it gets it at all.
    pub(crate) fn replaces(&self, name: &OsStr) -> bool {
        self.visible.get(name).is_some_and(|value| Some(value) != self.own.get(name))
    }

    fn with_grants(&self, mut variables: Variables, boundary: &Boundary, sandbox: Sandboxed<'_>) -> Variables {
        if let Some(port) = sandbox.proxy_port.filter(|_| !(sandbox.redirects && self.avoids_proxy)) {
            variables.extend(proxy::variables(port).into_iter().map(|(name, value)| (name.into(), value.into())));
            // Node 22 warns of this.
            if !sandbox.redirects {
                variables.insert("NODE_USE_ENV_PROXY".into(), "1".into());
            }
        }
        variables.extend(self.granted.clone());
        if boundary.network.inspects {
            lead_to_the_inspector(&mut variables, boundary, sandbox.tier);
            lead_python_to_the_inspector(&mut variables, &boundary.files.temp, self.installs);
        }
        variables.remove(OsStr::new(crate::audit::evidence::KEY_VARIABLE));
        credentials::put_stand_ins(&mut variables, &self.credentials);
        variables
    }

    fn expand(&self, text: &str, boundary: &Boundary, moved_home: Option<&Path>) -> Option<OsString> {
        let temp = &boundary.files.temp;
        template::expand(text, &|name| match name {
            "PALISADE_TEMP" => Some(temp.into()),
            "PALISADE_TMPDIR" => Some(boundary.files.tmpdir().into()),
            "PALISADE_CACHE" => Some(self.cache.as_ref().unwrap_or(temp).into()),
            "PALISADE_HOME" => moved_home.map(OsString::from).or_else(|| self.own.get(OsStr::new("HOME")).cloned()),
            "HOME" => self.own.get(OsStr::new(name)).cloned(),
            _ => self.visible.get(OsStr::new(name)).cloned(),
        })
    }
}

/// Variables such as `BASH_ENV` would get round a pinned command, or steer Palisade's own git.
fn has_a_short_list(Facts { request, client, .. }: &Facts) -> bool {
    matches!(client, Client::Reviewer(_) | Client::Git) || !request.stated_source().is_trusted()
}

fn is_inherited(name: &str, facts: &Facts) -> bool {
    // In a hook, these would point Palisade's own git at another index or repository.
    if matches!(facts.client, Client::Git) && name.starts_with("GIT_") && !OUR_GITS.contains(&name) {
        return false;
    }
    let profiles = &facts.toolchains.profiles;
    let is_granted = facts.grants.env.iter().any(|grant| grant.value.is_none() && matches(&grant.name, name));
    let leads_outside = || profiles.iter().any(|profile| is_listed(&profile.withheld, name));
    is_granted
        || (!has_a_short_list(facts) && !leads_outside())
        || profiles.iter().any(|profile| is_listed(&profile.env, name))
}

fn granted(Facts { project, grants, scan, cwd, .. }: &Facts) -> Variables {
    let mut variables = Variables::new();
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
    variables
}

/// `None` if the setting holds in no sandbox.
fn tiers(when: Option<Condition>, name: &str, value: &OsStr, facts: &Facts, boundary: &Boundary) -> Option<Tiers> {
    let (installs, path) = (facts.grants.has(Capability::PackageInstall), facts.cwd.join(value));
    let (holds, tiers) = match when {
        None => (true, Tiers::All),
        Some(Condition::Confined) => (true, Tiers::Confined),
        Some(Condition::Given) => (facts.project.variable(name).is_some(), Tiers::All),
        Some(Condition::Installing) => (installs, Tiers::All),
        Some(Condition::Offline) => {
            (reaches_no_host(boundary) && !boundary.options.observe && !installs, Tiers::Confined)
        }
        Some(Condition::Exists) => (facts.paths.kind(&path).is_some(), Tiers::All),
        Some(Condition::Writable) => (boundary.files.holds_writable_file(&facts.paths.real(&path)), Tiers::All),
        Some(Condition::TmpDenied) => {
            (boundary.files.granted("/tmp".as_ref()) != Some(Access::Write), Tiers::WithoutNamespaces)
        }
    };
    holds.then_some(tiers)
}

fn reaches_no_host(Boundary { network, .. }: &Boundary) -> bool {
    network.mode != Network::Open && network.host_rules().next().is_none()
}

/// The bundle holds what these variables named before.
fn lead_to_the_inspector(variables: &mut Variables, Boundary { files, network, .. }: &Boundary, tier: Tier) {
    for name in bundle::VARIABLES {
        if !bundle::OUTRANKING.contains(&name) || variables.contains_key(OsStr::new(name)) {
            variables.insert(name.into(), bundle::pem_file(&files.temp).into());
        }
    }
    let wgetrc = if variables.contains_key(OsStr::new("WGETRC")) { "SYSTEM_WGETRC" } else { "WGETRC" };
    variables.insert(wgetrc.into(), bundle::wget_file(&files.temp).into());
    let options = variables.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    options.push(if options.is_empty() { "" } else { " " });
    options.push(bundle::java_option(&files.temp));
    // Nothing else would keep a client from going to such a host directly, with the stand-in.
    if (network.mode == Network::Open || tier == Tier::Off) && network.credential_ports().next().is_some() {
        variables.retain(|name, _| !name.eq_ignore_ascii_case("no_proxy"));
    }
}

/// Installers often run isolated from `PYTHONPATH`, and have no authority of their own to outrank.
fn lead_python_to_the_inspector(variables: &mut Variables, temp: &Path, installs: bool) {
    if installs {
        variables.extend(bundle::OUTRANKING.map(|name| (name.into(), bundle::pem_file(temp).into())));
        return;
    }
    let mut search_path = bundle::python_directory(temp).into_os_string();
    if let Some(others) = variables.get(OsStr::new("PYTHONPATH")).filter(|others| !others.is_empty()) {
        search_path.extend([OsStr::new(":"), others]);
    }
    variables.insert("PYTHONPATH".into(), search_path);
}

fn move_home(variables: &mut Variables, virtual_home: &Path) {
    let Some(real) = variables.insert("HOME".into(), virtual_home.into()) else { return };
    for (name, usual) in [("XDG_CONFIG_HOME", ".config"), ("XDG_DATA_HOME", ".local/share")] {
        if variables.get(OsStr::new(name)).is_some_and(|value| Path::new(value) == Path::new(&real).join(usual)) {
            variables.insert(name.into(), virtual_home.join(usual).into());
        }
    }
}
