//! A run, from its request to its result.

use super::project::{facts, project_interruptibly};
use crate::{
    config::request::Request,
    facts::Client,
    policy::result::RunResult,
    run::{EvidenceOptions, block_on, run},
};

/// Runs a command in the sandbox, and says what became of it. A refusal or a bad request is a result too.
///
/// It needs a tokio runtime with I/O and time enabled. Dropping the future kills the command's whole tree and
/// logs `cancelled`. The future is `Send`.
///
/// ```edition2021
/// # let state = tempfile::tempdir()?;
/// # for name in ["XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"] { std::env::set_var(name, state.path()) }
/// use std::time::Duration;
/// use palisade::{Request, run_configured_command};
///
/// let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
/// let given_up = runtime.block_on(async {
///     let run = run_configured_command(Request::argv(["sleep", "60"]));
///     tokio::time::timeout(Duration::from_millis(100), run).await
/// });
/// assert!(given_up.is_err());
/// # Ok::<(), std::io::Error>(())
/// ```
pub async fn run_configured_command(request: Request) -> RunResult {
    let controls = &mut tokio::sync::mpsc::unbounded_channel().1;
    match project_interruptibly(&request, controls).await.and_then(|project| facts(&request, &project, Client::Plain)) {
        Ok(facts) => run(facts, &EvidenceOptions::default(), &|_| {}, controls).await,
        Err(result) => *result,
    }
}

/// Like [`run_configured_command`], for callers that are not async. It needs no runtime.
pub fn run_configured_command_blocking(request: Request) -> RunResult {
    match block_on(run_configured_command(request.clone())) {
        Ok(result) => result,
        Err(error) => RunResult::unusable(&request, None, &error),
    }
}
