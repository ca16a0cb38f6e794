//! Secrets that only their surroundings give away: `NAME=v`, `"name": "v"` and headers.

use std::ops::Range;

use super::{
    names::{self, Named},
    text::{ALNUM, Answer, Class, HEX, Run, Scan, Tail, Text, URL_SAFE},
};

/// A secret's name holds one of these, in any letter case. `passed` is too common for `pass`.
pub(super) const KEYWORDS: &[&str] = &[
    "token",
    "secret",
    "passw",
    "passp",
    "pass=",
    "pass:",
    "pass\"",
    "pass'",
    "pass ",
    "pwd",
    "key",
    "auth",
    "credential",
    "bearer ",
];
const LONGEST_NAME_PART: usize = 48;
/// A value is judged by this many bytes, and no more of it are held.
const SAMPLE: usize = 64;

static NAME: Class = Class::of("A-Za-z0-9_.-");
static AFTER_NAME: Class = Class::of(">=: \t\\\"'");
static PREFIX: Class = Class::of("A-Za-z0-9:");
static BLANK: Class = Class::of(" \t");
static SPACE: Class = Class::of(" \t\r\n");
static QUOTING: Class = Class::of("\\\"'");
static PRINTABLE: Class = Class::except("");
static BARE: Class = Class::except(" \"'`\\,;&()[]{}<>");
static SHELL_WORD: Class = Class::except(" \"'`\\,;");
static IN_DOUBLE_QUOTES: Class = Class::except("\"\\");
static IN_SINGLE_QUOTES: Class = Class::except("'\\");

/// How firmly the syntax says that a value is a literal, and not code or prose.
#[derive(Clone, Copy, PartialEq)]
enum Setting {
    /// `NAME=v`, `--name=v`, `?name=v`, or after an authorization scheme.
    Assigned,
    Quoted,
    /// `name=v`: a log field, or a keyword argument.
    Keyword,
    /// `name: v`, `name = v`, `--name v`.
    Loose,
}

/// Matches the value of the name that has `keyword` at `at`.
pub(super) fn find_named(text: Text, at: usize, keyword: &str, found: &mut Scan) -> Answer {
    let name_end = text.run(at, &URL_SAFE, LONGEST_NAME_PART)?;
    // Nearly every keyword is in prose or in a longer name, so those leave first.
    let here = text.bytes.get(at..at + keyword.len()).unwrap_or_default();
    if !AFTER_NAME.has(text.at(name_end)?) || !here.eq_ignore_ascii_case(keyword.as_bytes()) {
        return Ok(());
    }
    let name_start = text.run_back(at, &NAME, LONGEST_NAME_PART);
    if text.before(text.run_back(name_start, &PREFIX, 16)) != b'<' {
        return find_value(text, name_start..name_end, found);
    }
    // Neither reading may wait for the other, since its secret would be written meanwhile.
    let as_element = find_element(text, &text.bytes[name_start..name_end], name_end, found);
    let content = found.claim.take().filter(|_| as_element.is_err());
    let as_name = find_value(text, name_start..name_end, found);
    found.claim = found.claim.filter(|_| as_name.is_err()).into_iter().chain(content).min();
    as_element.and(as_name)
}

