//! `palisade hook`: a harness's PreToolUse event in, its permission decision out.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{denials, exec::read_input, options::Options, print, run::tell, signals};
use crate::{
    base::{
        error::{Context, Result, bail},
        text::printable,
    },
    commands::hook::{self, Advice, EVENT, Event, Harness, Reading, Wrapped, flag},
    compat::json_request::MAX_REQUEST_BYTES,
    config::{
        Input,
        request::{Request, Target},
    },
    policy::{grants::Grants, names::Source},
    redact::Redacted,
    run::{EvidenceOptions, REFUSED},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Rewrite every command that is not refused to run in the sandbox, with the options below
    #[arg(long)]
    wrap: bool,
    /// What a wrapped command is rewritten to: judge this text again, and run it
    #[arg(long, hide = true, requires_all = ["wrap", "start_in"], value_name = "TEXT")]
    run: Option<String>,
    /// Where that text starts
    #[arg(long, hide = true, requires = "run", value_name = "DIR")]
    start_in: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    hook_event_name: &'static str,
    permission_decision: &'static str,
    permission_decision_reason: String,
    /// Not redacted: the harness runs this, and it holds only what the harness and the operator sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_input: Option<BTreeMap<String, Box<RawValue>>>,
}

pub(super) fn hook(args: &Args) -> Result<u8> {
    if let (Some(text), Some(start)) = (&args.run, &args.start_in) {
        return run_wrapped(args, text, start);
    }
    let (harness, reading) = Reading::of(&read_input(MAX_REQUEST_BYTES).unwrap_or_default());
    // Under `--wrap`, a person's yes would run the command unconfined.
    let in_doubt = if args.wrap { Advice::Deny } else { harness.in_doubt() };
    let event = match reading {
        Reading::Command(event) => event,
        Reading::Foreign => return Ok(0),
        Reading::NoCommand | Reading::Unreadable { names_the_shell_tool: false } if !args.wrap => return Ok(0),
        Reading::NoCommand => return answer(in_doubt, &"the event has no command as text".into(), None),
        Reading::Unreadable { .. } => {
            return answer(in_doubt, &"the event is no JSON object of at most 16 MiB".into(), None);
        }
    };
    let advised = if args.wrap { advise_wrapping(args, &event, harness) } else { advise(args, &event, harness) };
    let (advice, reason) =
        advised.unwrap_or_else(|fault| (in_doubt, print::fallback_redactor().text(&fault.to_string())));
    answer(advice, &reason, Some(event))
}

fn advise(args: &Args, event: &Event, harness: Harness) -> Result<(Advice, Redacted)> {
    let typed = operators_request(args, &event.command)?;
    let shapes_a_run = typed.cwd.is_some() || typed.session.is_some() || typed.package.is_some();
    if shapes_a_run || typed.grants != Grants::default() || typed.vouches_for_config() {
        bail!("without --wrap, `palisade hook` takes only --config, --policy and --audit-log");
    }
    let absolute = |path: Option<PathBuf>| std::path::absolute(path?).ok();
    let request = Request {
        cwd: event.cwd.clone().map(Into::into),
        session: event.session.clone(),
        config: absolute(typed.config),
        policies: typed.policies.into_iter().filter_map(|file| absolute(Some(file))).collect(),
        audit_log: absolute(typed.audit_log),
        ..Request::line(&event.command).source(Source::Agent)
    };
    hook::advise(&request, harness)
}

fn advise_wrapping(args: &Args, event: &Event, harness: Harness) -> Result<(Advice, Redacted)> {
    let mut operator = operators_request(args, &event.command)?;
    let mut typed: Vec<_> = env::args_os().skip(1).collect();
    let start = PathBuf::from(event.cwd.as_deref().unwrap_or("."));
    let start = start.canonicalize().context(|| format!("cannot run in {}", start.display()))?;
    match &operator.cwd {
        Some(pinned) if pinned.is_relative() => bail!("give `palisade hook --wrap` an absolute --cwd"),
        Some(_) => {}
        None => typed.push(flag("--cwd=", operator.cwd.insert(harness.session_directory(&start)?))),
    }
    typed.push(flag("--start-in=", &start));
    if let (None, Some(id)) = (&operator.session, &event.session) {
        typed.push(flag("--session=", operator.session.insert(id.clone())));
    }
    hook::advise_wrapping(&operator, &start, &typed)
}

fn operators_request(args: &Args, text: &str) -> Result<Request> {
    let request = args.options.request(Target::Text(text.into()))?;
    if request.source.is_some() {
        bail!("`palisade hook` takes no --source: it is always the agent who asks");
    }
    Ok(request)
}

fn answer(advice: Advice, reason: &Redacted, event: Option<Event>) -> Result<u8> {
    let (permission_decision, updated_input) = match advice {
        Advice::Allow(line) => {
            let mut input = event.map(|event| event.input).unwrap_or_default();
            input.insert("command".into(), to_raw_value(&line).context(|| "cannot encode the answer".into())?);
            // With this the agent asks to leave the harness's own sandbox, which is not ours to allow.
            input.remove("dangerouslyDisableSandbox");
            ("allow", Some(input))
        }
        Advice::Deny => ("deny", None),
        Advice::Ask => ("ask", None),
        Advice::Nothing => return Ok(0),
    };
    let permission_decision_reason = format!("palisade: {}", printable(reason.as_str()));
    let answer = Answer { hook_event_name: EVENT, permission_decision, permission_decision_reason, updated_input };
    print::json(&BTreeMap::from([("hookSpecificOutput", answer)])).map(|()| 0)
}

fn run_wrapped(args: &Args, text: &str, start: &Path) -> Result<u8> {
    let mut request = operators_request(args, text)?;
    request.stdio.input = Input::Inherit;
    request.stdio.sink = Some(Arc::new(print::command_output));
    request.stdio.attached = true;
    let context = match hook::wrapped(&request, start)? {
        Wrapped::Run(context) => *context,
        Wrapped::Refused(refusal) => {
            print::line("blocked: ", "31", &hook::log_refusal(&request, refusal)?);
            return Ok(REFUSED);
        }
    };
    let result = signals::with_controls(async |mut controls| {
        crate::run::run(context, &EvidenceOptions::default(), &|event| tell(&event, false), &mut controls).await
    })?;
    print::end_command_output();
    denials::print(&result.denials);
    if let Some(cause) = result.error.as_ref().or(result.blocked_reason.as_ref()) {
        print::line(&format!("{}: ", result.status), "31", cause);
    }
    Ok(result.process_exit_code())
}
