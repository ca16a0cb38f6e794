//! The configs above a workspace.
//!
//! A command can turn any subdirectory into a workspace of its own, with a config or a `.git`. So what the
//! enclosing configs hide stays hidden there.

use std::path::{Path, PathBuf};

use super::locate::is_strangers;
use crate::{
    base::{error::Result, paths::may_be_workspace},
    compat::formats,
    config::Located,
};

/// The patterns that each of them hides, with its directory.
pub(super) fn hidden(workspace: &Path, home: Option<&Path>) -> Result<Vec<(Vec<String>, PathBuf)>> {
    let mut lists = Vec::new();
    for directory in workspace.ancestors().skip(1).take_while(|above| may_be_workspace(above, home)) {
        // No other tool's config can hide a file.
        let path = directory.join("palisade.toml");
        if path.symlink_metadata().is_ok() && !is_strangers(&path, workspace) {
            let config = formats::load(&Located { path, workspace: directory.into() })?;
            lists.push((config.grants.hide, directory.into()));
        }
    }
    Ok(lists)
}
