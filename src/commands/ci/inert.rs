//! Keeps a command's output from being read as workflow commands by GitHub's runner.
//!
//! The runner obeys a line that starts with `::` after any white space, or has `##[` anywhere.
//! Its own switch, `stop-commands`, is one flag for two streams that it reads in no fixed order,
//! so it can lose a race. A space in the marker needs no order, and holds nothing back.

/// At the start of a stream, each would make the runner decode the rest as UTF-16 or UTF-32.
const BYTE_ORDER_MARKS: [&[u8]; 3] = [b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff"];

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Seen {
    /// Nothing on this line that is certain not to be white space.
    #[default]
    Blank,
    LeadingColon,
    Hash,
    Hashes,
    Text,
}

/// Filters one stream, however it is cut into pieces.
#[derive(Debug, Default)]
pub(crate) struct Inert {
    seen: Seen,
    head: Vec<u8>,
}

impl Inert {
    pub(crate) fn push(&mut self, input: &[u8]) -> Vec<u8> {
        let mut output = Vec::with_capacity(input.len());
        let mut copied = 0;
        for (at, &byte) in input.iter().enumerate() {
            let ends_a_mark = self.head.len() < 4 && {
                self.head.push(byte);
                BYTE_ORDER_MARKS.contains(&&*self.head)
            };
            let ends_a_marker = matches!((self.seen, byte), (Seen::LeadingColon, b':') | (Seen::Hashes, b'['));
            if ends_a_mark || ends_a_marker {
                output.extend_from_slice(&input[copied..at]);
                output.push(b' ');
                copied = at;
            }
            self.seen = match (self.seen, byte) {
                (_, b'\n' | b'\r') => Seen::Blank,
                (Seen::Hash | Seen::Hashes, b'#') => Seen::Hashes,
                (_, b'#') => Seen::Hash,
                (Seen::Blank, b':') => Seen::LeadingColon,
                (Seen::Blank, _) if !byte.is_ascii_graphic() => Seen::Blank,
                _ => Seen::Text,
            };
        }
        output.extend_from_slice(&input[copied..]);
        output
    }

    /// What must follow the stream so that the next command cannot complete a marker.
    pub(crate) fn finish(&self) -> &'static [u8] {
        let begins_a_mark = !self.head.is_empty() && BYTE_ORDER_MARKS.iter().any(|mark| mark.starts_with(&self.head));
        if begins_a_mark || !matches!(self.seen, Seen::Blank | Seen::Text) { b"\n" } else { b"" }
    }
}

/// `text` with its markers broken.
pub(crate) fn inert(text: &str) -> String {
    String::from_utf8_lossy(&Inert::default().push(text.as_bytes())).into_owned()
}

/// The same JSON value, spelled so that it holds no marker.
pub(crate) fn inert_json(json: &str) -> String {
    json.replace("##[", "##\\u005b")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_markers_change() {
        for (text, expected) in [
            ("::error::x", ": :error::x"),
            ("a\r \u{a0}\t::add-mask::x", "a\r \u{a0}\t: :add-mask::x"),
            ("see ###[group]x", "see ### [group]x"),
            ("test a::b ... #[test] ## [x]\n:", "test a::b ... #[test] ## [x]\n:"),
        ] {
            assert_eq!(inert(text), expected);
        }
        let json = inert_json(r###""##[x]""###);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), "##[x]");
        assert!(!json.contains("##["));
    }

    #[test]
    fn no_commands_in_any_pieces_can_spell_a_marker() {
        let words: [&[u8]; 12] =
            [b":", b":", b"#", b"#", b"[", b"\n", b"\r", b" ", b"\xc2\x85", b"\xff", b"\xfe", b"\0"];
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..20_000 {
            let mut log = Vec::new();
            for _command in 0..3 {
                let pieces: Vec<_> = (0..random.usize(..6)).map(|_| words[random.usize(..words.len())]).collect();
                let mut filter = Inert::default();
                let output: Vec<_> = pieces.iter().flat_map(|piece| filter.push(piece)).collect();
                assert_eq!(output, Inert::default().push(&pieces.concat()));
                log.extend(output.iter().chain(filter.finish()));
            }
            assert!(!BYTE_ORDER_MARKS.iter().any(|mark| log.starts_with(mark)), "{log:?}");
            for line in String::from_utf8_lossy(&log).split(['\r', '\n']) {
                assert!(!line.trim_start().starts_with("::") && !line.contains("##["), "{log:?}");
            }
        }
    }
}
