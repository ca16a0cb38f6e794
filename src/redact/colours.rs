//! Keeps a stream twice: as it came, and without the colour codes that could hide a secret.

const ESCAPE: u8 = 0x1b;
const LONGEST_CODE: usize = 48;
/// Beyond this many bytes of codes in a row, they count as text, which bounds what is held.
const LONGEST_STREAK: usize = 128;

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
    streak: usize,
    /// How much of `raw` has been written or dropped.
    done: usize,
}

enum Sequence {
    Code(usize),
    Incomplete,
    Other,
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
        self.raw.extend_from_slice(input);
        let mut last = self.codes.last().copied().unwrap_or_default();
        let mut rest = &self.raw[self.text.len() + last.removed as usize..];
        while let Some(plain) = memchr::memchr(ESCAPE, rest) {
            self.text.extend_from_slice(&rest[..plain]);
            rest = &rest[plain..];
            let at = self.text.len() as u32;
            let streak = if at == last.at { self.streak } else { 0 };
            match sequence(rest) {
                Sequence::Code(length) if streak < LONGEST_STREAK => {
                    last = Code { at, removed: last.removed + length as u32 };
                    self.codes.push(last);
                    self.streak = streak + length;
                    rest = &rest[length..];
                }
                Sequence::Incomplete if !ended => return,
                _ => {
                    self.text.push(ESCAPE);
                    rest = &rest[1..];
                }
            }
        }
        self.text.extend_from_slice(rest);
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

/// Colours, the erase code that `grep` and `gcc` put after each, and the first half of `tput sgr0`.
fn sequence(bytes: &[u8]) -> Sequence {
    match bytes {
        [_, b'[', rest @ ..] => {
            let is_parameter = |byte: &&u8| (b'0'..=b';').contains(byte);
            let length = rest.iter().take(LONGEST_CODE).take_while(is_parameter).count();
            match rest.get(length) {
                Some(b'm' | b'K') => Sequence::Code(length + 3),
                Some(_) => Sequence::Other,
                None => Sequence::Incomplete,
            }
        }
        [_, b'(', b'B', ..] => Sequence::Code(3),
        [_] | [_, b'('] => Sequence::Incomplete,
        _ => Sequence::Other,
    }
}
