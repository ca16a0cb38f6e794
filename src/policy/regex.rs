//! The regular expressions of a config, in which `\w`, `\d` and `(?i)` mean ASCII, as in POSIX.

use regex_automata::{
    meta::Regex,
    util::syntax::{self, Config},
};

/// How `pattern` is to be read, or why it cannot be. A class with other letters in it needs Unicode mode.
fn dialect(pattern: &str) -> Result<Config, String> {
    let parses = |unicode| {
        let config = Config::new().unicode(unicode).utf8(false);
        syntax::parse_with(pattern, &config).map(|_| config).map_err(|drawing| drawing.to_string())
    };
    let last_line = |drawing: String| drawing.lines().last().unwrap_or_default().replacen("error: ", "", 1);
    parses(false).or_else(|first| parses(true).map_err(|_| last_line(first)))
}

pub(crate) fn check(pattern: &str) -> Result<(), String> {
    dialect(pattern).map(drop)
}

pub(crate) fn compile(pattern: &str) -> Result<Regex, String> {
    Regex::builder().syntax(dialect(pattern)?).build(pattern).map_err(|error| error.to_string())
}
