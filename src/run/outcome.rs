//! What the command did, and what it was refused, as the result tells it.

use super::{
    disclosure::variable_denials,
    pipes,
    record::Record,
    result::{complaint, step_result},
    streams::{Interruption, Outcome},
};
use crate::{
    decide::Permit,
    explain::{self, Listing, Seen},
    facts::{Facts, KnownPaths},
    policy::{
        Refusal,
        names::{Capability, Network},
        outcome::Status,
        syntax::Script,
    },
    sandbox::{Sandbox, Tier},
};

/// Adds one script's outcome to the result. The first that does not pass decides, unless one is cancelled.
pub(super) fn add(script: &Script, outcome: &Outcome, facts: &Facts, record: &mut Record<'_>) {
    let Record { result, redactor, .. } = record;
    for step in &outcome.steps {
        result.steps.push(step_result(step, outcome.interruption, redactor));
    }
    for (text, captured) in [(&mut result.stdout, &outcome.stdout), (&mut result.stderr, &outcome.stderr)] {
        text.push_str(&captured.text());
        result.truncated |= captured.truncated;
        result.redactions += captured.redactions;
    }
    if result.status == Status::Passed || matches!(outcome.interruption, Some(Interruption::Cancelled(_))) {
        result.conclude(&outcome.steps[outcome.deciding_step], outcome.interruption, redactor);
    }
    for text in outcome.steps.iter().filter_map(complaint) {
        if record.result.error != Some(record.redact(&text)) {
            record.warn(&text);
        }
    }
    if outcome.interruption.is_none() {
        for pipes::Warning { text, is_broken_pipe } in pipes::warnings(script, outcome, &facts.request.stdio) {
            if is_broken_pipe && record.result.broken_pipe.is_none() {
                record.result.broken_pipe = Some(record.redact(&text));
            }
            record.warn(text);
        }
    }
    if let Some(cause) = outcome.stdout.failure.as_ref().or(outcome.stderr.failure.as_ref()) {
        let text = format!("the command's output could not be written: {cause}");
        // On its own, the command would have met this error itself.
        if record.result.status == Status::Passed { record.fail(&text) } else { record.warn(&text) }
    }
    if outcome.unswept {
        record.warn("the monitor process died or hung, so processes of this run may be left");
    }
    let grants = &facts.grants;
    match (outcome.interruption, grants.timeout) {
        (Some(Interruption::TimedOut), Some(limit)) => {
            let limit = humantime::format_duration(limit);
            record.note(&format!("timed out after {limit}; raise --timeout to give it longer"));
        }
        (None, _) if grants.max_memory.is_some() && record.result.signal.as_deref() == Some("SIGKILL") => {
            record.note("the command was killed, as it is when it goes over its memory limit; raise --max-memory");
        }
        _ => {}
    }
}

pub(super) fn list_denials(seen: Seen, facts: &Facts, permit: &Permit, sandbox: &Sandbox, record: &mut Record<'_>) {
    let (boundary, status) = (&permit.boundary, record.result.status);
    let explains = facts.request.explain || permit.only_observes();
    if explains {
        name_what_it_went_without(record);
    }
    let is_incomplete = seen.is_incomplete;

    if let Some(text) = seen.private_directories(|| KnownPaths::new(facts)) {
        record.note(&text);
    }
    let mut listing = if seen.is_empty() {
        Listing::default()
    } else {
        // After a pass, only the clear denials are listed.
        seen.list(
            boundary,
            &KnownPaths::new(facts),
            if facts.request.needs_denials && !explains { Status::Passed } else { status },
        )
    };
    if permit.only_observes() {
        listing.denials.extend(variable_denials(facts, permit, sandbox.judged_enforcement().tier));
    }
    let Listing { mut denials, omitted, saw_hidden_file } = listing;
    for text in denials.iter_mut().flat_map(|denial| denial.texts()) {
        *text = record.redact(text);
    }
    if omitted > 0 {
        record.note(&format!("{omitted} more denials are not listed"));
    }
    if is_incomplete {
        record.warn("too many files were refused to keep track of; apply these flags, and observe the run again");
    }
    let has_no_way_out = boundary.network.mode != Network::Open && boundary.network.host_rules().next().is_none();
    if status == Status::Failed
        && denials.is_empty()
        && boundary.options.mode.confines()
        && boundary.network.mode != Network::Open
    {
        let output = [&*record.result.stderr, &*record.result.stdout];
        // pip names its index on one stream, and fails on the other.
        if let Some(hint) = explain::missed_index(&output.join("\n")).filter(|_| has_no_way_out) {
            record.warn(hint);
        }
    }
    if status == Status::Failed && facts.grants.has(Capability::PackageInstall) && has_no_way_out && denials.is_empty()
    {
        record.note("--install does not open the network; add --fetch HOST or --allow-host HOST for each registry");
    }
    if status == Status::Failed
        && denials.is_empty()
        && !boundary.options.mutates_git
        && sandbox.enforcement().tier != Tier::Off
    {
        let hint = [&*record.result.stderr, &*record.result.stdout].into_iter().find_map(explain::failed_git_write);
        if let Some(hint) = hint {
            record.warn(hint);
        }
    }
    if facts.request.fail_on_denial && !denials.is_empty() && matches!(status, Status::Passed | Status::Failed) {
        record.refuse(&Refusal::new("fail-on-denial", "the sandbox refused something, and --fail-on-denial is set"));
    }
    if explains {
        if let Some(reason) = sandbox.why_unobserved() {
            let what = if permit.only_observes() {
                "nothing could be observed of this run's files and connections"
            } else {
                "--explain could not observe this run, so denials may be missing"
            };
            record.warn(format!("{what}: {reason}"));
        } else if denials.is_empty() && saw_hidden_file {
            record.note("a hidden file was looked at, though only by a program that looks at every file");
        } else if denials.is_empty() {
            record.note("no denial was observed");
        }
    }
    record.result.denials = denials;
}

fn name_what_it_went_without(record: &Record<'_>) {
    let (withheld, stand_ins) = (&record.result.withheld, &record.result.stand_ins);
    for (what, names) in [
        ("variables with stand-ins (--secret NAME gives a real value)", &stand_ins.variables),
        ("files with stand-ins (--secret NAME gives a real value, --unhide a real file)", &stand_ins.files),
        ("withheld variables (--env NAME passes one)", &withheld.variables),
        ("hidden files (--unhide or --read shows one)", &withheld.files),
    ] {
        if !names.is_empty() {
            record.note(&format!("{what}: {}", names.join(" ")));
        }
    }
}
