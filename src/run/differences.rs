//! The ways in which Palisade knows that it changed an outcome. This is the one place that decides what they mean.

use super::record::Record;
use crate::policy::{
    Refusal,
    grants::Grants,
    names::DifferenceKind,
    outcome::{Difference, Status},
};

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

fn describe(Difference { kind, target, suggestion }: &Difference) -> String {
    let (what, cure) = match kind {
        DifferenceKind::StandInWritten => {
            (format!("{target} holds a stand-in for a secret"), "for the real value, run it again with")
        }
        DifferenceKind::RefusedService => {
            (format!("the command was refused {target}, where a service listens"), "allow it with")
        }
    };
    match suggestion {
        Some(flags) => format!("{kind}: {what}; {cure} {flags}"),
        None => format!("{kind}: {what}"),
    }
}
