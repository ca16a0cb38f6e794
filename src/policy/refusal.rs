//! Why policy said no.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Refusal {
    /// An id such as `git-push`, `syntax` or `allowlist`.
    pub rule: String,
    /// One line with the cause and the fix. It can quote a secret, so redact it before use.
    pub reason: String,
}

impl Refusal {
    /// Control characters are escaped, so that quoted input cannot forge a second line.
    pub(crate) fn new(rule: impl Into<String>, reason: impl AsRef<str>) -> Self {
        Self { rule: rule.into(), reason: crate::fence::printable(reason.as_ref()) }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}
