//! What to say where a pipeline's status is not the one that its steps suggest.

use super::streams::Outcome;
use crate::{
    config::Stdio,
    policy::syntax::{PipeStatus, Script, When},
    sandbox::{End, StepOutcome},
};

pub(super) struct Warning {
    pub text: String,
    /// Whether it is about a step that SIGPIPE ended.
    pub is_broken_pipe: bool,
}

pub(super) fn warnings(script: &Script, outcome: &Outcome, stdio: &Stdio) -> Vec<Warning> {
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

fn about_pipeline(earlier: &[StepOutcome], last: &StepOutcome, stdio: &Stdio) -> Option<Warning> {
    // Where Palisade's own reader has left, as in `palisade run -- yes | head`, a shell would say nothing either.
    if has_broken_pipe(last) && stdio.sink.is_none() {
        let text = format!("`{}` was ended by SIGPIPE: it wrote to a pipe that nothing reads", name(last));
        return Some(Warning { text, is_broken_pipe: true });
    }
    if !matches!(last.end, End::Exited(0)) {
        return None;
    }
    let mut failed = earlier.iter().rev().filter(|step| !matches!(step.end, End::Exited(0)));
    match stdio.pipe_status {
        PipeStatus::LastFailure => {
            let step = failed.next().filter(|step| has_broken_pipe(step))?;
            let text = format!(
                "`{}` was ended by SIGPIPE, because the step after it stopped reading, and that fails the pipeline; \
                 use a reader that takes all of its input, such as `sed -n 1,10p` for `head`",
                name(step)
            );
            Some(Warning { text, is_broken_pipe: true })
        }
        PipeStatus::LastStep => {
            let step = failed.find(|step| !has_broken_pipe(step))?;
            let text =
                format!("`{}` failed, but its pipeline has the status of its last step, `{}`", name(step), name(last));
            Some(Warning { text, is_broken_pipe: false })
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
