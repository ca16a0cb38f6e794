//! The run that takes the place of an agent's shell text.
//!
//! The operator installed the hook, so the run is the operator's. The agent's text is one argument of its shell, and
//! can name no option.

use crate::policy::{command::Command, settings::Effect};
use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::judge::{self, Offer};
use crate::{
    api,
    base::{
        error::{Context as _, Result},
        paths,
    },
    config::request::{Request, Target},
    decide::checks,
    facts::{Client, Facts, Project, gather},
    policy::{
        Refusal,
        grants::Grants,
        names::{Capability, Harness, Source},
    },
};

pub(crate) enum Wrapped {
    Run(Box<Facts>),
    /// A trusted config offers the command to agents.
    Offered(Box<Facts>),
    Refused(Refusal),
}

/// The directory that decides the workspace. The event's own, `start`, can be the agent's choice.
pub(crate) fn session_directory(harness: Harness, start: &Path) -> Result<PathBuf> {
    match harness {
        // Its model gives each command a directory, but hooks start in the session's.
        Harness::Codex => env::current_dir().context(|| "the session's directory is gone".into()),
        Harness::ClaudeCode => {
            let project = env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from);
            Ok(project.filter(|path| path.is_absolute()).unwrap_or(start.to_owned()))
        }
    }
}

pub(super) fn client(harness: Harness, start: Option<&Path>) -> Client {
    Client::Wrapper { harness, start: start.map(PathBuf::from) }
}

/// `operator` holds the shell text and the operator's options. The text starts in `start`, which grants nothing.
pub(crate) fn wrapped(operator: &Request, harness: Harness, start: &Path) -> Result<Wrapped> {
    let mut project = api::project(operator)?;
    project.config.mirror_audit = None;
    let agent = gather(as_the_agent(operator), project.clone(), Client::Plain)?;
    match (judge::offer(&agent)?, &agent.command.configured) {
        (Offer::NeedsApproval(refusal), _) => return Ok(Wrapped::Refused(refusal)),
        // An offered command gets its own grants.
        (Offer::Stands, Some(command)) if start == project.origin => {
            let target = Target::Named(command.name.clone(), agent.command.appended.clone());
            return checked(
                gather(Request { target, ..operator.clone() }, project, client(harness, None))?,
                Wrapped::Offered,
            );
        }
        _ => {}
    }
    if let Err(refusal) = judge::listed(&agent) {
        return Ok(Wrapped::Refused(refusal));
    }

    // A check is recorded as its config defines it, if that gives the agent nothing more.
    if let Some(command) = agent.command.configured.as_ref().filter(|command| is_a_plain_check(command, &project))
        && agent.command.appended.is_empty()
        && start == project.scope()
    {
        let target = Target::Named(command.name.clone(), Vec::new());
        return checked(gather(Request { target, ..operator.clone() }, project, client(harness, None))?, Wrapped::Run);
    }

    // The lists have judged the text. They would refuse the shell that is to run it.
    let config = &mut project.config;
    (config.commands_enabled, config.only_configured) = (true, false);
    config.rules.retain(|rule| rule.capability != Capability::CommandExecute);
    config.deny.extend(judge::consent_rules());
    let argv = vec![shell(&project), "-c".into(), "--".into(), operator.target.text().into()];
    let facts =
        gather(Request { target: Target::Argv(argv), ..operator.clone() }, project, client(harness, Some(start)))?;
    let grants = &facts.grants;
    let mut granted = grants.read.iter().chain(&grants.write).map(|path| paths::real(path));
    // The command would find that directory empty, and say nothing.
    if let Some(workspace) = &facts.project.workspace
        && !start.starts_with(workspace)
        && !granted.any(|path| start.starts_with(path))
    {
        let reason = format!("{} lies outside the workspace {}", start.display(), workspace.display());
        return Ok(Wrapped::Refused(Refusal::new(
            "workspace",
            reason + "; ask the user to give the hook --read for it",
        )));
    }
    checked(facts, Wrapped::Run)
}

fn is_a_plain_check(command: &Command, project: &Project) -> bool {
    // A variable with a fixed value is the agent's own to set.
    let mut own = command.grants.clone();
    own.env.retain(|grant| grant.value.is_none());
    let settings = own.settings(&project.config.grants);
    command.evidence && !command.approval && settings.iter().all(|setting| setting.effect == Effect::Narrows)
}

/// The same text as a request of the agent's, who gave no option.
pub(super) fn as_the_agent(operator: &Request) -> Request {
    Request { grants: Grants::default(), ..operator.clone() }.source(Source::Agent)
}

fn checked(facts: Facts, allowed: fn(Box<Facts>) -> Wrapped) -> Result<Wrapped> {
    Ok(match checks::caller(&facts, facts.vetting.trust.clone()?).and_then(|()| checks::command(&facts)) {
        Ok(()) => allowed(Box::new(facts)),
        Err(refusal) => Wrapped::Refused(refusal),
    })
}

/// Harnesses write for the user's bash or zsh, and for bash where the user has another shell.
fn shell(project: &Project) -> OsString {
    let own = project.variable("SHELL").map(PathBuf::from);
    let own = own.filter(|path| path.is_absolute() && (path.ends_with("bash") || path.ends_with("zsh")));
    let mut shells = own.into_iter().chain(["/bin/bash".into()]);
    shells.find(|path| path.is_file()).unwrap_or("/bin/sh".into()).into()
}
