//! Runs a permit's scripts, each in a sandbox of its own.

use super::{
    changes::Guarded,
    differences, git_settings,
    live::Announcer,
    saves::{Saves, Watcher},
};
use crate::{
    containers,
    policy::outcome::Difference,
    proxy::Connections,
    sandbox::{Journal, MadeInTmp, Tier},
};
use std::ffi::OsString;

use super::{
    admit::admit,
    description::Description,
    disclosure::Disclosure,
    git_ignores, git_stash, inspection,
    launch::{Launched, launch},
    network::Gateway,
    outcome,
    record::{Event, Record},
    runtime::Controls,
    streams::{self, Interruption, Outcome},
};
use crate::{
    base::error::{Result, bail},
    decide::Permit,
    explain::Seen,
    facts::{Facts, output_redactor},
    policy::{outcome::Status, syntax::Script},
    sandbox::{Command, FileEnforcement, Service, Writes},
};

/// What is known of a run from all of its sandboxes.
pub(super) struct Effects {
    /// The weakest of theirs.
    pub enforcement: FileEnforcement,
    pub writes: Writes,
    /// The host's services that were refused.
    pub services: Vec<Service>,
    pub made_in_tmp: MadeInTmp,
    pub differences: Vec<Difference>,
    pub saves: Saves,
    pub announcer: Announcer,
}

impl Effects {
    pub(super) fn new(enforcement: FileEnforcement) -> Self {
        let (writes, services, made_in_tmp, differences, saves, announcer) = Default::default();
        Self { enforcement, writes, services, made_in_tmp, differences, saves, announcer }
    }
}

/// What looks after the guarded files while a script runs.
pub(super) struct Guards<'a> {
    pub guarded: &'a Guarded<'a>,
    pub journal: Option<Journal>,
}

/// `launched` is the sandbox for the first.
pub(super) async fn run_all(
    facts: &Facts,
    permit: &Permit,
    mut launched: Launched,
    guards: &Guards<'_>,
    effects: &mut Effects,
    record: &mut Record<'_>,
    controls: &mut Controls,
) -> Result<()> {
    let (stdio, mut seen) = (&facts.request.stdio, Seen::default());
    record.result.status = Status::Passed;
    for (index, script) in permit.scripts.iter().enumerate() {
        if index > 0 {
            drop(launched);
            launched = launch(permit, Some((script, stdio))).await?;
            record.add_report(&launched.report);
            if let Err(refusal) = &launched.required {
                bail!("{refusal}");
            }
            effects.enforcement = effects.enforcement.and(launched.enforcement);
            for warning in Disclosure::new(facts, permit, &launched).warnings {
                record.warn(warning);
            }
        }
        if launched.enforcement.tier != Tier::Off {
            git_settings::prepare(facts, &permit.boundary.files, &mut launched.environment)?;
        }
        let mut signal = git_ignores::prepare(facts, &permit.boundary, &mut launched, record, controls).await?;
        if signal.is_none() {
            signal = git_stash::prepare(facts, &permit.boundary, &mut launched, record, controls).await;
        }
        if let Some(signal) = signal {
            record.result.cancel(signal);
            break;
        }
        let trace = launched.sandbox.trace.clone();
        if let Some(journal) = &guards.journal {
            trace.keep_journal(journal.clone());
        }
        let covers =
            launched.sandbox.take_covers().filter(|_| launched.sandbox.traces_writes() && launched.enforcement.hides);
        let (files, saves) = (&permit.boundary.files, &mut effects.saves);
        let watching = async move {
            match covers {
                Some(covers) => Watcher { facts, files, guarded: guards.guarded, covers, trace, saves }.watch().await,
                None => std::future::pending().await,
            }
        };
        let (outcome, undelivered) = tokio::select! {
            biased;
            never = watching => match never {},
            outcome = run_one(script, facts, permit, &mut launched, &mut effects.announcer, record, controls) => outcome?,
        };
        seen.add(&launched.sandbox, &permit.boundary, &outcome.steps);
        effects.writes.extend(launched.sandbox.take_writes());
        effects.made_in_tmp.extend(launched.sandbox.trace.take_made_in_tmp());
        effects.differences.extend(differences::of_outcome(&outcome, facts));
        effects.differences.extend(undelivered);
        effects.services.extend(launched.sandbox.trace.refused_services());
        if let Some(declarations) = &stdio.declarations {
            record.redactor = record.redactor.with(&declarations.declared().likely);
        }
        outcome::add(script, &outcome, facts, record);
        if let Some(Interruption::Cancelled(_)) = outcome.interruption {
            break;
        }
    }
    if permit.boundary.options.mutates_git && !permit.only_observes() {
        effects.differences.extend(differences::of_git(seen.refused_to_git(&permit.boundary)));
    }
    outcome::list_denials(seen, facts, permit, &launched.sandbox, record);
    for denial in &mut record.result.denials {
        denial.was_told = effects.announcer.has_told(denial);
    }
    record.spent_sandbox = Some(launched.sandbox);
    Ok(())
}

/// Also returns the difference, if what it sent last was cut short.
async fn run_one(
    script: &Script,
    facts: &Facts,
    permit: &Permit,
    launched: &mut Launched,
    announcer: &mut Announcer,
    record: &mut Record<'_>,
    controls: &mut Controls,
) -> Result<(Outcome, Option<Difference>)> {
    let (boundary, redactor) = (&permit.boundary, &record.redactor);
    (record.listener)(Event::Starting(&|| Description::new(facts, permit, launched, redactor)));
    let Launched { sandbox, environment, .. } = launched;
    let (connections, terms) = (Connections::new(), inspection::terms_for_containers(facts, permit, record)?);
    let containers = terms.map(|terms| containers::Service::start(terms, sandbox, connections.clone())).transpose()?;
    if let Some(containers) = &containers {
        containers.announce(environment, &boundary.files.temp);
    }
    let gateway = Gateway::open(sandbox, facts, boundary, connections, inspection::inspector(facts, permit, record)?);
    let admit = |step: &_, argv: &[OsString]| admit(facts, step, argv);
    let command = Command { script, cwd: &boundary.files.cwd, environment, admit: &admit };
    let (stdio, for_output) = (facts.request.stdio.clone(), output_redactor(redactor, &facts.grants));
    let (trace, listens_privately) = (sandbox.trace.clone(), sandbox.listens_privately());
    let outcome = tokio::select! {
        biased;
        outcome = streams::supervise(sandbox, &command, stdio, &for_output, facts.grants.timeout, controls) => outcome?,
        never = announcer.follow(&trace, listens_privately, (facts, boundary), record) => match never {},
    };
    (record.listener)(Event::Quiet);
    if sandbox.serves_tmp() {
        sandbox.stop_broker();
    }
    let undelivered = gateway.finish(record).await;
    if let Some(containers) = containers
        && let Some(warning) = containers.finish().await
    {
        record.warn(warning);
    }
    Ok((outcome, undelivered))
}
