//! Reads git's config syntax, passing over what it does not understand.

use std::iter::Peekable;
use std::str::Chars;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    /// `section.subsection.name`; only the subsection keeps its case.
    pub key: String,
    pub value: String,
}

pub(crate) fn parse(bytes: &[u8]) -> Vec<Entry> {
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    let mut chars = text.chars().peekable();
    let (mut section, mut entries) = (String::new(), Vec::new());
    while let Some(&next) = chars.peek() {
        if next.is_ascii_alphabetic() {
            let name: String =
                std::iter::from_fn(|| chars.next_if(|c| c.is_ascii_alphanumeric() || *c == '-')).collect();
            let rest = text_until(&mut chars, '\n');
            let value = rest.strip_prefix('=').map_or("true", str::trim_start).to_owned();
            entries.push(Entry { key: format!("{section}.{}", name.to_lowercase()), value });
        } else if chars.next_if_eq(&'[').is_some() {
            let header = text_until(&mut chars, ']');
            section = match header.split_once(' ') {
                Some((name, subsection)) => {
                    format!("{}.{}", name.to_lowercase(), subsection.trim_start())
                }
                None => header.to_lowercase(),
            };
        } else if chars.next().is_some_and(|c| c == '#' || c == ';') {
            chars.by_ref().find(|c| *c == '\n');
        }
    }
    entries
}

/// Up to an unquoted `end`, with quotes, escapes and a trailing comment taken out.
fn text_until(chars: &mut Peekable<Chars<'_>>, end: char) -> String {
    let (mut text, mut quoted) = (String::new(), false);
    while let Some(c) = chars.next() {
        match c {
            '\n' => break,
            '"' => quoted = !quoted,
            '\\' => text.extend(chars.next().filter(|c| *c != '\n').map(|c| match c {
                'n' => '\n',
                't' => '\t',
                other => other,
            })),
            '#' | ';' if !quoted => {
                chars.by_ref().find(|c| *c == '\n');
                break;
            }
            _ if c == end && !quoted => break,
            _ => text.push(c),
        }
    }
    text.trim().to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_sections_quotes_comments_and_continued_lines() {
        let text = "\u{feff}# a = b\r\n[Core]\r\n\tbare\r\n\tworkTree = \"../a #b\" ; c\n[http \"https://Example.test/\"] extraHeader = x\\\ny\n";
        let entries: Vec<_> =
            super::parse(text.as_bytes()).into_iter().map(|entry| format!("{}={}", entry.key, entry.value)).collect();
        assert_eq!(entries, ["core.bare=true", "core.worktree=../a #b", "http.https://Example.test/.extraheader=xy"]);
    }
}
