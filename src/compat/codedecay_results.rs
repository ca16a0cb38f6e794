//! `--compat codedecay`: the statuses, messages and absent fields that `runConfiguredCommand`'s callers match on.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::{Fields, codedecay_phrases as phrases};
use crate::{
    base::{
        error::{Context, Result},
        fix::Fix,
    },
    policy::{
        denylist,
        outcome::{Denial, Status},
        result::RunResult,
    },
    redact::Redactor,
};

const SKIPPED: &str = "Command execution is disabled by config safety.allowCommands.";
/// The codes with which a shell says that it could not start a program.
const UNSTARTED: [u8; 2] = [126, 127];

/// `timeout` is the one that held.
pub(crate) fn result_for_codedecay(mut result: RunResult, fields: &Fields, timeout: Option<Duration>) -> Result<Value> {
    if let Some(text) = result.reason.as_ref().and_then(|reason| fields.say(reason)) {
        let field = if result.status == Status::Error { &mut result.error } else { &mut result.blocked_reason };
        *field = Some(text);
    }
    for (index, warning) in &result.fixes {
        if let Some(text) = fields.say(warning) {
            result.warnings[*index] = text;
        }
    }
    // A request that could not be read has had no redactor with these masks.
    let masks = Redactor::like_codedecay();
    for text in result.error.iter_mut().chain([&mut result.command]).chain(&mut result.warnings) {
        *text = masks.text(text).into_string();
    }
    for denial in &mut result.denials {
        if let Some(flags) = &mut denial.suggestion {
            *flags = fields.rules_for(&denial.allow).unwrap_or_else(|| format!("start `palisade exec` with {flags}"));
        }
    }
    conclude(&mut result, timeout);

    let mut reply = without_nulls(&result)?;
    // Taken one by one, the words of `-H Authorization: VALUE` would escape the masks.
    if let Value::Object(reply) = &mut reply {
        reply.retain(|key, _| key != "argv" && key != "steps");
    }
    Ok(reply)
}

pub(crate) fn decision_for_codedecay(decision: &impl Serialize) -> Result<Value> {
    let mut reply = without_nulls(decision)?;
    let lead = if reply["rule"] == "source" { format!("{}: ", phrases::UNTRUSTED) } else { String::new() };
    if let Some(Value::String(reason)) = reply.get_mut("reason") {
        *reason = lead + Redactor::like_codedecay().text(reason).as_str();
    }
    Ok(reply)
}

fn conclude(result: &mut RunResult, timeout: Option<Duration>) {
    match result.status {
        Status::Skipped => {
            let reason = result.blocked_reason.take().unwrap_or_default();
            let fix = result.reason.as_ref().and_then(|reason| reason.fix.as_ref());
            result.stderr = if fix == Some(&Fix::SwitchOn("safety.allowCommands")) { SKIPPED.into() } else { reason };
        }
        Status::Blocked => {
            let is_denylist = result.rule.as_deref().is_some_and(|id| denylist::rule_ids().contains(&id));
            let policy = if is_denylist { "safety" } else { "capability" };
            let phrase = result.rule.as_deref().and_then(phrases::for_denylist).or(phrases::for_capability(result));
            let ours = result.blocked_reason.take().unwrap_or_default();
            let reason =
                result.blocked_reason.insert(phrase.map_or(ours.clone(), |phrase| format!("{phrase}: {ours}")));
            let message = format!("Command was blocked by CodeDecay {policy} policy: {reason}.");
            result.stderr += &message;
            result.error = Some(message);
            if let Some(phrase) = result.rule.as_deref().and_then(phrases::for_denylist).filter(|_| is_denylist) {
                result.blocked_reason = Some(phrase.into());
            }
        }
        Status::TimedOut => {
            result.error = Some(format!("Command timed out after {}ms.", timeout.unwrap_or_default().as_millis()));
        }
        Status::Error if result.unstarted && UNSTARTED.contains(&result.exit) => {
            result.stderr += &format!("{}\n", result.error.take().unwrap_or_default());
            (result.status, result.exit_code) = (Status::Failed, Some(result.exit.into()));
        }
        Status::Failed => {
            result.exit_code = Some(result.exit.into());
            result.error = result.denials.first().map(describe).or(result.broken_pipe.clone());
        }
        // Its callers know no such status.
        Status::Cancelled => (result.status, result.error) = (Status::Error, Some("the command was cancelled".into())),
        Status::Passed | Status::Error => {}
    }
}

fn describe(Denial { operation, target, suggestion, note, .. }: &Denial) -> String {
    match suggestion.as_ref().or(note.as_ref()) {
        Some(advice) => format!("the sandbox refused: {operation} {target}; {advice}"),
        None => format!("the sandbox refused: {operation} {target}"),
    }
}

fn without_nulls(value: &impl Serialize) -> Result<Value> {
    let mut value = serde_json::to_value(value).context(|| "cannot encode the result".into())?;
    drop_nulls(&mut value);
    Ok(value)
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
