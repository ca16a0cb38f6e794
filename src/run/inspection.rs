//! Gives what they need to the parts that read a command's requests: the proxy's inspector, and the service for containers.

use crate::{containers::Terms, policy::outcome::HttpRequest};
use std::sync::{Mutex, PoisonError};

use super::{credentials::root_files, record::Record};
use crate::{
    base::error::Result,
    decide::Permit,
    facts::Facts,
    proxy::{Inspection, Inspector},
};

/// `None` for a run that inspects no host, which so pays for none of this.
pub(super) fn inspector(facts: &Facts, permit: &Permit, record: &Record<'_>) -> Result<Option<Inspector>> {
    let boundary = &permit.boundary;
    if !boundary.network.inspects {
        return Ok(None);
    }
    let audit = Box::new(audit(record)?);
    let (credentials, root_files) = (&permit.credentials[..], &root_files(facts));
    Inspector::new(Inspection { boundary, credentials, root_files, audit }).map(Some)
}

/// `None` without `--container`.
pub(super) fn terms_for_containers(facts: &Facts, permit: &Permit, record: &Record<'_>) -> Result<Option<Terms>> {
    let Some(engine) = facts.engine.clone() else { return Ok(None) };
    let (images, limits) = (facts.grants.containers.clone(), permit.boundary.limits.clone());
    Ok(Some(Terms { engine, images, limits, audit: Box::new(audit(record)?) }))
}

fn audit(record: &Record<'_>) -> Result<impl Fn(HttpRequest) -> Result<()> + Send + Sync + use<>> {
    let trail = Mutex::new(record.second_trail()?);
    Ok(move |request| trail.lock().unwrap_or_else(PoisonError::into_inner).record_request(request))
}
