//! What the scan found before a run.

use super::git::{IgnoreRules, UsersList, users_list};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::{
    git::{Controls, Env, IndexStamp, Repository, UserConfig, index_stamp},
    holds,
    indexes::{Indexes, root_around},
    listed::FileList,
    made::{Made, Mark},
    search::{Found, Search},
    secret_files::SecretFiles,
    walk::Wanted,
};
use crate::{
    base::{
        error::{Error, Result},
        paths,
        patterns::Patterns,
    },
    policy::{
        grants::{AUTO_RUN, Grants},
        names::Protection,
    },
    redact::Secrets,
    sandbox::Secrecy,
};

/// Where to look. All paths are real.
pub(crate) struct Surroundings<'a> {
    pub origin: &'a Path,
    pub workspace: Option<&'a Path>,
    /// The root of the checkout that the request is made in.
    pub checkout: Option<&'a Path>,
    pub home: Option<&'a Path>,
    pub state: &'a Path,
    pub env: Env<'a>,
    /// The profiles' lists of auto-run files and of credential files.
    pub auto_run: Vec<String>,
    pub credential_files: Vec<String>,
    /// The names and globs of the variables whose values are plain, however random they look.
    pub vouched: Vec<String>,
    /// What the configs above the workspace hide, each list with its directory.
    pub enclosing: Result<Vec<(Vec<String>, PathBuf)>>,
}

#[derive(Default)]
pub(crate) struct Scan {
    /// What is to be hidden whole. Links are not resolved.
    pub hidden: Vec<(PathBuf, Secrecy)>,
    pub secret_files: SecretFiles,
    /// What is secret in `/etc` and `/opt`.
    pub system_secrets: BTreeSet<PathBuf>,
    pub unhide: Patterns,
    /// The files under a pattern that git tracks, each with its repository, which still has their contents.
    pub also_in_git: Vec<(PathBuf, PathBuf)>,
    pub found: Found,
    /// Every auto-run file, with those in the directories that match.
    pub auto_run_files: BTreeSet<PathBuf>,
    /// What `--protect` names outside the workspace, or without a wildcard. The latter need not exist.
    pub also_protected: Vec<PathBuf>,
    /// The files that are links to secret files of another worktree of the same project.
    pub in_other_worktrees: BTreeSet<PathBuf>,
    pub user_git: UserConfig,
    /// What git obeys in the request's own checkout, in the others of the project, and in its bare repositories.
    pub own_git: Controls,
    pub nested_git: Vec<Controls>,
    pub bare_git: Vec<Controls>,
    /// The clones in directories that git ignores, as a build fetches them. They are watched, and can be removed.
    pub fetched_clones: Vec<PathBuf>,
    /// What could not be looked at.
    pub gaps: Vec<(Protection, String)>,
    /// Why no command may run here. Text can still be masked, and a refusal logged.
    pub fault: Option<Error>,
    pub(super) search: Search,
    pub(super) state: PathBuf,
    pub checkout: Option<PathBuf>,
    /// The `.env` files and credential files that git tracks, and no hold names.
    pub(super) public: BTreeSet<PathBuf>,
    pub(super) held: holds::Files,
    pub(super) made: Made,
    /// The keys and links that earlier confined runs made.
    pub(super) own: BTreeMap<PathBuf, Mark>,
    /// By the root of each checkout.
    pub(super) stamps: BTreeMap<PathBuf, Option<IndexStamp>>,
}

impl Scan {
    /// Enough for git itself, which lists names and reads objects.
    pub(crate) fn for_git(env: Env<'_>) -> Result<Self> {
        Ok(Self { user_git: UserConfig::read(env)?, ..Self::default() })
    }

