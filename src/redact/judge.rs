//! Decides what is secret, for variables, files and the masker alike. In doubt it says secret.
//!
//! A value is plain if its name is no secret's and it is evidently harmless. Where a value has a structure, such as a
//! URL or a list of flags, only the secret parts count, so that a program can still use the rest.

mod harmless;
pub(super) mod json;
mod names;
mod spans;
mod text;

use std::ops::Range;

pub(super) use harmless::is_unguessable;
use names::Name;
pub(super) use names::references;
pub(crate) use names::{Vouched, is_password, is_published, name_within, names_a_secret};
pub(crate) use spans::{Parts, shifted, split, trimmed};
use text::{Doubt, Search};

use super::field::Field;

/// More words than this may be a passphrase or a wallet's seed.
const MOST_WORDS: usize = 9;

/// The secret parts of the value of `name`, in order. There are none in a plain value.
pub(crate) fn secret_parts(name: &str, value: &[u8], vouched: Vouched) -> Parts {
    let core = trimmed(value, 0..value.len());
    let text = &value[core.clone()];
    if text.is_empty() || is_published(name) {
        return Parts::new();
    }
    let judged = Name::of(name, vouched);
    let Some(fields) = fields_of_json(text) else {
        return shifted(parts_of_text(judged, text), core.start).collect();
    };
    let parts_under = |name_of: &dyn Fn(&Field) -> String| {
        let mut parts = Parts::new();
        for field in &fields {
            let inner = secret_parts(&name_of(field), &text[field.value.clone()], vouched);
            parts.extend(shifted(inner, core.start + field.value.start));
        }
        parts
    };
    let parts = parts_under(&|field| if field.name.is_empty() { name.into() } else { field.name.clone() });
    if parts.is_empty() && judged.is_secret() { parts_under(&|_| name.into()) } else { parts }
}

/// The secrets in text that is no value, such as a comment, a key or a command.
pub(super) fn secret_parts_of_prose(text: &[u8]) -> Parts {
    Search::new(text, Doubt::SecretIfLong).finish()
}

/// The same for what stands before a value on its line. A secret's name there announces that value, and nothing else.
pub(super) fn secret_parts_of_key(text: &[u8]) -> Parts {
    Search::new(text, Doubt::SecretIfLong).finish_without_names()
}

fn fields_of_json(text: &[u8]) -> Option<Vec<Field>> {
    matches!(text, [b'{', .., b'}'] | [b'[', .., b']']).then(|| json::fields(text).ok()).flatten()
}

fn parts_of_text(name: Name, text: &[u8]) -> Parts {
    let whole = Vec::from([Range { start: 0, end: text.len() }]);
    if name.is_secret() {
        return under_a_secrets_name(name, text).unwrap_or(whole);
    }
    let doubt = match name {
        Name::Vouched => Doubt::Plain,
        Name::Commit => Doubt::SecretUnlessHex,
        _ => Doubt::Secret,
    };
    let words = text.split(u8::is_ascii_whitespace).filter(|word| word.first().is_some_and(u8::is_ascii_alphabetic));
    if doubt != Doubt::Plain && words.filter(|word| word.iter().all(u8::is_ascii_alphabetic)).count() > MOST_WORDS {
        return whole;
    }
    let parts = Search::new(text, doubt).finish();
    // A generated password can have the punctuation of a login or a list by chance.
    let is_one_word = !text.iter().any(u8::is_ascii_whitespace) && !text.contains(&b'/');
    if doubt == Doubt::Secret && is_one_word && !parts.is_empty() {
        let mut frame = text.to_vec();
        parts.iter().for_each(|part| frame[part.clone()].fill(b','));
        if !harmless::is_plain_frame(&frame) {
            return whole;
        }
    }
    parts
}

/// `None` if all of it is secret.
fn under_a_secrets_name(name: Name, text: &[u8]) -> Option<Parts> {
    if names::is_placeholder(text, name) {
        return Some(Parts::new());
    }
    if let Some(default) = names::default_of_reference(text) {
        return Some(if is_password(&text[default.clone()]) { vec![default] } else { Parts::new() });
    }
    let is_command = text.starts_with(b"$(") && text.ends_with(b")") && text.contains(&b' ');
    if is_command || text.starts_with(b"-----BEGIN ") && text.ends_with(b"-----") {
        return Some(Search::new(text, Doubt::Secret).finish());
    }
    if let Some(rest) = text::after_scheme_word(text) {
        return Some(Vec::from([rest]));
    }
    // A webhook's address is secret in its path, even where that looks like words.
    let path = text::path_of_url(text)?;
    let parts = Search::new(text, Doubt::Secret).finish();
    Some(if parts.is_empty() && !path.is_empty() { vec![path] } else { parts })
}
