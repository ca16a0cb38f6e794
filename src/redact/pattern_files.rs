//! Reads the user's patterns: from the config, a list of expressions, or a `gitleaks.toml`.

use std::fs::OpenOptions;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::Settings;
use super::pattern::{Conditions, Pattern};
use crate::error::{Context, Error, Result, bail, line_at};

const LARGEST_FILE: u64 = 4 << 20;

/// Allowlists are not read: nothing in the output may switch masking off.
#[derive(Deserialize)]
struct Gitleaks {
    #[serde(default)]
    rules: Vec<Spanned<GitleaksRule>>,
    extend: Option<Extend>,
}

#[derive(Deserialize)]
struct Extend {
    path: Option<Spanned<String>>,
}

#[derive(Deserialize)]
struct GitleaksRule {
    regex: Option<Spanned<String>>,
    path: Option<String>,
    #[serde(default, rename = "secretGroup", alias = "secretgroup")]
    secret_group: usize,
    #[serde(default)]
    entropy: f64,
    #[serde(default)]
    keywords: Vec<String>,
}

pub(super) fn load(settings: &Settings) -> Result<Vec<Pattern>> {
    let mut patterns = Vec::new();
    for (index, expression) in settings.patterns.iter().enumerate() {
        let place = || format!("cannot use entry {} of `patterns` in [redact]", index + 1);
        patterns.push(Pattern::new(expression, None).context(place)?);
    }
    for path in &settings.pattern_files {
        let committed = settings.committed.get(path).map(|bytes| io::read_to_string(&bytes[..]));
        let text =
            committed.unwrap_or_else(|| read(path)).context(|| format!("cannot read the pattern file {path:?}"))?;
        let is_toml = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"));
        patterns.extend(parse(&text, is_toml).context(|| format!("cannot use {path:?}"))?);
    }
    Ok(patterns)
}

fn read(path: &Path) -> io::Result<String> {
    // Opening a FIFO would block.
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > LARGEST_FILE {
        return Err(io::Error::other("it must be a regular file of at most 4 MiB"));
    }
    io::read_to_string(file.take(LARGEST_FILE))
}

pub(super) fn parse(text: &str, is_toml: bool) -> Result<Vec<Pattern>> {
    let text = text.trim_start_matches('\u{feff}');
    if text.contains('\0') {
        bail!("it holds NUL bytes; save it as UTF-8");
    }
    if is_toml || text.lines().any(|line| line.trim() == "[[rules]]") {
        return parse_gitleaks(text);
    }
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..);
    lines
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| Pattern::new(line, None).context(|| format!("line {number}")))
        .collect()
}

fn parse_gitleaks(text: &str) -> Result<Vec<Pattern>> {
    let line = |at: usize| line_at(text.as_bytes(), at);
    let file: Gitleaks = toml::from_str(text).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        Error::new(format!("line {}: {}", line(at), error.message()))
    })?;
    if let Some(Extend { path: Some(path) }) = &file.extend {
        let line = line(path.span().start);
        bail!("line {line}: `extend.path` is not followed; list that file in `pattern-files`");
    }
    if file.rules.is_empty() && file.extend.is_none() && !text.contains("allowlist") {
        bail!("it has no [[rules]]; a list with one expression a line must not end in .toml");
    }
    let mut patterns = Vec::new();
    for rule in file.rules {
        let start = rule.span().start;
        let GitleaksRule { regex, path, secret_group, entropy, keywords } = rule.into_inner();
        let regex = match regex {
            Some(regex) => regex,
            // A rule about file names, or one that amends a default rule.
            None if path.is_some() || file.extend.is_some() => continue,
            None => bail!("line {}: the rule has no `regex`", line(start)),
        };
        let keywords = keywords.iter().map(|word| word.to_ascii_lowercase()).collect();
        let conditions = Conditions { group: secret_group, entropy, keywords };
        let pattern = Pattern::new(regex.get_ref(), Some(conditions));
        patterns.push(pattern.context(|| format!("line {}", line(regex.span().start)))?);
    }
    Ok(patterns)
}
