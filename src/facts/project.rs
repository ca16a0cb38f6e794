//! Where a request is made: the environment, the directory, the workspace, the repository and the config.

use super::storage::Storage;
use crate::{audit::evidence::Place, base::programs, config::allowed};
use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
};

use super::enclosing;
use crate::{
    base::{
        error::{Context, Result, bail},
        paths,
        store::{self, StateDir},
    },
    compat::formats,
    config::{Config, Defaults, Layers, request::Request},
    policy::{command::Command, denylist, grants::Grants, names::UnknownName},
    redact,
    scan::{
        Scan, Surroundings,
        git::{self, Repository},
    },
    toolchain::{
        profile::{BuiltIn, Profile},
        template,
    },
};

/// Several commands can share one project, so that none sets the policy of the next. All paths are real.
#[derive(Clone)]
pub(crate) struct Project {
    /// Palisade's own environment.
    pub variables: BTreeMap<OsString, OsString>,
    /// Where the request was made, and its relative paths start.
    pub origin: PathBuf,
    /// `None` in `/`, in the home directory and above it.
    pub workspace: Option<PathBuf>,
    pub home: Option<PathBuf>,
    pub repository: Option<Repository>,
    pub state: StateDir,
    pub config: Config,
    pub layers: Layers,
}

impl Project {
    /// Finds the workspace and the repository, and reads no config.
    pub(crate) fn around(request: &Request) -> Result<Self> {
        let origin = match &request.cwd {
            Some(cwd) => fs::canonicalize(cwd).context(|| format!("cannot run in {}", cwd.display()))?,
            None => env::current_dir().context(|| "the current directory is gone; change to another".into())?,
        };
        if !origin.is_dir() {
            bail!("cannot run in {}: it is not a directory", origin.display());
        }
        let home = paths::home().map(|home| paths::real(&home));
        let (workspace, repository) = match git::root_above(&origin) {
            Some(root) if paths::may_be_workspace(root, home.as_deref()) => (Some(root.into()), Repository::at(root)),
            _ if paths::may_be_workspace(&origin, home.as_deref()) => (Some(origin.clone()), None),
            _ => (None, None),
        };
        let mut state = if request.only_checks { store::existing_state_dir()? } else { store::state_dir()? };
        state.path = paths::real(&state.path);
        let (variables, config) = (env::vars_os().collect(), Config::default());
        Ok(Self { variables, origin, workspace, home, repository, state, config, layers: Layers::default() })
    }

    /// With the config that is on the disk.
    pub(crate) fn with_config(request: &Request) -> Result<Self> {
        let mut project = Self::around(request)?;
        if let Some(located) = super::locate::locate(&project.origin, project.git_root(), request.config.as_deref())? {
            project.config = formats::load(&located)?;
            project.workspace = Some(located.workspace);
        }
        project.read_layers(request)?;
        for file in project.profile_files(request) {
            let content = project.config.profile_file(&file);
            project.config.profile_contents.insert(file, content);
        }
        Ok(project)
    }

    /// Once the config is read, since that decides the workspace.
    pub(crate) fn read_layers(&mut self, request: &Request) -> Result<()> {
        let scope = self.scope().to_owned();
        let named: Vec<_> = request.policies.iter().map(|file| paths::absolute(file, &self.origin)).collect();
        // The hook goes on after a fault, with the rules of the policies that were read.
        let read = self.layers.read_policies(&named, &scope);
        self.config.deny.extend(self.layers.policies.iter().flat_map(|policy| policy.deny.clone()));
        read?;
        if let Some(directory) = self.defaults_directories().first() {
            self.layers.defaults = Defaults::read(directory, &scope, &mut self.config.warnings)?;
        }
        let mut defaults = std::mem::take(&mut self.layers.defaults);
        if let Some(store) = self.allowed_store() {
            defaults.add_allowed(&store)?;
        }
        self.config.users_limits = defaults.grants.narrowing();
        self.layers.defaults = defaults;
        Ok(())
    }

