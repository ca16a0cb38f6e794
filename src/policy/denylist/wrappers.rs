//! Finds the commands inside a command: behind `env` or `npx`, in `sh -c`, in a git alias.

use std::ffi::OsString;

use super::{
    args::{Args, Certainty, Flag, Operand, SHELLS},
    guess::{Guess, guesses},
    script,
    user::UserRule,
};
use crate::policy::{
    Refusal, listed,
    shell::{self, MAX_DEPTH, too_deep},
};

/// Where a wrapper's operands hold the inner command.
#[derive(Clone, Copy)]
enum Inner {
    /// As an argv, after this many operands of the wrapper's own.
    Argv(usize),
    /// As an argv, unless the word is one of the package manager's own.
    PackageBin,
    /// The same program again, after this many operands.
    Itself(usize),
    /// Joined by spaces, as a script.
    Script,
}

/// Programs, the subcommand with which they start another program, and how.
const WRAPPERS: &[(&str, &str, Inner)] = &[
    ("env exec command builtin busybox nice ionice nohup setsid stdbuf time xargs", "", Inner::Argv(0)),
    ("sudo doas pkexec run0 chronic unbuffer xvfb-run strace caffeinate", "", Inner::Argv(0)),
    ("npx pnpx bunx uvx corepack cross-env dotenv", "", Inner::Argv(0)),
    ("timeout flock taskset chrt", "", Inner::Argv(1)),
    ("npm pnpm yarn bun bundle", "exec|x|dlx", Inner::Argv(0)),
    ("uv poetry pipenv pipx pdm hatch rye conda pixi yarn bun", "run", Inner::Argv(0)),
    ("uv", "tool run", Inner::Argv(0)),
    ("rustup", "run", Inner::Argv(1)),
    ("direnv", "exec", Inner::Argv(1)),
    ("git", "bisect run", Inner::Argv(0)),
    ("pnpm yarn bun", "", Inner::PackageBin),
    ("yarn", "workspace", Inner::Itself(1)),
    ("yarn", "workspaces foreach", Inner::Itself(0)),
    ("terragrunt", "run|run-all", Inner::Itself(0)),
    ("eval watch", "", Inner::Script),
    ("git", "submodule foreach", Inner::Script),
];

/// Programs, and their options whose value is a script.
const SCRIPT_OPTIONS: &[(&str, &str)] =
    &[("su flock script", "-c --command"), ("npm npx", "-c --call"), ("env", "-S --split-string")];

/// A package manager's subcommands that could be taken for a program, or whose operands could.
const OWN_WORDS: &str = "add i info install remove rm uninstall up update upgrade why workspace workspaces";

type Visit<'v> = &'v mut dyn FnMut(&Args) -> Result<(), Refusal>;

pub(super) fn walk_argv(argv: &[OsString], user: &[UserRule], visit: Visit) -> Result<(), Refusal> {
    let texts: Vec<_> = argv.iter().map(|word| word.to_string_lossy()).collect();
    let words: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
    Walk::new(size(&words), user, visit).command(&words, 0)
}

fn size(words: &[&str]) -> usize {
    words.iter().map(|word| word.len() + 1).sum()
}

pub(super) fn is_inline_shell(args: &Args) -> bool {
    listed(SHELLS, args.program) && has_leading_flag(args, "-c")
}

/// A flag after the first operand belongs to the script or program named there.
fn has_leading_flag(args: &Args, wanted: &str) -> bool {
    let end = args.operands.first().map_or(usize::MAX, |operand| operand.at);
    args.flags.iter().any(|flag| flag.at < end && flag.is(wanted))
}

/// Shows a command, and each one inside it, to a visitor.
pub(super) struct Walk<'v> {
    visit: Visit<'v>,
    user: &'v [UserRule],
    /// Of the command that is being read.
    certainty: Certainty,
    /// Bytes left to read. An unknown option means trying two readings, which could multiply.
    budget: usize,
}

impl<'v> Walk<'v> {
    pub(super) fn new(input_size: usize, user: &'v [UserRule], visit: Visit<'v>) -> Self {
        Self { visit, user, certainty: Certainty::Certain, budget: 16 * input_size + 16 * 1024 }
    }

    pub(super) fn shell_text(&mut self, text: &str) -> Result<(), Refusal> {
        self.script(text, 0)
    }

    fn spend(&mut self, bytes: usize, depth: usize) -> Result<(), Refusal> {
        let left = self.budget.checked_sub(bytes).filter(|_| depth <= MAX_DEPTH);
        self.budget = left.ok_or_else(too_deep)?;
        Ok(())
    }

    fn script(&mut self, text: &str, depth: usize) -> Result<(), Refusal> {
        self.spend(text.len(), depth)?;
        script::commands(text)?
            .iter()
            .try_for_each(|command| self.command(&command.iter().map(String::as_str).collect::<Vec<_>>(), depth + 1))
    }

