//! The values of TOML, YAML and XML, where their parsers say that they lie.

use std::ops::Range;

use saphyr_parser::{Event, Parser, ScalarStyle};
use toml::de::{DeTable, DeValue};
use xmlparser::{ElementEnd, Token, Tokenizer};

use crate::{
    base::error::{Error, Result, bail},
    redact::{
        field::{Field, Kind, after_mark},
        judge::name_within,
    },
};

/// The text after its byte order mark, and where that starts.
fn as_text(bytes: &[u8]) -> Result<(&str, usize)> {
    let start = after_mark(bytes);
    Ok((str::from_utf8(&bytes[start..]).map_err(|_| Error::new("it is not UTF-8 text"))?, start))
}

fn without_quotes(text: &[u8], place: Range<usize>) -> Range<usize> {
    let written = &text[place.clone()];
    let width = match written {
        [b'"', b'"', b'"', .., _, _, _] | [b'\'', b'\'', b'\'', .., b'\'', b'\'', b'\''] => 3,
        [b'"', .., b'"'] | [b'\'', .., b'\''] => 1,
        _ => 0,
    };
    place.start + width..place.end - width
}

pub(super) fn toml_fields(bytes: &[u8]) -> Result<Vec<Field>> {
    let (text, start) = as_text(bytes)?;
    let table = DeTable::parse(text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
        Error::new(format!("line {} is not valid TOML", memchr::memchr_iter(b'\n', before).count() + 1))
    })?;
    let mut waiting: Vec<_> = table.get_ref().iter().map(|(key, value)| (key.get_ref().to_string(), value)).collect();
    let mut fields = Vec::new();
    while let Some((name, value)) = waiting.pop() {
        let place = start + value.span().start..start + value.span().end;
        match value.get_ref() {
            DeValue::Table(table) => {
                waiting.extend(table.iter().map(|(key, value)| (name_within(&name, key.get_ref()), value)));
            }
            DeValue::Array(items) => waiting.extend(items.iter().map(|item| (name.clone(), item))),
            DeValue::String(_) => fields.push(Field::new(name, without_quotes(bytes, place))),
            DeValue::Integer(_) => fields.push(Field::new(name, place)),
            DeValue::Float(_) | DeValue::Boolean(_) | DeValue::Datetime(_) => {
                fields.push(Field { kind: Kind::Vouched, ..Field::new("", place) });
            }
        }
    }
    Ok(fields)
}

/// What the next node of a YAML collection is.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Key,
    Value,
    Item,
}

struct Collection {
    name: String,
    key: String,
    next: Next,
}

pub(super) fn yaml_fields(bytes: &[u8]) -> Result<Vec<Field>> {
    let (text, start) = as_text(bytes)?;
    // The parser counts characters.
    let offsets: Vec<_> = text.char_indices().map(|(at, _)| start + at).collect();
    let offset = |index: usize| offsets.get(index).copied().unwrap_or(bytes.len());
    let (mut fields, mut open) = (Vec::new(), Vec::<Collection>::new());
    for event in Parser::new_from_str(text) {
        let (event, span) =
            event.map_err(|error| Error::new(format!("line {} is not valid YAML", error.marker().line())))?;
        let next = open.last().map_or(Next::Item, |collection| collection.next);
        let name = match open.last() {
            Some(collection) if next == Next::Value => name_within(&collection.name, &collection.key),
            Some(collection) => collection.name.clone(),
            None => String::new(),
        };
        match event {
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                let next = if matches!(event, Event::MappingStart(..)) { Next::Key } else { Next::Item };
                open.push(Collection { name, key: String::new(), next });
                continue;
            }
            Event::MappingEnd | Event::SequenceEnd => _ = open.pop(),
            Event::Scalar(key, ..) if next == Next::Key => {
                if let Some(collection) = open.last_mut() {
                    collection.key = key.into_owned();
                }
            }
            Event::Scalar(value, style, ..) => {
                let place = offset(span.start.index())..offset(span.end.index().max(span.start.index()));
                let Some(place) = scalars_place(bytes, place, &value, style) else {
                    bail!("a value on line {} cannot be located", span.start.line());
                };
                fields.push(Field::new(name, place));
            }
            Event::Alias(_) => {}
            _ => continue,
        }
        if let Some(collection) = open.last_mut() {
            collection.next = match collection.next {
                Next::Key => Next::Value,
                Next::Value => Next::Key,
                Next::Item => Next::Item,
            };
        }
    }
    Ok(fields)
}

/// `None` if the parser's `place` does not hold the value, for then a secret could be left standing.
fn scalars_place(bytes: &[u8], place: Range<usize>, value: &str, style: ScalarStyle) -> Option<Range<usize>> {
    let written = &bytes[place.clone()];
    match style {
        _ if value.is_empty() || value == "~" => Some(place.start..place.start),
        ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => {
            // The parser's place goes on over a comment.
            let (&quote, inside) = written.split_first()?;
            let mut end = 0;
            loop {
                match &inside.get(end..)? {
                    [b'\\', ..] if quote == b'"' => end += 2,
                    [b'\'', b'\'', ..] if quote == b'\'' => end += 2,
                    [byte, ..] if *byte == quote => return Some(place.start + 1..place.start + 1 + end),
                    _ => end += 1,
                }
            }
        }
        _ => {
            // A block's place starts at its header.
            let is_block = matches!(style, ScalarStyle::Literal | ScalarStyle::Folded);
            let header =
                if is_block && matches!(written, [b'|' | b'>', ..]) { memchr::memchr(b'\n', written)? } else { 0 };
            let (place, written) = (place.start + header..place.end, &written[header..]);
            let words = |text| <[u8]>::split(text, u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            words(written).eq(words(value.as_bytes())).then_some(place)
        }
    }
}

pub(super) fn xml_fields(bytes: &[u8]) -> Result<Vec<Field>> {
    let (text, start) = as_text(bytes)?;
    let (mut fields, mut open) = (Vec::new(), Vec::new());
    for token in Tokenizer::from(text) {
        let (name, value) =
            match token.map_err(|error| Error::new(format!("line {} is not valid XML", error.pos().row)))? {
                Token::ElementStart { local, .. } => {
                    open.push(local.as_str());
                    continue;
                }
                Token::ElementEnd { end: ElementEnd::Close(..) | ElementEnd::Empty, .. } => {
                    open.pop();
                    continue;
                }
                Token::Attribute { local, value, .. } => (local.as_str(), value),
                Token::Text { text } | Token::Cdata { text, .. } => (open.last().copied().unwrap_or_default(), text),
                _ => continue,
            };
        if !value.trim().is_empty() {
            fields.push(Field::new(name, start + value.start()..start + value.end()));
        }
    }
    Ok(fields)
}
