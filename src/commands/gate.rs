//! `--expect red|green`: whether a run failed or passed as test-driven work needs it to.

use std::sync::{Arc, Mutex, PoisonError};

use regex_automata::meta::Regex;

use crate::{
    base::{
        error::{Context as _, Result},
        stream::OutputStream,
    },
    config::Format,
    facts::Facts,
    policy::{
        names::vocabulary,
        outcome::Status,
        result::{Expectation, RunResult},
    },
    redact::Redacted,
    run::{Controls, Event, EvidenceOptions, Listener},
};

/// How common toolchains say that the tests were never reached.
const USUAL_BUILD_ERRORS: &str = concat!(
    r"could not compile|\[(build|setup) failed\]|error TS[0-9]+|SyntaxError: |errors? during collection|",
    r"COMPILATION ERROR|Compilation failed|:[0-9]+:[0-9]+: (fatal )?error: "
);
/// A longer line is matched in pieces that overlap by half.
const LONGEST_LINE: usize = 64 * 1024;

vocabulary! {
    pub(crate) enum Expect as "gate" {
        Red = "red",
        Green = "green",
    }
}

/// Runs the command, and holds it to the gate.
pub(crate) async fn run(
    expected: Expect,
    mut facts: Facts,
    evidence: &EvidenceOptions,
    listener: Listener<'_>,
    controls: &mut Controls,
) -> RunResult {
    let scan = match Scan::new(&facts) {
        Ok(scan) => Arc::new(Mutex::new(scan)),
        Err(error) => return RunResult::unusable(&facts.request, Some(&facts.project), &error),
    };
    let scanner = Arc::clone(&scan);
    facts
        .request
        .stdio
        .tap(move |stream, bytes| scanner.lock().unwrap_or_else(PoisonError::into_inner).push(stream, bytes));
    // A test that fails because the sandbox refused it something proves nothing.
    facts.request.needs_denials = expected == Expect::Red;
    let mut result = crate::run::run(facts, evidence, listener, controls).await;

    let only_build_error = scan.lock().unwrap_or_else(PoisonError::into_inner).finish();
    // A script reports a missing program with these codes.
    let never_started = result.unstarted || result.steps.iter().any(|step| matches!(step.exit_code, Some(126 | 127)));
    let (colour, reason) = match result.status {
        Status::Passed => (Some(Expect::Green), "the tests pass"),
        Status::Failed if never_started => (None, "a program could not be started"),
        Status::Failed
            if result.sandbox.mode.confines() && !(result.denials.is_empty() && result.differences.is_empty()) =>
        {
            (None, "the sandbox refused the tests something, which may be why they fail")
        }
        Status::Failed if only_build_error => (None, "the build is broken, so no test has failed"),
        Status::Failed => (Some(Expect::Red), "the tests fail"),
        _ => (None, "the tests did not run to their end"),
    };
    let met = colour == Some(expected);
    if matches!(result.status, Status::Passed | Status::Failed) {
        result.exit = u8::from(!met);
    }
    if !met {
        let lead = if expected == Expect::Red { "expected red" } else { "expected green" };
        listener(Event::Note(&Redacted::literals(&[lead, ", but ", reason])));
    }
    RunResult { expectation: Some(Expectation { expected: expected.as_str(), met, reason }), ..result }
}

/// Looks at every line of the output, as `grep -E` would, and keeps none.
struct Scan {
    /// For a build error and for a failing test, each with whether it was seen.
    patterns: [(Option<Regex>, bool); 2],
    colours: Regex,
    /// Each stream's unfinished line.
    lines: [Vec<u8>; 2],
}

impl Scan {
    fn new(Facts { request, project, .. }: &Facts) -> Result<Self> {
        let config = &project.config;
        let gates = config.gates_for(request.package.as_deref());
        let usual = (config.format != Format::Correctless).then_some(USUAL_BUILD_ERRORS);
        let build = gates.build_error_pattern.as_deref().or(usual);
        let build = build.map(|pattern| compile(pattern, "build error")).transpose()?;
        let fail = gates.test_fail_pattern.map(|pattern| compile(&pattern, "test fail")).transpose()?;
        Ok(Self {
            patterns: [(build, false), (fail, false)],
            colours: compile(r"\x1b\[[0-9;]*[A-Za-z]|\r$", "colour")?,
            lines: Default::default(),
        })
    }

    fn push(&mut self, stream: OutputStream, bytes: &[u8]) {
        let mut line = std::mem::take(&mut self.lines[stream as usize]);
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if line.pop_if(|byte| *byte == b'\n').is_some() {
                self.look_at(&line);
                line.clear();
            } else if line.len() > LONGEST_LINE {
                self.look_at(&line);
                line.drain(..line.len() - LONGEST_LINE / 2);
            }
        }
        self.lines[stream as usize] = line;
    }

    fn look_at(&mut self, line: &[u8]) {
        let plain: Vec<u8> = self.colours.split(line).flat_map(|span| &line[span]).copied().collect();
        for (pattern, seen) in &mut self.patterns {
            *seen = *seen || pattern.as_ref().is_some_and(|pattern| pattern.is_match(&plain));
        }
    }

    /// Whether the output showed a build error and no failing test.
    fn finish(&mut self) -> bool {
        for unfinished in std::mem::take(&mut self.lines) {
            if !unfinished.is_empty() {
                self.look_at(&unfinished);
            }
        }
        matches!(self.patterns, [(_, true), (_, false)])
    }
}

fn compile(pattern: &str, name: &str) -> Result<Regex> {
    crate::policy::regex::compile(pattern).context(|| format!("cannot use the config's {name} pattern `{pattern}`"))
}
