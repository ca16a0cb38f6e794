//! The files that other tools obey or run outside the sandbox, and which changes to them are dangerous.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::{
    git::{ALTERNATES, Controls, runs_a_program},
    result::Scan,
    search::Found,
    startup,
};
use crate::base::{error::Result, git_config, paths, store::trees};

/// What makes a file dangerous.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Danger {
    /// Whatever it holds.
    Always,
    /// A line that Python executes.
    PathFile,
    /// A setting that runs a program.
    GitConfig,
    /// Leading anywhere but to the repository that a worktree belongs to.
    CommonDir,
    /// An `exec` line in a rebase's to-do list.
    Todo,
    /// Borrowing the objects of a repository that the command could not read.
    Alternates,
}

/// Real paths, but for their last names. They need not exist.
#[derive(Default)]
pub(crate) struct Armed(pub BTreeMap<PathBuf, Danger>);

impl Danger {
    /// Whether a tool would run something with the content `new` that it did not with `old`.
    pub(crate) fn is_in(self, path: &Path, old: &[u8], new: &[u8]) -> bool {
        match self {
            Self::Always | Self::Alternates => true,
            Self::PathFile => startup::runs_something_new(old, new),
            Self::GitConfig => {
                let (old, Ok(new)) = (git_config::parse(old).unwrap_or_default(), git_config::parse(new)) else {
                    return true;
                };
                new.iter().any(|entry| runs_a_program(entry) && !old.contains(entry))
            }
            Self::CommonDir => {
                new.trim_ascii() != b"../.." || !path.ancestors().nth(2).is_some_and(|it| it.ends_with("worktrees"))
            }
            Self::Todo => {
                let lines = |text| <[u8]>::split(text, |byte| *byte == b'\n').map(<[u8]>::trim_ascii);
                let executes = |line: &[u8]| matches!(line.split(u8::is_ascii_whitespace).next(), Some(b"exec" | b"x"));
                lines(new).any(|line| executes(line) && !lines(old).any(|before| before == line))
            }
        }
    }
}

impl Armed {
    fn add(&mut self, path: &Path, danger: Danger) {
        if let Some((directory, name)) = path.parent().zip(path.file_name()) {
            self.0.entry(paths::real(directory).join(name)).or_insert(danger);
        }
    }

    fn add_auto_run(&mut self, files: &BTreeSet<PathBuf>) {
        for file in files {
            let is_a_path_file = file.extension() == Some("pth".as_ref());
            self.0.insert(file.clone(), if is_a_path_file { Danger::PathFile } else { Danger::Always });
        }
    }

    /// Only the paths that are `wanted`.
    fn add_git(&mut self, controls: &Controls, wanted: &dyn Fn(&Path) -> bool) {
        for todo in controls.all_git_dirs.iter().map(|git_dir| git_dir.join("rebase-merge/git-rebase-todo")) {
            if wanted(&todo) {
                self.add(&todo, Danger::Todo);
            }
        }
        for path in controls.paths.iter().filter(|path| wanted(&paths::normalize(path))) {
            if controls.configs.contains(path) {
                self.add(path, Danger::GitConfig);
            } else if path.ends_with(ALTERNATES) {
                self.add(path, Danger::Alternates);
            } else if path.ends_with("commondir") {
                self.add(path, Danger::CommonDir);
            } else if !path.ends_with("gitdir") && !path.ends_with("attributes") && !path.ends_with(".gitattributes") {
                self.add_programs(path);
            }
        }
    }

    /// A program, or a directory of hooks. A link to such a directory counts too.
    fn add_programs(&mut self, path: &Path) {
        if !path.is_dir() || path.is_symlink() {
            self.add(path, Danger::Always);
        }
        for entry in trees::entries(path) {
            if entry.extension() != Some("sample".as_ref()) && !entry.is_dir() {
                self.add(&entry, Danger::Always);
            }
        }
    }
}

