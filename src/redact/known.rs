//! Finds known values in all their spellings, whole or cut short.
//!
//! Each spelling is cut into short needles that overlap, so that no match takes long to check or
//! much memory to hold. The masks of neighbouring needles overlap too, and become one.

use super::secrets::SHORTEST_DECLARED;
use memchr::memmem;
use wide::u8x16;

use super::{
    names::SHORTEST,
    secrets::Secrets,
    spellings::{self, Spelling},
    text::{ALNUM, ANY_BASE64, Answer, Class, HEX, Scan, Text},
};

/// This much of a needle is a match. Needles overlap by as much.
const ENOUGH: usize = 16;
const LONGEST_NEEDLE: usize = 64;
/// Encoders wrap their lines at 60 to 76 columns.
const SHORTEST_WRAPPED_LINE: usize = 60;
/// Bounds the work where many values have the same end.
const MOST_EXTENSIONS: usize = 8;

struct Needle {
    /// Its first bytes, which settle nearly every comparison.
    head: u32,
    /// Its place in [`Known::bytes`].
    start: u32,
    length: u8,
    /// How many bytes before `start` belong to the same plain value.
    before: u8,
    ends_base64: bool,
}

pub(super) struct Known {
    bytes: Vec<u8>,
    /// Sorted by their bytes, so that a range of them acts as a node of a trie.
    needles: Vec<Needle>,
    first_bytes: [bool; 256],
    /// The plain values that are long enough to be found by their end, with NUL between them.
    long_values: Vec<u8>,
}

impl Known {
    pub(super) fn new(secrets: &Secrets) -> Self {
        // Room for the usual spellings: growing would touch more pages, and each costs a fault.
        let size: usize = secrets.values.iter().map(Vec::len).sum();
        let (bytes, long_values) = (Vec::with_capacity(16 * size), Vec::with_capacity(2 * size));
        let needles = Vec::with_capacity(size / 2);
        let mut known = Self { bytes, needles, first_bytes: [false; 256], long_values };
        for value in &secrets.values {
            spellings::each(value, |bytes, spelling| known.add(bytes, spelling));
        }
        // Encoded, a word is no longer ordinary.
        for word in &secrets.words {
            spellings::each_encoding(word, &mut |bytes, spelling| known.add(bytes, spelling));
        }
        let mut needles = std::mem::take(&mut known.needles);
        let key = |n: &Needle| (known.bytes_of(n), known.lead_in(n), n.ends_base64);
        needles.sort_unstable_by(|a, b| a.head.cmp(&b.head).then_with(|| key(a).cmp(&key(b))));
        needles.dedup_by(|a, b| a.head == b.head && key(a) == key(b));
        Self { needles, ..known }
    }

    fn add(&mut self, bytes: &[u8], spelling: Spelling) {
        if bytes.len() < if spelling == Spelling::Plain { SHORTEST_DECLARED } else { SHORTEST } {
            return;
        }
        let base = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        let mut cut = |start: usize| {
            let end = bytes.len().min(start + LONGEST_NEEDLE);
            let before = if spelling == Spelling::Plain { start.min(LONGEST_NEEDLE) } else { 0 };
            self.first_bytes[usize::from(bytes[start])] = true;
            self.needles.push(Needle {
                head: u32::from_be_bytes(bytes[start..].as_chunks().0[0]),
                start: (base + start) as u32,
                length: (end - start) as u8,
                before: before as u8,
                ends_base64: spelling == Spelling::Base64 && end == bytes.len(),
            });
            end
        };
        // Output that ends in a needle's first byte is held, so that is not a dot or a newline.
        let starts_well = |&at: &usize| bytes[at..at + 2].iter().all(|&b| ANY_BASE64.has(b));
        let mut end = cut(0);
        while end < bytes.len() {
            let latest = end - ENOUGH;
            end = cut((latest - ENOUGH..=latest).rfind(starts_well).unwrap_or(latest));
        }
        if spelling == Spelling::Plain && bytes.len() > ENOUGH {
            let last = bytes.len() - ENOUGH;
            cut((last..last + 4).find(|&at| ANY_BASE64.has(bytes[at])).unwrap_or(last));
            self.long_values.extend_from_slice(bytes);
            self.long_values.push(0);
        }
    }

