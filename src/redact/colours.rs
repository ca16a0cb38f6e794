//! Keeps a stream twice: as it came, and without the colour codes that could hide a secret.
//!
//! Codes lie a few bytes apart, at random, so the cost here is in mispredicted branches. The loops
//! do a fixed amount of work in each step, and let the next step overwrite the excess.

use std::ops::Range;

use wide::u8x16;

use crate::sys::cpu::with_newer_instructions;

const ESCAPE: u8 = 0x1b;
/// Bytes are searched by the block. No code is longer than one.
const BLOCK: usize = 64;
/// The least that is copied at once, and so the padding of the buffers while they are worked on.
const OVERSHOOT: usize = 128;
/// Further codes in a row count as text, which bounds what is held.
const MOST_IN_A_ROW: usize = 8;

/// A code that stood before `text[at]`.
#[derive(Clone, Copy, Default)]
struct Code {
    at: u32,
    /// The length of this code and of all before it.
    removed: u32,
}

#[derive(Default)]
pub(super) struct Uncoloured {
    raw: Vec<u8>,
    text: Vec<u8>,
    codes: Vec<Code>,
    /// Room for [`find_escapes`].
    escapes: Vec<u32>,
    /// How much of `raw` has been written or dropped.
    done: usize,
}

impl Uncoloured {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let mut all = Self::default();
        all.extend(bytes, true);
        all
    }

    pub(super) fn text(&self) -> &[u8] {
        &self.text
    }

    pub(super) fn extend(&mut self, input: &[u8], ended: bool) {
        with_newer_instructions(
            #[inline(always)]
            || self.separate(input, ended),
        );
    }

    #[inline(always)]
    fn separate(&mut self, input: &[u8], ended: bool) {
        self.raw.extend_from_slice(input);
        let (length, mut removed) = (self.raw.len(), self.removed_before(self.codes.len()));
        let (mut from, mut end) = (self.text.len() + removed, length);
        self.raw.resize(length + OVERSHOOT, 0);
        self.text.resize(length + OVERSHOOT - removed, 0);
        let (raw, text, mut codes) = (&self.raw[..], &mut self.text[..], std::mem::take(&mut self.codes));
        for &start in find_escapes(raw, from..length, &mut self.escapes) {
            let (start, at) = (start as usize, start - removed as u32);
            let row = codes.last_chunk::<MOST_IN_A_ROW>();
            match code_length(raw[start..].first_chunk().expect("it is padded")) {
                Ok(size) if row.is_none_or(|row| row[0].at != at) => {
                    copy(&raw[from..], &mut text[from - removed..], start - from);
                    (from, removed) = (start + size, removed + size);
                    codes.push(Code { at, removed: removed as u32 });
                }
                Err(stop) if start + stop == length && !ended => end = start,
                _ => {}
            }
        }
        copy(&raw[from..], &mut text[from - removed..], end - from);
        self.codes = codes;
        self.raw.truncate(length);
        self.text.truncate(end - removed);
    }

    fn removed_before(&self, code: usize) -> usize {
        self.codes[..code].last().map_or(0, |code| code.removed as usize)
    }

    fn codes_up_to(&self, position: usize) -> usize {
        self.codes.partition_point(|code| code.at as usize <= position)
    }

    /// Writes everything that came before `text[position]`.
    pub(super) fn copy_until(&mut self, position: usize, output: &mut Vec<u8>) {
        let end = position + self.removed_before(self.codes_up_to(position));
        if end > self.done {
            output.extend_from_slice(&self.raw[self.done..end]);
            self.done = end;
        }
    }

    /// Drops the text before `text[position]` and writes its codes, so that colours still end.
    pub(super) fn drop_until(&mut self, position: usize, output: &mut Vec<u8>) {
        let count = self.codes_up_to(position);
        let end_of = |code: &Code| (code.at + code.removed) as usize;
        for index in self.codes.partition_point(|code| end_of(code) <= self.done)..count {
            let code = &self.codes[index];
            let start = code.at as usize + self.removed_before(index);
            output.extend_from_slice(&self.raw[start..end_of(code)]);
        }
        self.done = self.done.max(position + self.removed_before(count));
    }

    /// Frees the first `length` bytes of the text, which must have been written or dropped.
    pub(super) fn forget(&mut self, length: usize) {
        let count = self.codes.partition_point(|code| (code.at as usize) < length);
        let removed = self.removed_before(count);
        self.raw.drain(..length + removed);
        self.text.drain(..length);
        self.codes.drain(..count);
        for code in &mut self.codes {
            code.at -= length as u32;
            code.removed -= removed as u32;
        }
        self.done -= length + removed;
    }
}

#[inline(always)]
fn copy(from: &[u8], to: &mut [u8], length: usize) {
    *to.first_chunk_mut().expect("it is padded") = *from.first_chunk::<OVERSHOOT>().expect("it is padded");
    if length > OVERSHOOT {
        to[OVERSHOOT..length].copy_from_slice(&from[OVERSHOOT..length]);
    }
}

#[inline(always)]
fn find_escapes<'a>(padded: &[u8], range: Range<usize>, places: &'a mut Vec<u32>) -> &'a [u32] {
    places.resize(places.len().max(range.len() + BLOCK), 0);
    let escapes = |&part| u64::from(u8x16::new(part).simd_eq(u8x16::splat(ESCAPE)).to_bitmask());
    let blocks = padded[range.start..].as_chunks::<BLOCK>().0;
    let mut count = 0;
    for (start, block) in range.step_by(BLOCK).zip(blocks) {
        // Spelled out here and below, because a build for size unrolls no loop.
        let parts = block.as_chunks().0;
        let mut bits =
            escapes(&parts[0]) | escapes(&parts[1]) << 16 | escapes(&parts[2]) << 32 | escapes(&parts[3]) << 48;
        let mut next = count;
        count += bits.count_ones() as usize;
        loop {
            let mut lowest = || {
                let place = start as u32 + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
                place
            };
            *places[next..].first_chunk_mut().expect("it is padded") =
                [lowest(), lowest(), lowest(), lowest(), lowest(), lowest()];
            if bits == 0 {
                break;
            }
            next += 6;
        }
    }
    &places[..count]
}

/// The length of the code that starts `block`, or else the index of the byte that spoils it. Codes
/// are colours, the erasing that `grep` and `gcc` put after each, and a half of `tput sgr0`.
#[inline(always)]
fn code_length(block: &[u8; BLOCK]) -> Result<usize, usize> {
    match block {
        [_, b'[', rest @ ..] => {
            let mut last = 2;
            for &part in rest.as_chunks().0 {
                let offsets = u8x16::new(part) - u8x16::splat(b'0');
                let parameters = offsets.min(u8x16::splat(b';' - b'0')).simd_eq(offsets);
                let count = parameters.to_bitmask().trailing_ones() as usize;
                last += count;
                if count < part.len() {
                    break;
                }
            }
            if matches!(block[last], b'm' | b'K') { Ok(last + 1) } else { Err(last) }
        }
        [_, b'(', b'B', ..] => Ok(3),
        [_, b'(', ..] => Err(2),
        _ => Err(1),
    }
}
