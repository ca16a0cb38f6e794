//! Decisions with nothing run: whether a capability may be used, and a person's consent to one use.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::asked::Asked;
use super::builder::setters;
use super::decide::apply_approval;
use super::findings::Findings;
use super::prepare::{fallback_redactor, known_secrets, redactor_with};
use super::request::{Claim, Request, Target};
use super::site::Site;
use crate::audit::{self, Details, Phase, Trail};
use crate::config::approvals::{self, Approval};
use crate::error::{Error, Result, bail};
use crate::policy::Refusal;
use crate::policy::capability::{self, Scope};
use crate::policy::grants::Grants;
use crate::policy::names::{Capability, Source};
use crate::redact::Redactor;
use crate::workspace::paths;

/// A question for [`authorize_capability`]: may this capability be used, for these things?
#[derive(Clone)]
#[must_use = "a request does nothing until it is decided"]
pub struct CapabilityRequest {
    /// Its command is empty if there is none.
    pub(crate) request: Request,
    /// Without the command and the tool, which `request` has.
    pub(crate) scope: Scope,
}

impl CapabilityRequest {
    /// By default the operator asks, in the current directory.
    pub fn new(capability: Capability) -> Self {
        Self { request: Request { capability, ..Request::line("") }, scope: Scope::default() }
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
    fn scope_at(&self, site: &Site, asked: &Asked) -> Scope {
        Scope {
            command: Some(asked.text.clone()).filter(|text| !text.is_empty()),
            paths: self.scope.paths.iter().map(|path| paths::absolute(path, &site.origin)).collect(),
            tool: self.request.claim.clone().and_then(|claim| claim.tool),
            ..self.scope.clone()
        }
    }
}

impl std::fmt::Debug for CapabilityRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("CapabilityRequest");
        fields.field("capability", &self.request.capability).finish_non_exhaustive()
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
    decide(&question).unwrap_or_else(|error| Decision::unusable(&question.request, &error))
}

fn decide(question: &CapabilityRequest) -> Result<Decision> {
    let (request, capability) = (&question.request, question.request.capability);
    let site = Site::of(request)?;
    let asked = Asked::read(&site, request)?;
    let scope = question.scope_at(&site, &asked);
    let named = [scope.hosts.as_slice(), scope.secrets.as_slice()].concat();
    let (mut trail, redactor) = open_trail(&site, request, &asked, &named, &scope.paths)?;

    let verdict = if capability == Capability::CommandExecute {
        (asked.check_standing(&site, request)?)
            .and_then(|()| asked.check_command(&site, request))
            .and_then(|()| asked.approval(&site, request, approvals::spend))
    } else {
        let approval = |action| match request.claim {
            Some(_) => apply_approval(&site, request, capability, scope.clone(), action),
            None => Ok(()),
        };
        let (rules, base, trust) = match request.own_policy() {
            Some(safety) => (&safety.rules, &site.origin, Ok(())),
            None => (&site.config.rules, &site.workspace, asked.check_trust(&site, request)?),
        };
        let source = request.stated_source();
        let ruled = capability::decide(rules, source, capability, &scope, base);
        // An untrusted source is the first thing to say, and a missing rule the last.
        let standing = if source.is_trusted() { trust } else { ruled.clone() };
        standing.and_then(|()| approval(approvals::check)).and(ruled).and_then(|()| approval(approvals::spend))
    };
    let mut decision = Decision::new(request, verdict, &redactor);
    let phase = if decision.allowed { Phase::Granted } else { Phase::Denied };
    let details = Details { paths: scope.paths, duration_ms: Some(0), ..Details::default() };
    trail.record(phase, &decision.reason, details)?;
    decision.audit_hash = trail.last_hash().map(String::from);
    Ok(decision)
}

/// A trail that has its `requested` record. `named` are the hosts and variables that are asked for.
pub(super) fn open_trail(
    site: &Site,
    request: &Request,
    asked: &Asked,
    named: &[String],
    paths: &[PathBuf],
) -> Result<(Trail, Redactor)> {
    let mut secrets = known_secrets(request, &asked.grants, &mut Vec::new());
    Findings::gather(site, &Grants::default())?.add_secrets(site, &mut secrets);
    let redactor = redactor_with(secrets, site, request)?;
    let (mut trail, _) = site.open_trail(request, &audit::new_id(), &asked.text, &redactor)?;
    let about = if named.is_empty() { String::new() } else { format!(" for {}", named.join(", ")) };
    let details = Details { paths: paths.to_vec(), ..Details::default() };
    trail.record(Phase::Requested, &format!("a decision was requested{about}"), details)?;
    Ok((trail, redactor))
}

impl Decision {
    fn new(request: &Request, verdict: Result<(), Refusal>, redactor: &Redactor) -> Self {
        let refusal = verdict.err();
        let reason = refusal.as_ref().map_or("every check passed", |refusal| &refusal.reason);
        Self {
            allowed: refusal.is_none(),
            reason: redactor.text(reason).into_string(),
            rule: refusal.map(|refusal| redactor.text(&refusal.rule).into_string()),
            capability: request.capability,
            intent_source: request.stated_source(),
            audit_hash: None,
        }
    }

    fn unusable(request: &Request, error: &Error) -> Self {
        Self::new(request, Err(Refusal::new("error", error.to_string())), &fallback_redactor(request))
    }
}

/// Records consent to exactly what `question` would ask, in its session. Also returns that scope.
pub(crate) fn approve(question: &CapabilityRequest, lifetime: Duration, single_use: bool) -> Result<(Approval, Scope)> {
    let (request, capability) = (&question.request, question.request.capability);
    let site = Site::of(request)?;
    let asked = Asked::read(&site, request)?;
    let scope = question.scope_at(&site, &asked);
    if capability == Capability::CommandExecute && scope.command.is_none() {
        bail!("nothing to approve; give a configured NAME, a program after `--`, or --capability");
    }
    if capability == Capability::CommandExecute && question.scope != Scope::default() {
        bail!("--path, --host and --secret need the --capability that they are for");
    }
    if let (Some(_), Err(refusal)) = (&scope.command, &asked.scripts) {
        bail!("that command could never run: {refusal}");
    }
    let (state, session) = (&site.state.path, request.session.as_deref().unwrap_or_default());
    let approval = approvals::grant(state, session, capability, &scope, &site.workspace, lifetime, single_use)?;
    Ok((approval, scope))
}
