//! Tells which words of a shell script name the command's own temporary files.

use std::{
    ffi::{OsStr, OsString},
    path::Path,
};

use super::state::Facts;
use crate::{
    base::paths,
    policy::{denylist, regex::compile},
    sandbox::TMP,
};

/// The commands that can set a variable which they are given by name.
const SETTERS: [&str; 8] = ["read", "for", "select", "unset", "mapfile", "readarray", "printf", "getopts"];
/// A call that makes something new and prints its path.
const MKTEMP: &str =
    r#"["']?(\$\(|`) *mktemp( +[-A-Za-z0-9_.=/]+| +"?\$\{?TMPDIR[-A-Za-z0-9_.:/}]*"?)* *[)`]["']?([[:space:];&|)]|$)"#;

pub(super) struct Temporary<'a> {
    facts: &'a Facts,
    script: String,
    commands: &'a [Vec<OsString>],
}

impl<'a> Temporary<'a> {
    /// `commands` are those in `argv`.
    pub(super) fn new(facts: &'a Facts, argv: &[OsString], commands: &'a [Vec<OsString>]) -> Self {
        let script = denylist::inline_scripts(argv).into_iter().next().map(|(_, text)| text).unwrap_or_default();
        Self { facts, script, commands }
    }

    pub(super) fn holds(&self, word: &OsStr) -> bool {
        let Some(word) = word.to_str().filter(|word| !word.contains("..") && !word.contains(['?', '`'])) else {
            return false;
        };
        let is_confined = self.facts.grants.mode.unwrap_or_default().confines();
        match variable_at_start(word) {
            Some((_, rest)) if rest.contains(['$', '{']) => false,
            Some(("TMPDIR", rest)) => is_confined && rest.len() > 1 && self.count("TMPDIR", "") == 0,
            Some((name, _)) => self.is_set_by_mktemp(name),
            None => is_confined && !word.contains(['$', '{']) && self.is_in_own_tmp(word.as_ref()),
        }
    }

    fn is_set_by_mktemp(&self, name: &str) -> bool {
        let sets_it =
            |words: &Vec<OsString>| SETTERS.iter().any(|it| words[0] == *it) && words.iter().any(|it| it == name);
        let made = self.count(name, MKTEMP);
        made > 0
            && made == self.count(name, "")
            && self.facts.project.variable(name).is_none()
            && !self.commands.iter().any(sets_it)
    }

    /// How often the script assigns to `name` something that starts like `value`.
    fn count(&self, name: &str, value: &str) -> usize {
        let assignment = compile(&format!(r"(^|[^-A-Za-z0-9_]){name}[+:]?={value}"));
        assignment.map_or(0, |regex| regex.find_iter(&self.script).count())
    }

    /// The workspace, a grant and what the operator has typed are the host's, though they lie in `/tmp`.
    fn is_in_own_tmp(&self, path: &Path) -> bool {
        let Facts { project, grants, host_tmp, tmp, .. } = self.facts;
        let Some(name) = path.strip_prefix(TMP).ok().and_then(|inside| inside.iter().next()) else { return false };
        let top = Path::new(TMP).join(name);
        let named = grants.write.iter().chain(&host_tmp.existing).chain(&host_tmp.names).map(|path| paths::real(path));
        let mut hosts = named.chain(project.workspace.clone()).chain(project.home.clone());
        tmp.is_some()
            && !name.as_encoded_bytes().iter().any(|byte| b"*[".contains(byte))
            && !hosts.any(|hosts| hosts.starts_with(&top) || top.starts_with(hosts))
    }
}

/// The name in `$NAME` or `${NAME}`, and the path that follows it, if any.
fn variable_at_start(word: &str) -> Option<(&str, &str)> {
    let (start, rest) = word.split_at(word.find('/').unwrap_or(word.len()));
    let name = start.strip_prefix('$')?;
    let name = name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name);
    (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')).then_some((name, rest))
}
