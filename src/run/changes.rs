//! What cannot be prevented is detected. These are the files that are compared before and after a run.

use crate::base::files::CONFIG_FILES;
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use crate::{
    base::error::Result,
    facts::Facts,
    policy::names::Protection,
    sandbox::{FileEnforcement, Files, Role},
    scan::{
        git::tracked_files,
        snapshot::{Change, Depth, Detail, Snapshot},
    },
};

/// The bytes that are read for each snapshot of auto-run files and of protected trees, and for git's files.
const BUDGET: u64 = 64 << 20;
const TRACKED_BUDGET: u64 = 4 << 30;

type Paths = BTreeSet<PathBuf>;

/// The hidden, protected and watched files of a boundary.
pub(super) struct Guarded<'a> {
    files: &'a Files,
    watched: Snapshot<'a>,
    /// A mount guards a file and not its name, so it does not cover another that takes the name.
    mounted: Snapshot<'a>,
}

impl<'a> Guarded<'a> {
    pub(super) fn snapshot(files: &'a Files) -> Self {
        let protected = files.protected.iter().filter(|path| files.holds_writable_file(path));
        let mounted = Snapshot::of(files.hidden.keys().chain(protected).cloned(), Detail::Identity);
        Self { files, watched: Snapshot::of([], Detail::Control), mounted }
    }

    /// Notes the watched files, once it is known which of them the command cannot change.
    pub(super) fn watch(&mut self, enforcement: FileEnforcement) {
        let files = self.files;
        // The broker judges each change of git's config itself, and the scan finds a new config of ours.
        let is_safe = |path: &PathBuf| {
            let is_closed =
                files.protecting(path).is_some_and(|protected| protected != path && protected.ends_with(".git"));
            let is_absent = !files.protected.contains(path) && CONFIG_FILES.iter().any(|name| path.ends_with(name));
            enforcement.protects && (is_closed || is_absent || files.git_configs.contains(path))
        };
        // Git never runs its sample hooks, and the trees of `--protect` are compared at every depth by `Unguarded`.
        let skips =
            |entry: &Path| entry.extension() == Some("sample".as_ref()) || role_above(files, entry) == Role::Protected;
        let watched = files.watched.keys().filter(|path| !is_safe(path)).cloned();
        self.watched = Snapshot::below(watched, Depth::Entries, Detail::Control, skips);
    }

    pub(super) fn changes(&self) -> Vec<(PathBuf, Role, Change)> {
        let mut changes = Vec::new();
        for (path, change) in self.watched.changes(&[]) {
            let role = self.files.watched.get(&path).copied().unwrap_or_else(|| role_above(self.files, &path));
            changes.push((path, role, change));
        }
        changes
    }

    /// The guarded names that now lead to another file.
    pub(super) fn replaced(&self) -> Vec<(Protection, PathBuf)> {
        let mut replaced = Vec::new();
        for path in self.mounted.changes(&[]).into_keys() {
            let hidden = self.files.hidden.get(&path);
            replaced.push((hidden.map_or(Protection::ProtectedFiles, |hidden| hidden.secrecy.protection()), path));
        }
        replaced
    }
}

/// The role of the watched directory that holds `entry`.
fn role_above(files: &Files, entry: &Path) -> Role {
    entry.parent().and_then(|directory| files.watched.get(directory)).copied().unwrap_or(Role::Protected)
}

/// The files that a command can change in a sandbox, and that others will run or rely on.
pub(super) struct Unguarded<'a> {
    pub auto_run: Snapshot<'a>,
    /// The trees of `--protect`, where nothing guards them.
    pub trees: Vec<Snapshot<'a>>,
    /// Present with `--fail-on-change`. `Ok(None)` outside a checkout.
    pub tracked: Option<Result<Option<Tracked>>>,
}

impl<'a> Unguarded<'a> {
    pub(super) fn snapshot(facts: &Facts, files: &'a Files, enforcement: FileEnforcement) -> Self {
        let auto_run = facts
            .scan
            .auto_run_files
            .iter()
            .filter(|file| {
                files.may_change(file, enforcement) && (!enforcement.protects || files.protecting(file).is_none())
            })
            .cloned();
        let mut trees = Vec::new();
        if !enforcement.protects {
            let is_reopened = |path: &Path| {
                files.grants.iter().any(|it| it.is_named() && it.path == path) && files.protecting(path).is_none()
            };
            let asked =
                files.watched.iter().filter(|(_, role)| **role == Role::Protected).map(|(path, _)| path.clone());
            trees.push(Snapshot::below(asked, Depth::Whole, Detail::Content { budget: BUDGET }, is_reopened));
        }
        let tracked =
            || facts.scan.checkout.as_ref().map(|root| Tracked::snapshot(root, files, enforcement)).transpose();
        Self {
            auto_run: Snapshot::of(auto_run, Detail::Content { budget: BUDGET }),
            trees,
            tracked: facts.grants.fail_on_change.then(tracked),
        }
    }
}

/// The files that git tracked before the run. Their bytes are compared, so nothing that the command does to the index,
/// to a file's times or to git's settings can pass a change off.
pub(super) struct Tracked {
    root: PathBuf,
    files: Paths,
    /// Those that hold the files. A link in the place of one deletes them, as git sees it.
    directories: Vec<PathBuf>,
    before: Snapshot<'static>,
}

impl Tracked {
    fn snapshot(root: &Path, boundary: &Files, enforcement: FileEnforcement) -> Result<Self> {
        let files = tracked_files(root)?;
        let open: Vec<_> = files.iter().filter(|file| boundary.may_change(file, enforcement)).cloned().collect();
        let above: BTreeSet<_> = open.iter().flat_map(|file| file.ancestors().skip(1)).collect();
        let is_directory = |path: &&Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        let directories = above.into_iter().filter(is_directory).map(PathBuf::from).collect();
        let before = Snapshot::of(open, Detail::Content { budget: TRACKED_BUDGET });
        Ok(Self { root: root.into(), files, directories, before })
    }

    pub(super) fn changed(&self) -> Result<Paths> {
        let mut changed = Paths::from_iter(self.before.changes(&[]).into_keys());
        changed.extend(self.directories.iter().filter(|path| path.is_symlink()).cloned());
        if changed.is_empty() {
            // A file that is taken out of the index could be changed by the next command.
            changed.extend(self.files.difference(&tracked_files(&self.root)?).cloned());
        }
        Ok(changed)
    }
}
