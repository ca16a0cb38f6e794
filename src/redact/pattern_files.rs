//! Reads the user's patterns: from the config, a list of expressions, or a `gitleaks.toml`.

use super::allowlist::Written;
use std::{
    fs::OpenOptions,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::Arc,
};

use serde::Deserialize;
use toml::Spanned;

use super::{
    Preset, Settings,
    dialect::Dialect,
    pattern::{Conditions, Pattern},
    re2,
};
use crate::base::error::{Context, Error, Result, bail, line_at};

const LARGEST_FILE: u64 = 4 << 20;
const NO_DEFAULT_RULES: &str = "`useDefault` adds no rules, because Palisade does not ship gitleaks' own; it masks \
    its built-in token shapes and this file's [[rules]]. To use the default rules, list a copy of gitleaks' \
    config/gitleaks.toml in `pattern-files`; to end this warning, list a file without `useDefault`";

/// What Correctless's filter masks where a project has no pattern file.
const CORRECTLESS_DEFAULTS: [&str; 6] = [
    r#"(api[-_]?key|passw(or)?d|secret|token)\s*[=:]\s*["']?[-\w+/=]{16,}"#,
    r"-{5}begin [a-z ]*private key-{5}",
    r"akia[[:alnum:]]{16}",
    r"eyj[-\w]{8,}(\.[-\w]{8,}){2}",
    r"gh[oprsu]_[[:alnum:]]{36,}",
    r"xox[abprs]-[-[:alnum:]]{10,}",
];

#[derive(Default, Clone)]
pub(super) struct Loaded {
    pub(super) patterns: Vec<Pattern>,
    pub(super) warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Gitleaks {
    #[serde(default)]
    rules: Vec<Spanned<GitleaksRule>>,
    extend: Option<Extend>,
    allowlist: Option<Written>,
    #[serde(default)]
    allowlists: Vec<Written>,
}

#[derive(Deserialize)]
struct Extend {
    path: Option<Spanned<String>>,
    #[serde(default, rename = "useDefault", alias = "usedefault")]
    use_default: bool,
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
    #[serde(default)]
    id: String,
    allowlist: Option<Written>,
    #[serde(default)]
    allowlists: Vec<Written>,
}

pub(super) fn load(settings: &Settings) -> Result<Loaded> {
    let mut loaded = Loaded::default();
    for (index, expression) in settings.patterns.iter().enumerate() {
        let place = || format!("cannot use entry {} of `patterns` in [redact]", index + 1);
        loaded.patterns.push(extended(expression, Dialect::Ours).context(place)?);
    }
    let is_filter = settings.preset == Some(Preset::Correctless);
    let theirs = if is_filter { Dialect::Correctless } else { Dialect::CorrectlessInRuns };
    for path in &settings.pattern_files {
        if !is_correctless(path) {
            loaded.add_file(path, Dialect::Ours, settings)?;
        } else if settings.source.is_none() {
            loaded.add_file(path, theirs, settings)?;
        }
    }
    if let Some(path) = &settings.source {
        let count = loaded.patterns.len();
        loaded.add_file(path, theirs, settings).context(|| "REDACT_PATTERN_SOURCE".into())?;
        if loaded.patterns.len() == count {
            bail!("REDACT_PATTERN_SOURCE: {path:?} holds no pattern; add one, or unset the variable");
        }
    } else if is_filter && !settings.pattern_files.iter().any(|path| is_correctless(path)) {
        for expression in CORRECTLESS_DEFAULTS {
            loaded.patterns.push(extended(expression, theirs).map_err(Error::new)?);
        }
    }
    Ok(loaded)
}

fn is_correctless(path: &Path) -> bool {
    path.parent().is_some_and(|directory| directory.ends_with(".correctless/config"))
}

impl Loaded {
    fn add_file(&mut self, path: &Path, dialect: Dialect, settings: &Settings) -> Result<()> {
        let committed = settings.committed.get(path).map(|bytes| io::read_to_string(&bytes[..]));
        let text =
            committed.unwrap_or_else(|| read(path)).context(|| format!("cannot read the pattern file {path:?}"))?;
        let is_toml = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"));
        let file = parse(&text, is_toml, dialect).context(|| format!("cannot use {path:?}"))?;
        self.patterns.extend(file.patterns);
        self.warnings.extend(file.warnings.iter().map(|warning| format!("{}: {warning}", path.display())));
        Ok(())
    }
}

/// An expression that was copied from a gitleaks rule works too.
fn extended(expression: &str, dialect: Dialect) -> Result<Pattern, String> {
    let translated = |reason| Pattern::new(&re2::translate(expression), None, dialect).or(Err(reason));
    Pattern::new(expression, None, dialect).or_else(translated)
}

fn read(path: &Path) -> io::Result<String> {
    // Opening a FIFO would block.
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > LARGEST_FILE {
        return Err(io::Error::other("it must be a regular file of at most 4 MiB"));
    }
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE).read_to_end(&mut bytes)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}

