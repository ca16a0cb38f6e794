//! Logins in HTTP traces that stand under no secret's name: cookies, and `curl -u user:S`.

use super::{
    names,
    text::{ALNUM, Answer, Class, Run, Scan, Tail, Text},
};

pub(super) const COOKIE: &str = "cookie";
pub(super) const CURL: &str = "curl";
/// Other tools take `user:group` after these, so without `curl` the password must look generated.
pub(super) const USER_FLAGS: &[&str] = &[" -u ", "--user"];

/// How far a header or a command is followed.
const LONGEST_LINE: usize = 8 << 10;
/// A value is judged by this many bytes, and no more of it are held.
const SAMPLE: usize = 64;

static QUOTING: Class = Class::of("\\\"'");
static BLANK: Class = Class::of(" \t");

/// Matches the session values of the `Cookie` or `Set-Cookie` header whose name ends with the word at `start`.
pub(super) fn find_cookies(text: Text, start: usize, found: &mut Scan) -> Answer {
    static OPENING: Class = Class::of(" \t[\\\"'");
    static NAME: Class = Class::of("A-Za-z0-9_.-");
    static VALUE: Class = Class::except(" \"'`\\,;<>()[]{}");
    let name_end = text.run(start, &ALNUM, COOKIE.len() + 1)?;
    if !text.bytes[start..name_end].eq_ignore_ascii_case(COOKIE.as_bytes()) {
        return Ok(());
    }
    let mut at = text.run(name_end, &QUOTING, 2)?;
    if !(text.at(at)? == b':' || (at > name_end && text.at(at)? == b',')) {
        return Ok(());
    }
    at = text.run(at + 1, &OPENING, 16)?;
    while at < start + LONGEST_LINE {
        let equals = text.run(at, &NAME, 128)?;
        if equals == at || text.at(equals)? != b'=' {
            break;
        }
        let value = text.run(equals + 1, &QUOTING, 2)?;
        found.claim = Some(value);
        let mut end = text.run(value, &VALUE, SAMPLE)?;
        if is_session(&text.bytes[at..equals], &text.bytes[value..end]) {
            found.mask(value..end, Some(Tail::Run(Run::of(&VALUE))));
        }
        found.claim = None;
        // Another header has a matcher of its own. Following both would be quadratic.
        if text.bytes[value..end].windows(7).any(|word| word.eq_ignore_ascii_case(b"cookie:")) {
            break;
        }
        end = text.run(end, &VALUE, LONGEST_LINE)?;
        if value > equals + 1 {
            end = text.run(end, &QUOTING, 2)?;
        }
        if text.at(end)? != b';' {
            break;
        }
        at = text.run(end + 1, &BLANK, 4)?;
    }
    Ok(())
}

fn is_session(name: &[u8], value: &[u8]) -> bool {
    if value.len() < 8 || names::is_ordinary(value) || names::listed("path domain expires max-age samesite", name) {
        return false;
    }
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    let is_telling =
        ["sess", "sid", "auth", "token", "jwt", "login", "remember"].iter().any(|part| name.contains(part));
    if is_telling {
        value.len() >= 16 || names::is_random(value) || names::is_mixed(value)
    } else {
        value.len() >= 16 && names::is_random(value)
    }
}

/// Matches the passwords in the `curl` command at `start`, written for a shell or as a list.
pub(super) fn find_curl(text: Text, start: usize, found: &mut Scan) -> Answer {
    static GAP: Class = Class::of(" \t\"',");
    if !text.has(start, CURL)? || !GAP.has(text.at(start + CURL.len())?) || !text.starts_word(start) {
        return Ok(());
    }
    for at in start + CURL.len()..start + LONGEST_LINE {
        let is_continued = || text.before(at) == b'\\' || text.bytes[..at].ends_with(b"\\\r");
        match text.at(at)? {
            0 => break,
            b'\n' if !is_continued() => break,
            b'|' | b'&' if text.before(at) == b' ' => break,
            b'c' if text.has(at, CURL)? && GAP.has(text.at(at + CURL.len())?) && text.starts_word(at) => break,
            b'-' if GAP.has(text.before(at)) => {
                find_login(text, at, true, found)?;
                found.claim = None;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Matches the password after `flag`, one of [`USER_FLAGS`], at `start`.
pub(super) fn find_user_flag(text: Text, start: usize, flag: &str, found: &mut Scan) -> Answer {
    if !text.has(start, flag)? {
        return Ok(());
    }
    find_login(text, start + usize::from(flag.starts_with(' ')), false, found)
}

fn find_login(text: Text, flag: usize, is_curl: bool, found: &mut Scan) -> Answer {
    static SWITCHES: Class = Class::of("sSfLkvigG");
    static GAP: Class = Class::of(" \t\\\"',=");
    static USER: Class = Class::except(" \"'`:/,;");
    static BARE: Class = Class::except(" \"'`\\;");
    static IN_DOUBLE_QUOTES: Class = Class::except("\"\\");
    static IN_SINGLE_QUOTES: Class = Class::except("'");
    let short = text.run(flag + 1, &SWITCHES, 8)?;
    let flag_end = match text.at(short)? {
        b'u' | b'U' => short + 1,
        _ if text.has(flag, "--user")? && GAP.has(text.at(flag + 6)?) => flag + 6,
        _ if text.has(flag, "--proxy-user")? => flag + 12,
        _ => return Ok(()),
    };
    let user = text.run(flag_end, &GAP, 8)?;
    let colon = text.run(user, &USER, 128)?;
    if text.at(colon)? != b':' {
        return Ok(());
    }
    found.claim = Some(colon + 1);
    let is_quoted = |at| b"\"'".contains(&text.before(at));
    let start = colon + 1 + usize::from(!is_quoted(user) && b"\"'".contains(&text.at(colon + 1)?));
    let class = match text.before(if is_quoted(user) { user } else { start }) {
        b'"' => &IN_DOUBLE_QUOTES,
        b'\'' => &IN_SINGLE_QUOTES,
        _ => &BARE,
    };
    let end = text.run(start, class, SAMPLE)?;
    let password = &text.bytes[start..end];
    let is_example = names::is_ordinary(password) || names::is_example_login(&text.bytes[user..colon], password);
    if !is_example && !password.starts_with(b"//") && (is_curl || (password.len() >= 12 && names::is_random(password)))
    {
        found.mask(start..end, Some(Tail::Run(Run::of(class))));
    }
    Ok(())
}
