//! Keeps a command's output from setting the clipboard, and from passing for Palisade's own words.

const OURS: &[u8] = b"palisade";
const NOT_OURS: &[u8] = b" (in the run)";
const ESCAPE: u8 = 0x1b;

/// Filters one stream that a person reads, however it is cut into pieces. It holds nothing back.
#[derive(Default)]
pub(super) struct Screen {
    sequence: Sequence,
    line: Line,
    /// The stream may have changed the terminal's style.
    pub has_escaped: bool,
}

/// Where in an escape sequence the stream is.
#[derive(Default, Clone, Copy, PartialEq)]
enum Sequence {
    #[default]
    None,
    Escape,
    /// The first byte of the same control in UTF-8.
    Lead,
    Control,
    /// An operating system command, with its number so far.
    Command(u32),
    CommandText,
}

#[derive(Clone, Copy, PartialEq)]
enum Line {
    /// It has shown this many letters of our name, and nothing else.
    Start(usize),
    Other,
}

impl Default for Line {
    fn default() -> Self {
        Self::Start(0)
    }
}

impl Screen {
    pub(super) fn push(&mut self, mut input: &[u8]) -> Vec<u8> {
        let mut output = Vec::with_capacity(input.len());
        loop {
            if self.sequence == Sequence::None && self.line == Line::Other {
                let plain = input.iter().position(|byte| matches!(*byte, b'\n' | b'\r' | ESCAPE | 0xc2));
                let (text, rest) = input.split_at(plain.unwrap_or(input.len()));
                output.extend_from_slice(text);
                input = rest;
            }
            let Some((&byte, rest)) = input.split_first() else { return output };
            self.sequence = self.next(byte, &mut output);
            self.has_escaped |= matches!(byte, ESCAPE | 0x90..=0x9f);
            output.push(byte);
            input = rest;
        }
    }

    /// Adds to `output` what has to come before `byte`.
    fn next(&mut self, byte: u8, output: &mut Vec<u8>) -> Sequence {
        match (self.sequence, byte) {
            (_, ESCAPE) => Sequence::Escape,
            (_, 0xc2) => Sequence::Lead,
            (Sequence::Escape, b']') | (Sequence::Lead, 0x9d) => Sequence::Command(0),
            (Sequence::Escape, b'[' | b' '..=b'/') => Sequence::Control,
            (Sequence::Escape, 0..b' ') => Sequence::Escape,
            (Sequence::Control, b' '..=b'?') => Sequence::Control,
            (Sequence::Command(number), b'0'..=b'9') => {
                Sequence::Command(number.saturating_mul(10).saturating_add(u32::from(byte - b'0')))
            }
            // 52 sets or reads the clipboard. No terminal knows the number that these digits make of it.
            (Sequence::Command(52), b';') => {
                output.extend_from_slice(b"000");
                Sequence::CommandText
            }
            (Sequence::Command(_) | Sequence::CommandText, 0x07 | 0x18 | 0x1a) => Sequence::None,
            // Terminals pass over the other controls.
            (Sequence::Command(number), 0..b' ') => Sequence::Command(number),
            (Sequence::Command(_) | Sequence::CommandText, b' '..) => Sequence::CommandText,
            (Sequence::Escape | Sequence::Control, b' '..) => Sequence::None,
            _ => {
                self.show(byte, output);
                Sequence::None
            }
        }
    }

    fn show(&mut self, byte: u8, output: &mut Vec<u8>) {
        self.line = match (self.line, byte) {
            (_, b'\n' | b'\r') => Line::Start(0),
            (Line::Start(shown), b':') if shown == OURS.len() => {
                output.extend_from_slice(NOT_OURS);
                Line::Other
            }
            (Line::Start(shown), _) if OURS.get(shown) == Some(&byte) => Line::Start(shown + 1),
            _ => Line::Other,
        };
    }
}
