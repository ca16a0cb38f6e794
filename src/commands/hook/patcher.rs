//! Codex's models edit files with `apply_patch`, which is codex's own binary under that name.

use std::{
    env, fs,
    os::unix::{fs::symlink, process::parent_id},
    path::PathBuf,
};

use tempfile::TempDir;

use crate::{base::paths, facts::Facts, policy::grants::EnvGrant};

const NAME: &str = "apply_patch";
/// Between codex and the hook there may be a shell, and codex's own sandbox.
const MOST_LEVELS: usize = 6;

/// Puts that program on the `PATH` of a command that names it, for as long as the directory is kept.
pub(crate) fn lend_patcher(facts: &mut Facts) -> Option<TempDir> {
    let codex = facts.command.text.contains(NAME).then(running_codex)??;
    let directory =
        tempfile::Builder::new().prefix("palisade-tools-").tempdir_in(paths::real(&env::temp_dir())).ok()?;
    symlink(&codex, directory.path().join(NAME)).ok()?;
    let path = [directory.path().as_os_str(), &facts.project.variable("PATH")?].join(":".as_ref());
    facts.grants.env.push(EnvGrant { name: "PATH".into(), value: Some(path) });
    facts.shown.extend([directory.path().into(), codex]);
    Some(directory)
}

/// The binary of the codex that this process descends from.
fn running_codex() -> Option<PathBuf> {
    let mut process = parent_id().to_string();
    for _ in 0..MOST_LEVELS {
        let program = fs::read_link(format!("/proc/{process}/exe")).unwrap_or_default();
        if program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"codex")) {
            return Some(program);
        }
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        process = status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned();
    }
    None
}
