//! The library's functions, and the pipeline put together for every other client.

mod capability;
mod consent;
mod project;
mod revision;
mod run;
mod write;

pub use capability::{CapabilityRequest, Decision, authorize_capability};
pub(crate) use capability::{approve, authorize, log_decision};
pub(crate) use project::{facts, project, project_interruptibly};
pub use run::{run_configured_command, run_configured_command_blocking};
pub(crate) use write::MAX_CONTENT_BYTES;
pub use write::{WriteRequest, WriteResult, WriteStatus, write_file};

pub(crate) use consent::consent;
