//! The consent that a request needs.

use super::state::Facts;
use crate::{
    base::{
        fix::{Fix, Message},
        text::quote,
    },
    config::{approvals, request::Claim},
    policy::{Check, Refusal, capability::Scope, names::Capability},
};

/// An action for which the request's session must hold an approval.
pub(crate) struct Approval<'a> {
    facts: &'a Facts,
    capability: Capability,
    scope: Scope,
    id: Option<String>,
}

impl<'a> Approval<'a> {
    pub(crate) fn new(facts: &'a Facts, capability: Capability, scope: Scope) -> Self {
        let Claim { id, tool } = facts.request.claim.clone().unwrap_or_default();
        Self { facts, capability, scope: Scope { tool, ..scope }, id }
    }

    /// `None` if neither the config nor the caller asks for one.
    pub(crate) fn of_command(facts: &'a Facts) -> Result<Option<Self>, Refusal> {
        let Facts { request, command, .. } = facts;
        let marked = command.configured.as_ref().filter(|configured| configured.approval);
        if let (Some(configured), None) = (marked, &request.session) {
            let mut words = vec![configured.name.clone().into()];
            if !command.appended.is_empty() {
                words.push("--".into());
                words.extend_from_slice(&command.appended);
            }
            let (name, words) = (&configured.name, quote(&words));
            let lead = format!("`{name}` needs an approval; run `palisade approve --session ID {words}`, then ");
            return Err(Refusal::needs_approval(crate::policy::Lapse::Missing, Message::new(lead, Fix::PassSession)));
        }
        if marked.is_none() && request.claim.is_none() {
            return Ok(None);
        }
        let scope = Scope { command: Some(command.text.clone()), ..Scope::default() };
        Ok(Some(Self::new(facts, Capability::CommandExecute, scope)))
    }

    pub(crate) fn check(&self) -> Check {
        let project = &self.facts.project;
        approvals::check(&project.state.path, self.session(), self.capability, &self.scope, project.scope(), self.id())
    }

    pub(crate) fn spend(&self) -> Check {
        let project = &self.facts.project;
        approvals::spend(&project.state.path, self.session(), self.capability, &self.scope, project.scope(), self.id())
    }

    fn session(&self) -> &str {
        self.facts.request.session.as_deref().unwrap_or_default()
    }

    fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }
}
