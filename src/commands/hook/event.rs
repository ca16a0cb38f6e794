//! Reads a harness's event. The agent writes part of it, so a fault in one field must not hide the command.

use crate::policy::names::Harness;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::compat::json_request::MAX_REQUEST_BYTES;

pub(crate) const EVENT: &str = "PreToolUse";
pub(super) const STOP: &str = "Stop";

/// Values stay as text until they are needed, so neither their depth nor the size of a number is a fault.
type Object = BTreeMap<String, Box<RawValue>>;

pub(crate) enum Reading {
    Event(Event),
    Stop(Stop),
    /// Another event, or that of a tool which neither runs shell text nor opens a file.
    Foreign,
    /// With the cause.
    Unusable(&'static str),
}

pub(crate) struct Event {
    pub harness: Harness,
    pub tool: String,
    pub call: Call,
    pub cwd: Option<String>,
    pub session: Option<String>,
    /// All of `tool_input`.
    pub input: Object,
}

/// The agent is about to finish.
pub(crate) struct Stop {
    pub harness: Harness,
    pub cwd: Option<String>,
    pub session: Option<String>,
    /// A hook has already made it go on in this turn.
    pub was_refused: bool,
}

/// What the tool is about to do. The paths are as the agent typed them.
pub(crate) enum Call {
    Shell(String),
    Read(String),
    Write(Vec<String>),
    /// Reads every file below the path.
    Search(String),
}

/// The tools that the hook has to see, by the names in the events.
pub(super) fn tools(harness: Harness) -> &'static [&'static str] {
    match harness {
        Harness::ClaudeCode => &["Bash", "Monitor", "PowerShell", "Read", "Grep", "Edit", "Write", "NotebookEdit"],
        Harness::Codex => &["Bash", "apply_patch", "view_image"],
    }
}

impl Reading {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let text = mended(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}'));
        match serde_json::from_str::<Object>(&text) {
            Ok(event) if bytes.len() <= MAX_REQUEST_BYTES => Self::of_object(&event),
            _ => Self::Unusable("the event is no JSON object of at most 16 MiB"),
        }
    }

    fn of_object(event: &Object) -> Self {
        let harness = if event.contains_key("turn_id") { Harness::Codex } else { Harness::ClaudeCode };
        let session = string(event, "session_id").filter(|id| !id.contains('\0'));
        if string(event, "hook_event_name").is_some_and(|name| name == STOP) {
            let was_refused = event.get("stop_hook_active").is_some_and(|value| value.get() == "true");
            return Self::Stop(Stop { harness, cwd: string(event, "cwd"), session, was_refused });
        }
        if string(event, "hook_event_name").is_some_and(|name| name != EVENT) {
            return Self::Foreign;
        }
        let Some(tool) = string(event, "tool_name") else { return Self::Unusable("the event names no tool") };
        let input = event.get("tool_input").and_then(|input| serde_json::from_str::<Object>(input.get()).ok());
        let input = input.unwrap_or_default();
        let field = |name| string(&input, name);
        let call = match &*tool {
            // It then watches a WebSocket, as other tools fetch a page.
            "Monitor" if !input.contains_key("command") && input.contains_key("ws") => return Self::Foreign,
            "Bash" | "Monitor" => field("command").map(Call::Shell),
            "PowerShell" => return Self::Unusable("PowerShell cannot be judged; use the Bash tool"),
            "Read" => field("file_path").map(Call::Read),
            "view_image" => field("path").map(Call::Read),
            "Grep" => Some(Call::Search(field("path").unwrap_or_default())),
            "Edit" | "MultiEdit" | "Write" => field("file_path").map(|path| Call::Write(vec![path])),
            "NotebookEdit" => field("notebook_path").map(|path| Call::Write(vec![path])),
            "apply_patch" => field("command").map(|patch| Call::Write(patched_files(&patch))),
            _ => return Self::Foreign,
        };
        let Some(call) = call else { return Self::Unusable("the event has no command or path as text") };
        Self::Event(Event { harness, tool, call, cwd: string(event, "cwd"), session, input })
    }
}

impl Event {
    pub(super) fn field(&self, name: &str) -> Option<String> {
        string(&self.input, name)
    }
}

/// The files that one of codex's patches makes, changes or removes.
fn patched_files(patch: &str) -> Vec<String> {
    let mut files = Vec::new();
    for line in patch.lines().map(str::trim) {
        for marker in ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"] {
            files.extend(line.strip_prefix(marker).map(|path| path.trim().to_owned()));
        }
    }
    files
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
