//! Which config applies to a directory, and which workspace comes with it.

use std::{
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{
    base::{
        error::{Context, Result, bail},
        files::CONFIG_FILES,
        paths,
    },
    config::Located,
};

/// `cwd` and `git_root` are real paths.
pub(crate) fn locate(cwd: &Path, git_root: Option<&Path>, explicit: Option<&Path>) -> Result<Option<Located>> {
    // A dangling link counts: reading it then fails, instead of its policy being dropped.
    locate_with(cwd, git_root, explicit, |path| fs::symlink_metadata(path).is_ok())
}

/// Asks `exists` about absolute paths, so that the files can come from a git revision.
pub(crate) fn locate_with(
    cwd: &Path,
    git_root: Option<&Path>,
    explicit: Option<&Path>,
    exists: impl FnMut(&Path) -> bool,
) -> Result<Option<Located>> {
    let correctless = env::var_os("CORRECTLESS_CONFIG").filter(|path| !path.is_empty());
    let search = Search { cwd, git_root, home: paths::home(), correctless: correctless.map(Into::into) };
    search.run(explicit, exists)
}

pub(super) struct Search<'a> {
    pub cwd: &'a Path,
    pub git_root: Option<&'a Path>,
    pub home: Option<PathBuf>,
    /// `$CORRECTLESS_CONFIG`.
    pub correctless: Option<PathBuf>,
}

impl Search<'_> {
    pub(super) fn run(
        mut self,
        explicit: Option<&Path>,
        mut exists: impl FnMut(&Path) -> bool,
    ) -> Result<Option<Located>> {
        self.home = self.home.map(|home| paths::real(&home));
        let dirs = self.directories();
        let mut first = |names: &[&str]| {
            let mut all = dirs.iter().flat_map(|dir| names.iter().map(move |name| (dir, name)));
            let (dir, name) = all.find(|(dir, name)| exists(&dir.join(name)))?;
            Some(Located { path: dir.join(name), workspace: dir.to_path_buf() })
        };
        let [ours, codedecay @ .., correctless] = CONFIG_FILES else { return Ok(None) };
        let found = first(&[ours]).or_else(|| first(codedecay));
        let (found, named) = match (explicit, found, &self.correctless) {
            (Some(named), found, _) => (found, named),
            (None, None, Some(named)) => (None, named.as_path()),
            (None, found, _) => return Ok(found.or_else(|| first(&[correctless]))),
        };
        let typed = paths::absolute(named, self.cwd);
        let attempt = || format!("cannot read the config {}", typed.display());
        let dir = paths::resolve(typed.parent().unwrap_or(&typed)).context(attempt)?.real;
        let path = dir.join(typed.file_name().unwrap_or("..".as_ref()));
        if !exists(&path) {
            let origin = if explicit.is_some() { "--config" } else { "CORRECTLESS_CONFIG" };
            bail!("{}: there is no such file; check {origin}", attempt());
        }
        let own = explicit.and_then(|_| root_of(&path)).filter(|root| self.may_be_workspace(root));
        let usual = self.git_root.filter(|root| self.may_be_workspace(root)).unwrap_or(self.cwd);
        let workspace = own.or(found.as_ref().map(|found| &*found.workspace)).unwrap_or(usual);
        if !self.may_be_workspace(workspace) {
            bail!("{} cannot be a workspace; change to a project's directory", workspace.display());
        }
        Ok(Some(Located { workspace: workspace.to_owned(), path }))
    }

    /// From the current directory up to the git root. Outside git, up to the first directory
    /// that someone else could have left a config in.
    fn directories(&self) -> Vec<&Path> {
        let is_private = |dir: &Path| {
            let me = nix::unistd::geteuid().as_raw();
            fs::metadata(dir).is_ok_and(|dir| dir.uid() == me && dir.mode() & 0o002 == 0)
        };
        let within = |dir: &&Path| match self.git_root {
            _ if *dir == self.cwd => true,
            Some(root) => dir.starts_with(root),
            None => is_private(dir),
        };
        self.cwd.ancestors().take_while(|dir| self.may_be_workspace(dir) && within(dir)).collect()
    }

    fn may_be_workspace(&self, dir: &Path) -> bool {
        paths::may_be_workspace(dir, self.home.as_deref())
    }
}

/// Whether someone other than this user, root or the owner of `workspace` could have put `file` there.
pub(crate) fn is_strangers(file: &Path, workspace: &Path) -> bool {
    let owner = |path: &Path| path.symlink_metadata().ok().map(|found| found.uid());
    ![Some(nix::unistd::geteuid().as_raw()), Some(0), owner(workspace)].contains(&owner(file))
}

/// The directory that a config with one of the usual names belongs to.
fn root_of(path: &Path) -> Option<&Path> {
    let name = CONFIG_FILES.iter().find(|name| path.ends_with(name))?;
    path.ancestors().nth(name.split('/').count())
}

#[cfg(test)]
mod tests;
