//! Why policy said no.

use std::fmt;

use crate::base::{
    fix::{Fix, Message},
    text::printable,
};

/// The outcome of one check.
pub(crate) type Check = Result<(), Refusal>;

/// What callers act on. A rule's id will not do: a config can give its own rules any id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum RefusalKind {
    /// The run is `skipped`, not `blocked`.
    SwitchedOff,
    NeedsApproval(Lapse),
    /// The command is past a limit, and was not judged.
    TooLarge,
    /// With the reason, less the flag that lifts the rule.
    Denylist {
        cause: String,
    },
    /// A required protection does not hold.
    Unenforced,
    Other,
}

/// Why no approval counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lapse {
    Missing,
    Spent,
    Expired,
    OtherScope,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Refusal {
    /// An id such as `git-push`, `syntax` or `allowlist`.
    pub rule: String,
    /// One line with the cause and the fix. It can quote a secret, so redact it before use.
    pub message: Message,
    pub kind: RefusalKind,
}

impl Refusal {
    /// Control characters are escaped, so that quoted input cannot forge a second line.
    pub(crate) fn new(rule: impl Into<String>, reason: impl Into<Message>) -> Self {
        Self { rule: rule.into(), message: reason.into().map(printable), kind: RefusalKind::Other }
    }

    pub(crate) fn switched_off(reason: impl Into<Message>) -> Self {
        Self { kind: RefusalKind::SwitchedOff, ..Self::new("commands-off", reason) }
    }

    pub(crate) fn needs_approval(lapse: Lapse, reason: impl Into<Message>) -> Self {
        Self { kind: RefusalKind::NeedsApproval(lapse), ..Self::new("approval", reason) }
    }

    pub(crate) fn too_large(reason: impl Into<Message>) -> Self {
        Self { kind: RefusalKind::TooLarge, ..Self::new("limit", reason) }
    }

    pub(crate) fn unenforced(reason: impl Into<Message>) -> Self {
        Self { kind: RefusalKind::Unenforced, ..Self::new("sandbox-required", reason) }
    }

    /// The command breaks these `rules`. The first is `id`.
    pub(crate) fn denylisted(id: &str, cause: &str, rules: Vec<String>) -> Self {
        let kind = RefusalKind::Denylist { cause: printable(cause) };
        Self { kind, ..Self::new(id, Message::new(format!("{cause}; if you mean it, "), Fix::Lift(rules))) }
    }

    pub(crate) fn reason(&self) -> String {
        self.message.to_string()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}