    fn command(&mut self, argv: &[&str], depth: usize) -> Result<(), Refusal> {
        self.spend(size(argv), depth)?;
        let args = Args { certainty: self.certainty, ..Args::new(argv) };
        (self.visit)(&args)?;
        self.special_forms(&args, depth + 1)?;
        let mut is_understood = is_inline_shell(&args) || (args.program == "python" && has_leading_flag(&args, "-m"));
        for (_, words, inner) in WRAPPERS.iter().filter(|row| listed(row.0, args.program)) {
            if let Some(operands) = args.after_words(words.split_whitespace()) {
                self.wrapped(&args, operands, *inner, depth + 1)?;
                is_understood = true;
            }
        }
        if is_understood { Ok(()) } else { self.guessed(&args, depth + 1) }
    }

    fn guessed(&mut self, args: &Args, depth: usize) -> Result<(), Refusal> {
        for guess in guesses(args, self.user) {
            match guess {
                Guess::Command(argv, certainty) => {
                    self.certainty = certainty;
                    self.command(argv, depth)?;
                }
                Guess::Script(text) => {
                    self.certainty = Certainty::Likely;
                    self.script(text, depth)?;
                }
            }
        }
        self.certainty = args.certainty;
        Ok(())
    }

    fn wrapped(&mut self, args: &Args, operands: &[Operand], inner: Inner, depth: usize) -> Result<(), Refusal> {
        if args.program == "command" && ["-v", "-V"].iter().any(|v| has_leading_flag(args, v)) {
            return Ok(());
        }
        let mut own = if let Inner::Argv(own) | Inner::Itself(own) = inner { own } else { 0 };
        let is_setting = |operand: &&Operand| operand.text == "-" || shell::is_assignment(operand.text);
        for operand in operands.iter().filter(|operand| !is_setting(operand)) {
            if own > 0 {
                own -= 1;
                continue;
            }
            let rest = &args.argv[operand.at..];
            match inner {
                Inner::PackageBin if listed(OWN_WORDS, operand.text) => {}
                // npm keeps the first `--` for itself, wherever it stands.
                Inner::Argv(_) if args.program == "npm" && !args.argv[..operand.at].contains(&"--") => {
                    let halves: Vec<_> = rest.splitn(2, |word| *word == "--").collect();
                    self.command(&halves.concat(), depth)?;
                }
                Inner::Argv(_) | Inner::PackageBin => self.command(rest, depth)?,
                Inner::Itself(_) => self.command(&[&[args.program], rest].concat(), depth)?,
                Inner::Script => self.script(&rest.join(" "), depth)?,
            }
            if !operand.maybe_value {
                break;
            }
        }
        Ok(())
    }

    fn special_forms(&mut self, args: &Args, depth: usize) -> Result<(), Refusal> {
        let first = args.operands.first();
        if let Some(script) = first.filter(|_| is_inline_shell(args)) {
            return self.script(script.text, depth);
        }
        for (_, options) in SCRIPT_OPTIONS.iter().filter(|row| listed(row.0, args.program)) {
            // `su USER -c`, `flock FILE -c` and `npm exec -c` put one operand first.
            let own = usize::from(listed("su flock npm", args.program));
            let end = args.operands.get(own).map_or(usize::MAX, |operand| operand.at);
            let holds_script = |flag: &&Flag| flag.at < end && options.split(' ').any(|o| flag.is(o));
            if let Some(flag) = args.flags.iter().find(holds_script) {
                let words = [&[flag.value.unwrap_or_default()], &args.argv[flag.at + 1..]];
                self.script(&words.concat().join(" "), depth)?;
            }
        }
        match args.program {
            "python" if has_leading_flag(args, "-m") => {
                let mode = args.flags.iter().find(|flag| flag.is("-m") || flag.is("-c"));
                mode.filter(|flag| flag.is("-m")).map_or(Ok(()), |flag| {
                    let module = [flag.value.unwrap_or_default()];
                    self.command(&[&module, &args.argv[flag.at + 1..]].concat(), depth)
                })
            }
            "find" => {
                let mut actions = args.argv.split(|word| listed("-exec -execdir -ok -okdir", word));
                actions.next();
                actions.try_for_each(|action| {
                    let command = action.split(|word| listed("; +", word)).next();
                    self.command(command.unwrap_or_default(), depth)
                })
            }
            "git" => first.map_or(Ok(()), |name| self.git_alias(args, name, depth)),
            program => program
                .strip_prefix("git-")
                .map_or(Ok(()), |subcommand| self.command(&[&["git", subcommand], &args.argv[1..]].concat(), depth)),
        }
    }

    /// `git -c alias.NAME=... NAME`
    fn git_alias(&mut self, args: &Args, name: &Operand, depth: usize) -> Result<(), Refusal> {
        let key = format!("alias.{}", name.text);
        let settings = args.flags.iter().filter(|flag| flag.name == "-c" && flag.at < name.at);
        let mut settings = settings.filter_map(|flag| flag.value?.split_once('='));
        let Some((_, meaning)) = settings.rfind(|(each, _)| each.eq_ignore_ascii_case(&key)) else {
            return Ok(());
        };
        let (before, after) = (&args.argv[..name.at], &args.argv[name.at + 1..]);
        if let Some(script) = meaning.strip_prefix('!') {
            return self.script(&format!("{script} {}", after.join(" ")), depth);
        }
        let words = shlex::split(meaning).unwrap_or_default();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        // git ignores an alias that has the name of one of its commands.
        if words.first() == Some(&name.text) {
            return Ok(());
        }
        self.command(&[before, &words, after].concat(), depth)
    }
}
