//! The passwords in `Server=db;Password=S;` (ADO, ODBC, JDBC, Azure) and `host=db password=S` (libpq).

use std::ops::Range;

use memchr::memchr;

use super::{
    names::{self, Named},
    text::{Class, Text},
};

/// Calls `visit` with each reading of each secret field.
pub(super) fn each_secret(text: &[u8], mut visit: impl FnMut(&[u8])) {
    static KEY: Class = Class::of("A-Za-z0-9_.-");
    let mut rest = text;
    while let Some(at) = memchr(b'=', rest) {
        let before = rest[..at].trim_ascii_end();
        let (lead, key) = before.split_at(Text { bytes: before, ended: true }.run_back(before.len(), &KEY, 64));
        rest = rest[at + 1..].trim_ascii_start();
        let is_secret = match (lead.last(), names::classify(key)) {
            (Some(b';'), Some(Named::Token)) => true,
            (None | Some(b';' | b' ' | b',' | b':' | b'"' | b'\''), named) => {
                named == Some(Named::Password)
                    || names::listed("pwd accountkey sharedaccesskey sharedaccesssignature", key)
            }
            _ => false,
        };
        if is_secret {
            rest = &rest[field(rest, &mut visit)..];
        }
    }
}

/// Visits the value at the start of `text`, and returns its length.
fn field(text: &[u8], visit: &mut impl FnMut(&[u8])) -> usize {
    let place = value_at(text);
    let written = &text[place.clone()];
    let Some(closer) = closer_of(text) else {
        visit(written);
        return place.end;
    };
    // `{name}` and `{{name}}` are a template's fields.
    if closer != b'}' || !names::is_ordinary(&text[..text.len().min(place.end + 1)]) {
        let (mut value, mut rest) = (Vec::new(), written);
        while !rest.is_empty() {
            rest = &rest[usize::from(is_escape(rest, closer))..];
            value.push(rest[0]);
            rest = &rest[1..];
        }
        visit(&value);
        visit(written);
    }
    place.end
}

/// Where the value at the start of `text` lies, within its quotes or braces if it has any.
pub(super) fn value_at(text: &[u8]) -> Range<usize> {
    const LONGEST: usize = 4096;
    let Some(closer) = closer_of(text) else {
        let text = &text[..text.len().min(LONGEST)];
        // A space or a comma ends the value only where another field follows.
        let value = text.split(|byte| b";\n".contains(byte)).next().unwrap_or(text);
        let end = (0..value.len()).find(|&at| b" ,".contains(&value[at]) && starts_field(&value[at + 1..]));
        return 0..end.unwrap_or(value.len());
    };
    let mut at = 1;
    while at < text.len() && (text[at] != closer || is_escape(&text[at..], closer)) {
        at += 1 + usize::from(is_escape(&text[at..], closer));
    }
    1..at
}

fn closer_of(text: &[u8]) -> Option<u8> {
    match text.first()? {
        b'{' => Some(b'}'),
        quote @ (b'"' | b'\'') => Some(*quote),
        _ => None,
    }
}

/// The closer is escaped by doubling it, or in libpq by a backslash.
fn is_escape(text: &[u8], closer: u8) -> bool {
    match text {
        [b'\\', b'\\' | b'\'', ..] => closer == b'\'',
        [first, second, ..] => *first == closer && *second == closer,
        _ => false,
    }
}

fn starts_field(text: &[u8]) -> bool {
    let key = text.iter().take_while(|byte| byte.is_ascii_alphabetic() || b"_.".contains(byte)).count();
    text.starts_with(b"-") || (key > 0 && text[key..].trim_ascii_start().starts_with(b"="))
}
