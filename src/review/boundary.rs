//! What the reviewer may reach: the request that its runs share, and the choice between its two sandboxes.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::install::Install;
use super::settings::Settings;
use crate::error::{Result, bail};
use crate::executor::{Request, Site, private_cache};
use crate::policy::grants::{EnvGrant, Grants};
use crate::policy::names::{Capability, Protection, SandboxMode, Source};
use crate::redact::{Redactor, Secrets};
use crate::workspace::git::Repository;
use crate::workspace::paths::{absolute, real};

/// Codex's own sandbox, around the model's commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Inner {
    ReadOnly,
    Off,
}

impl Inner {
    /// Sets the request and returns the value of codex's `--sandbox` at once, so that both sandboxes are never
    /// off: the executor refuses the spawn unless it has applied `fs-write` to that very run.
    pub(super) fn apply(self, request: &mut Request) -> &'static str {
        request.nests = self == Self::ReadOnly;
        match self {
            Self::ReadOnly => "read-only",
            Self::Off => {
                request.grants.require.push(Protection::FsWrite);
                "danger-full-access"
            }
        }
    }
}

/// The real paths that this run, or the workspace's other commands, can write.
pub(super) fn writable(operator: &Request, site: &Site) -> Vec<PathBuf> {
    let commands = site.config.all_commands().flat_map(|command| command.grants.write.clone());
    let configured = site.config.grants_for(None, &site.workspace).write.into_iter().chain(commands);
    let caches = private_cache(site).and_then(|cache| Some(cache.parent()?.to_owned()));
    let repository = site.repository.as_ref().map(|repository| repository.root.clone());
    let own = [site.workspace.clone()].into_iter().chain(repository).chain(caches);
    own.chain(configured.map(|path| real(&path))).chain(typed_writes(operator, site)).collect()
}

fn typed_writes(operator: &Request, site: &Site) -> impl Iterator<Item = PathBuf> {
    operator.grants.write.iter().map(|path| real(&absolute(path, &site.origin)))
}

/// The operator's options, and of the config only what narrows: its grants are meant for the project's commands.
pub(super) fn request(operator: &Request, site: &Site, settings: &Settings, install: &Install) -> Result<Request> {
    let repository = site.repository.iter().flat_map(|it| [&it.root, &it.common_dir]);
    let fixed: Vec<_> = repository.chain([&site.workspace]).collect();
    let overlaps = |path: &PathBuf| fixed.iter().any(|it| it.starts_with(path) || path.starts_with(it));
    if let Some(path) = typed_writes(operator, site).find(overlaps) {
        bail!("a reviewer never writes to the repository; drop --write {}", path.display());
    }

    let hidden = never_sent(site);
    let mut site = site.clone();
    site.cwd.clone_from(&settings.directory);
    let config = &mut site.config;
    let Grants { mode, hide, require, max_memory, max_procs, .. } = std::mem::take(&mut config.grants);
    let mode = mode.filter(|mode| *mode == SandboxMode::Required);
    config.grants = Grants { mode, hide, require, max_memory, max_procs, ..Grants::default() };
    let needs_rule = operator.stated_source() != Source::CliFlag;
    config.rules.retain(|rule| needs_rule && rule.capability == Capability::ModelCall);
    config.only_configured = false;
    config.commands.clear();

    let certificates = ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().filter_map(env::var_os);
    let tools = certificates.map(PathBuf::from).filter(|path| path.is_absolute());
    let mut request = Request {
        capability: Capability::ModelCall,
        site: Some(site),
        bare_tools: Some(tools.chain([install.root.clone(), install.program.clone()]).collect()),
        ..operator.clone()
    };
    request.grants.profiles.extend(["base", "read-only"].map(String::from));
    request.grants.hide.extend(hidden);
    request.grants.capabilities.clear();
    request.grants.timeout.get_or_insert(settings.timeout);
    Ok(request)
}

/// What other commands may read, since their output is masked. What the reviewer reads is sent as it is.
fn never_sent(site: &Site) -> Vec<String> {
    let holds_credential = |repository: &&Repository| {
        let (entries, mut secrets) = (repository.config(), Secrets::default());
        entries.iter().for_each(|entry| secrets.add_git_config(&entry.key, &entry.value));
        let text: String = entries.iter().map(|it| format!("{}\n{}\n", it.key, it.value)).collect();
        Redactor::with_defaults(secrets).text(&text).as_str() != text
    };
    let config = site.repository.iter().filter(holds_credential).map(|it| it.common_dir.join("config"));
    config.map(|path| path.display().to_string()).chain([".env".to_owned()]).collect()
}

/// Makes `home` the only place where codex and its commands look for settings, and leave files.
pub(super) fn move_in(request: &mut Request, home: &Path) {
    request.grants.write.push(home.to_owned());
    let set = |name: &str| EnvGrant { name: name.into(), value: Some(OsString::from(home)) };
    let names = ["CODEX_HOME", "HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"];
    request.grants.env.extend(names.map(set));
}

/// Every directory in which codex might look for the repository's own settings.
pub(super) fn project_directories<'a>(site: &'a Site, settings: &'a Settings) -> Vec<&'a Path> {
    let main_worktree = site.repository.as_ref().and_then(|it| it.common_dir.parent());
    settings.directory.ancestors().chain(main_worktree).collect()
}
