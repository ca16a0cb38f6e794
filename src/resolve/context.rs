//! A request, read against its place.

use std::path::{Path, PathBuf};

use super::client::Client;
use super::command::Requested;
use super::place::Place;
use super::secrets;
use crate::audit;
use crate::config::codedecay::{self, Safety};
use crate::config::{Config, Format};
use crate::error::{Result, bail};
use crate::findings::Findings;
use crate::policy::ceiling::lower;
use crate::policy::command::Command;
use crate::policy::grants::{EnvGrant, Grants};
use crate::policy::names::{Network, UnknownName};
use crate::policy::syntax::quote;
use crate::policy::{capability, denylist};
use crate::redact::{Redactor, Vouched};
use crate::request::{Request, Target, words_of};
use crate::workspace::{paths, programs};

/// All that the decision may look at. It allows nothing.
pub(crate) struct Context {
    pub request: Request,
    pub client: Client,
    pub place: Place,
    /// Where the command starts.
    pub cwd: PathBuf,
    pub command: Requested,
    /// The config's and the caller's, merged.
    pub grants: Grants,
    pub findings: Findings,
    /// More files that the command must not change. A client may add to them.
    pub protect: Vec<PathBuf>,
    /// Real paths of directories that a client has made for the command to write.
    pub lent: Vec<PathBuf>,
    pub redactor: Redactor,
    pub warnings: Vec<String>,
}

pub(crate) fn resolve(request: Request, mut place: Place, client: Client) -> Result<Context> {
    let starts_in_workspace = matches!(request.target, Target::Named(..)) || !request.stated_source().is_trusted();
    let cwd = match &client {
        Client::Reviewer(reviewer) => reviewer.directory.clone(),
        _ if starts_in_workspace && place.config.path.is_some() => place.scope().to_owned(),
        _ => place.origin.clone(),
    };
    let own_policy = own_policy(&request, &client);
    if let (Some(safety), Client::CodeDecay { mirror, .. }) = (own_policy, &client) {
        // CodeDecay made the request's policy from its config, and may have changed it.
        if place.config.format == Format::CodeDecay {
            place.config = Config {
                path: place.config.path,
                commands: place.config.commands,
                profile_contents: place.config.profile_contents,
                deny: place.config.deny,
                ..Config::default()
            };
        }
        place.config.warnings.extend_from_slice(&safety.warnings);
        let mirrors = *mirror && place.workspace.is_some();
        place.config.mirror_audit = mirrors.then(|| place.origin.join(codedecay::AUDIT_FILE));
    }
    if let Client::CodeDecay { preset, .. } = &client {
        place.config.redact.preset = *preset;
    }
    let command = Requested::read(&request, &place, &cwd)?;
    let mut grants = merged_grants(&request, &place, &client, command.configured.as_ref())?;
    let mut warnings = place.config.warnings.clone();
    for policy in &place.layers.policies {
        policy.narrow(&mut grants, &mut warnings);
    }
    let findings = match client {
        Client::Git => Findings::for_git(&|name| place.variable(name))?,
        _ => place.findings(&grants)?,
    };

    warnings.extend(place.state.fallback_notice.clone());
    let (mut secrets, of_secrets) = secrets::known(&request, &grants, &place.variables, Some(&findings));
    warnings.extend(of_secrets);
    secrets.add_arguments(&words_of(&command.text));
    if let Client::Reviewer(reviewer) = &client {
        secrets.add_all(&reviewer.secrets);
    }
    let redactor = secrets::for_records(secrets, &place, &request)?;
    warnings.extend_from_slice(redactor.warnings());
    if grants.net == Some(Network::None) && grants.names_a_host() {
        warnings.push("with the network at `none`, the granted hosts cannot be reached; use --net loopback".into());
    }
    if grants.net == Some(Network::Open) && !grants.fetch.is_empty() {
        warnings.push("with the network open, --fetch stops no upload; drop --net open".into());
    }
    let (protect, lent) = (Vec::from_iter(place.pattern_source()), Vec::new());
    Ok(Context { request, client, place, cwd, command, grants, findings, protect, lent, redactor, warnings })
}

impl Context {
    pub(crate) fn own_policy(&self) -> Option<&Safety> {
        own_policy(&self.request, &self.client)
    }

    pub(crate) fn vouch(&self, name: &str) -> Vouched {
        secrets::vouch(self.findings.secret_files.vouched(), name)
    }

    /// The flag that shows the real file at `real`.
    pub(crate) fn flag_to_show(&self, real: &Path) -> String {
        match real.strip_prefix(self.place.scope()) {
            Ok(inside) => quote(&["--unhide".into(), globset::escape(&inside.to_string_lossy()).into()]),
            Err(_) => quote(&["--read".into(), real.into()]),
        }
    }

    pub(crate) fn audit_log(&self) -> PathBuf {
        match &self.request.audit_log {
            Some(log) => paths::absolute(log, &self.place.origin),
            None => self.place.state.path.join(audit::FILE_NAME),
        }
    }
}

/// A request cannot authorize itself: its policy counts only if the operator made it, and has not named a
/// revision to take the policy from.
fn own_policy<'a>(request: &Request, client: &'a Client) -> Option<&'a Safety> {
    match client {
        Client::CodeDecay { safety, .. } if request.stated_source().is_trusted() && request.config_ref.is_none() => {
            Some(safety)
        }
        _ => None,
    }
}

fn merged_grants(request: &Request, place: &Place, client: &Client, command: Option<&Command>) -> Result<Grants> {
    let configured = place.grants_for(command);
    let mut grants = configured.clone();
    // Writing inside the workspace needs no trust, so it must not undo the caller's `read-only`.
    if request.grants.profiles.iter().any(|name| name == "read-only") {
        grants.write.retain(|path| !programs::touches(path, place.scope()));
    }
    // Test runners that watch for changes would otherwise never end, so CodeDecay sets this.
    if matches!(client, Client::CodeDecay { .. }) || (command.is_some() && place.config.format == Format::CodeDecay) {
        grants.env.insert(0, EnvGrant { name: "CI".into(), value: Some(place.variable("CI").unwrap_or("1".into())) });
    }
    if let Some(safety) = own_policy(request, client) {
        grants.merge(&Grants { mode: safety.mode, ..capability::grants(&safety.rules, &place.origin) });
        if safety.allow_unsafe_commands {
            grants.allow_unsafe.extend(denylist::rule_ids().into_iter().map(String::from));
        }
    }
    grants.merge(&request.grants.anchored(&place.origin));
    if !request.stated_source().is_trusted() {
        grants.timeout = lower(grants.timeout, configured.timeout);
        grants.max_memory = lower(grants.max_memory, configured.max_memory);
        grants.max_procs = lower(grants.max_procs, configured.max_procs);
    }
    for id in &request.grants.allow_unsafe {
        let mut known = denylist::rule_ids();
        known.extend(place.config.deny.iter().map(|rule| rule.id.as_str()));
        if !known.contains(&id.as_str()) {
            bail!("--allow-unsafe: {}", UnknownName::new("rule", id, &known));
        }
    }
    Ok(grants)
}
