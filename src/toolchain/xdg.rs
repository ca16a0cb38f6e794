//! The directories that all of a user's tools share, and each tool's own directory in them.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use crate::base::{lookup::PathTable, variables::Variables};

const IN_HOME: [&str; 5] = [".config", ".cache", ".local", ".local/share", ".local/state"];
const VARIABLES: [&str; 4] = ["XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];

/// Real paths, which need not exist. The home directory itself is not among them.
pub(crate) fn all(home: Option<&Path>, variables: &Variables, paths: &PathTable) -> Vec<PathBuf> {
    let in_home = home.iter().flat_map(|home| IN_HOME.map(|name| home.join(name)));
    let named = VARIABLES.iter().filter_map(|name| variables.get(OsStr::new(name))).map(PathBuf::from);
    in_home.chain(named).filter(|path| path.is_absolute()).map(|path| paths.real(&path)).collect()
}

/// The entry of a shared directory, or the dot entry of the home directory, that `path` is or lies in.
pub(crate) fn tools_entry<'a>(path: &'a Path, xdg_directories: &[PathBuf], home: Option<&Path>) -> Option<&'a Path> {
    let is_common = |path: &Path| xdg_directories.iter().any(|common| common == path);
    for entry in path.ancestors().take_while(|entry| !is_common(entry)) {
        let (above, name) = (entry.parent()?, entry.file_name()?);
        if is_common(above) || (Some(above) == home && name.as_encoded_bytes().starts_with(b".")) {
            return Some(entry);
        }
    }
    None
}

/// Whether `--write` makes this directory when it is missing: a tool's own, with a name that no file would have.
pub(crate) fn is_made_on_demand(path: &Path, xdg_directories: &[PathBuf], home: Option<&Path>) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_like_a_file = path.extension().is_some()
        || ["rc", "history", "hst", "config", "profile", "ignore"].iter().any(|ending| name.ends_with(ending));
    tools_entry(path, xdg_directories, home) == Some(path) && !is_like_a_file
}
