//! What is wrong with a config, and where.

use std::{fmt, path::Path};

use serde::{Deserialize, Deserializer};

use crate::base::{
    error::{Error, nearest},
    text::printable,
};

/// A message quotes the file, which may hold a megabyte on one line.
const LONGEST_PART: usize = 400;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Fault {
    pub line: Option<usize>,
    /// Such as `commands.test.sources[0]`; empty for the whole file.
    pub key: String,
    pub message: String,
}

impl Fault {
    pub(crate) fn at_key(key: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { line: None, key: key.into(), message: message.to_string() }
    }

    pub(crate) fn at_line(line: usize, message: impl fmt::Display) -> Self {
        Self { line: Some(line), key: String::new(), message: message.to_string() }
    }

    /// Puts the key beneath `parent`.
    pub(crate) fn under(mut self, parent: &str) -> Self {
        let dot = if self.key.is_empty() || self.key.starts_with('[') { "" } else { "." };
        self.key = format!("{parent}{dot}{}", self.key);
        self
    }

    pub(crate) fn in_file(&self, path: &Path) -> Error {
        let line = self.line.map_or(String::new(), |line| format!(":{line}"));
        Error::new(format!("{}{line}: {self}", path.display()))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.key.is_empty() {
            write!(f, "{}: ", shortened(&self.key))?;
        }
        f.write_str(&shortened(&self.message))
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(LONGEST_PART) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

/// Deserializes, and names the key on failure.
pub(crate) fn decode<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    input: D,
    message: impl FnOnce(&D::Error) -> String,
) -> Result<T, Fault> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let key = error.path().to_string();
        Fault::at_key(if key == "." { "" } else { &key }, reword(&message(error.inner())))
    })
}

pub(crate) fn from_value<'de, T: Deserialize<'de>>(value: &'de serde_json::Value) -> Result<T, Fault> {
    decode(value, ToString::to_string)
}

/// Turns serde's words into a config's.
fn reword(message: &str) -> String {
    let unknown = message.strip_prefix("unknown field `");
    if let Some((typed, rest)) = unknown.and_then(|rest| rest.rsplit_once("`, expected")) {
        return unknown_key(typed, &rest.split('`').skip(1).step_by(2).collect::<Vec<_>>());
    }
    let words = [
        ("missing field", "missing key"),
        ("invalid type: ", "found "),
        ("invalid value: ", "found "),
        ("a sequence", "a list"),
        ("found sequence", "found a list"),
        ("a map", "a table"),
        ("found map", "found a table"),
        ("a nonzero u64", "a whole number above zero"),
    ];
    words.iter().fold(message.to_owned(), |text, (theirs, ours)| text.replace(theirs, ours))
}

pub(crate) fn unknown_key(typed: &str, known: &[&str]) -> String {
    let short: String = typed.chars().take(64).collect();
    match nearest(&short.to_lowercase(), known.iter().copied()) {
        Some(key) => format!("unknown key `{short}`; did you mean `{key}`?"),
        None => format!("unknown key `{short}`; the keys here are {}", known.join(", ")),
    }
}

/// What remains of `key` after its first step, `.name` or `[index]`, if that is `step`.
pub(crate) fn beyond<'k>(key: &'k str, step: &str) -> Option<&'k str> {
    key.strip_prefix(step).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
