//! A directory that may hold a project, and the test suite found in it.

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
};

use crate::{
    base::{programs::is_executable, text::quote},
    config::read,
};

/// Directories of dependencies and build output.
const INSTALLED: &[&str] = &["_build", "build", "deps", "dist", "node_modules", "target", "vendor", "venv"];
const MAX_ENTRIES: usize = 5000;

/// How one toolchain runs its tests, as `run` strings.
pub(super) struct Suite {
    pub tool: &'static str,
    pub test: String,
    pub coverage: Option<String>,
}

impl Suite {
    pub(super) fn new(tool: &'static str, test: impl Into<String>) -> Self {
        Self { tool, test: test.into(), coverage: None }
    }
}

/// A directory to look at, the workspace that holds it, and where programs are found.
pub(super) struct Project<'a> {
    pub dir: PathBuf,
    pub workspace: &'a Path,
    pub path: &'a [PathBuf],
}

impl Project<'_> {
    pub(super) fn at(&self, dir: impl AsRef<Path>) -> Self {
        Self { dir: self.dir.join(dir), ..*self }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.dir.join(name).exists()
    }

    pub(super) fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name))
    }

    /// The relative path of the nearest `name`, here or further up in the workspace.
    pub(super) fn nearest(&self, name: &str) -> Option<String> {
        let levels = self.dir.ancestors().take_while(|dir| dir.starts_with(self.workspace)).count();
        (0..levels).map(|up| "../".repeat(up) + name).find(|path| self.has(path))
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        let bytes = read::bounded(&self.dir.join(name)).ok()?;
        Some(read::to_text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub(super) fn mentions(&self, name: &str, words: &[&str]) -> bool {
        self.text(name).is_some_and(|text| words.iter().any(|word| text.contains(word)))
    }

    pub(super) fn program(&self, name: &str) -> Option<PathBuf> {
        self.path.iter().map(|dir| dir.join(name)).find(|file| is_executable(file))
    }

    /// The names in a directory, sorted.
    pub(super) fn names(&self, dir: &str) -> Vec<String> {
        let entries = fs::read_dir(self.dir.join(dir)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    /// The project's own files, shallowest first. No link to a directory is followed.
    pub(super) fn files(&self) -> Vec<String> {
        let (mut files, mut pending) = (Vec::new(), VecDeque::from([String::new()]));
        while let Some(dir) = pending.pop_front() {
            for name in self.names(&dir) {
                let path = format!("{dir}{name}");
                if files.len() + pending.len() >= MAX_ENTRIES {
                    return files;
                } else if name.starts_with('.') {
                    continue;
                } else if !self.is_directory(&path) {
                    files.push(path);
                } else if !INSTALLED.contains(&&*name) && !self.has(&format!("{path}/pyvenv.cfg")) {
                    pending.push_back(path + "/");
                }
            }
        }
        files
    }

    pub(super) fn is_directory(&self, name: &str) -> bool {
        self.dir.join(name).symlink_metadata().is_ok_and(|found| found.is_dir())
    }
}

/// A name from the project, as one word of a `run` string that no program takes for an option.
pub(super) fn word(name: &str) -> String {
    quote(&[if name.starts_with('-') { format!("./{name}").into() } else { name.into() }])
}
