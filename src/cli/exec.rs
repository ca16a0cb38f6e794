//! `palisade exec`: a request as JSON in, a result as JSON out.

use std::cell::LazyCell;
use std::io::{self, IsTerminal, Read};

use super::options::Options;
use super::{print, signals};
use crate::config::request::{self, JsonRequest, MAX_REQUEST_BYTES};
use crate::error::{Context, Result, bail};
use crate::executor::{self, CapabilityRequest, Claim, Request, RunResult, Site, Target};
use crate::policy::capability::Scope;
use crate::policy::names::Capability;
use crate::policy::outcome::Status;
use crate::workspace::paths;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    options: Options,
}

pub(super) fn exec(args: &Args) -> Result<u8> {
    let launcher = args.options.request(Target::Text(String::new()))?;
    let read = read_input(MAX_REQUEST_BYTES).and_then(|bytes| request::parse(&bytes));
    match read.and_then(|json| Ok((lay_over(launcher.clone(), &json)?, json))) {
        Err(error) => print::json(&RunResult::unusable(&launcher, &error)),
        Ok((request, JsonRequest { capability: Some(_), scope, .. })) => {
            print::json(&executor::authorize_capability(CapabilityRequest { request, scope }))
        }
        Ok((request, json)) => {
            let run = async |mut controls| executor::run(&request, &mut controls).await;
            let mut result = with_messages(signals::with_controls(run)?);
            let redactor = LazyCell::new(|| executor::fallback_redactor(&request));
            result.warnings.extend(json.warnings.iter().map(|text| redactor.text(text).into_string()));
            print::json(&result)
        }
    }
    .map(|()| 0)
}

/// Standard input, cut one byte past `limit`. The rest is drained, so that its writer gets no SIGPIPE.
pub(super) fn read_input(limit: usize) -> Result<Vec<u8>> {
    const MOST_DRAINED: u64 = 1 << 30;
    if io::stdin().is_terminal() {
        bail!("JSON is expected on standard input; pipe it in");
    }
    let mut bytes = Vec::new();
    (io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes))
        .and_then(|_| io::copy(&mut io::stdin().take(MOST_DRAINED), &mut io::sink()))
        .context(|| "cannot read standard input".into())?;
    Ok(bytes)
}

/// The launcher's options, with what the request adds to them.
fn lay_over(mut request: Request, json: &JsonRequest) -> Result<Request> {
    let typed = request.cwd.clone().unwrap_or_default().join(&json.cwd);
    let cwd = typed.canonicalize().context(|| format!("bad request: cwd {}", typed.display()))?;
    if !cwd.is_dir() {
        bail!("bad request: cwd {} is not a directory", typed.display());
    }
    let is_operator = request.stated_source().is_trusted();
    if is_operator || !request.vouches_for_config() {
        // The launcher's paths keep their meaning in the request's directory.
        let origin = Site::around(&request)?.origin;
        request.grants = executor::anchored(&request.grants, &origin);
        for file in request.config.iter_mut().chain(&mut request.audit_log) {
            *file = paths::absolute(file, &origin);
        }
        request.cwd = Some(cwd);
    } else if !cwd.starts_with(Site::of(&request)?.workspace) {
        // Otherwise the request would choose which config gets the launcher's trust.
        bail!("bad request: cwd must lie in the workspace whose config is trusted; see --cwd");
    }
    // A request can lower its own standing, and never raise it.
    request.source = json.source.filter(|_| is_operator).or(request.source);
    let Scope { command, tool, .. } = json.scope.clone();
    request.target = Target::Text(command.unwrap_or_default());
    request.capability = json.capability.unwrap_or(Capability::CommandExecute);
    (request.safety, request.mirror) = (json.safety.clone(), json.mirror);
    request.grants.timeout = request.grants.timeout.into_iter().chain(json.timeout).min();
    request.grants.env.splice(..0, json.env.iter().cloned());
    if let Some((session, id)) = json.approval.clone() {
        request.session.get_or_insert(session);
        request.claim = Some(Claim { id, tool });
    }
    request = json.stdin.iter().fold(request, Request::stdin);
    Ok(json.output_limit.into_iter().fold(request, Request::output_limit))
}

/// CodeDecay's reports show `error` and `stderr`, so a refusal and a timeout are said there too.
fn with_messages(mut result: RunResult) -> RunResult {
    if result.steps.is_empty() {
        result.stderr = result.blocked_reason.clone().unwrap_or_default();
    }
    match result.status {
        Status::Blocked => result.error.clone_from(&result.blocked_reason),
        Status::TimedOut => result.error = Some("the command timed out; raise timeoutMs".into()),
        _ => {}
    }
    result
}
