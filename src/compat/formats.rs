//! From a file's bytes to a config, whichever tool's it is.

use serde_json::Value;

use super::{codedecay_config, correctless_config, yaml};
use crate::{
    base::error::Result,
    config::{
        Config, Located,
        fault::Fault,
        native,
        read::{bounded, from_json, to_text},
    },
};

pub(crate) fn load(located: &Located) -> Result<Config> {
    parse(located, &bounded(&located.path)?)
}

pub(crate) fn parse(located: &Located, bytes: &[u8]) -> Result<Config> {
    let path = &located.path;
    let text = to_text(bytes).map_err(|fault| fault.in_file(path))?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let config = match extension.to_str() {
        Some("yml" | "yaml") => yaml::parse(&text).and_then(|tree| foreign(located, &text, tree, false)),
        Some("json") => from_json(&text).and_then(|tree| foreign(located, &text, tree, true)),
        _ => native::parse(&text, &located.workspace),
    };
    let config = config.map_err(|fault| with_paste_hint(fault, &text).in_file(path))?;
    Ok(Config { path: Some(path.clone()), ..config })
}

/// Both other tools have JSON configs. The file's name tells them apart, or else its keys.
fn foreign(located: &Located, text: &str, tree: Value, is_json: bool) -> Result<Config, Fault> {
    let path = &located.path;
    let tree = if tree.is_null() { Value::Object(Default::default()) } else { tree };
    let has_codedecay_name = ["codedecay.config.json", ".codedecay/config.json"];
    let is_codedecay = !is_json
        || has_codedecay_name.iter().any(|name| path.ends_with(name))
        || !path.ends_with("workflow-config.json")
            && ["safety", "probes", "toolAdapters"].iter().any(|key| tree.get(key).is_some());
    let config = match is_codedecay {
        true => codedecay_config::config(&tree, located),
        false => correctless_config::config(&tree, located),
    };
    config.map_err(|fault| Fault { line: yaml::line_of(text, &fault.key), ..fault })
}

/// Names what pasting from a web page or a chat brings along, which a parser's own words do not.
fn with_paste_hint(mut fault: Fault, text: &str) -> Fault {
    let Some(last) = fault.line.filter(|_| fault.key.is_empty()) else { return fault };
    // A YAML parser stumbles only on the line after.
    let near = (1..).zip(text.lines()).take(last).skip(last.saturating_sub(2));
    let hints = near.filter_map(|(number, line)| match line {
        _ if line.starts_with("```") => Some((number, "a Markdown fence; remove it")),
        _ if line.contains('\u{a0}') => Some((number, "a no-break space; type a plain one")),
        _ if line.contains(['“', '”', '‘', '’']) => Some((number, "curly quotes; type straight ones")),
        _ => None,
    });
    if let Some((number, hint)) = hints.last() {
        fault.message += &format!(" (line {number} has {hint})");
    }
    fault
}
