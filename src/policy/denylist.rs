//! A guard against accidents: commands that destroy work or publish it. It is not the boundary.

mod args;
mod branches;
mod guess;
mod rules;
mod script;
mod user;
mod wrappers;

pub(crate) use script::commands as simple_commands;

use std::ffi::OsString;

use args::{Args, Certainty};
pub(crate) use branches::{
    Action, GitAction, GitOptions, PROTECTED_RULE, actions_of_argv, actions_of_shell_text, check_destination,
};
use rules::RULES;
pub(crate) use rules::has_rules_for;
pub(crate) use user::UserRule;

use super::Refusal;

/// Judges `argv` and every command that it wraps. `lifted` holds the ids of rules to ignore.
pub(crate) fn check(argv: &[OsString], user: &[UserRule], lifted: &[String]) -> Result<(), Refusal> {
    wrappers::walk_argv(argv, user, &mut |args| judge(args, user, lifted))
}

/// Judges the commands written out in a shell script. It cannot know what variables will hold.
#[cfg(any(test, fuzzing))]
pub(crate) fn check_shell_text(text: &str, user: &[UserRule], lifted: &[String]) -> Result<(), Refusal> {
    wrappers::Walk::new(text.len(), user, &mut |args| judge(args, user, lifted)).shell_text(text)
}

/// The commands written out in `argv`, if that is `sh -c` or the like; otherwise `argv` itself.
pub(crate) fn plain_commands(argv: &[OsString]) -> Option<Vec<Vec<OsString>>> {
    let words: Vec<_> = argv.iter().map(|word| word.to_str()).collect::<Option<_>>()?;
    let args = Args::new(&words);
    let Some(inline) = args.operands.first().filter(|_| wrappers::is_inline_shell(&args)) else {
        return Some(vec![argv.to_vec()]);
    };
    let commands = script::commands(inline.text).ok()?;
    Some(commands.into_iter().map(|words| words.into_iter().map(OsString::from).collect()).collect())
}

/// The built-in ids, sorted.
pub(crate) fn rule_ids() -> Vec<&'static str> {
    let mut ids: Vec<_> = RULES.iter().map(|rule| rule.id).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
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

/// Each command that `argv` is sure to start: itself, and those behind known wrappers or in an inline script.
pub(crate) fn started_commands(argv: &[OsString]) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    // Too deep a nesting is for `check` to report.
    let _ = wrappers::walk_argv(argv, &[], &mut |args| {
        if args.certainty == Certainty::Certain && !args.argv.is_empty() {
            found.push(args.argv.iter().map(ToString::to_string).collect());
        }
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
    let rules = broken.iter().map(|(id, _)| id.to_string()).collect();
    Err(Refusal::denylisted(id, &format!("rule {id} stops `{}`: {reason}", args.program), rules))
}

#[cfg(test)]
mod tests;
