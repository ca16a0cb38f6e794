//! How many tests a check ran.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Counts {
    /// The runners that reported, or `junit`.
    pub from: BTreeSet<String>,
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    /// Set if the check skipped fewer the last time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped_before: Option<u64>,
}

impl Counts {
    pub(crate) fn add(&mut self, from: &str, [passed, failed, skipped]: [u64; 3]) {
        self.from.insert(from.into());
        self.passed = self.passed.saturating_add(passed);
        self.failed = self.failed.saturating_add(failed);
        self.skipped = self.skipped.saturating_add(skipped);
    }

    pub(crate) fn any_ran(&self) -> bool {
        self.passed > 0 || self.failed > 0
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)?;
        match self.skipped_before {
            Some(before) => write!(f, " ({} more skipped than last time)", self.skipped.saturating_sub(before)),
            None => Ok(()),
        }
    }
}
