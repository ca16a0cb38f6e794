//! What a person can do about a refusal or a warning. It is data, so that each interface can word it in its own terms.

use std::{fmt, path::Path};

use super::text::quote_word;

/// One option that allows something.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Allow {
    Read(String),
    Write(String),
    Unhide(String),
    Host(String),
    Fetch(String),
    Env(String),
    Secret(String),
    Capability(String),
    Publish(u16),
    Container(String),
    Install,
    OpenNetwork,
    MultiUser,
}

impl Allow {
    /// What a person has to replace, where Palisade cannot know the image.
    pub(crate) const SOME_IMAGE: &str = "IMAGE";

    pub(crate) fn read(path: &Path) -> Self {
        Self::Read(path.to_string_lossy().into_owned())
    }

    pub(crate) fn write(path: &Path) -> Self {
        Self::Write(path.to_string_lossy().into_owned())
    }

    /// The text that came from outside Palisade, and may need masking.
    pub(crate) fn value_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Read(value)
            | Self::Write(value)
            | Self::Unhide(value)
            | Self::Host(value)
            | Self::Fetch(value)
            | Self::Env(value)
            | Self::Secret(value)
            | Self::Container(value)
            | Self::Capability(value) => Some(value),
            Self::Publish(_) | Self::Install | Self::OpenNetwork | Self::MultiUser => None,
        }
    }

    /// Its flag, and the value if it takes one.
    pub(crate) fn parts(&self) -> (&'static str, Option<String>) {
        let (flag, value) = match self {
            Self::Read(path) => ("--read", path.clone()),
            Self::Write(path) => ("--write", path.clone()),
            Self::Unhide(glob) => ("--unhide", glob.clone()),
            Self::Host(host) => ("--allow-host", host.clone()),
            Self::Fetch(host) => ("--fetch", host.clone()),
            Self::Env(name) => ("--env", name.clone()),
            Self::Secret(name) => ("--secret", name.clone()),
            Self::Capability(name) => ("--capability", name.clone()),
            Self::Publish(port) => ("--publish", port.to_string()),
            Self::Container(image) => ("--container", image.clone()),
            Self::OpenNetwork => ("--net", "open".into()),
            Self::Install => return ("--install", None),
            Self::MultiUser => return ("--multi-user", None),
        };
        (flag, Some(value))
    }
}

/// As a flag, ready to be pasted into a shell.
impl fmt::Display for Allow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            (flag, Some(value)) => write!(f, "{flag} {}", quote_word(value)),
            (flag, None) => f.write_str(flag),
        }
    }
}

pub(crate) fn as_flags(options: &[Allow]) -> String {
    options.iter().map(Allow::to_string).collect::<Vec<_>>().join(" ")
}

/// The last words of a [`Message`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Fix {
    Add(Vec<Allow>),
    /// Lift these rules of the denylist.
    Lift(Vec<String>),
    /// Set this key of a config or a request to true.
    SwitchOn(&'static str),
    /// An untrusted source used this option.
    MoveToConfig(&'static str),
    /// A last resort, after the other choices that the message has listed.
    ListArgument,
    PassSession,
    RaiseTimeout,
    /// The name of a configured command may have been meant as a program.
    MarkAsProgram,
    GrantDirectory,
    /// Leave this mode, which confines nothing.
    Confine(&'static str),
}

/// In the terms of the command line.
impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Add(options) => write!(f, "add {}", as_flags(options)),
            Self::Lift(rules) => write!(f, "add --allow-unsafe {}", rules.join(" --allow-unsafe ")),
            Self::SwitchOn(key) => write!(f, "set {key} to true"),
            Self::MoveToConfig(option) => write!(f, "it cannot use {option}; put that in the config, and trust it"),
            Self::ListArgument => f.write_str(", or add it to the `args` table"),
            Self::PassSession => f.write_str("pass --session ID"),
            Self::RaiseTimeout => f.write_str("raise --timeout"),
            Self::MarkAsProgram => f.write_str("put `--` before it"),
            Self::GrantDirectory => f.write_str("pass --read or --write"),
            Self::Confine(mode) => write!(f, "drop `--sandbox {mode}` to confine it"),
        }
    }
}

/// A sentence for a person.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Message {
    /// All that comes before the fix.
    pub lead: String,
    pub fix: Option<Fix>,
}

impl Message {
    pub(crate) fn new(lead: impl Into<String>, fix: Fix) -> Self {
        Self { lead: lead.into(), fix: Some(fix) }
    }

    /// Passes each text that came from outside Palisade through `change`.
    pub(crate) fn map(mut self, change: impl Fn(&str) -> String) -> Self {
        self.lead = change(&self.lead);
        let values: Vec<&mut String> = match &mut self.fix {
            Some(Fix::Add(options)) => options.iter_mut().filter_map(Allow::value_mut).collect(),
            Some(Fix::Lift(rules)) => rules.iter_mut().collect(),
            _ => Vec::new(),
        };
        for value in values {
            *value = change(value);
        }
        self
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fix {
            Some(fix) => write!(f, "{}{fix}", self.lead),
            None => f.write_str(&self.lead),
        }
    }
}

impl<T: AsRef<str>> From<T> for Message {
    fn from(text: T) -> Self {
        Self { lead: text.as_ref().into(), fix: None }
    }
}
