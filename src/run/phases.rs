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
use super::notice::{self, Notice};
use super::record::{Event, Record};
use super::runtime::Controls;
use super::watch::Watch;
use super::{aftermath, git_stash, inspection, outcome};
use crate::audit::{Details, Phase};
use crate::decide::{KeptBack, Permit, Verdict};
use crate::error::{Result, bail};
use crate::explain::Seen;
use crate::policy::outcome::Status;
use crate::policy::syntax::Script;
use crate::process::{self, Command, Interruption, Outcome};
use crate::resolve::output_redactor;
use crate::sandbox::Cover;

/// `record` is open, and stays so.
pub(crate) async fn carry_out(verdict: Verdict, record: &mut Record<'_>, controls: &mut Controls) -> Result<()> {
    match verdict {
        Verdict::Allowed(permit) => return run(&permit, record, controls).await,
        Verdict::Refused { refusal, trial: None } => record.refuse(&refusal),
        Verdict::Refused { refusal, trial: Some(trial) } => {
            let launched = launch(&trial, None).await?;
            record.add_report(&launched.report);
            record.refuse(&launched.floor.err().unwrap_or(refusal));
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
    if let Err(refusal) = launched.floor.clone().and_then(|()| permit.spend_approval()) {
        record.refuse(&refusal);
        return Ok(());
    }
    let before = aftermath::Before::take(watch, permit, launched.sandbox.cover())?;
    announce(permit, &launched, record)?;

    let (started, mut cover) = (Instant::now(), launched.sandbox.cover());
    let ran = run_scripts(permit, launched, &mut cover, record, controls).await;
    record.result.duration_ms = started.elapsed().as_millis() as u64;
    aftermath::report(before, cover, permit, record);
    ran
}

/// Each script gets a sandbox of its own. `cover` becomes the weakest of theirs.
async fn run_scripts(
    permit: &Permit,
    mut launched: Launched,
    cover: &mut Cover,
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
            if let Err(refusal) = &launched.floor {
                bail!("{refusal}");
            }
            *cover = cover.and(launched.sandbox.cover());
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
        if let Some(declarations) = &permit.wiring().declarations {
            record.redactor = record.redactor.with(&declarations.declared().likely);
        }
        outcome::add(script, &outcome, permit, record);
        if let Some(Interruption::Cancelled(_)) = outcome.interruption {
            break;
        }
    }
    if permit.boundary().observe {
        explain_withheld(&launched.kept_back, record);
    }
    outcome::list_denials(seen, permit, &launched.sandbox, record);
    record.spent_sandbox = Some(launched.sandbox);
    Ok(())
}

fn announce(permit: &Permit, launched: &Launched, record: &mut Record<'_>) -> Result<()> {
    for warning in &launched.warnings {
        record.warn(warning);
    }
    let (kept_back, (state, workspace)) = (&launched.kept_back, permit.filing());
    record.result.stand_ins = permit.credentials().iter().map(|credential| credential.stand_in.clone()).collect();
    record.result.withheld = notice::withheld(kept_back, &record.redactor);
    let unsettled = notice::unsettled(kept_back);
    if !unsettled.is_empty() {
        record.result.withheld_hint = Some(record.redact(&notice::list(&unsettled)));
    }
    // `--explain` lists it all afterwards.
    if !permit.boundary().observe {
        (record.listener)(Event::Withheld(&Notice { kept_back, state, workspace, redactor: &record.redactor }));
    }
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
    let Some(hidden) = permit.hidden_from_git(launched.sandbox.cover()) else { return Ok(None) };
    let (found, signal) =
        interruptibly(permit.grants().timeout, controls, |patience| Ignores::find(hidden, patience)).await;
    // Where git cannot even list the checkout, the command's own git will say why.
    if let Ok(ignores) = found
        && !ignores.files.is_empty()
    {
        ignores.apply(&permit.boundary().temp, &mut launched.environment)?;
        let files = aftermath::list(&ignores.files, aftermath::MOST_NAMED);
        record.warn(&format!("git will pass over what is hidden: {files}; add that to .gitignore, or pass --unhide"));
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
        interruptibly(permit.grants().timeout, controls, move |patience| git_stash::unstaged(&root, patience)).await;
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

fn explain_withheld(KeptBack { variables, files }: &KeptBack, record: &Record<'_>) {
    if !variables.is_empty() {
        let names: Vec<_> = variables.iter().map(|item| item.name.as_str()).collect();
        record.note(&format!("withheld variables (pass one with --env NAME or --secret NAME): {}", names.join(" ")));
    }
    if !files.is_empty() {
        record.note(&format!("withheld files: {}", notice::list(&Vec::from_iter(files))));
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
    let (wiring, timeout) = (permit.wiring().clone(), permit.grants().timeout);
    let for_output = output_redactor(redactor, permit.grants());
    let outcome = process::supervise(sandbox, &command, wiring, &for_output, timeout, controls).await?;
    for warning in gateway.finish().await {
        record.warn(&warning);
    }
    seen.add(sandbox, boundary, &outcome.steps, gateway.close());
    Ok(outcome)
}
