//! A whole run, from its facts to its result.

use super::{
    offers,
    quarantine::{self, Quarantine},
    record::Event,
    storage::Session,
};
use crate::base::lookup::PathTable;
use std::time::Instant;

use super::{
    changes::{Guarded, Unguarded},
    differences, directories,
    disclosure::Disclosure,
    evidence::{Begun, Check, EvidenceOptions, note_presence},
    launch::launch,
    outward, post_run,
    record::{Listener, Record},
    runtime::Controls,
    script::{self, Effects},
    stand_ins,
    stop::{Stop, unless_cancelled},
    written::{self, Written},
};
use crate::{
    decide::{Permit, Verdict, decide},
    explain,
    facts::{Approval, Facts, KnownPaths},
    policy::result::RunResult,
    sys, toolchain,
};

pub(crate) async fn run(
    mut facts: Facts,
    options: &EvidenceOptions,
    listener: Listener<'_>,
    controls: &mut Controls,
) -> RunResult {
    let (mut record, mut evidence) = (Record::new(&facts, listener), None);
    match phases(&mut facts, options, &mut evidence, &mut record, controls).await {
        Ok(()) => {}
        Err(Stop::Refused(refusal)) => record.refuse(&refusal),
        Err(Stop::Cancelled(signal)) => record.result.cancel(signal),
        Err(Stop::Failed(error)) => record.fail(error.to_message()),
    }
    if let Some(evidence) = evidence {
        evidence.finish(&mut record, controls).await;
    }
    record.close();
    record.result.clone()
}

async fn phases(
    facts: &mut Facts,
    options: &EvidenceOptions,
    evidence: &mut Option<Begun>,
    record: &mut Record<'_>,
    controls: &mut Controls,
) -> Result<(), Stop> {
    // The request is logged, whatever becomes of it.
    unless_cancelled(outward::read_input(facts, controls).await?)?;
    unless_cancelled(outward::read_commits(facts, controls).await?)?;
    facts.records.push(record.open()?);
    if let Some(check) = Check::of(facts, options) {
        let (begun, signal) = check.begin(record.result.run_id.clone(), controls).await;
        unless_cancelled(signal)?;
        facts.records.push(evidence.insert(begun?).recording.file());
    }

    // Nothing is made until the run is sure to start.
    if quarantine::finish_killed_runs(facts, record)? {
        facts.paths = PathTable::default();
    }
    let facts = &*facts;
    let permit = match decide(facts)? {
        Verdict::Allowed(permit) => permit,
        Verdict::Refused { refusal, trial } => {
            if let Some(trial) = trial {
                try_required(&trial, record).await?;
            }
            return Err(refusal.into());
        }
    };
    if permit.requires_a_protection() && !permit.directories.missing.is_empty() {
        try_required(&permit, record).await?;
    }
    let mut session = Session::begin(facts, &permit.boundary)?;
    let permit = directories::make(&permit)?;
    if let Some(cache) = &permit.environment.cache {
        toolchain::refresh_shadows(&facts.toolchains, &permit.boundary, cache);
    }

    // The guarded files are noted first, so that nothing can slip in while the sandbox is built.
    let mut guarded = Guarded::snapshot(&permit.boundary.files);
    let launched = launch(&permit, permit.scripts.first().map(|script| (script, &facts.request.stdio))).await?;
    record.add_report(&launched.report);
    launched.required.clone()?;
    // The approval goes last, so that a refusal never costs one.
    if let Some(approval) = Approval::of_command(facts)? {
        approval.spend()?;
    }
    let (hold, unguarded) =
        (facts.scan.hold()?, Unguarded::snapshot(facts, &permit.boundary.files, launched.enforcement));
    guarded.watch(launched.enforcement);
    let quarantine = Quarantine::new(facts, &permit.boundary.files, launched.enforcement, &record.result.run_id);
    if let Some(session) = &mut session {
        session.open(&launched.sandbox, &permit.boundary);
    }
    let disclosure = Disclosure::new(facts, &permit, &launched);
    record.announce(facts, &permit, &disclosure, &launched.report)?;

    if let Some(check) = evidence {
        check.note_variables(&launched.environment, record);
    }
    let _presence = note_presence(facts, evidence.as_ref(), &record.result.run_id);

    let (started, since, mut effects) = (Instant::now(), sys::fs::file_clock(), Effects::new(launched.enforcement));
    let guards = script::Guards { guarded: &guarded, journal: quarantine.as_ref().map(Quarantine::journal) };
    let ran = script::run_all(facts, &permit, launched, &guards, &mut effects, record, controls).await;
    record.result.duration_ms = started.elapsed().as_millis() as u64;
    record.result.stand_in_hint = stand_ins::hint(&disclosure.stand_ins, facts, &permit, record);

    // What the command left behind is looked at, however it ended.
    for warning in session.iter().flat_map(|session| session.close(&effects.made_in_tmp)) {
        record.warn(warning);
    }
    let swept = quarantine.map(|quarantine| quarantine.sweep(&effects.writes, since, record)).unwrap_or_default();
    let written = Written::new(effects.writes, &permit.boundary, since);
    let (before, mut found) = (post_run::Before { guarded, unguarded, hold }, effects.differences);
    let after =
        post_run::After { enforcement: effects.enforcement, written: &written, swept: &swept, saves: &effects.saves };
    found.extend(swept.differences(&record.result.run_id));
    found.extend(post_run::report(before, &after, facts, &permit, record));
    found.extend(written::stand_ins::search(&written, &disclosure.stand_ins, facts));
    found.extend(written::secrets::clean(&written, facts, record));
    if let Some(check) = evidence {
        check.read_reports(&written, facts);
    }
    let mut services = Vec::new();
    if !effects.services.is_empty() {
        services = explain::refused_services(&effects.services, &permit.boundary, &KnownPaths::new(facts));
    }
    found.extend(differences::of_services(&services));
    offers::keep(facts, &services, &effects.announcer.unpublished, &disclosure.stand_ins, record);
    (record.listener)(Event::Ended(&mut found));
    differences::conclude(found, &facts.grants, record);
    Ok(ran?)
}

/// Builds the sandbox with nothing made for it, and refuses if it lacks a required protection.
async fn try_required(permit: &Permit, record: &mut Record<'_>) -> Result<(), Stop> {
    let launched = launch(&directories::leave_out(permit), None).await?;
    if launched.required.is_err() || permit.scripts.is_empty() {
        record.add_report(&launched.report);
    }
    Ok(launched.required?)
}
