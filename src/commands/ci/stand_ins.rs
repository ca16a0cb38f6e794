//! The files that a command gets in place of the runner's.

use std::{
    fs::{self, DirBuilder},
    io::{self, Read},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use nix::fcntl::OFlag;
use tempfile::TempDir;

use crate::{
    base::{
        error::{Context as _, Result, bail},
        glob::is_listed,
        paths, programs,
        store::Dir,
    },
    facts::Facts,
    policy::{grants::EnvGrant, names::SandboxMode},
};

pub(super) const OUTPUT: &str = "GITHUB_OUTPUT";
pub(super) const SUMMARY: &str = "GITHUB_STEP_SUMMARY";
pub(super) const ENV: &str = "GITHUB_ENV";
pub(super) const PATH: &str = "GITHUB_PATH";
pub(super) const ARTIFACTS: &str = "GITHUB_ARTIFACTS";
pub(super) const LENT: [&str; 5] = [OUTPUT, SUMMARY, ENV, PATH, ARTIFACTS];
const TEMP: &str = "RUNNER_TEMP";
/// The runner takes no larger summary, and no more outputs from a job.
pub(super) const LARGEST: usize = 1 << 20;

pub(super) struct StandIns {
    files: TempDir,
    /// The same, held open.
    directory: Dir,
    /// The command's `RUNNER_TEMP`, if it lasts for the job.
    temp: Option<PathBuf>,
    had_temp: bool,
}

impl StandIns {
    /// Makes them, and adds them to what the command is granted.
    pub(super) fn lend(facts: &mut Facts) -> Result<Self> {
        let runners = facts.project.variable(TEMP).map(PathBuf::from).filter(|path| path.is_absolute());
        let mut builder = tempfile::Builder::new();
        builder.prefix("palisade-step-").permissions(PermissionsExt::from_mode(0o700));
        // In the workspace, git would see them.
        let base = runners.as_ref().filter(|path| !programs::touches(path, facts.project.scope()));
        let base = base.map(|path| paths::real(path));
        let files = match base.as_ref().map(|base| builder.tempdir_in(base)) {
            Some(Ok(files)) => Ok(files),
            _ => builder.tempdir_in(paths::real(&std::env::temp_dir())),
        };
        let attempt = || "cannot make the command's own GITHUB_OUTPUT; set RUNNER_TEMP to a writable directory".into();
        let files = files.context(attempt)?;
        let mut lent = Self { directory: Dir::open(files.path(), None, false)?, files, temp: None, had_temp: false };
        facts.lent.push(lent.files.path().into());
        for name in LENT {
            let file = lent.files.path().join(name);
            fs::write(&file, "").context(attempt)?;
            set(facts, name, &file);
        }
        if let Some(runners) = runners {
            lent.lend_temp(facts, &runners, base).context(attempt)?;
        }
        Ok(lent)
    }

    fn lend_temp(&mut self, facts: &mut Facts, runners: &Path, base: Option<PathBuf>) -> io::Result<()> {
        let (grants, real) = (&facts.grants, paths::real(runners));
        if grants.mode == Some(SandboxMode::Observe) || grants.env.iter().any(|grant| grant.name == TEMP) {
            return Ok(());
        }
        if base.is_none() || grants.write.iter().any(|path| real.starts_with(paths::real(path))) {
            set(facts, TEMP, runners);
            return Ok(());
        }
        let mut temp = real.join("palisade-temp");
        self.had_temp = DirBuilder::new().mode(0o700).create(&temp).is_err();
        // A run that could write the runner's own may have left a link.
        if temp.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            facts.lent.push(temp.clone());
            self.temp = Some(temp.clone());
        } else {
            temp = self.files.path().join("temp");
            fs::create_dir(&temp)?;
        }
        set(facts, TEMP, &temp);
        Ok(())
    }

    /// What the command left in one of its files.
    pub(super) fn read(&self, name: &str) -> Result<Vec<u8>> {
        let Some(found) = self.directory.stat(name.as_ref()) else { return Ok(Vec::new()) };
        if found.st_size > LARGEST as i64 {
            bail!("it is over 1 MiB; write less, and upload the rest as an artifact");
        }
        let mut bytes = Vec::new();
        let file = self.directory.open_regular(name.as_ref(), OFlag::O_RDONLY);
        file.and_then(|file| file.take(LARGEST as u64).read_to_end(&mut bytes)).context(|| "cannot read it".into())?;
        Ok(bytes)
    }

    /// The command's `RUNNER_TEMP`, if this command is the first to leave something there.
    pub(super) fn newly_used_temp(&self) -> Option<&Path> {
        let temp = self.temp.as_deref().filter(|_| !self.had_temp)?;
        fs::remove_dir(temp).is_err().then_some(temp)
    }
}

/// A value that the operator gave wins. Passing the runner's own path would only name a file that is closed.
fn set(facts: &mut Facts, name: &str, value: &Path) {
    if facts.project.variable(name).is_none() || is_listed(&facts.grants.withhold, name) {
        return;
    }
    let env = &mut facts.grants.env;
    env.retain(|grant| grant.name != name || grant.value.is_some());
    env.insert(0, EnvGrant { name: name.into(), value: Some(value.into()) });
}
