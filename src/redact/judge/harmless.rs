//! Tells words, numbers and names from generated text, by counting what would surprise a reader.

use std::net::IpAddr;

use crate::redact::names::listed;

/// A time stamp with seconds has this many digits. A card number has more.
const LONGEST_NUMBER: usize = 14;
/// A shorter run of letters and digits proves nothing by itself.
const SHORTEST_RANDOM: usize = 8;
/// The same for several runs with punctuation between them.
const SHORTEST_RANDOM_GROUPS: usize = 10;
const LONGEST_ACRONYM: usize = 5;
/// People put these into passwords, and rarely into settings.
const SYMBOLS: &[u8] = b"!#$%^&*";

/// For each letter, those that often follow it in the names that programs use.
#[rustfmt::skip]
const FOLLOWERS: [&str; 26] = [
    "bcdfgiklmnprstuvwxyz", "abcdeijlorstuy", "acehiklorstuy", "abdefgilorsuy", "abcdefgiklmnopqrstuvwxy",
    "aefilorstuy", "aeghilmnorsu", "aeimortuy", "abcdefglmnoprstvxz", "aeosu", "aeils", "acdefiklopstuvy",
    "abdeilmopsuy", "acdefghijklnopstuvy", "abcdefgijklmnoprstuvwx", "acehiloprstuy", "lu", "abcdefgiklmnoprstuvy",
    "acdefhiklmnopqstuwy", "acdefghilmoprstuwy", "abcdefgilmnoprstx", "aeio", "aehinors", "aceipt", "aceimnopst", "aeiou",
];
const SHORT_WORDS: &str = "ai as at by db do go id if in io ip is it js me my no of ok on or os to ui up us v";

/// Whether a word, which has no space in it, is evidently no secret.
pub(super) fn is_harmless(word: &[u8]) -> bool {
    if is_address(word) {
        return true;
    }
    if is_uuid(word) || is_like_a_password(word) || runs(word).any(is_random) {
        return false;
    }
    let length: usize = runs(word).map(<[u8]>::len).sum();
    length < SHORTEST_RANDOM_GROUPS || runs(word).count() == 1 || surprises_in(word) < (length / 4).max(4)
}

/// Whether what is left of a word, once its secrets are taken out, is more than names and punctuation.
pub(super) fn is_plain_frame(frame: &[u8]) -> bool {
    is_harmless(frame) && surprises_in(frame) <= 2 && !frame.iter().any(|byte| b"!#%^*".contains(byte))
}

/// Whether a word is too long or too odd to be a name.
pub(super) fn is_surely_generated(word: &[u8]) -> bool {
    is_like_a_password(word) || is_unguessable(word) || runs(word).any(|run| run.len() >= 12 && is_random(run))
}

/// Whether nobody could find `value` by trying likely ones.
pub(in crate::redact) fn is_unguessable(value: &[u8]) -> bool {
    let random: usize = runs(value).filter(|run| is_random(run)).map(<[u8]>::len).sum();
    random >= 16 || is_uuid(value)
}

pub(super) fn is_hex(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_hexdigit)
}

/// The runs of letters and digits. Other scripts than Latin are passed over: keys are not written in them.
pub(super) fn runs(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !byte.is_ascii_alphanumeric()).filter(|run| !run.is_empty())
}

fn is_address(word: &[u8]) -> bool {
    let text = str::from_utf8(word).unwrap_or_default();
    text.split(',').all(|item| item.split('/').next().is_some_and(|address| address.parse::<IpAddr>().is_ok()))
}

fn is_uuid(word: &[u8]) -> bool {
    let has_its_form = |text: &[u8]| text.split(|byte| *byte == b'-').map(<[u8]>::len).eq([8, 4, 4, 4, 12]);
    word.windows(36).any(|text| text[8] == b'-' && has_its_form(text) && runs(text).all(is_hex))
}

fn is_like_a_password(word: &[u8]) -> bool {
    let has_one_of = |bytes: &[u8]| word.iter().any(|byte| bytes.contains(byte));
    word.len() >= SHORTEST_RANDOM && has_one_of(SYMBOLS) && !has_one_of(b"=/{(") && has_every_kind(word)
}

fn has_every_kind(word: &[u8]) -> bool {
    [u8::is_ascii_digit, u8::is_ascii_uppercase, u8::is_ascii_lowercase].iter().all(|kind| word.iter().any(kind))
}

fn is_random(run: &[u8]) -> bool {
    if run.len() < SHORTEST_RANDOM {
        return false;
    }
    if run.iter().all(u8::is_ascii_digit) {
        return run.len() > LONGEST_NUMBER;
    }
    if run.len() >= 12 && is_hex(run.strip_prefix(b"0x").unwrap_or(run)) {
        return true;
    }
    surprises(run) >= 3 + (run.len().min(32) - SHORTEST_RANDOM) / 12 + run.len() / 48
}

fn surprises_in(word: &[u8]) -> usize {
    let is_mixed = has_every_kind(word);
    let symbols = word.iter().filter(|byte| is_mixed && b"!#%^&*?".contains(byte)).count();
    symbols + runs(word).filter(|run| !is_label(run)).map(surprises).sum::<usize>()
}

/// Such as `de`, `FR`, `h264` or `30s`, of which a list can have many.
fn is_label(run: &[u8]) -> bool {
    let letters = run.iter().filter(|byte| byte.is_ascii_alphabetic()).count();
    let is_one_case = !run.iter().any(u8::is_ascii_uppercase) || run.iter().all(u8::is_ascii_uppercase);
    letters <= 3 && is_one_case && pieces(run).len() <= 2
}

fn surprises(run: &[u8]) -> usize {
    let pieces = pieces(run);
    let mut count = 0;
    for (index, piece) in pieces.iter().enumerate() {
        count += if piece[0].is_ascii_digit() {
            // A number usually ends a name, as in `python3`.
            usize::from(index > 0 && index + 1 < pieces.len()) + piece.len() / 9
        } else if piece.len() <= 2 {
            usize::from(!listed(SHORT_WORDS, piece))
        } else if piece.len() <= LONGEST_ACRONYM && piece.iter().all(u8::is_ascii_uppercase) {
            rare_pairs(piece).min(1)
        } else {
            rare_pairs(piece) + piece.len() / 22
        };
    }
    // The words of a name are longer than three letters, on the whole.
    count + usize::from(pieces.len() >= 4 && pieces.len() * 3 > run.len()) * (1 + run.len() / 16)
}

fn rare_pairs(letters: &[u8]) -> usize {
    let is_rare = |pair: &&[u8]| {
        let followers = FOLLOWERS[usize::from(pair[0].to_ascii_lowercase() - b'a')];
        !followers.as_bytes().contains(&pair[1].to_ascii_lowercase())
    };
    letters.windows(2).filter(is_rare).count()
}

/// Splits `HTTPServer2` into `HTTP`, `Server` and `2`.
fn pieces(run: &[u8]) -> Vec<&[u8]> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for at in 1..run.len() {
        let (before, here) = (run[at - 1], run[at]);
        let starts_a_word = here.is_ascii_uppercase()
            && (before.is_ascii_lowercase() || run.get(at + 1).is_some_and(u8::is_ascii_lowercase));
        if starts_a_word || before.is_ascii_digit() != here.is_ascii_digit() {
            pieces.push(&run[start..at]);
            start = at;
        }
    }
    pieces.push(&run[start..]);
    pieces
}
