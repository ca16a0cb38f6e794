//! Takes the values to mask from a file: its secrets as they are written, and as programs decode them.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};

use super::{Document, Format, Secrets, Vouched, dotenv, judge::is_published, text::BASE64};

/// The short last line of a key could turn up by chance.
const SHORTEST_KEY_LINE: usize = 16;
/// A longer secret is a file that nobody prints on one line.
const LONGEST_VALUE: usize = 64 << 10;

impl Secrets {
    pub(crate) fn add_document(&mut self, document: &Document) {
        if document.secrets.is_empty() {
            return;
        }
        let mut names = BTreeSet::new();
        for secret in &document.secrets {
            let written = &document.text[secret.place.clone()];
            if written.starts_with(b"-----BEGIN ") {
                self.add_key_block(written);
            } else if written.len() <= LONGEST_VALUE && !written.contains(&0) {
                if secret.name != "npmAuthIdent" || !written.contains(&b':') {
                    self.add_guess(written);
                }
                self.add_decoded(&secret.name, written, document.format);
            }
            names.insert(secret.name.as_bytes());
        }
        if matches!(document.format, Format::Dotenv | Format::Shell) {
            self.add_readings(&document.text, |name| names.contains(name));
        }
    }

    /// For a file that has no [`Document`]: whatever a line of it may set. Never fails.
    pub(crate) fn add_dotenv(&mut self, file: &[u8]) {
        // A shell takes the file's bytes as they are, and other loaders decode them first.
        let (text, ..) = encoding_rs::UTF_8.decode(file);
        for reading in BTreeSet::from([file, text.as_bytes()]) {
            self.add_readings(reading, |_| true);
        }
    }

    /// Each loader's reading of the values whose names are `suspect`, and of any under a secret's name.
    fn add_readings(&mut self, text: &[u8], is_suspect: impl Fn(&[u8]) -> bool) {
        dotenv::each_reading(text, |name, value| {
            let text = String::from_utf8_lossy(name);
            if is_suspect(name) {
                self.add_variable(&text, value, Vouched::No);
            } else if !is_published(&text) {
                self.add_named(&text, value);
            }
        });
    }

    fn add_key_block(&mut self, block: &[u8]) {
        for line in block.split(|byte| b"\r\n".contains(byte)).flat_map(|line| line.split(|byte| *byte == b'\\')) {
            let line = line.trim_ascii();
            // In a string, the letter of `\n` comes before each line.
            let line = line.strip_prefix(b"n").filter(|_| block.contains(&b'\\')).unwrap_or(line);
            if line.len() >= SHORTEST_KEY_LINE && line.iter().all(|byte| BASE64.has(*byte)) {
                self.add_value(line);
            }
        }
    }

    fn add_decoded(&mut self, name: &str, written: &[u8], format: Format) {
        if written.contains(&b'\\') {
            let quoted = [b"\"", written, b"\""].concat();
            match serde_json::from_slice::<String>(&quoted) {
                Ok(text) => self.add_guess(text.as_bytes()),
                Err(_) if format == Format::Pgpass => {
                    self.add_guess(shlex::bytes::split(written).unwrap_or_default().concat().as_slice());
                }
                Err(_) => {}
            }
        }
        // Registries' clients keep a login as `user:password`, or in base64.
        let decoded = || STANDARD_NO_PAD.decode(written.split(|byte| *byte == b'=').next().unwrap_or(written));
        match name {
            "npmAuthIdent" => self.add_user_info(written),
            "_auth" | "auth" | "extraheader" => self.add_user_info(&decoded().unwrap_or_default()),
            "_password" => self.add_guess(&decoded().ok().filter(|text| text.is_ascii()).unwrap_or_default()),
            _ => {}
        }
    }
}
