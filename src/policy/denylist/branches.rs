//! What a command does that decides which branch a push goes to. Reading the repository is left to the caller.

use std::ffi::OsString;

use super::{
    args::Args,
    rules::{self, PUSH_PROTECTED},
    wrappers::{self, Walk},
};
use crate::policy::{Refusal, listed};

/// The rule that a push to a protected branch breaks.
pub(crate) const PROTECTED_RULE: &str = PUSH_PROTECTED.0;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Enter(String),
    Git(GitOptions, GitAction),
}

/// The options before git's subcommand.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct GitOptions {
    /// Each `-C`.
    pub directories: Vec<String>,
    pub git_dir: Option<String>,
    /// Each `-c`.
    pub settings: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum GitAction {
    /// To this branch, or with `-` to the one before.
    Switch(String),
    /// Of a branch, or of a file.
    Checkout(String),
    Detach,
    Push {
        remote: Option<String>,
        refspecs: Vec<String>,
    },
}

pub(crate) fn actions_of_argv(argv: &[OsString]) -> Vec<Action> {
    let mut actions = Vec::new();
    // Too deep a nesting is for `check` to report.
    let _ = wrappers::walk_argv(argv, &[], &mut |args| {
        actions.extend(action(args));
        Ok(())
    });
    actions
}

pub(crate) fn actions_of_shell_text(text: &str) -> Vec<Action> {
    let mut actions = Vec::new();
    let mut note = |args: &Args| {
        actions.extend(action(args));
        Ok(())
    };
    let _ = Walk::new(text.len(), &[], &mut note).shell_text(text);
    actions
}

/// Refuses a push to `branch` if that is protected. `None` is a branch that could not be found out.
pub(crate) fn check_destination(branch: Option<&str>) -> Result<(), Refusal> {
    let cause = match branch {
        Some(branch) if !rules::is_protected(branch) => return Ok(()),
        Some(branch) if branch.is_empty() || branch.contains('*') => "here this push goes to every branch".to_owned(),
        Some(branch) => format!("here this push goes to {}", rules::short_name(branch)),
        None => "which branch this push goes to cannot be told, so name it, as in `git push origin BRANCH`".to_owned(),
    };
    let cause = format!("rule {PROTECTED_RULE} stops `git`: {cause}");
    Err(Refusal::denylisted(PROTECTED_RULE, &cause, vec![PROTECTED_RULE.into()]))
}

fn action(args: &Args) -> Option<Action> {
    match args.program {
        "cd" | "pushd" => Some(Action::Enter(args.operands.first().map_or("~", |target| target.text).to_owned())),
        "env" => {
            let end = args.operands.first()?.at;
            let flag = args.flags.iter().find(|flag| flag.at < end && (flag.is("-C") || flag.is("--chdir")))?;
            Some(Action::Enter(flag.value?.to_owned()))
        }
        "git" => {
            let verb = args.operands.first()?;
            Some(Action::Git(git_options(args, verb.at), git_action(args, verb.text, &args.argv[verb.at + 1..])?))
        }
        _ => None,
    }
}

fn git_options(args: &Args, end: usize) -> GitOptions {
    let mut options = GitOptions::default();
    for flag in args.flags.iter().filter(|flag| flag.at < end) {
        let value = flag.value.unwrap_or_default().to_owned();
        match flag.name {
            "-C" => options.directories.push(value),
            "-c" => options.settings.push(value),
            "--git-dir" => options.git_dir = Some(value),
            _ => {}
        }
    }
    options
}

fn git_action(args: &Args, verb: &str, words: &[&str]) -> Option<GitAction> {
    let has = |options: &str| words.iter().any(|word| listed(options, word));
    let names: Vec<_> = words.iter().filter(|word| **word == "-" || !word.starts_with('-')).collect();
    match (verb, &names[..]) {
        ("push", _) => push(args),
        ("branch", [name]) if has("-m -M --move") => Some(GitAction::Switch(name.to_string())),
        ("checkout" | "switch", [name, ..]) if has("-b -B -c -C -qb -qc --create --force-create --orphan") => {
            Some(GitAction::Switch(name.to_string()))
        }
        ("checkout" | "switch", _) if has("-d --detach") => Some(GitAction::Detach),
        ("checkout" | "switch", [name]) if has("-t --track") => Some(GitAction::Switch(name.split_once('/')?.1.into())),
        ("switch", [name]) => Some(GitAction::Switch(name.to_string())),
        ("checkout", [name]) if !has("-- -p --patch") && **name != "HEAD" => {
            Some(GitAction::Checkout(name.to_string()))
        }
        _ => None,
    }
}

fn push(args: &Args) -> Option<GitAction> {
    let mut operands = args.operands[1..].iter().map(|operand| operand.text.to_owned());
    let named = args.flags.iter().find(|flag| flag.name == "--repo").and_then(|flag| flag.value);
    let remote = operands.next().or(named.map(String::from));
    // A substitution there is nearly always the name of the current branch.
    let refspecs: Vec<_> = operands.map(|refspec| if refspec == "?" { "HEAD".to_owned() } else { refspec }).collect();
    let pushes_nothing = args.surely_has_any_flag("--dry-run -n") || args.surely_has_any_flag("--help");
    let pushes_only_tags = refspecs.is_empty() && args.has_flag("--tags");
    (!pushes_nothing && !pushes_only_tags).then_some(GitAction::Push { remote, refspecs })
}
