//! Gives the proxy what it needs to inspect requests: the credentials, the roots and a way into the audit log.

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
    let trail = Mutex::new(record.second_trail()?);
    let audit = Box::new(move |request| trail.lock().unwrap_or_else(PoisonError::into_inner).record_request(request));
    let (credentials, root_files) = (&permit.credentials[..], &root_files(facts));
    Inspector::new(Inspection { boundary, credentials, root_files, audit }).map(Some)
}
