//! Which of the remote's branches a push would change.

use std::path::{Path, PathBuf};

use super::{
    Env,
    config::{Config, Reader},
    files::{self, Unreadable},
    repository::root_above,
    syntax::Entry,
    user::{UserConfig, setting},
};
use crate::base::error::Result;

/// What HEAD holds in a repository that keeps its refs in a reftable.
const NOT_IN_THIS_FILE: &str = ".invalid";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Head {
    Branch(String),
    Detached,
    Unknown,
}

/// The git directory that git would use in `directory`. It is only read, so a pointer need not point back.
pub(crate) fn git_dir_at(directory: &Path) -> Option<PathBuf> {
    if directory.join("HEAD").is_file() && directory.join("objects").is_dir() {
        return Some(directory.to_owned());
    }
    let entry = root_above(directory)?.join(".git");
    if entry.is_dir() { Some(entry) } else { files::pointer(&entry, "gitdir: ").ok()? }
}

impl Head {
    pub(crate) fn of(git_dir: &Path) -> Self {
        let Ok(Some(bytes)) = files::read(&git_dir.join("HEAD"), Unreadable::Skip) else { return Self::Unknown };
        match String::from_utf8_lossy(&bytes).trim().strip_prefix("ref: refs/heads/") {
            Some(NOT_IN_THIS_FILE) => Self::Unknown,
            Some(branch) => Self::Branch(branch.to_owned()),
            None => Self::Detached,
        }
    }
}

/// Git's config for one push, in git's order.
pub(crate) struct PushSettings(Vec<Entry>);

impl PushSettings {
    /// `typed` holds the values of `git -c`.
    pub(crate) fn read(git_dir: &Path, user: &UserConfig, typed: &[String], env: Env<'_>) -> Result<Self> {
        let common_dir = files::pointer(&git_dir.join("commondir"), "")?.unwrap_or(git_dir.to_owned());
        let (mut reader, mut own) = (Reader::new(env, Unreadable::Fail), Config::default());
        reader.read(&common_dir.join("config"), &mut own)?;
        reader.read(&git_dir.join("config.worktree"), &mut own)?;
        let mut entries = [user.entries.clone(), own.entries].concat();
        for text in typed {
            let (key, value) = text.split_once('=').unwrap_or((text, "true"));
            entries.push(setting(key.as_bytes(), value.as_bytes()));
        }
        Ok(Self(entries))
    }

    /// The refs that are pushed to: `*` for all, and `None` for one that cannot be told.
    pub(crate) fn destinations(&self, head: &Head, remote: Option<&str>, refspecs: &[String]) -> Vec<Option<String>> {
        let remote = remote.map_or_else(|| self.default_remote(head), String::from);
        let configured = self.all(&format!("remote.{remote}.push"));
        let mode = self.last("push.default").unwrap_or_default();
        let follows_upstream = mode == "upstream" || mode == "tracking";
        let upstream = |branch: &str| self.last(&format!("branch.{branch}.merge")).filter(|_| follows_upstream);

        let mut wanted = Vec::new();
        for refspec in refspecs.iter().map(|refspec| refspec.trim_start_matches('+')) {
            // A branch that is named alone goes where the config sends it.
            let branch = refspec.trim_start_matches("refs/heads/");
            wanted.push(mapped(&configured, branch).or_else(|| upstream(branch)).unwrap_or(refspec.to_owned()));
        }
        if refspecs.is_empty() {
            let mirror = self.last(&format!("remote.{remote}.mirror")).unwrap_or_default().to_lowercase();
            wanted = match head {
                _ if ["true", "yes", "on", "1"].contains(&&*mirror) => vec!["*".into()],
                _ if !configured.is_empty() => configured,
                _ if mode == "matching" => vec!["*".into()],
                _ if mode == "nothing" => Vec::new(),
                Head::Branch(branch) => vec![upstream(branch).unwrap_or(branch.clone())],
                Head::Detached | Head::Unknown => vec!["HEAD".into()],
            };
        }

        let mut destinations = Vec::new();
        for refspec in wanted {
            match (refspec.trim_start_matches('+'), head) {
                ("HEAD" | "@", Head::Branch(branch)) => destinations.push(Some(branch.clone())),
                ("HEAD" | "@", Head::Detached) => {}
                ("HEAD" | "@", Head::Unknown) => destinations.push(None),
                (refspec, _) => destinations.push(refspec.rsplit(':').next().map(String::from)),
            }
        }
        destinations
    }

    fn default_remote(&self, head: &Head) -> String {
        let of_branch = |name: &str| match head {
            Head::Branch(branch) => self.last(&format!("branch.{branch}.{name}")),
            Head::Detached | Head::Unknown => None,
        };
        of_branch("pushremote").or(self.last("remote.pushdefault")).or(of_branch("remote")).unwrap_or("origin".into())
    }

    fn all(&self, key: &str) -> Vec<String> {
        let entries = self.0.iter().filter(|entry| entry.key == key);
        entries.map(|entry| entry.value.to_string_lossy().into_owned()).collect()
    }

    fn last(&self, key: &str) -> Option<String> {
        self.all(key).pop()
    }
}

/// Where the first of a remote's refspecs that names `branch` sends it.
fn mapped(refspecs: &[String], branch: &str) -> Option<String> {
    let full = format!("refs/heads/{branch}");
    for (from, to) in refspecs.iter().filter_map(|refspec| refspec.trim_start_matches('+').split_once(':')) {
        if from == full {
            return Some(to.to_owned());
        }
        if let Some((start, end)) = from.split_once('*')
            && let Some(middle) = full.strip_prefix(start).and_then(|rest| rest.strip_suffix(end))
        {
            return Some(to.replacen('*', middle, 1));
        }
    }
    None
}
