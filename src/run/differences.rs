//! The ways in which Palisade knows that it changed an outcome. This is the one place that decides what they mean.

use super::{
    record::Record,
    streams::{self, Outcome},
};
use crate::{
    facts::{Client, Facts},
    policy::{
        Refusal,
        grants::Grants,
        names::DifferenceKind,
        outcome::{Denial, Difference, Status},
    },
};
use std::{collections::BTreeSet, path::PathBuf};

/// The rest are in the result, and are counted.
const MOST_PRINTED: usize = 10;

/// Lists the `differences`, and keeps a run that has one from ending with 0.
pub(super) fn conclude(differences: Vec<Difference>, grants: &Grants, record: &mut Record<'_>) {
    let mut kinds = Vec::new();
    for Difference { kind, target, suggestion } in differences {
        let (target, suggestion) = (record.redact(&target), suggestion.map(|flags| record.redact(&flags)));
        let difference = Difference { kind, target, suggestion };
        if !grants.accept_difference.contains(&kind) {
            kinds.push(kind.as_str());
            if kinds.len() <= MOST_PRINTED {
                record.note(&describe(&difference));
            }
        } else if kind == DifferenceKind::Quarantined {
            // No file goes in silence.
            record.note(&describe(&difference));
        }
        record.result.differences.push(difference);
    }
    if kinds.len() > MOST_PRINTED {
        record.note(&format!("{} more differences are in the result", kinds.len() - MOST_PRINTED));
    }
    if !kinds.is_empty() && record.result.status == Status::Passed {
        kinds.sort_unstable();
        kinds.dedup();
        let fix = format!("cure that, or pass --accept-difference {}", kinds.join(","));
        let reason = format!("the command exited with 0, but the sandbox changed what it did; {fix}");
        record.refuse(&Refusal::new("difference", reason));
    }
}

/// The differences that show in how one script ended.
pub(super) fn of_outcome(outcome: &Outcome, Facts { request, client, grants, .. }: &Facts) -> Vec<Difference> {
    let mut differences = Vec::new();
    for program in &outcome.killed {
        differences.push(Difference { kind: DifferenceKind::Killed, target: program.clone(), suggestion: None });
    }
    // A harness redirects the output of a wrapped command, and shows it to a model.
    let may_be_data = request.stdio.attached && !matches!(client, Client::Wrapper { .. });
    if outcome.stdout.redactions > 0 && grants.redact.is_none() && may_be_data && streams::stdout_is_data() {
        let suggestion = Some("--redact off".into());
        differences.push(Difference { kind: DifferenceKind::MaskedData, target: "stdout".into(), suggestion });
    }
    differences
}

pub(super) fn of_git(unwritten: BTreeSet<PathBuf>) -> impl Iterator<Item = Difference> {
    let kind = DifferenceKind::UnfinishedGit;
    unwritten.into_iter().map(move |path| Difference { kind, target: path.to_string_lossy().into(), suggestion: None })
}

fn describe(Difference { kind, target, suggestion }: &Difference) -> String {
    let (what, cure) = match kind {
        DifferenceKind::StandInWritten => {
            (format!("{target} holds a stand-in for a secret"), "for the real value, run it again with")
        }
        DifferenceKind::RefusedService => {
            (format!("the command was refused {target}, where a service listens"), "allow it with")
        }
        DifferenceKind::MaskedData => (
            format!("a mask changed {target}, which is redirected"),
            "keep the masks with --redact all, or every byte with",
        ),
        DifferenceKind::Killed => {
            (format!("`{target}` was still working after the command had ended; have the command wait for it"), "")
        }
        DifferenceKind::UnfinishedGit => {
            (format!("git could not change {target}; check `git status`, and run that step outside the sandbox"), "")
        }
        DifferenceKind::Quarantined => (
            format!("the command wrote {target}, which another tool would run outside the sandbox, so that is undone"),
            "if you meant it, use",
        ),
        DifferenceKind::LostGuard => {
            (format!("{target} was saved from outside, and the command may have reached it"), "")
        }
        DifferenceKind::SecretWritten => {
            (format!("{target} holds a real secret; remove it before you share that file"), "")
        }
        DifferenceKind::DroppedCiOutput => (format!("{target} was not passed on whole"), "pass it on with"),
    };
    match suggestion {
        Some(flags) => format!("{kind}: {what}; {cure} {flags}"),
        None => format!("{kind}: {what}"),
    }
}

pub(super) fn of_services(refused: &[Denial]) -> impl Iterator<Item = Difference> {
    let kind = DifferenceKind::RefusedService;
    refused.iter().map(move |it| Difference { kind, target: it.target.clone(), suggestion: it.suggestion.clone() })
}
