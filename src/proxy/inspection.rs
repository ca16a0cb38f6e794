//! What a run hands over for its requests to be inspected, in a build that can do so and in one that cannot.

use std::{path::PathBuf, sync::Arc};

use super::credential::Credential;
use crate::{base::error::Result, policy::outcome::HttpRequest, sandbox::Boundary};

pub(crate) const CAN_INSPECT: bool = cfg!(feature = "tls");
pub(crate) const NO_TLS: &str = "--fetch and --credential need the cargo feature `tls`, which this build of Palisade \
    lacks; switch it on, or use --allow-host and --secret";

/// Writes a request to the audit log.
pub(super) type Audit = Box<dyn Fn(HttpRequest) -> Result<()> + Send + Sync>;

pub(crate) struct Inspection<'a> {
    pub boundary: &'a Boundary,
    pub credentials: &'a [Arc<Credential>],
    /// Authorities to trust beside the system's.
    pub root_files: &'a [PathBuf],
    pub audit: Audit,
}
