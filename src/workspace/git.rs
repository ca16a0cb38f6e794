//! Where a checkout keeps its repository. A `.git` file can say anything, so each pointer must be returned.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::git_config::{self, Entry};
use super::{git_index, paths, read_start};

const LARGEST_CONFIG: u64 = 1 << 20;
const MOST_CONFIGS: usize = 32;

#[derive(Debug, Clone)]
pub(crate) struct Repository {
    /// The top of the checkout.
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// What all worktrees share: objects, hooks and config.
    pub common_dir: PathBuf,
}

/// The closest directory at or above `start` that has a `.git`, unless a stranger put it there.
pub(crate) fn root_above(start: &Path) -> Option<&Path> {
    let owners = [fs::metadata(start).ok()?.uid(), nix::unistd::geteuid().as_raw(), 0];
    start
        .ancestors()
        .find(|above| above.join(".git").symlink_metadata().is_ok_and(|found| owners.contains(&found.uid())))
}

/// The real path that a one-line file names, from its own directory.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = read_start(file, 8192)?;
    fs::canonicalize(file.parent()?.join(OsStr::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii()))).ok()
}

impl Repository {
    pub(crate) fn at(root: &Path) -> Option<Self> {
        let entry = root.join(".git");
        let found = |git_dir: &Path, common_dir: &Path| {
            Some(Self { root: root.into(), git_dir: git_dir.into(), common_dir: common_dir.into() })
        };
        if entry.symlink_metadata().ok()?.is_dir() {
            return found(&entry, &entry);
        }
        let git_dir = pointer(&entry, "gitdir:")?;
        if pointer(&git_dir.join("gitdir"), "").as_ref() == Some(&entry) {
            let common_dir = pointer(&git_dir.join("commondir"), "")
                .filter(|common| git_dir.parent() == Some(&common.join("worktrees")))?;
            // Otherwise a workspace named `worktrees` could claim the directory above it.
            return found(&git_dir, &common_dir)
                .filter(|_| common_dir.join("HEAD").is_file() && common_dir.join("objects").is_dir());
        }
        let config = git_config::parse(&read_start(&git_dir.join("config"), LARGEST_CONFIG)?);
        let worktree = config.iter().rfind(|entry| entry.key == "core.worktree")?;
        found(&git_dir, &git_dir).filter(|_| {
            git_dir.starts_with(root) || fs::canonicalize(git_dir.join(&worktree.value)).is_ok_and(|back| back == root)
        })
    }

    /// What git runs, or takes its orders from.
    pub(crate) fn controls(&self) -> Vec<PathBuf> {
        let shared = ["hooks", "config", "info/attributes"].map(|name| self.common_dir.join(name));
        shared.into_iter().chain(["config.worktree", "commondir"].map(|name| self.git_dir.join(name))).collect()
    }

    pub(crate) fn config(&self) -> Vec<Entry> {
        read_start(&self.common_dir.join("config"), LARGEST_CONFIG)
            .map(|text| git_config::parse(&text))
            .unwrap_or_default()
    }

    /// Those of `files`, which lie in this checkout, that are in its index.
    pub(crate) fn tracked<'a>(&self, files: &[&'a Path]) -> Vec<&'a Path> {
        let name_of = |file: &'a Path| Some(file.strip_prefix(&self.root).ok()?.as_os_str().as_bytes());
        let wanted: BTreeSet<&[u8]> = files.iter().filter_map(|file| name_of(file)).collect();
        let long_hashes =
            self.config().iter().any(|entry| entry.key == "extensions.objectformat" && entry.value == "sha256");
        // A split index keeps most entries in the newest of these.
        let entries = fs::read_dir(&self.git_dir).into_iter().flatten().flatten();
        let shared = entries.filter(|entry| entry.file_name().as_bytes().starts_with(b"sharedindex."));
        let shared = shared
            .max_by_key(|entry| entry.metadata().and_then(|found| found.modified()).ok())
            .map(|entry| entry.path());
        let indexes = [self.git_dir.join("index")].into_iter().chain(shared);
        let listed: BTreeSet<_> =
            indexes.flat_map(|index| git_index::find(&index, &wanted, if long_hashes { 32 } else { 20 })).collect();
        files.iter().copied().filter(|file| name_of(file).is_some_and(|name| listed.contains(name))).collect()
    }
}

/// The user's own git configuration.
#[derive(Default)]
pub(crate) struct UserConfig {
    /// What git reads because of it, and stops without: included configs, ignore and attribute lists.
    pub files: Vec<PathBuf>,
    pub entries: Vec<Entry>,
}

impl UserConfig {
    pub(crate) fn read() -> Self {
        let home = paths::home();
        let xdg = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(".config")));
        let chosen = env::var_os("GIT_CONFIG_GLOBAL").map(PathBuf::from);
        let usual = [chosen, home.map(|home| home.join(".gitconfig")), xdg.map(|base| base.join("git/config"))];
        let mut waiting: Vec<_> = usual.into_iter().flatten().filter(|path| path.is_absolute()).collect();
        let mut config = Self::default();
        for _ in 0..MOST_CONFIGS {
            let Some(file) = waiting.pop() else { break };
            let Some(text) = read_start(&file, LARGEST_CONFIG) else { continue };
            for entry in git_config::parse(&text) {
                let named = || paths::absolute(entry.value.as_ref(), file.parent().unwrap_or(&file));
                match entry.key.as_str() {
                    "core.excludesfile" | "core.attributesfile" | "commit.template" => config.files.push(named()),
                    key if key.starts_with("include") && key.ends_with(".path") => waiting.push(named()),
                    _ => config.entries.push(entry),
                }
            }
            config.files.push(file);
        }
        config
    }
}
