//! One run, from the verdict to the last of its output.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Instant;

use nix::sys::signal::Signal;

use super::description::Description;
use super::git::interruptibly;
use super::git_ignores::Ignores;
use super::launch::{Launched, launch};
use super::network::Gateway;
use super::record::{Event, Record};
use super::result::redacted_withheld;
use super::runtime::Controls;
use super::streams::{self, Interruption, Outcome};
use super::watch::Watch;
use super::written::Written;
use super::{differences, git_stash, inspection, outcome, post_run, stand_ins};
use crate::audit::{Details, Phase};
use crate::base::error::{Result, bail};
use crate::decide::{Permit, Verdict};
use crate::explain::{self, Seen};
use crate::facts::output_redactor;
use crate::policy::outcome::Status;
use crate::policy::syntax::Script;
use crate::sandbox::{Command, FileEnforcement, Service, Writes};
use crate::sys;

/// `record` is open, and stays so.
pub(crate) async fn carry_out(verdict: Verdict, record: &mut Record<'_>, controls: &mut Controls) -> Result<()> {
    match verdict {
        Verdict::Allowed(permit) => return run(&permit, record, controls).await,
        Verdict::Refused { refusal, trial: None } => record.refuse(&refusal),
        Verdict::Refused { refusal, trial: Some(trial) } => {
            let launched = launch(&trial, None).await?;
            record.add_report(&launched.report);
            record.refuse(&launched.required.err().unwrap_or(refusal));
        }
    }
    Ok(())
}

async fn run(permit: &Permit, record: &mut Record<'_>, controls: &mut Controls) -> Result<()> {
    permit.warm_caches();
    let watch = Watch::start(permit.boundary());
    let launched = launch(permit, permit.scripts().first()).await?;
    record.add_report(&launched.report);
    // The approval goes last, so that a refusal never costs one.
    if let Err(refusal) = launched.required.clone().and_then(|()| permit.spend_approval()) {
        record.refuse(&refusal);
        return Ok(());
    }
    let before = post_run::Before::take(watch, permit, launched.sandbox.enforcement())?;
    announce(permit, &launched, record)?;

    let (started, since, given) = (Instant::now(), sys::fs::file_clock(), launched.stand_ins.clone());
    let mut effects =
        Effects { enforcement: launched.sandbox.enforcement(), writes: Writes::default(), services: Vec::new() };
    let ran = run_scripts(permit, launched, &mut effects, record, controls).await;
    record.result.duration_ms = started.elapsed().as_millis() as u64;
    if matches!(record.result.status, Status::Failed | Status::TimedOut) {
        let output = [&*record.result.stdout, &*record.result.stderr];
        record.result.stand_in_hint = stand_ins::hint(&given, permit, output, &record.redactor);
    }

    let written = Written::new(effects.writes, permit.boundary(), since);
    post_run::report(before, effects.enforcement, &written, permit, record);
    let mut found = written.search(&given, permit);
    if !effects.services.is_empty() {
        found.extend(explain::refused_services(&effects.services, permit.boundary(), &permit.known_paths()));
    }
    differences::conclude(found, permit.grants(), record);
    ran
}

/// What is known of a run from all of its sandboxes.
struct Effects {
    /// The weakest of theirs.
    enforcement: FileEnforcement,
    writes: Writes,
    /// The host's services that were refused.
    services: Vec<Service>,
}

/// Each script gets a sandbox of its own.
async fn run_scripts(
    permit: &Permit,
    mut launched: Launched,
    effects: &mut Effects,
    record: &mut Record<'_>,
    controls: &mut Controls,
) -> Result<()> {
    let mut seen = Seen::default();
    record.result.status = Status::Passed;
    for (index, script) in permit.scripts().iter().enumerate() {
        if index > 0 {
            drop(launched);
            launched = launch(permit, Some(script)).await?;
            record.add_report(&launched.report);
            if let Err(refusal) = &launched.required {
                bail!("{refusal}");
            }
            effects.enforcement = effects.enforcement.and(launched.sandbox.enforcement());
            for warning in &launched.warnings {
                record.warn(warning);
            }
        }
        if let Some(signal) = have_git_pass_over_hidden_files(permit, &mut launched, record, controls).await? {
            record.result.cancel(signal);
            break;
        }
        if let Some(signal) = let_pre_commit_stash(permit, &mut launched, record, controls).await {
            record.result.cancel(signal);
            break;
        }
        let outcome = run_script(script, permit, &mut launched, &mut seen, record, controls).await?;
        effects.writes.extend(launched.sandbox.take_writes());
        effects.services.extend(launched.sandbox.trace.refused_services());
        if let Some(declarations) = &permit.stdio().declarations {
            record.redactor = record.redactor.with(&declarations.declared().likely);
        }
        outcome::add(script, &outcome, permit, record);
        if let Some(Interruption::Cancelled(_)) = outcome.interruption {
            break;
        }
    }
    if permit.boundary().observe {
        explain_what_it_went_without(record);
    }
    outcome::list_denials(seen, permit, &launched.sandbox, record);
    record.spent_sandbox = Some(launched.sandbox);
    Ok(())
}

