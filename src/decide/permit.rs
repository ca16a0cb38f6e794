//! The decision, and what an allowed request may do.

use crate::{facts::Client, sandbox::FileEnforcement};
use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use super::{
    boundary::{self, Built},
    checks, credentials,
    environment::Environment,
    policies, required, stand_ins,
};
use crate::{
    base::{
        error::Result,
        fix::{Fix, Message},
    },
    facts::{Directories, Facts},
    policy::{
        Check, Refusal,
        names::{Protection, SandboxMode},
        outcome::SandboxReport,
        syntax::Script,
    },
    proxy::Credential,
    redact::{StandIn, StandIns},
    sandbox::Boundary,
};

const MOST_NAMED_FILES: usize = 10;

#[must_use]
pub(crate) enum Verdict {
    Allowed(Box<Permit>),
    /// A required protection that the host lacks outranks some refusals. To find out, `trial` permits
    /// building the sandbox, and no script.
    Refused {
        refusal: Refusal,
        trial: Option<Box<Permit>>,
    },
}

/// Leave to build one sandbox and run these scripts in it. Some fields are private, so only [`decide`] makes one.
#[derive(Clone)]
pub(crate) struct Permit {
    pub scripts: Vec<Script>,
    pub boundary: Arc<Boundary>,
    pub environment: Environment,
    /// What has to be made before the sandbox is built.
    pub directories: Directories,
    pub credentials: Vec<Arc<Credential>>,
    /// Those of the variables and of the files' copies.
    pub stand_ins: Vec<StandIn>,
    /// The protections without which the command must not start.
    required: Vec<Protection>,
    accepted_gaps: Vec<Protection>,
    /// Whether it must not start if it could read a secret, and a login that is at stake.
    keeps_secrets: bool,
    login: Option<PathBuf>,
    warnings: Vec<Message>,
}

/// An error is a fault, such as a path that does not exist, and no verdict.
pub(crate) fn decide(facts: &Facts) -> Result<Verdict> {
    if let Err(refusal) = checks::caller(facts, facts.vetting.trust.clone()?) {
        return Ok(Verdict::Refused { refusal, trial: None });
    }
    if let Err(refusal) = checks::command(facts) {
        let requires = !required::protections(facts).is_empty();
        let trial = if requires { permit(facts, Vec::new())?.ok() } else { None };
        return Ok(Verdict::Refused { refusal, trial });
    }
    Ok(match permit(facts, facts.command.scripts.clone().unwrap_or_default())? {
        Ok(permit) => Verdict::Allowed(permit),
        Err(refusal) => Verdict::Refused { refusal, trial: None },
    })
}

fn permit(facts: &Facts, scripts: Vec<Script>) -> Result<Result<Box<Permit>, Refusal>> {
    let mut stand_ins = StandIns::new(facts.project.scope());
    let credentials = credentials::read(facts, &mut stand_ins)?;
    let Built { mut boundary, directories, warnings } = boundary::build(facts, &mut stand_ins)?;
    if let Err(refusal) = policies::hold(&mut boundary.files, facts) {
        return Ok(Err(refusal));
    }
    let replaced = stand_ins::for_variables(facts, &mut stand_ins);
    Ok(Ok(Box::new(Permit {
        scripts,
        environment: Environment::new(facts, &boundary, &replaced, &credentials),
        warnings: all_warnings(warnings, &boundary),
        boundary: Arc::new(boundary),
        directories,
        credentials,
        stand_ins: stand_ins.given,
        required: required::protections(facts),
        accepted_gaps: facts.grants.accept_gap.clone(),
        keeps_secrets: !required::puts_up_with_gaps(facts) && !matches!(facts.client, Client::Doctor | Client::Git),
        login: required::a_login(facts),
    })))
}

/// `warnings` are about single files.
fn all_warnings(mut warnings: Vec<Message>, Boundary { files, .. }: &Boundary) -> Vec<Message> {
    if warnings.len() > MOST_NAMED_FILES {
        let more = warnings.split_off(MOST_NAMED_FILES).len();
        warnings.push(format!("{more} more files are hidden whole; `palisade check` lists them").into());
    }
    if files.workspace.is_none() && files.granted(&files.cwd).is_none() {
        let cause = format!("{} is never a workspace, so the command cannot use it", files.cwd.display());
        warnings.push(Message::new(format!("{cause}; change to a project, or "), Fix::GrantDirectory));
    }
    warnings
}

impl Permit {
    pub(crate) fn only_observes(&self) -> bool {
        self.boundary.options.mode == SandboxMode::Observe
    }

    pub(crate) fn requires_a_protection(&self) -> bool {
        !self.required.is_empty()
    }

    /// Refuses a sandbox that lacks a protection which the request insists on.
    pub(crate) fn check_required(&self, report: &SandboxReport, enforcement: FileEnforcement) -> Check {
        required::check(&self.required, report)?;
        if self.keeps_secrets {
            required::check_secrets(
                (&self.boundary.files, self.login.as_deref()),
                &self.accepted_gaps,
                report,
                enforcement,
            )?;
        }
        Ok(())
    }

    /// What to say before a run in the sandbox that `report` describes.
    pub(crate) fn warnings(&self, report: &SandboxReport) -> Vec<Message> {
        self.warnings.iter().cloned().chain(required::warning(&self.accepted_gaps, report)).collect()
    }

    /// The same permit, less the directories that have not been made. A permit can narrow, never widen.
    pub(crate) fn without(&self, missing: &BTreeSet<PathBuf>) -> Self {
        let mut permit = self.clone();
        if !missing.is_empty() {
            let files = &mut Arc::make_mut(&mut permit.boundary).files;
            if self.directories.real_cache.as_ref().is_some_and(|cache| missing.contains(cache)) {
                permit.environment.cache = None;
            }
            files.forgo(missing);
        }
        permit
    }
}
