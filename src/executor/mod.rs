//! The one pipeline: decide, plan, confine and spawn, redact, and record each phase.

mod asked;
mod authorize;
mod boundary;
mod builder;
mod check;
mod decide;
mod description;
mod environment;
mod evidence;
mod explain;
mod findings;
mod gate;
mod git;
mod hook;
mod prepare;
mod profiles;
mod request;
mod result;
mod revision;
mod run;
mod site;

pub(crate) use asked::anchored;
pub(crate) use authorize::approve;
pub use authorize::{CapabilityRequest, Decision, authorize_capability};
pub(crate) use boundary::private_cache;
pub(crate) use check::{check, probe_host};
pub(crate) use description::Description;
pub(crate) use evidence::visible_files;
pub(crate) use gate::{Expect, Expectation, run};
pub(crate) use git::confined_git;
pub(crate) use hook::{Advice, advise};
pub(crate) use prepare::{bare_redactor, fallback_redactor, redactor_for};
pub use request::Request;
pub(crate) use request::{Claim, Event, Target};
pub use result::RunResult;
pub(crate) use result::{FAULT, REFUSED};
pub(crate) use site::Site;

use crate::error::{Context, Result};

/// Runs a command in the sandbox, and says what became of it. A refusal or a bad request is a result too.
///
/// It needs a tokio runtime with I/O and time enabled. Dropping the future kills the command's whole tree and
/// logs `cancelled`. The future is `Send`.
///
/// ```edition2021
/// # let state = tempfile::tempdir()?;
/// # for name in ["XDG_STATE_HOME", "XDG_CACHE_HOME"] { std::env::set_var(name, state.path()) }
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
    run(&request, &mut tokio::sync::mpsc::unbounded_channel().1).await
}

/// Like [`run_configured_command`], for callers that are not async. It needs no runtime.
pub fn run_configured_command_blocking(request: Request) -> RunResult {
    block_on(run_configured_command(request.clone())).unwrap_or_else(|error| RunResult::unusable(&request, &error))
}

/// On a thread of its own if this one is already driving a runtime.
pub(crate) fn block_on<T: Send>(future: impl Future<Output = T> + Send) -> Result<T> {
    let drive =
        || tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| runtime.block_on(future));
    let driven = match tokio::runtime::Handle::try_current() {
        Err(_) => drive(),
        Ok(_) => std::thread::scope(|scope| {
            std::thread::Builder::new()
                .spawn_scoped(scope, drive)?
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        }),
    };
    driven.context(|| "cannot start a runtime".into())
}
