//! Lets an `rm` delete the command's temporary files, and the operator's also what git ignores in the workspace.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use super::{client::Client, state::Facts, temporary::Temporary};
use crate::{
    base::paths,
    policy::{denylist, glob, syntax::Word},
    scan::git::{self, IgnoreRules, Index},
};

const RULES: [&str; 2] = ["rm-recursive", "rm-force"];
const MOST_DIRECTORIES: usize = 64;
/// Past this, the rule stands.
const MOST_LOOKS: usize = 50_000;

/// Whether the denylist would pass `argv`, were it not for `rm`s that delete only such files.
pub(crate) fn excuses(facts: &Facts, argv: &[OsString]) -> bool {
    let lifted = &facts.lifted_rules()[..];
    if !denylist::check(argv, &facts.project.config.deny, lifted).is_err_and(|it| it.rule.starts_with("rm-")) {
        return false;
    }
    let (Some(mut commands), rules) = (denylist::plain_commands(argv), &facts.project.config.deny) else {
        return false;
    };
    for command in commands.iter_mut().filter(|command| command.len() > 1 && command[0] == "trap") {
        if let Ok([handler]) = denylist::simple_commands(&command[1].to_string_lossy()).as_deref() {
            *command = handler.iter().map(OsString::from).collect();
        }
    }
    let (temporary, mut has_moved) = (Temporary::new(facts, argv, &commands), false);
    let mut targets: Vec<OsString> = facts.command.steps().filter_map(|step| Some(step.cd_target()?.into())).collect();
    let (with_rm, mut operands) = ([lifted, &RULES.map(String::from)].concat(), Vec::new());
    for command in &commands {
        match command.split_first() {
            Some((program, [target])) if program == "cd" || program == "pushd" => targets.push(target.clone()),
            // After these, the directory is anyone's guess.
            Some((program, _)) if ["cd", "pushd", "builtin", "command", "eval"].iter().any(|it| program == *it) => {
                has_moved = true;
            }
            _ if denylist::check(command, rules, lifted).is_ok() => {}
            Some((program, words)) if Path::new(program).ends_with("rm") => operands.extend(operands_of(words)),
            _ => return false,
        }
    }
    if operands.is_empty() || denylist::check(argv, rules, &with_rm).is_err() {
        return false;
    }
    operands.retain(|operand| !temporary.holds(operand));
    if operands.is_empty() {
        return true;
    }
    if has_moved || !matches!(facts.client, Client::Plain) || !facts.request.stated_source().is_trusted() {
        return false;
    }
    let (Some(directories), Some(mut judge)) = (directories(&facts.cwd, &targets), Judge::new(facts)) else {
        return false;
    };
    operands.into_iter().all(|operand| judge.may_delete(operand, &directories))
}

fn operands_of(words: &[OsString]) -> Vec<&OsString> {
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    let before = words[..end].iter().filter(|word| !word.as_encoded_bytes().starts_with(b"-"));
    before.chain(words.iter().skip(end + 1)).collect()
}

/// Whether a shell would take the word as it stands, globs apart. The denylist writes `?` for a substitution.
fn is_known(word: &OsString) -> bool {
    let bytes = word.as_encoded_bytes();
    !bytes.is_empty() && !bytes.starts_with(b"~") && !bytes.iter().any(|byte| b"$?{(\\".contains(byte))
}

/// Every directory that a command may be in: any `cd` may have been skipped, or be yet to come.
fn directories(cwd: &Path, targets: &[OsString]) -> Option<Vec<PathBuf>> {
    let mut directories = vec![cwd.to_owned()];
    for target in targets {
        if !is_known(target) || target == "-" || target.as_encoded_bytes().contains(&b'*') {
            return None;
        }
        for directory in directories.clone() {
            directories.push(paths::normalize(&directory.join(target)));
        }
        directories.sort();
        directories.dedup();
        if directories.len() > MOST_DIRECTORIES {
            return None;
        }
    }
    Some(directories)
}

struct Judge<'a> {
    workspace: &'a Path,
    rules: IgnoreRules,
    index: Index,
    looks: usize,
}

impl<'a> Judge<'a> {
    fn new(Facts { project, scan, .. }: &'a Facts) -> Option<Self> {
        let repository = project.repository.as_ref()?;
        let settings = scan.user_git.entries.iter().chain(&scan.own_git.entries);
        let users_list =
            git::users_list(git::UsersList::Ignore, settings, &repository.root, &|name| project.variable(name));
        let (rules, index) = (IgnoreRules::new(repository, users_list), Index::read(repository).ok()?);
        Some(Self { workspace: project.workspace.as_deref()?, rules, index, looks: 0 })
    }

    /// Wherever the operand names something it must be ignored, and so it must somewhere.
    fn may_delete(&mut self, operand: &OsString, directories: &[PathBuf]) -> bool {
        if !is_known(operand) {
            return false;
        }
        let word = Word { text: operand.clone(), glob: operand.to_str().map(String::from) };
        let mut is_ignored = false;
        for directory in directories {
            let mut list = |path: &Path| {
                Some(fs::read_dir(directory.join(path)).ok()?.flatten().map(|entry| entry.file_name()).collect())
            };
            // It may have been quoted, so the text itself counts too.
            for name in glob::expand(&word, &mut list).iter().chain([operand]) {
                let path = deleted_by(&directory.join(name));
                if self.is_disposable(&path) {
                    is_ignored = true;
                } else if path.symlink_metadata().is_ok()
                    || !path.starts_with(self.workspace)
                    || self.looks > MOST_LOOKS
                {
                    return false;
                }
            }
        }
        is_ignored
    }

    fn is_disposable(&mut self, path: &Path) -> bool {
        self.looks += 1;
        let Ok(inside) = path.strip_prefix(self.workspace) else { return false };
        if self.looks > MOST_LOOKS
            || path == self.workspace
            || inside.iter().any(|name| name == ".git")
            || self.index.tracks_at_or_below(path)
        {
            return false;
        }
        let Ok(found) = path.symlink_metadata() else {
            // The command may make it first, as either.
            return self.rules.ignores(path, false) || self.rules.ignores(&path.join("*"), false);
        };
        if self.rules.ignores(path, found.is_dir()) {
            return true;
        }
        // As with `coverage/*`, or a cache that ignores itself.
        let Ok(entries) = fs::read_dir(path) else { return false };
        let entries: Vec<_> = entries.collect();
        found.is_dir()
            && (!entries.is_empty() || self.rules.ignores(&path.join("*"), false))
            && entries.into_iter().all(|entry| entry.is_ok_and(|entry| self.is_disposable(&entry.path())))
    }
}

/// `rm link` deletes the link, and `rm -r link/` what it leads to.
fn deleted_by(path: &Path) -> PathBuf {
    let bytes = path.as_os_str().as_encoded_bytes();
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !bytes.ends_with(b"/") && !bytes.ends_with(b"/.") => {
            paths::real(parent).join(name)
        }
        _ => paths::real(path),
    }
}
