//! What to say where a pipeline's status is not the one that its steps suggest.

use super::streams::Outcome;
use crate::config::Stdio;
use crate::policy::syntax::{PipeStatus, Script, When};
use crate::sandbox::{End, StepOutcome};

/// Part of each warning about a step that SIGPIPE ended.
pub(crate) const BROKEN_PIPE: &str = "was ended by SIGPIPE";

pub(super) fn warnings(script: &Script, outcome: &Outcome, stdio: &Stdio) -> Vec<String> {
    let (mut warnings, mut first) = (Vec::new(), 0);
    for (index, pipeline) in script.pipelines.iter().enumerate() {
        let range = first..first + pipeline.steps.len();
        first = range.end;
        let is_tested = script.pipelines.get(index + 1).is_some_and(|next| next.when != When::Always);
        let counts = is_tested || range.contains(&outcome.deciding_step);
        if let Some([earlier @ .., last]) = outcome.steps.get(range).filter(|_| counts) {
            warnings.extend(about_pipeline(earlier, last, stdio));
        }
    }
    warnings
}

fn about_pipeline(earlier: &[StepOutcome], last: &StepOutcome, stdio: &Stdio) -> Option<String> {
    // Where Palisade's own reader has left, as in `palisade run -- yes | head`, a shell would say nothing either.
    if has_broken_pipe(last) && stdio.sink.is_none() {
        return Some(format!("`{}` {BROKEN_PIPE}: it wrote to a pipe that nothing reads", name(last)));
    }
    if !matches!(last.end, End::Exited(0)) {
        return None;
    }
    let mut failed = earlier.iter().rev().filter(|step| !matches!(step.end, End::Exited(0)));
    match stdio.pipe_status {
        PipeStatus::LastFailure => {
            let step = failed.next().filter(|step| has_broken_pipe(step))?;
            Some(format!(
                "`{}` {BROKEN_PIPE}, because the step after it stopped reading, and that fails the pipeline; \
                 use a reader that takes all of its input, such as `sed -n 1,10p` for `head`",
                name(step)
            ))
        }
        PipeStatus::LastStep => {
            let step = failed.find(|step| !has_broken_pipe(step))?;
            Some(format!("`{}` failed, but its pipeline has the status of its last step, `{}`", name(step), name(last)))
        }
    }
}

/// A script reports the signal as a shell does.
fn has_broken_pipe(step: &StepOutcome) -> bool {
    const SHELLS_CODE: i32 = 128 + libc::SIGPIPE;
    matches!(step.end, End::Signalled(libc::SIGPIPE) | End::Exited(SHELLS_CODE))
}

fn name(step: &StepOutcome) -> String {
    step.argv.first().map(|name| name.to_string_lossy().into_owned()).unwrap_or_default()
}
