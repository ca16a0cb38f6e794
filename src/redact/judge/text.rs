//! Finds the secrets in text whose name does not make it secret as a whole.
//!
//! Each pass takes one kind of thing that it understands, and blanks it. The last judges the words that are left.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem, memrchr};

use super::{
    harmless::{is_harmless, is_hex, is_plain_frame, is_surely_generated, runs},
    names::{Name, Vouched, is_password, is_placeholder},
    spans::{Parts, SEPARATORS, path_at, split, trimmed},
};
use crate::redact::{
    connection_strings,
    names::{is_example_login, listed},
    shapes::token_prefix,
};

const SCHEME_WORDS: &str = "bearer basic token";
const QUOTES: &[u8] = b"\"'`";
const LONGEST_NAME: usize = 128;
/// What a part counts as that looks random, and that nothing announces as a secret.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Doubt {
    Secret,
    /// Hexadecimal digits are a commit's id.
    SecretUnlessHex,
    /// Keys and comments have many odd short words.
    SecretIfLong,
    Plain,
}

/// Whether the last word said that a secret follows.
#[derive(Clone, Copy)]
enum Announced {
    No,
    ByWord,
    ByLabel,
    ByFlag,
}

pub(super) struct Search<'a> {
    text: &'a [u8],
    /// The text, with spaces where a pass has been.
    left: Vec<u8>,
    doubt: Doubt,
    parts: Parts,
}

impl<'a> Search<'a> {
    pub(super) fn new(text: &'a [u8], doubt: Doubt) -> Self {
        Self { text, left: text.to_vec(), doubt, parts: Parts::new() }
    }

    pub(super) fn finish(mut self) -> Parts {
        self.take_armoured_blocks();
        self.take_logins();
        self.take_named_fields();
        self.take_announced_words();
        self.take_the_rest()
    }

    pub(super) fn finish_without_names(mut self) -> Parts {
        self.take_logins();
        self.take_the_rest()
    }

    fn take_the_rest(mut self) -> Parts {
        self.take_urls();
        self.take_paths();
        for word in split(&self.left, 0..self.left.len(), |byte| byte.is_ascii_whitespace()) {
            self.judge_word(word);
        }
        self.parts.sort_by_key(|part| part.start);
        self.parts
    }

    /// Quotes and escapes stay where they are, so that the text around the secret is read as before.
    fn take(&mut self, range: Range<usize>) {
        let (mut start, mut at) = (range.start, range.start);
        while at <= range.end {
            let syntax = match self.left.get(at).filter(|_| at < range.end) {
                Some(b'\\') => 2,
                Some(byte) if !QUOTES.contains(byte) => 0,
                _ => 1,
            };
            if syntax > 0 && start < at {
                self.parts.push(start..at);
            }
            at += syntax.max(1);
            if syntax > 0 {
                start = at;
            }
        }
        self.left[range].fill(b' ');
    }

    /// A certificate or a public key is plain, and any other block is one secret.
    fn take_armoured_blocks(&mut self) {
        let mut from = 0;
        while let Some(start) = find(self.text, from, b"-----BEGIN ") {
            let Some(label_end) = find(self.text, start + 5, b"-----") else { return };
            let footer = find(self.text, label_end + 5, b"-----END ");
            // Without a footer, the lines are judged as words.
            let Some(end) = footer.and_then(|footer| find(self.text, footer + 5, b"-----")) else { return };
            let label = &self.text[start..label_end];
            let is_public = ["CERTIFICATE", "PUBLIC KEY", "PARAMETERS", "CRL"].iter().any(|it| contains(label, it));
            if !is_public || contains(&self.text[start..end], "PRIVATE") {
                self.parts.push(start..end + 5);
            }
            from = end + 5;
            self.left[start..from].fill(b' ');
        }
    }

    /// In `scheme://user:password@host`, and in `user:password@tcp(host)`.
    fn take_logins(&mut self) {
        for word in split(&self.left, 0..self.left.len(), |byte| byte.is_ascii_whitespace()) {
            let urls = urls_in(&self.left, word.clone());
            if urls.is_empty() {
                self.take_bare_login(word);
            }
            for url in urls {
                if let Some(login) = login_of(&self.left, url) {
                    self.take_login(login);
                }
            }
        }
    }

