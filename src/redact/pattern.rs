//! A user's regular expression, matched as the text arrives.

use super::allowlist::Allowlist;
use std::{
    cell::LazyCell,
    sync::{Arc, OnceLock},
};

use memchr::{memchr, memmem, memrchr};
use regex_automata::{Input, meta};
use regex_syntax::{
    ParserBuilder,
    hir::{self, Class, Hir, HirKind, Look},
};

use super::{
    dialect::{Dialect, in_any_case},
    text::{self, Run, Scan, Tail, Text},
};

/// A match sees to the end of the block after the one that it starts in. Blocks lie at fixed
/// places in the stream, so this bounds what is held and does not depend on the chunks.
const BLOCK: u64 = 8 << 10;
/// How far before a match its keyword may stand.
const KEYWORD_REACH: usize = 64;

/// What a gitleaks rule says besides its expression.
#[derive(Default, Clone)]
pub(super) struct Conditions {
    /// The group that holds the secret. Zero: the first that matched, else the whole match.
    pub(super) group: usize,
    pub(super) entropy: f64,
    /// In lower case.
    pub(super) keywords: Vec<String>,
    pub(super) allowlists: Vec<Arc<Allowlist>>,
}

#[derive(Clone)]
pub(super) struct Pattern {
    syntax: Hir,
    whole: meta::Regex,
    /// Also matches text that ends while the pattern is under way.
    partial: OnceLock<meta::Regex>,
    /// Without them, the whole match is masked and the longest alternative wins, as in POSIX.
    conditions: Option<Conditions>,
    spans_lines: bool,
}

/// Moves each cursor to its pattern's first undecided place. `offset` is the place of `text` in
/// its stream.
pub(super) fn scan(patterns: &[Pattern], cursors: &mut [usize], text: Text, offset: u64, found: &mut Scan) {
    let lower_case = LazyCell::new(|| text.bytes.to_ascii_lowercase());
    let last_line = LazyCell::new(|| memrchr(b'\n', text.bytes).map_or(0, |newline| newline + 1));
    for (pattern, cursor) in patterns.iter().zip(cursors) {
        // Of a rule set's hundreds of rules, most have no keyword in most output.
        let settled = if text.ended { text.bytes.len() } else { *last_line };
        if !pattern.keywords().is_empty() && pattern.lacks_keyword(&lower_case[cursor.saturating_sub(KEYWORD_REACH)..])
        {
            *cursor = settled.max(*cursor);
        }
        pattern.scan(text, offset, *last_line, cursor, found);
    }
}

impl Pattern {
    /// The error is the reason alone: the expression may itself be a secret.
    pub(super) fn new(expression: &str, conditions: Option<Conditions>, dialect: Dialect) -> Result<Self, String> {
        let parse = |unicode| {
            let mut parser = ParserBuilder::new();
            parser
                .unicode(unicode)
                .utf8(false)
                .multi_line(true)
                .crlf(true)
                .dot_matches_new_line(dialect == Dialect::Correctless);
            parser.build().parse(expression).map_err(|error| match error {
                regex_syntax::Error::Parse(error) => error.kind().to_string(),
                regex_syntax::Error::Translate(error) => error.kind().to_string(),
                _ => "it is not a regular expression".to_owned(),
            })
        };
        let mut parsed = parse(false).or_else(|_| parse(true))?;
        if parsed.properties().minimum_len() == Some(0) {
            return Err("it matches empty text".into());
        }
        let groups = parsed.properties().explicit_captures_len();
        if conditions.as_ref().is_some_and(|conditions| conditions.group > groups) {
            return Err("it has no group with the number in `secretGroup`".into());
        }
        // A rule with keywords was written for gitleaks, and says itself where case does not matter.
        if dialect != Dialect::Ours && conditions.as_ref().is_none_or(|conditions| conditions.keywords.is_empty()) {
            parsed = rewrite(&parsed, false, &in_any_case);
        }
        let bounded = |leaf: &Hir| if dialect.keeps_breaks_in(leaf) { leaf.clone() } else { within_line(leaf) };
        let syntax = rewrite(&parsed, conditions.is_none(), &bounded);
        let spans_lines = dialect != Dialect::Ours && syntax != rewrite(&parsed, conditions.is_none(), &within_line);
        if is_impossible(&syntax) {
            return Err("it needs a line break, and patterns match within one line".into());
        }
        let whole = compile(&syntax, Some(10 << 20)).map_err(|_| "it is too large")?;
        Ok(Self { syntax, whole, partial: OnceLock::new(), conditions, spans_lines })
    }

