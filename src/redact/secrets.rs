//! Collects the values that are known to be secret before a command starts.

use std::{collections::BTreeSet, ffi::OsString, os::unix::ffi::OsStrExt};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use memchr::memmem;

use super::{
    connection_strings,
    judge::{Vouched, is_published, secret_parts},
    names::{SHORTEST, classify, is_example_login, is_ordinary, is_quantity, is_secret_name},
    words::is_word,
};

/// A URL's user name of this length, with no password after it, is a token.
const SHORTEST_USER_TOKEN: usize = 20;
/// The masks of a shorter value would spell it out.
pub(super) const SHORTEST_DECLARED: usize = 4;

/// Known values. It has no `Debug`, so that it cannot be printed by accident.
#[derive(Default, Clone)]
pub(crate) struct Secrets {
    /// Masked wherever they stand.
    pub(super) values: BTreeSet<Vec<u8>>,
    /// Masked where they stand as secrets: see `words`.
    pub(super) words: BTreeSet<Vec<u8>>,
    /// Never masked, though they look like secrets.
    pub(super) stand_ins: BTreeSet<Vec<u8>>,
}

impl Secrets {
    /// Returns false, and keeps nothing, if the value is too short to mask safely.
    pub(crate) fn add_value(&mut self, value: &[u8]) -> bool {
        let core = value.trim_ascii();
        if core.len() < SHORTEST {
            return false;
        }
        if self.values.insert(core.to_vec()) {
            self.add_url_credentials(core);
            if core.starts_with(b"{")
                && let Ok(document) = serde_json::from_slice(core)
            {
                self.add_json_fields("", &document);
            }
        }
        true
    }

    /// For a value that the operator has named as a secret. False if it is too short even for that.
    pub(crate) fn add_declared(&mut self, value: &[u8]) -> bool {
        let core = value.trim_ascii();
        if core.len() >= SHORTEST_DECLARED && !self.add_value(core) {
            self.values.insert(core.to_vec());
        }
        core.len() >= SHORTEST_DECLARED
    }

    pub(crate) fn has_value(&self, value: &[u8]) -> bool {
        self.values.contains(value)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.values.is_empty() && self.stand_ins.is_empty()
    }

    pub(crate) fn add_all(&mut self, others: &Self) {
        self.values.extend(others.values.iter().cloned());
        self.words.extend(others.words.iter().cloned());
        self.stand_ins.extend(others.stand_ins.iter().cloned());
    }

    pub(crate) fn add_stand_in(&mut self, text: &[u8]) {
        self.stand_ins.insert(text.to_vec());
    }

    /// For values that Palisade itself handles apart from their names, where a word would not be recognized.
    fn add_even_words(&mut self, add: impl FnOnce(&mut Self)) {
        let mut added = Self::default();
        add(&mut added);
        self.values.extend(added.values.into_iter().chain(added.words));
    }

    pub(crate) fn add_variable(&mut self, name: &str, value: &[u8], vouched: Vouched) {
        if is_published(name) {
            return;
        }
        self.add_named(name, value);
        for part in secret_parts(name, value, vouched) {
            self.add_guess(&value[part]);
        }
    }

    /// Takes one entry of git's config, such as `remote.origin.url`.
    pub(crate) fn add_git_config(&mut self, key: &str, value: &str) {
        self.add_even_words(|secrets| secrets.add_git_entry(key, value));
    }

    fn add_git_entry(&mut self, key: &str, value: &str) {
        self.add_url_credentials(key.as_bytes());
        let variable = key.rsplit('.').next().unwrap_or(key);
        match variable {
            "extraheader" => self.add_header(value),
            // An inline helper: `!f() { echo password=S; }; f`.
            "helper" => self.add_words(value),
            "pass" | "smtppass" => self.add_guess(value.as_bytes()),
            _ => self.add_named(variable, value.as_bytes()),
        }
    }

    pub(crate) fn add_arguments(&mut self, arguments: &[OsString]) {
        let words: Vec<&[u8]> = arguments.iter().map(|word| word.as_bytes()).collect();
        self.add_command_line(&words);
        // An argument may be a script, as after `sh -c`.
        for script in arguments.iter().filter_map(|word| word.to_str()) {
            if script.contains([' ', '\n']) {
                self.add_words(script);
            }
        }
    }

    fn add_words(&mut self, script: &str) {
        let words = shlex::split(script).unwrap_or_default();
        let words: Vec<_> = words.iter().map(|w| w.trim_end_matches(';').as_bytes()).collect();
        self.add_command_line(&words);
    }

