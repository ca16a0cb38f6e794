//! Untrusted text, spelled so that it stays text in a terminal, in Markdown and in XML.

use std::fmt::Write;

use super::inert;
use crate::base::text::is_invisible;

/// One line of at most `limit` characters, with no control code and no workflow command.
pub(crate) fn line(text: &str, limit: usize) -> String {
    // Replaced, not removed: that could join the halves of a secret after its redaction.
    let mut plain = text.replace('\n', "\\n").replace('\t', " ").replace(is_invisible, "\u{fffd}");
    if let Some((cut, _)) = plain.char_indices().nth(limit) {
        plain.replace_range(cut.., "...");
    }
    inert(&plain)
}

/// Columns of [`line`]s, parted by two spaces. The first row is the heading.
pub(crate) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let format = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(format).collect()
}

pub(crate) fn duration(millis: u64) -> String {
    match millis {
        ..1000 => format!("{millis}ms"),
        1000..60_000 => format!("{}.{}s", millis / 1000, millis % 1000 / 100),
        _ => format!("{}m{:02}s", millis / 60_000, millis / 1000 % 60),
    }
}

/// `value`, or a dash for an empty cell.
pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// A code span that is safe in a table's cell too, which one in backticks is not.
pub(super) fn markdown(text: &str) -> String {
    let text = line(text, 500);
    let mut span = String::from("<code>");
    for (at, letter) in text.char_indices() {
        let (before, after) = (&text.as_bytes()[..at], &text[at + letter.len_utf8()..]);
        let is_markup = match letter {
            // These two only where they would make a link.
            ':' => after.starts_with('/'),
            '.' => before.last_chunk::<3>().is_some_and(|word| word.eq_ignore_ascii_case(b"www")),
            // Within a word it marks nothing, and a secret that is spelled otherwise would escape the runner's mask.
            '_' => !before.last().is_some_and(u8::is_ascii_alphanumeric) || !after.starts_with(char::is_alphanumeric),
            _ => "\\`*~[]<>&|!#$@".contains(letter),
        };
        if is_markup {
            let _ = write!(span, "&#{};", u32::from(letter));
        } else {
            span.push(letter);
        }
    }
    span + "</code>"
}

/// For an element or a quoted attribute. Colour codes go, as XML has no way to hold them.
pub(super) fn xml(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '"' => escaped.push_str("&quot;"),
            '\x1b' => match after_colour(letters.as_str()) {
                Some(rest) => letters = rest.chars(),
                None => escaped.push(char::REPLACEMENT_CHARACTER),
            },
            '\t' | '\n' | '\r' => escaped.push(letter),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(letter),
        }
    }
    escaped
}

fn after_colour(text: &str) -> Option<&str> {
    text.strip_prefix('[')?.trim_start_matches(|c| matches!(c, '0'..='9' | ';')).strip_prefix('m')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(line("::a\n##[b]\x07é-cut", 12), ": :a\\n## [b]\u{fffd}é...");
        assert_eq!(
            markdown("</code>|![x](http://www.a.b) a.b:1"),
            "<code>&#60;/code&#62;&#124;&#33;&#91;x&#93;(http&#58;//www&#46;a.b) a.b:1</code>"
        );
        assert_eq!(xml("\x1b[1;31m]]>\"&\0\u{ffff}\n"), "]]&gt;&quot;&amp;\u{fffd}\u{fffd}\n");
    }

    #[test]
    fn durations_take_a_fitting_unit() {
        assert_eq!([999, 1999, 61_000].map(duration), ["999ms", "1.9s", "1m01s"]);
    }
}
