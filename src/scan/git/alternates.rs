//! The other repositories whose objects one borrows, after `git clone --shared` or `--reference`.
//!
//! The answer grants reading. So the list is one of git's controls, and a command cannot leave one that reaches further
//! than the command did.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::files::{self, Unreadable};
use crate::base::paths;

/// In a git directory.
pub(crate) const ALTERNATES: &str = "objects/info/alternates";
const MOST_LENDERS: usize = 64;

/// The directories of objects that the `text` of the list at `file` names. Their links are not resolved.
pub(crate) fn lenders(file: &Path, text: &[u8]) -> Vec<PathBuf> {
    let objects = file.ancestors().nth(2).unwrap_or(file);
    let lines = text.split(|byte| *byte == b'\n').filter(|line| !line.is_empty() && !line.starts_with(b"#"));
    lines.map(|line| paths::normalize(&objects.join(OsStr::from_bytes(line)))).collect()
}

/// The real paths of all that `git_dir` borrows from, at any remove.
pub(crate) fn borrowed_objects(git_dir: &Path) -> Vec<PathBuf> {
    let (mut found, mut waiting) = (Vec::new(), vec![git_dir.to_owned()]);
    while let Some(file) = waiting.pop().map(|git_dir| git_dir.join(ALTERNATES)) {
        let text = files::read(&file, Unreadable::Skip).ok().flatten().unwrap_or_default();
        for objects in lenders(&file, &text) {
            let Some(lender) = objects.parent().filter(|_| objects.ends_with("objects")) else { continue };
            // Git writes real paths there. A link could have been planted in another workspace.
            let is_a_repository = paths::real(&objects) == objects && lender.join("HEAD").is_file();
            if is_a_repository && !found.contains(&objects) && found.len() < MOST_LENDERS {
                waiting.push(lender.into());
                found.push(objects);
            }
        }
    }
    found
}
