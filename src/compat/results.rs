//! The result of a plain `palisade exec`.

use super::fields::Fields;
use crate::policy::{outcome::Status, result::RunResult};

/// The result of a plain `exec`. CodeDecay's reports show `error` and `stderr`, so what went wrong is said there too.
pub(crate) fn with_messages(mut result: RunResult, fields: &Fields) -> RunResult {
    if let Some(reason) = &mut result.blocked_reason
        && let Some(field) = result.reason.as_ref().and_then(|reason| fields.word(reason.fix.as_ref()?))
    {
        *reason += &format!("; in a request, {field}");
    }
    if result.steps.is_empty() {
        result.stderr = result.blocked_reason.clone().unwrap_or_default();
    }
    match result.status {
        Status::Blocked => result.error.clone_from(&result.blocked_reason),
        Status::TimedOut => result.error = Some("the command timed out; raise timeoutMs".into()),
        Status::Failed => result.error.clone_from(&result.broken_pipe),
        _ => {}
    }
    result
}
