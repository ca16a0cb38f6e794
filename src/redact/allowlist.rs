//! What a gitleaks rule excuses. It only narrows that rule, and it only looks at the match: nothing else in the output,
//! such as a comment on the same line, can switch a mask off.

use memchr::memmem;
use regex_automata::meta::{self, Regex};
use regex_syntax::ParserBuilder;
use serde::Deserialize;

use super::re2;

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Written {
    pub target_rules: Vec<String>,
    condition: String,
    regex_target: String,
    regexes: Vec<String>,
    stopwords: Vec<String>,
    paths: Vec<String>,
    commits: Vec<String>,
}

pub(super) struct Allowlist {
    needs_all: bool,
    sees_whole_match: bool,
    regexes: Vec<Regex>,
    /// In lower case.
    stopwords: Vec<String>,
}

impl Written {
    /// `None` if it can excuse nothing in a command's output.
    pub(super) fn compile(&self) -> Result<Option<Allowlist>, String> {
        let needs_all = self.condition.eq_ignore_ascii_case("and") || self.condition == "&&";
        let sees_line = self.regex_target == "line" && !self.regexes.is_empty();
        if needs_all && (sees_line || !self.paths.is_empty() || !self.commits.is_empty()) {
            return Ok(None);
        }
        let mut regexes = Vec::new();
        for expression in self.regexes.iter().filter(|_| !sees_line) {
            regexes.push(compile(&re2::translate(expression))?);
        }
        let stopwords: Vec<_> = self.stopwords.iter().map(|word| word.to_ascii_lowercase()).collect();
        let is_empty = regexes.is_empty() && stopwords.is_empty();
        Ok((!is_empty).then(|| Allowlist {
            needs_all,
            sees_whole_match: self.regex_target == "match",
            regexes,
            stopwords,
        }))
    }
}

fn compile(expression: &str) -> Result<Regex, &'static str> {
    let parse = |unicode| ParserBuilder::new().unicode(unicode).utf8(false).build().parse(expression).ok();
    let syntax = parse(false).or_else(|| parse(true)).ok_or("an allowlist's entry is not a regular expression")?;
    let config = meta::Config::new().utf8_empty(false);
    Regex::builder().configure(config).build_from_hir(&syntax).map_err(|_| "an allowlist's entry is too large")
}

impl Allowlist {
    pub(super) fn excuses(&self, whole_match: &[u8], secret: &[u8]) -> bool {
        let (target, lower_case) =
            (if self.sees_whole_match { whole_match } else { secret }, secret.to_ascii_lowercase());
        let by_regex = self.regexes.iter().any(|regex| regex.is_match(target));
        let by_word = self.stopwords.iter().any(|word| memmem::find(&lower_case, word.as_bytes()).is_some());
        if self.needs_all {
            return (by_regex || self.regexes.is_empty()) && (by_word || self.stopwords.is_empty());
        }
        by_regex || by_word
    }
}
