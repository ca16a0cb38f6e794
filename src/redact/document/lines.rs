//! The formats with one setting on a line: dotenv, shell, ini and git's config.
//!
//! Loaders disagree on where a value ends. This takes the longest reading, so that none finds a secret beyond it.

use std::ops::Range;

use memchr::{memchr, memchr2, memmem};

use super::Format;
use crate::redact::{
    field::{Field, Kind, after_mark, closing_quote},
    judge::{split, trimmed},
    names::listed,
};

/// These may stand before a variable's name.
const DECLARATIONS: [&str; 7] = ["export ", "export\t", "declare -x ", "readonly ", "override ", "set ", "$env:"];
/// A `.env` that a shell or make reads can have lines that start with these.
const COMMANDS: &str = "export set unset source . include -include if then else elif fi ifeq ifneq ifdef ifndef endif";
/// Git's settings in these sections hold names, paths and formats.
const PLAIN_SECTIONS: &str = "alias blame branch color commit core diff difftool filter format gpg gui include \
    includeif init log maintenance merge mergetool pager pretty safe user";
const CURLY_QUOTES: [(&str, &str); 2] = [("\u{201c}", "\u{201d}"), ("\u{2018}", "\u{2019}")];

struct Reader<'a> {
    text: &'a [u8],
    format: Format,
    fields: Vec<Field>,
    section: &'a [u8],
    /// The last key and its indentation, for a value that goes on in the next line.
    continued: Option<(String, usize)>,
    /// The closers that were looked for to the end of the text. Looking again would be quadratic.
    missing: Vec<&'a [u8]>,
}

pub(super) fn fields(text: &[u8], format: Format) -> Vec<Field> {
    let mut reader = Reader { text, format, fields: Vec::new(), section: b"", continued: None, missing: Vec::new() };
    let mut at = after_mark(text);
    while at < text.len() {
        at = reader.read_line(at) + 1;
    }
    reader.fields
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.-".contains(byte)
}

impl<'a> Reader<'a> {
    fn line_end(&self, from: usize) -> usize {
        memchr2(b'\n', b'\r', &self.text[from..]).map_or(self.text.len(), |end| from + end)
    }

    fn add(&mut self, name: &[u8], value: Range<usize>, kind: Kind) {
        self.fields.push(Field { name: String::from_utf8_lossy(name).into_owned(), value, kind });
    }

    /// Returns the end of the last line that it took.
    fn read_line(&mut self, start: usize) -> usize {
        let end = self.line_end(start);
        let line = trimmed(self.text, start..end);
        match (self.text[line.clone()].first(), self.format) {
            (None, _) => end,
            (Some(b'#'), Format::Dotenv) => self.read_comment(line),
            (Some(b'#'), _) | (Some(b';'), Format::Ini | Format::GitConfig | Format::Dotenv) => end,
            (_, Format::Shell) => self.read_commands(line.start),
            (_, Format::Dotenv) => self.read_dotenv(line),
            _ => self.read_setting(line.clone(), line.start - start),
        }
    }

    /// A value that is commented out may still be valid.
    fn read_comment(&mut self, line: Range<usize>) -> usize {
        let hashes = self.text[line.clone()].iter().take_while(|byte| b"# \t".contains(byte)).count();
        if let Some((name, start)) = self.assignment(line.start + hashes..line.end)
            && self.text[..start].trim_ascii_end().ends_with(b"=")
        {
            let value = self.quoted_on_line(start, line.end).unwrap_or_else(|| self.bare(start, line.end));
            self.add(name, value, Kind::Ordinary);
        }
        line.end
    }

