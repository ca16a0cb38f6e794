//! Gives made-up text a value's length and shape, so that what validates the one accepts the other.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::redact::shapes::token_prefix;

/// So much of a stand-in is made up, or else all of it.
const SHORTEST_MADE_UP: usize = 16;
const LONGEST_GUESSED_PREFIX: usize = 16;
const DIGITS: &[u8] = b"0123456789";
const LOWER: &[u8] = b"abcdefghijklmnopqrstuvwxyz";
const UPPER: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const MARK: &[u8] = b"palisade";
/// A strict decoder of base64 wants the unused bits at the end to be zero, as they are in these.
const CLOSING_LETTERS: &[u8] = b"AQgw";

pub(super) fn fill_like(value: &[u8], mut random: impl Iterator<Item = u8>) -> Vec<u8> {
    let mut draw = |from: &[u8]| from[usize::from(random.next().unwrap_or_default()) % from.len()];
    let is_kept = kept_bytes(value);
    let free: Vec<usize> = (0..value.len()).filter(|at| !is_kept[*at]).collect();
    let secret: Vec<u8> = free.iter().map(|at| value[*at]).collect();
    // It draws from the kinds of character that the value has anywhere, so that no place tells what stood there.
    let kinds = kinds_in(&secret);
    let alphabet = kinds.concat();
    let mut made: Vec<u8> = secret.iter().map(|_| draw(&alphabet)).collect();
    let is_number = kinds == [DIGITS];
    let has_all_letters = kinds.iter().any(|kind| kind.len() == 26);

    if is_number && let Some(first) = made.first_mut() {
        *first = draw(&DIGITS[1..]);
    }
    // A password must often have one character of each kind.
    for (place, kind) in made.iter_mut().rev().skip(1).zip(&kinds).filter(|_| !is_number) {
        *place = draw(kind);
    }
    if has_all_letters && made.len() >= 8 && secret.iter().any(|it| it.is_ascii_punctuation() && !b"+/".contains(it)) {
        made[secret.len() - 5] = b'_';
    }
    if kinds.contains(&LOWER)
        && kinds.contains(&UPPER)
        && let Some(last) = made.last_mut()
    {
        *last = draw(CLOSING_LETTERS);
    }
    spread_spaces(&mut made, value, &secret);

    let mut text = value.to_vec();
    for (at, byte) in free.iter().zip(made) {
        text[*at] = byte;
    }
    // Some tokens are an account's number, a colon and the key.
    let digits = value.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let number = if value.get(digits) == Some(&b':') { digits } else { 0 };
    text[..number].fill_with(|| draw(&DIGITS[1..]));
    let is_room = |places: &&[usize]| places[0] >= number && places[MARK.len() - 1] - places[0] < MARK.len();
    if has_all_letters
        && !secret.contains(&b' ')
        && let Some(places) = free.windows(MARK.len() + 8).find(is_room)
    {
        let mark = if kinds.contains(&LOWER) { MARK.to_vec() } else { MARK.to_ascii_uppercase() };
        text[places[0]..][..MARK.len()].copy_from_slice(&mark);
    }
    text
}

fn kinds_in(secret: &[u8]) -> Vec<&'static [u8]> {
    let letters = if secret.len() >= 8 && secret.iter().all(u8::is_ascii_hexdigit) { 6 } else { 26 };
    let is_base32 = secret.len() >= 16 && !secret.iter().any(|byte| b"0189".contains(byte)) && letters == 26;
    let mut kinds = Vec::new();
    if secret.iter().any(u8::is_ascii_digit) {
        kinds.push(if is_base32 && secret.iter().any(u8::is_ascii_alphabetic) { &DIGITS[2..8] } else { DIGITS });
    }
    if secret.iter().any(u8::is_ascii_uppercase) {
        kinds.push(&UPPER[..letters]);
    }
    if secret.iter().any(u8::is_ascii_lowercase) || kinds.is_empty() {
        kinds.push(&LOWER[..letters]);
    }
    kinds
}

/// A phrase keeps its number of words, and not their lengths. In a value with syntax in it, a space could end it.
fn spread_spaces(made: &mut [u8], value: &[u8], secret: &[u8]) {
    let spaces = secret.iter().filter(|byte| **byte == b' ').count();
    if spaces * 2 < made.len() && !value.iter().any(|byte| b"\\\"':$`\n".contains(byte)) {
        for number in 1..=spaces {
            made[number * secret.len() / (spaces + 1)] = b' ';
        }
    }
}