fn announce(permit: &Permit, launched: &Launched, record: &mut Record<'_>) -> Result<()> {
    for warning in &launched.warnings {
        record.warn(warning);
    }
    record.redactor = record.redactor.with(&permit.more_secrets());
    record.result.credential_stand_ins = permit.credentials().iter().map(|it| it.stand_in.clone()).collect();
    record.result.withheld = redacted_withheld(&launched.withheld, &record.redactor);
    record.result.stand_ins = stand_ins::names(&launched.stand_ins, &record.redactor);
    let paths = [&permit.grants().read[..], &permit.grants().write[..]].concat();
    record.log(Phase::Granted, "every check passed", Details { paths, ..Details::default() })?;
    let sandbox = Some(launched.report.clone());
    record.log(Phase::Started, "the sandbox is built", Details { sandbox, ..Details::default() })
}

/// Returns the signal that cancelled the run meanwhile.
async fn have_git_pass_over_hidden_files(
    permit: &Permit,
    launched: &mut Launched,
    record: &mut Record<'_>,
    controls: &mut Controls,
) -> Result<Option<Signal>> {
    let Some(hidden) = permit.hidden_from_git(launched.sandbox.enforcement()) else { return Ok(None) };
    let (found, signal) =
        interruptibly(permit.grants().timeout, controls, |deadline| Ignores::find(hidden, deadline)).await;
    // Where git cannot even list the checkout, the command's own git will say why.
    let Ok(ignores) = found else { return Ok(signal) };
    ignores.apply(&permit.boundary().temp, &mut launched.environment)?;
    if !ignores.untracked.is_empty() {
        let files = post_run::list(&ignores.untracked, post_run::MOST_NAMED);
        record
            .warn(&format!("git will pass over what holds secrets: {files}; add that to .gitignore, or pass --unhide"));
    }
    Ok(signal)
}

/// Returns the signal that cancelled the run meanwhile.
async fn let_pre_commit_stash(
    permit: &Permit,
    launched: &mut Launched,
    record: &mut Record<'_>,
    controls: &mut Controls,
) -> Option<Signal> {
    let (boundary, repository) = (permit.boundary(), permit.repository()?);
    if boundary.mutates_git || !boundary.mode.confines() || !git_stash::is_wanted_by(permit.command_text()) {
        return None;
    }
    let root = repository.root.clone();
    let (unstaged, signal) =
        interruptibly(permit.grants().timeout, controls, move |deadline| git_stash::unstaged(&root, deadline)).await;
    // Without an index of its own pre-commit stops before it touches a file, and git says why.
    let Ok(unstaged) = unstaged else { return signal };
    let is_guarded = |file: &&PathBuf| {
        !boundary.holds_writable_file(file) || boundary.protecting(file).is_some() || boundary.hiding(file).is_some()
    };
    if let Some(file) = unstaged.iter().find(is_guarded) {
        // It would fail halfway, and leave the other changes in a patch file.
        let file = file.display();
        record.warn(&format!("pre-commit cannot put aside the change to {file}; stage it, or pass --all-files"));
    } else if let Err(cause) = git_stash::lend_index(repository, boundary, &mut launched.environment) {
        record.warn(&format!("cannot copy git's index for pre-commit: {cause}; pass --all-files"));
    }
    signal
}

fn explain_what_it_went_without(record: &Record<'_>) {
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

async fn run_script(
    script: &Script,
    permit: &Permit,
    launched: &mut Launched,
    seen: &mut Seen,
    record: &mut Record<'_>,
    controls: &mut Controls,
) -> Result<Outcome> {
    let (boundary, redactor) = (permit.boundary(), &record.redactor);
    (record.listener)(Event::Starting(&|| Description::new(permit, launched, redactor)));
    let Launched { sandbox, environment, .. } = launched;
    let gateway = Gateway::open(sandbox, boundary, inspection::inspector(permit, record)?);
    let admit = |step: &_, argv: &[OsString]| permit.admit(step, argv);
    let command = Command { script, cwd: &boundary.cwd, environment, admit: &admit };
    let (stdio, timeout) = (permit.stdio().clone(), permit.grants().timeout);
    let for_output = output_redactor(redactor, permit.grants());
    let outcome = streams::supervise(sandbox, &command, stdio, &for_output, timeout, controls).await?;
    for warning in gateway.finish().await {
        record.warn(&warning);
    }
    seen.add(sandbox, boundary, &outcome.steps, gateway.close());
    Ok(outcome)
}
