//! The streaming masker. Sinks take [`Redacted`] or [`Clean`], which only this module can make.
//!
//! A [`Stream`] sets colour codes aside (`colours`), lets `rules` start a matcher wherever a known
//! value, a token shape, a key block or a telling context may begin, runs the user's patterns, and
//! writes everything up to the first byte that some matcher is still undecided about.

mod addresses;
mod allowlist;
mod codedecay;
mod colours;
mod connection_strings;
mod contexts;
mod credential_files;
pub(crate) mod declarations;
mod declared;
mod dialect;
mod document;
mod dotenv;
pub(crate) mod fence;
mod field;
#[cfg(fuzzing)]
pub(crate) mod fuzzing;
mod http;
mod judge;
mod key_block;
mod known;
mod literals;
mod names;
mod pattern;
mod pattern_files;
mod re2;
mod repeats;
mod rules;
mod secrets;
mod settings;
mod shapes;
mod sieve;
mod spellings;
mod stand_in;
mod stream;
#[cfg(test)]
mod tests;
mod text;
mod untrusted;
mod words;

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, OnceLock},
};

pub(crate) use declarations::Declarations;
pub(crate) use declared::could_be_secret;
pub(crate) use document::{Document, Format, Secret, merged, original_name};
pub(crate) use judge::{Vouched, is_published, names_a_secret, secret_parts};
pub(crate) use names::is_secret_name;
use pattern_files::Loaded;
pub(crate) use repeats::Repeats;
use rules::{Reach, Rules};
pub(crate) use secrets::Secrets;
use serde::Serialize;
pub(crate) use settings::{Preset, Settings};
#[cfg(feature = "tls")]
pub(crate) use shapes::token_prefix;
pub(crate) use stand_in::{Source, StandIn, StandIns};
pub(crate) use stream::Stream;

use crate::base::error::Result;

const DEFAULT_MARKER: &str = "[redacted]";

/// The value, and each way in which programs encode or escape it.
pub(crate) fn spellings_of(value: &[u8]) -> BTreeSet<Vec<u8>> {
    let mut all = BTreeSet::new();
    spellings::each(value, |spelling, _| _ = all.insert(spelling.to_vec()));
    all
}

/// Text that has passed the redactor, or a literal of ours.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Redacted(String);

impl Redacted {
    pub(crate) fn literals(parts: &[&'static str]) -> Self {
        Self(parts.concat())
    }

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
///
/// The second set, if there is one, is the first without a repository's settings: see `wary`.
#[derive(Clone)]
pub(crate) struct Redactor(Arc<Shared>, Option<Arc<Shared>>);

struct Shared {
    secrets: Secrets,
    marker: String,
    reach: Reach,
    preset: Option<Preset>,
    loaded: Loaded,
    rules: OnceLock<Rules>,
}

impl Redactor {
    /// Fails on a pattern or a pattern file that cannot be used: nothing may pass unchecked.
    pub(crate) fn new(secrets: Secrets, settings: &Settings) -> Result<Self> {
        Ok(Self::assemble(secrets, settings, pattern_files::load(settings)?))
    }

    pub(crate) fn with_defaults(secrets: Secrets) -> Self {
        Self::assemble(secrets, &Settings::default(), Loaded::default())
    }

    /// For text that has passed another redactor, which did not know of CodeDecay.
    pub(crate) fn like_codedecay() -> Self {
        let settings = Settings { preset: Some(Preset::CodeDecay), ..Settings::default() };
        Self::assemble(Secrets::default(), &settings, Loaded::default())
    }

    fn assemble(secrets: Secrets, settings: &Settings, loaded: Loaded) -> Self {
        let marker = settings.marker.as_deref().unwrap_or(DEFAULT_MARKER).to_owned();
        let reach = Reach::Everything { emails: settings.emails };
        Self(Arc::new(Shared { secrets, marker, reach, preset: settings.preset, loaded, rules: OnceLock::new() }), None)
    }

    /// For a command's output, to which a repository's own patterns apply in full.
    pub(crate) fn in_full(&self) -> Self {
        Self(Arc::clone(&self.0), None)
    }

    /// For a command's output under `--redact known`.
    pub(crate) fn known_only(&self) -> Self {
        self.narrowed(self.0.secrets.clone(), Reach::Known)
    }

    /// For source code, in which a guess from a name is mostly wrong.
    pub(crate) fn without_guesses(&self) -> Self {
        let Shared { secrets, marker, loaded, .. } = &*self.0;
        let (secrets, marker, loaded) = (secrets.clone(), marker.clone(), loaded.clone());
        Self(
            Arc::new(Shared { secrets, marker, reach: Reach::Certain, preset: None, loaded, rules: OnceLock::new() }),
            None,
        )
    }

    /// For a command's output under `--redact off`.
    pub(crate) fn switched_off(&self) -> Self {
        self.narrowed(Secrets::default(), Reach::Nothing)
    }

    fn narrowed(&self, secrets: Secrets, reach: Reach) -> Self {
        let (marker, loaded) = (self.0.marker.clone(), Loaded::default());
        Self(Arc::new(Shared { secrets, marker, reach, preset: None, loaded, rules: OnceLock::new() }), None)
    }

    pub(crate) fn marker(&self) -> &str {
        &self.0.marker
    }

    /// What the pattern files ask for and do not get.
    pub(crate) fn warnings(&self) -> &[String] {
        &self.0.loaded.warnings
    }

    pub(crate) fn text(&self, text: &str) -> Redacted {
        let mut stream = self.stream();
        let masked = String::from_utf8_lossy(stream.take(text.as_bytes(), true).0).into_owned();
        match &self.1 {
            Some(plain) if masked != text => Self(Arc::clone(plain), None).sparing(text, &masked),
            _ => Redacted(masked),
        }
    }

    /// For one of Palisade's own flags with its value. The name after `--secret` is none.
    pub(crate) fn flag(&self, text: &str) -> Redacted {
        match text.split_once(' ') {
            Some((flag, value)) => Redacted(format!("{flag} {}", self.text(value))),
            None => self.text(text),
        }
    }

    pub(crate) fn stream(&self) -> Stream {
        Stream::new(self.clone())
    }

    fn rules(&self) -> &Rules {
        self.0.rules.get_or_init(|| Rules::new(&self.0.secrets, self.0.reach))
    }
}
