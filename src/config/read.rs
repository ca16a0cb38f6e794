//! From a file to its text or its JSON, however it was saved.

use std::path::Path;

use serde_json::Value;

use super::fault::Fault;
use crate::base::{
    error::{Context, Result, line_at},
    files::try_read_start,
};

pub(crate) const MAX_BYTES: usize = 1 << 20;

/// A regular file, cut one byte past the limit. A FIFO is refused, not waited on.
pub(crate) fn bounded(path: &Path) -> Result<Vec<u8>> {
    try_read_start(path, MAX_BYTES as u64 + 1).context(|| format!("cannot read {}", path.display()))
}

pub(crate) fn from_json(text: &str) -> Result<Value, Fault> {
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_str(text).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let hint = match line.as_bytes().get(error.column().saturating_sub(1)) {
            Some(b'/' | b'#') => "; JSON has no comments",
            Some(b'\'') => "; JSON takes only double quotes",
            _ => "",
        };
        Fault::at_line(error.line(), format!("not valid JSON: {cause}{hint}"))
    })
}

/// UTF-8, or UTF-16 with a byte order mark, with every kind of line ending made `\n`.
pub(crate) fn to_text(bytes: &[u8]) -> Result<String, Fault> {
    if bytes.len() > MAX_BYTES {
        return Err(Fault::at_key("", "a config or a profile may be at most 1 MiB; shorten it"));
    }
    decode(bytes)
}

pub(crate) fn decode(bytes: &[u8]) -> Result<String, Fault> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // A YAML parser would take a NUL for the end of the file, and drop the rest.
    if let Some(offset) = text.find(|letter| letter == '\0' || (is_malformed && letter == char::REPLACEMENT_CHARACTER))
    {
        return Err(Fault::at_line(line_at(text.as_bytes(), offset), "this is not UTF-8 text; save the file as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