    fn take_bare_login(&mut self, word: Range<usize>) {
        let text = &self.left[word.clone()];
        let Some(at) = memrchr(b'@', text).filter(|at| !text[*at..].starts_with(b"@sha256:")) else { return };
        // The user may be a reference, as in `${USER:-app}:password@`.
        let reference = if text.starts_with(b"${") { memchr(b'}', &text[..at]).map_or(0, |end| end + 1) } else { 0 };
        let Some(colon) = memchr(b':', &text[reference..at]).map(|colon| reference + colon) else { return };
        let mut user = &text[..colon];
        if colon != reference {
            user = user.rsplit(|byte| SEPARATORS.contains(byte)).next().unwrap_or_default();
        }
        if user == b"jdbc" {
            // Oracle writes `user/password@host`.
            if let Some(slash) = memchr(b'/', &text[..at]) {
                self.take(word.start + slash + 1..word.start + at);
            }
        } else if !user.is_empty() && !user.contains(&b'/') && !listed("mailto npm jsr pkg sip patch", user) {
            // A generated password can hold a colon and an at sign by chance.
            let around = [&text[..colon], &text[at..]].concat();
            let is_odd = !is_harmless(&around) || around.iter().any(|byte| b"!#^*".contains(byte));
            // Go's drivers write `user:password@tcp(host)/name?options`, whose parts are judged as a URL's are.
            let is_go = ["@tcp(", "@unix(", "@("].iter().any(|host| text[at..].starts_with(host.as_bytes()));
            if self.doubt == Doubt::Secret && !is_go && is_odd && !is_harmless(text) {
                return self.take(word);
            }
            self.take_login(word.start + colon - user.len()..word.start + at);
            if is_go {
                for byte in &mut self.left[word.start + at..word.end] {
                    if b"@()/".contains(byte) {
                        *byte = b' ';
                    }
                }
                for part in split(&self.left, word.start + at..word.end, |byte| b"?& ".contains(&byte)) {
                    if is_harmless(&self.left[part.clone()]) && !self.names_a_secret(part.clone()) {
                        self.left[part].fill(b' ');
                    }
                }
            }
        }
    }

    /// Whether this is `name=value` with a secret's name.
    fn names_a_secret(&self, parameter: Range<usize>) -> bool {
        let name = self.left[parameter].split(|byte| *byte == b'=').next().unwrap_or_default();
        super::names::names_a_secret(&String::from_utf8_lossy(name))
    }

    fn take_login(&mut self, login: Range<usize>) {
        let text = &self.text[login.clone()];
        // The colon of `${USER:-name}` ends no user's name.
        let from = if text.starts_with(b"${") { memchr(b'}', text).unwrap_or(0) } else { 0 };
        let colon = memchr(b':', &text[from..]).map_or(text.len(), |colon| from + colon);
        let (user, password) = (&text[..colon], text.get(colon + 1..).unwrap_or_default());
        let place = login.end - password.len()..login.end;
        // `app:app` is a development default.
        if is_password(password) && (password != user || !is_harmless(user)) && !is_example_login(user, password) {
            match super::names::default_of_reference(password) {
                Some(default) if !is_password(&password[default.clone()]) => {}
                Some(default) => self.take(place.start + default.start..place.start + default.end),
                None => self.take(place),
            }
        }
        let is_token = user.len() >= 20 && password.is_empty() && !user.contains(&b'$');
        if is_token || !is_harmless(user) {
            self.take(login.start..login.start + colon);
        }
        // What is left of it must not be taken for a field or a word.
        self.left[login].fill(b' ');
    }

    /// As in `Password=S;`, `--token=S`, `?key=S` and `${PASSWORD:-S}`.
    fn take_named_fields(&mut self) {
        let mut from = 0;
        while let Some(at) = self.left[from..].iter().position(|byte| b"=:".contains(byte)).map(|at| from + at) {
            from = at + 1;
            let before = self.left[..at].trim_ascii_end();
            let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
            let length = before.iter().rev().take(LONGEST_NAME).take_while(is_in_name).count();
            let (lead, key) = before.split_at(before.len() - length);
            let is_default = self.left[at..].starts_with(b":-") && lead.ends_with(b"${");
            let is_parameter = lead.ends_with(b"?") || lead.ends_with(b"&");
            let name = Name::of(&String::from_utf8_lossy(key), Vouched::No);
            let is_secret = name.is_secret() || listed("pwd sharedaccesssignature", key) && !lead.is_empty();
            if !is_secret || (self.left[at] == b':' && !is_default) {
                continue;
            }
            let start = from + usize::from(is_default);
            let rest = &self.left[start..];
            let value = if is_default || is_parameter {
                let ends: &[u8] = if is_default { b"}" } else { b"& \t\n" };
                start..start + rest.iter().position(|byte| ends.contains(byte)).unwrap_or(rest.len())
            } else {
                let blanks = rest.iter().take_while(|byte| b" \t".contains(byte)).count();
                let value = connection_strings::value_at(&rest[blanks..]);
                start + blanks + value.start..start + blanks + value.end
            };
            from = value.end.max(from);
            let value = trimmed(self.text, value);
            if !is_placeholder(&self.text[value.clone()], name) {
                self.take(value);
            }
        }
    }

