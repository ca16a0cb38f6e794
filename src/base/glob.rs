//! The globs of `--hide`, `--unhide` and `--protect`, read as in `.gitignore`: without a slash, one matches a name at any depth.

use std::fs;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::error::{Context, Result};
use super::paths;

#[derive(Default)]
pub(crate) struct Patterns(Vec<Pattern>);

struct Pattern {
    text: String,
    /// Kept out of the glob, which is text: a path need not be.
    base: PathBuf,
    glob: GlobMatcher,
    /// The one path that it matches, if it has no wildcard.
    only: Option<PathBuf>,
}

impl Patterns {
    /// Relative patterns start at `directory`.
    pub(crate) fn add(&mut self, patterns: &[String], directory: &Path) -> Result<()> {
        for text in patterns {
            let (base, rest) = split(text.trim_end_matches('/'), directory);
            let glob =
                GlobBuilder::new(&rest).literal_separator(true).build().map_err(|error| error.kind().to_string());
            let glob = glob.context(|| format!("`{text}` is not a glob"))?.compile_matcher();
            let only = (!rest.contains(['*', '?', '[', '{', '\\'])).then(|| base.join(&rest));
            self.0.push(Pattern { text: text.clone(), base, glob, only });
        }
        Ok(())
    }

    /// The first pattern that matches the absolute `path`.
    pub(crate) fn matching(&self, path: &Path) -> Option<&str> {
        for Pattern { text, base, glob, .. } in &self.0 {
            if path.strip_prefix(base).is_ok_and(|rest| rest != Path::new("") && glob.is_match(rest)) {
                return Some(text);
            }
        }
        None
    }

    pub(crate) fn may_match_below(&self, directory: &Path) -> bool {
        self.0.iter().any(|pattern| pattern.only.as_ref().is_none_or(|only| only.starts_with(directory)))
    }

    /// The paths that are named without a wildcard. They need not exist.
    pub(crate) fn plain_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter_map(|pattern| pattern.only.as_ref())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Bytes that differ whenever the patterns do.
    pub(crate) fn identity(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for Pattern { text, base, .. } in &self.0 {
            bytes.extend([base.as_os_str().as_encoded_bytes(), b"\0", text.as_bytes(), b"\0"].concat());
        }
        bytes
    }
}

/// The directory that a pattern starts at, and the glob for what lies beneath it.
fn split(text: &str, directory: &Path) -> (PathBuf, String) {
    if let (Some(rest), Some(home)) = (text.strip_prefix("~/"), paths::home()) {
        return (fs::canonicalize(&home).unwrap_or(home), rest.into());
    }
    if let Some(rest) = text.strip_prefix('/') {
        let is_absolute = Path::new(text).starts_with(directory) || Path::new(text).exists();
        return (if is_absolute { "/".into() } else { directory.into() }, rest.into());
    }
    if !text.contains('/') {
        return (directory.into(), format!("**/{text}"));
    }
    let (mut base, mut rest) = (directory.to_owned(), text.trim_start_matches("./"));
    while let Some(below) = rest.strip_prefix("../") {
        base.pop();
        rest = below;
    }
    (base, rest.into())
}