/// For each byte, whether it is part of the shape.
fn kept_bytes(value: &[u8]) -> Vec<bool> {
    let mut is_kept = vec![false; value.len()];
    if value.contains(&0) {
        return is_kept;
    }
    let public = public_part(value);
    is_kept[..public].fill(true);
    let body = &value[public..];
    let is_token =
        body.len() >= SHORTEST_MADE_UP && !body.iter().any(|byte| b" !\"#$%&'()*;<>?@[\\]^`{}".contains(byte));
    let (is_armoured, has_groups) = (value.starts_with(b"-----BEGIN "), has_groups(body));
    let (mut is_indentation, mut is_in_armour) = (false, false);
    for at in public..value.len() {
        let (byte, rest) = (value[at], &value[at + 1..]);
        is_indentation = b"\r\n".contains(&byte) || (is_indentation && b" \t".contains(&byte));
        if is_armoured && byte == b'-' {
            is_in_armour = rest.starts_with(b"BEGIN ") || rest.starts_with(b"END ");
        }
        is_kept[at] = match byte {
            _ if is_indentation || is_in_armour => true,
            b'\\' if matches!(rest, [b'\r' | b'\n', ..]) => true,
            // In a string, a key's line breaks are escapes.
            b'n' | b'r' if is_armoured && value[at - 1] == b'\\' => true,
            b'+' | b'/' => is_armoured && value[at - 1] == b'\\',
            _ if is_armoured => !byte.is_ascii_alphanumeric(),
            b'=' => is_token && matches!(rest, [] | [b'='] | [b',', ..] | [b'=', b',', ..]),
            b'.' | b',' | b'|' => is_token,
            b'-' => has_groups,
            b':' => true,
            _ => false,
        };
    }
    is_kept
}

/// Whether the dashes set groups apart, as in a UUID. In base64 they are part of the secret.
fn has_groups(body: &[u8]) -> bool {
    let mut groups: Vec<_> = body.split(|byte| *byte == b'-').collect();
    groups.pop();
    let is_hex = groups.iter().all(|group| group.len() >= 4 && group.iter().all(u8::is_ascii_hexdigit));
    is_hex || (groups.len() >= 2 && groups.iter().all(|group| group.len() == groups[0].len()))
}

/// How many of a token's first bytes only say what kind it is. Clients check them.
fn public_part(value: &[u8]) -> usize {
    let is_json = |part: &[u8]| URL_SAFE_NO_PAD.decode(part).is_ok_and(|text| matches!(text[..], [b'{', .., b'}']));
    let parts: Vec<_> = value.splitn(4, |byte| *byte == b'.').collect();
    let length = match parts[..] {
        // A JSON Web Token is worth nothing without its signature, and clients read its claims.
        [header, claims, _] if is_json(header) && is_json(claims) => header.len() + claims.len() + 2,
        _ if value.starts_with(b"0x") && value[2..].iter().all(u8::is_ascii_hexdigit) => 2,
        _ => token_prefix(value).max(leading_words(value)),
    };
    if value.len() - length >= SHORTEST_MADE_UP { length } else { 0 }
}

/// Such as `acme_live_` or `base64:`, before a part that looks random.
fn leading_words(value: &[u8]) -> usize {
    if value.starts_with(b"base64:") {
        return "base64:".len();
    }
    let mut length = 0;
    for word in value.split_inclusive(|byte| b"-_".contains(byte)) {
        let Some((b'-' | b'_', letters)) = word.split_last() else { break };
        let is_word = letters.first().is_some_and(u8::is_ascii_lowercase)
            && letters.iter().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
            && !letters.iter().all(u8::is_ascii_hexdigit);
        if !is_word || length + word.len() > LONGEST_GUESSED_PREFIX {
            break;
        }
        length += word.len();
    }
    let longest_run = value[length..].split(|byte| b"-_.:= ".contains(byte)).map(<[u8]>::len).max();
    if longest_run >= Some(SHORTEST_MADE_UP) { length } else { 0 }
}