    /// `None` where there is no workspace.
    pub(crate) fn allowed_store(&self) -> Option<allowed::Store<'_>> {
        let (state, workspace) = (&self.state.path, self.workspace.as_deref()?);
        Some(match self.repository.as_ref().filter(|repository| workspace.starts_with(&repository.root)) {
            Some(repository) => {
                allowed::Store { state, repository: &repository.common_dir, checkout: &repository.root }
            }
            None => allowed::Store { state, repository: workspace, checkout: workspace },
        })
    }

    /// Where `palisade shim` keeps its programs.
    pub(crate) fn shims(&self) -> Option<PathBuf> {
        Some(self.storage().data?.with_file_name(programs::SHIMS))
    }

    /// Where the user's defaults are, then where they are when `XDG_CONFIG_HOME` is not set.
    pub(crate) fn defaults_directories(&self) -> Vec<PathBuf> {
        ["${XDG_CONFIG_HOME}/palisade", "~/.config/palisade"].iter().filter_map(|path| self.expand(path)).collect()
    }

    /// The user's defaults, with the config's grants on top.
    pub(crate) fn grants_for(&self, command: Option<&Command>) -> Grants {
        let mut grants = self.layers.defaults.grants.clone();
        grants.merge(&self.config.grants_for(command, self.scope()));
        grants
    }

    pub(crate) fn redact_settings(&self) -> redact::Settings {
        self.own_redact_settings().over(&self.layers.defaults.redact)
    }

    pub(crate) fn git_root(&self) -> Option<&Path> {
        match &self.repository {
            Some(repository) => Some(&repository.root),
            None => git::root_above(&self.origin),
        }
    }

    /// Fails if `--allow-unsafe` names a rule that neither the denylist nor the config has.
    pub(crate) fn check_rule_ids(&self, grants: &Grants) -> Result<()> {
        for id in &grants.allow_unsafe {
            let mut known = denylist::rule_ids();
            known.extend(self.config.deny.iter().map(|rule| rule.id.as_str()));
            if !known.contains(&id.as_str()) {
                bail!("--allow-unsafe: {}", UnknownName::new("rule", id, &known));
            }
        }
        Ok(())
    }

    /// The tree that is the repository's word, and by which stored records are filed: the workspace, or
    /// else a path that holds nothing. Its spelling is part of those records.
    pub(crate) fn scope(&self) -> &Path {
        self.workspace.as_deref().unwrap_or(Path::new("/proc/no-workspace"))
    }

    pub(crate) fn variable(&self, name: &str) -> Option<OsString> {
        self.variables.get(OsStr::new(name)).cloned()
    }

    /// The history of reviews, if the environment chooses the file.
    pub(crate) fn named_review_history(&self) -> Option<PathBuf> {
        let typed = self.variable("CORRECTLESS_HISTORY").filter(|path| !path.is_empty())?;
        Some(paths::absolute(typed.as_ref(), &self.origin))
    }

    /// A profile's path on this machine.
    pub(crate) fn expand(&self, template: &str) -> Option<PathBuf> {
        template::path(template, &self.variables)
    }

    pub(crate) fn storage(&self) -> Storage {
        let directory = |variable, usual| match self.variable(variable).map(PathBuf::from) {
            Some(base) if base.is_absolute() => Some(base.join("palisade")),
            _ => Some(self.home.as_ref()?.join(usual).join("palisade")),
        };
        let (caches, data) = (directory("XDG_CACHE_HOME", ".cache"), directory("XDG_DATA_HOME", ".local/share"));
        Storage { state: self.state.path.clone(), caches, data }
    }

    /// What the workspace's entries in the storage are named.
    pub(crate) fn key(&self) -> String {
        store::workspace_key(self.scope())
    }

    pub(crate) fn evidence_place(&self) -> Place {
        Place { state: self.state.path.clone(), workspace: self.scope().into() }
    }

    /// The name of its cache. In a CI job, that goes by the repository, since the next checkout may have another path.
    pub(crate) fn cache_key(&self) -> String {
        for (name, checkout) in [("GITHUB_REPOSITORY", "GITHUB_WORKSPACE"), ("CI_PROJECT_PATH", "CI_PROJECT_DIR")] {
            if let (Some(repository), Some(checkout)) = (self.variable(name), self.variable(checkout))
                && let Ok(inside) = self.scope().strip_prefix(paths::real(checkout.as_ref()))
            {
                return store::workspace_key(&paths::normalize(&Path::new("/proc/ci").join(repository).join(inside)));
            }
        }
        self.key()
    }

    /// The root of the checkout, if the workspace is only a part of it.
    pub(crate) fn wider_checkout(&self) -> Option<&Path> {
        let root = &self.repository.as_ref()?.root;
        (self.scope() != root && self.scope().starts_with(root)).then_some(root)
    }

    /// The profile files that the config or the request names.
    pub(crate) fn profile_files(&self, request: &Request) -> Vec<PathBuf> {
        let named = request.grants.anchored(&self.origin).profile_files();
        [self.layers.defaults.grants.profile_files(), self.config.profile_files(), named].concat()
    }

    pub(crate) fn scan(&self, grants: &Grants) -> Result<Scan> {
        let mut profiles = vec![BuiltIn::named("base")?.load()?];
        for file in grants.profile_files() {
            // A faulty one is reported when the run's profiles are chosen.
            profiles.extend(self.config.profile_file(&file).and_then(|bytes| Profile::parse("", &bytes)).ok());
        }
        let around = Surroundings {
            auto_run: profiles.iter().flat_map(|profile| profile.auto_run.clone()).collect(),
            credential_files: profiles.iter().flat_map(|profile| profile.credential_files.clone()).collect(),
            vouched: vouched_names(&profiles, grants),
            enclosing: enclosing::hidden(self.workspace.as_deref().unwrap_or(&self.origin), self.home.as_deref()),
            origin: &self.origin,
            workspace: self.workspace.as_deref(),
            checkout: self.git_root().filter(|root| paths::may_be_workspace(root, self.home.as_deref())),
            home: self.home.as_deref(),
            state: &self.state.path,
            env: &|name| self.variable(name),
        };
        let mut grants = grants.clone();
        grants.read.extend(self.wider_checkout().map(PathBuf::from));
        Scan::gather(&around, &grants)
    }
}

/// The names and globs whose values are plain, however random they look. A built-in profile vouches for none.
pub(super) fn vouched_names(profiles: &[Profile], grants: &Grants) -> Vec<String> {
    let mut names: Vec<_> = grants.env.iter().map(|grant| grant.name.clone()).collect();
    for profile in profiles.iter().filter(|profile| !profile.is_built_in) {
        names.extend_from_slice(&profile.env);
    }
    names
}