    fn bytes_of(&self, needle: &Needle) -> &[u8] {
        &self.bytes[needle.start as usize..][..usize::from(needle.length)]
    }

    fn lead_in(&self, needle: &Needle) -> &[u8] {
        &self.bytes[needle.start as usize - usize::from(needle.before)..needle.start as usize]
    }

    pub(super) fn needles(&self) -> impl Iterator<Item = &[u8]> {
        self.needles.iter().map(|needle| self.bytes_of(needle))
    }

    pub(super) fn can_start_with(&self, byte: u8) -> bool {
        self.first_bytes[usize::from(byte)]
    }

    /// Matches the needles at `start`, as far as any of them goes.
    pub(super) fn find(&self, text: Text, start: usize, found: &mut Scan) -> Answer {
        found.claim = Some(start);
        let mut live = self.narrow(&self.needles, 0, text.at(start)?);
        let (mut depth, mut at) = (1, start + 1);
        let mut span = start..start;
        while let (Some(first), Some(last)) = (live.first(), live.last()) {
            // What the first and the last have in common, all have.
            let (first, last) = (&self.bytes_of(first)[depth..], &self.bytes_of(last)[depth..]);
            let shared = if live.len() == 1 { first.len() } else { common_prefix(first, last) };
            let agreed = common_prefix(&first[..shared], &text.bytes[at..]);
            (depth, at) = (depth + agreed, at + agreed);

            let whole = live.partition_point(|needle| usize::from(needle.length) == depth);
            let matched = if depth >= ENOUGH { live } else { &live[..whole] };
            if !matched.is_empty() {
                let is_covered = found.covers(start.saturating_sub(LONGEST_NEEDLE)..start);
                if span.end < start + ENOUGH && at - start == depth && !is_covered {
                    span.start = span.start.min(self.extend_back(text, start, matched));
                }
                span.end = span.end.max(at);
            }
            found.claim = Some(span.start);
            if live[..whole].iter().take(MOST_EXTENSIONS).any(|needle| needle.ends_base64) {
                span.end = span.end.max(base64_end(text, at)?);
            }
            live = &live[whole..];
            if live.is_empty() || (text.ended && at == text.bytes.len()) {
                break;
            }
            let mut next = self.narrow(live, depth, text.at(at)?);
            if next.is_empty()
                && let Some(resumed) = skip_wrap(text, at)?
            {
                at = resumed;
                next = self.narrow(live, depth, text.bytes[at]);
            }
            (live, depth, at) = (next, depth + 1, at + 1);
        }
        if span.end > start {
            found.mask(span, None);
        }
        Ok(())
    }

    /// Those of `needles` that have `byte` at `depth`. All are longer, and agree up to there.
    fn narrow<'a>(&self, needles: &'a [Needle], depth: usize, byte: u8) -> &'a [Needle] {
        let byte_of = |needle: &Needle| self.bytes[needle.start as usize + depth];
        let rest = &needles[needles.partition_point(|needle| byte_of(needle) < byte)..];
        &rest[..rest.partition_point(|needle| byte_of(needle) == byte)]
    }

    /// Where a value begins whose front was cut off, given that `needles` matched at `start`.
    fn extend_back(&self, text: Text, start: usize, needles: &[Needle]) -> usize {
        let agreed = |needle| common_suffix(self.lead_in(needle), &text.bytes[..start]);
        let reach = needles.iter().take(MOST_EXTENSIONS).map(agreed).max().unwrap_or(0);
        (start - reach..start).find(|&at| may_follow_cut(text, at)).unwrap_or(start)
    }

    /// The first byte near the end of `text` that [`Self::extend_back`] may yet reach.
    pub(super) fn held_for_cut(&self, text: Text) -> Option<usize> {
        let end = text.bytes.len();
        (end.saturating_sub(2 * LONGEST_NEEDLE)..end)
            .rev()
            .filter(|&at| may_follow_cut(text, at))
            .take_while(|&at| memmem::find(&self.long_values, &text.bytes[at..]).is_some())
            .last()
    }
}

