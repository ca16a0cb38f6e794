//! Reads a request's project and facts. With `--config-ref`, that takes a confined run of git.

use super::revision;
use crate::{
    base::error::Result,
    config::request::Request,
    facts::{Client, Facts, Project, gather},
    policy::result::RunResult,
    run::{Controls, Deadline, interruptibly},
};

/// For a caller that does not catch signals.
pub(crate) fn project(request: &Request) -> Result<Project> {
    read(request, &Deadline::new(request.grants.timeout))
}

fn read(request: &Request, deadline: &Deadline) -> Result<Project> {
    if let Some(fault) = &request.fault {
        return Err(fault.clone());
    }
    match &request.config_ref {
        Some(name) => revision::project_at(name, request, deadline),
        None => Project::with_config(request),
    }
}

/// For a run. The error is its result.
pub(crate) async fn project_interruptibly(
    request: &Request,
    controls: &mut Controls,
) -> Result<Project, Box<RunResult>> {
    let (found, signal) = if request.config_ref.is_some() {
        let copy = request.clone();
        interruptibly(request.grants.timeout, controls, move |deadline| read(&copy, deadline)).await
    } else {
        (project(request), None)
    };
    match signal {
        Some(signal) => Err(Box::new(RunResult::cancelled(request, signal))),
        None => found.map_err(|error| Box::new(RunResult::unusable(request, None, &error))),
    }
}

/// For a run. The error is its result.
pub(crate) fn facts(request: &Request, project: &Project, client: Client) -> Result<Facts, Box<RunResult>> {
    let resolved = gather(request.clone(), project.clone(), client);
    resolved.map_err(|error| Box::new(RunResult::unusable(request, Some(project), &error)))
}
