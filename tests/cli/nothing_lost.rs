//! Under default settings no file is lost or altered, and exit 0 is true.

mod cleaning;
pub mod files;
mod leftovers;
mod outcomes;
mod tmp;

use std::path::{Path, PathBuf};

use crate::support::{Scene, made_up};

/// A name in the host's `/tmp` that nobody uses. Whatever has it is removed at the end.
struct TmpName(PathBuf);

impl TmpName {
    fn new() -> Self {
        Self(Path::new("/tmp").join(made_up(12)))
    }

    fn exists(&self) -> bool {
        self.0.symlink_metadata().is_ok()
    }
}

impl std::fmt::Display for TmpName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.display().fmt(f)
    }
}

impl Drop for TmpName {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0).or_else(|_| std::fs::remove_dir_all(&self.0));
    }
}

/// Runs `test` where the workspace is a mount of its own, as it is in a container.
fn on_own_mount(scene: &Scene, test: impl FnOnce() + Send) {
    crate::support::network::in_own_network("", || {
        let mounted = std::process::Command::new("mount").arg("--bind").args([&scene.workspace; 2]).status();
        assert!(mounted.unwrap().success());
        test();
    });
}