/// Were a cut value allowed to begin inside a word, the last letter of any word would be held.
fn may_follow_cut(text: Text, at: usize) -> bool {
    !ALNUM.has(text.before(at)) && ANY_BASE64.has(text.bytes[at])
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let same = 8 * words.take_while(|(a, b)| a == b).count();
    same + a[same..].iter().zip(&b[same..]).take_while(|(a, b)| a == b).count()
}

fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_rchunks::<8>().1.iter().rev().zip(b.as_rchunks::<8>().1.iter().rev());
    let same = 8 * words.take_while(|(a, b)| a == b).count();
    same + a.iter().rev().zip(b.iter().rev()).skip(same).take_while(|(a, b)| a == b).count()
}

/// Takes in the value's last bits, a newline from `echo` and the padding, if the base64 ends there.
fn base64_end(text: Text, at: usize) -> Answer<usize> {
    static PADDING: Class = Class::of("=");
    let end = text.run(at, &ANY_BASE64, 4)?;
    if end - at == 4 { Ok(at) } else { text.run(end, &PADDING, 2) }
}

/// If an encoder broke its line at `at`, where the next line's text begins.
fn skip_wrap(text: Text, at: usize) -> Answer<Option<usize>> {
    const DIGEST: usize = 64;
    static BREAK: Class = Class::of("\r\n\t ");
    let byte = text.at(at)?;
    if !(BREAK.has(byte) || byte == b'\\') || !ends_long_run(text, at) || at - text.run_back(at, &HEX, DIGEST) == DIGEST
    {
        return Ok(None);
    }
    let mut next = text.run(at, &BREAK, 32)?;
    for escaped in ["\\r", "\\n"] {
        next += if text.has(next, escaped)? { 2 } else { 0 };
    }
    Ok((next > at && text.at(next)? != 0).then_some(next))
}

/// Calls `visit` with the end of every run that may be a wrapped line and ends after `start`.
#[inline(never)]
pub(super) fn each_line_wrap(text: Text, start: usize, mut visit: impl FnMut(usize)) {
    // Each such run holds three samples in a row, and little else does: a commit hash cannot.
    const STRIDE: usize = SHORTEST_WRAPPED_LINE / 4;
    let first = start.saturating_sub(SHORTEST_WRAPPED_LINE);
    let (mut history, mut end) = (u32::MAX, 0);
    for (index, sample) in text.bytes[first..].windows(STRIDE + 1).step_by(STRIDE).enumerate() {
        let at = first + index * STRIDE;
        history = history << 1 | u32::from(!may_be_base64(sample.as_chunks().0[0]));
        if history & 0b111 == 0 && at >= end {
            end = at + text.bytes[at..].iter().take_while(|&&byte| ANY_BASE64.has(byte)).count();
            if ends_long_run(text, end) {
                visit(end);
            }
        }
    }
}

/// Rules out the commonest separators only, which is quicker than the whole truth.
fn may_be_base64(bytes: [u8; 16]) -> bool {
    let bytes = u8x16::new(bytes);
    let is = |byte| bytes.simd_eq(u8x16::splat(byte));
    (bytes.min(u8x16::splat(b'*')).simd_eq(bytes) | is(b'.') | is(b':')).none()
}

fn ends_long_run(text: Text, at: usize) -> bool {
    let line = at.checked_sub(SHORTEST_WRAPPED_LINE).map(|start| &text.bytes[start..at]);
    line.is_some_and(|line| line.iter().all(|&byte| ANY_BASE64.has(byte)))
}
