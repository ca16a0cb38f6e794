//! The closed list of arguments that a caller may append to a configured command.

use crate::base::fix::{Fix, Message};
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use regex_automata::meta::Regex;

use super::{Refusal, regex, syntax::MAX_COMMAND_BYTES};
use crate::base::paths::resolve;

/// The default admits nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Allowlist {
    /// Whole arguments that take no value.
    pub flags: Vec<String>,
    pub options: BTreeMap<String, Shape>,
    pub positional: Option<Shape>,
}

/// What a value may look like.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Shape {
    Int,
    Name,
    /// One that stays in the workspace.
    Path,
    Text,
    OneOf(Vec<String>),
    /// Matches the whole value.
    Regex(String),
}

impl Allowlist {
    /// `cwd` is the absolute directory in which the arguments will be used.
    pub(crate) fn admit(&self, args: &[OsString], workspace: &Path, cwd: &Path) -> Result<(), Refusal> {
        if args.iter().map(|arg| arg.len() + 1).sum::<usize>() > MAX_COMMAND_BYTES {
            return Err(Refusal::too_large("the arguments are over 128 KiB; pass fewer"));
        }
        let mut judge = Judge { workspace, cwd, compiled: BTreeMap::new() };
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            if self.flags.iter().any(|flag| arg == flag.as_str()) {
                continue;
            }
            let verdict = if let Some((name, shape, joined)) = self.option(arg) {
                match joined.or_else(|| args.next().map(OsString::as_os_str)) {
                    // Shown with its option, by which the redactor knows `--token=value`.
                    Some(value) => judge
                        .value(shape, value)
                        .map_err(|wanted| format!("`{name}={}` is not allowed: give {wanted}", value.display()).into()),
                    None => Err(format!("`{name}` needs a value; add one after it").into()),
                }
            } else {
                match self.positional.as_ref().map(|shape| judge.value(shape, arg)) {
                    Some(Ok(())) => Ok(()),
                    Some(Err(wanted)) if !arg.as_bytes().starts_with(b"-") => {
                        Err(format!("`{}` is not allowed: give {wanted}", arg.display()).into())
                    }
                    _ => Err(self.unlisted(arg)),
                }
            };
            verdict.map_err(|reason| Refusal::new("allowlist", reason))?;
        }
        Ok(())
    }

    /// The option that `arg` is, with its value if `=` joins one to it.
    fn option<'a>(&self, arg: &'a OsStr) -> Option<(&str, &Shape, Option<&'a OsStr>)> {
        self.options.iter().find_map(|(name, shape)| {
            let joined = match arg.as_bytes().strip_prefix(name.as_bytes())? {
                [] => None,
                // Programs disagree on whether `-o=a` means `a` or `=a`.
                [b'=', value @ ..] if name.len() > 2 => Some(OsStr::from_bytes(value)),
                _ => return None,
            };
            Some((name.as_str(), shape, joined))
        })
    }

    fn unlisted(&self, arg: &OsStr) -> Message {
        let options = self.options.keys().map(|name| format!("{name} VALUE"));
        let listed: Vec<_> = self.flags.iter().cloned().chain(options).collect();
        let choices = match listed.is_empty() {
            true => "remove it".to_owned(),
            false => format!("use only {}", listed.join(", ")),
        };
        Message::new(format!("`{}` is not in the command's allowlist; {choices}", arg.display()), Fix::ListArgument)
    }
}

impl Shape {
    /// Finds a shape that could never be used, so that loading a config can point at it.
    pub(crate) fn validate(&self) -> Result<(), String> {
        match self {
            Self::OneOf(choices) if choices.is_empty() => {
                Err("the list of values is empty; name at least one".to_owned())
            }
            Self::Regex(pattern) => check_syntax(pattern),
            _ => Ok(()),
        }
    }
}

fn check_syntax(pattern: &str) -> Result<(), String> {
    regex::check(pattern).map_err(|cause| format!("the regex is not valid: {cause}"))
}

/// Judges the values of one request, compiling each regex at most once.
struct Judge<'a> {
    workspace: &'a Path,
    cwd: &'a Path,
    compiled: BTreeMap<&'a str, Regex>,
}

impl<'a> Judge<'a> {
    /// The error describes a value that would pass.
    fn value(&mut self, shape: &'a Shape, value: &OsStr) -> Result<(), String> {
        let need = |fits: bool, wanted: &str| if fits { Ok(()) } else { Err(wanted.to_owned()) };
        let (text, bytes) = (value.to_string_lossy(), value.as_bytes());
        match shape {
            Shape::OneOf(choices) => {
                need(choices.iter().any(|choice| value == choice.as_str()), &format!("one of {}", choices.join(", ")))
            }
            _ if bytes.contains(&0) => need(false, "a value with no NUL character"),
            _ if text.starts_with('-') => need(false, "a value that does not look like a flag"),
            Shape::Regex(pattern) => need(self.regex(pattern)?.is_match(bytes), &format!("a match of `{pattern}`")),
            _ if text.starts_with('@') => {
                need(false, "a value with no leading `@`, which can mean a file of arguments")
            }
            Shape::Text => Ok(()),
            Shape::Int => need(!bytes.is_empty() && bytes.iter().all(u8::is_ascii_digit), "a whole number, in digits"),
            Shape::Name => need(
                text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
                    && text.chars().all(|c| c.is_alphanumeric() || "_-.:".contains(c)),
                "a name: a letter, digit or `_`, then also `-`, `.` or `:`",
            ),
            Shape::Path => need(self.stays_inside(value), "a path that stays in the workspace"),
        }
    }

    fn regex(&mut self, pattern: &'a str) -> Result<&Regex, String> {
        if !self.compiled.contains_key(pattern) {
            // Checked alone first: `a)|(b` would otherwise slip out of the anchors.
            let anchored = check_syntax(pattern).and_then(|()| regex::compile(&format!(r"\A(?:{pattern})\z")));
            let regex = anchored.map_err(|cause| format!("the command a simpler regex ({cause})"));
            self.compiled.insert(pattern, regex?);
        }
        Ok(&self.compiled[pattern])
    }

    fn stays_inside(&self, value: &OsStr) -> bool {
        let text = value.to_string_lossy();
        // Many programs expand `~` themselves, and fetch a URL given in place of a path.
        if text.is_empty() || text.starts_with('~') || text.contains(":/") {
            return false;
        }
        if value.len() >= libc::PATH_MAX as usize {
            return false;
        }
        match (resolve(&self.cwd.join(value)), resolve(self.workspace)) {
            // `/proc/self/cwd` and its kin lead somewhere else for the command than for us.
            (Ok(path), Ok(workspace)) => {
                path.real.starts_with(workspace.real) && !path.links.iter().any(|(link, _)| link.starts_with("/proc"))
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests;
