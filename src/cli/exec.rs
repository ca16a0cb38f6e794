//! `palisade exec`: a request as JSON in, a result as JSON out.

use std::{
    io::{self, IsTerminal, Read},
    path::Path,
    time::Duration,
};

use super::{options::Options, print, signals, write};
use crate::{
    api,
    api::CapabilityRequest,
    base::{
        error::{Context, Result, bail},
        paths,
    },
    compat::{
        self, Fields,
        json_request::{self, JsonRequest, MAX_REQUEST_BYTES},
        write_request,
    },
    config::request::{Claim, Request, Target},
    facts::{Client, Facts, Project, fallback_redactor},
    policy::{capability::Scope, names::Source, result::RunResult, syntax::PipeStatus},
    redact::Preset,
    run::{Controls, EvidenceOptions},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Give results, and mask them, as this tool's callers expect
    #[arg(long, value_name = "TOOL")]
    compat: Option<Compat>,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Compat {
    #[value(name = "codedecay")]
    CodeDecay,
}

pub(super) fn exec(args: &Args) -> Result<u8> {
    let operator = args.options.request(Target::Text(String::new()))?;
    let read = match read_input(MAX_REQUEST_BYTES) {
        Ok(bytes) if write_request::is_one(&bytes) => return write::answer(&operator, &bytes, enter),
        bytes => bytes.and_then(|bytes| json_request::parse(&bytes)),
    };
    let (mut request, json) = match read.and_then(|json| Ok((lay_over(operator.clone(), &json)?, json))) {
        Ok(both) => both,
        Err(error) => return reply(args, RunResult::unusable(&operator, None, &error), &Fields::default(), None),
    };
    let mut preset = None;
    if let Some(Compat::CodeDecay) = args.compat {
        (preset, request.stdio.pipe_status) = (Some(Preset::CodeDecay), PipeStatus::LastStep);
    }
    let client = match json.safety {
        Some(safety) => Client::CodeDecay { safety, mirror: json.mirror, preset },
        None => Client::Plain,
    };
    if let Some(capability) = json.capability {
        let decision = api::authorize(&CapabilityRequest { request, capability, scope: json.scope }, client);
        return match args.compat {
            Some(Compat::CodeDecay) => print::json(&compat::decision_for_codedecay(&decision)?).map(|()| 0),
            None => print::json(&decision).map(|()| 0),
        };
    }
    let evidence = EvidenceOptions { wanted: json.evidence, ..EvidenceOptions::default() };
    let (result, fields) = signals::with_controls(async |mut controls| {
        run(&request, client, &evidence, &json.warnings, &mut controls).await
    })?;
    reply(args, result, &fields, request.grants.timeout)
}

/// `warnings` are about the request's JSON.
async fn run(
    request: &Request,
    client: Client,
    evidence: &EvidenceOptions,
    warnings: &[String],
    controls: &mut Controls,
) -> (RunResult, Fields) {
    let project = api::project_interruptibly(request, controls).await;
    let (mut result, redactor, fields) = match project.and_then(|project| api::facts(request, &project, client)) {
        Ok(context) => {
            let (redactor, fields) = (context.redactor.clone(), fields_of(&context));
            (crate::run::run(context, evidence, &|_| {}, controls).await, redactor, fields)
        }
        Err(result) => (*result, fallback_redactor(request, None), Fields::default()),
    };
    result.warnings.extend(warnings.iter().map(|text| redactor.text(text).into_string()));
    (result, fields)
}

fn reply(args: &Args, result: RunResult, fields: &Fields, timeout: Option<Duration>) -> Result<u8> {
    match args.compat {
        Some(Compat::CodeDecay) => print::json(&compat::result_for_codedecay(result, fields, timeout)?)?,
        None => print::json(&compat::with_messages(result, fields))?,
    }
    Ok(0)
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

/// The launcher's options, with the request's directory and source.
fn enter(mut request: Request, cwd: &Path, source: Option<Source>) -> Result<Request> {
    let typed = request.cwd.clone().unwrap_or_default().join(cwd);
    let cwd = typed.canonicalize().context(|| format!("bad request: cwd {}", typed.display()))?;
    if !cwd.is_dir() {
        bail!("bad request: cwd {} is not a directory", typed.display());
    }
    let is_operator = request.stated_source().is_trusted();
    if is_operator || !request.vouches_for_config() {
        // The launcher's paths keep their meaning in the request's directory.
        let origin = Project::around(&request)?.origin;
        request.grants = request.grants.anchored(&origin);
        for file in request.config.iter_mut().chain(&mut request.audit_log).chain(&mut request.policies) {
            *file = paths::absolute(file, &origin);
        }
        request.cwd = Some(cwd);
    } else if !cwd.starts_with(api::project(&request)?.scope()) {
        // Otherwise the request would choose which config gets the launcher's trust.
        bail!("bad request: cwd must lie in the workspace whose config is trusted; see --cwd");
    }
    // A request can lower its own trust, and never raise it.
    request.source = source.filter(|_| is_operator).or(request.source);
    Ok(request)
}

/// The launcher's options, with what the request adds to them.
fn lay_over(operator: Request, json: &JsonRequest) -> Result<Request> {
    let mut request = enter(operator, &json.cwd, json.source)?;
    // An argv would otherwise count as typed on the command line.
    request.source = Some(request.stated_source());
    let Scope { command, tool, .. } = json.scope.clone();
    let words: Vec<_> = json.words.iter().map(Into::into).collect();
    request.target = match &json.name {
        Some(name) => Target::Named(name.clone(), words),
        None if words.is_empty() => Target::Text(command.unwrap_or_default()),
        None => Target::Argv(words),
    };
    request.grants.timeout = request.grants.timeout.into_iter().chain(json.timeout).min();
    request.grants.env.splice(..0, json.env.iter().cloned());
    if let Some((session, id)) = json.approval.clone() {
        request.session.get_or_insert(session);
        request.claim = Some(Claim { id, tool });
    }
    if let Some(text) = &json.stdin {
        request = request.stdin(text);
    }
    if let Some(bytes) = json.output_limit {
        request = request.output_limit(bytes);
    }
    Ok(request)
}

fn fields_of(facts: &Facts) -> Fields {
    let policy = facts.own_policy();
    let has_mode = policy.is_some_and(|safety| safety.mode.is_some()) && facts.request.grants.mode.is_none();
    Fields { has_policy: policy.is_some(), has_mode }
}
