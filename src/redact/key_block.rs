//! Private-key blocks. A header with no key after it masks nothing, and a block with no footer
//! ends where its base64 does, so neither can swallow the rest of a log.

use super::text::{Answer, BASE64, Class, Scan, Tail, Text};

pub(super) const HEADER: &str = "-----BEGIN";
const FOOTER: &str = "-----END";
/// Room between two stretches of key for log prefixes, quoting and armour headers.
const LONGEST_GAP: usize = 256;
const LINES_BEFORE_KEY: usize = 5;
/// A short last line and a checksum may come before the footer.
const LINES_BEFORE_FOOTER: usize = 3;

enum Next {
    Key { end: usize, lines_away: usize },
    Footer { end: usize },
    Nothing,
}

pub(super) fn find(text: Text, start: usize, found: &mut Scan) -> Answer {
    found.claim = Some(start);
    if let Some(header_end) = armour_line(text, start, HEADER)?
        && let Next::Key { end, .. } = next(text, header_end, LINES_BEFORE_KEY)?
    {
        found.mask(start..end, Some(Tail::KeyBlock));
    }
    Ok(())
}

/// Moves `end`, which follows a byte of the key, to the end of the block.
pub(super) fn follow(text: Text, end: &mut usize) -> Answer {
    loop {
        while BASE64.has(text.at(*end)?) {
            *end += 1;
        }
        match next(text, *end, LINES_BEFORE_FOOTER)? {
            Next::Key { end: key_end, lines_away: ..=2 } => *end = key_end,
            Next::Footer { end: footer_end } => {
                *end = footer_end;
                return Ok(());
            }
            _ => return Ok(()),
        }
    }
}

fn armour_line(text: Text, start: usize, opening: &str) -> Answer<Option<usize>> {
    static LABEL: Class = Class::of("A-Z0-9 _");
    if !text.has(start, opening)? {
        return Ok(None);
    }
    let end = text.run(start + opening.len(), &LABEL, 64)?;
    let label = &text.bytes[start..end];
    let private = label.ends_with(b"PRIVATE KEY") || label.ends_with(b"PRIVATE KEY BLOCK");
    Ok((private && text.has(end, "-----")?).then_some(end + 5))
}

fn next(text: Text, from: usize, most_lines: usize) -> Answer<Next> {
    let (mut lines_away, mut length, mut kinds) = (0, 0, [false; 3]);
    for at in from..from + LONGEST_GAP {
        let byte = text.at(at)?;
        if BASE64.has(byte) {
            length += 1;
            kinds[0] |= byte.is_ascii_uppercase();
            kinds[1] |= byte.is_ascii_lowercase();
            kinds[2] |= byte.is_ascii_digit();
            let letters = kinds[0] || kinds[1];
            if (length >= 48 && letters) || (length >= 24 && kinds == [true; 3]) {
                return Ok(Next::Key { end: at + 1, lines_away });
            }
            continue;
        }
        (length, kinds) = (0, [false; 3]);
        lines_away += usize::from(byte == b'\n');
        if lines_away > most_lines {
            break;
        }
        if let Some(end) = armour_line(text, at, FOOTER)? {
            return Ok(Next::Footer { end });
        }
    }
    Ok(Next::Nothing)
}