    /// The name that `line` sets, and where its value starts.
    fn assignment(&self, line: Range<usize>) -> Option<(&'a [u8], usize)> {
        let mut rest = &self.text[line.clone()];
        let starts_with =
            |word: &&&str| rest.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()));
        if let Some(word) = DECLARATIONS.iter().find(starts_with) {
            rest = rest[word.len()..].trim_ascii_start();
        }
        let (name, rest) = rest.split_at(rest.iter().take_while(|byte| is_in_name(byte)).count());
        let value = match rest.trim_ascii_start() {
            _ if name.is_empty() => return None,
            [b'=', value @ ..] | [b':' | b'?' | b'+', b'=', value @ ..] | [b':', b' ' | b'\t', value @ ..] => value,
            _ => return None,
        };
        Some((name, line.end - value.trim_ascii_start().len()))
    }

    fn read_dotenv(&mut self, line: Range<usize>) -> usize {
        let written = &self.text[line.clone()];
        let Some((name, start)) = self.assignment(line.clone()) else {
            let first = written.split(u8::is_ascii_whitespace).next().unwrap_or_default();
            let is_section = matches!(written, [b'[', .., b']']);
            // Docker passes a variable on that is only named.
            let is_name = written.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_');
            if listed(COMMANDS, first) {
                return self.read_commands(line.start);
            }
            let end = self.armour_end(line.start).unwrap_or(line.end);
            if !is_section && !is_name {
                self.add(b"", line.start..end, Kind::Secret);
            }
            return end;
        };
        if let Some(value) = self.quoted_on_line(start, line.end).or_else(|| self.quoted_over_lines(start)) {
            self.add(name, value.clone(), Kind::Ordinary);
            return self.line_end(value.end);
        }
        if written.starts_with(b"export") && self.sets_several(start, line.end) {
            return self.read_commands(line.start);
        }
        let mut value = self.bare(start, line.end);
        let mut kind = Kind::Ordinary;
        if matches!(self.text.get(start), Some(b'"' | b'\'' | b'`')) && start < line.end {
            // A shell joins quoted and bare parts, as in `"$HOME"/bin`. Anything else is not understood.
            match self.shell_word(start, line.end).filter(|end| self.is_at_a_comment(*end, line.end)) {
                Some(end) => value.end = end,
                None => (value.end, kind) = (self.after_last_quote(start, line.end), Kind::Secret),
            }
        }
        value.end = self.armour_end(start).unwrap_or(value.end);
        self.add(name, value.clone(), kind);
        self.line_end(value.end)
    }

    /// Whether more assignments follow the word at `start`, as in `export A=1 B=2`.
    fn sets_several(&mut self, start: usize, end: usize) -> bool {
        let Some(next) = self.shell_word(start, end) else { return false };
        let rest = &self.text[next..end];
        let name =
            rest.trim_ascii_start().iter().take_while(|byte| byte.is_ascii_uppercase() || **byte == b'_').count();
        let has_more =
            name > 0 && rest.trim_ascii_start()[name..].iter().find(|it| !it.is_ascii_digit()) == Some(&b'=');
        has_more || rest.starts_with(b"; export ")
    }

    fn after_last_quote(&self, start: usize, end: usize) -> usize {
        let last = memchr::memrchr(self.text[start], &self.text[start + 1..end]).map(|last| start + last + 2);
        last.filter(|after| self.is_at_a_comment(*after, end)).unwrap_or(end)
    }

    /// A value without quotes ends at a comment.
    fn bare(&self, start: usize, end: usize) -> Range<usize> {
        let comment = (start..end).find(|&at| self.text[at] == b'#' && self.text[at - 1].is_ascii_whitespace());
        trimmed(self.text, start..comment.unwrap_or(end))
    }

    /// Whether nothing but a comment follows on the line.
    fn is_at_a_comment(&self, at: usize, end: usize) -> bool {
        let rest = &self.text[at..end.max(at)];
        let rest = rest.strip_prefix(b";").or(rest.strip_prefix(b",")).unwrap_or(rest);
        rest.trim_ascii().is_empty()
            || (rest[0].is_ascii_whitespace()
                && matches!(rest.trim_ascii_start(), [b'#' | b';', ..] | [b'/', b'/', ..]))
    }

    /// What is between the quotes of a value that ends on its line.
    fn quoted_on_line(&self, start: usize, end: usize) -> Option<Range<usize>> {
        let rest = &self.text[start..end];
        for (opener, closer) in CURLY_QUOTES {
            if let Some(inside) = rest.strip_prefix(opener.as_bytes()) {
                let (first, length) = (start + opener.len(), memmem::rfind(inside, closer.as_bytes())?);
                return self.is_at_a_comment(first + length + closer.len(), end).then_some(first..first + length);
            }
        }
        let [quote @ (b'"' | b'\'' | b'`'), inside @ ..] = rest else { return None };
        // Not every loader takes a backslash for an escape.
        let mut lengths = closing_quote(inside, *quote).into_iter().chain(memchr(*quote, inside));
        let length = lengths.find(|length| self.is_at_a_comment(start + length + 2, end))?;
        Some(start + 1..start + 1 + length)
    }

    fn quoted_over_lines(&mut self, start: usize) -> Option<Range<usize>> {
        let [b'"' | b'\'' | b'`', ..] = self.text[start..] else { return None };
        let end = self.closer(start + 1, &self.text[start..=start])?;
        self.is_at_a_comment(end + 1, self.line_end(end)).then_some(start + 1..end)
    }

    /// The next `closer`. A backslash protects a quote.
    fn closer(&mut self, from: usize, closer: &'a [u8]) -> Option<usize> {
        if self.missing.contains(&closer) {
            return None;
        }
        let found = match closer {
            [quote] => closing_quote(&self.text[from..], *quote),
            _ => memmem::find(&self.text[from..], closer),
        };
        if found.is_none() {
            self.missing.push(closer);
        }
        found.map(|length| from + length)
    }

    /// The end of the key block that starts at `start`, if one does.
    fn armour_end(&mut self, start: usize) -> Option<usize> {
        if !self.text[start..].starts_with(b"-----BEGIN ") {
            return None;
        }
        self.closer(start, b"-----END ").map(|footer| self.line_end(footer))
    }

    /// The end of the shell's word at `start`. `None` if a quote or a bracket in it is not closed before `limit`.
    fn shell_word(&mut self, start: usize, limit: usize) -> Option<usize> {
        let (mut at, mut depth) = (start, 0);
        while at < limit {
            match self.text[at..limit] {
                [b'\\', b'\r', b'\n', ..] => at += 2,
                [b'\\', _, ..] => at += 1,
                [b'\'', ..] => at += 1 + memchr(b'\'', &self.text[at + 1..limit])?,
                [quote @ (b'"' | b'`'), ..] => at += 1 + closing_quote(&self.text[at + 1..limit], quote)?,
                [b'$', b'(' | b'{', ..] => (at, depth) = (at + 1, depth + 1),
                [b')' | b'}', ..] if depth > 0 => depth -= 1,
                [b' ' | b'\t' | b'\r' | b'\n' | b';' | b'&' | b'|' | b')', ..] if depth == 0 => break,
                _ => {}
            }
            at += 1;
        }
        (depth == 0).then_some(at)
    }

    /// Takes the assignments among a shell's words. The judge reads the others as prose.
    fn read_commands(&mut self, mut at: usize) -> usize {
        let mut end = self.line_end(at);
        while at < end && self.text[at] != b'#' {
            let length = self.text[at..end].iter().take_while(|it| it.is_ascii_alphanumeric() || **it == b'_').count();
            if length == 0 || self.text.get(at + length) != Some(&b'=') {
                at = self.shell_word(at, end).unwrap_or(end) + 1;
                continue;
            }
            let (name, start) = (&self.text[at..at + length], at + length + 1);
            let limit = if self.missing.contains(&&b""[..]) { end } else { self.text.len() };
            let Some(after) = self.shell_word(start, limit) else {
                self.missing.push(b"");
                self.add(name, start..end, Kind::Secret);
                return end;
            };
            let is_quoted = match &self.text[start..after] {
                [quote @ (b'"' | b'\''), inside @ .., last] => last == quote && !inside.contains(quote),
                _ => false,
            };
            self.add(name, if is_quoted { start + 1..after - 1 } else { start..after }, Kind::Ordinary);
            at = after + 1;
            if after > end {
                end = self.line_end(after);
            }
        }
        end
    }

    fn read_setting(&mut self, mut line: Range<usize>, indentation: usize) -> usize {
        let written = &self.text[line.clone()];
        if let Some(end) = memchr::memrchr(b']', written).filter(|_| written[0] == b'[') {
            self.section = written[1..end].split(|byte| b" .".contains(byte)).next().unwrap_or_default();
            let is_plain = self.format == Format::GitConfig && !listed("url http credential", self.section);
            self.add(b"", line.start + 1..line.start + end, if is_plain { Kind::Vouched } else { Kind::Ordinary });
            self.continued = None;
            line = trimmed(self.text, line.start + end + 1..line.end);
        }
        if let Some(end) = self.armour_end(line.start) {
            return end;
        }
        let Some((key, start)) = self.key_of(line.clone()) else {
            if let Some((name, _)) = self.continued.clone().filter(|(_, outer)| indentation > *outer) {
                self.add(name.as_bytes(), line.clone(), Kind::Ordinary);
            }
            return line.end;
        };
        let value = self.value_of_setting(start, line.end);
        let is_plain = listed(PLAIN_SECTIONS, self.section) || listed("fetch push path branch", key);
        let kind = if self.format == Format::GitConfig && is_plain { Kind::Vouched } else { Kind::Ordinary };
        self.add(key, value.clone(), kind);
        // In Terraform's files, what is indented lies between brackets.
        let is_open = self.format == Format::Ini && !matches!(self.text[value.clone()], [b'[' | b'{' | b'(']);
        self.continued = is_open.then(|| (String::from_utf8_lossy(key).into_owned(), indentation));
        self.line_end(value.end.max(line.end))
    }

    /// The key of `key = value`, `key: value` or `key "value"`, and where the value starts.
    fn key_of(&self, line: Range<usize>) -> Option<(&'a [u8], usize)> {
        let written = &self.text[line.clone()];
        let mut ends = [memchr(b'=', written), memmem::find(written, b": "), memmem::find(written, b" \"")];
        ends.sort_unstable_by_key(|end| end.unwrap_or(usize::MAX));
        let end = ends[0]?;
        // A line that is a URL has no key, though it may have parameters.
        if memmem::find(&written[..end], b"://").is_some() {
            return None;
        }
        let operator = if written[end..].starts_with(b"=>") { 2 } else { 1 };
        // npm puts a registry's address before the key.
        let words = split(written, 0..end, |byte| b":\"'".contains(&byte));
        let key = words.into_iter().map(|word| written[word].trim_ascii()).rfind(|word| !word.is_empty())?;
        Some((key, line.end - written[end + operator..].trim_ascii_start().len()))
    }

    fn value_of_setting(&mut self, start: usize, mut end: usize) -> Range<usize> {
        if let Some(value) = self.quoted_on_line(start, end) {
            return value;
        }
        // Terraform's `<<END`.
        if let Some(word) = self.text[start..end].strip_prefix(b"<<")
            && let word @ [_, _, ..] = word.strip_prefix(b"-").unwrap_or(word)
            && self.missing.len() < 8
            && let Some(after) = self.closer(end, word)
        {
            self.add(b"", start..end, Kind::Vouched);
            return trimmed(self.text, end..after);
        }
        while self.text[start..end].ends_with(b"\\") && end < self.text.len() {
            end = self.line_end(end + if self.text[end..].starts_with(b"\r\n") { 2 } else { 1 });
        }
        start..self.armour_end(start).unwrap_or(end)
    }
}
