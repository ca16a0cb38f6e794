//! Holds each fact against the real git, in a throwaway home.

mod config;
mod controls;
mod index;

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    process::{Command, Output},
};

use super::*;
use crate::base::{error::Result, paths};

/// A home directory with a repository in `repo`. Paths are given relative to it.
struct Home {
    _directory: tempfile::TempDir,
    path: PathBuf,
    env: BTreeMap<String, OsString>,
}

impl Home {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().canonicalize().unwrap();
        let mut home = Self { _directory: directory, path: path.clone(), env: BTreeMap::new() };
        home.set("HOME", path);
        home.set("PATH", std::env::var_os("PATH").unwrap());
        home.set("GIT_CONFIG_SYSTEM", home.at("system"));
        for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
            home.set(name, "someone");
        }
        home.git("", "init -q repo");
        home
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    fn at(&self, path: &str) -> PathBuf {
        self.path.join(path)
    }

    fn write(&self, path: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), text).unwrap();
    }

    fn try_git(&self, directory: &str, arguments: &str) -> Output {
        let mut git = Command::new("git");
        git.args(arguments.split(' ')).current_dir(self.at(directory)).env_clear().envs(&self.env).output().unwrap()
    }

    fn git(&self, directory: &str, arguments: &str) -> Vec<u8> {
        let output = self.try_git(directory, arguments);
        assert!(output.status.success(), "git {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn user(&self) -> Result<UserConfig> {
        UserConfig::read(&|name| self.env.get(name).cloned())
    }

    fn controls(&self, root: &str) -> Result<Controls> {
        Controls::of(&self.at(root), &self.user()?, &|name| self.env.get(name).cloned())
    }

    /// The real paths of the controls.
    fn guarded(&self, root: &str) -> Vec<PathBuf> {
        self.controls(root).unwrap().paths.iter().map(|path| paths::real(path)).collect()
    }
}

/// The pieces of `output`, each of which ends with `end`.
fn records(output: &[u8], end: u8) -> Vec<&OsStr> {
    output.split_inclusive(|byte| *byte == end).map(|record| OsStr::from_bytes(&record[..record.len() - 1])).collect()
}
