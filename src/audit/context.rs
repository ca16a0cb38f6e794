//! Who asked, and where.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::redact::Redactor;

/// A run's first record has it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Context {
    /// Palisade's.
    pub version: String,
    pub user: Option<String>,
    pub uid: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sudo_user: Option<String>,
    pub host: Option<String>,
    pub workspace: String,
    /// The URL of its remote, with no login.
    pub repository: Option<String>,
    pub commit: Option<String>,
    /// The variables that name a CI job.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub job: BTreeMap<String, String>,
}

impl Context {
    pub(super) fn redacted(mut self, redactor: &Redactor) -> Self {
        for text in [&mut self.workspace].into_iter().chain(&mut self.repository).chain(self.job.values_mut()) {
            *text = redactor.text(text).into_string();
        }
        self
    }
}
