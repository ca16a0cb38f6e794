//! Which branch a push would change, even one whose words do not say where it goes: `git push`, `git push origin HEAD`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::state::Facts;
use crate::{
    base::paths,
    policy::denylist::{self, Action, GitAction, GitOptions},
    scan::git::{self, Head, PushSettings},
};

/// Follows the command's changes of directory and of branch up to each push, taking every step to succeed.
pub(super) fn branches(facts: &Facts) -> Vec<Option<String>> {
    let actions = actions(facts);
    if !actions.iter().any(|action| matches!(action, Action::Git(_, GitAction::Push { .. }))) {
        return Vec::new();
    }
    let mut trace = Trace { facts, directory: Some(facts.cwd.clone()), heads: BTreeMap::new() };
    let mut branches = Vec::new();
    for action in actions {
        match action {
            Action::Enter(target) => trace.directory = trace.enter(trace.directory.as_deref(), &target),
            Action::Git(options, action) => branches.extend(trace.git(&options, action)),
        }
    }
    branches
}

/// What the command's pushes would send, as git names it. `None` if it has no push.
pub(crate) fn pushed_sources(facts: &Facts) -> Option<Vec<String>> {
    let mut sources: Option<Vec<String>> = None;
    for action in actions(facts) {
        if let Action::Git(_, GitAction::Push { refspecs, .. }) = action {
            let names = refspecs.iter().filter_map(|refspec| refspec.trim_start_matches('+').split(':').next());
            let sources = sources.get_or_insert_default();
            sources.extend(names.filter(|name| !name.is_empty()).map(String::from));
            sources.extend(refspecs.is_empty().then(|| "HEAD".to_owned()));
        }
    }
    sources
}

fn actions(Facts { command, request, .. }: &Facts) -> Vec<Action> {
    if let Some(script) = &request.script {
        return denylist::actions_of_shell_text(&script.text);
    }
    if command.scripts.is_err() {
        return denylist::actions_of_shell_text(&command.text);
    }
    let mut actions = Vec::new();
    for step in command.steps() {
        let git_dir = step.env.iter().rfind(|(name, _)| name == "GIT_DIR").map(|(_, value)| value.to_string_lossy());
        for mut action in denylist::actions_of_argv(&step.argv()) {
            if let (Action::Git(options, _), Some(git_dir)) = (&mut action, &git_dir) {
                options.git_dir.get_or_insert(git_dir.to_string());
            }
            actions.push(action);
        }
    }
    actions
}

struct Trace<'a> {
    facts: &'a Facts,
    /// `None` where it cannot be told, as after `cd "$DIR"`.
    directory: Option<PathBuf>,
    /// By git directory, where an earlier step has left HEAD.
    heads: BTreeMap<PathBuf, Head>,
}

impl Trace<'_> {
    /// The end of a subshell is not seen, so a directory that is not there is looked for from the start.
    fn enter(&self, from: Option<&Path>, target: &str) -> Option<PathBuf> {
        let mut starts = from.into_iter().chain([self.facts.cwd.as_path()]);
        starts.find_map(|start| paths::absolute(target.as_ref(), start).canonicalize().ok())
    }

    /// Returns the branches that it pushes to.
    fn git(&mut self, options: &GitOptions, action: GitAction) -> Vec<Option<String>> {
        let Facts { project, scan, .. } = self.facts;
        let mut directory = self.directory.clone();
        for target in &options.directories {
            directory = self.enter(directory.as_deref(), target);
        }
        let Some(directory) = directory else { return pushed_blindly(&action) };
        let git_dir = match options.git_dir.clone().map(Into::into).or(project.variable("GIT_DIR")) {
            Some(named) => directory.join(named),
            None => match git::git_dir_at(&directory) {
                Some(found) => found,
                // Outside a repository, git refuses by itself.
                None => return Vec::new(),
            },
        };
        let head = match action {
            GitAction::Checkout(name) if directory.join(&name).exists() && !is_protected(&name) => return Vec::new(),
            GitAction::Switch(name) | GitAction::Checkout(name) if name == "-" || name.contains(['$', '?', '@']) => {
                Head::Unknown
            }
            GitAction::Switch(name) | GitAction::Checkout(name) => Head::Branch(name),
            GitAction::Detach => Head::Detached,
            GitAction::Push { ref remote, ref refspecs } => {
                let env = |name: &str| project.variable(name);
                let Ok(settings) = PushSettings::read(&git_dir, &scan.user_git, &options.settings, &env) else {
                    return pushed_blindly(&action);
                };
                let head = self.heads.get(&git_dir).cloned().unwrap_or_else(|| Head::of(&git_dir));
                return settings.destinations(&head, remote.as_deref(), refspecs);
            }
        };
        self.heads.insert(git_dir, head);
        Vec::new()
    }
}

fn is_protected(branch: &str) -> bool {
    denylist::check_destination(Some(branch)).is_err()
}

/// In a repository that cannot be read, a push has to name its branch.
fn pushed_blindly(action: &GitAction) -> Vec<Option<String>> {
    match action {
        GitAction::Push { refspecs, .. }
            if refspecs.is_empty() || refspecs.iter().any(|it| it == "HEAD" || it == "@") =>
        {
            vec![None]
        }
        _ => Vec::new(),
    }
}
