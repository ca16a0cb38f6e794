//! What the reviewer may reach: the request that its runs share, and the choice between its two sandboxes.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{install::Install, settings::Settings};
use crate::{
    base::{
        error::{Result, bail},
        paths::{absolute, real},
    },
    config::request::Request,
    facts::{Nesting, Project, Reviewer},
    policy::{
        grants::{EnvGrant, Grants},
        names::{Capability, DifferenceKind, Protection, SandboxMode, Source},
    },
    redact::Secrets,
};

/// Names a file of more authorities for codex to trust.
pub(super) const CODEX_CERTIFICATES: &str = "CODEX_CA_CERTIFICATE";

/// Codex's own sandbox, around the model's commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Inner {
    ReadOnly,
    Off,
}

impl Inner {
    /// Sets up the run and returns the value of codex's `--sandbox` at once, so that both sandboxes are never
    /// off: no command starts unless `fs-write` has been applied to that very run.
    pub(super) fn apply(self, request: &mut Request, reviewer: &mut Reviewer) -> &'static str {
        match self {
            Self::ReadOnly => {
                reviewer.nesting = Nesting::Allowed;
                // What nesting gives up, codex's own sandbox takes from the model's commands. The report has it.
                request.grants.accept_gap.extend([
                    Protection::Syscalls,
                    Protection::Privileges,
                    Protection::HostSockets,
                ]);
                "read-only"
            }
            Self::Off => {
                reviewer.nesting = Nesting::Refused;
                request.grants.require.push(Protection::FsWrite);
                "danger-full-access"
            }
        }
    }
}

/// The real paths that this run, or the workspace's other commands, can write.
pub(super) fn writable(operator: &Request, project: &Project) -> Vec<PathBuf> {
    let commands = project.config.all_commands().flat_map(|command| command.grants.write.clone());
    let configured = project.config.grants_for(None, project.scope()).write.into_iter().chain(commands);
    let storage = project.storage();
    let caches = storage.caches.iter().chain(&storage.data).map(|directory| real(directory));
    let repository = project.repository.as_ref().map(|repository| repository.root.clone());
    let own = project.workspace.clone().into_iter().chain(repository).chain(caches);
    own.chain(configured.map(|path| real(&path))).chain(typed_writes(operator, project)).collect()
}

fn typed_writes(operator: &Request, project: &Project) -> impl Iterator<Item = PathBuf> {
    operator.grants.write.iter().map(|path| real(&absolute(path, &project.origin)))
}

/// The operator's options, narrowed for a reviewer.
pub(super) fn request(operator: &Request, project: &Project, settings: &Settings) -> Result<Request> {
    let mut fixed = vec![project.scope()];
    if let Some(repository) = &project.repository {
        fixed.extend([&*repository.root, &*repository.common_dir]);
    }
    for path in typed_writes(operator, project) {
        if fixed.iter().any(|it| it.starts_with(&path) || path.starts_with(it)) {
            bail!("a reviewer never writes to the repository; drop --write {}", path.display());
        }
    }
    let mut request = operator.clone().profile("base").profile("read-only");
    // Even one that git tracks.
    request.grants.hide.push(".env".into());
    request.grants.capabilities.clear();
    // Its findings are its result, whatever it tried on the way.
    request.grants.accept_difference = DifferenceKind::ALL.to_vec();
    request.grants.multi_user = false;
    // What comes back is untrusted, and goes on to an agent.
    request.grants.redact = None;
    request.grants.timeout.get_or_insert(settings.timeout);
    Ok(request)
}

/// Keeps of the config only what narrows: its grants are meant for the project's commands.
pub(super) fn narrowed(project: &Project, source: Source) -> Project {
    let mut project = project.clone();
    project.layers.defaults.grants = limits_of(std::mem::take(&mut project.layers.defaults.grants));
    let config = &mut project.config;
    config.grants = limits_of(std::mem::take(&mut config.grants));
    config.rules.retain(|rule| source != Source::CliFlag && rule.capability == Capability::ModelCall);
    config.only_configured = false;
    config.commands.clear();
    project
}

fn limits_of(Grants { mode, hide, require, max_memory, max_procs, .. }: Grants) -> Grants {
    let mode = mode.filter(|mode| *mode == SandboxMode::Required);
    Grants { mode, hide, require, max_memory, max_procs, ..Grants::default() }
}

pub(super) fn reviewer(project: &Project, settings: &Settings, install: &Install) -> Reviewer {
    let certificates = ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().filter_map(|name| project.variable(name));
    let mut tools: Vec<_> = certificates.map(PathBuf::from).filter(|path| path.is_absolute()).collect();
    tools.extend(codex_certificates(project));
    tools.extend([install.root.clone(), install.program.clone()]);
    Reviewer {
        directory: settings.directory.clone(),
        tools,
        secrets: Secrets::default(),
        ignored: Vec::new(),
        nesting: Nesting::Refused,
    }
}

pub(super) fn codex_certificates(project: &Project) -> Option<PathBuf> {
    let typed = project.variable(CODEX_CERTIFICATES).filter(|path| !path.is_empty())?;
    Some(project.origin.join(typed))
}

/// Makes `home` the only place where codex and its commands look for settings, and leave files.
pub(super) fn move_in(request: &mut Request, home: &Path) {
    request.grants.write.push(home.to_owned());
    let set = |name: &str| EnvGrant { name: name.into(), value: Some(OsString::from(home)) };
    let names = ["CODEX_HOME", "HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"];
    request.grants.env.extend(names.map(set));
}

/// Every directory in which codex might look for the repository's own settings.
pub(super) fn project_directories<'a>(project: &'a Project, settings: &'a Settings) -> Vec<&'a Path> {
    let main_worktree = project.repository.as_ref().and_then(|it| it.common_dir.parent());
    settings.directory.ancestors().chain(main_worktree).collect()
}

/// Those of them that are the repository's own.
pub(super) fn own_directories<'a>(project: &'a Project, settings: &'a Settings) -> Vec<&'a Path> {
    let top = project.git_root().filter(|root| project.scope().starts_with(root)).unwrap_or(project.scope());
    settings.directory.ancestors().take_while(|directory| directory.starts_with(top)).collect()
}
