//! The syntax of git's config files.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
};

use crate::base::error::{Result, bail};

/// Each key repeats its section's name, so a small file could otherwise fill the memory.
const MOST_KEY_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    /// `section.subsection.name`; only the subsection keeps its case.
    pub key: String,
    /// `true` for a key that stands alone.
    pub value: OsString,
}

impl Entry {
    pub(crate) fn new(key: &[u8], value: &[u8]) -> Self {
        let key = String::from_utf8_lossy(before_nul(key)).into_owned();
        Self { key, value: OsStr::from_bytes(before_nul(value)).into() }
    }

    /// The key without its subsection.
    pub(crate) fn section_and_name(&self) -> (&str, &str) {
        (self.key.split('.').next().unwrap_or_default(), self.key.rsplit('.').next().unwrap_or_default())
    }
}

/// The entries of one file. Git stops at a bad line; this passes over it, since the rest may hold a secret.
pub(crate) fn parse(bytes: &[u8]) -> Result<Vec<Entry>> {
    let mut text = Text { rest: bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes), last: b'\n' };
    let mut section = Vec::new();
    let mut entries = Vec::new();
    let mut key_bytes = 0;
    while !text.rest.is_empty() {
        match text.next() {
            byte if is_space(byte) => {}
            b'[' => match text.header() {
                Some(name) => section = name,
                None => text.skip_line(),
            },
            byte if byte.is_ascii_alphabetic() => match text.setting() {
                Some((name, value)) => {
                    key_bytes += section.len() + name.len();
                    if key_bytes > MOST_KEY_BYTES {
                        bail!("its keys add up to more than 4 MiB; shorten the names of its sections");
                    }
                    entries.push(Entry::new(&[&section[..], &name].concat(), &value));
                }
                None => text.skip_line(),
            },
            _ => text.skip_line(),
        }
    }
    Ok(entries)
}

struct Text<'a> {
    rest: &'a [u8],
    /// What `next` returned last.
    last: u8,
}

impl Text<'_> {
    /// The next byte. Both CRLF and the end of the text read as a newline.
    fn next(&mut self) -> u8 {
        (self.last, self.rest) = match self.rest {
            [b'\r', b'\n', rest @ ..] => (b'\n', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => (b'\n', self.rest),
        };
        self.last
    }

    fn skip_line(&mut self) {
        while self.last != b'\n' {
            self.next();
        }
    }

    /// After a `[`: what the section's keys start with, up to and with the last dot.
    fn header(&mut self) -> Option<Vec<u8>> {
        let mut name = Vec::new();
        while is_in_name(self.next()) || self.last == b'.' {
            name.push(self.last.to_ascii_lowercase());
        }
        if is_space(self.last) {
            while is_space(self.last) && self.last != b'\n' {
                self.next();
            }
            name.push(b'.');
            name.extend(self.subsection()?);
            self.next();
        }
        if self.last != b']' || name.is_empty() {
            return None;
        }
        name.push(b'.');
        Some(name)
    }

    fn subsection(&mut self) -> Option<Vec<u8>> {
        if self.last != b'"' {
            return None;
        }
        let mut name = Vec::new();
        while self.next() != b'"' {
            if self.last == b'\\' {
                self.next();
            }
            if self.last == b'\n' {
                return None;
            }
            name.push(self.last);
        }
        Some(name)
    }

    /// After a name's first letter: the name and its value.
    fn setting(&mut self) -> Option<(Vec<u8>, Vec<u8>)> {
        let mut name = Vec::new();
        while is_in_name(self.last) {
            name.push(self.last.to_ascii_lowercase());
            self.next();
        }
        while matches!(self.last, b' ' | b'\t') {
            self.next();
        }
        match self.last {
            b'\n' => Some((name, b"true".to_vec())),
            b'=' => Some((name, self.value()?)),
            _ => None,
        }
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let mut value = Vec::new();
        let mut quoted = false;
        // The length without the unquoted spaces at the end.
        let mut kept = 0;
        loop {
            match self.next() {
                b'\n' if quoted => return None,
                b'\n' => break,
                b'#' | b';' if !quoted => break,
                byte if is_space(byte) && !quoted => {
                    if !value.is_empty() {
                        value.push(byte);
                    }
                    continue;
                }
                b'"' => quoted = !quoted,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b'n' => value.push(b'\n'),
                    b't' => value.push(b'\t'),
                    b'b' => value.push(0x08),
                    byte @ (b'\\' | b'"') => value.push(byte),
                    _ => return None,
                },
                byte => value.push(byte),
            }
            kept = value.len();
        }
        self.skip_line();
        value.truncate(kept);
        Some(value)
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}

/// Git keeps its text in C strings, so it sees nothing after a NUL.
pub(crate) fn before_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