    /// As in `--password S`, `Authorization: Bearer S` and `the password is S`.
    fn take_announced_words(&mut self) {
        let (mut announced, mut last_end) = (Announced::No, 0);
        let is_separator = |byte: u8| byte.is_ascii_whitespace() || QUOTES.contains(&byte) || byte == b'\\';
        for word in split(&self.left, 0..self.left.len(), is_separator) {
            let text = &self.text[word.clone()];
            if self.text[std::mem::replace(&mut last_end, word.end)..word.start].contains(&b'\n') {
                announced = Announced::No;
            }
            let is_last = self.text.get(word.end).is_none_or(|next| is_separator(*next) && *next != b' ');
            // A sentence about a password has ordinary words after that one.
            let is_odd = text.iter().any(u8::is_ascii_digit) && text.len() >= 6 && !contains(text, "://");
            let is_it = match announced {
                Announced::No => false,
                _ if !is_last && (listed(SCHEME_WORDS, text) || listed("is was", text)) => continue,
                Announced::ByWord if text == b":" => {
                    announced = Announced::ByLabel;
                    continue;
                }
                Announced::ByFlag => true,
                Announced::ByLabel => is_last || is_odd,
                Announced::ByWord => is_odd,
            };
            let is_name = text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-:".contains(byte));
            announced = Announced::No;
            if is_it && !b"-&*!".contains(&text[0]) && !text.ends_with(b":") && is_password(text) {
                self.take(word);
            } else if text == b"Bearer"
                || is_name && Name::of(&String::from_utf8_lossy(text), Vouched::No) == Name::Secret
            {
                announced = match text {
                    [b'-', ..] => Announced::ByFlag,
                    [.., b':'] => Announced::ByLabel,
                    _ => Announced::ByWord,
                };
            }
        }
    }

    /// Their logins and named parameters are taken already.
    fn take_urls(&mut self) {
        for word in split(self.text, 0..self.text.len(), |byte| byte.is_ascii_whitespace()) {
            for url in urls_in(self.text, word) {
                let scheme = self.text[..url.start - 3].iter().rev().take_while(|byte| is_in_scheme(byte)).count();
                let is_web = self.text[url.start - 3 - scheme..].starts_with(b"http");
                self.left[url.start - 3 - scheme..url.start].fill(b' ');
                // As in `sqlite:///tmp/file`.
                if self.text[url.clone()].starts_with(b"/") {
                    continue;
                }
                let login = login_of(self.text, url.clone());
                let host = login.clone().map_or(url.start, |login| login.end + 1);
                let path = self.text[host..url.end].iter().position(|byte| b"/?#;".contains(byte));
                let (path, known) = (path.map_or(url.end, |path| host + path), self.parts.len());
                for part in split(&self.left, path..url.end, |byte| b"/?#&;= ".contains(&byte)) {
                    self.judge_word(part);
                }
                // Where nothing else is secret, the host's name can be what lets a caller in.
                if is_web && login.is_none() && self.parts.len() == known {
                    for label in split(&self.left, host..path, |byte| b".: ".contains(&byte)) {
                        self.judge_word(label);
                    }
                }
                self.left[url].fill(b' ');
            }
        }
    }

    fn take_paths(&mut self) {
        let mut at = 0;
        while at < self.left.len() {
            let starts_one = match &self.left[..at] {
                [] | [.., b'-', b'I' | b'L' | b'B'] => true,
                [.., before] => before.is_ascii_whitespace() || SEPARATORS.contains(before) || *before == b'@',
            };
            match starts_one.then(|| path_at(&self.left, at)).flatten() {
                Some(end) => {
                    self.left[at..end].fill(b' ');
                    at = end;
                }
                None => at += 1,
            }
        }
    }

