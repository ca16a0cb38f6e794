//! The ways in which programs write a value out: encoded, escaped, quoted, re-joined.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};

use super::{colours::Uncoloured, literals, names::is_ordinary, text::URL_SAFE};

/// A shorter line of a multi-line value is masked only as part of the whole.
const SHORTEST_LINE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spelling {
    /// As it is. A test runner may cut either end off.
    Plain,
    /// The characters that the value alone decides. A few more may close the encoding.
    Base64,
    Other,
}

/// How one encoder writes the characters that it does not leave alone.
type Escape = fn(char, &mut Vec<u8>);

#[rustfmt::skip]
const ESCAPES: &[Escape] = &[
    // URLs: strict, with lower-case digits, paths, JavaScript's components, forms.
    |c, out| percent(c, ".~", out),
    |c, out| { let from = out.len(); percent(c, ".~", out); out[from..].make_ascii_lowercase() },
    |c, out| percent(c, ".~/", out),
    |c, out| percent(c, ".~!*'()", out),
    |c, out| if c == ' ' { out.push(b'+') } else { percent(c, ".~", out) },
    |c, out| if c == ' ' { out.push(b'+') } else { percent(c, ".*", out) },
    // GitHub's workflow commands: their message, and their properties.
    |c, out| if "%\r\n".contains(c) { percent(c, "", out) } else { verbatim(c, out) },
    |c, out| if "%\r\n:,".contains(c) { percent(c, "", out) } else { verbatim(c, out) },
    // JSON inside another JSON string.
    |c, out| {
        let mut once = Vec::new();
        backslash(c, "\"\\", &mut once);
        String::from_utf8_lossy(&once).chars().for_each(|c| backslash(c, "\"\\", out))
    },
    // Shells: the two ways out of single quotes, double quotes, `printf %q`.
    |c, out| if c == '\'' { out.extend(b"'\\''") } else { verbatim(c, out) },
    |c, out| if c == '\'' { out.extend(b"'\"'\"'") } else { verbatim(c, out) },
    |c, out| backslash(c, "\"\\$`", out),
    |c, out| backslash(c, " !\"$&'()*,;<>?[\\]^`{|}", out),
    // Palisade's own, when a message quotes what was typed.
    |c, out| out.extend(crate::base::text::printable(c.encode_utf8(&mut [0; 4])).bytes()),
];

/// Calls `emit` with each spelling of `value`. Some may come twice.
pub(super) fn each(value: &[u8], mut emit: impl FnMut(&[u8], Spelling)) {
    each_of_one_reading(value, &mut emit);
    if str::from_utf8(value).is_err() {
        each_of_one_reading(encoding_rs::mem::decode_latin1(value).as_bytes(), &mut emit);
    }
}

/// Base64 and hex.
pub(super) fn each_encoding(value: &[u8], emit: &mut impl FnMut(&[u8], Spelling)) {
    for offset in 0..3 {
        let mut encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], value].concat()).into_bytes();
        let decided = (offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6;
        emit(&encoded[decided.clone()], Spelling::Base64);
        if memchr::memchr2(b'+', b'/', &encoded).is_some() {
            for byte in &mut encoded {
                *byte = match *byte {
                    b'+' => b'-',
                    b'/' => b'_',
                    other => other,
                };
            }
            emit(&encoded[decided], Spelling::Base64);
        }
    }

    let mut out: Vec<_> = value.iter().flat_map(|&byte| hex(byte)).collect();
    emit(&out, Spelling::Other);
    out.make_ascii_lowercase();
    emit(&out, Spelling::Other);
}

fn each_of_one_reading(value: &[u8], emit: &mut impl FnMut(&[u8], Spelling)) {
    emit(value, Spelling::Plain);
    each_encoding(value, emit);
    if value.iter().all(|&byte| URL_SAFE.has(byte) || byte == b'.') {
        return;
    }
    let text = String::from_utf8_lossy(value);
    let is_special = |letter: char| !u8::try_from(letter).is_ok_and(|byte| URL_SAFE.has(byte));
    let special: Vec<_> = text.char_indices().filter(|&(_, letter)| is_special(letter)).collect();
    for literal in literals::of(&text) {
        emit(literal.as_bytes(), Spelling::Other);
    }
    let (mut out, mut previous) = (Vec::with_capacity(value.len() * 3), Vec::new());
    for escape in ESCAPES {
        out.clear();
        let mut copied = 0;
        for &(at, letter) in &special {
            out.extend_from_slice(text[copied..at].as_bytes());
            escape(letter, &mut out);
            copied = at + letter.len_utf8();
        }
        out.extend_from_slice(text[copied..].as_bytes());
        if out != value && out != previous {
            emit(&out, Spelling::Other);
            previous.clone_from(&out);
        }
    }
    if value.contains(&0x1b) {
        emit(Uncoloured::of(value).text(), Spelling::Other);
    }
    if value.contains(&b'\n') {
        each_by_lines(value, emit);
    }
}

fn each_by_lines(value: &[u8], emit: &mut impl FnMut(&[u8], Spelling)) {
    let lines: Vec<_> = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).collect();
    for separator in ["\n", "\r\n", " ", "\\n", "\\r\\n", ""] {
        emit(&lines.join(separator.as_bytes()), Spelling::Other);
    }
    // The secret fields of a JSON document are values of their own. Its other lines are syntax.
    if !value.starts_with(b"{") {
        for line in lines {
            if line.len() >= SHORTEST_LINE && !line.starts_with(b"-----") && !is_ordinary(line) {
                emit(line, Spelling::Plain);
            }
        }
    }
}

fn hex(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789ABCDEF"[usize::from(digit)])
}

fn verbatim(letter: char, out: &mut Vec<u8>) {
    out.extend(letter.encode_utf8(&mut [0; 4]).as_bytes());
}

fn percent(letter: char, kept: &str, out: &mut Vec<u8>) {
    if kept.contains(letter) {
        return verbatim(letter, out);
    }
    for byte in letter.encode_utf8(&mut [0; 4]).bytes() {
        out.push(b'%');
        out.extend(hex(byte));
    }
}

fn backslash(letter: char, escaped: &str, out: &mut Vec<u8>) {
    match letter {
        '\n' => out.extend(b"\\n"),
        '\r' => out.extend(b"\\r"),
        '\t' => out.extend(b"\\t"),
        ..' ' => out.extend(format!("\\u{:04x}", letter as u8).as_bytes()),
        _ if escaped.contains(letter) => out.extend([b'\\', letter as u8]),
        _ => verbatim(letter, out),
    }
}
