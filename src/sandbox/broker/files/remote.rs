//! The read-only trees that lead to nothing writable. Most calls are about these, and need no closer look.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{
    base::paths,
    sandbox::boundary::{Boundary, grants::Access},
};

pub(super) struct Remote {
    trees: Vec<PathBuf>,
}

impl Remote {
    pub(super) fn new(boundary: &Boundary) -> Self {
        let writable: Vec<_> =
            boundary.files.grants.iter().filter(|grant| grant.holds_writable_files()).map(|it| &it.path).collect();
        let mut ways_in: Vec<&Path> = writable.iter().map(|path| path.as_path()).collect();
        ways_in.extend(["/tmp", "/dev/shm", "/dev/pts", "/proc/self/fd"].map(Path::new));
        // These have copies or must look absent, wherever they are.
        let copied: Vec<_> = boundary.files.hidden.values().filter(|it| it.copy.is_some()).map(|it| &it.path).collect();
        ways_in.extend(copied.iter().map(|path| path.as_path()));
        ways_in.extend(boundary.files.passed_over.iter().map(PathBuf::as_path));
        let mut trees = vec![PathBuf::from("/dev/null")];
        for (link, _) in &boundary.files.links {
            let target = paths::real(link);
            if writable.iter().chain(&copied).any(|path| path.starts_with(&target) || target.starts_with(path)) {
                ways_in.push(link);
            } else if boundary.files.granted(&target) == Some(Access::Read) {
                trees.push(link.clone());
            }
        }
        trees.extend(
            boundary.files.grants.iter().filter(|grant| grant.access == Access::Read).map(|grant| grant.path.clone()),
        );
        trees.retain(|tree| {
            !ways_in.iter().any(|way| way.starts_with(tree)) && !boundary.files.holds_writable_file(tree)
        });
        Self { trees }
    }

    /// By its spelling alone.
    pub(super) fn holds(&self, path: &Path) -> bool {
        let bytes = path.as_os_str().as_bytes();
        let is_in = |tree: &PathBuf| matches!(bytes.strip_prefix(tree.as_os_str().as_bytes()), Some([] | [b'/', ..]));
        self.trees.iter().any(is_in) && !paths::goes_up(path)
    }
}