    fn keywords(&self) -> &[String] {
        self.conditions.as_ref().map_or(&[], |conditions| &conditions.keywords)
    }

    fn lacks_keyword(&self, lower_case: &[u8]) -> bool {
        let is_absent = |word: &String| memmem::find(lower_case, word.as_bytes()).is_none();
        !self.keywords().is_empty() && self.keywords().iter().all(is_absent)
    }

    fn scan(&self, text: Text, offset: u64, last_line: usize, cursor: &mut usize, found: &mut Scan) {
        static WORD: text::Class = text::Class::except(" ");
        let length = text.bytes.len();
        while *cursor < length {
            let block_end = *cursor + (BLOCK - (offset + *cursor as u64) % BLOCK) as usize;
            let horizon = block_end + BLOCK as usize;
            let (regex, end, is_open) = if *cursor < last_line && !self.spans_lines {
                let from = block_end.min(last_line - 1);
                let line = &text.bytes[from..horizon.min(last_line)];
                (&self.whole, memchr(b'\n', line).map_or(horizon, |at| from + at + 1), false)
            } else if text.ended || horizon <= length {
                (&self.whole, horizon.min(length), false)
            } else {
                (self.partial(), length, true)
            };
            let input = Input::new(&text.bytes[..end]).range(*cursor..);
            match regex.search(&input).filter(|hit| hit.start() < block_end) {
                Some(hit) if is_open && hit.end() == end => return *cursor = hit.start(),
                Some(hit) if hit.is_empty() => *cursor = end.min(hit.end() + 1),
                Some(hit) => {
                    if let Some(span) = self.secret_in(input.range(hit.range())) {
                        let is_cut = span.end == horizon;
                        found.mask(span, is_cut.then_some(Tail::Run(Run::of(&WORD))));
                    }
                    *cursor = hit.end();
                }
                None => *cursor = block_end.min(end),
            }
        }
    }

    fn partial(&self) -> &meta::Regex {
        self.partial
            .get_or_init(|| compile(&rewrite(&self.syntax, false, &or_end), None).expect("only size limits fail"))
    }

    fn secret_in(&self, hit: Input) -> Option<std::ops::Range<usize>> {
        let Some(conditions) = &self.conditions else { return Some(hit.get_range()) };
        // `scan` passes over each whole line that has no keyword, so one on a later line must not count.
        let first_line = memchr(b'\n', &hit.haystack()[hit.get_range()]).map_or(hit.end(), |end| hit.start() + end);
        let around = &hit.haystack()[hit.start().saturating_sub(KEYWORD_REACH)..first_line];
        if self.lacks_keyword(&around.to_ascii_lowercase()) {
            return None;
        }
        let mut groups = self.whole.create_captures();
        self.whole.search_captures(&hit, &mut groups);
        let span = match conditions.group {
            0 => groups.iter().skip(1).flatten().find(|span| !span.is_empty()),
            group => groups.get_group(group),
        };
        let span = span.map_or(hit.get_range(), |span| span.range());
        let (whole, secret) = (&hit.haystack()[hit.get_range()], &hit.haystack()[span.clone()]);
        let is_excused = || conditions.allowlists.iter().any(|allowlist| allowlist.excuses(whole, secret));
        (!span.is_empty() && entropy(secret) >= conditions.entropy && !is_excused()).then_some(span)
    }
}

fn compile(syntax: &Hir, size_limit: Option<usize>) -> Result<meta::Regex, Box<meta::BuildError>> {
    let config = meta::Config::new().utf8_empty(false).nfa_size_limit(size_limit).dfa(false);
    Ok(meta::Builder::new().configure(config).build_from_hir(syntax)?)
}

