//! Fills in a result from the ends of its steps.

use std::ffi::OsString;

use nix::{errno::Errno, sys::signal::Signal};

use super::streams::Interruption;
use crate::{
    base::{error::Error, fix::Message},
    config::request::Request,
    facts::{Project, fallback_redactor},
    policy::{
        outcome::{ProtectionState, SandboxReport, StandIns, Status, StepResult, Withheld},
        result::RunResult,
    },
    redact::Redactor,
    sandbox::{End, StepOutcome, Unstarted},
};

const TIMED_OUT: u8 = 124;
/// Bad usage, a bad config, or a failed set-up.
pub(crate) const FAULT: u8 = 125;
pub(crate) const REFUSED: u8 = 126;
const NOT_FOUND: u8 = 127;

impl RunResult {
    /// The code that `palisade run` exits with for this result.
    pub fn process_exit_code(&self) -> u8 {
        self.exit
    }

    /// Whether it was refused because a required protection does not hold.
    pub(crate) fn lacked_protection(&self) -> bool {
        self.refusal == Some(crate::policy::RefusalKind::Unenforced)
    }

    /// An error, until something better is known.
    pub(super) fn blank(command: &str, argv: &[OsString], redactor: &Redactor) -> Self {
        Self {
            command: redactor.text(command).into_string(),
            status: Status::Error,
            duration_ms: 0,
            stdout: String::new(),
            stderr: String::new(),
            exit_code: None,
            signal: None,
            error: None,
            blocked_reason: None,
            rule: None,
            run_id: crate::audit::new_id(),
            argv: redacted_words(argv, redactor),
            truncated: false,
            redactions: 0,
            denials: Vec::new(),
            steps: Vec::new(),
            audit_hash: None,
            sandbox: SandboxReport::default(),
            changed: Vec::new(),
            withheld: Withheld::default(),
            stand_ins: StandIns::default(),
            differences: Vec::new(),
            stand_in_hint: None,
            has_an_offer: false,
            warnings: Vec::new(),
            expectation: None,
            unstarted: false,
            refusal: None,
            credential_stand_ins: Vec::new(),
            changed_policy: None,
            exit: FAULT,
            reason: None,
            fixes: Vec::new(),
            broken_pipe: None,
        }
    }

    /// For a request that could not even be read.
    pub(crate) fn unusable(request: &Request, project: Option<&Project>, error: &Error) -> Self {
        let redactor = fallback_redactor(request, project);
        let blank = Self::blank(&request.target.text(), &request.target.words(), &redactor);
        let (reason, error) = redacted(error.to_message(), &redactor);
        Self { error: Some(error), reason: Some(reason), ..blank }
    }

    /// For a request that was cancelled while it was read.
    pub(crate) fn cancelled(request: &Request, signal: Signal) -> Self {
        let mut result =
            Self::blank(&request.target.text(), &request.target.words(), &fallback_redactor(request, None));
        result.cancel(signal);
        result
    }

    pub(crate) fn cancel(&mut self, signal: Signal) {
        (self.status, self.exit) = (Status::Cancelled, 128 + signal as u8);
    }

    /// Takes on the end of the step that decides.
    pub(super) fn conclude(&mut self, step: &StepOutcome, interruption: Option<Interruption>, redactor: &Redactor) {
        let (status, code) = status_of(&step.end);
        self.unstarted = matches!(step.end, End::Unstarted(_));
        self.exit_code = None;
        match interruption {
            Some(Interruption::TimedOut) => (self.status, self.exit) = (Status::TimedOut, TIMED_OUT),
            Some(Interruption::Cancelled(signal)) => self.cancel(signal),
            None => (self.status, self.exit) = (status, code.unwrap_or(FAULT)),
        }
        match &step.end {
            End::Signalled(number) => {
                self.signal =
                    Some(Signal::try_from(*number).map_or(format!("SIG{number}"), |signal| signal.to_string()))
            }
            End::Unstarted(Unstarted::Refused(refusal)) => {
                self.rule = Some(redactor.text(&refusal.rule).into_string());
                let (reason, text) = redacted(refusal.message.clone(), redactor);
                (self.reason, self.blocked_reason) = (Some(reason), Some(text));
            }
            _ if status == Status::Error => self.error = complaint(step).map(|text| redactor.text(&text).into_string()),
            _ => self.exit_code = code.map(i32::from),
        }
    }
}

