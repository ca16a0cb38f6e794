//! Inferred values that are ordinary words. A development password is often the project's name, which is all
//! over its paths and code. So such a value is masked only where the text around it says that it is a secret.

use std::collections::BTreeSet;

use super::{
    names::{self, Named},
    text::{ALNUM, Answer, Class, Scan, Text, URL_SAFE},
};

const LONGEST_WORD: usize = 15;
const LONGEST_PHRASE: usize = 19;
/// With the punctuation around it, a name stays within what a matcher may look back at.
const LONGEST_NAME: usize = 48;

static BLANK: Class = Class::of(" \t");
static QUOTING: Class = Class::of("\\\"'`");
static NAME: Class = Class::of("A-Za-z0-9_.-");

/// Whether a value reads like a name in code: `myshop`, `MyShop`, `my_shop`.
pub(super) fn is_word(value: &[u8]) -> bool {
    let is_speakable = |word: &[u8]| {
        let is_one_case = word[1..].iter().all(u8::is_ascii_lowercase) || word.iter().all(u8::is_ascii_uppercase);
        let mut consonants = word.split(|byte| b"aeiouyAEIOUY".contains(byte));
        is_one_case && (2..=LONGEST_WORD).contains(&word.len()) && consonants.all(|run| run.len() <= 5)
    };
    // Nobody names a module `topsecretvalue`, though `secrets` and `test_password` are common.
    let is_boast = |topic: &[u8]| {
        value.len() > topic.len() + 1 && !value.contains(&b'_') && memchr::memmem::find(value, topic).is_some()
    };
    let capitals = value.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    value.len() <= LONGEST_PHRASE
        && value.iter().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(byte))
        && (capitals <= 2 || !value.iter().any(u8::is_ascii_lowercase))
        && names::words(value).all(is_speakable)
        && !is_boast(b"secret")
        && !is_boast(b"password")
}

/// Matches one of `words` at `start`, if it stands as a secret there.
pub(super) fn find(words: &BTreeSet<Vec<u8>>, text: Text, start: usize, found: &mut Scan) -> Answer {
    let follows_colon = text.before(start) == b':';
    let is_announced = is_announced(text, start);
    if !is_announced && !follows_colon {
        return Ok(());
    }
    found.claim = Some(start);
    let end = text.run(start, &URL_SAFE, LONGEST_PHRASE + 1)?;
    if !words.contains(&text.bytes[start..end]) {
        return Ok(());
    }
    let is_secret = match text.at(end)? {
        b'@' => true,
        // The start of a path or of an expression.
        b'/' | b'(' => false,
        b'.' => is_announced && !ALNUM.has(text.at(end + 1)?),
        _ => is_announced,
    };
    if is_secret {
        found.mask(start..end, None);
    }
    Ok(())
}

/// Whether a secret's name or flag comes just before `start`.
fn is_announced(text: Text, start: usize) -> bool {
    // MySQL's clients take `-pS`.
    if text.bytes[..start].ends_with(b" -p") {
        return true;
    }
    if URL_SAFE.has(text.before(start)) {
        return false;
    }
    if text.before(start) == b':' && follows_user_flag(text, start - 1) {
        return true;
    }
    let mut at = text.run_back(start, &QUOTING, 2);
    let is_quoted = at < start;
    if is_quoted && text.before(at) == b'b' {
        at -= 1;
    } else if text.before(at) == b'(' {
        at = text.run_back(at - 1, &ALNUM, 12);
    } else if text.before(at) == b'{' {
        at -= 1;
    }
    at = text.run_back(at, &BLANK, 24);
    let separator = match text.bytes[..at] {
        [.., b':', b':'] => return false,
        [.., b'=', b'>' | b'='] | [.., b':', b'='] => 2,
        [.., b'=' | b':' | b'>'] => 1,
        // A list of arguments, or a pair: `'--password', 'S'`.
        [.., b'\'' | b'"', b','] if is_quoted => 1,
        [.., b' ', b'i', b's'] => 2,
        _ => 0,
    };
    at = text.run_back(at - separator, &BLANK, 24);
    at -= usize::from(text.before(at) == b']');
    at = text.run_back(at, &QUOTING, 2);
    let name = &text.bytes[text.run_back(at, &NAME, LONGEST_NAME)..at];
    if at == start {
        false
    } else if separator > 0 || name.starts_with(b"--") {
        names::classify(name).is_some() || names::listed("pwd pass pw auth", name)
    } else {
        // `.netrc`, SQL and headers need no separator.
        names::listed("password passwd bearer", name)
            || (is_quoted && (name.eq_ignore_ascii_case(b"by") || names::classify(name) == Some(Named::Password)))
    }
}

/// Whether the colon at `colon` is that of `-u user:`.
fn follows_user_flag(text: Text, colon: usize) -> bool {
    let user = text.run_back(colon, &NAME, LONGEST_NAME);
    let flag = &text.bytes[..text.run_back(user, &QUOTING, 2)];
    [&b" -u "[..], b"--user ", b"--user="].iter().any(|ending| flag.ends_with(ending))
}
