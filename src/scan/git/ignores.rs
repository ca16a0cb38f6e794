//! Which paths git ignores in a checkout.

use crate::base::git_config::Entry;
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    Env, Repository,
    files::{self, Unreadable},
};
use crate::base::paths;

pub(crate) struct IgnoreRules {
    root: PathBuf,
    /// The repository's list, then the user's.
    lists: Vec<Gitignore>,
    /// Each directory's `.gitignore`, as far as they were needed.
    files: BTreeMap<PathBuf, Gitignore>,
}

/// The two lists that git takes from the user.
#[derive(Clone, Copy)]
pub(crate) enum UsersList {
    Ignore,
    Attributes,
}

/// The user's `list`, as `settings` name it, in git's order.
pub(crate) fn users_list<'a>(
    list: UsersList,
    settings: impl DoubleEndedIterator<Item = &'a Entry>,
    root: &Path,
    env: Env<'_>,
) -> Option<PathBuf> {
    let (key, name) = match list {
        UsersList::Ignore => ("core.excludesfile", "git/ignore"),
        UsersList::Attributes => ("core.attributesfile", "git/attributes"),
    };
    if let Some(entry) = settings.rev().find(|entry| entry.key == key) {
        return Some(paths::absolute(entry.value.as_ref(), root));
    }
    match env("XDG_CONFIG_HOME").map(PathBuf::from) {
        Some(base) if base.is_absolute() => Some(base.join(name)),
        _ => Some(paths::home()?.join(".config").join(name)),
    }
}

impl IgnoreRules {
    pub(crate) fn new(repository: &Repository, users_list: Option<PathBuf>) -> Self {
        let lists = [repository.common_dir.join("info/exclude")].into_iter().chain(users_list);
        let lists = lists.map(|file| read(&file, &repository.root)).collect();
        Self { root: repository.root.clone(), lists, files: BTreeMap::new() }
    }

    /// For a path below the root, which need not exist. Nothing inside an ignored directory can be taken back.
    pub(crate) fn ignores(&mut self, path: &Path, is_dir: bool) -> bool {
        let below: Vec<_> = path.ancestors().take_while(|above| *above != self.root).collect();
        below.into_iter().rev().any(|above| self.last_word(above, is_dir || above != path))
    }

    /// The closest file that has a line for `path` decides.
    fn last_word(&mut self, path: &Path, is_dir: bool) -> bool {
        for directory in path.ancestors().skip(1).take_while(|above| above.starts_with(&self.root)) {
            let file = self.files.entry(directory.into()).or_insert_with(|| {
                let file = directory.join(".gitignore");
                // Git follows no link here.
                if file.is_symlink() { Gitignore::empty() } else { read(&file, directory) }
            });
            let verdict = file.matched(path, is_dir);
            if !verdict.is_none() {
                return verdict.is_ignore();
            }
        }
        let mut verdicts = self.lists.iter().map(|list| list.matched(path, is_dir));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

/// What cannot be read ignores nothing, and git too passes over a line that is no pattern.
fn read(file: &Path, base: &Path) -> Gitignore {
    let bytes = files::read(file, Unreadable::Skip).ok().flatten().unwrap_or_default();
    let mut builder = GitignoreBuilder::new(base);
    for line in encoding_rs::UTF_8.decode_with_bom_removal(&bytes).0.lines() {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
