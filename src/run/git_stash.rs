//! `pre-commit run` puts the unstaged changes aside, for which git must write an index and objects. It gets
//! throwaway ones, so that the repository stays read-only.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use nix::{fcntl::OFlag, sys::signal::Signal};

use super::{
    git::{Deadline, confined_git, interruptibly},
    launch::Launched,
    record::Record,
    runtime::Controls,
};
use crate::{
    base::{error::Result, paths, store::Dir, variables::Variables},
    facts::Facts,
    sandbox::{Boundary, FileEnforcement, Permission},
    scan::git::Repository,
};

const LARGEST_INDEX: u64 = 1 << 30;

/// Returns the signal that cancelled the run meanwhile.
pub(super) async fn prepare(
    facts: &Facts,
    boundary: &Boundary,
    launched: &mut Launched,
    record: &mut Record<'_>,
    controls: &mut Controls,
) -> Option<Signal> {
    let (repository, options) = (facts.project.repository.as_ref()?, &boundary.options);
    if options.mutates_git || !options.mode.confines() || !facts.command.started_commands().iter().any(|it| stashes(it))
    {
        return None;
    }
    let root = repository.root.clone();
    let (unstaged, signal) =
        interruptibly(facts.grants.timeout, controls, move |deadline| unstaged(&root, deadline)).await;
    // Without an index of its own pre-commit stops before it touches a file, and git says why.
    let Ok(unstaged) = unstaged else { return signal };
    let is_guarded = |file: &&PathBuf| boundary.files.permission(file, FileEnforcement::WHOLE) != Permission::Write;
    if let Some(file) = unstaged.iter().find(is_guarded) {
        // It would fail halfway, and leave the other changes in a patch file.
        let file = file.display();
        record.warn(format!("pre-commit cannot put aside the change to {file}; stage it, or pass --all-files"));
    } else if let Err(cause) = lend_index(repository, boundary, &mut launched.environment) {
        record.warn(format!("cannot copy git's index for pre-commit: {cause}; pass --all-files"));
    }
    signal
}

/// Whether these words start pre-commit on the staged files.
fn stashes(words: &[String]) -> bool {
    let Some((program, arguments)) = words.split_first() else { return false };
    ["pre-commit", "pre_commit"].iter().any(|name| Path::new(program).ends_with(name))
        && arguments.first().is_none_or(|subcommand| subcommand == "run")
        && !arguments.iter().any(|word| ["-a", "--all-files", "--files"].contains(&word.as_str()))
}

/// The tracked files that differ from the index.
fn unstaged(root: &Path, deadline: &Deadline) -> Result<Vec<PathBuf>> {
    let listed = confined_git(root, &["diff", "--name-only", "-z", "--no-ext-diff"], &[], deadline)?;
    let names = listed.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Ok(names.map(|name| root.join(OsStr::from_bytes(name))).collect())
}

fn lend_index(repository: &Repository, boundary: &Boundary, environment: &mut Variables) -> io::Result<()> {
    // A hook is told which index to judge.
    let index = match environment.get(OsStr::new("GIT_INDEX_FILE")) {
        Some(named) => paths::real(&repository.root.join(named)),
        None => paths::real(&repository.git_dir.join("index")),
    };
    let (Some(directory), Some(name)) = (index.parent(), index.file_name()) else { return Ok(()) };
    if boundary.files.permission(&index, FileEnforcement::WHOLE) < Permission::Read {
        return Ok(());
    }
    let original = Dir::open_real(directory, None, false)?.open_regular(name, OFlag::O_RDONLY)?;
    let (index, objects) = (boundary.files.temp.join(".git-index"), boundary.files.temp.join(".git-objects"));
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
