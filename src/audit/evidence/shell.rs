//! Whether a shell's exit status can be taken for that of every command in its script.
//!
//! Only a few plain forms are understood. Whatever else a script holds could lose a failure, as far as we know.

use std::ffi::OsString;

use crate::policy::{
    denylist,
    shell::{self, Feature, Kind, is_assignment},
};

const KEYWORDS: [&str; 14] =
    ["!", "{", "}", "case", "coproc", "eval", "for", "function", "if", "select", "trap", "until", "while", "alias"];

const PIPE: &str = "a pipeline without `set -o pipefail`";
const SEQUENCE: &str = "one command after another without `set -e`";
const UNCHECKED_CHAIN: &str = "an `&&` chain before another command, which `set -e` does not stop at";
const FALLBACK: &str = "`||`";
const BACKGROUND: &str = "a background job";
const SUBSTITUTION: &str = "a command substitution";
const COMPOUND: &str = "more than plain commands";

/// What could lose a failure.
type Doubt = &'static str;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Joint {
    Pipe,
    And,
    Or,
    /// `;`, a new line, or the end of the script.
    End,
}

/// A simple command, and what follows it.
struct Command {
    words: Vec<String>,
    joint: Joint,
}

#[derive(Default, Clone, Copy)]
struct Options {
    errexit: bool,
    pipefail: bool,
}

/// Why a failure inside `argv` could go unseen, if it is `sh -c` or the like, also behind a wrapper.
pub(crate) fn lost_failure(argv: &[OsString]) -> Option<String> {
    for (flags, script) in denylist::inline_scripts(argv) {
        let mut options = Options::default();
        options.set(&flags);
        if let Err(doubt) = read(&script).and_then(|commands| judge(&commands, options)) {
            return Some(format!("its shell script has {doubt}, so a failure could be lost"));
        }
    }
    None
}

fn judge(commands: &[Command], mut options: Options) -> Result<(), Doubt> {
    let lists: Vec<_> = commands.split_inclusive(|command| command.joint == Joint::End).collect();
    for (index, list) in lists.iter().enumerate() {
        let is_guarded = matches!(list, [.., before, last] if before.joint == Joint::Or && exits_with_failure(last));
        let list = if is_guarded { &list[..list.len() - 1] } else { list };
        for (at, command) in list.iter().enumerate() {
            let is_piped = command.joint == Joint::Pipe || (at > 0 && list[at - 1].joint == Joint::Pipe);
            match command.program() {
                Some(program) if KEYWORDS.contains(&program) => return Err(COMPOUND),
                Some("set") if !is_piped => options.set(&command.words[1..]),
                _ => {}
            }
            match command.joint {
                Joint::Pipe if !options.pipefail => return Err(PIPE),
                Joint::Or if !(is_guarded && at + 1 == list.len()) => return Err(FALLBACK),
                _ => {}
            }
        }
        if index + 1 == lists.len() || is_guarded || list.iter().all(Command::only_sets_something) {
            continue;
        }
        if !options.errexit {
            return Err(SEQUENCE);
        }
        if list.iter().any(|command| command.joint == Joint::And) {
            return Err(UNCHECKED_CHAIN);
        }
    }
    Ok(())
}

/// As the end of `make || exit 1`.
fn exits_with_failure(command: &Command) -> bool {
    match &command.words[..] {
        [program] => program == "exit",
        [program, code] => program == "exit" && (code == "$?" || code.parse::<u8>().is_ok_and(|code| code != 0)),
        _ => false,
    }
}

impl Command {
    fn program(&self) -> Option<&str> {
        self.words.iter().map(String::as_str).find(|word| !is_assignment(word))
    }

    fn only_sets_something(&self) -> bool {
        matches!(self.program(), None | Some("set" | "export" | "unset"))
    }
}

impl Options {
    /// Takes the arguments of `set`, or a shell's own.
    fn set(&mut self, words: &[String]) {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let is_on = word.starts_with('-');
            let Some(letters) = word.strip_prefix(['-', '+']).filter(|letters| !matches!(*letters, "" | "-")) else {
                return;
            };
            if letters.starts_with('-') {
                continue;
            }
            for letter in letters.chars() {
                let name = if letter == 'o' { words.next().map(String::as_str) } else { None };
                match (letter, name) {
                    ('e', _) | (_, Some("errexit")) => self.errexit = is_on,
                    (_, Some("pipefail")) => self.pipefail = is_on,
                    _ => {}
                }
            }
        }
    }
}

