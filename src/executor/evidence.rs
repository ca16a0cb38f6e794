//! A run as a check: fingerprints of the workspace before and after it.

use std::path::Path;

use super::prepare::Prepared;
use super::request::{Request, Target};
use super::{RunResult, confined_git};
use crate::error::{Context, Result};
use crate::evidence::{self, Outcome, Recording};
use crate::workspace::paths;

/// The [`evidence::Lister`] that runs git in the sandbox.
pub(crate) fn visible_files(directory: &Path) -> Result<Vec<u8>> {
    confined_git(directory, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"], &[])
}

/// Takes the first fingerprint, if the request or its command asks for evidence.
pub(super) async fn begin(
    request: &Request,
    prepared: &Prepared,
    run_id: &str,
    log: &Path,
) -> Result<Option<Recording>> {
    let Prepared { site, asked, redactor, .. } = prepared;
    let is_configured = asked.command.as_ref().is_some_and(|command| command.evidence);
    let file = match &request.evidence_file {
        Some(file) => paths::absolute(file, &site.origin),
        None if request.evidence || is_configured => evidence::default_file(&site.state.path, &site.workspace),
        None => return Ok(None),
    };
    let mut reports: Vec<_> = request.reports.iter().map(|it| paths::absolute(it, &site.origin)).collect();
    reports.extend([log.to_owned()].into_iter().chain(site.config.mirror_audit.clone()));
    let (name, run_id) = (name(request, prepared), run_id.to_owned());
    let (workspace, redactor) = (site.workspace.clone(), redactor.clone());
    let begin = move || Recording::begin(&file, &workspace, &reports, (&name, &run_id), redactor, &visible_files);
    off_the_runtime(begin).await.map(Some)
}

/// Takes the second. An error says why the evidence is incomplete.
pub(super) async fn finish(recording: Recording, result: &RunResult) -> Result<()> {
    let exit_code = result.signal.is_some().then_some(result.exit.into());
    let (status, steps) = (result.status, result.steps.clone());
    let outcome = Outcome { status, exit_code: result.exit_code.or(exit_code), steps };
    off_the_runtime(move || recording.finish(outcome, &visible_files)).await
}

/// What tells one check from another.
fn name(request: &Request, Prepared { site, .. }: &Prepared) -> String {
    let inside = site.cwd.strip_prefix(&site.workspace).ok().filter(|path| *path != Path::new(""));
    let place = match (&request.target, &request.package) {
        (Target::Named(..), Some(package)) => Some(package.clone()),
        _ => inside.map(|path| path.display().to_string()),
    };
    request.target.text() + &place.map_or(String::new(), |place| format!(" (in {place})"))
}

async fn off_the_runtime<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context(|| "cannot record evidence".into())?
}
