//! Pathname expansion as bash does it by default, over directories that the caller reads.

use std::{
    ffi::{OsStr, OsString},
    path::Path,
};

use super::{
    shell::Letter,
    syntax::{Word, letters},
};

/// The paths that `word` matches, sorted by their bytes, or else its text.
///
/// `list` gives the names in a directory, or `None` if the path is not a readable directory. A
/// relative path starts at the step's directory, which is itself `.`.
pub(crate) fn expand(word: &Word, list: &mut dyn FnMut(&Path) -> Option<Vec<OsString>>) -> Vec<OsString> {
    let Some(pattern) = &word.glob else { return vec![word.text.clone()] };
    let mut list = |dir: &OsStr| list(Path::new(if dir.is_empty() { ".".as_ref() } else { dir }));
    let letters = letters(pattern);
    let mut parts = letters.split(|letter| letter.value == '/').peekable();
    let mut paths = vec![OsString::new()];
    let mut globbed = false;
    while let Some(part) = parts.next() {
        let slash = if parts.peek().is_some() { "/" } else { "" };
        let join = |dir: &OsStr, name: &OsStr| OsString::from_iter([dir, name, slash.as_ref()]);
        let tokens = tokens(part);
        let text: String = part.iter().map(|letter| letter.value).collect();
        let literal = tokens.iter().all(|token| matches!(token, Token::Exactly(_)));
        globbed |= !literal;
        if literal && !slash.is_empty() {
            // Past the first wildcard, bash writes a run of slashes as one.
            if !(globbed && text.is_empty()) {
                paths = paths.iter().map(|dir| join(dir, text.as_ref())).collect();
            }
            continue;
        }
        let mut found = Vec::new();
        for dir in &paths {
            let Some(mut names) = list(dir) else { continue };
            if matches!(text.as_str(), "" | "." | "..") {
                names = vec![text.clone().into()];
            } else {
                names.retain(|name| name != "." && name != ".." && matches(&tokens, name));
            }
            found.extend(names.iter().map(|name| join(dir, name)));
        }
        paths = found;
    }
    paths.sort();
    if paths.is_empty() { vec![word.text.clone()] } else { paths }
}

enum Token {
    Exactly(char),
    AnyText,
    /// `?` is a negated set of nothing.
    Set {
        negated: bool,
        ranges: Vec<(char, char)>,
    },
}

fn tokens(mut rest: &[Letter]) -> Vec<Token> {
    let mut tokens = Vec::new();
    // Once a set is unclosed so is every later one, and searching again would be quadratic.
    let mut closable = true;
    while let Some(letter) = rest.split_off_first() {
        tokens.push(match letter.value {
            value if letter.quoted => Token::Exactly(value),
            '*' => Token::AnyText,
            '?' => Token::Set { negated: true, ranges: Vec::new() },
            '[' if closable => set(&mut rest).unwrap_or_else(|| {
                closable = false;
                Token::Exactly('[')
            }),
            value => Token::Exactly(value),
        });
    }
    tokens
}

/// Reads from just after a `[`, and leaves `rest` alone if the set is never closed.
fn set(rest: &mut &[Letter]) -> Option<Token> {
    let negated = rest.first().is_some_and(|first| first.is('!') || first.is('^'));
    let body = &rest[usize::from(negated)..];
    let end = 1 + body.iter().skip(1).position(|letter| letter.is(']'))?;
    let (mut members, mut ranges) = (&body[..end], Vec::new());
    while let Some(low) = members.split_off_first() {
        let mut high = low;
        if let [dash, last, others @ ..] = members
            && dash.is('-')
        {
            (high, members) = (last, others);
        }
        ranges.push((low.value, high.value));
    }
    *rest = &body[end + 1..];
    Some(Token::Set { negated, ranges })
}

fn matches(tokens: &[Token], name: &OsStr) -> bool {
    let name: Vec<char> = name.to_string_lossy().chars().collect();
    if name.first() == Some(&'.') && !matches!(tokens.first(), Some(Token::Exactly('.'))) {
        return false;
    }
    let (mut token, mut at) = (0, 0);
    // Only the latest `*` ever needs to take more, so no pattern is exponential.
    let mut retry = None;
    while let Some(&c) = name.get(at) {
        let fits = match tokens.get(token) {
            Some(Token::AnyText) => {
                token += 1;
                retry = Some((token, at));
                continue;
            }
            Some(Token::Exactly(wanted)) => c == *wanted,
            Some(Token::Set { negated, ranges }) => {
                ranges.iter().any(|(low, high)| (*low..=*high).contains(&c)) != *negated
            }
            None => false,
        };
        (token, at) = match &mut retry {
            _ if fits => (token + 1, at + 1),
            Some((after_star, taken)) => {
                *taken += 1;
                (*after_star, *taken)
            }
            None => return false,
        };
    }
    tokens[token..].iter().all(|token| matches!(token, Token::AnyText))
}