/// The script's commands. A redirection counts as words.
fn read(script: &str) -> Result<Vec<Command>, Doubt> {
    let (mut commands, mut words) = (Vec::new(), Vec::new());
    for token in shell::lex(script).or(Err(COMPOUND))? {
        let joint = match token.kind {
            Kind::Word(word) if !word.substitutions.is_empty() => return Err(SUBSTITUTION),
            Kind::Word(word) if word.features.iter().any(|(_, it)| *it == Feature::NestedQuoting) => {
                return Err(COMPOUND);
            }
            Kind::Word(word) => {
                words.push(word.raw.text());
                continue;
            }
            Kind::Operator("&&") => Joint::And,
            Kind::Operator("||") => Joint::Or,
            Kind::Operator("|") => Joint::Pipe,
            Kind::Operator(";" | "\n") => Joint::End,
            // To `sh`, `&>` starts a background job too.
            Kind::Operator("&" | "&>" | "&>>" | "|&") => return Err(BACKGROUND),
            Kind::Operator("(" | ")" | "<<" | "<<-" | "<<<") | Kind::Process(_) | Kind::Document { .. } => {
                return Err(COMPOUND);
            }
            Kind::Operator(redirection) => {
                words.push(redirection.into());
                continue;
            }
        };
        // With no words, it is an empty line, which may also follow `&&` or `|`.
        if !words.is_empty() {
            commands.push(Command { words: std::mem::take(&mut words), joint });
        }
    }
    if !words.is_empty() {
        commands.push(Command { words, joint: Joint::End });
    }
    Ok(commands)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn doubt(words: &[&str]) -> Option<String> {
        lost_failure(&words.iter().map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn plain_forms_keep_every_failure() {
        for script in [
            "pytest -k 'a|b;c' \"$X | y\" 2>&1 > log",
            "cd sub && make \\\n  test &&\n  make lint;\n",
            "set -o pipefail; pytest | tee log",
            "set -euo pipefail\n# a | comment\nmake\npytest | tail -3",
            "export A=1; B=${C:-a;b}; pytest",
            "cd sub || exit 1; make || exit",
        ] {
            assert_eq!(doubt(&["bash", "-c", script]), None, "{script}");
        }
        assert_eq!(doubt(&["bash", "--norc", "-eo", "pipefail", "-c", "a; b | c"]), None);
        assert_eq!(doubt(&["grep", "-c", "a | b"]), None);
    }

    #[test]
    fn any_other_form_is_named() {
        for (script, wanted) in [
            ("pytest | tail", PIPE),
            ("echo set -o pipefail && pytest|tail", PIPE),
            ("set -o pipefail; set +o pipefail; pytest | tail", PIPE),
            ("set -- -o pipefail; pytest | tail", PIPE),
            ("set -o pipefail; sh -c 'pytest | tail'", PIPE),
            ("pytest; echo done", SEQUENCE),
            ("pytest\nexit 0", SEQUENCE),
            ("set -e; make && pytest; echo done", UNCHECKED_CHAIN),
            ("pytest || true", FALLBACK),
            ("pytest || exit 256", FALLBACK),
            ("pytest & wait", BACKGROUND),
            ("echo \"$(pytest)\"", SUBSTITUTION),
            ("! pytest", COMPOUND),
            ("set -e; for a in b; do pytest; done", COMPOUND),
            ("trap 'exit 0' EXIT && pytest", COMPOUND),
        ] {
            assert!(doubt(&["sh", "-c", script]).is_some_and(|said| said.contains(wanted)), "{script}");
        }
        assert!(doubt(&["timeout", "9", "env", "/bin/bash", "-lc", "a | b", "-o", "pipefail"]).is_some());
    }

    /// Bash is the judge: where we see no doubt, a script in which a command failed does not exit 0.
    #[test]
    fn what_is_accepted_loses_no_failure_in_bash() {
        let commands =
            ["true", "fail", "fail", "set -e", "set +e", "set -o pipefail", "exit", "exit 1", "A=1", "exit 0"];
        let joints = ["; ", " && ", " && ", " | ", " || ", "\n"];
        let (mut random, mut failures) = (fastrand::Rng::with_seed(7), 0);
        for _ in 0..1500 {
            let mut script = ["", "set -e; ", "set -eo pipefail; "][random.usize(..3)].to_owned();
            script += commands[random.usize(..commands.len())];
            for _ in 0..random.usize(1..4) {
                script += joints[random.usize(..joints.len())];
                script += commands[random.usize(..commands.len())];
            }
            if !script.contains("fail ") || doubt(&["bash", "-c", &script]).is_some() {
                continue;
            }
            let whole = format!("fail() {{ echo failed >&2; return 1; }}\n{script}");
            let ran = Command::new("bash").args(["-c", &whole]).output().unwrap();
            let has_failed = ran.stderr.starts_with(b"failed");
            assert!(!(has_failed && ran.status.success()), "{script}");
            failures += usize::from(has_failed);
        }
        assert!(failures > 30, "{failures}");
    }
}
