//! The strings and numbers of a JSON text, which may have comments and trailing commas.

use memchr::{memchr, memmem};

use super::names::name_within;
use crate::{
    base::error::{Error, Result, bail},
    redact::field::{Field, after_mark, closing_quote},
};

/// The fields of one level share its name, so a long one would be copied for each.
const LONGEST_NAME: usize = 256;

/// An object or an array that has not ended.
struct Level {
    closer: u8,
    name: String,
}

pub(crate) fn fields(text: &[u8]) -> Result<Vec<Field>> {
    let fault = |at: usize| {
        Error::new(format!("line {} is not valid JSON", memchr::memchr_iter(b'\n', &text[..at]).count() + 1))
    };
    let (mut fields, mut levels, mut name) = (Vec::new(), Vec::<Level>::new(), String::new());
    let mut at = after_mark(text);
    while let Some(&byte) = text.get(at) {
        let rest = &text[at..];
        let length = match rest {
            [b'{' | b'[', ..] => {
                levels.push(Level { closer: byte + 2, name: name.clone() });
                Some(1)
            }
            [b'}' | b']', ..] => levels.pop().filter(|level| level.closer == byte).map(|level| {
                name = level.name;
                1
            }),
            [b',' | b':' | b' ' | b'\t' | b'\r' | b'\n', ..] => Some(1),
            [b'/', b'/', ..] => Some(memchr(b'\n', rest).unwrap_or(rest.len())),
            [b'/', b'*', inside @ ..] => memmem::find(inside, b"*/").map(|end| end + 4),
            [b'"', inside @ ..] => {
                let end = closing_quote(inside, b'"').ok_or_else(|| fault(at))?;
                if inside[end + 1..].trim_ascii_start().starts_with(b":") {
                    let key = String::from_utf8_lossy(&inside[end.saturating_sub(LONGEST_NAME)..end]);
                    name = name_within(levels.last().map_or("", |level| &level.name), &key);
                } else {
                    fields.push(Field::new(&name, at + 1..at + 1 + end));
                }
                Some(end + 2)
            }
            [b'-' | b'0'..=b'9', ..] => {
                let length = rest.iter().take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte)).count();
                fields.push(Field::new(&name, at..at + length));
                Some(length)
            }
            _ => {
                let word = ["true", "false", "null"].into_iter().find(|word| rest.starts_with(word.as_bytes()));
                fields.extend(word.map(|word| Field::new(&name, at..at + word.len())));
                word.map(str::len)
            }
        };
        at += length.ok_or_else(|| fault(at))?;
    }
    if !levels.is_empty() {
        bail!("its JSON does not end");
    }
    Ok(fields)
}
