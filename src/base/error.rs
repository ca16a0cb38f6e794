//! The one error type: a sentence for a person, naming the cause and the fix.

use std::{fmt, sync::Arc};

use super::fix::Message;

type Cause = dyn std::error::Error + Send + Sync;

/// Its text can quote user input, so it passes the redactor before it is shown or stored.
#[derive(Debug, Clone)]
pub(crate) struct Error {
    /// What failed, with the path that it failed on.
    message: Message,
    cause: Option<Arc<Cause>>,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl Into<Message>) -> Self {
        Self { message: message.into(), cause: None }
    }

    pub(crate) fn to_message(&self) -> Message {
        if self.cause.is_none() { self.message.clone() } else { self.to_string().into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Some(cause) => write!(f, "{}: {cause}", self.message),
            None => self.message.fmt(f),
        }
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.cause.as_deref()?)
    }
}

/// Says what was being attempted when a lower layer failed.
pub(crate) trait Context<T> {
    fn context(self, attempt: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: Into<Box<Cause>>> Context<T> for Result<T, E> {
    fn context(self, attempt: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Error { message: attempt().into(), cause: Some(cause.into().into()) })
    }
}

/// Returns early with an [`Error`] built like `format!`.
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::base::error::Error::new(format!($($format)*))) };
}
pub(crate) use bail;

/// The choice that `typed` most likely misspells, if any is close.
pub(crate) fn nearest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    choices
        .into_iter()
        .map(|choice| (strsim::jaro_winkler(typed, choice), choice))
        .filter(|(score, _)| *score > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, choice)| choice)
}

/// The line, counted from 1, that holds the byte at `offset`.
pub(crate) fn line_at(bytes: &[u8], offset: usize) -> usize {
    bytes.iter().take(offset).filter(|byte| **byte == b'\n').count() + 1
}
