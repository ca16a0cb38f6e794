//! Where planted files are kept. In the state directory, `quarantine/RUN/planted` has each under its whole path.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use nix::sys::stat::Mode;

use crate::base::{
    error::{Context, Result, bail},
    store::{Dir, Unlocked, trees, unused_name},
};

const PLANTED: &str = "planted";
/// What was in the way when a file was restored.
const REPLACED: &str = "replaced";

fn folder(state: &Path) -> PathBuf {
    state.join("quarantine")
}

/// Moves `path` out of its tree. If that fails, it gets a name there that no tool runs, and the error says which.
pub(super) fn take(state: &Path, run: &str, path: &Path) -> io::Result<()> {
    let kept = below(&folder(state).join(run).join(PLANTED), path);
    let Err(cause) = move_file(path, &kept) else { return Ok(()) };
    let aside = path.with_file_name(unused_name("quarantined")?);
    match fs::rename(path, &aside) {
        Ok(()) => Err(io::Error::other(format!("{cause}, so it is now {}", aside.display()))),
        Err(_) => Err(io::Error::other(format!("{cause}, so it is still there"))),
    }
}

/// Runs `work` while the owner may write the directory of `path`, which a command can have closed.
pub(super) fn with_access<T>(path: &Path, work: impl FnOnce() -> T) -> T {
    let _unlocked = Unlocked::new(path.parent().unwrap_or(path), Mode::S_IWUSR | Mode::S_IXUSR);
    work()
}

fn below(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// No link on the way to either is followed.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    Dir::open_real(from.parent().unwrap_or(from), None, false)?;
    Dir::open_real(to.parent().unwrap_or(to), None, true)?;
    if to.symlink_metadata().is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    trees::move_across(from, to)
}

/// Puts back what the run whose id starts so had planted. Returns the paths.
pub(crate) fn restore(state: &Path, start: &str) -> Result<Vec<PathBuf>> {
    let name = |run: &PathBuf| run.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut runs = trees::entries(&folder(state));
    runs.retain(|run| name(run).starts_with(start) && run.join(PLANTED).symlink_metadata().is_ok());
    let run = match &runs[..] {
        [run] if !start.is_empty() => run,
        [] => bail!(
            "nothing of the run `{start}` is in quarantine; `palisade audit show --status blocked` lists the runs"
        ),
        _ => bail!("`{start}` does not name one run; give more of its id"),
    };
    let (planted, mut restored) = (run.join(PLANTED), Vec::new());
    if fs::read_dir(&planted).is_err() {
        bail!("{} is damaged: it is no directory that can be listed; copy from it what you need", planted.display());
    }
    for (kept, _) in trees::walk(&planted).filter(|(_, found)| !found.is_dir()).collect::<Vec<_>>() {
        let path = Path::new("/").join(kept.strip_prefix(&planted).unwrap_or(&kept));
        let (aside, attempt) = (below(&run.join(REPLACED), &path), || {
            format!("cannot restore {} from {}", path.display(), kept.display())
        });
        with_access(&path, || swap_in(&kept, &path, &aside)).context(attempt)?;
        restored.push(path);
    }
    for (directory, _) in trees::walk(run).filter(|(_, found)| found.is_dir()).collect::<Vec<_>>().into_iter().rev() {
        let _ = fs::remove_dir(directory);
    }
    restored.sort();
    Ok(restored)
}

/// Moves `kept` to `path`, and what is there `aside`.
fn swap_in(kept: &Path, path: &Path, aside: &Path) -> io::Result<()> {
    if path.symlink_metadata().is_err() {
        return move_file(kept, path);
    }
    move_file(path, aside)?;
    move_file(kept, path).inspect_err(|_| _ = move_file(aside, path))
}