    fn judge_word(&mut self, word: Range<usize>) {
        if !self.is_suspect(&self.left[word.clone()]) {
            return;
        }
        let (mut frame, mut items) = (self.left[word.clone()].to_vec(), Parts::new());
        for mut item in split(&self.left, word.clone(), |byte| SEPARATORS.contains(&byte)) {
            if self.is_suspect(&self.left[item.clone()]) {
                // The dash of `${NAME:-default}` stays, and padding belongs to its base64.
                item.start += usize::from(self.left[..=item.start].ends_with(b":-"));
                item.end += self.left[item.end..word.end].iter().take(2).take_while(|byte| **byte == b'=').count();
                frame[item.start - word.start..item.end - word.start].fill(b',');
                items.push(item);
            }
        }
        if items.is_empty() || (self.doubt == Doubt::Secret && !is_plain_frame(&frame)) {
            items = vec![word];
        }
        for item in items {
            self.take(item);
        }
    }

    fn is_suspect(&self, word: &[u8]) -> bool {
        let has_a_token = || word.split(|byte| SEPARATORS.contains(byte)).any(|item| token_prefix(item) >= 4);
        match self.doubt {
            _ if is_harmless(word) => false,
            Doubt::Secret => true,
            Doubt::SecretIfLong => has_a_token() || is_surely_generated(word),
            Doubt::Plain => has_a_token(),
            Doubt::SecretUnlessHex => {
                // `git describe` puts a letter before the id.
                let others: Vec<_> = runs(word).filter(|run| !is_hex(run.strip_prefix(b"g").unwrap_or(run))).collect();
                !is_harmless(&others.join(&b'-')) || has_a_token()
            }
        }
    }
}

/// The token in a value such as `Bearer TOKEN`.
pub(super) fn after_scheme_word(text: &[u8]) -> Option<Range<usize>> {
    let space = memchr(b' ', text)?;
    (listed(SCHEME_WORDS, &text[..space]) && !text[space + 1..].contains(&b' ')).then_some(space + 1..text.len())
}

/// What follows the host and its slash, if all of `text` is one URL.
pub(super) fn path_of_url(text: &[u8]) -> Option<Range<usize>> {
    let scheme = memmem::find(text, b"://").filter(|end| *end > 0 && text[..*end].iter().all(is_in_scheme))?;
    let slash = memchr(b'/', &text[scheme + 3..]).map_or(text.len(), |slash| scheme + slash + 4);
    (!text.iter().any(u8::is_ascii_whitespace)).then_some(slash..text.len())
}

/// What follows each `://` in a word, up to the next URL's scheme.
fn urls_in(text: &[u8], word: Range<usize>) -> Parts {
    let starts: Vec<_> = memmem::find_iter(&text[word.clone()], b"://").map(|at| word.start + at + 3).collect();
    let mut urls = Parts::new();
    for (index, &start) in starts.iter().enumerate() {
        let mut end = starts.get(index + 1).map_or(word.end, |next| next - 3);
        if end < word.end {
            end -= text[start..end].iter().rev().take_while(|byte| is_in_scheme(byte)).count();
        }
        end -= text[start..end].iter().rev().take_while(|byte| b"\"'`,;)]>\\".contains(byte)).count();
        urls.push(start..end);
    }
    urls
}

fn login_of(text: &[u8], url: Range<usize>) -> Option<Range<usize>> {
    let rest = &text[url.clone()];
    let authority = rest.split(|byte| *byte == b'/').next().unwrap_or(rest);
    let mut end = memrchr(b'@', authority).filter(|at| !authority[..*at].contains(&b';') || rest.contains(&b':'));
    // A password may hold a slash, which shows in that no port follows the colon.
    if end.is_none()
        && let Some(colon) = memchr(b':', authority).filter(|_| !authority.starts_with(b"["))
        && !authority[colon + 1..].iter().all(u8::is_ascii_digit)
        && !authority.contains(&b'$')
    {
        end = memchr_iter(b'@', rest).next_back();
    }
    Some(url.start..url.start + end?)
}

fn is_in_scheme(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+.-".contains(byte)
}

fn find(text: &[u8], from: usize, needle: &[u8]) -> Option<usize> {
    memmem::find(&text[from..], needle).map(|at| from + at)
}

fn contains(text: &[u8], needle: &str) -> bool {
    memmem::find(text, needle.as_bytes()).is_some()
}
