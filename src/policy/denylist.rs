//! A guard against accidents: commands that destroy work or publish it. It is not the boundary.

mod args;
mod branches;
mod guess;
mod rules;
mod shell;
mod wrappers;

use std::ffi::OsString;
use std::path::PathBuf;

use args::{Args, Certainty, program_name};
pub(crate) use branches::{
    Action, GitAction, GitOptions, PROTECTED_RULE, actions_of_argv, actions_of_shell_text, check_destination,
};
use rules::RULES;
use wrappers::Walk;

use super::{Refusal, listed};

/// A rule from a config.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct UserRule {
    pub id: String,
    pub reason: String,
    pub program: String,
    /// The subcommand, word by word.
    pub words: Vec<String>,
    /// Any one of these makes the rule apply. With none, it always does.
    pub flags: Vec<String>,
    /// The policy that it comes from, and then nothing lifts it.
    pub policy: Option<PathBuf>,
}

/// Judges `argv` and every command that it wraps. `lifted` holds the ids of rules to ignore.
pub(crate) fn check(argv: &[OsString], user: &[UserRule], lifted: &[String]) -> Result<(), Refusal> {
    wrappers::walk_argv(argv, user, &mut |args| judge(args, user, lifted))
}

/// Judges the commands written out in a shell script. It cannot know what variables will hold.
pub(crate) fn check_shell_text(text: &str, user: &[UserRule], lifted: &[String]) -> Result<(), Refusal> {
    Walk::new(text.len(), user, &mut |args| judge(args, user, lifted)).shell_text(text)
}

/// The commands written out in `argv`, if that is `sh -c` or the like; otherwise `argv` itself.
pub(crate) fn plain_commands(argv: &[OsString]) -> Option<Vec<Vec<OsString>>> {
    let words: Vec<_> = argv.iter().map(|word| word.to_str()).collect::<Option<_>>()?;
    let args = Args::new(&words);
    let Some(script) = args.operands.first().filter(|_| wrappers::is_inline_shell(&args)) else {
        return Some(vec![argv.to_vec()]);
    };
    let commands = shell::commands(script.text).ok()?;
    Some(commands.into_iter().map(|words| words.into_iter().map(OsString::from).collect()).collect())
}

/// The built-in ids, sorted.
pub(crate) fn rule_ids() -> Vec<&'static str> {
    let mut ids: Vec<_> = RULES.iter().map(|rule| rule.id).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// Whether a built-in rule is about this program, given by name or by path.
pub(crate) fn has_rules_for(program: &str) -> bool {
    RULES.iter().any(|rule| listed(rule.programs, program_name(program)))
}

/// Whether `argv` is `sh -c` or the like, directly or behind a known wrapper.
pub(super) fn runs_inline_shell(argv: &[OsString]) -> bool {
    let mut found = false;
    // Too deep a nesting is for `check` to report.
    let _ = wrappers::walk_argv(argv, &[], &mut |args| {
        found |= args.certainty == Certainty::Certain && wrappers::is_inline_shell(args);
        Ok(())
    });
    found
}

/// The options and the script of each `sh -c` or the like in `argv`, however deep.
pub(crate) fn inline_scripts(argv: &[OsString]) -> Vec<(Vec<String>, String)> {
    let mut found = Vec::new();
    // Too deep a nesting is for `check` to report.
    let _ = wrappers::walk_argv(argv, &[], &mut |args| {
        if let Some(script) = args.operands.first().filter(|_| wrappers::is_inline_shell(args)) {
            found.push((args.argv[1..script.at].iter().map(ToString::to_string).collect(), script.text.into()));
        }
        Ok(())
    });
    found
}

fn judge(args: &Args, user: &[UserRule], lifted: &[String]) -> Result<(), Refusal> {
    for rule in user.iter().filter(|rule| rule.applies(args)) {
        if let Some(policy) = &rule.policy {
            let cause = format!("rule {} stops `{}`: {}", rule.id, args.program, rule.reason);
            return Err(Refusal::new(&rule.id, format!("{cause}; only a change to {} lifts it", policy.display())));
        }
    }
    let built_in = RULES.iter().filter(|rule| rule.applies(args)).map(|rule| (rule.id, rule.reason));
    let own = user.iter().filter(|rule| rule.applies(args)).map(|rule| (&*rule.id, &*rule.reason));
    let mut broken: Vec<_> = built_in.chain(own).collect();
    broken.retain(|(id, _)| !lifted.iter().any(|each| each == id));
    broken.dedup_by_key(|(id, _)| *id);
    let Some((id, reason)) = broken.first() else { return Ok(()) };
    let flags: Vec<_> = broken.iter().map(|(id, _)| format!("--allow-unsafe {id}")).collect();
    Err(Refusal::denylisted(id, &format!("rule {id} stops `{}`: {reason}", args.program), &flags.join(" ")))
}

impl UserRule {
    fn applies(&self, args: &Args) -> bool {
        program_name(&self.program) == args.program
            && args.is_more_than_a_name(!self.words.is_empty() || !self.flags.is_empty())
            && args.after_words(self.words.iter().map(String::as_str)).is_some()
            && (self.flags.is_empty() || self.flags.iter().any(|flag| args.has_flag(flag)))
    }
}

#[cfg(test)]
mod tests;
