//! A command as plain data: what a `run` string or an argv asks Palisade to start.

mod parser;

use std::{
    ffi::{OsStr, OsString},
    fmt,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use super::shell::Letter;
use crate::base::text::quote_word;

pub(crate) use parser::parse;

pub(crate) const MAX_COMMAND_BYTES: usize = 128 * 1024;
pub(crate) const MAX_STEPS: usize = 256;

/// Which step gives a pipeline its status.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum PipeStatus {
    /// The last that failed, as under `bash -o pipefail`.
    #[default]
    LastFailure,
    /// The last, as under `sh`.
    LastStep,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Script {
    pub pipelines: Vec<Pipeline>,
}

/// Steps joined by `|`. Its status is that of the last step that failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Pipeline {
    pub when: When,
    pub steps: Vec<Step>,
}

/// How a pipeline depends on the last one that ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    Always,
    IfPassed,
    IfFailed,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Step {
    pub env: Vec<(String, OsString)>,
    pub words: Vec<Word>,
    /// Applied in order, after the pipes are connected.
    pub redirects: Vec<Redirect>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Word {
    /// With its quotes removed.
    pub text: OsString,
    /// If it has unquoted glob characters: the pattern, with quoted parts escaped by backslashes.
    pub glob: Option<String>,
}

/// Every `fd` and `from` is 1 or 2.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Redirect {
    Read(PathBuf),
    Write { fd: i32, path: PathBuf, append: bool },
    Duplicate { fd: i32, from: i32 },
}

impl Script {
    /// As in a shell, each `NAME=value` before the program sets a variable.
    pub(crate) fn from_argv(argv: Vec<OsString>) -> Self {
        let env: Vec<_> = argv.iter().take(argv.len().saturating_sub(1)).map_while(|word| assignment(word)).collect();
        let words = argv.into_iter().skip(env.len()).map(Word::literal).collect();
        let step = Step { env, words, redirects: Vec::new() };
        Self { pipelines: vec![Pipeline { when: When::Always, steps: vec![step] }] }
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.pipelines.iter().flat_map(|pipeline| &pipeline.steps)
    }

    /// The only step, if there is just one and it starts a program.
    pub(crate) fn lone_step(&self) -> Option<&Step> {
        self.steps().next().filter(|step| self.steps().count() == 1 && step.cd_target().is_none())
    }

    /// Adds literal arguments to the last step.
    pub(crate) fn append(&mut self, args: &[OsString]) {
        if let Some(step) = self.pipelines.last_mut().and_then(|last| last.steps.last_mut()) {
            step.words.extend(args.iter().cloned().map(Word::literal));
        }
    }
}

impl Step {
    /// The words as written, with globs not yet expanded.
    pub(crate) fn argv(&self) -> Vec<OsString> {
        self.words.iter().map(|word| word.text.clone()).collect()
    }

    /// The directory, if this step is `cd DIR`.
    pub(crate) fn cd_target(&self) -> Option<&OsStr> {
        match self.words.as_slice() {
            [program, target] if program.text == "cd" => Some(&target.text),
            _ => None,
        }
    }
}

impl Word {
    fn literal(text: OsString) -> Self {
        Self { text, glob: None }
    }
}

/// The name and the value, if `word` is `NAME=value`.
pub(crate) fn assignment(word: &OsStr) -> Option<(String, OsString)> {
    let bytes = word.as_bytes();
    let length = bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
    let value = bytes[length..].strip_prefix(b"=").filter(|_| length > 0 && !bytes[0].is_ascii_digit())?;
    Some((String::from_utf8_lossy(&bytes[..length]).into_owned(), OsStr::from_bytes(value).into()))
}

/// Undoes the escaping of [`Word::glob`].
pub(super) fn letters(pattern: &str) -> Vec<Letter> {
    let mut chars = pattern.chars();
    let next = || match chars.next()? {
        '\\' => chars.next().map(|value| Letter { value, quoted: true }),
        value => Some(Letter { value, quoted: false }),
    };
    std::iter::from_fn(next).collect()
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, pipeline) in self.pipelines.iter().enumerate() {
            f.write_str(match pipeline.when {
                _ if index == 0 => "",
                When::Always => "; ",
                When::IfPassed => " && ",
                When::IfFailed => " || ",
            })?;
            let steps: Vec<_> = pipeline.steps.iter().map(Step::to_string).collect();
            f.write_str(&steps.join(" | "))?;
        }
        Ok(())
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let env = self.env.iter().map(|(name, value)| format!("{name}={}", quote_word(value)));
        let words = self.words.iter().map(Word::to_string);
        let redirects = self.redirects.iter().map(Redirect::to_string);
        f.write_str(&env.chain(words).chain(redirects).collect::<Vec<_>>().join(" "))
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(pattern) = &self.glob else { return f.write_str(&quote_word(&self.text)) };
        // Quoted runs stay in one piece, so that the redactor still recognizes a secret.
        for run in letters(pattern).chunk_by(|a, b| a.quoted == b.quoted) {
            let text: String = run.iter().map(|letter| letter.value).collect();
            if run[0].quoted {
                write!(f, "'{}'", text.replace('\'', r"'\''"))?;
            } else {
                f.write_str(&text)?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Redirect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = |fd| if fd == 1 { "" } else { "2" };
        match *self {
            Self::Read(ref path) => write!(f, "< {}", quote_word(path)),
            Self::Write { fd, ref path, append } => {
                let operator = if append { ">>" } else { ">" };
                write!(f, "{}{operator} {}", prefix(fd), quote_word(path))
            }
            Self::Duplicate { fd, from } => write!(f, "{}>&{from}", prefix(fd)),
        }
    }
}

#[cfg(test)]
mod against_bash;
#[cfg(test)]
mod tests;
