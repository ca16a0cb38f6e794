//! The layers around a repository's config: a person's defaults below it, and a company's policies above.

use super::allowed::Store;
use std::{
    io,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access};

use super::{
    native,
    read::{bounded, to_text},
};
use crate::{
    base::{
        error::{Context, Result},
        programs,
    },
    policy::{grants::Grants, limits::PolicyLimits},
    redact,
};

const SYSTEM_POLICY: &str = "/etc/palisade/policy.toml";

#[derive(Debug, Clone, Default)]
pub(crate) struct Layers {
    pub defaults: Defaults,
    pub policies: Vec<PolicyLimits>,
}

/// The user's own, and so trusted.
#[derive(Debug, Clone, Default)]
pub(crate) struct Defaults {
    pub file: Option<PathBuf>,
    /// Those of the file, and then those of `palisade allow`.
    pub grants: Grants,
    pub in_the_file: Grants,
    /// What `palisade allow` keeps for this repository, and where.
    pub allowed: Option<(PathBuf, Grants)>,
    pub redact: redact::Settings,
}

impl Defaults {
    /// `directory` is the user's `palisade` directory, which need not exist.
    pub(crate) fn read(directory: &Path, workspace: &Path, warnings: &mut Vec<String>) -> Result<Self> {
        let file = directory.join("config.toml");
        // Inside another sandbox, only `access` calls a file absent that is not granted.
        if access(&file, AccessFlags::F_OK).is_err() && !file.is_symlink() {
            return Ok(Self::default());
        }
        let parsed = to_text(&bounded(&file)?).and_then(|text| native::parse_defaults(&text, workspace));
        let (mut grants, mut redact) = parsed.map_err(|fault| fault.in_file(&file))?;
        // A checkout could have brought it along.
        if programs::touches(&file, workspace) {
            let narrowing = (grants.narrowing(), redact::Settings::default());
            if (grants, redact) != narrowing {
                warnings.push(format!(
                    "{} lies in the workspace, so only what narrows the sandbox counts; move it out, or pass flags",
                    file.display()
                ));
            }
            (grants, redact) = narrowing;
        }
        Ok(Self { file: Some(file), in_the_file: grants.clone(), grants, allowed: None, redact })
    }

    pub(crate) fn add_allowed(&mut self, store: &Store<'_>) -> Result<()> {
        let entries = store.entries()?;
        if entries.is_empty() {
            return Ok(());
        }
        let mut grants = store.grants_of(&entries)?;
        // A path that has gone since must not stop every run.
        for paths in [&mut grants.read, &mut grants.write] {
            paths.retain(|path| path.exists() || path.starts_with(store.checkout));
        }
        self.grants.merge(&grants);
        self.allowed = Some((store.file(), grants));
        Ok(())
    }
}

impl Layers {
    /// The system's policy, then the `named` ones. One that cannot be read stops everything.
    pub(crate) fn read_policies(&mut self, named: &[PathBuf], workspace: &Path) -> Result<()> {
        let system = PathBuf::from(SYSTEM_POLICY);
        let has_system = is_there(&system).context(|| format!("cannot read the policy {SYSTEM_POLICY}"))?;
        for file in has_system.then_some(&system).into_iter().chain(named) {
            let parsed = to_text(&bounded(file)?).and_then(|text| native::parse_policy(&text, file, workspace));
            self.policies.push(parsed.map_err(|fault| fault.in_file(file))?);
        }
        Ok(())
    }

    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let mut files = self.defaults.redact.pattern_files.clone();
        files.extend(self.defaults.file.clone());
        files.extend(self.policies.iter().map(|policy| policy.file.clone()));
        files
    }
}

/// A dangling link counts, so that reading it fails.
fn is_there(file: &Path) -> io::Result<bool> {
    match file.symlink_metadata() {
        Ok(_) => Ok(true),
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(false),
        Err(cause) => Err(cause),
    }
}
