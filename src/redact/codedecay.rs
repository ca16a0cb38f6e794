//! What CodeDecay masks: any value at all under a few names, some short token shapes, and e-mail addresses.
//!
//! Unlike `contexts`, nothing here asks whether a value looks like a secret.

use super::text::{ALNUM, Answer, Class, Run, Scan, Tail, Text};

/// What stands in for an e-mail address.
pub(super) const ADDRESS_MARKER: &str = "[redacted-email]";

#[rustfmt::skip]
const NAMES: [&str; 16] = [
    "token", "access_token", "refresh_token", "apikey", "api_key", "api-key", "client_secret", "secret",
    "password", "passwd", "session", "cookie", "privatekey", "private_key", "private-key", "authorization",
];
/// A prefix, what follows it, and the least of that.
static SHAPES: [(&str, &Class, usize); 8] = [
    ("sk-", &ALNUM, 16),
    ("ghp_", &ALNUM, 20),
    ("github_pat_", &WORD, 20),
    ("xoxa-", &SLACK, 10),
    ("xoxb-", &SLACK, 10),
    ("xoxp-", &SLACK, 10),
    ("xoxr-", &SLACK, 10),
    ("xoxs-", &SLACK, 10),
];
const LONGEST_GAP: usize = 4096;
const LONGEST_MAILBOX: usize = 100;
const LONGEST_DOMAIN: usize = 255;

static WORD: Class = Class::of("A-Za-z0-9_");
static SLACK: Class = Class::of("A-Za-z0-9-");
static VALUE: Class = Class::except(" ").with("\x01-\x08\x0e-\x1f\x7f", true);
static IN_DOUBLE_QUOTES: Class = Class::except("\"\\");
static IN_SINGLE_QUOTES: Class = Class::except("'\\");
static ESCAPED: Class = Class::except("");
static BEARER: Class = Class::of("A-Za-z0-9._~+/=-");
static MAILBOX: Class = Class::of("A-Za-z0-9._%+-");
static DOMAIN: Class = Class::of("A-Za-z0-9.-");

/// Moves `cursor` to the first undecided place, and returns the first byte that may yet be masked.
/// `addresses` gets the start of each e-mail address.
pub(super) fn scan(text: Text, cursor: &mut usize, found: &mut Scan, addresses: &mut Vec<usize>) -> usize {
    while let Some(&byte) = text.bytes.get(*cursor) {
        let answer = match byte {
            b'@' => find_address(text, *cursor, found, addresses),
            _ if byte.is_ascii_alphabetic() && !WORD.has(text.before(*cursor)) => find_at_word(text, *cursor, found),
            _ => Ok(()),
        };
        if answer.is_err() {
            break;
        }
        *cursor += 1;
    }
    if text.ended { *cursor } else { text.run_back(*cursor, &MAILBOX, LONGEST_MAILBOX) }
}

fn find_at_word(text: Text, at: usize, found: &mut Scan) -> Answer {
    for (prefix, class, least) in SHAPES {
        let body = at + prefix.len();
        if text.has(at, prefix)? && text.run(body, class, least)? == body + least {
            found.mask(at..body + least, Some(Tail::Run(Run::of(class))));
        }
    }
    if has_in_any_case(text, at, "bearer")? {
        let end = at + "bearer".len();
        let start = after_spaces(text, end)?;
        if start > end {
            mask_run(text, after_quote(text, start)?, Run::of(&BEARER), found)?;
        }
    }
    for name in NAMES {
        if has_in_any_case(text, at, name)? {
            find_value(text, at + name.len(), found)?;
        }
    }
    Ok(())
}

fn has_in_any_case(text: Text, at: usize, word: &str) -> Answer<bool> {
    for (offset, letter) in word.bytes().enumerate() {
        if text.at(at + offset)?.to_ascii_lowercase() != letter {
            return Ok(false);
        }
    }
    Ok(true)
}

fn find_value(text: Text, name_end: usize, found: &mut Scan) -> Answer {
    let is_quoted_name = matches!(text.at(name_end)?, b'"' | b'\'');
    let separator = after_quote(text, after_spaces(text, name_end + usize::from(is_quoted_name))?)?;
    if !matches!(text.at(separator)?, b':' | b'=') {
        return Ok(());
    }
    let start = after_spaces(text, separator + 1)?;
    let opener = text.at(start)?;
    if text.has(separator + 1, "' ")? {
        mask_run(text, separator + 3, Run::of(&VALUE), found)?;
    } else if let b'"' | b'\'' = opener {
        let class = if opener == b'"' { &IN_DOUBLE_QUOTES } else { &IN_SINGLE_QUOTES };
        mask_run(text, start + 1, Run { class, joiner: b'\\', after_joiner: &ESCAPED }, found)?;
    }
    // Under a quoted name only a string is masked, so that JSON stays JSON.
    if is_quoted_name { Ok(()) } else { mask_run(text, start, Run::of(&VALUE), found) }
}

/// As in JavaScript, Unicode's spaces count.
fn after_spaces(text: Text, start: usize) -> Answer<usize> {
    let mut end = start;
    while end < start + LONGEST_GAP {
        let length = match text.at(end)? {
            0xe0.. => 3,
            0xc0.. => 2,
            _ => 1,
        };
        text.at(end + length - 1)?;
        let letter = text.bytes.get(end..end + length).and_then(|bytes| str::from_utf8(bytes).ok());
        if !letter.is_some_and(|letter| letter.trim().is_empty() || letter == "\u{feff}") {
            break;
        }
        end += length;
    }
    Ok(end)
}

/// A message that spells a command anew quotes each word with a `=` in it: `passwd '=' v`, `Bearer 'v='`.
fn after_quote(text: Text, at: usize) -> Answer<usize> {
    Ok(at + usize::from(text.at(at)? == b'\''))
}

fn mask_run(text: Text, start: usize, run: Run, found: &mut Scan) -> Answer {
    let mut end = start;
    run.follow(text, &mut end, start + 1)?;
    if end > start {
        found.mask(start..end, Some(Tail::Run(run)));
    }
    Ok(())
}

fn find_address(text: Text, at: usize, found: &mut Scan, addresses: &mut Vec<usize>) -> Answer {
    let mailbox = text.run_back(at, &MAILBOX, LONGEST_MAILBOX)..at;
    let Some(start) = mailbox.into_iter().find(|&index| WORD.has(text.bytes[index])) else { return Ok(()) };
    let domain = &text.bytes[at + 1..text.run(at + 1, &DOMAIN, LONGEST_DOMAIN)?];
    // It ends with the last dot that has two or more letters after it.
    for dot in (1..domain.len()).rev().filter(|&index| domain[index] == b'.') {
        let letters = domain[dot + 1..].iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let end = at + 1 + dot + 1 + letters;
        if letters >= 2 && !text.at(end)?.is_ascii_digit() {
            found.mask(start..end, None);
            addresses.push(start);
            break;
        }
    }
    Ok(())
}
