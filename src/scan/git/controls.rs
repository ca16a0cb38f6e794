//! Every path that git would obey or run for a checkout.
//!
//! The answer only protects. So it follows any pointer, and counts a setting that a later one overrides.

use super::alternates::ALTERNATES;
use crate::base::git_config::Entry;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::{
    Env, UserConfig,
    commands::files_run_by,
    config::{Config, Reader},
    files::{self, Unreadable},
};
use crate::base::{
    error::{Result, bail},
    paths,
};

const MOST_PATHS: usize = 100_000;
const MOST_PATH_BYTES: usize = 16 << 20;

#[rustfmt::skip]
const HOOKS: &[&str] = &[
    "applypatch-msg", "commit-msg", "fsmonitor-watchman", "p4-changelist", "p4-post-changelist", "p4-pre-submit",
    "p4-prepare-changelist", "post-applypatch", "post-checkout", "post-commit", "post-index-change", "post-merge",
    "post-receive", "post-rewrite", "post-update", "pre-applypatch", "pre-auto-gc", "pre-commit", "pre-merge-commit",
    "pre-push", "pre-rebase", "pre-receive", "prepare-commit-msg", "proc-receive", "push-to-checkout",
    "reference-transaction", "sendemail-validate", "update",
];

/// The directories of a git directory that need no search for submodules, or get their own.
const NOT_SUBMODULES: &[&str] =
    &["objects", "refs", "logs", "hooks", "info", "lfs", "rr-cache", "modules", "worktrees"];

#[derive(Debug, Clone, Default)]
pub(crate) struct Controls {
    /// The checkout's own settings, with all their includes.
    pub entries: Vec<Entry>,
    /// The real path of the git directory, then that of the common directory if it is another.
    pub git_dirs: Vec<PathBuf>,
    /// Absolute, sorted and distinct. They need not exist, and their links and `..` are not resolved.
    pub paths: Vec<PathBuf>,
    /// The configs among them that may hold a secret.
    pub with_secrets: BTreeSet<PathBuf>,
    /// Those of the paths that git reads as configs.
    pub configs: BTreeSet<PathBuf>,
    /// The real paths of the git directories, with those of worktrees and submodules.
    pub all_git_dirs: BTreeSet<PathBuf>,
}

impl Controls {
    /// For the checkout whose `.git` entry is, or would be, in the absolute `root`.
    pub(crate) fn of(root: &Path, user: &UserConfig, env: Env<'_>) -> Result<Self> {
        let mut search = Search::new(env);
        let entry = root.join(".git");
        let Some(git_dir) = files::pointer(&entry, "gitdir: ")? else { return search.run(&entry, root, user) };
        search.add(entry)?;
        search.run(&git_dir, root, user)
    }

    pub(crate) fn of_bare(git_dir: &Path, user: &UserConfig, env: Env<'_>) -> Result<Self> {
        Search::new(env).run(git_dir, git_dir, user)
    }
}

/// A path from a config. A relative one means something else in each checkout that reads that config.
#[derive(Clone)]
enum Named {
    Hooks(PathBuf),
    File(PathBuf),
    Worktree(PathBuf),
}

struct Search {
    reader: Reader,
    paths: BTreeSet<PathBuf>,
    with_secrets: BTreeSet<PathBuf>,
    configs: BTreeSet<PathBuf>,
    /// What the user's config names.
    everywhere: Vec<Named>,
    /// What each repository's shared config names, by the real path of its common directory.
    shared: BTreeMap<PathBuf, Vec<Named>>,
    /// The git directories of worktrees and submodules, each with its checkout.
    waiting: Vec<(PathBuf, PathBuf)>,
    /// The real paths of the git directories that are done.
    visited: BTreeSet<PathBuf>,
    paths_seen: usize,
    bytes_seen: usize,
}

impl Search {
    fn new(env: Env<'_>) -> Self {
        Self {
            reader: Reader::new(env, Unreadable::Fail),
            paths: BTreeSet::new(),
            with_secrets: BTreeSet::new(),
            configs: BTreeSet::new(),
            everywhere: Vec::new(),
            shared: BTreeMap::new(),
            waiting: Vec::new(),
            visited: BTreeSet::new(),
            paths_seen: 0,
            bytes_seen: 0,
        }
    }

