//! `pre-commit run` puts the unstaged changes aside, for which git must write an index and objects. It gets
//! throwaway ones, so that the repository stays read-only.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;

use super::git::{Deadline, confined_git};
use crate::base::error::Result;
use crate::base::paths;
use crate::base::store::Dir;
use crate::decide::Variables;
use crate::sandbox::Boundary;
use crate::scan::git::Repository;

const LARGEST_INDEX: u64 = 1 << 30;

/// `text` may hold a shell's script.
pub(super) fn is_wanted_by(text: &str) -> bool {
    for command in text.split([';', '&', '|', '\n']) {
        let mut words = command.split([' ', '\t', '\'', '"', '(', ')', '/']).filter(|word| !word.is_empty());
        if words.any(|word| ["pre-commit", "pre_commit"].contains(&word))
            && words.next().is_none_or(|word| word == "run")
            && !words.any(|word| ["-a", "--all-files", "--files"].contains(&word))
        {
            return true;
        }
    }
    false
}

/// The tracked files that differ from the index.
pub(super) fn unstaged(root: &Path, deadline: &Deadline) -> Result<Vec<PathBuf>> {
    let listed = confined_git(root, &["diff", "--name-only", "-z", "--no-ext-diff"], &[], deadline)?;
    let names = listed.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Ok(names.map(|name| root.join(OsStr::from_bytes(name))).collect())
}

pub(super) fn lend_index(repository: &Repository, boundary: &Boundary, environment: &mut Variables) -> io::Result<()> {
    // A hook is told which index to judge.
    let index = match environment.get(OsStr::new("GIT_INDEX_FILE")) {
        Some(named) => paths::real(&repository.root.join(named)),
        None => paths::real(&repository.git_dir.join("index")),
    };
    let (Some(directory), Some(name)) = (index.parent(), index.file_name()) else { return Ok(()) };
    if boundary.granted(&index).is_none() || boundary.hiding(&index).is_some() {
        return Ok(());
    }
    let original = Dir::open_real(directory, None, false)?.open_regular(name, OFlag::O_RDONLY)?;
    let (index, objects) = (boundary.temp.join(".git-index"), boundary.temp.join(".git-objects"));
    let mut copy = File::create_new(&index)?;
    io::copy(&mut (&original).take(LARGEST_INDEX), &mut copy)?;
    // Git tells by this time which entries it must not trust.
    copy.set_modified(original.metadata()?.modified()?)?;
    fs::create_dir_all(objects.join("info"))?;
    let shared = environment.get(OsStr::new("GIT_OBJECT_DIRECTORY")).map(|named| repository.root.join(named));
    let shared = shared.unwrap_or(repository.common_dir.join("objects"));
    fs::write(objects.join("info/alternates"), shared.as_os_str().as_bytes())?;
    environment.insert("GIT_INDEX_FILE".into(), index.into());
    environment.insert("GIT_OBJECT_DIRECTORY".into(), objects.into());
    Ok(())
}
