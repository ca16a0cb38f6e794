//! Where a request is made: the directory, the workspace, the repository and the config.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::request::{Request, Target};
use super::revision::Revision;
use crate::audit::{self, Log, Trail};
use crate::config::{self, Config, Format, codedecay};
use crate::error::{Context, Error, Result, bail};
use crate::redact::Redactor;
use crate::store::{self, StateDir};
use crate::workspace::git::{self, Repository};
use crate::workspace::paths;

/// Stands for the workspace where there is none: nothing lies in it.
const NOWHERE: &str = "/proc/no-workspace";

/// All paths are real.
#[derive(Clone)]
pub(crate) struct Site {
    /// Where the request was made, and its relative paths start.
    pub origin: PathBuf,
    /// Where the command starts.
    pub cwd: PathBuf,
    pub workspace: PathBuf,
    pub home: Option<PathBuf>,
    pub repository: Option<Repository>,
    pub state: StateDir,
    pub config: Config,
    /// Where the config came from, with `--config-ref`.
    pub(super) revision: Option<Revision>,
}

impl Site {
    /// The place alone: no config is read.
    pub(crate) fn around(request: &Request) -> Result<Self> {
        let cwd = match &request.cwd {
            Some(cwd) => fs::canonicalize(cwd).context(|| format!("cannot run in {}", cwd.display()))?,
            None => env::current_dir().context(|| "the current directory is gone; change to another".into())?,
        };
        Self::without_config(cwd)
    }

    pub(crate) fn of(request: &Request) -> Result<Self> {
        if let Some(site) = &request.site {
            return Ok(site.clone());
        }
        request.fault.clone().map_or(Ok(()), Err)?;
        let mut site = Self::around(request)?;
        let root = site.repository.as_ref().map(|repository| repository.root.clone());
        let root = root.as_deref().or_else(|| git::root_above(&site.cwd));
        let explicit = request.config.as_deref();
        let found = if let Some(name) = &request.config_ref {
            let Some(root) = root else {
                bail!("--config-ref needs a git repository, and {} is in none", site.cwd.display())
            };
            let (revision, found) = Revision::open(root, name, &site.cwd, explicit)?;
            site.revision = Some(revision);
            found
        } else {
            let located = config::locate(&site.cwd, root, explicit)?;
            located.map(|located| config::load(&located).map(|config| (located.workspace, config))).transpose()?
        };
        if let Some(found) = found {
            (site.workspace, site.config) = found;
            // A configured command starts in its workspace, wherever it was called from.
            if matches!(request.target, Target::Named(..)) || !request.stated_source().is_trusted() {
                site.cwd.clone_from(&site.workspace);
            }
        }
        if let Some(safety) = request.own_policy() {
            // CodeDecay made the request's policy from its config, and may have changed it.
            if site.config.format == Format::CodeDecay {
                site.config = Config { path: site.config.path.take(), ..Config::default() };
            }
            site.config.warnings.extend_from_slice(&safety.warnings);
            site.config.mirror_audit =
                (request.mirror && site.has_workspace()).then(|| site.origin.join(codedecay::AUDIT_FILE));
        }
        Ok(site)
    }

    pub(super) fn without_config(cwd: PathBuf) -> Result<Self> {
        if !cwd.is_dir() {
            bail!("cannot run in {}: it is not a directory", cwd.display());
        }
        let home = paths::home().map(|home| fs::canonicalize(&home).unwrap_or(home));
        let is_project = |dir: &&Path| paths::may_be_workspace(dir, home.as_deref());
        let root = git::root_above(&cwd).filter(is_project);
        let workspace = root.or(Some(&*cwd).filter(is_project)).unwrap_or(NOWHERE.as_ref()).to_owned();
        let repository = root.and_then(Repository::at);
        let mut state = store::state_dir()?;
        state.path = fs::canonicalize(&state.path).unwrap_or(state.path);
        Ok(Self {
            origin: cwd.clone(),
            cwd,
            workspace,
            home,
            repository,
            state,
            config: Config::default(),
            revision: None,
        })
    }

    pub(crate) fn has_workspace(&self) -> bool {
        self.workspace != Path::new(NOWHERE)
    }

    pub(super) fn audit_log(&self, request: &Request) -> PathBuf {
        let chosen = request.audit_log.as_ref().map(|log| paths::absolute(log, &self.origin));
        chosen.unwrap_or_else(|| self.state.path.join(audit::FILE_NAME))
    }

    /// Also returns why CodeDecay's log cannot be written. That log is a courtesy: ours is the record.
    pub(super) fn open_trail(
        &self,
        request: &Request,
        run_id: &str,
        command: &str,
        redactor: &Redactor,
    ) -> Result<(Trail, Option<Error>)> {
        let log = Log::open(&self.audit_log(request), &self.workspace)?;
        let (capability, source) = (request.capability, request.stated_source());
        let mut trail = Trail::new(log, run_id.to_owned(), capability, source, command, redactor.clone());
        let mirrored = self.config.mirror_audit.as_ref().map(|mirror| trail.mirror_to(mirror, &self.workspace));
        Ok((trail, mirrored.and_then(Result::err)))
    }

    /// A file that belongs to the policy: with `--config-ref`, the checkout has no say in it.
    pub(super) fn policy_file(&self, path: &Path) -> Result<Vec<u8>> {
        let bytes = match &self.revision {
            Some(revision) if revision.covers(path) => revision.files(&[path.to_owned()])?.remove(path),
            _ => crate::workspace::read_start(path, config::MAX_BYTES as u64),
        };
        bytes.ok_or("there is no such file").context(|| format!("cannot read {}", path.display()))
    }
}
