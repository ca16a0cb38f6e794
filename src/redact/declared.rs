//! Values that a command declares secret while it runs.

use std::sync::{Arc, OnceLock};

use super::{
    Redactor, Shared,
    names::{SHORTEST, is_ordinary},
    secrets::Secrets,
    words::is_word,
};

/// From this length, even plain words may be a passphrase.
const SHORTEST_PASSPHRASE: usize = 24;

/// Whether `value` is more than the words and paths of a report, which a command must not be able to blank.
pub(crate) fn could_be_secret(value: &[u8]) -> bool {
    if value.len() < SHORTEST || is_ordinary(value) {
        return false;
    }
    if value.iter().any(u8::is_ascii_digit) || (value.len() >= SHORTEST_PASSPHRASE && !value.contains(&b'/')) {
        return true;
    }
    let mut parts = value.split(|byte| b" -_./:,;".contains(byte));
    parts.any(|part| part.len() >= 4 && !is_word(part))
}

impl Redactor {
    /// One that masks `more` too.
    pub(crate) fn with(&self, more: &Secrets) -> Self {
        if more.is_empty() {
            return self.clone();
        }
        let extended = |shared: &Arc<Shared>| {
            let mut secrets = shared.secrets.clone();
            secrets.add_all(more);
            let (marker, loaded) = (shared.marker.clone(), shared.loaded.clone());
            Arc::new(Shared {
                secrets,
                marker,
                reach: shared.reach,
                preset: shared.preset,
                loaded,
                rules: OnceLock::new(),
            })
        };
        Self(extended(&self.0), self.1.as_ref().map(extended))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_of_a_report_are_no_secret() {
        for text in
            ["passed", "Palisade", "protected-files", "not enforced", ".github/workflows/ci.yml", "a1", "/etc/x1y2z3"]
        {
            assert!(!could_be_secret(text.as_bytes()), "{text}");
        }
        for text in ["hunter2", "ab1-cd2", "123456789012", "p@ss!w0rd", "qXzRtLmNbVcK", "correct horse battery staple"]
        {
            assert!(could_be_secret(text.as_bytes()), "{text}");
        }
    }
}
