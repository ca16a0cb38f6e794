//! A request, read against its place.

use std::path::{Path, PathBuf};

use super::client::Client;
use super::command::Requested;
use super::project::Project;
use super::secrets;
use crate::audit;
use crate::base::error::{Result, bail};
use crate::base::{paths, programs};
use crate::compat::codedecay_config::{self, Safety};
use crate::config::request::{Request, Target, words_of};
use crate::config::{Config, Format};
use crate::policy::command::Command;
use crate::policy::grants::{EnvGrant, Grants};
use crate::policy::limits::lower;
use crate::policy::names::{Network, UnknownName};
use crate::policy::syntax::quote;
use crate::policy::{capability, denylist};
use crate::redact::{Redactor, Vouched};
use crate::scan::Scan;

/// All that the decision may look at. It allows nothing.
pub(crate) struct Facts {
    pub request: Request,
    pub client: Client,
    pub project: Project,
    /// Where the command starts.
    pub cwd: PathBuf,
    pub command: Requested,
    /// The config's and the caller's, merged.
    pub grants: Grants,
    pub scan: Scan,
    /// More files that the command must not change. A client may add to them.
    pub protect: Vec<PathBuf>,
    /// Real paths of directories that a client has made for the command to write.
    pub lent: Vec<PathBuf>,
    pub redactor: Redactor,
    pub warnings: Vec<String>,
}

pub(crate) fn resolve(request: Request, mut project: Project, client: Client) -> Result<Facts> {
    let starts_in_workspace = matches!(request.target, Target::Named(..)) || !request.stated_source().is_trusted();
    let cwd = match &client {
        Client::Reviewer(reviewer) => reviewer.directory.clone(),
        _ if starts_in_workspace && project.config.path.is_some() => project.scope().to_owned(),
        _ => project.origin.clone(),
    };
    let own_policy = own_policy(&request, &client);
    if let (Some(safety), Client::CodeDecay { mirror, .. }) = (own_policy, &client) {
        // CodeDecay made the request's policy from its config, and may have changed it.
        if project.config.format == Format::CodeDecay {
            project.config = Config {
                path: project.config.path,
                commands: project.config.commands,
                profile_contents: project.config.profile_contents,
                deny: project.config.deny,
                ..Config::default()
            };
        }
        project.config.warnings.extend_from_slice(&safety.warnings);
        let mirrors = *mirror && project.workspace.is_some();
        project.config.mirror_audit = mirrors.then(|| project.origin.join(codedecay_config::AUDIT_FILE));
    }
    if let Client::CodeDecay { preset, .. } = &client {
        project.config.redact.preset = *preset;
    }
    let command = Requested::read(&request, &project, &cwd)?;
    let mut grants = merged_grants(&request, &project, &client, command.configured.as_ref())?;
    let mut warnings = project.config.warnings.clone();
    for policy in &project.layers.policies {
        policy.narrow(&mut grants, &mut warnings);
    }
    let scan = match client {
        Client::Git => Scan::for_git(&|name| project.variable(name))?,
        _ => project.scan(&grants)?,
    };

    warnings.extend(project.state.fallback_notice.clone());
    let (mut secrets, of_secrets) = secrets::known(&request, &grants, &project.variables, Some(&scan));
    warnings.extend(of_secrets);
    secrets.add_arguments(&words_of(&command.text));
    if let Client::Reviewer(reviewer) = &client {
        secrets.add_all(&reviewer.secrets);
    }
    let redactor = secrets::for_records(secrets, &project, &request)?;
    warnings.extend_from_slice(redactor.warnings());
    if grants.net == Some(Network::None) && grants.names_a_host() {
        warnings.push("with the network at `none`, the granted hosts cannot be reached; use --net loopback".into());
    }
    if grants.net == Some(Network::Open) && !grants.fetch.is_empty() {
        warnings.push("with the network open, --fetch stops no upload; drop --net open".into());
    }
    let (protect, lent) = (Vec::from_iter(project.pattern_source()), Vec::new());
    Ok(Facts { request, client, project, cwd, command, grants, scan, protect, lent, redactor, warnings })
}

impl Facts {
    pub(crate) fn own_policy(&self) -> Option<&Safety> {
        own_policy(&self.request, &self.client)
    }

    pub(crate) fn vouch(&self, name: &str) -> Vouched {
        secrets::vouch(self.scan.secret_files.vouched(), name)
    }

    /// The flag that shows the real file at `real`.
    pub(crate) fn flag_to_show(&self, real: &Path) -> String {
        match real.strip_prefix(self.project.scope()) {
            Ok(inside) => quote(&["--unhide".into(), globset::escape(&inside.to_string_lossy()).into()]),
            Err(_) => quote(&["--read".into(), real.into()]),
        }
    }

    pub(crate) fn audit_log(&self) -> PathBuf {
        match &self.request.audit_log {
            Some(log) => paths::absolute(log, &self.project.origin),
            None => self.project.state.path.join(audit::FILE_NAME),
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

fn merged_grants(request: &Request, project: &Project, client: &Client, command: Option<&Command>) -> Result<Grants> {
    let configured = project.grants_for(command);
    let mut grants = configured.clone();
    // Writing inside the workspace needs no trust, so it must not undo the caller's `read-only`.
    if request.grants.profiles.iter().any(|name| name == "read-only") {
        grants.write.retain(|path| !programs::touches(path, project.scope()));
    }
    // Test runners that watch for changes would otherwise never end, so CodeDecay sets this.
    if matches!(client, Client::CodeDecay { .. }) || (command.is_some() && project.config.format == Format::CodeDecay) {
        grants.env.insert(0, EnvGrant { name: "CI".into(), value: Some(project.variable("CI").unwrap_or("1".into())) });
    }
    if let Some(safety) = own_policy(request, client) {
        grants.merge(&Grants { mode: safety.mode, ..capability::grants(&safety.rules, &project.origin) });
        if safety.allow_unsafe_commands {
            grants.allow_unsafe.extend(denylist::rule_ids().into_iter().map(String::from));
        }
    }
    grants.merge(&request.grants.anchored(&project.origin));
    if !request.stated_source().is_trusted() {
        grants.timeout = lower(grants.timeout, configured.timeout);
        grants.max_memory = lower(grants.max_memory, configured.max_memory);
        grants.max_procs = lower(grants.max_procs, configured.max_procs);
    }
    for id in &request.grants.allow_unsafe {
        let mut known = denylist::rule_ids();
        known.extend(project.config.deny.iter().map(|rule| rule.id.as_str()));
        if !known.contains(&id.as_str()) {
            bail!("--allow-unsafe: {}", UnknownName::new("rule", id, &known));
        }
    }
    Ok(grants)
}
