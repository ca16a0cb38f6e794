//! What the sandbox refused, and what to paste to allow it.

use crate::base::text::is_invisible;
use std::collections::BTreeSet;

use super::print;
use crate::{base::fix::Allow, policy::outcome::Denial};

/// `denials` have been redacted.
pub(super) fn print(denials: &[Denial]) {
    let say = |text: String| print::line("", "", &text);
    for Denial { operation, target, suggestion, program, note, .. } in denials {
        let program = program.as_ref().map(|name| format!(" (by {name})")).unwrap_or_default();
        let advice = [
            suggestion.as_ref().map(|flags| format!("; allow it with {flags}")),
            note.as_ref().map(|note| format!("; {note}")),
        ];
        say(format!("denied: {operation} {target}{program}{}", advice.into_iter().flatten().collect::<String>()));
    }
    let suggestions: BTreeSet<&str> = denials.iter().filter_map(|denial| denial.suggestion.as_deref()).collect();
    if !suggestions.is_empty() {
        let flags = Vec::from_iter(suggestions).join(" ");
        say(format!("to allow {}, add: {flags}", if denials.len() == 1 { "it" } else { "these" }));
        say("or add this under [sandbox] in palisade.toml, and run `palisade trust`:".into());
        for (key, value) in config_table(denials.iter().flat_map(|denial| &denial.allow).collect()) {
            say(format!("  {key} = {}", on_one_line(&value)));
        }
    }
}

/// The keys of a `[sandbox]` table that allow the same.
fn config_table(options: BTreeSet<&Allow>) -> Vec<(&'static str, toml::Value)> {
    let mut table: Vec<(&str, toml::Value)> = Vec::new();
    for option in options {
        let listed = |key, item: &String| (key, toml::Value::from(vec![item.as_str()]));
        let (key, value) = match option {
            Allow::Read(path) => listed("read", path),
            Allow::Write(path) => listed("write", path),
            Allow::Unhide(glob) => listed("unhide", glob),
            Allow::Host(host) => listed("hosts", host),
            Allow::Fetch(host) => listed("fetch", host),
            Allow::Env(name) => listed("env", name),
            Allow::Secret(name) => listed("secrets", name),
            Allow::Capability(name) => listed("capabilities", name),
            Allow::Install => ("install", true.into()),
            Allow::OpenNetwork => ("net", "open".into()),
            Allow::MultiUser => ("multi-user", true.into()),
        };
        match (table.last_mut(), value) {
            (Some((last, toml::Value::Array(items))), toml::Value::Array(more)) if *last == key => items.extend(more),
            (_, value) => table.push((key, value)),
        }
    }
    table
}

/// The crate would spread a string with a line break over several lines, and leave invisible characters as they are.
fn on_one_line(value: &toml::Value) -> String {
    match value {
        toml::Value::Array(items) => format!("[{}]", items.iter().map(on_one_line).collect::<Vec<_>>().join(", ")),
        toml::Value::String(text) => {
            let mut quoted = String::new();
            for letter in text.chars() {
                match letter {
                    '"' | '\\' => quoted.extend(['\\', letter]),
                    _ if letter.is_control() || is_invisible(letter) => {
                        quoted += &format!("\\U{:08X}", u32::from(letter))
                    }
                    _ => quoted.push(letter),
                }
            }
            format!("\"{quoted}\"")
        }
        other => other.to_string(),
    }
}
