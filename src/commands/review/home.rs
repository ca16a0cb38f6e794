//! The throwaway `CODEX_HOME`.
//!
//! It lies in the state directory, since codex will not work from the temp directory. Its parent, which the
//! reviewer cannot reach, holds the lock by which a later review knows to clear up after a kill.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use nix::fcntl::OFlag;
use toml::Table;

use crate::{
    base::{
        error::{Context, Result},
        store::Dir,
    },
    sandbox::Scratch,
};

const ALL: &str = "reviewers";
const HOME: &str = "home";
/// Turns off whatever could run a program, reach another host or take the repository's word.
const FIXED_SETTINGS: &str = r#"
approval_policy = "never"
allow_login_shell = false
check_for_update_on_startup = false
cli_auth_credentials_store = "file"
project_doc_max_bytes = 0
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
shell_environment_policy.inherit = "core"
skills.bundled.enabled = false
skills.include_instructions = false

[features]
apps = false
browser_use = false
computer_use = false
daemon_auto_start = false
hooks = false
image_generation = false
plugins = false
shell_snapshot = false
skill_mcp_dependency_install = false
unbounded_connection_retries = false
"#;

/// Removed when dropped.
pub(super) struct Home {
    parent: PathBuf,
    pub files: Dir,
    lock: File,
}

impl Home {
    /// Removes the homes of reviews that were killed.
    pub(super) fn clear_abandoned(state: &Path) -> Result<()> {
        let all = Dir::open(&state.join(ALL), None, true)?;
        let _none_half_made = all.lock(ALL)?;
        let homes = fs::read_dir(all.path()).into_iter().flatten().flatten();
        homes.for_each(|entry| drop(Self::claim(entry.path())));
        Ok(())
    }

    pub(super) fn create(state: &Path) -> Result<Self> {
        let all = Dir::open(&state.join(ALL), None, true)?;
        let _until_claimed = all.lock(ALL)?;
        let parent = all.path().join(crate::audit::new_id());
        let made = DirBuilder::new().recursive(true).mode(0o700).create(parent.join(HOME));
        made.and_then(|()| Self::claim(parent)).context(|| "cannot make a home for codex".into())
    }

    fn claim(parent: PathBuf) -> io::Result<Self> {
        let files = Dir::open(&parent.join(HOME), None, false).map_err(io::Error::other)?;
        let lock = File::open(&parent)?;
        lock.try_lock()?;
        Ok(Self { parent, files, lock })
    }

    pub(super) fn path(&self) -> &Path {
        self.files.path()
    }

    /// No config is read from the `untrusted` directories' `.codex`.
    pub(super) fn configure(&self, provider: &Table, untrusted: &[&Path]) -> Result<()> {
        let attempt = || "cannot write codex's config".to_owned();
        let mut config: Table = FIXED_SETTINGS.parse().context(attempt)?;
        config.extend(provider.clone());
        let level = Table::from_iter([("trust_level".to_owned(), "untrusted".into())]);
        let projects = untrusted.iter().map(|path| (path.display().to_string(), level.clone().into()));
        config.insert("projects".into(), Table::from_iter(projects).into());
        self.files.create("config.toml", toml::to_string(&config).context(attempt)?.as_bytes())
    }

    /// The start of a file that the reviewer could have replaced, with a link or a FIFO too.
    pub(super) fn read(&self, name: &str, limit: u64) -> Option<Vec<u8>> {
        let (file, mut bytes) = (self.files.open_regular(name.as_ref(), OFlag::O_RDONLY).ok()?, Vec::new());
        file.take(limit).read_to_end(&mut bytes).ok().map(|_| bytes)
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        if let Ok(tree) = Scratch::new(&self.parent) {
            tree.remove();
        }
        let _ = self.lock.unlock();
    }
}