    fn add_command_line(&mut self, words: &[&[u8]]) {
        for (index, &word) in words.iter().enumerate() {
            let text = String::from_utf8_lossy(word);
            self.add_url_credentials(word);
            self.add_header(&text);
            // The second round is for `--env=API_TOKEN=S`.
            let mut rest = word;
            for _ in 0..2 {
                let Some((name, value)) = split_once(rest, b'=') else { break };
                if !name.contains(&b' ') && !value.contains(&b' ') || name.starts_with(b"-") {
                    self.add_named(&String::from_utf8_lossy(name), value);
                }
                rest = value;
            }
            let Some(next) = words.get(index + 1).filter(|next| !next.starts_with(b"-")) else {
                continue;
            };
            if matches!(word, b"-u" | b"--user") {
                self.add_even_words(|secrets| secrets.add_guess(split_once(next, b':').unwrap_or_default().1));
            } else if word.starts_with(b"-") && !word.contains(&b'=') {
                // A record lists the arguments one by one.
                if is_secret_name(&text) {
                    self.add_even_words(|secrets| secrets.add_named(&text, next));
                } else {
                    self.add_named(&text, next);
                }
            }
        }
    }

    fn add_header(&mut self, header: &str) {
        let Some((name, value)) = header.split_once(": ") else { return };
        let name = name.rsplit('=').next().unwrap_or(name);
        if name.contains(' ') || !is_secret_name(name) {
            return;
        }
        let (scheme, credential) = value.trim().split_once(' ').unwrap_or(("", value));
        if credential.contains(' ') {
            return;
        }
        self.add_guess(credential.as_bytes());
        if scheme.eq_ignore_ascii_case("basic")
            && let Ok(pair) = STANDARD_NO_PAD.decode(credential.trim_end_matches('='))
        {
            self.add_user_info(&pair);
        }
    }

    pub(super) fn add_json_fields(&mut self, name: &str, value: &serde_json::Value) {
        match value {
            serde_json::Value::String(text) if name == "auth" => self.add_guess(text.as_bytes()),
            serde_json::Value::String(text) => self.add_named(name, text.as_bytes()),
            serde_json::Value::Array(items) => {
                items.iter().for_each(|item| self.add_json_fields(name, item));
            }
            serde_json::Value::Object(fields) => {
                fields.iter().for_each(|(name, field)| self.add_json_fields(name, field));
            }
            _ => {}
        }
    }

    pub(super) fn add_named(&mut self, name: &str, value: &[u8]) {
        if classify(name.as_bytes()).is_some_and(|named| !is_quantity(value, named)) {
            self.add_guess(value);
        }
        self.add_url_credentials(value);
        connection_strings::each_secret(value, |secret| self.add_guess(secret));
    }

    /// Nobody declared this value secret, so one that would mask ordinary output is dropped.
    pub(super) fn add_guess(&mut self, value: &[u8]) {
        let value = value.trim_ascii();
        if value.len() < SHORTEST || is_ordinary(value) {
            return;
        }
        if is_word(value) {
            self.words.insert(value.to_vec());
        } else {
            self.add_value(value);
        }
    }

    pub(super) fn add_url_credentials(&mut self, text: &[u8]) {
        if !text.contains(&b':') {
            return;
        }
        for url in text.split(u8::is_ascii_whitespace) {
            let Some(at) = memmem::find(url, b"://") else { continue };
            let rest = &url[at + 3..];
            let authority = rest.split(|&byte| byte == b'/').next().unwrap_or(rest);
            if let Some(end) = memchr::memrchr(b'@', authority) {
                self.add_user_info(&authority[..end]);
                self.add_user_info(&percent_decoded(&authority[..end]));
            }
            for parameter in rest.split(|byte| b"?&;".contains(byte)).skip(1) {
                if let Some((name, value)) = split_once(parameter, b'=')
                    && is_secret_name(&String::from_utf8_lossy(name))
                {
                    self.add_guess(&percent_decoded(value));
                }
            }
        }
    }

    pub(super) fn add_user_info(&mut self, info: &[u8]) {
        let (user, password) = split_once(info, b':').unwrap_or((info, b""));
        // `app:app` is a development default, and the name is all over the output.
        if (password != user || is_word(password)) && !is_example_login(user, password) {
            self.add_guess(password);
        }
        if user.len() >= SHORTEST_USER_TOKEN && is_ordinary(password) {
            self.add_guess(user);
        }
    }
}

fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, bytes).map(|at| (&bytes[..at], &bytes[at + 1..]))
}

fn percent_decoded(bytes: &[u8]) -> Vec<u8> {
    percent_encoding::percent_decode(bytes).collect()
}
