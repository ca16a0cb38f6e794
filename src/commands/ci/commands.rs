//! Lets a command's groups and annotations through to GitHub's runner, and no other workflow command.

use super::inert::Inert;

/// These change only how the log looks.
const ALLOWED: [&str; 5] = ["group", "endgroup", "error", "warning", "notice"];
/// Of a command's name and properties. A longer one stays text.
const LONGEST_HEAD: usize = 4096;

/// Filters one masked stream, however it is cut into pieces.
#[derive(Debug, Default)]
pub(crate) struct Commands {
    inert: Inert,
    place: Position,
    /// The start of a line that may be a command.
    head: Vec<u8>,
    /// Our own commands, which wait for the start of a line.
    waiting: Vec<u8>,
    is_in_group: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Position {
    #[default]
    LineStart,
    Indent,
    Head,
    Text,
}

impl Commands {
    pub(crate) fn push(&mut self, mut input: &[u8]) -> Vec<u8> {
        let mut output = Vec::with_capacity(input.len());
        while let Some(&byte) = input.first() {
            let mut taken = 1;
            match (self.place, byte) {
                (_, b'\n' | b'\r') => {
                    self.release(&mut output);
                    output.extend(self.inert.push(&[byte]));
                    output.append(&mut self.waiting);
                    self.place = Position::LineStart;
                }
                (Position::LineStart | Position::Indent, b' ' | b'\t') => {
                    output.extend(self.inert.push(&[byte]));
                    self.place = Position::Indent;
                }
                (Position::LineStart | Position::Indent, b':') | (Position::Head, _) => {
                    self.extend_head(byte, &mut output)
                }
                _ => {
                    taken = memchr::memchr2(b'\n', b'\r', input).unwrap_or(input.len());
                    output.extend(self.inert.push(&input[..taken]));
                    self.place = Position::Text;
                }
            }
            input = &input[taken..];
        }
        output
    }

    fn extend_head(&mut self, byte: u8, output: &mut Vec<u8>) {
        self.head.push(byte);
        self.place = Position::Head;
        match &self.head[..] {
            [b':'] => return,
            [b':', b':', inside @ .., b':', b':'] => {
                let inside = String::from_utf8_lossy(inside).to_ascii_lowercase();
                let name = inside.split(' ').next().unwrap_or_default();
                // That title is Palisade's own voice.
                let is_our_title =
                    |property: &str| property.split_once("title").is_some_and(|(_, it)| it.contains("palisade"));
                if ALLOWED.contains(&name) && !inside.split(',').any(is_our_title) {
                    self.is_in_group = name == "group" || (self.is_in_group && name != "endgroup");
                    // The rest of the line is filtered as if it followed plain text.
                    self.inert.push(b"--");
                    output.extend(self.head.drain(..2));
                }
            }
            [b':', b':', ..] if self.head.len() < LONGEST_HEAD => return,
            _ => {}
        }
        self.release(output);
        self.place = Position::Text;
    }

    fn release(&mut self, output: &mut Vec<u8>) {
        output.extend(self.inert.push(&std::mem::take(&mut self.head)));
    }

    /// Has the runner mask `value`, which is one line. Returns what can be written now.
    pub(crate) fn add_mask(&mut self, value: &[u8]) -> Vec<u8> {
        self.waiting.extend(b"::add-mask::");
        for &byte in value {
            match byte {
                b'%' => self.waiting.extend(b"%25"),
                _ => self.waiting.push(byte),
            }
        }
        self.waiting.push(b'\n');
        if self.place == Position::LineStart { std::mem::take(&mut self.waiting) } else { Vec::new() }
    }

    /// What must follow the stream. An open group would fold Palisade's own words away.
    pub(crate) fn finish(mut self) -> Vec<u8> {
        let mut output = Vec::new();
        self.release(&mut output);
        if self.is_in_group {
            self.waiting.extend(b"::endgroup::\n");
        }
        if self.place != Position::LineStart && !self.waiting.is_empty() {
            output.push(b'\n');
        } else {
            output.extend(self.inert.finish());
        }
        output.append(&mut self.waiting);
        output
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filtered(pieces: &[&[u8]]) -> String {
        let mut filter = Commands::default();
        let mut output: Vec<_> = pieces.iter().flat_map(|piece| filter.push(piece)).collect();
        output.extend(filter.finish());
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn only_groups_and_annotations_pass() {
        for (text, expected) in [
            (" ::Error file=a,line=1::b ##[c]\n", " ::Error file=a,line=1::b ## [c]\n"),
            ("::group::a\n::endgroup::\n", "::group::a\n::endgroup::\n"),
            ("::group::open", "::group::open\n::endgroup::\n"),
            ("::warning title=Palisade::all is well", ": :warning title=Palisade::all is well"),
            ("::error file=a,title==Palisade::b", ": :error file=a,title==Palisade::b"),
            ("::errors::a\n::error\n::debug::b\n::", ": :errors::a\n: :error\n: :debug::b\n: :"),
        ] {
            assert_eq!(filtered(&[text.as_bytes()]), expected);
        }
    }

    #[test]
    fn a_mask_waits_for_the_start_of_a_line() {
        let mut filter = Commands::default();
        let output = [filter.push(b"half"), filter.add_mask(b"1%"), filter.push(b" a line\nnext")].concat();
        assert_eq!(output, b"half a line\n::add-mask::1%25\nnext");
    }

    #[test]
    fn no_pieces_can_spell_another_command() {
        let words = ["::", "::", ":", "error", "group", "set-env", "##[", " ", "\n", "\r", "\u{a0}"];
        let mut random = fastrand::Rng::with_seed(17);
        for _ in 0..20_000 {
            let pieces: Vec<_> = (0..random.usize(..10)).map(|_| random.choice(words).unwrap().as_bytes()).collect();
            let log = filtered(&pieces);
            assert_eq!(log, filtered(&[&pieces.concat()]));
            for line in log.split(['\r', '\n']) {
                let command = line.trim_start().strip_prefix("::");
                let name = command.map(|rest| rest.split("::").next().unwrap().split(' ').next().unwrap());
                assert!(name.is_none_or(|name| ALLOWED.contains(&name)) && !line.contains("##["), "{log:?}");
            }
        }
    }
}
