//! What every matcher works with: the text so far, classes of bytes, and a place for findings.
//!
//! A matcher answers only from bytes that have arrived, and says [`Undecided`] when it needs one
//! that has not. So its answer is the same however the stream was cut.

use std::ops::Range;

/// No matcher looks further back than this from the place where it was started.
pub(super) const LOOKBEHIND: usize = 128;

/// A set of bytes. None holds NUL, which stands for the end of the stream.
#[derive(PartialEq)]
pub(super) struct Class([bool; 256]);

impl Class {
    /// The bytes of `members`, in which `a-z` is a range.
    pub(super) const fn of(members: &str) -> Self {
        Self([false; 256]).with(members, true)
    }

    /// Everything but control characters and `members`.
    pub(super) const fn except(members: &str) -> Self {
        Self([true; 256]).with("\0-\x1f\x7f", false).with(members, false)
    }

    pub(super) const fn with(mut self, members: &str, present: bool) -> Self {
        let mut rest = members.as_bytes();
        while let [first, tail @ ..] = rest {
            let (last, tail) = match tail {
                [b'-', last, tail @ ..] => (*last, tail),
                _ => (*first, tail),
            };
            let mut byte = *first;
            while byte <= last {
                self.0[byte as usize] = present;
                byte += 1;
            }
            rest = tail;
        }
        self
    }

    pub(super) fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }
}

pub(super) static NOTHING: Class = Class::of("");
pub(super) static DIGIT: Class = Class::of("0-9");
pub(super) static ALNUM: Class = Class::of("A-Za-z0-9");
pub(super) static HEX: Class = Class::of("0-9a-f");
pub(super) static URL_SAFE: Class = Class::of("A-Za-z0-9_-");
pub(super) static BASE64: Class = Class::of("A-Za-z0-9+/=");
pub(super) static ANY_BASE64: Class = Class::of("A-Za-z0-9+/_-");

/// The answer depends on bytes that have not arrived.
pub(super) struct Undecided;

pub(super) type Answer<T = ()> = Result<T, Undecided>;

/// The recent part of a stream, without its colour codes.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) ended: bool,
}

impl Text<'_> {
    /// The byte at `index`, or NUL beyond the end of the stream.
    pub(super) fn at(self, index: usize) -> Answer<u8> {
        self.bytes.get(index).copied().or(self.ended.then_some(0)).ok_or(Undecided)
    }

    /// The byte before `index`, or NUL at the start of the stream.
    pub(super) fn before(self, index: usize) -> u8 {
        self.bytes[..index].last().copied().unwrap_or(0)
    }

    pub(super) fn has(self, start: usize, literal: &str) -> Answer<bool> {
        for (offset, byte) in literal.bytes().enumerate() {
            if self.at(start + offset)? != byte {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The end of the run of at most `limit` bytes of `class` that begins at `start`.
    pub(super) fn run(self, start: usize, class: &Class, limit: usize) -> Answer<usize> {
        let window = &self.bytes[start..self.bytes.len().min(start + limit)];
        match window.iter().position(|&byte| !class.has(byte)) {
            Some(length) => Ok(start + length),
            None if self.ended || window.len() == limit => Ok(start + window.len()),
            None => Err(Undecided),
        }
    }

    /// The start of the run of at most `limit` bytes of `class` that ends at `end`.
    pub(super) fn run_back(self, end: usize, class: &Class, limit: usize) -> usize {
        end - self.bytes[..end].iter().rev().take(limit).take_while(|&&b| class.has(b)).count()
    }

    /// Whether a word can begin here. The last letter of `\n`, `%3D` or `[2K` belongs to none.
    pub(super) fn starts_word(self, index: usize) -> bool {
        static PARAMETER: Class = Class::of("0-9;?");
        match self.bytes[..index] {
            [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] | [.., b'\\', b'x', _, _] => true,
            [.., b'\\', b'u', _, _, _, _] => true,
            [.., last] if last.is_ascii_alphabetic() => {
                let start = self.run_back(index - 1, &PARAMETER, 32);
                self.before(start) == b'[' && (start < index - 1 || self.before(start - 1) == 0x1b)
            }
            _ => !self.before(index).is_ascii_digit(),
        }
    }
}

/// A run of any length. A joiner is part of it only together with the byte that follows.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Run {
    pub(super) class: &'static Class,
    pub(super) joiner: u8,
    pub(super) after_joiner: &'static Class,
}

impl Run {
    pub(super) const fn of(class: &'static Class) -> Self {
        Self { class, joiner: 0, after_joiner: &NOTHING }
    }

    pub(super) const fn joined(class: &'static Class, joiner: u8) -> Self {
        Self { class, joiner, after_joiner: class }
    }

    /// Moves `end` along the run, but no step begins at or beyond `limit`.
    pub(super) fn follow(self, text: Text, end: &mut usize, limit: usize) -> Answer {
        while *end < limit {
            match text.at(*end)? {
                byte if self.class.has(byte) => *end += 1,
                0 => break,
                byte if byte == self.joiner && self.after_joiner.has(text.at(*end + 1)?) => {
                    *end += 2;
                }
                _ => break,
            }
        }
        Ok(())
    }
}

/// How a secret goes on once it is certain. Tails are dropped as they arrive, never held.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tail {
    Run(Run),
    KeyBlock,
}

pub(super) struct Secret {
    pub(super) span: Range<usize>,
    pub(super) tail: Option<Tail>,
}

/// Where matchers leave their results.
#[derive(Default)]
pub(super) struct Scan {
    pub(super) secrets: Vec<Secret>,
    /// The first byte that the running matcher may yet mask, should it end undecided.
    pub(super) claim: Option<usize>,
}

impl Scan {
    pub(super) fn mask(&mut self, span: Range<usize>, tail: Option<Tail>) {
        match self.secrets.last_mut() {
            Some(Secret { span: last, tail: None }) if tail.is_none() && last.contains(&span.start) => {
                last.end = last.end.max(span.end);
            }
            _ => self.secrets.push(Secret { span, tail }),
        }
    }

    /// Whether the latest finding holds all of `span`.
    pub(super) fn covers(&self, span: Range<usize>) -> bool {
        self.secrets.last().is_some_and(|last| last.span.start <= span.start && span.end < last.span.end)
    }
}