/// Matches the value that follows the name at `place`.
fn find_value(text: Text, place: Range<usize>, found: &mut Scan) -> Answer {
    let (name_start, name_end, name) = (place.start, place.end, &text.bytes[place]);
    let is_flag = name.starts_with(b"--");
    let is_bearer = name.eq_ignore_ascii_case(b"bearer");

    let mut next = text.run(name_end, &QUOTING, 4)?;
    next += usize::from(next > name_end && text.at(next)? == b']');
    next = text.run(next, &BLANK, 32)?;
    let separator = match text.at(next)? {
        b'=' | b':' if text.at(next + 1)? == text.at(next)? => return Ok(()),
        b'=' if text.at(next + 1)? == b'>' => 2,
        b':' if text.at(next + 1)? == b'=' => 2,
        b'=' | b':' => 1,
        // `<add key="Password" value="v"/>`
        b'v' if QUOTING.has(text.at(name_end)?) && text.has(next, "value=")? => 6,
        _ if (is_flag || is_bearer) && text.at(name_end)? == b' ' => 0,
        // `['--password', 'v']`
        b',' if is_flag && QUOTING.has(text.at(name_end)?) => 1,
        _ => return Ok(()),
    };
    // Alone, `auth` is a field in Docker's and npm's logins, and much else besides.
    let is_auth = matches!(name, b"auth" | b"_auth");
    let lone = is_bearer.then_some(Named::Token).or(is_auth.then_some(Named::AnyKey));
    let Some(named) = names::classify(name).or(lone) else { return Ok(()) };
    let is_listed = separator == 1 && text.at(next)? == b',';
    let mut start = text.run(next + separator, if is_listed { &SPACE } else { &BLANK }, 32)?;
    if is_listed && !QUOTING.has(text.at(start)?) {
        return Ok(());
    }
    let is_tight = start == name_end + 1 && text.at(name_end)? == b'=';
    let is_variable = !name.iter().any(u8::is_ascii_lowercase);
    let is_parameter = b"?&".contains(&text.before(name_start));
    if named == Named::AnyKey && !is_variable && !is_auth {
        return Ok(());
    }

    found.claim = Some(start);
    start = inside_wrappers(text, start)?;
    let escaped = usize::from(text.has(start, "\\\"")?);
    let (mut setting, mut run) = match text.at(start + escaped)? {
        quote @ (b'"' | b'\'') => {
            start += escaped + 1;
            let class = if quote == b'"' { &IN_DOUBLE_QUOTES } else { &IN_SINGLE_QUOTES };
            let joiner = if escaped == 0 { b'\\' } else { 0 };
            (Setting::Quoted, Run { class, joiner, after_joiner: &PRINTABLE })
        }
        _ if is_tight && is_parameter => (Setting::Assigned, Run::of(&BARE)),
        _ if is_tight && (is_variable || is_flag) => (Setting::Assigned, Run::of(&SHELL_WORD)),
        _ if is_tight => (Setting::Keyword, Run::of(&BARE)),
        _ => (Setting::Loose, Run::of(&BARE)),
    };
    found.claim = Some(start);
    if let Some(credential) = after_scheme(text, start)? {
        (start, setting, run) = (credential, Setting::Loose, Run::of(&BARE));
        if named == Named::Authorization {
            setting = Setting::Assigned;
        }
    } else if setting == Setting::Quoted && is_tight && is_variable {
        setting = Setting::Assigned;
    }

    found.claim = Some(start);
    let mut end = start;
    run.follow(text, &mut end, start + SAMPLE)?;
    let value = &text.bytes[start..end];
    // In a list of a program's options, a flag is followed by its other spelling or its description.
    if (is_listed && (value.starts_with(b"-") || value.contains(&b' '))) || is_notebook_link(text, name_start, value) {
        return Ok(());
    }
    // In `NAME: Type = 1`, what follows the colon is no value.
    if looks_secret(value, text.at(end)?, named, setting) && !(setting == Setting::Loose && text.has(end, " = ")?) {
        found.mask(start..end, Some(Tail::Run(run)));
    }
    Ok(())
}

/// Whether this is the link that Jupyter prints for the server that it has just started on this machine.
fn is_notebook_link(text: Text, name_start: usize, value: &[u8]) -> bool {
    if value.len() != 48 || !value.iter().all(|&byte| HEX.has(byte)) || !text.bytes[name_start..].starts_with(b"token=")
    {
        return false;
    }
    let link = &text.bytes[text.run_back(name_start, &SHELL_WORD, 64)..name_start];
    link.ends_with(b"?") && (link.starts_with(b"http://localhost:") || link.starts_with(b"http://127.0.0.1:"))
}

/// The quote in `Some("v")` or `Secret(String("v"))`, if that is what begins at `start`.
fn inside_wrappers(text: Text, start: usize) -> Answer<usize> {
    const WRAPPERS: &str = "Some Ok Optional String Secret SecretStr SecretString";
    let mut at = start;
    for _ in 0..3 {
        let end = text.run(at, &ALNUM, 13)?;
        if text.at(end)? != b'(' || !names::listed(WRAPPERS, &text.bytes[at..end]) {
            break;
        }
        // Rust's `{:#?}` breaks the line here.
        at = text.run(end + 1, &SPACE, 64)?;
    }
    Ok(if QUOTING.has(text.at(at)?) { at } else { start })
}

/// Matches the content of the XML element whose `name` ends at `name_end`.
fn find_element(text: Text, name: &[u8], name_end: usize, found: &mut Scan) -> Answer {
    static ATTRIBUTES: Class = Class::except("<>");
    static CONTENT: Class = Class::except("<");
    static IN_CDATA: Class = Class::except("]");
    let Some(named) = names::classify(name).filter(|named| *named != Named::AnyKey) else { return Ok(()) };
    let tag_end = text.run(name_end, &ATTRIBUTES, 256)?;
    if text.at(tag_end)? != b'>' {
        return Ok(());
    }
    let (start, class, closer) = match text.has(tag_end, "><![CDATA[")? {
        true => (tag_end + 10, &IN_CDATA, "]]>"),
        false => (tag_end + 1, &CONTENT, "</"),
    };
    found.claim = Some(start);
    let end = text.run(start, class, SAMPLE)?;
    let value = &text.bytes[start..end];
    // In a usage line, `<password>` is never closed.
    let is_content = text.has(end, closer)? || (value.len() == SAMPLE && !value.contains(&b' '));
    if is_content && looks_secret(value, b'"', named, Setting::Quoted) {
        found.mask(start..end, Some(Tail::Run(Run::of(class))));
    }
    Ok(())
}