pub(super) fn parse(text: &str, is_toml: bool, dialect: Dialect) -> Result<Loaded> {
    let text = text.trim_start_matches('\u{feff}');
    if text.contains('\0') {
        bail!("it holds NUL bytes; save it as UTF-8");
    }
    if is_toml || text.lines().any(|line| line.trim() == "[[rules]]") {
        return parse_gitleaks(text, dialect);
    }
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..);
    let mut patterns = Vec::new();
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
        // What follows ` #` may be a comment or a part of the pattern, so both readings mask.
        let before_comment = line.match_indices('#').map(|(at, _)| &line[..at]).find(|it| it.ends_with([' ', '\t']));
        let shorter = before_comment.and_then(|shorter| extended(shorter.trim_end(), dialect).ok());
        match extended(line, dialect) {
            Err(_) if shorter.is_some() => {}
            whole => patterns.push(whole.context(|| format!("line {number}"))?),
        }
        patterns.extend(shorter);
    }
    Ok(Loaded { patterns, warnings: Vec::new() })
}

fn parse_gitleaks(text: &str, dialect: Dialect) -> Result<Loaded> {
    let line = |at: usize| line_at(text.as_bytes(), at);
    let file: Gitleaks = toml::from_str(text).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        Error::new(format!("line {}: {}", line(at), error.message()))
    })?;
    if let Some(Extend { path: Some(path), .. }) = &file.extend {
        let line = line(path.span().start);
        bail!("line {line}: `extend.path` is not followed; list that file in `pattern-files`");
    }
    if file.rules.is_empty() && file.extend.is_none() && !text.contains("allowlist") {
        bail!("it has no [[rules]]; a list with one expression a line must not end in .toml");
    }
    // Correctless reads no allowlist, and we mask all that it does.
    let compile = |written: &Written| if dialect == Dialect::Ours { written.compile() } else { Ok(None) };
    let mut shared = Vec::new();
    for written in file.allowlist.iter().chain(&file.allowlists) {
        shared.extend(compile(written).map_err(Error::new)?.map(|it| (&written.target_rules, Arc::new(it))));
    }
    let mut patterns = Vec::new();
    for rule in file.rules {
        let start = rule.span().start;
        let GitleaksRule { regex, path, secret_group, entropy, keywords, id, allowlist, allowlists: own } =
            rule.into_inner();
        let regex = match regex {
            Some(regex) => regex,
            // A rule about file names, or one that amends a default rule.
            None if path.is_some() || file.extend.is_some() => continue,
            None => bail!("line {}: the rule has no `regex`", line(start)),
        };
        let keywords = keywords.iter().map(|word| word.to_ascii_lowercase()).collect();
        let applying = shared.iter().filter(|(targets, _)| targets.is_empty() || targets.contains(&id));
        let mut allowlists: Vec<_> = applying.map(|(_, allowlist)| Arc::clone(allowlist)).collect();
        for written in allowlist.iter().chain(&own) {
            allowlists.extend(compile(written).context(|| format!("line {}", line(start)))?.map(Arc::new));
        }
        let conditions = Conditions { group: secret_group, entropy, keywords, allowlists };
        let pattern = Pattern::new(&re2::translate(regex.get_ref()), Some(conditions), dialect);
        patterns.push(pattern.context(|| format!("line {}", line(regex.span().start)))?);
    }
    let mut warnings = Vec::new();
    if file.extend.is_some_and(|extend| extend.use_default) {
        warnings.push(NO_DEFAULT_RULES.to_owned());
    }
    Ok(Loaded { patterns, warnings })
}
