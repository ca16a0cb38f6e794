//! The globs of `--hide`, `--unhide` and `--protect`, each with the directory at which it starts.

use std::path::{Path, PathBuf};

use super::{
    error::{Context, Result, bail},
    glob::{self, Globs},
};

/// No command runs without these, so a pattern such as `/lib` means only the workspace's.
const SYSTEM: [&str; 12] = ["bin", "sbin", "lib", "lib32", "lib64", "usr", "etc", "dev", "proc", "sys", "tmp", "var"];

#[derive(Default)]
pub(crate) struct Patterns(Vec<Pattern>);

struct Pattern {
    text: String,
    /// Kept out of the glob, which is text: a path need not be.
    base: PathBuf,
    /// What is below `base`. It starts with `**/` if it matches at any depth.
    rest: String,
    glob: Globs,
}

/// Fails if `text` is no glob, or is one that would most likely match nothing by mistake.
pub(crate) fn check(text: &str) -> Result<()> {
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        if letter == '\\' && !letters.next().is_some_and(|next| "*?[]{},\\!# ".contains(next)) {
            bail!("`{text}` is not a glob: a backslash only escapes a special letter; separate names with `/`");
        }
    }
    if text.contains(" #") || text.contains("\t#") {
        bail!("`{text}` is not a glob: it cannot end in a comment; remove that, or write `[#]` for the letter");
    }
    if text.trim_start().starts_with('!') {
        bail!("`{text}` is not a glob: `!` makes no exception here; use `unhide`, or write `\\!` for the letter");
    }
    if text.split('/').all(|name| ["", ".", ".."].contains(&name.trim())) {
        bail!("`{text}` is not a glob: it names no file");
    }
    Globs::one(text).map(drop).context(|| format!("`{text}` is not a glob"))
}

impl Patterns {
    /// Relative patterns start at `directory`. Both it and `home` are real paths.
    pub(crate) fn add(&mut self, patterns: &[String], directory: &Path, home: Option<&Path>) -> Result<()> {
        for text in patterns {
            check(text)?;
            let trimmed = if text.ends_with("\\ ") { text.trim_start() } else { text.trim() };
            for (base, rest) in starts(trimmed.trim_end_matches('/'), directory, home) {
                let glob = Globs::one(&format!("/{rest}")).context(|| format!("`{text}` is not a glob"))?;
                self.0.push(Pattern { text: text.clone(), base, rest, glob });
            }
        }
        Ok(())
    }

    /// The first pattern that matches the absolute `path`.
    pub(crate) fn matching(&self, path: &Path) -> Option<&str> {
        for Pattern { text, base, glob, .. } in &self.0 {
            if path.strip_prefix(base).is_ok_and(|rest| rest != Path::new("") && glob.match_file(rest)) {
                return Some(text);
            }
        }
        None
    }

    /// Whether one matches `path`, or a directory above it.
    pub(crate) fn cover(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.matching(above).is_some())
    }

    pub(crate) fn may_match_below(&self, directory: &Path) -> bool {
        self.0.iter().any(|pattern| pattern.only().is_none_or(|only| only.starts_with(directory)))
    }

    /// The paths that are named without a wildcard. They need not exist.
    pub(crate) fn plain_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().filter_map(Pattern::only)
    }

    /// What is on the disk for the patterns that start outside `workspace`, each with its pattern.
    pub(crate) fn matches_outside(&self, workspace: &Path) -> Result<Vec<(PathBuf, &str)>> {
        let mut found = Vec::new();
        for Pattern { text, base, rest, .. } in &self.0 {
            // One that matches at any depth is left to the scan of the granted trees.
            if !base.join(rest).starts_with(workspace) && !rest.starts_with("**") {
                found.extend(glob::expand(base, rest.as_ref())?.into_iter().map(|path| (path, text.as_str())));
            }
        }
        Ok(found)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Bytes that differ whenever the patterns do.
    pub(crate) fn identity(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for Pattern { rest, base, .. } in &self.0 {
            bytes.extend([base.as_os_str().as_encoded_bytes(), b"\0", rest.as_bytes(), b"\0"].concat());
        }
        bytes
    }
}

impl Pattern {
    /// The one path that it matches, if it has no wildcard.
    fn only(&self) -> Option<PathBuf> {
        (!glob::has_wildcard(&self.rest)).then(|| self.base.join(&self.rest))
    }
}

/// Each directory at which a pattern starts, and the glob for what lies beneath it.
fn starts(text: &str, directory: &Path, home: Option<&Path>) -> Vec<(PathBuf, String)> {
    if let (Some(rest), Some(home)) = (text.strip_prefix("~/"), home) {
        return vec![start(home, rest)];
    }
    match text.strip_prefix('/') {
        Some(rest) if SYSTEM.contains(&rest) => vec![start(directory, rest)],
        Some(rest) if Path::new(text).starts_with(directory) => vec![start("/".as_ref(), rest)],
        // It can be meant either way, and what exists must not decide: a command could make that.
        Some(rest) => vec![start(directory, rest), start("/".as_ref(), rest)],
        None if text.contains('/') => vec![start(directory, text)],
        None => vec![(directory.into(), format!("**/{text}"))],
    }
}

/// Takes `.`, `..` and doubled slashes out of `rest`.
fn start(base: &Path, rest: &str) -> (PathBuf, String) {
    let (mut base, mut names) = (base.to_owned(), Vec::new());
    for name in rest.split('/') {
        match name {
            "" | "." => {}
            ".." if names.is_empty() => _ = base.pop(),
            ".." => _ = names.pop(),
            _ => names.push(name),
        }
    }
    (base, names.join("/"))
}
