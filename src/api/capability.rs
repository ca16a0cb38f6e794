//! Decisions with nothing run: whether a capability may be used, and a person's consent to one use.

use crate::policy::{capability::CapabilityRule, hosts};
use std::{net::ToSocketAddrs, path::PathBuf, time::Duration};

use serde::Serialize;

use super::project::project;
use crate::{
    audit::{self, Details, Phase, Trail},
    base::{
        error::{Result, bail},
        paths,
    },
    config::{
        approvals,
        request::{Claim, Request, Target, setters},
    },
    decide::{checks, policies},
    facts::{Approval, Client, Facts, fallback_redactor, gather},
    policy::{
        Check, Refusal,
        capability::{self, Scope},
        names::{Capability, Source},
    },
    redact::Redactor,
    run::TrailOpener,
};

/// A question for [`authorize_capability`]: may this capability be used, for these things?
#[derive(Clone)]
#[must_use = "a request does nothing until it is decided"]
pub struct CapabilityRequest {
    /// Its command is empty if there is none.
    pub(crate) request: Request,
    pub(crate) capability: Capability,
    /// Without the command and the tool, which `request` has.
    pub(crate) scope: Scope,
}

impl CapabilityRequest {
    /// By default the operator asks, in the current directory.
    pub fn new(capability: Capability) -> Self {
        Self { request: Request::line(""), capability, scope: Scope::default() }
    }

    setters! {
        /// The command that it is for, as a `run` string.
        command(self, text: impl Into<String>) => self.request.target = Target::Text(text.into());
        /// Adds a path, for `fs.read`, `fs.write` and `artifact.persist`.
        path(self, path: impl Into<PathBuf>) => self.scope.paths.push(path.into());
        /// Adds a host or a URL, for `network`.
        host(self, host: impl Into<String>) => self.scope.hosts.push(host.into());
        /// Adds a variable's name, for `secret.env`.
        secret(self, name: impl Into<String>) => self.scope.secrets.push(name.into());
        /// Also needs an approval of exactly this action in `session`, and spends it.
        approval(self, session: impl Into<String>, tool: Option<&str>) => {
            self.request.session = Some(session.into());
            self.request.claim = Some(Claim { id: None, tool: tool.map(String::from) })
        };
        /// As [`Request::directory`].
        directory(self, path: impl Into<PathBuf>) => self.request = self.request.directory(path);
        /// As [`Request::source`].
        source(self, source: Source) => self.request = self.request.source(source);
        /// As [`Request::config`].
        config(self, file: impl Into<PathBuf>) => self.request = self.request.config(file);
        /// As [`Request::config_ref`].
        config_ref(self, revision: impl Into<String>) => self.request = self.request.config_ref(revision);
        /// As [`Request::trust_config`].
        trust_config(self, trusted: bool) => self.request = self.request.trust_config(trusted);
        /// As [`Request::audit_log`].
        audit_log(self, file: impl Into<PathBuf>) => self.request = self.request.audit_log(file);
    }

    /// The whole scope, with absolute paths.
    fn scope_in(&self, facts: &Facts) -> Scope {
        Scope {
            command: Some(facts.command.text.clone()).filter(|text| !text.is_empty()),
            paths: self.scope.paths.iter().map(|path| paths::absolute(path, &facts.project.origin)).collect(),
            tool: self.request.claim.clone().and_then(|claim| claim.tool),
            ..self.scope.clone()
        }
    }
}

impl std::fmt::Debug for CapabilityRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("CapabilityRequest");
        fields.field("capability", &self.capability).finish_non_exhaustive()
    }
}

/// The answer to a [`CapabilityRequest`]. Every text in it has been redacted.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[must_use = "nothing enforces a decision but its caller"]
pub struct Decision {
    /// Whether the caller may go ahead.
    pub allowed: bool,
    /// Why, with the fix for a refusal.
    pub reason: String,
    /// The id of the rule that refused it; `error` if it could not be decided or logged.
    pub rule: Option<String>,
    /// What was asked for.
    pub capability: Capability,
    /// Who asked.
    pub intent_source: Source,
    /// The hash of its last audit record.
    pub audit_hash: Option<String>,
}

/// Decides by the config's `[[allow]]` rules, and writes the decision to the audit log. Nothing is run or
/// confined: acting on the answer is up to the caller.
///
/// ```edition2021
/// # let state = tempfile::tempdir()?;
/// # std::env::set_var("XDG_STATE_HOME", state.path());
/// use palisade::{Capability, CapabilityRequest, authorize_capability};
///
/// let project = tempfile::tempdir()?;
/// let rule = "[[allow]]\ncapability = 'artifact.persist'\npaths = ['out']\n";
/// std::fs::write(project.path().join("palisade.toml"), rule)?;
///
/// let keep = CapabilityRequest::new(Capability::ArtifactPersist).directory(project.path());
/// assert!(authorize_capability(keep.clone().path("out/report.html")).allowed);
/// assert!(!authorize_capability(keep.path("out/../elsewhere")).allowed);
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn authorize_capability(question: CapabilityRequest) -> Decision {
    authorize(&question, Client::Plain)
}

pub(crate) fn authorize(question: &CapabilityRequest, client: Client) -> Decision {
    let request = &question.request;
    let (project, decided) = match project(request) {
        Ok(project) => {
            (Some(project.clone()), gather(request.clone(), project, client).and_then(|it| decide(question, &it)))
        }
        Err(error) => (None, Err(error)),
    };
    decided.unwrap_or_else(|error| {
        let refusal = Refusal::new("error", error.to_string());
        Decision::new(question, Err(refusal), &fallback_redactor(request, project.as_ref()))
    })
}

