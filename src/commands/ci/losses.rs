//! What a command wrote for the runner, and is not passed on whole.

use std::collections::BTreeMap;

use crate::{
    policy::{names::DifferenceKind, outcome::Difference},
    redact::Redactor,
};

/// Each thing in words, with the flag that passes it on.
#[derive(Default)]
pub(super) struct Losses(BTreeMap<String, Option<String>>);

impl Losses {
    pub(super) fn add(&mut self, what: String, cure: Option<String>) {
        self.0.insert(what, cure);
    }

    /// Returns `value` with its secrets masked, which is a loss if it has any.
    pub(super) fn masked(&mut self, what: &str, value: &str, redactor: &Redactor) -> String {
        let clean = redactor.text(value).into_string();
        if clean != value {
            self.add(format!("{what} (a secret in it is masked)"), None);
        }
        clean
    }

    pub(super) fn redacted(self, redactor: &Redactor) -> Vec<Difference> {
        let mut differences = Vec::new();
        for (what, cure) in self.0 {
            differences.push(Difference {
                kind: DifferenceKind::DroppedCiOutput,
                target: redactor.text(&what).into_string(),
                suggestion: cure.map(|flag| redactor.text(&flag).into_string()),
            });
        }
        differences
    }
}
