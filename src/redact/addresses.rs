//! Secrets around an `@`: the logins in URLs and connection strings, and e-mail addresses.

use std::ops::Range;

use super::{
    names,
    text::{ALNUM, Answer, Class, Run, Scan, Text, URL_SAFE},
};

/// Matches the password of the URL that has `://` at `at`.
pub(super) fn find_url_password(text: Text, at: usize, found: &mut Scan) -> Answer {
    static USER: Class = Class::except(" \"'`<>/\\:?#,[");
    static REST: Class = Class::except(" \"`<>/\\");
    if !text.has(at, "://")? {
        return Ok(());
    }
    find_url_token(text, at + 3, found)?;
    let colon = text.run(at + 3, &USER, 256)?;
    if text.at(colon)? != b':' {
        return Ok(());
    }
    let start = colon + 1;
    found.claim = Some(start);
    let rest = &text.bytes[start..text.run(start, &REST, 2048)?];
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_port = digits > 0 && rest.get(digits).is_some_and(|byte| b"?#,".contains(byte));
    if let Some(length @ 1..) = memchr::memrchr(b'@', rest)
        && !is_port
        && !names::is_ordinary(&rest[..length])
        && !names::is_example_login(&text.bytes[at + 3..colon], &rest[..length])
    {
        found.mask(start..start + length, None);
    }
    Ok(())
}

/// Matches a token that stands for the user at `start`, as in `https://v@host`.
fn find_url_token(text: Text, start: usize, found: &mut Scan) -> Answer {
    let end = text.run(start, &URL_SAFE, LONGEST_LOGIN)?;
    let user = &text.bytes[start..end];
    if text.at(end)? == b'@' && user.len() >= 16 && names::is_random(user) {
        found.mask(start..end, None);
    }
    Ok(())
}

/// What follows the login in the connection strings of Go's MySQL driver.
pub(super) const TRANSPORTS: &[&str] = &["@tcp(", "@unix("];
const LONGEST_LOGIN: usize = 100;
static LOGIN: Class = Class::except(" \"'`<>\\");

/// Matches the password before `transport`, as in `user:v@tcp(db)`.
pub(super) fn find_password_before(text: Text, at: usize, transport: &str, found: &mut Scan) -> Answer {
    if !text.has(at, transport)? {
        return Ok(());
    }
    let word = text.run_back(at, &LOGIN, LONGEST_LOGIN);
    let Some(start) = password_start(text, word..at).filter(|start| *start < at) else { return Ok(()) };
    let (user, password) = (text.run_back(start - 1, &URL_SAFE, 16), &text.bytes[start..at]);
    if !names::is_ordinary(password) && !names::is_example_login(&text.bytes[user..start - 1], password) {
        found.mask(start..at, None);
    }
    Ok(())
}

/// The place after the first colon in `word` that can end a user's name.
fn password_start(text: Text, word: Range<usize>) -> Option<usize> {
    let ends_a_name = |&colon: &usize| {
        let name = &text.bytes[text.run_back(colon, &URL_SAFE, 16)..colon];
        text.bytes[colon] == b':'
            && name.iter().any(u8::is_ascii_alphabetic)
            && !text.bytes[colon..].starts_with(b"://")
    };
    word.into_iter().find(ends_a_name).map(|colon| colon + 1)
}

/// Where the last word may be a secret that only the `@` after it will give away.
pub(super) fn open_login_start(text: Text) -> usize {
    let end = text.bytes.len();
    let user = text.run_back(end, &URL_SAFE, LONGEST_LOGIN);
    let word = text.run_back(end, &LOGIN, LONGEST_LOGIN + "@unix(".len());
    let token = if text.bytes[..user].ends_with(b"://") { user } else { end };
    token.min(password_start(text, word..end).unwrap_or(end))
}

static MAILBOX: Class = Class::of("A-Za-z0-9._+-");

/// Where an e-mail address would begin whose `@` is at `at`.
pub(super) fn mailbox_start(text: Text, at: usize) -> usize {
    let start = text.run_back(at, &MAILBOX, 64);
    (start..at).find(|&index| ALNUM.has(text.bytes[index])).unwrap_or(at)
}

/// Matches the e-mail address that has its `@` at `at`.
pub(super) fn find_email(text: Text, at: usize, found: &mut Scan) -> Answer {
    const NOT_DOMAINS: &str = "png jpg jpeg gif svg webp avif ico pdf js ts css json service socket";
    let start = mailbox_start(text, at);
    if text.bytes[at] != b'@' || start == at || &text.bytes[start..at] == b"git" {
        return Ok(());
    }
    found.claim = Some(start);
    let mut end = at + 1;
    Run::joined(&URL_SAFE, b'.').follow(text, &mut end, at + 256)?;
    let domain = &text.bytes[at + 1..end];
    if let Some(dot @ 1..) = memchr::memrchr(b'.', domain)
        && let top @ [_, _, ..] = &domain[dot + 1..]
        && top.iter().all(u8::is_ascii_alphabetic)
        && !names::listed(NOT_DOMAINS, top)
    {
        found.mask(start..end, None);
    }
    Ok(())
}
