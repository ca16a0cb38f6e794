//! Finds a secret again where nothing announces it.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::{names::SHORTEST, words::is_word};

/// A key block is found by its armour anyway.
const LONGEST: usize = 1024;

pub(crate) struct Repeats(Option<AhoCorasick>);

impl Repeats {
    /// A short value or a word is left out: `myshop` can be the password, the user and the database at once.
    pub(crate) fn of<'a>(values: impl Iterator<Item = &'a [u8]>) -> Self {
        let values: Vec<_> = values.filter(|it| (SHORTEST..=LONGEST).contains(&it.len()) && !is_word(it)).collect();
        if values.is_empty() {
            return Self(None);
        }
        // The texts are short, so the automaton that is quickest to build is the best.
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(AhoCorasickKind::NoncontiguousNFA)).match_kind(MatchKind::LeftmostLongest).prefilter(false);
        Self(builder.build(values).ok())
    }

    /// Where one of the values stands in `text`, other than as part of a longer number.
    pub(crate) fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let is_digit = |at: Option<usize>| at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_digit);
        let mut places = Vec::new();
        for found in self.0.iter().flat_map(|values| values.find_iter(text)) {
            let is_number = text[found.range()].iter().all(u8::is_ascii_digit);
            if !is_number || !(is_digit(found.start().checked_sub(1)) || is_digit(Some(found.end()))) {
                places.push(found.range());
            }
        }
        places
    }
}
