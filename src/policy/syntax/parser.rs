//! Reads a `run` string. What it accepts means what it means to bash; the rest is refused.

use std::{iter::Peekable, vec::IntoIter};

use super::{MAX_COMMAND_BYTES, MAX_STEPS, Pipeline, Redirect, Script, Step, When, Word};
use crate::policy::{
    Refusal, denylist, listed,
    shell::{self, Feature, Kind, Letter, RawWord, Token},
};

const KEYWORDS: &str = "! [[ ]] { } case coproc do done elif else esac fi for function if in \
    select then time until while";

/// Those with no program of the same name. `echo`, `test` and the like run as programs.
const BUILTINS: &str = ". : alias bg bind break builtin caller command compgen complete compopt \
    continue declare dirs disown enable eval exec exit export fc fg getopts hash help history \
    jobs let local logout mapfile popd pushd read readarray readonly return set shift shopt \
    source suspend times trap type typeset ulimit umask unalias unset wait";

pub(crate) fn parse(text: &str) -> Result<Script, Refusal> {
    if text.len() > MAX_COMMAND_BYTES {
        return Err(Refusal::too_large("the command is over 128 KiB; move it into a script"));
    }
    let text = text.replace("\r\n", "\n");
    Parser { tokens: shell::lex(&text)?.into_iter().peekable(), text: &text, steps: 0 }.script()
}

struct Parser<'a> {
    text: &'a str,
    tokens: Peekable<IntoIter<Token>>,
    steps: usize,
}

