//! A value in a file of settings, and what the readers of all formats share.

use std::ops::Range;

/// A value in a file.
pub(super) struct Field {
    /// Empty if it has none.
    pub name: String,
    /// Without its quotes.
    pub value: Range<usize>,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Ordinary,
    /// The format says that it is no secret, however random it looks.
    Vouched,
    /// It is a secret by its place, or could not be understood.
    Secret,
}

impl Field {
    pub(super) fn new(name: impl Into<String>, value: Range<usize>) -> Self {
        Self { name: name.into(), value, kind: Kind::Ordinary }
    }
}

/// Where the text starts, after any byte order mark.
pub(super) fn after_mark(text: &[u8]) -> usize {
    if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 }
}

/// The first `quote` that no backslash protects.
pub(super) fn closing_quote(text: &[u8], quote: u8) -> Option<usize> {
    let mut at = 0;
    while *text.get(at)? != quote {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    Some(at)
}