fn status_of(end: &End) -> (Status, Option<u8>) {
    match end {
        End::Skipped | End::Running => (Status::Skipped, None),
        End::Exited(0) => (Status::Passed, Some(0)),
        End::Exited(code) => (Status::Failed, Some(*code as u8)),
        End::Signalled(number) => (Status::Failed, Some(128 + *number as u8)),
        End::Unstarted(Unstarted::NotOnPath | Unstarted::Program(_, Errno::ENOENT | Errno::ENOTDIR)) => {
            (Status::Error, Some(NOT_FOUND))
        }
        End::Unstarted(Unstarted::Program(..)) => (Status::Error, Some(REFUSED)),
        End::Unstarted(Unstarted::File { .. }) => (Status::Failed, Some(1)),
        End::Unstarted(Unstarted::Fork(_)) => (Status::Error, Some(FAULT)),
        End::Unstarted(Unstarted::Refused(_)) => (Status::Blocked, Some(REFUSED)),
    }
}

/// Why a step did not start, and what to do about it.
pub(super) fn complaint(step: &StepOutcome) -> Option<String> {
    let End::Unstarted(reason) = &step.end else { return None };
    let name = step.argv.first().map(|name| name.to_string_lossy()).unwrap_or_default();
    Some(match reason {
        Unstarted::NotOnPath => {
            format!("`{name}` was not found on PATH; install it, or give its path")
        }
        Unstarted::Program(path, errno) => {
            let fix = match errno {
                Errno::ENOENT | Errno::ENOTDIR if !path.exists() => "check the path",
                Errno::ENOEXEC => "no shell is used, so a script needs a #! line",
                _ if path.is_dir() => "it is a directory",
                Errno::EACCES if nix::unistd::access(path, nix::unistd::AccessFlags::X_OK).is_err() => {
                    "make it executable with chmod +x"
                }
                _ => "it or its interpreter is missing or outside the sandbox, which --explain shows",
            };
            format!("cannot execute `{name}`: {}; {fix}", errno.desc())
        }
        Unstarted::File { path, errno, .. } => {
            format!("cannot open {} for `{name}`: {}", path.display(), errno.desc())
        }
        Unstarted::Fork(errno) => {
            format!("cannot start `{name}`: {}; raise --max-procs or --max-memory", errno.desc())
        }
        Unstarted::Refused(_) => return None,
    })
}

fn redacted_words(words: &[OsString], redactor: &Redactor) -> Vec<String> {
    words.iter().map(|word| redactor.text(&word.to_string_lossy()).into_string()).collect()
}

pub(super) fn step_result(step: &StepOutcome, interruption: Option<Interruption>, redactor: &Redactor) -> StepResult {
    let (status, code) = status_of(&step.end);
    let status = match interruption.filter(|_| matches!(step.end, End::Signalled(_))) {
        Some(Interruption::TimedOut) => Status::TimedOut,
        Some(Interruption::Cancelled(_)) => Status::Cancelled,
        None => status,
    };
    StepResult {
        argv: redacted_words(&step.argv, redactor),
        status,
        exit_code: code.map(i32::from),
        duration_ms: step.duration.as_millis() as u64,
    }
}

pub(super) fn redacted_report(report: &SandboxReport, redactor: &Redactor) -> SandboxReport {
    let mut report = report.clone();
    for (_, held) in report.protections.iter_mut().filter(|(_, held)| held.state != ProtectionState::NotRequested) {
        if let Some(reason) = &mut held.reason {
            *reason = redactor.text(reason).into_string();
        }
    }
    report
}

/// The message in its parts, and as a whole.
pub(super) fn redacted(message: Message, redactor: &Redactor) -> (Message, String) {
    let whole = redactor.text(&message.to_string()).into_string();
    (message.map(|part| redactor.text(part).into_string()), whole)
}
