//! Gives the proxy what it needs to inspect requests: the credentials, the roots and a way into the audit log.

use std::sync::{Mutex, PoisonError};

use super::record::Record;
use crate::base::error::Result;
use crate::decide::Permit;
use crate::proxy::{Inspection, Inspector};

/// `None` for a run that inspects no host, which so pays for none of this.
pub(super) fn inspector(permit: &Permit, record: &Record<'_>) -> Result<Option<Inspector>> {
    let boundary = permit.boundary();
    if !boundary.inspects {
        return Ok(None);
    }
    let trail = Mutex::new(record.second_trail()?);
    let audit = Box::new(move |request| trail.lock().unwrap_or_else(PoisonError::into_inner).record_request(request));
    let (credentials, root_files) = (permit.credentials(), &permit.root_files());
    Inspector::new(Inspection { boundary, credentials, root_files, audit }).map(Some)
}
