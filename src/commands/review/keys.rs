//! How a provider's keys get to it: as `--credential` does it, with stand-ins in the sandbox, wherever that can work.

use crate::{
    base::error::{Result, bail},
    policy::{
        grants::{EnvGrant, Grants},
        hosts::{CredentialRule, HostRule},
    },
    proxy::{self, Credential},
    redact::{Secrets, Source, StandIns},
};
use std::path::Path;

const LOGIN: &str = "PALISADE_LOGIN_TOKEN";

#[derive(Default)]
pub(super) struct Keys {
    /// Each variable's name and value. Codex puts them into authentication headers.
    variables: Vec<(String, String)>,
    /// Why codex has to hold the real values. The proxy refuses a real key beside a stand-in, so it is all or none.
    obstacle: Option<&'static str>,
}

impl Keys {
    pub(super) fn add(&mut self, name: &str, value: &str) {
        if !proxy::CAN_INSPECT {
            self.rule_out("this build of Palisade lacks the feature `tls`");
        } else if Credential::check(name, value.as_bytes()).is_err() {
            self.rule_out("it is too short or too odd to have a stand-in");
        }
        self.variables.push((name.into(), value.into()));
    }

    pub(super) fn rule_out(&mut self, obstacle: &'static str) {
        self.obstacle.get_or_insert(obstacle);
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.variables.iter().any(|(each, _)| each == name)
    }

    pub(super) fn add_secrets(&self, secrets: &mut Secrets) {
        for (_, value) in &self.variables {
            secrets.add_value(value.as_bytes());
            // For `Bearer KEY`.
            secrets.add_value(value.split_whitespace().next_back().unwrap_or_default().as_bytes());
        }
    }

    pub(super) fn grant(&self, hosts: &[HostRule], grants: &mut Grants) {
        for (name, value) in &self.variables {
            grants.env.push(EnvGrant { name: name.clone(), value: Some(value.into()) });
            if self.obstacle.is_none() {
                let rules = hosts.iter().map(|host| CredentialRule { name: name.clone(), host: host.clone() });
                grants.credentials.extend(rules);
            }
        }
    }

    /// For a login's token, which codex never gets. Returns its stand-in in `workspace`.
    pub(super) fn add_login(&mut self, token: &str, workspace: &Path) -> Result<String> {
        // The decision draws the same one from this name.
        self.add(LOGIN, token);
        if let Some(obstacle) = self.obstacle {
            bail!("codex would have to hold your ChatGPT login, since {obstacle}; use an API key");
        }
        let stand_in = StandIns::new(workspace).pin(&Source::Variable, LOGIN, token.trim().as_bytes());
        Ok(String::from_utf8_lossy(&stand_in).into_owned())
    }

    /// Why a real key is in codex's environment, if one is.
    pub(super) fn exposure(&self) -> Option<&'static str> {
        self.obstacle.filter(|_| !self.variables.is_empty())
    }
}
