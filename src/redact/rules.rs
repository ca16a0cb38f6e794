//! Ties each built-in matcher to the literals that start it, and runs them over new text.

use std::{collections::BTreeSet, sync::OnceLock};

use super::{
    addresses, contexts, http, key_block,
    known::{self, Known},
    secrets::Secrets,
    shapes::{SHAPES, Shape},
    sieve::{self, Literal, Sieve},
    text::{Answer, Scan, Text},
    words,
};
use crate::sys::cpu::with_newer_instructions;

/// The sieve's groups for long literals. Short triggers have the other four, one for each length.
const LONG_GROUPS: u8 = 0xf0;

/// Which matchers run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Everything {
        emails: bool,
    },
    /// The known values, tokens and keys, and nothing that is guessed from its context.
    Certain,
    Known,
    Nothing,
}

#[derive(Clone, Copy)]
enum Rule {
    Shape(&'static Shape),
    KeyBlock,
    Keyword,
    Cookie,
    Curl,
    UserFlag,
    Url,
    Transport,
    Email,
}

pub(super) struct Rules {
    known: Known,
    words: BTreeSet<Vec<u8>>,
    starts_word: [bool; 256],
    emails: bool,
    triggers: Vec<(&'static str, Rule)>,
    /// For a trigger's first three bytes: one bit for each trigger that has it.
    by_byte: [[u128; 64]; 3],
    /// Pays off only on long output.
    sieve: OnceLock<Sieve>,
}

/// What a pass over the text leaves open.
pub(super) struct Progress {
    /// The first place where a matcher has to be run again.
    pub(super) resume: usize,
    /// The first byte that may yet be masked.
    pub(super) hold: usize,
}

/// Letters of either case share a slot, and so do a few other bytes: the matchers check again.
fn slot(byte: u8) -> usize {
    usize::from(byte.to_ascii_uppercase() % 64)
}

fn triggers(reach: Reach) -> Vec<(&'static str, Rule)> {
    if matches!(reach, Reach::Known | Reach::Nothing) {
        return Vec::new();
    }
    let mut triggers = Vec::with_capacity(u128::BITS as usize);
    for shape in SHAPES {
        triggers.extend(shape.prefixes.iter().map(|&prefix| (prefix, Rule::Shape(shape))));
    }
    triggers.push((key_block::HEADER, Rule::KeyBlock));
    if let Reach::Everything { emails } = reach {
        triggers.extend(contexts::KEYWORDS.iter().map(|&keyword| (keyword, Rule::Keyword)));
        triggers.extend(http::USER_FLAGS.iter().map(|&flag| (flag, Rule::UserFlag)));
        triggers.extend(addresses::TRANSPORTS.iter().map(|&transport| (transport, Rule::Transport)));
        triggers.extend([(http::COOKIE, Rule::Cookie), (http::CURL, Rule::Curl), ("://", Rule::Url)]);
        triggers.extend(emails.then_some(("@", Rule::Email)));
    }
    triggers
}

impl Rules {
    pub(super) fn new(secrets: &Secrets, reach: Reach) -> Self {
        let (triggers, emails) = (triggers(reach), reach == Reach::Everything { emails: true });
        assert!(triggers.len() <= u128::BITS as usize, "each trigger needs a bit");

        let mut by_byte = [[0; 64]; 3];
        for (index, (trigger, _)) in triggers.iter().enumerate() {
            for (offset, table) in by_byte.iter_mut().enumerate() {
                match trigger.as_bytes().get(offset) {
                    Some(&byte) => table[slot(byte)] |= 1 << index,
                    None => table.iter_mut().for_each(|bits| *bits |= 1 << index),
                }
            }
        }
        let (words, mut starts_word) = (secrets.words.clone(), [false; 256]);
        for word in &words {
            starts_word[usize::from(word[0])] = true;
        }
        Self { known: Known::new(secrets), words, starts_word, emails, triggers, by_byte, sieve: OnceLock::new() }
    }