impl Parser<'_> {
    fn script(&mut self) -> Result<Script, Refusal> {
        if let Some(at) = self.text.find('\0') {
            return Err(self.mistake(at, "a NUL character", "remove it"));
        }
        let mut pipelines = Vec::new();
        let mut when = When::Always;
        loop {
            self.skip_empty_lines();
            if self.tokens.peek().is_none() && when == When::Always && !pipelines.is_empty() {
                return Ok(Script { pipelines });
            }
            pipelines.push(Pipeline { when, steps: self.pipeline()? });
            when = if self.eat("&&") {
                When::IfPassed
            } else if self.eat("||") {
                When::IfFailed
            } else if self.eat(";") || self.eat("\n") || self.tokens.peek().is_none() {
                When::Always
            } else {
                let at = self.at();
                return Err(self.unsupported(at, "a background job (`&`)"));
            };
        }
    }

    fn pipeline(&mut self) -> Result<Vec<Step>, Refusal> {
        let start = self.at();
        let mut steps = vec![self.step()?];
        while self.eat("|") {
            self.skip_empty_lines();
            steps.push(self.step()?);
        }
        if steps.len() > 1 && steps.iter().any(|step| step.cd_target().is_some()) {
            return Err(self.unsupported(start, "`cd` in a pipeline"));
        }
        Ok(steps)
    }

    fn step(&mut self) -> Result<Step, Refusal> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            let reason = format!("the command has over {MAX_STEPS} steps; move it into a script");
            return Err(Refusal::too_large(reason));
        }
        let (start, mut step) = (self.at(), Step::default());
        while let Some(Token { at, kind }) = self.tokens.next_if(|token| !ends_a_step(&token.kind)) {
            match kind {
                Kind::Word(word) => {
                    let (redirects, word) = (word.precedes_redirection, self.plain(word)?);
                    if redirects && word.is_number() {
                        let operator = self.tokens.next().map(|token| token.kind);
                        step.redirects.push(self.redirect(at, &word.bare, operator)?);
                    } else if redirects && word.bare.starts_with('{') && word.bare.ends_with('}') {
                        return Err(self.unsupported(at, "a named file descriptor"));
                    } else {
                        self.add_word(&mut step, word, at)?;
                    }
                }
                Kind::Operator("(" | ")") => return Err(self.unsupported(at, "a subshell or parenthesis")),
                Kind::Operator("|&") => return Err(self.unsupported(at, "`|&` (write `2>&1 |`)")),
                Kind::Operator("&>" | "&>>") => return Err(self.unsupported(at, "`&>` (write `> FILE 2>&1`)")),
                other => step.redirects.push(self.redirect(at, "", Some(other))?),
            }
        }
        self.check_step(&step, start)?;
        Ok(step)
    }

    /// Refuses a word that is more than its letters.
    fn plain(&self, word: shell::Word) -> Result<RawWord, Refusal> {
        let Some(&(at, feature)) = word.features.first() else { return Ok(word.raw) };
        Err(match feature {
            Feature::Substitution => self.unsupported(at, "command substitution"),
            Feature::Expansion | Feature::NestedQuoting => {
                self.unsupported(at, "`$` expansion (single quotes keep a `$` literal)")
            }
            Feature::UnclosedQuote => self.mistake(at, "a quote is never closed", "close it"),
            Feature::LastBackslash => self.mistake(at, "a backslash ends the text", "remove it"),
        })
    }

    fn add_word(&self, step: &mut Step, word: RawWord, at: usize) -> Result<(), Refusal> {
        if step.words.is_empty() {
            let text = word.text();
            match word.split_name() {
                Some((name, rest)) if rest.starts_with('=') && !word.has_tilde() => {
                    step.env.push((name.to_owned(), text[name.len() + 1..].into()));
                    return Ok(());
                }
                Some((_, rest)) if rest.starts_with("+=") || rest.starts_with('[') => {
                    return Err(self.unsupported(at, "an array or `+=` assignment"));
                }
                _ if listed(KEYWORDS, &text) => {
                    return Err(self.unsupported(at, &format!("the shell keyword `{text}`")));
                }
                _ if listed(BUILTINS, &text) || text.starts_with('%') => {
                    return Err(self.unsupported(at, &format!("the shell builtin `{text}`")));
                }
                _ if word.has_glob() && !word.has_tilde() => {
                    return Err(self.unsupported(at, "a glob in the program's name"));
                }
                _ => {}
            }
        }
        if let Some(expansion) = word.unsupported_expansion() {
            return Err(self.unsupported(at, expansion));
        }
        step.words.push(finished(&word));
        Ok(())
    }

    fn check_step(&self, step: &Step, start: usize) -> Result<(), Refusal> {
        let bare = step.env.is_empty() && step.redirects.is_empty();
        let Some(program) = step.words.first() else {
            return Err(if bare {
                self.mistake(start, "a command is missing", "name a program there")
            } else {
                self.unsupported(start, "an assignment or redirection with no program")
            });
        };
        if program.text == "cd" {
            let first = step.cd_target().and_then(|dir| dir.as_encoded_bytes().first());
            if !bare || first.is_none_or(|byte| *byte == b'-') || step.words[1].glob.is_some() {
                return Err(self.unsupported(start, "any `cd` but a plain `cd DIR`"));
            }
        } else if denylist::runs_inline_shell(&step.argv()) {
            return Err(self.mistake(start, "`sh -c` hides what runs", "move it into a script"));
        }
        Ok(())
    }

    /// Reads what follows the `operator`; `fd` is the number before it, if any.
    fn redirect(&mut self, at: usize, fd: &str, operator: Option<Kind>) -> Result<Redirect, Refusal> {
        let operator = match operator {
            Some(Kind::Operator(operator @ ("<" | ">" | ">>" | ">&"))) => Some(operator),
            Some(Kind::Operator("<<" | "<<-" | "<<<")) => return Err(self.unsupported(at, "a here-document")),
            Some(Kind::Operator(other)) => return Err(self.unsupported(at, &format!("`{other}`"))),
            _ => return Err(self.unsupported(at, "process substitution")),
        };
        let target = match self.tokens.next().map(|token| token.kind) {
            Some(Kind::Word(word)) if !(word.precedes_redirection && word.raw.is_number()) => self.plain(word)?,
            _ => RawWord::default(),
        };
        let path = target.text();
        if target.bare.is_empty() {
            return Err(self.mistake(at, "a redirection has no file", "name one after it"));
        } else if let Some(expansion) = target.unsupported_expansion() {
            return Err(self.unsupported(at, expansion));
        } else if target.has_glob() {
            return Err(self.unsupported(at, "a glob in a redirection"));
        } else if path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/") {
            return Err(self.unsupported(at, "a redirection to a socket"));
        }
        let output = if fd == "2" { 2 } else { 1 };
        match (fd, operator, target.bare.as_str()) {
            ("" | "0", Some("<"), _) => Ok(Redirect::Read(path.into())),
            ("" | "1" | "2", Some(">" | ">>"), _) => {
                let append = operator == Some(">>");
                Ok(Redirect::Write { fd: output, path: path.into(), append })
            }
            ("" | "1" | "2", Some(">&"), "1") => Ok(Redirect::Duplicate { fd: output, from: 1 }),
            ("" | "1" | "2", Some(">&"), "2") => Ok(Redirect::Duplicate { fd: output, from: 2 }),
            _ => Err(self.unsupported(at, "a redirection beyond the three standard streams")),
        }
    }

    fn skip_empty_lines(&mut self) {
        while self.eat("\n") {}
    }

    /// Where the next token starts.
    fn at(&mut self) -> usize {
        self.tokens.peek().map_or(self.text.len(), |token| token.at)
    }

    fn eat(&mut self, wanted: &str) -> bool {
        self.tokens.next_if(|token| matches!(token.kind, Kind::Operator(operator) if operator == wanted)).is_some()
    }

    fn unsupported(&self, at: usize, what: &str) -> Refusal {
        self.mistake(at, &format!("{what} needs a shell"), "move it into a script")
    }

    fn mistake(&self, at: usize, problem: &str, fix: &str) -> Refusal {
        let before = &self.text[..at];
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        let line = match self.text.trim_end().contains('\n') {
            true => format!("line {}, ", before.matches('\n').count() + 1),
            false => String::new(),
        };
        Refusal::new("syntax", format!("{line}column {column}: {problem}; {fix}"))
    }
}

fn ends_a_step(kind: &Kind) -> bool {
    matches!(kind, Kind::Operator("&&" | "||" | "|" | "&" | ";" | "\n"))
}

fn finished(word: &RawWord) -> Word {
    let mut pattern = String::new();
    for &Letter { value, quoted } in &word.letters {
        // What is literal only by its place counts as quoted, so that the pattern can be printed.
        if quoted || "$#~{}".contains(value) {
            pattern.push('\\');
        }
        pattern.push(value);
    }
    Word { text: word.text().into(), glob: word.has_glob().then_some(pattern) }
}
