//! `palisade hook`: a harness's event in, a decision out.

use serde_json::json;
use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use clap::{
    Args as _,
    builder::{PossibleValuesParser, TypedValueParser},
};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{denials, exec::read_input, options::Options, print, run::tell, signals};
use crate::{
    base::{
        error::{Context, Result, bail},
        text::printable,
    },
    commands::hook::{self, Advice, Call, EVENT, Ending, Event, Reading, Stop, Wrapped, flag},
    compat::json_request::MAX_REQUEST_BYTES,
    config::{
        Input,
        request::{Request, Target},
    },
    policy::names::Harness,
    redact::Redacted,
    run::{EvidenceOptions, REFUSED},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print what to add to this harness's settings, for a hook with the other options
    #[arg(long, value_name = "HARNESS", value_parser = harnesses())]
    settings: Option<Harness>,
    /// The hook always wraps
    #[arg(long = "wrap", hide = true)]
    _wrap: bool,
    /// What a command is rewritten to: judge this text again, and run it
    #[arg(long, hide = true, requires = "harness")]
    run: Option<String>,
    /// The same, for a harness that would look for operators in the text
    #[arg(long, hide = true, requires = "harness", conflicts_with = "run")]
    run_base64: Option<String>,
    /// Whose agent the text is
    #[arg(long, hide = true, value_parser = harnesses())]
    harness: Option<Harness>,
    /// Where the text starts, if not here
    #[arg(long, hide = true, requires = "harness")]
    start_in: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

fn harnesses() -> impl TypedValueParser<Value = Harness> {
    PossibleValuesParser::new(Harness::NAMES).try_map(|word| word.parse::<Harness>())
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    hook_event_name: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision_reason: Option<String>,
    /// Not redacted: the harness runs this, and it holds only what the harness and the operator sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_input: Option<BTreeMap<String, Box<RawValue>>>,
}

pub(super) fn hook(args: &Args) -> Result<u8> {
    if let Some(harness) = args.settings {
        let _valid = operators_request(args, "")?;
        return print::ours(&format!("{:#}", hook::settings_entry(harness, &options_beside_settings())?)).map(|()| 0);
    }
    if let Some(harness) = args.harness {
        return run_wrapped(args, harness);
    }
    let event = match Reading::of(&read_input(MAX_REQUEST_BYTES).unwrap_or_default()) {
        Reading::Event(event) => event,
        Reading::Stop(stop) => return answer_stop(args, &stop),
        Reading::Foreign => return Ok(0),
        Reading::Unusable(cause) => return deny(&cause.into()),
    };
    match advise(args, &event) {
        Ok((advice, reason)) => answer(advice, &reason, event.input),
        Err(fault) => deny(&print::fallback_redactor().text(&fault.to_string())),
    }
}

fn answer_stop(args: &Args, stop: &Stop) -> Result<u8> {
    let judge = || {
        let mut operator = operators_request(args, "true")?;
        if operator.cwd.is_none() {
            operator.cwd = Some(hook::session_directory(stop.harness, stop.cwd.as_deref().unwrap_or(".").as_ref())?);
        }
        hook::judge_ending(&operator, stop)
    };
    let ending = judge().unwrap_or_else(|fault| match format!("the checks cannot be judged: {fault}") {
        text if stop.was_refused => Ending::Allowed(text),
        text => Ending::Refused(text),
    });
    let said = |text: &str| format!("palisade: {}", printable(print::fallback_redactor().text(text).as_str()));
    match ending {
        Ending::Unjudged => {}
        Ending::Allowed(text) => print::json(&json!({ "systemMessage": said(&text) }))?,
        Ending::Refused(text) => print::json(&json!({ "decision": "block", "reason": said(&text) }))?,
    }
    Ok(0)
}

/// What is wrong with the words that a harness's settings put after `palisade`.
pub(super) fn check_options(words: &[String]) -> Option<String> {
    let error = Args::augment_args(clap::Command::new("hook")).try_get_matches_from(words).err()?;
    Some(error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned())
}

fn options_beside_settings() -> Vec<OsString> {
    let mut words: Vec<_> = env::args_os().skip(2).collect();
    if let Some(at) = words.iter().position(|word| word.as_encoded_bytes().starts_with(b"--settings")) {
        words.drain(at..if words[at] == "--settings" { at + 2 } else { at + 1 });
    }
    words
}

fn advise(args: &Args, event: &Event) -> Result<(Advice, Redacted)> {
    let text = if let Call::Shell(text) = &event.call { Some(text) } else { None };
    let mut operator = operators_request(args, text.map_or("true", String::as_str))?;
    let mut typed: Vec<_> = env::args_os().skip(1).collect();
    let start = PathBuf::from(event.cwd.as_deref().unwrap_or("."));
    let start = start.canonicalize().context(|| format!("cannot run in {}", start.display()))?;
    match &operator.cwd {
        Some(pinned) if pinned.is_relative() => bail!("give `palisade hook` an absolute --cwd"),
        Some(_) => {}
        None => typed.push(flag("--cwd=", operator.cwd.insert(hook::session_directory(event.harness, &start)?))),
    }
    if text.is_none() {
        return hook::advise_on_files(&operator, event, &start);
    }
    typed.push(flag("--harness=", event.harness.as_str()));
    // Codex starts the new line in the command's directory, which its older versions leave out of the event.
    if event.harness != Harness::Codex {
        typed.push(flag("--start-in=", &start));
    }
    if let (None, Some(id)) = (&operator.session, &event.session) {
        typed.push(flag("--session=", operator.session.insert(id.clone())));
    }
    hook::advise_on_shell_text(&operator, (event.harness, &start), &typed)
}

fn operators_request(args: &Args, text: &str) -> Result<Request> {
    let request = args.options.request(Target::Text(text.into()))?;
    if request.source.is_some() {
        bail!("`palisade hook` takes no --source: it is always the agent who asks");
    }
    Ok(request)
}

/// A harness takes most exit codes for no objection, so a fault is an answer too.
pub(super) fn deny(reason: &Redacted) -> Result<u8> {
    answer(Advice::Deny, reason, BTreeMap::new())
}

fn answer(advice: Advice, reason: &Redacted, mut input: BTreeMap<String, Box<RawValue>>) -> Result<u8> {
    let (permission_decision, change) = match advice {
        Advice::Nothing => return Ok(0),
        Advice::Deny => (Some("deny"), None),
        Advice::Rewrite(name, value) => (None, Some((name, value))),
        Advice::RewriteAndAllow(name, value) => (Some("allow"), Some((name, value))),
        Advice::RewriteAndAsk(name, value) => (Some("ask"), Some((name, value))),
    };
    let mut updated_input = None;
    if let Some((name, value)) = change {
        input.insert(name.into(), to_raw_value(&value).context(|| "cannot encode the answer".into())?);
        // With this the agent asks to leave the harness's own sandbox, which is not ours to allow.
        input.remove("dangerouslyDisableSandbox");
        updated_input = Some(input);
    }
    let permission_decision_reason = permission_decision.map(|_| format!("palisade: {}", printable(reason.as_str())));
    let answer = Answer { hook_event_name: EVENT, permission_decision, permission_decision_reason, updated_input };
    print::json(&BTreeMap::from([("hookSpecificOutput", answer)])).map(|()| 0)
}

fn run_wrapped(args: &Args, harness: Harness) -> Result<u8> {
    let decoded = args.run_base64.as_ref().and_then(|text| String::from_utf8(URL_SAFE_NO_PAD.decode(text).ok()?).ok());
    let Some(text) = args.run.as_ref().or(decoded.as_ref()) else { bail!("the rewritten command has lost its text") };
    let start = args.start_in.as_deref().unwrap_or(Path::new(".")).canonicalize();
    let start = start.context(|| "the command's directory is gone".into())?;
    let mut request = operators_request(args, text)?;
    request.stdio.input = Input::Inherit;
    request.stdio.sink = Some(Arc::new(print::command_output));
    request.stdio.attached = true;
    let mut facts = match hook::wrapped(&request, harness, &start)? {
        Wrapped::Run(facts) | Wrapped::Offered(facts) => *facts,
        Wrapped::Refused(refusal) => {
            print::line("blocked: ", "31", &hook::log_refusal(&request, refusal)?);
            return Ok(REFUSED);
        }
    };
    let _patcher = (harness == Harness::Codex).then(|| hook::lend_patcher(&mut facts));
    let result = signals::with_controls(async |mut controls| {
        crate::run::run(facts, &EvidenceOptions::default(), &|event| tell(&event, false), &mut controls).await
    })?;
    print::end_command_output();
    denials::print(&result.denials);
    if let Some(cause) = result.error.as_ref().or(result.blocked_reason.as_ref()) {
        print::line(&format!("{}: ", result.status), "31", cause);
    }
    Ok(result.process_exit_code())
}
