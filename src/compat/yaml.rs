//! YAML 1.2 as JSON values, with bounds on nesting and on what aliases expand to.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::{Map, Value};

use crate::config::fault::{Fault, beyond};

const MAX_DEPTH: usize = 64;
/// Roughly the bytes of memory that anchors and aliases may copy.
const COPY_BUDGET: usize = 16 << 20;

/// An empty file is null.
pub(super) fn parse(text: &str) -> Result<Value, Fault> {
    Loader::new(text).document(None)
}

/// The line of `key` (`a.b[0]`), or else of its nearest parent. JSON is YAML, so it works there too.
pub(super) fn line_of(text: &str, key: &str) -> Option<usize> {
    let mut loader = Loader::new(text);
    let _ = loader.document(Some(&format!(".{key}")));
    loader.found
}

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    budget: usize,
    line: usize,
    found: Option<usize>,
}

impl<'a> Loader<'a> {
    fn new(text: &'a str) -> Self {
        let parser = Parser::new_from_str(text);
        Self { parser, anchors: HashMap::new(), budget: COPY_BUDGET, line: 1, found: None }
    }

    fn next(&mut self) -> Result<Event<'a>, Fault> {
        let Some(next) = self.parser.next_event() else { return Ok(Event::StreamEnd) };
        let (event, span) =
            next.map_err(|error| Fault::at_line(error.marker().line(), format!("not valid YAML: {}", error.info())))?;
        self.line = span.start.line();
        Ok(event)
    }

    fn fault(&self, message: impl std::fmt::Display) -> Fault {
        Fault::at_line(self.line, message)
    }

    fn document(&mut self, sought: Option<&str>) -> Result<Value, Fault> {
        let mut document = Value::Null;
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(document),
                Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
                event => match (self.line, self.node(event, 0, sought)?) {
                    (_, Value::Null) => {}
                    (_, value) if document.is_null() => document = value,
                    (line, _) => {
                        return Err(Fault::at_line(line, "a second YAML document; keep one"));
                    }
                },
            }
        }
    }

    /// `sought` is what remains of the key that `line_of` wants, if it lies in this node.
    fn node(&mut self, event: Event, depth: usize, sought: Option<&str>) -> Result<Value, Fault> {
        if depth > MAX_DEPTH {
            return Err(self.fault(format!("nested more than {MAX_DEPTH} levels deep")));
        }
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let typed =
                    tag.map_or(style == ScalarStyle::Plain, |tag| tag.is_yaml_core_schema() && tag.suffix != "str");
                (if typed { scalar(&text) } else { text.into() }, anchor)
            }
            Event::SequenceStart(anchor, _) => (self.sequence(depth, sought)?, anchor),
            Event::MappingStart(anchor, _) => (self.mapping(depth, sought)?, anchor),
            Event::Alias(anchor) => {
                let Some(value) = self.anchors.get(&anchor) else {
                    return Err(self.fault("an alias inside its own anchor"));
                };
                return copy(value, depth, &mut self.budget, self.line);
            }
            _ => return Err(self.fault("not valid YAML: a value is missing")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&value, depth, &mut self.budget, self.line)?);
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize, sought: Option<&str>) -> Result<Value, Fault> {
        let mut items = Vec::new();
        loop {
            let event = self.next()?;
            if event == Event::SequenceEnd {
                return Ok(items.into());
            }
            let sought = sought.and_then(|key| self.enter(key, &format!("[{}]", items.len())));
            items.push(self.node(event, depth + 1, sought)?);
        }
    }

    fn mapping(&mut self, depth: usize, sought: Option<&str>) -> Result<Value, Fault> {
        let mut entries = Map::new();
        loop {
            let name = match self.next()? {
                Event::MappingEnd => return Ok(entries.into()),
                event => match self.node(event, depth + 1, None)? {
                    Value::String(name) => name,
                    Value::Array(_) | Value::Object(_) => {
                        return Err(self.fault("a list or a table stands where a key should"));
                    }
                    other => other.to_string(),
                },
            };
            if entries.contains_key(&name) {
                return Err(self.fault(format!("the key `{name}` appears twice; keep one")));
            }
            let sought = sought.and_then(|key| self.enter(key, &format!(".{name}")));
            let event = self.next()?;
            entries.insert(name, self.node(event, depth + 1, sought)?);
        }
    }

    fn enter<'k>(&mut self, sought: &'k str, step: &str) -> Option<&'k str> {
        beyond(sought, step).inspect(|_| self.found = Some(self.line))
    }
}

fn copy(value: &Value, depth: usize, budget: &mut usize, line: usize) -> Result<Value, Fault> {
    let left = cost(value, depth).and_then(|cost| budget.checked_sub(cost));
    *budget = left.ok_or_else(|| Fault::at_line(line, "aliases expand too far; use fewer"))?;
    Ok(value.clone())
}

/// `None` if the value would lie too deep.
fn cost(value: &Value, depth: usize) -> Option<usize> {
    let inner = match value {
        _ if depth > MAX_DEPTH => None,
        Value::String(text) => Some(text.len()),
        Value::Array(items) => items.iter().map(|item| cost(item, depth + 1)).sum(),
        Value::Object(map) => map.iter().map(|(k, v)| Some(k.len() + cost(v, depth + 1)?)).sum(),
        _ => Some(0),
    };
    Some(inner? + size_of::<Value>())
}

/// The core schema, in which `off`, `yes` and `1_000` are strings.
fn scalar(text: &str) -> Value {
    let radix = |prefix, base| u64::from_str_radix(text.strip_prefix(prefix)?, base).ok();
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => (text.parse::<i64>().ok().map(Value::from))
            .or_else(|| radix("0x", 16).or_else(|| radix("0o", 8)).map(Value::from))
            .or_else(|| text.parse::<f64>().ok().filter(|n| n.is_finite()).map(Value::from))
            .unwrap_or_else(|| text.into()),
    }
}
