//! The git config that no repository wrote: the system's, the user's, and the environment's.

use std::{os::unix::ffi::OsStrExt, path::PathBuf};

use super::{
    Env,
    config::{Config, Reader, is_include},
    files::Unreadable,
    syntax::Entry,
};
use crate::base::error::Result;

#[derive(Debug, Clone, Default)]
pub(crate) struct UserConfig {
    pub entries: Vec<Entry>,
    /// What git reads because of the global config, and stops without: configs, lists and templates.
    pub files: Vec<PathBuf>,
    /// The configs that may hold a secret, the system's too.
    pub with_secrets: Vec<PathBuf>,
    /// The files that git would obey, whether or not they are there. A relative one has not been read.
    pub(super) sources: Vec<PathBuf>,
}

impl UserConfig {
    /// A variable that replaces a usual file only adds to it here: git is also run without that variable.
    pub(crate) fn read(env: Env<'_>) -> Result<Self> {
        let mut reader = Reader::new(env, Unreadable::Skip);
        let variable = |name| env(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let in_home = |name| Some(reader.home.as_ref()?.join(name));
        let xdg = variable("XDG_CONFIG_HOME").or(in_home(".config"));
        let in_xdg = |name| Some(xdg.as_ref()?.join(name));
        let system =
            [Some("/etc/gitconfig".into()), Some("/usr/local/etc/gitconfig".into()), variable("GIT_CONFIG_SYSTEM")];
        let global = [in_xdg("git/config"), in_home(".gitconfig"), variable("GIT_CONFIG_GLOBAL")];

        let mut user = Self::default();
        user.sources.extend(in_xdg("git/attributes"));
        user.add_scope(&mut reader, system)?;
        user.files = user.add_scope(&mut reader, global)?;
        for entry in numbered_settings(env).into_iter().chain(quoted_settings(env)) {
            let mut included = None;
            if is_include(&entry) {
                included = reader.expand(&entry.value);
            }
            user.entries.push(entry);
            user.add_scope(&mut reader, [included])?;
        }
        Ok(user)
    }

    /// Returns the files that git needs for this scope.
    fn add_scope<const N: usize>(&mut self, reader: &mut Reader, files: [Option<PathBuf>; N]) -> Result<Vec<PathBuf>> {
        let mut config = Config::default();
        for file in files.into_iter().flatten() {
            if file.is_absolute() {
                reader.read(&file, &mut config)?;
            } else {
                self.sources.push(file);
            }
        }
        self.entries.extend(config.entries);
        self.sources.extend(config.sources);
        self.with_secrets.extend(config.with_secrets);
        Ok(config.needed)
    }
}

fn numbered_settings(env: Env<'_>) -> Vec<Entry> {
    let count = env("GIT_CONFIG_COUNT").unwrap_or_default();
    let mut entries = Vec::new();
    for number in 0..count.to_string_lossy().trim_start().parse().unwrap_or(0usize) {
        let Some(key) = env(&format!("GIT_CONFIG_KEY_{number}")) else { break };
        let value = env(&format!("GIT_CONFIG_VALUE_{number}")).unwrap_or_default();
        entries.push(setting(key.as_bytes(), value.as_bytes()));
    }
    entries
}

/// What `git -c` hands to its children: `'key'='value'`, or `'key=value'` from an older git.
fn quoted_settings(env: Env<'_>) -> Vec<Entry> {
    let text = env("GIT_CONFIG_PARAMETERS").unwrap_or_default();
    let mut rest = text.as_bytes();
    let mut entries = Vec::new();
    while let Some(first) = take_quoted(&mut rest) {
        if let Some(after) = rest.strip_prefix(b"=") {
            rest = after;
            entries.push(setting(&first, take_quoted(&mut rest).as_deref().unwrap_or(b"true")));
        } else {
            let mut halves = first.splitn(2, |byte| *byte == b'=');
            entries.push(setting(halves.next().unwrap_or_default().trim_ascii(), halves.next().unwrap_or(b"true")));
        }
        rest = rest.trim_ascii_start();
    }
    entries
}

/// Takes one word in single quotes, in which `'\''` is a quote and `'\!'` an exclamation mark.
fn take_quoted(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let mut word = Vec::new();
    loop {
        let inside = rest.strip_prefix(b"'")?;
        let end = memchr::memchr(b'\'', inside)?;
        word.extend(&inside[..end]);
        *rest = &inside[end + 1..];
        let [b'\\', escaped @ (b'\'' | b'!'), b'\'', ..] = rest else { return Some(word) };
        word.push(*escaped);
        *rest = &rest[2..];
    }
}

pub(super) fn setting(key: &[u8], value: &[u8]) -> Entry {
    let mut key = key.to_vec();
    let section_end = memchr::memchr(b'.', &key).unwrap_or(0);
    let name_start = memchr::memrchr(b'.', &key).unwrap_or(0);
    key[..section_end].make_ascii_lowercase();
    key[name_start..].make_ascii_lowercase();
    Entry::new(&key, value)
}