fn decide(question: &CapabilityRequest, facts: &Facts) -> Result<Decision> {
    let scope = question.scope_in(facts);
    let mut trail = log_decision(facts, question.capability, &scope)?;
    let trust = match (facts.own_policy(), question.capability) {
        (None, _) | (_, Capability::CommandExecute) => facts.vetting.trust.clone()?,
        _ => Ok(()),
    };
    let verdict = match question.capability {
        Capability::CommandExecute => check_command(facts, trust),
        capability => check_capability(facts, capability, &scope, trust),
    };
    let mut decision = Decision::new(question, verdict, &facts.redactor);
    let phase = if decision.allowed { Phase::Granted } else { Phase::Denied };
    trail.record(
        phase,
        &decision.reason,
        Details { paths: scope.paths, duration_ms: Some(0), ..Details::default() },
    )?;
    decision.audit_hash = trail.last_hash().map(String::from);
    Ok(decision)
}

fn check_command(facts: &Facts, trust: Check) -> Check {
    checks::caller(facts, trust)?;
    checks::command(facts)?;
    match Approval::of_command(facts)? {
        Some(approval) => approval.spend(),
        None => Ok(()),
    }
}

/// An untrusted source is the first thing to say, and a missing rule the last.
fn check_capability(facts: &Facts, capability: Capability, scope: &Scope, trust: Check) -> Check {
    let (project, source) = (&facts.project, facts.request.stated_source());
    let ruled = match facts.own_policy() {
        Some(safety) => capability::decide(&safety.rules, source, capability, scope, &project.origin),
        None => capability::decide(&project.config.rules, source, capability, scope, project.scope()),
    };
    if !source.is_trusted() {
        return ruled;
    }
    trust?;
    policies::check(facts)?;
    let rules = facts.own_policy().map_or(&project.config.rules, |safety| &safety.rules);
    let ruled = ruled.and_then(|()| check_addresses(rules, capability, scope));
    if facts.request.claim.is_none() {
        return ruled;
    }
    let approval = Approval::new(facts, capability, scope.clone());
    approval.check()?;
    ruled?;
    approval.spend()
}

/// A granted name must not lead to this machine or a private network. One that leads nowhere is left to the caller.
fn check_addresses(rules: &[CapabilityRule], capability: Capability, scope: &Scope) -> Check {
    let listed: Vec<_> =
        rules.iter().filter(|rule| rule.capability == capability).flat_map(|it| it.hosts.clone()).collect();
    for host in scope.hosts.iter().filter(|_| capability == Capability::Network) {
        let to = capability::destination(&listed, host)?;
        if to.host.fixed_addresses().is_empty()
            && let Ok(found) = (to.host.to_string(), to.port).to_socket_addrs()
            && let Err(barred) = hosts::check_addresses(&listed, &found.collect::<Vec<_>>())
        {
            return Err(Refusal::new("network", barred.reason(hosts::Flag::AllowHost, &to)));
        }
    }
    Ok(())
}

/// A trail that has its `requested` record.
pub(crate) fn log_decision(facts: &Facts, capability: Capability, scope: &Scope) -> Result<Trail> {
    let opener = TrailOpener::new(facts, capability);
    let (mut trail, _) = opener.open(&audit::new_id(), &facts.redactor)?;
    let named = [&scope.hosts[..], &scope.secrets[..]].concat();
    let about = if named.is_empty() { String::new() } else { format!(" for {}", named.join(", ")) };
    let details = Details { paths: scope.paths.clone(), context: Some(opener.context), ..Details::default() };
    trail.record(Phase::Requested, &format!("a decision was requested{about}"), details)?;
    Ok(trail)
}

impl Decision {
    fn new(question: &CapabilityRequest, verdict: Check, redactor: &Redactor) -> Self {
        let (reason, rule) = match &verdict {
            Ok(()) => ("every check passed".into(), None),
            Err(refusal) => (refusal.reason(), Some(redactor.text(&refusal.rule).into_string())),
        };
        Self {
            allowed: verdict.is_ok(),
            reason: redactor.text(&reason).into_string(),
            rule,
            capability: question.capability,
            intent_source: question.request.stated_source(),
            audit_hash: None,
        }
    }
}

/// Records consent to exactly what `question` would ask, in its session. Also returns that scope.
pub(crate) fn approve(
    question: &CapabilityRequest,
    lifetime: Duration,
    single_use: bool,
) -> Result<(approvals::Approval, Scope)> {
    let CapabilityRequest { request, capability, .. } = question;
    let facts = gather(request.clone(), project(request)?, Client::Plain)?;
    let scope = question.scope_in(&facts);
    if *capability == Capability::CommandExecute && scope.command.is_none() {
        bail!("nothing to approve; give a configured NAME, a program after `--`, or --capability");
    }
    if *capability == Capability::CommandExecute && question.scope != Scope::default() {
        bail!("--path, --host and --secret need the --capability that they are for");
    }
    if let (Some(_), Err(refusal)) = (&scope.command, &facts.command.scripts) {
        bail!("that command could never run: {refusal}");
    }
    let (project, session) = (&facts.project, request.session.as_deref().unwrap_or_default());
    let (state, workspace) = (&project.state.path, project.scope());
    let grant = || approvals::grant(state, session, *capability, &scope, workspace, lifetime, single_use);
    let approval = super::consent(project, grant, |approval| {
        let (until, command) =
            (humantime::format_rfc3339_seconds(approval.expires), scope.command.as_deref().unwrap_or_default());
        format!("approved {capability} until {until} as {}: {command}", approval.id)
    })?;
    Ok((approval, scope))
}
