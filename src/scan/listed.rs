//! A profile's list of workspace files, such as `auto-run`, and the files that it stands for.
//!
//! An entry is a relative path whose names may hold `*`, `?` and `{a,b}`. It matches at any depth. The scan notes where an
//! entry's first name is, and the rest is looked up from there, also in directories that the scan passes over.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use crate::{
    base::{glob::matches, paths},
    redact::original_name,
};

/// Installed or built, and often huge.
const GENERATED: [&str; 8] = ["node_modules", "target", ".venv", "venv", ".tox", ".nox", "__pycache__", ".gradle"];
/// Other places where package managers unpack packages.
const UNPACKED: [&str; 4] = ["site-packages", "registry/src", "git/checkouts", "pkg/mod"];

/// Past this, an entry's choices are left to the slower glob.
const MOST_ENTRIES: usize = 10_000;

/// Whether an auto-run file is part of an environment, in which installers replace it as a matter of course.
pub(crate) fn is_installed(file: &Path) -> bool {
    let in_bin = file.parent().is_some_and(|it| it.ends_with("bin") || it.ends_with(".bin"));
    let mut above = file.ancestors().take(6);
    above.any(|it| {
        ["site-packages", ".venv", "venv", "node_modules"].iter().any(|name| it.ends_with(name))
            || ((in_bin || it == file) && it.ends_with("env"))
    })
}

pub(super) fn is_generated(directory: &Path) -> bool {
    GENERATED.iter().any(|name| directory.ends_with(name))
}

/// Whether a path, relative to its tree, belongs to a package or a build, whose dotfiles no tool obeys.
pub(super) fn is_in_a_package(path: &Path) -> bool {
    path.ancestors().skip(2).any(|above| is_generated(above) || UNPACKED.iter().any(|name| above.ends_with(name)))
}

/// Each entry is split into its names.
#[derive(Default)]
pub(super) struct FileList {
    entries: Vec<Vec<String>>,
    backups: Backups,
    first_names: BTreeSet<String>,
}

/// Whether a list stands for the backups of its files too.
#[derive(Default, Clone, Copy, PartialEq)]
enum Backups {
    #[default]
    Excluded,
    Included,
}

/// What a list stands for in a tree.
#[derive(Default)]
pub(crate) struct Listed {
    /// The files and directories that an entry matches.
    pub matches: BTreeSet<PathBuf>,
    /// The links on the way, and the directories there that cannot be listed.
    pub ways: BTreeSet<PathBuf>,
}

impl FileList {
    pub(super) fn with_backups() -> Self {
        Self { backups: Backups::Included, ..Self::default() }
    }

    pub(super) fn add(&mut self, entries: &[String]) {
        let mut waiting: Vec<_> = entries.iter().rev().cloned().collect();
        while let Some(entry) = waiting.pop() {
            if let Some((before, rest)) = entry.split_once('{')
                && let Some((choices, after)) = rest.split_once('}')
                && self.entries.len() + waiting.len() < MOST_ENTRIES
            {
                waiting.extend(choices.rsplit(',').map(|choice| format!("{before}{choice}{after}")));
                continue;
            }
            let names = entry.split('/').filter(|name| !matches!(*name, "" | "." | "**"));
            let names: Vec<_> = names.map(String::from).collect();
            if !names.is_empty() {
                self.entries.push(names);
            }
        }
        self.first_names = self.entries.iter().map(|names| names[0].clone()).collect();
    }

    /// Bytes that differ whenever the names that the scan notes do.
    pub(super) fn identity(&self) -> Vec<u8> {
        self.entries.iter().flat_map(|names| names[0].bytes().chain([b'/'])).chain([0]).collect()
    }

    pub(super) fn starts_with(&self, name: &OsStr) -> bool {
        let name = name.to_string_lossy();
        let name = self.backups.original(&name);
        self.first_names.iter().any(|first| fits(first, name))
    }

    pub(super) fn ends_with(&self, name: &OsStr) -> bool {
        let name = name.to_string_lossy();
        let name = self.backups.original(&name);
        self.entries.iter().any(|names| fits(&names[names.len() - 1], name))
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        let last = path.file_name().unwrap_or_default().to_string_lossy();
        let last = self.backups.original(&last);
        self.entries.iter().any(|names| {
            let mut parts = path.iter().rev().skip(1);
            let mut above = names.iter().rev().skip(1);
            fits(&names[names.len() - 1], last)
                && above.all(|name| parts.next().is_some_and(|part| fits(name, &part.to_string_lossy())))
        })
    }

    /// The first names that can be tried in a directory that cannot be listed.
    pub(super) fn plain_starts(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|names| names[0].as_str()).filter(|name| !name.contains(['*', '?']))
    }

    /// Adds what matches at or below `start`. No link is followed out of `tree`.
    pub(super) fn look_up(&self, start: &Path, tree: &Path, listed: &mut Listed) {
        let entries: Vec<_> = self.entries.iter().map(Vec::as_slice).collect();
        listed.descend(start, &entries, self.backups, tree);
    }
}

impl Backups {
    fn original(self, name: &str) -> &str {
        if self == Self::Included { original_name(name) } else { name }
    }
}

/// Every name in a tree is tried, and most differ in their last letter.
fn fits(pattern: &str, name: &str) -> bool {
    let last = pattern.as_bytes().last();
    (last == name.as_bytes().last() || matches!(last, Some(b'*' | b'?' | b'}'))) && matches(pattern, name)
}

impl Listed {
    fn descend(&mut self, path: &Path, entries: &[&[String]], backups: Backups, tree: &Path) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = backups.original(&name);
        let rests: Vec<_> = entries.iter().filter(|names| fits(&names[0], name)).map(|names| &names[1..]).collect();
        if rests.is_empty() {
            return;
        }
        let mut real = path.to_owned();
        if path.is_symlink() {
            self.ways.insert(path.into());
            // Whether a secret file's link says anything of its target is decided later.
            if backups == Backups::Included && !path.is_dir() {
                return;
            }
            real = paths::real(path);
            if !real.starts_with(tree) {
                return;
            }
        }
        if rests.iter().any(|rest| rest.is_empty()) {
            self.matches.insert(real);
            return;
        }
        match fs::read_dir(&real) {
            Ok(listing) => {
                for entry in listing.flatten() {
                    self.descend(&entry.path(), &rests, backups, tree);
                }
            }
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => _ = self.ways.insert(real),
            Err(_) => {}
        }
    }

    /// The ways and the matches, with each matched directory's files in its place.
    pub(crate) fn files(&self) -> BTreeSet<PathBuf> {
        let (mut files, mut seen) = (self.ways.clone(), BTreeSet::new());
        let mut waiting: Vec<_> = self.matches.iter().cloned().collect();
        while let Some(path) = waiting.pop() {
            let Ok(found) = path.symlink_metadata() else { continue };
            if !found.is_dir() {
                // A hook is often a link to a script.
                if found.is_symlink() {
                    files.extend(Some(paths::real(&path)).filter(|target| target.is_file()));
                }
                files.insert(path);
            } else if !path.ends_with("__pycache__") && seen.insert(path.clone()) {
                match fs::read_dir(&path) {
                    Ok(listing) => waiting.extend(listing.flatten().map(|entry| entry.path())),
                    Err(_) => _ = files.insert(path),
                }
            }
        }
        files
    }
}