    pub(crate) fn gather(around: &Surroundings<'_>, grants: &Grants) -> Result<Self> {
        let mut scan = Self {
            secret_files: SecretFiles::new(around.vouched.clone()),
            state: around.state.into(),
            checkout: around.checkout.map(Path::to_owned),
            made: Made::new(around.state, around.workspace.unwrap_or(around.origin)),
            ..Self::default()
        };
        scan.plan_search(around, grants)?;
        match scan.search.run() {
            Ok(found) => scan.found = found,
            Err(error) => scan.fault = Some(error),
        }
        scan.stamps = stamps(&scan.found, around.checkout);
        scan.auto_run_files = scan.found.auto_run.files();
        scan.pass_over_planted_links();
        let mut indexes = Indexes::default();
        if let Err(error) = scan.sort_out_secret_files(&mut indexes) {
            scan.fault = Some(error);
        }
        scan.match_outside(around.workspace.unwrap_or(around.origin))?;
        scan.read_secret_files(around.workspace, &mut indexes);
        scan.find_links_to_worktrees();
        scan.find_git_controls(around);
        scan.fetched_clones = scan.find_fetched_clones(around);
        scan.read_git_configs();
        scan.system_secrets = super::system::secrets(around.state, around.workspace);
        Ok(scan)
    }

    fn plan_search(&mut self, around: &Surroundings<'_>, grants: &Grants) -> Result<()> {
        let (base, mut hide) = (around.workspace.unwrap_or(around.origin), Patterns::default());
        hide.add(&grants.hide, base, around.home)?;
        self.unhide.add(&grants.unhide, base, around.home)?;
        match &around.enclosing {
            Ok(lists) => {
                for (patterns, directory) in lists {
                    hide.add(patterns, directory, around.home)?;
                }
            }
            Err(error) => {
                self.gaps.push((Protection::HiddenFiles, format!("what an enclosing config hides is unknown: {error}")))
            }
        }
        let (mut protect, mut auto_run, mut credentials) =
            (Patterns::default(), FileList::default(), FileList::with_backups());
        let globs: Vec<_> = grants.protect.iter().filter(|glob| *glob != AUTO_RUN).cloned().collect();
        protect.add(&globs, base, around.home)?;
        auto_run.add(&around.auto_run);
        credentials.add(&around.credential_files);
        self.search = Search::new(around.workspace, Wanted { hide, protect, auto_run, credentials }, around.state);
        for path in grants.read.iter().chain(&grants.write) {
            self.search.add_granted(&paths::real(path), around.checkout, around.home);
        }
        Ok(())
    }

    /// A tracked `.env.example` is public, and a copy of it would show as a change.
    fn sort_out_secret_files(&mut self, indexes: &mut Indexes) -> Result<()> {
        for (path, pattern) in &self.found.matches {
            self.hidden.push((path.clone(), Secrecy::Pattern(pattern.clone())));
            if indexes.around(path).is_some_and(|index| index.tracks_at_or_below(path))
                && let Some(repository) = root_around(path).and_then(Repository::at)
            {
                self.also_in_git.push((path.clone(), repository.common_dir));
            }
        }
        for path in &self.found.locked {
            self.hidden.push((path.clone(), Secrecy::Credential));
        }
        if let Some(path) = self.found.unlisted.first() {
            self.gaps
                .push((Protection::HiddenFiles, format!("{} cannot be searched for files to hide", path.display())));
        }
        // The holds are read after the indexes: a run holds its files before it can change one.
        let credentials = self.found.credentials.files();
        let candidates: Vec<_> = self.found.dotenvs.union(&credentials).collect();
        // A link holds no secret, so its target is what git would have to track.
        let tracked: Vec<_> = candidates.iter().filter(|file| indexes.tracks(file) && !file.is_symlink()).collect();
        if !candidates.is_empty() {
            self.held = holds::held(&self.state)?;
        }
        self.public =
            tracked.into_iter().filter(|file| !self.held.contains(**file)).map(|file| (*file).clone()).collect();
        Ok(())
    }