fn after_scheme(text: Text, start: usize) -> Answer<Option<usize>> {
    let end = text.run(start, &ALNUM, 10)?;
    let is_scheme = ["basic", "bearer", "token", "apikey", "bot", "negotiate", "ntlm", "oauth"]
        .iter()
        .any(|scheme| text.bytes[start..end].eq_ignore_ascii_case(scheme.as_bytes()));
    Ok((is_scheme && text.at(end)? == b' ').then_some(end + 1))
}

fn looks_secret(value: &[u8], next: u8, named: Named, setting: Setting) -> bool {
    let shortest = if named == Named::Password || setting == Setting::Assigned { 6 } else { 8 };
    if value.len() < shortest || names::is_ordinary(value) || names::is_quantity(value, named) {
        return false;
    }
    let has = |bytes: &[u8]| value.iter().any(|byte| bytes.contains(byte));
    let spaces = value.iter().filter(|&&byte| byte == b' ').count();
    if matches!(setting, Setting::Loose | Setting::Keyword) && b"([<{".contains(&next) {
        return false;
    }
    if is_requirement(value) || (named != Named::Password && (is_key_type(value) || is_host(value))) {
        return false;
    }
    if spaces == 0 && names::is_random(value) {
        return true;
    }
    let is_mixed = names::is_mixed(value);
    let is_one_long_word = value.len() >= 20 && value.iter().all(u8::is_ascii_lowercase);
    match (named, setting) {
        (Named::AnyKey, _) => false,
        (_, Setting::Loose | Setting::Keyword) if is_code(value, next) => false,
        // A type in a list of fields, or a link in prose.
        (_, Setting::Loose) if (next == b',' && value[0].is_ascii_uppercase()) || has(b":") => false,
        (_, Setting::Loose) => is_mixed || is_one_long_word,
        // A format string or a regular expression.
        (_, Setting::Quoted) if has(b"{[\\") => false,
        _ if (is_mixed && spaces == 0) || is_one_long_word => true,
        _ if names::talks_of_secrets(value) || has(b"(") => false,
        (Named::Password, _) if spaces == 0 => value.is_ascii(),
        // A phrase, unless the quote closed a prompt, as in `ask("Password: ", hidden)`.
        (Named::Password, _) => spaces <= 3 && ALNUM.has(value[0]) && b"\"'".contains(&next),
        _ if spaces > 0 => false,
        // A word that ends the line is no part of a sentence.
        (Named::Authorization, Setting::Assigned) if value.len() >= 8 && next != b' ' => !value.starts_with(b"auth"),
        (Named::Authorization, _) => value.len() >= 16 || !value[1..].iter().all(u8::is_ascii_lowercase),
        (_, Setting::Assigned) => true,
        _ => value.len() >= 20 && !has(b"._/:"),
    }
}

/// Whether a value says which version of a package is wanted, as under the name `auth-token` in a lock file.
fn is_requirement(value: &[u8]) -> bool {
    const PROTOCOLS: &str = "npm jsr workspace catalog link file portal patch github";
    if let Some(colon) = memchr::memchr(b':', value) {
        return names::listed(PROTOCOLS, &value[..colon]) && value.iter().any(|byte| b".^*/~".contains(byte));
    }
    let signs = value.iter().take_while(|byte| b"^~<>=v ".contains(byte)).count();
    let mut numbers = value[signs..].splitn(3, |&byte| byte == b'.');
    let is_number = |part: &[u8]| matches!(part.len(), 1..=4) && part.iter().all(u8::is_ascii_digit);
    numbers.by_ref().take(2).all(is_number) && numbers.next().and_then(<[u8]>::first).is_some_and(u8::is_ascii_digit)
}

/// Whether a value is a type's name, such as `Ed25519PrivateKey`.
fn is_key_type(value: &[u8]) -> bool {
    const ENDINGS: [&str; 7] = ["Key", "KeyPair", "Keypair", "Token", "Credentials", "Bytes", "Types"];
    value[0].is_ascii_uppercase()
        && value.len() <= 32
        && value.iter().all(u8::is_ascii_alphanumeric)
        && ENDINGS.iter().any(|ending| value.ends_with(ending.as_bytes()))
}

/// As in `--credential GH_TOKEN=github.com`.
fn is_host(value: &[u8]) -> bool {
    value.iter().all(|byte| byte.is_ascii_lowercase() || b".-".contains(byte))
        && [".com", ".org", ".net", ".io", ".dev"].iter().any(|ending| value.ends_with(ending.as_bytes()))
}

/// Whether a bare word is a path, or a variable or a type in a list, as in `f(password=password1)`.
fn is_code(value: &[u8], next: u8) -> bool {
    static PATH: Class = Class::of("A-Za-z0-9_.:*");
    let is_name = value.contains(&b'_') || !value.iter().any(u8::is_ascii_digit) || names::talks_of_secrets(value);
    value.iter().all(|&byte| PATH.has(byte))
        && (value.iter().any(|byte| b".:*".contains(byte)) || next == b'`' || (b",);".contains(&next) && is_name))
}
