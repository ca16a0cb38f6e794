//! The one lexer of shell text. It takes any text apart, and says what it met; what to accept is its readers' matter.

mod word;

pub(crate) use word::{Letter, RawWord};

use super::refusal::Refusal;

pub(crate) const MAX_DEPTH: usize = 32;

/// Each comes before those that it starts with.
#[rustfmt::skip]
const OPERATORS: [&str; 23] = [
    "<<<", "<<-", "&>>", "<<", "<(", ">(", "<>", "<&", ">>", ">&", ">|", "&>", "&&", "||", "|&",
    "<", ">", "&", "|", ";", "\n", "(", ")",
];

pub(crate) struct Token {
    /// Where it starts, in bytes.
    pub at: usize,
    pub kind: Kind,
}

pub(crate) enum Kind {
    Word(Word),
    Operator(&'static str),
    /// The commands of `<(...)` or `>(...)`.
    Process(Vec<Token>),
    /// A here-document, in the place of the word that names its last line.
    Document {
        text: String,
        substitutions: Vec<Vec<Token>>,
    },
}

#[derive(Default)]
pub(crate) struct Word {
    /// The output of a substitution is unknown, so a `?` stands for it.
    pub raw: RawWord,
    /// The commands of each `$(...)` and pair of backticks in it.
    pub substitutions: Vec<Vec<Token>>,
    /// What makes it more than its letters, in order, each with its place.
    pub features: Vec<(usize, Feature)>,
    /// A `<` or a `>` follows at once, so a number is a file descriptor.
    pub precedes_redirection: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Feature {
    Substitution,
    /// `$NAME`, a plain `${...}` or `$"..."`.
    Expansion,
    /// `$'...'`, or braces with quotes or expansions inside. Both have quoting rules of their own.
    NestedQuoting,
    UnclosedQuote,
    LastBackslash,
}

pub(crate) fn lex(text: &str) -> Result<Vec<Token>, Refusal> {
    Lexer { text, at: 0, has_unended_document: false }.tokens(None, 0)
}

pub(crate) fn is_redirection(operator: &str) -> bool {
    operator.contains(['<', '>'])
}

pub(crate) fn is_assignment(word: &str) -> bool {
    let rest = word.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    rest.len() < word.len() && (rest.starts_with('=') || rest.starts_with("+=")) && !rest.starts_with("==")
}

pub(crate) fn too_deep() -> Refusal {
    Refusal::too_large("the command nests too deeply to be checked; move it into a script")
}

struct Lexer<'a> {
    text: &'a str,
    /// A byte offset into `text`.
    at: usize,
    /// A here-document had no last line, so `<<` means something else in this text.
    has_unended_document: bool,
}

impl Lexer<'_> {
    /// Reads up to and including `closer`, or to the end.
    fn tokens(&mut self, closer: Option<char>, depth: usize) -> Result<Vec<Token>, Refusal> {
        let (mut tokens, mut open_parentheses) = (Vec::<Token>::new(), 0);
        // The indexes of the words that name the last lines of here-documents, whose text starts on the next line.
        let mut documents = Vec::new();
        loop {
            if depth + open_parentheses > MAX_DEPTH {
                return Err(too_deep());
            }
            self.skip_blanks();
            let (Some(next), at) = (self.peek(), self.at) else { return Ok(tokens) };
            if Some(next) == closer && (next == '`' || open_parentheses == 0) {
                self.take();
                return Ok(tokens);
            }
            let kind = match OPERATORS.into_iter().find(|operator| self.eat(operator)) {
                Some("<(" | ">(") => Kind::Process(self.tokens(Some(')'), depth + 1)?),
                Some(operator) => Kind::Operator(operator),
                None => Kind::Word(self.word(closer, depth)?),
            };
            match (&kind, tokens.last().map(|last| &last.kind)) {
                (Kind::Operator("("), _) => open_parentheses += 1,
                (Kind::Operator(")"), _) => open_parentheses = open_parentheses.saturating_sub(1),
                (Kind::Word(_), Some(Kind::Operator("<<" | "<<-"))) => documents.push(tokens.len()),
                (Kind::Operator("\n"), _) => {
                    for index in documents.drain(..) {
                        self.read_document(&mut tokens[index].kind, depth)?;
                    }
                }
                _ => {}
            }
            tokens.push(Token { at, kind });
        }
    }

    /// Turns `token`, which names the last line of a here-document, into that document.
    fn read_document(&mut self, token: &mut Kind, depth: usize) -> Result<(), Refusal> {
        let Kind::Word(last_line) = token else { return Ok(()) };
        if self.has_unended_document {
            return Ok(());
        }
        let (wanted, start, mut end) = (last_line.raw.text(), self.at, self.at);
        for line in self.text[start..].split_inclusive('\n') {
            if line.trim() == wanted {
                let mut word = Word::default();
                if !last_line.raw.has_quotes() {
                    let mut inner = Lexer { text: &self.text[..end], at: start, has_unended_document: false };
                    inner.expanding_text(None, &mut word, depth)?;
                }
                *token = Kind::Document { text: self.text[start..end].into(), substitutions: word.substitutions };
                self.at = end + line.len();
                return Ok(());
            }
            end += line.len();
        }
        self.has_unended_document = true;
        Ok(())
    }