    fn run(mut self, git_dir: &Path, root: &Path, user: &UserConfig) -> Result<Controls> {
        self.everywhere = self.named_by(&user.entries);
        for source in &user.sources {
            if source.is_absolute() {
                self.add(source.clone())?;
            } else {
                let named = self.read_config(&root.join(source), &mut Vec::new())?;
                self.everywhere.extend(named);
            }
        }
        let mut controls = self.visit(git_dir, root)?;
        while let Some((git_dir, root)) = self.waiting.pop() {
            self.visit(&git_dir, &root)?;
        }
        controls.paths = self.paths.into_iter().collect();
        controls.with_secrets = self.with_secrets;
        controls.configs = self.configs.into_iter().chain(user.sources.iter().cloned()).collect();
        controls.all_git_dirs = self.visited;
        Ok(controls)
    }

    /// Adds the paths of one git directory, and returns its entries and its directories.
    fn visit(&mut self, git_dir: &Path, root: &Path) -> Result<Controls> {
        let mut own = Controls::default();
        let real_git_dir = paths::real(git_dir);
        if !self.visited.insert(real_git_dir.clone()) {
            return Ok(own);
        }
        own.git_dirs.push(real_git_dir.clone());
        let (common_dir, real_common_dir) = match files::pointer(&git_dir.join("commondir"), "")? {
            Some(common_dir) => (common_dir.clone(), paths::real(&common_dir)),
            None => (git_dir.to_owned(), real_git_dir.clone()),
        };
        if real_common_dir != real_git_dir {
            own.git_dirs.push(real_common_dir.clone());
            let main_root = real_common_dir.parent().filter(|_| real_common_dir.ends_with(".git"));
            self.waiting.push((real_common_dir.clone(), main_root.unwrap_or(&real_common_dir).into()));
        }
        self.add(git_dir.join("commondir"))?;

        let mut named = match self.shared.get(&real_common_dir) {
            Some(named) => named.clone(),
            None => {
                let named = self.visit_common_dir(&common_dir, &mut own.entries)?;
                self.shared.insert(real_common_dir, named.clone());
                named
            }
        };
        named.extend(self.read_config(&git_dir.join("config.worktree"), &mut own.entries)?);
        named.extend_from_slice(&self.everywhere);
        let mut roots = BTreeSet::from([root.to_owned()]);
        for path in &named {
            if let Named::Worktree(worktree) = path {
                self.count(worktree)?;
                roots.insert(paths::real(&git_dir.join(worktree)));
            }
        }
        for root in &roots {
            self.add_named(&named, root, git_dir)?;
        }
        self.find_submodules(git_dir.join("modules"))?;
        Ok(own)
    }

    fn visit_common_dir(&mut self, common_dir: &Path, entries: &mut Vec<Entry>) -> Result<Vec<Named>> {
        self.add(common_dir.join("info/attributes"))?;
        self.add(common_dir.join(ALTERNATES))?;
        self.add_with_links(&common_dir.join("hooks"))?;
        for worktree in files::list(&common_dir.join("worktrees"))? {
            let git_dir = worktree?.path();
            let pointer = git_dir.join("gitdir");
            let entry = files::pointer(&pointer, "")?;
            let root = entry.as_deref().and_then(Path::parent).unwrap_or(&git_dir).to_owned();
            self.count(&root)?;
            self.add(pointer)?;
            self.waiting.push((git_dir, root));
        }
        self.read_config(&common_dir.join("config"), entries)
    }

    /// A submodule's name can hold slashes, so its git directory lies at any depth.
    fn find_submodules(&mut self, modules: PathBuf) -> Result<()> {
        let mut directories = vec![modules];
        while let Some(directory) = directories.pop() {
            let mut inner = Vec::new();
            let mut is_git_dir = false;
            for entry in files::list(&directory)? {
                let entry = entry?;
                let path = entry.path();
                self.count(&path)?;
                if entry.file_type().is_ok_and(|kind| kind.is_file()) {
                    is_git_dir |= path.ends_with("HEAD") || path.ends_with("config");
                } else {
                    inner.push(path);
                }
            }
            if is_git_dir {
                inner.retain(|path| !NOT_SUBMODULES.iter().any(|name| path.ends_with(name)));
                self.waiting.push((directory.clone(), directory));
            }
            directories.extend(inner);
        }
        Ok(())
    }

