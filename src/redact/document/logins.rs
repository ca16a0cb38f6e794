//! The files in which a secret is known by its place: `.netrc`, `.pgpass`, and a key.

use std::ops::Range;

use memchr::memmem;

use crate::redact::{
    field::{Field, Kind, after_mark, closing_quote},
    judge::{is_password, split, trimmed},
};

fn password(text: &[u8], place: Range<usize>) -> Field {
    let kind = if is_password(&text[place.clone()]) { Kind::Secret } else { Kind::Ordinary };
    Field { kind, ..Field::new("password", place) }
}

pub(super) fn netrc_fields(text: &[u8]) -> Vec<Field> {
    let (mut fields, mut before) = (Vec::<Field>::new(), &b""[..]);
    for word in split(text, after_mark(text)..text.len(), |byte| byte.is_ascii_whitespace()) {
        if fields.last().is_some_and(|last| word.start <= last.value.end) {
            continue;
        }
        match before {
            b"password" | b"account" => {
                // Some clients know quotes, and some take them as part of the password.
                let end = text[word.start..].strip_prefix(b"\"").and_then(|inside| closing_quote(inside, b'"'));
                let quoted = end.map(|end| word.start + 1..word.start + 1 + end);
                fields.push(password(text, quoted.filter(|it| it.end + 1 >= word.end).unwrap_or(word.clone())));
            }
            b"machine" => fields.push(Field { kind: Kind::Vouched, ..Field::new("machine", word.clone()) }),
            _ => fields.push(Field::new("", word.clone())),
        }
        before = &text[word];
    }
    fields
}

/// Each line is `host:port:database:user:password`, in which a backslash escapes.
pub(super) fn pgpass_fields(text: &[u8]) -> Vec<Field> {
    let mut fields = Vec::new();
    for line in split(text, after_mark(text)..text.len(), |byte| b"\r\n".contains(&byte)) {
        let mut start = Some(line.start);
        for _ in 0..4 {
            start = start.and_then(|start| Some(start + closing_quote(&text[start..line.end], b':')? + 1));
        }
        match start {
            Some(start) => {
                fields.push(Field { kind: Kind::Vouched, ..Field::new("", line.start..start) });
                fields.push(password(text, start..line.end));
            }
            None if text[line.start] == b'#' => {}
            None => fields.push(Field { kind: Kind::Secret, ..Field::new("", line) }),
        }
    }
    fields
}

/// The judge finds the blocks in a text with armour by itself.
pub(super) fn key_fields(text: &[u8]) -> Vec<Field> {
    let count = |marker: &[u8]| memmem::find_iter(text, marker).count();
    let all = trimmed(text, after_mark(text)..text.len());
    let is_public =
        ["ssh-", "ecdsa-", "sk-ssh-", "sk-ecdsa-"].iter().any(|kind| text[all.start..].starts_with(kind.as_bytes()));
    if is_public && !text[all.clone()].contains(&b'\n') && text.contains(&b' ') {
        return vec![Field { kind: Kind::Vouched, ..Field::new("", all) }];
    }
    if count(b"-----BEGIN ") > 0 && count(b"-----BEGIN ") == count(b"-----END ") && !text.contains(&0) {
        // A bundle describes each certificate in comments.
        let describes = |line: &[u8]| {
            ["# Issuer:", "# Subject:", "# Label:", "# Serial:"].iter().any(|start| line.starts_with(start.as_bytes()))
        };
        let lines = split(text, all, |byte| byte == b'\n').into_iter().filter(|line| describes(&text[line.clone()]));
        return lines.map(|line| Field { kind: Kind::Vouched, ..Field::new("", line) }).collect();
    }
    vec![Field { kind: Kind::Secret, ..Field::new("", all) }]
}
