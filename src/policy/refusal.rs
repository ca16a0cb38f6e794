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
        let mut line = String::new();
        for c in reason.as_ref().chars() {
            if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
        }
        Self { rule: rule.into(), reason: line }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}