impl Scan {
    fn all_git(&self) -> impl Iterator<Item = &Controls> {
        [&self.own_git].into_iter().chain(&self.nested_git).chain(&self.bare_git)
    }

    /// As they were found before the run, less those that a command cannot change.
    pub(crate) fn armed(&self, is_open: &dyn Fn(&Path) -> bool) -> Armed {
        let mut armed = Armed::default();
        armed.add_auto_run(&self.auto_run_files);
        for controls in self.all_git() {
            armed.add_git(controls, is_open);
            // The script that a hook links to may be open, though the link is not.
            let is_a_hook =
                |path: &&PathBuf| path.parent().is_some_and(|it| controls.paths.binary_search(&it.into()).is_ok());
            for hook in controls.paths.iter().filter(is_a_hook) {
                armed.add(&paths::real(hook), Danger::Always);
            }
        }
        armed.0.retain(|path, _| is_open(path));
        armed
    }

    /// The same as they are now, in the repositories that were there and in new ones.
    pub(crate) fn armed_now(
        &self,
        env: &dyn Fn(&str) -> Option<OsString>,
        is_open: &dyn Fn(&Path) -> bool,
    ) -> Result<Armed> {
        let mut found = self.search.run()?;
        // A command can close a directory to the search, and leave it open to a tool that knows the name.
        for _ in 0..MOST_CLOSED_LEVELS {
            if !open_up(&found, &self.found, is_open) {
                break;
            }
            found = self.search.run()?;
        }
        let mut armed = self.armed(is_open);
        armed.add_auto_run(&found.auto_run.files());

        let checkouts = found.checkouts.iter().chain(&found.other_checkouts).chain(&self.checkout);
        let in_checkouts = checkouts.map(|root| (Controls::of(root, &self.user_git, env), root.join(".git")));
        let in_bare =
            found.bare.iter().map(|git_dir| (Controls::of_bare(git_dir, &self.user_git, env), git_dir.clone()));
        for (controls, git_dir) in in_checkouts.chain(in_bare) {
            // What a new setting names may be the project's own file, and is harmless without that setting.
            let controls = controls.unwrap_or_default();
            let is_inside = |path: &Path| {
                controls.all_git_dirs.iter().any(|it| paths::real(path.parent().unwrap_or(path)).starts_with(it))
            };
            armed.add_git(&controls, &|path| is_open(path) && is_inside(path));
            armed.add(&git_dir.join("config"), Danger::GitConfig);
            armed.add_programs(&git_dir.join("hooks"));
        }
        armed.0.retain(|path, _| is_open(path));
        Ok(armed)
    }

    /// Whether a `--write` of `directory` names a place for such files, and not just a tree that may hold some.
    pub(crate) fn is_for_armed_files(&self, directory: &Path) -> bool {
        let mut inside =
            directory.ancestors().take_while(|above| above.parent().is_some_and(|it| self.was_scanned(it)));
        inside.any(|above| above.file_name().is_some_and(|name| self.search.wanted.auto_run.starts_with(name)))
            || self.all_git().any(|controls| controls.paths.iter().any(|path| path == directory))
    }
}

const MOST_CLOSED_LEVELS: usize = 8;

/// Lets their owner list the directories that were closed during the run. False if there is none.
fn open_up(now: &Found, before: &Found, is_open: &dyn Fn(&Path) -> bool) -> bool {
    let mut has_opened = false;
    for directory in now.locked.iter().chain(&now.auto_run.ways).chain(&now.auto_run.matches) {
        let was_closed = before.locked.contains(directory) || before.auto_run.ways.contains(directory);
        let Some(found) = directory.symlink_metadata().ok().filter(|it| it.is_dir() && !was_closed) else { continue };
        let mode = found.permissions().mode();
        // Without the right to enter, no tool gets in either.
        if mode & 0o500 == 0o100 && is_open(directory) {
            has_opened |= fs::set_permissions(directory, PermissionsExt::from_mode(mode | 0o400)).is_ok();
        }
    }
    has_opened
}
