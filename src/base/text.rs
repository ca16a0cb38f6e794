//! Users' text, spelled so that it stays text for a reader, a terminal or a shell.

use std::ffi::{OsStr, OsString};

/// Spells out whatever could break a line, move the cursor or hide text, so that a quoted name stays text.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_invisible(letter) || (letter.is_whitespace() && letter != ' ') {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// Controls, line separators, and Unicode's default-ignorable and annotation characters.
pub(crate) fn is_invisible(letter: char) -> bool {
    (letter.is_control() && !matches!(letter, '\n' | '\t'))
        || matches!(
            u32::from(letter),
            0xad | 0x34f | 0x61c | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x3164 | 0xfeff | 0xffa0
                | 0x180b..=0x180f
                | 0x200b..=0x200f
                | 0x2028..=0x202e
                | 0x2060..=0x206f
                | 0xfe00..=0xfe0f
                | 0xfff0..=0xfffb
                | 0x13430..=0x1343f
                | 0x1bca0..=0x1bca3
                | 0x1d173..=0x1d17a
                | 0xe0000..=0xe0fff
        )
}

/// An argv as one would type it into a shell. Bytes that are not UTF-8 show as U+FFFD.
pub(crate) fn quote(argv: &[OsString]) -> String {
    argv.iter().map(quote_word).collect::<Vec<_>>().join(" ")
}

pub(crate) fn quote_word(word: impl AsRef<OsStr>) -> String {
    let text = word.as_ref().to_string_lossy();
    // shlex quotes every `=`, but after a dash it cannot make an assignment.
    if text.starts_with('-') && text.contains('=') {
        let plain = |part| shlex::try_quote(part).is_ok_and(|quoted| quoted == part);
        if text.split('=').all(plain) {
            return text.into_owned();
        }
    }
    // Its only error is a NUL, which is allowed here.
    shlex::Quoter::new().allow_nul(true).quote(&text).unwrap_or_default().into_owned()
}
