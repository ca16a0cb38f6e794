//! Where a workspace's evidence is kept.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::base::{
    error::{Context, Result, bail},
    paths,
    store::{self, Dir},
};

/// Both are real paths.
#[derive(Clone)]
pub(crate) struct Place {
    pub state: PathBuf,
    pub workspace: PathBuf,
}

impl Place {
    /// The evidence file, unless another is chosen.
    pub(crate) fn default_file(&self) -> PathBuf {
        self.in_state("json")
    }

    /// The workspace's file with this extension, where no command can write.
    pub(crate) fn in_state(&self, extension: &str) -> PathBuf {
        self.state.join("evidence").join(format!("{}.{extension}", store::workspace_key(&self.workspace)))
    }

    /// Holds the digest of what Palisade last wrote to a chosen file.
    pub(super) fn seal_of(&self, file: &Path) -> PathBuf {
        self.in_state(&format!("{}.seal", &store::digest(paths::real(file).as_os_str().as_bytes())[..16]))
    }

    pub(super) fn has_had_a_run(&self) -> bool {
        self.state.join(store::RECORDS).join(store::workspace_key(&self.workspace)).exists()
    }

    pub(crate) fn open(&self, file: &Path) -> Result<(Dir, String)> {
        let held = Dir::holding(file, &self.workspace);
        let (dir, name) = held.context(|| format!("cannot use the evidence file {}", file.display()))?;
        let Ok(name) = name.into_string() else {
            bail!("the name of the evidence file {} is not UTF-8; choose another", file.display())
        };
        Ok((dir, name))
    }

    /// What Palisade makes in the workspace when it writes `file`: that, and its lock.
    pub(crate) fn own_files(&self, file: &Path) -> Vec<String> {
        let real = std::path::absolute(file).and_then(|file| paths::resolve(&file)).ok();
        let inside = real.as_ref().and_then(|it| it.real.strip_prefix(&self.workspace).ok()?.to_str());
        inside.map_or(Vec::new(), |path| vec![path.to_owned(), format!("{path}.flock")])
    }
}
