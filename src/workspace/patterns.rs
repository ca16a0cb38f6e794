//! The globs of `--hide` and `--unhide`, read as in `.gitignore`: without a slash, one matches a name at any depth.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use super::paths;
use crate::error::{Context, Result};

#[derive(Default)]
pub(crate) struct Patterns(Vec<(String, GlobMatcher)>);

impl Patterns {
    pub(crate) fn new(patterns: &[String], workspace: &Path) -> Result<Self> {
        let compile = |pattern: &String| {
            let escaped = |base: &Path| globset::escape(&base.to_string_lossy()).trim_end_matches('/').to_owned();
            let text = pattern.trim_end_matches('/');
            let anchored = match (text.strip_prefix("~/").zip(paths::home()), text.strip_prefix('/')) {
                (Some((rest, home)), _) => {
                    format!("{}/{rest}", escaped(&std::fs::canonicalize(&home).unwrap_or(home)))
                }
                (_, Some(_)) if Path::new(text).starts_with(workspace) || Path::new(text).exists() => text.to_owned(),
                (_, Some(rest)) => format!("{}/{rest}", escaped(workspace)),
                _ if text.contains('/') => {
                    format!("{}/{}", escaped(workspace), text.trim_start_matches("./"))
                }
                _ => format!("{}/**/{text}", escaped(workspace)),
            };
            let glob =
                GlobBuilder::new(&anchored).literal_separator(true).build().map_err(|error| error.kind().to_string());
            Ok((pattern.clone(), glob.context(|| format!("`{pattern}` is not a glob"))?.compile_matcher()))
        };
        patterns.iter().map(compile).collect::<Result<_>>().map(Self)
    }

    /// The first pattern that matches the absolute `path`.
    pub(crate) fn matching(&self, path: &Path) -> Option<&str> {
        self.0.iter().find(|(_, glob)| glob.is_match(path)).map(|(pattern, _)| pattern.as_str())
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(pattern, _)| pattern.as_str())
    }
}