    /// Reads up to the next blank or operator.
    fn word(&mut self, closer: Option<char>, depth: usize) -> Result<Word, Refusal> {
        let (mut word, mut is_in_braces) = (Word::default(), false);
        while let Some(c) = self.peek() {
            if !is_in_braces && (Some(c) == closer || " \t\n;&|()<>".contains(c)) {
                word.precedes_redirection = "<>".contains(c);
                break;
            }
            let at = self.at;
            if self.substitution(&mut word, depth)? {
                continue;
            }
            if self.eat("$'") {
                word.features.push((at, Feature::NestedQuoting));
                self.single_quoted(Escapes::Backslash, &mut word);
                continue;
            }
            if self.eat("$\"") {
                word.features.push((at, Feature::Expansion));
                self.expanding_text(Some('"'), &mut word, depth)?;
                continue;
            }
            self.take();
            match c {
                '\'' => self.single_quoted(Escapes::None, &mut word),
                '"' => self.expanding_text(Some('"'), &mut word, depth)?,
                '\\' => match self.take() {
                    Some(escaped) => word.raw.push(escaped, true),
                    None => word.features.push((at, Feature::LastBackslash)),
                },
                _ => {
                    if c == '$' {
                        is_in_braces |= self.note_expansion(at, &mut word);
                    }
                    is_in_braces &= c != '}';
                    word.raw.push(c, false);
                }
            }
        }
        Ok(word)
    }

    /// Reads from just after an opening `'` to just after its partner.
    fn single_quoted(&mut self, escapes: Escapes, word: &mut Word) {
        let opened = self.at - 1;
        word.raw.open_quote();
        loop {
            match self.take() {
                None => return word.features.push((opened, Feature::UnclosedQuote)),
                Some('\'') => return,
                Some('\\') if escapes == Escapes::Backslash => word.raw.push(self.take().unwrap_or('\\'), true),
                Some(c) => word.raw.push(c, true),
            }
        }
    }

    /// Reads text in which only expansions and backslashes are special, up to and including `end`.
    fn expanding_text(&mut self, end: Option<char>, word: &mut Word, depth: usize) -> Result<(), Refusal> {
        let opened = self.at.saturating_sub(1);
        word.raw.open_quote();
        loop {
            if self.substitution(word, depth)? {
                continue;
            }
            let at = self.at;
            let Some(mut c) = self.take() else {
                word.features.push((opened, Feature::UnclosedQuote));
                return Ok(());
            };
            if Some(c) == end {
                return Ok(());
            } else if c == '$' {
                self.note_expansion(at, word);
            } else if c == '\\' && self.text[self.at..].starts_with(['$', '`', '"', '\\']) {
                c = self.take().unwrap_or(c);
            }
            word.raw.push(c, true);
        }
    }

    /// Reads a command substitution, if one starts here.
    fn substitution(&mut self, word: &mut Word, depth: usize) -> Result<bool, Refusal> {
        self.peek();
        let at = self.at;
        let Some((_, closer)) = [("$(", ')'), ("`", '`')].into_iter().find(|(opener, _)| self.eat(opener)) else {
            return Ok(false);
        };
        word.features.push((at, Feature::Substitution));
        word.substitutions.push(self.tokens(Some(closer), depth + 1)?);
        word.raw.push('?', true);
        Ok(true)
    }

    /// Notes what the `$` at `at` starts; in `-run=^$` it starts nothing. True if that is a plain `${...}`.
    fn note_expansion(&mut self, at: usize, word: &mut Word) -> bool {
        let Some(next) = self.peek().filter(|c| c.is_ascii_alphanumeric() || "_{[@*#?-$!".contains(*c)) else {
            return false;
        };
        let has_plain_braces =
            next == '{' && self.text[self.at..].chars().find(|c| "}'\"\\`$(".contains(*c)) == Some('}');
        let feature = if next == '{' && !has_plain_braces { Feature::NestedQuoting } else { Feature::Expansion };
        word.features.push((at, feature));
        has_plain_braces
    }

    /// Also skips a comment, up to its newline.
    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") {}
        if self.peek() == Some('#') {
            self.at = self.text[self.at..].find('\n').map_or(self.text.len(), |end| self.at + end);
        }
    }

    /// The next character, once continued lines are joined.
    fn peek(&mut self) -> Option<char> {
        while self.text[self.at..].starts_with("\\\n") {
            self.at += 2;
        }
        self.text[self.at..].chars().next()
    }

    fn take(&mut self) -> Option<char> {
        let next = self.text[self.at..].chars().next()?;
        self.at += next.len_utf8();
        Some(next)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek();
        let start = self.at;
        let found = token.chars().all(|c| self.peek() == Some(c) && self.take().is_some());
        if !found {
            self.at = start;
        }
        found
    }
}

/// What is special between single quotes.
#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    None,
    Backslash,
}
