//! Results as the callers of `palisade exec` need them. They have a request's fields, and no flags.

pub(crate) mod codedecay_config;
mod codedecay_results;
pub(crate) mod correctless_config;
mod fields;
pub(crate) mod formats;
pub(crate) mod json_request;
#[cfg(test)]
mod tests;
pub(crate) mod write_request;
mod yaml;

pub(crate) use codedecay_results::{decision_for_codedecay, result_for_codedecay};
pub(crate) use fields::Fields;

use crate::policy::outcome::Status;
use crate::run::{BROKEN_PIPE, RunResult};

/// The result of a plain `exec`. CodeDecay's reports show `error` and `stderr`, so what went wrong is said there too.
pub(crate) fn with_messages(mut result: RunResult, fields: &Fields) -> RunResult {
    if let Some(reason) = &mut result.blocked_reason
        && let Some((_, field)) = fields.in_place_of_flag(reason, result.rule.as_deref())
    {
        *reason += &format!("; in a request, {field}");
    }
    if result.steps.is_empty() {
        result.stderr = result.blocked_reason.clone().unwrap_or_default();
    }
    match result.status {
        Status::Blocked => result.error.clone_from(&result.blocked_reason),
        Status::TimedOut => result.error = Some("the command timed out; raise timeoutMs".into()),
        Status::Failed => result.error = result.warnings.iter().find(|text| text.contains(BROKEN_PIPE)).cloned(),
        _ => {}
    }
    result
}
