//! Masking with settings that nobody vouches for.
//!
//! A repository's patterns and marker apply in full to its command's output, which it controls anyway. In
//! Palisade's own words (the command, a reason, a path) a pattern such as `.+` would blank the record, and a
//! marker could forge it. There they mask only whole words that could be secrets, with a marker of ours.

use std::collections::HashSet;

use super::{Redacted, Redactor, Secrets, Settings};
use crate::base::error::Result;

impl Redactor {
    /// The user's `defaults` apply in full.
    pub(crate) fn with_untrusted(secrets: Secrets, settings: &Settings, defaults: &Settings) -> Result<Self> {
        let marker = settings.marker.clone().filter(|marker| marker == "<REDACTED>");
        let ours = Settings { marker, emails: settings.emails, preset: settings.preset, ..Settings::default() };
        let plain = if ours == *settings { None } else { Some(Self::new(secrets.clone(), &ours.over(defaults))?.0) };
        Ok(Self(Self::new(secrets, &settings.over(defaults))?.0, plain))
    }

    /// Masks `text`, and also each possible secret in it that is gone from `masked`.
    pub(super) fn sparing(&self, text: &str, masked: &str) -> Redacted {
        let kept: HashSet<_> = masked.split(ends_word).collect();
        let mut spared = String::new();
        for piece in self.text(text).as_str().split_inclusive(ends_word) {
            let (word, end) = piece.split_at(piece.trim_end_matches(ends_word).len());
            spared += if could_be_secret(word) && !kept.contains(word) { &self.0.marker } else { word };
            spared += end;
        }
        Redacted(spared)
    }
}

fn ends_word(c: char) -> bool {
    !c.is_alphanumeric() && !"_-+".contains(c)
}

fn could_be_secret(word: &str) -> bool {
    word.len() >= 20 || word.len() >= 8 && word.bytes().any(|byte| byte.is_ascii_digit())
}
