//! What the sandbox refused, and what to paste to allow it.

use crate::{
    base::text::is_invisible,
    config::allowed::{Entry, as_table},
};
use std::collections::BTreeSet;

use super::print;
use crate::{base::fix::Allow, policy::outcome::Denial};

/// `denial` has been redacted.
pub(super) fn describe(Denial { operation, target, suggestion, program, note, .. }: &Denial) -> String {
    let program = program.as_ref().map(|name| format!(" (by {name})")).unwrap_or_default();
    let flags = suggestion.as_ref().map(|flags| format!("; allow it with {flags}")).unwrap_or_default();
    let note = note.as_ref().map(|note| format!("; {note}")).unwrap_or_default();
    format!("denied: {operation} {target}{program}{flags}{note}")
}

/// After the run. Those that were named at the time are only summed up.
pub(super) fn print(denials: &[Denial]) {
    let say = |text: String| print::line("", "", &text);
    for denial in denials.iter().filter(|denial| !denial.was_told) {
        say(describe(denial));
    }
    let suggestions: BTreeSet<&str> = denials.iter().filter_map(|denial| denial.suggestion.as_deref()).collect();
    if !suggestions.is_empty() {
        let flags = Vec::from_iter(suggestions).join(" ");
        say(format!("to allow {}, add: {flags}", if denials.len() == 1 { "it" } else { "these" }));
        say("or add this under [sandbox] in palisade.toml, and run `palisade trust`:".into());
        let options: BTreeSet<&Allow> = denials.iter().flat_map(|denial| &denial.allow).collect();
        let entry = |(flag, value): (&str, _)| Entry { flag: flag.into(), value };
        for (key, value) in as_table(&options.into_iter().map(|option| entry(option.parts())).collect::<Vec<_>>()) {
            say(format!("  {key} = {}", on_one_line(&value)));
        }
    }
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