    /// Adds `file` and its includes to the paths, and their settings to `entries`.
    fn read_config(&mut self, file: &Path, entries: &mut Vec<Entry>) -> Result<Vec<Named>> {
        let mut config = Config::default();
        self.reader.read(file, &mut config)?;
        for source in config.sources {
            self.configs.insert(source.clone());
            self.add(source)?;
        }
        let named = self.named_by(&config.entries);
        entries.extend(config.entries);
        self.with_secrets.extend(config.with_secrets);
        Ok(named)
    }

    fn named_by(&self, entries: &[Entry]) -> Vec<Named> {
        let mut named = Vec::new();
        for entry in entries {
            match &*entry.key {
                "core.worktree" => named.push(Named::Worktree(entry.value.clone().into())),
                "core.hookspath" => named.extend(self.reader.expand(&entry.value).map(Named::Hooks)),
                "core.attributesfile" | "init.templatedir" => {
                    named.extend(self.reader.expand(&entry.value).map(Named::File));
                }
                _ => {
                    for file in files_run_by(entry) {
                        named.extend(self.reader.expand(&file).map(Named::File));
                    }
                }
            }
        }
        named
    }

    fn add_named(&mut self, named: &[Named], root: &Path, git_dir: &Path) -> Result<()> {
        for path in named {
            match path {
                Named::Worktree(worktree) => self.count(worktree)?,
                Named::File(file) if root.starts_with(paths::normalize(&root.join(file))) => self.count(file)?,
                Named::File(file) => self.add(root.join(file))?,
                Named::Hooks(hooks) => {
                    self.add_hooks(&root.join(hooks), root)?;
                    // The hooks of a push that comes in start in the git directory.
                    if hooks.is_relative() && root != git_dir {
                        self.add_hooks(&git_dir.join(hooks), git_dir)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn add_hooks(&mut self, hooks: &Path, root: &Path) -> Result<()> {
        // Husky keeps stubs in `_`, which run the scripts of the same names in the directory above.
        let husky = hooks.parent().filter(|_| hooks.ends_with("_"));
        let real_root = paths::real(root);
        for directory in [hooks].into_iter().chain(husky) {
            if real_root.starts_with(paths::real(directory)) {
                // Protecting all of it would leave nothing to write to.
                for name in HOOKS {
                    self.add(directory.join(name))?;
                }
            } else {
                self.add_with_links(directory)?;
            }
        }
        Ok(())
    }

    /// A hook may be a link to a file outside its directory, or have another name there.
    fn add_with_links(&mut self, hooks: &Path) -> Result<()> {
        self.add(hooks.into())?;
        for entry in files::list(hooks)? {
            let entry = entry?;
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink())
                && !HOOKS.iter().any(|name| entry.file_name() == *name)
            {
                self.count(hooks)?;
            } else {
                self.add(entry.path())?;
            }
        }
        Ok(())
    }

    fn add(&mut self, path: PathBuf) -> Result<()> {
        self.count(&path)?;
        // This is how a setting is switched off.
        if path != Path::new("/dev/null") {
            self.paths.insert(path);
        }
        Ok(())
    }

    /// Bounds the work: each path that is looked at passes through here.
    fn count(&mut self, path: &Path) -> Result<()> {
        self.paths_seen += 1;
        self.bytes_seen += path.as_os_str().len();
        if self.paths_seen > MOST_PATHS || self.bytes_seen > MOST_PATH_BYTES {
            bail!(
                "git's settings, hooks, worktrees and submodules lead to more than {MOST_PATHS} paths or 16 MiB of \
                 them, the last being {}; remove those that are not needed",
                path.display()
            );
        }
        Ok(())
    }
}
