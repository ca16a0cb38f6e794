//! A harness reads and edits files by itself, outside the sandbox. It gets no file that a command would not.

use std::{collections::BTreeSet, path::Path};

use super::event::{Call, Event};
use crate::{
    base::{error::Result, paths},
    decide::Guards,
    facts::Facts,
    policy::Refusal,
    sandbox::Access,
};

/// Where, in its own home, a harness has the agent keep plans and notes.
const AGENTS_OWN: [&str; 5] = ["plans", "projects", "todos", "tasks", "memories"];
/// What it has the agent read there.
const INSTRUCTIONS: [&str; 7] = ["skills", "plugins", "commands", "agents", "rules", "CLAUDE.md", "AGENTS.md"];

/// For a search that would meet hidden files, it returns the globs that leave them out.
pub(super) fn judge(facts: &Facts, event: &Event, start: &Path) -> Result<Result<Option<String>, Refusal>> {
    let guards = match Guards::of(facts)? {
        Ok(guards) => guards,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let (typed, access) = match &event.call {
        Call::Write(paths) => (&paths[..], Access::Write),
        Call::Read(path) | Call::Search(path) | Call::Shell(path) => (std::slice::from_ref(path), Access::Read),
    };
    let own_home = facts.project.expand(event.harness.home()).map(|home| paths::real(&home));
    let mut hidden = BTreeSet::new();
    for path in typed.iter().map(|path| paths::absolute(path.trim().as_ref(), start)) {
        // A harness may drop `..` before it follows a link, or after.
        for real in [paths::real(&path), paths::real(&paths::normalize(&path))] {
            let inside = own_home.as_ref().and_then(|home| real.strip_prefix(home).ok());
            let is_in = |names: &[&str]| inside.is_some_and(|it| names.iter().any(|name| it.starts_with(name)));
            if is_in(&AGENTS_OWN) || (access == Access::Read && is_in(&INSTRUCTIONS)) {
                continue;
            }
            if let Err(refusal) = guards.check(&real, access) {
                return Ok(Err(refusal));
            }
            if matches!(event.call, Call::Search(_)) {
                match guards.hidden_below(&real) {
                    Ok(files) => hidden.extend(files.into_iter().map(exclusion)),
                    Err(refusal) => return Ok(Err(refusal)),
                }
            }
        }
    }
    let globs: Vec<_> = event.field("glob").into_iter().chain(hidden.iter().cloned()).collect();
    Ok(Ok((!hidden.is_empty()).then(|| globs.join(" "))))
}

/// The tool parts its globs at spaces and commas, so a wildcard stands for each unusual byte.
fn exclusion(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().as_encoded_bytes();
    let plain = |byte: &u8| if byte.is_ascii_alphanumeric() || b"._-".contains(byte) { char::from(*byte) } else { '?' };
    format!("!**/{}", name.iter().map(plain).collect::<String>())
}
