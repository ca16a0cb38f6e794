//! Which file a program's name means, and what that file needs in order to run.

use std::{
    env,
    ffi::OsStr,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use super::{lookup::PathTable, paths::resolve};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The name of the directory that holds the shims. Palisade never looks there, so no shim can start itself.
pub(crate) const SHIMS: &str = "palisade-shims";

/// The absolute entries of `PATH`. A relative one means the workspace, whose files must not stand in for tools.
#[derive(Debug, Clone, Default)]
pub(crate) struct SearchPath(pub Vec<PathBuf>);

impl SearchPath {
    pub(crate) fn new(value: Option<&OsStr>) -> Self {
        let mut directories = Vec::new();
        for directory in env::split_paths(value.unwrap_or(DEFAULT_PATH.as_ref())) {
            if directory.is_absolute() && !directory.ends_with(SHIMS) && !directories.contains(&directory) {
                directories.push(directory);
            }
        }
        Self(directories)
    }

    fn candidates(&self, name: &OsStr) -> impl Iterator<Item = PathBuf> {
        self.0.iter().map(move |directory| directory.join(name)).filter(|path| is_executable(path))
    }

    /// The first `name` that the workspace has no say in.
    pub(crate) fn find_installed(&self, name: impl AsRef<OsStr>, workspace: &Path) -> Option<PathBuf> {
        self.candidates(name.as_ref()).find(|path| !touches(path, workspace))
    }

    /// An installed program wins over the workspace's, unless that comes from the project's active environment.
    /// A `guarded` name is one that policy has rules about, and never means a workspace file.
    pub(crate) fn find(&self, name: &OsStr, workspace: &Path, guarded: bool) -> Option<PathBuf> {
        let wins = |path: &PathBuf| !touches(path, workspace) || (!guarded && is_in_environment(path));
        self.candidates(name).find(wins).or_else(|| self.candidates(name).find(|_| !guarded))
    }

    /// A file of that name that cannot be executed: the better thing to complain about.
    pub(crate) fn find_unusable(&self, name: &OsStr, workspace: &Path) -> Option<PathBuf> {
        self.0.iter().map(|directory| directory.join(name)).find(|path| path.is_file() && !touches(path, workspace))
    }
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// Whether `path` lies in `workspace`, or gets where it does through a link there.
pub(crate) fn touches(path: &Path, workspace: &Path) -> bool {
    resolve(path).map_or(true, |found| found.real.starts_with(workspace) || found.escapes_through_link_in(workspace))
}

fn is_in_environment(program: &Path) -> bool {
    let Some(environment) = program.ancestors().nth(2) else { return false };
    environment.ends_with("node_modules")
        || ["pyvenv.cfg", "conda-meta"].iter().any(|marker| environment.join(marker).exists())
}

/// The words of the `#!` line of the file at `script`, if it has one.
pub(crate) fn interpreter_of(script: &Path) -> Vec<PathBuf> {
    interpreter(&super::files::read_start(script, 256).unwrap_or_default()).map(PathBuf::from).collect()
}

/// The same, from the start of the file.
pub(crate) fn interpreter(start: &[u8]) -> impl Iterator<Item = &OsStr> {
    let line = start.strip_prefix(b"#!").and_then(|rest| rest.split(|byte| *byte == b'\n').next()).unwrap_or_default();
    line.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty()).map(OsStr::from_bytes)
}

/// The tree that was installed with the program at the real path `program`, or else the program alone.
pub(crate) fn installation<'a>(program: &'a Path, paths: &PathTable) -> &'a Path {
    let packages = program.ancestors().filter(|above| above.ends_with("node_modules")).last();
    let mut above = program.ancestors().skip(1);
    let (folder, prefix) = (above.next().unwrap_or(program), above.next().unwrap_or(program));
    let has_libraries = || ["lib", "libexec", "pkg", "share"].iter().any(|name| paths.is_directory(&prefix.join(name)));
    // `~/.local` holds every application's data beside its programs.
    let is_prefix =
        folder.ends_with("shims") || (folder.ends_with("bin") && !prefix.ends_with(".local") && has_libraries());
    packages.unwrap_or(if is_prefix { prefix } else { program })
}