    /// A pattern can name something in a tree that is not scanned.
    fn match_outside(&mut self, workspace: &Path) -> Result<()> {
        let Wanted { hide, protect, .. } = &self.search.wanted;
        for (path, pattern) in hide.matches_outside(workspace)? {
            if !self.found.matches.contains_key(&path) {
                self.hidden.push((path, Secrecy::Pattern(pattern.into())));
            }
        }
        for path in hide.plain_paths().filter(|path| path.starts_with(workspace)) {
            // The scan does not follow a link to a directory.
            if !self.found.matches.contains_key(&path) && !self.own.contains_key(&path) && path.exists() {
                let pattern = hide.matching(&path).unwrap_or_default().to_owned();
                self.found.matches.insert(path.clone(), pattern.clone());
                self.hidden.push((path, Secrecy::Pattern(pattern)));
            }
        }
        self.also_protected = protect.matches_outside(workspace)?.into_iter().map(|(path, _)| path).collect();
        self.also_protected.extend(protect.plain_paths().filter(|path| path.starts_with(workspace)));
        Ok(())
    }

    fn find_git_controls(&mut self, around: &Surroundings<'_>) {
        let mut failures = Vec::new();
        let mut or_none =
            |controls: Result<Controls>| controls.map_err(|error| failures.push(error)).unwrap_or_default();
        let user = UserConfig::read(around.env);
        let known = user.as_ref().cloned().unwrap_or_default();
        if let Some(root) = around.checkout.or(around.workspace) {
            self.own_git = or_none(Controls::of(root, &known, around.env));
        }
        for root in self.found.checkouts.iter().filter(|root| Some(root.as_path()) != around.checkout) {
            self.nested_git.push(or_none(Controls::of(root, &known, around.env)));
        }
        for git_dir in &self.found.bare {
            self.bare_git.push(or_none(Controls::of_bare(git_dir, &known, around.env)));
        }
        if let Some(error) = user.err().or(failures.pop()) {
            self.gaps.push((Protection::ProtectedFiles, format!("not all that git obeys is known: {error}")));
        }
        self.user_git = known;
    }

    fn find_fetched_clones(&self, around: &Surroundings<'_>) -> Vec<PathBuf> {
        let nested = self.found.checkouts.iter().filter(|root| Some(root.as_path()) != around.checkout);
        let mut clones: Vec<_> = nested.filter(|root| root.join(".git").is_dir()).cloned().collect();
        let Some(repository) = around.checkout.filter(|_| !clones.is_empty()).and_then(Repository::at) else {
            return Vec::new();
        };
        let settings = self.user_git.entries.iter().chain(&self.own_git.entries);
        let mut rules =
            IgnoreRules::new(&repository, users_list(UsersList::Ignore, settings, &repository.root, around.env));
        clones.retain(|root| root.parent().is_some_and(|above| above != repository.root && rules.ignores(above, true)));
        clones
    }

    pub(crate) fn is_in_a_fetched_clone(&self, path: &Path) -> bool {
        self.fetched_clones.iter().any(|root| path.starts_with(root))
    }

    /// Whether `path` lies in a tree that was searched.
    pub(crate) fn was_scanned(&self, path: &Path) -> bool {
        self.search.covers(path)
    }

    /// Whether the search came up with `path`, which a command may then have put there.
    pub(crate) fn is_found(&self, path: &Path) -> bool {
        self.found.matches.contains_key(path)
    }

    pub(crate) fn add_secrets(&self, secrets: &mut Secrets) {
        self.secret_files.add_secrets(secrets);
        for entry in self.own_git.entries.iter().chain(&self.user_git.entries) {
            secrets.add_git_config(&entry.key, &entry.value.to_string_lossy());
        }
    }
}

/// The state of each checkout's index.
pub(super) fn stamps(found: &Found, own: Option<&Path>) -> BTreeMap<PathBuf, Option<IndexStamp>> {
    let mut roots: BTreeSet<_> = found.checkouts.union(&found.other_checkouts).map(PathBuf::as_path).collect();
    roots.extend(own);
    roots.extend(found.dotenvs.iter().filter_map(|file| root_around(file)));
    roots.into_iter().map(|root| (root.into(), Repository::at(root).and_then(|it| index_stamp(&it)))).collect()
}
