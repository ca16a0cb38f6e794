//! The streaming masker. Sinks take [`Redacted`] or [`Clean`], which only this module can make.

mod names;
mod secrets;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use crate::error::Result;
pub(crate) use names::is_secret_name;
pub(crate) use secrets::Secrets;

const DEFAULT_MARKER: &str = "[redacted]";

/// What the user can change about masking.
#[derive(Debug, Default, Clone, PartialEq)]
pub(crate) struct Settings {
    pub(crate) marker: Option<String>,
    pub(crate) emails: bool,
    pub(crate) patterns: Vec<String>,
    /// Each is a `gitleaks.toml`, or a list with one POSIX ERE a line.
    pub(crate) pattern_files: Vec<PathBuf>,
}

/// Text that has passed the redactor, or a literal of ours.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Redacted(String);

impl Redacted {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn into_string(self) -> String {
        self.0
    }
}

impl From<&'static str> for Redacted {
    fn from(literal: &'static str) -> Self {
        Self(literal.to_owned())
    }
}

impl fmt::Display for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Bytes of a stream that are safe to write now.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Clean<'a>(&'a [u8]);

impl<'a> Clean<'a> {
    pub(crate) fn as_bytes(self) -> &'a [u8] {
        self.0
    }
}

/// Everything that is to be masked. Clones share their matchers.
#[derive(Clone)]
pub(crate) struct Redactor(Arc<(Secrets, String)>);

impl Redactor {
    pub(crate) fn new(secrets: Secrets, settings: &Settings) -> Result<Self> {
        let marker = settings.marker.as_deref().unwrap_or(DEFAULT_MARKER);
        Ok(Self(Arc::new((secrets, marker.to_owned()))))
    }

    pub(crate) fn with_defaults(secrets: Secrets) -> Self {
        Self(Arc::new((secrets, DEFAULT_MARKER.to_owned())))
    }

    pub(crate) fn text(&self, text: &str) -> Redacted {
        let mut stream = self.stream();
        let mut bytes = stream.push(text.as_bytes()).as_bytes().to_vec();
        bytes.extend_from_slice(stream.finish().as_bytes());
        Redacted(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(crate) fn stream(&self) -> Stream {
        Stream { redactor: self.clone(), held: Vec::new(), output: Vec::new(), count: 0 }
    }
}

/// Masks one stream of bytes, however it is cut into pieces.
pub(crate) struct Stream {
    redactor: Redactor,
    held: Vec<u8>,
    output: Vec<u8>,
    count: u64,
}

impl Stream {
    pub(crate) fn push(&mut self, input: &[u8]) -> Clean<'_> {
        self.held.extend_from_slice(input);
        self.release(false)
    }

    pub(crate) fn finish(&mut self) -> Clean<'_> {
        self.release(true)
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    fn release(&mut self, ended: bool) -> Clean<'_> {
        let (secrets, marker) = &*self.redactor.0;
        self.output.clear();
        let mut rest = &self.held[..];
        while let Some(&byte) = rest.first() {
            if let Some(value) = secrets.values.iter().find(|value| rest.starts_with(value)) {
                self.output.extend_from_slice(marker.as_bytes());
                self.count += 1;
                rest = &rest[value.len()..];
            } else if !ended && secrets.values.iter().any(|value| value.starts_with(rest)) {
                break;
            } else {
                self.output.push(byte);
                rest = &rest[1..];
            }
        }
        self.held = rest.to_vec();
        Clean(&self.output)
    }
}