/// Shannon's, in bits a byte.
fn entropy(bytes: &[u8]) -> f64 {
    let mut sorted = bytes.to_vec();
    sorted.sort_unstable();
    let shares = sorted.chunk_by(u8::eq).map(|same| same.len() as f64 / bytes.len() as f64);
    shares.map(|share| share * log2(1.0 / share)).sum()
}

/// For a value of at least 1, a bit at a time: `f64::log2` would load libm at every start.
fn log2(mut value: f64) -> f64 {
    let (mut logarithm, mut bit) = (0.0, 1.0);
    while bit > 1e-12 {
        while value >= 2.0 {
            (value, logarithm) = (value / 2.0, logarithm + bit);
        }
        (value, bit) = (value * value, bit / 2.0);
    }
    logarithm
}

/// Rebuilds an expression with `leaf` applied to each literal, class and assertion.
fn rewrite(syntax: &Hir, longest_first: bool, leaf: &impl Fn(&Hir) -> Hir) -> Hir {
    let inner = |syntax: &Hir| rewrite(syntax, longest_first, leaf);
    match syntax.kind() {
        HirKind::Repetition(repetition) => Hir::repetition(repetition.with(inner(&repetition.sub))),
        HirKind::Capture(group) => {
            Hir::capture(hir::Capture { index: group.index, name: None, sub: inner(&group.sub).into() })
        }
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(inner).collect()),
        HirKind::Alternation(choices) => {
            let mut choices: Vec<_> = choices.iter().map(inner).collect();
            if longest_first {
                choices.sort_by_key(|choice| !choice.properties().maximum_len().unwrap_or(usize::MAX));
            }
            Hir::alternation(choices)
        }
        _ => leaf(syntax),
    }
}

fn within_line(leaf: &Hir) -> Hir {
    match leaf.kind().clone() {
        HirKind::Literal(literal) if literal.0.contains(&b'\n') => Hir::fail(),
        HirKind::Class(Class::Bytes(mut class)) => {
            let breaks = [b'\n', b'\r'].map(|byte| hir::ClassBytesRange::new(byte, byte));
            class.difference(&hir::ClassBytes::new(breaks));
            Hir::class(Class::Bytes(class))
        }
        HirKind::Class(Class::Unicode(mut class)) => {
            let breaks = ['\n', '\r'].map(|letter| hir::ClassUnicodeRange::new(letter, letter));
            class.difference(&hir::ClassUnicode::new(breaks));
            Hir::class(Class::Unicode(class))
        }
        // These would depend on where the window starts and ends, or on half a character.
        HirKind::Look(look) => Hir::look(match look {
            Look::Start => Look::StartCRLF,
            Look::End => Look::EndCRLF,
            Look::WordUnicode => Look::WordAscii,
            Look::WordUnicodeNegate => Look::WordAsciiNegate,
            Look::WordStartUnicode => Look::WordStartAscii,
            Look::WordEndUnicode => Look::WordEndAscii,
            Look::WordStartHalfUnicode => Look::WordStartHalfAscii,
            Look::WordEndHalfUnicode => Look::WordEndHalfAscii,
            other => other,
        }),
        _ => leaf.clone(),
    }
}

fn is_impossible(syntax: &Hir) -> bool {
    match syntax.kind() {
        HirKind::Class(class) => class.is_empty(),
        HirKind::Repetition(repetition) => repetition.min > 0 && is_impossible(&repetition.sub),
        HirKind::Alternation(choices) => choices.iter().all(is_impossible),
        other => other.subs().iter().any(is_impossible),
    }
}

/// Lets the end of the text stand in for any byte or assertion.
fn or_end(leaf: &Hir) -> Hir {
    let or_end = |leaf| Hir::alternation(vec![leaf, Hir::look(Look::End)]);
    match leaf.kind() {
        HirKind::Literal(literal) => Hir::concat(literal.0.iter().map(|&byte| or_end(Hir::literal([byte]))).collect()),
        HirKind::Class(Class::Unicode(class)) if !class.is_ascii() => {
            let mut parser = ParserBuilder::new().utf8(false).build();
            let half_a_character = parser.parse(r"(?-u:[\xc0-\xff][\x80-\xbf]{0,2})?\z");
            Hir::alternation(vec![leaf.clone(), half_a_character.expect("it is valid")])
        }
        _ => or_end(leaf.clone()),
    }
}
