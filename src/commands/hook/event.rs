//! Reads a PreToolUse event. The agent writes part of it, so a fault in one field must not hide the command.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::compat::json_request::MAX_REQUEST_BYTES;

pub(crate) const EVENT: &str = "PreToolUse";

/// Values stay as text until they are needed, so neither their depth nor the size of a number is a fault.
type Object = BTreeMap<String, Box<RawValue>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Harness {
    ClaudeCode,
    /// It runs a command after `ask`.
    Codex,
}

pub(crate) enum Reading {
    Command(Event),
    /// Another event, or another tool's.
    Foreign,
    /// The shell tool's, with no command as text.
    NoCommand,
    /// No JSON object of at most 16 MiB.
    Unreadable {
        names_the_shell_tool: bool,
    },
}

pub(crate) struct Event {
    pub command: String,
    pub cwd: Option<String>,
    pub session: Option<String>,
    /// All of `tool_input`.
    pub input: Object,
}

impl Reading {
    pub(crate) fn of(bytes: &[u8]) -> (Harness, Self) {
        let text = mended(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}'));
        let harness = |has_turn| if has_turn { Harness::Codex } else { Harness::ClaudeCode };
        let Some(event) = serde_json::from_str::<Object>(&text).ok().filter(|_| bytes.len() <= MAX_REQUEST_BYTES)
        else {
            let names_the_shell_tool = text.contains("\"Bash\"");
            return (harness(text.contains("\"turn_id\"")), Self::Unreadable { names_the_shell_tool });
        };
        (harness(event.contains_key("turn_id")), Self::of_object(&event))
    }

    fn of_object(event: &Object) -> Self {
        let is_ours = string(event, "hook_event_name").is_none_or(|name| name == EVENT);
        if !is_ours || string(event, "tool_name").is_none_or(|name| name != "Bash") {
            return Self::Foreign;
        }
        let input = event.get("tool_input").and_then(|input| serde_json::from_str::<Object>(input.get()).ok());
        let input = input.unwrap_or_default();
        let Some(command) = string(&input, "command") else { return Self::NoCommand };
        let session = string(event, "session_id").filter(|id| !id.contains('\0'));
        Self::Command(Event { command, cwd: string(event, "cwd"), session, input })
    }
}

fn string(object: &Object, key: &str) -> Option<String> {
    serde_json::from_str(object.get(key)?.get()).ok()
}

/// Makes each string valid JSON. Half a surrogate pair becomes U+FFFD, as it does when the harness starts the command.
fn mended(text: &str) -> String {
    let (mut mended, mut rest, mut in_string) = (String::with_capacity(text.len()), text, false);
    while let Some(letter) = rest.chars().next() {
        let mut length = letter.len_utf8();
        match letter {
            '\\' if in_string => {
                let spelling;
                (spelling, length) = escape(rest);
                mended += spelling;
            }
            '\0'..='\x1f' if in_string => mended += &format!("\\u{:04x}", u32::from(letter)),
            _ => {
                in_string ^= letter == '"';
                mended.push(letter);
            }
        }
        rest = &rest[length..];
    }
    mended
}

/// A valid spelling of the escape that `text` starts with, and how many bytes that stands for.
fn escape(text: &str) -> (&str, usize) {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
    };
    match (unit(0), unit(6)) {
        (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (&text[..12], 12),
        (Some(0xd800..=0xdfff), _) => ("\u{fffd}", 6),
        (Some(_), _) => (&text[..6], 6),
        (None, _) if text[1..].starts_with(['"', '\\', '/', 'b', 'f', 'n', 'r', 't']) => (&text[..2], 2),
        (None, _) => ("\\\\", 1),
    }
}