    fn sieve(&self) -> &Sieve {
        self.sieve.get_or_init(|| {
            let triggers =
                self.triggers.iter().map(|(t, rule)| (t.as_bytes(), matches!(rule, Rule::Keyword | Rule::Cookie)));
            let values = self.known.needles().chain(self.words.iter().map(Vec::as_slice));
            let all = triggers.chain(values.map(|needle| (needle, false)));
            Sieve::new(all.enumerate().map(|(index, (bytes, any_case))| {
                let is_long = bytes.len() >= sieve::WIDTH && !any_case;
                let group = if is_long { 4 + index % 4 } else { bytes.len().clamp(2, 5) - 2 };
                Literal { bytes, any_case, group }
            }))
        })
    }

    /// Runs every matcher from `start` on. With `sift`, the result is the same and comes sooner.
    pub(super) fn scan(&self, text: Text, start: usize, sift: bool, found: &mut Scan) -> Progress {
        let end = text.bytes.len();
        let mut pass = Pass { rules: self, text, found, open: Progress { resume: end, hold: end } };
        let mut sifted = start;
        if sift {
            sifted = with_newer_instructions(
                #[inline(always)]
                || self.sieve().scan(text.bytes, start, |at, groups| pass.examine(at, groups)),
            );
            // A line break among its first bytes hides a needle from the sieve.
            if self.known.needles().next().is_some() {
                known::each_line_wrap(text, start, |wrap| {
                    for at in (wrap - sieve::WIDTH).max(start)..wrap {
                        pass.examine(at, LONG_GROUPS);
                    }
                });
            }
        }
        (sifted..end).for_each(|at| pass.examine(at, u8::MAX));

        let mut open = pass.open;
        if !text.ended {
            open.hold = open.hold.min(self.known.held_for_cut(text).unwrap_or(end));
            if self.emails {
                open.hold = open.hold.min(addresses::mailbox_start(text, end));
            }
        }
        open
    }
}

struct Pass<'a> {
    rules: &'a Rules,
    text: Text<'a>,
    found: &'a mut Scan,
    open: Progress,
}

impl Pass<'_> {
    // Kept out of the sieve's loop, which needs its registers.
    #[inline(never)]
    fn examine(&mut self, at: usize, groups: u8) {
        let Self { rules, text, .. } = *self;
        if groups & LONG_GROUPS != 0 && rules.known.can_start_with(text.bytes[at]) {
            self.run(at, |found| rules.known.find(text, at, found));
        }
        if groups & LONG_GROUPS != 0 && rules.starts_word[usize::from(text.bytes[at])] {
            self.run(at, |found| words::find(&rules.words, text, at, found));
        }
        let rest = &text.bytes[at..];
        let mut candidates = u128::MAX;
        for (table, &byte) in rules.by_byte.iter().zip(rest) {
            candidates &= table[slot(byte)];
        }
        while candidates != 0 {
            let (trigger, rule) = rules.triggers[candidates.trailing_zeros() as usize];
            candidates &= candidates - 1;
            self.run(at, |found| match rule {
                Rule::Shape(shape) => shape.find(text, at, trigger, found),
                Rule::KeyBlock => key_block::find(text, at, found),
                Rule::Keyword => contexts::find_named(text, at, trigger, found),
                Rule::Cookie => http::find_cookies(text, at, found),
                Rule::Curl => http::find_curl(text, at, found),
                Rule::UserFlag => http::find_user_flag(text, at, trigger, found),
                Rule::Url => addresses::find_url_password(text, at, found),
                Rule::Transport => addresses::find_password_before(text, at, trigger, found),
                Rule::Email => addresses::find_email(text, at, found),
            });
        }
    }

    fn run(&mut self, at: usize, matcher: impl FnOnce(&mut Scan) -> Answer) {
        self.found.claim = None;
        if matcher(self.found).is_err() {
            self.open.resume = self.open.resume.min(at);
            self.open.hold = self.open.hold.min(self.found.claim.unwrap_or(usize::MAX));
        }
    }
}
