//! Frees what Palisade keeps: by itself what has long been unused, and more for `palisade clean`.

use std::{
    collections::BTreeSet,
    fs,
    io::ErrorKind,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{
    lease::{Lease, Recorded},
    stash,
};
use crate::{
    base::store::RECORDS,
    base::{paths, store::trees},
    facts::Storage,
    sandbox::{PrivateHome, Tmp, remove_leftovers},
    sys,
};

/// In the state directory, a link to the temp directory of each run that has not ended.
pub(super) const RUNNING: &str = "running";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const TMP_DAYS: u32 = 10;
const CACHE_DAYS: u32 = 30;

/// How much to free.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sweep {
    /// Old temporary files, and the caches of workspaces that are gone or long unused.
    Unused,
    /// Also the rest of what is kept for workspaces that are gone.
    Gone,
    All,
}

/// Something that is kept for a workspace.
pub(crate) struct Item {
    pub workspace: Option<PathBuf>,
    pub kind: &'static str,
    pub path: PathBuf,
    pub bytes: u64,
    /// Whether the sweep frees it. An error says why it could not.
    pub is_freed: Result<bool, String>,
}

/// Sweeps up after the runs that were killed, and once a day frees what is unused. `key` is about to run.
pub(super) fn before_a_run(storage: &Storage, key: &str) {
    sweep_up_killed_runs(storage);
    let stamp = storage.state.join("swept");
    let is_due = !stamp.metadata().and_then(|found| found.modified()).is_ok_and(|time| !is_older(time, 1));
    if is_due && fs::write(&stamp, "\n").is_ok() {
        for other in keys(storage) {
            move_home(storage, &other);
            let freed = if other == key { Freed::OnlyOldFiles } else { Freed::By(Sweep::Unused) };
            free_workspace(storage, &other, freed, &mut |_, _, path, is_due| is_due && trees::remove(path).is_ok());
        }
        free_old_scans(storage, CACHE_DAYS);
    }
}

/// Lists all that is kept. Unless it `only_shows`, it frees what `sweep` covers.
pub(crate) fn clean(storage: &Storage, sweep: Sweep, only_shows: bool) -> Vec<Item> {
    let mut items = Vec::new();
    if !only_shows {
        sweep_up_killed_runs(storage);
        free_old_scans(storage, if sweep == Sweep::All { 0 } else { CACHE_DAYS });
    }
    for key in keys(storage) {
        if !only_shows {
            move_home(storage, &key);
        }
        free_workspace(storage, &key, Freed::By(sweep), &mut |workspace, kind, path, is_due| {
            let bytes = trees::walk(path).map(|(_, found)| found.blocks() * 512).sum();
            let removed = if is_due && !only_shows { trees::remove(path) } else { Ok(()) };
            let is_gone = is_due && !only_shows && removed.is_ok();
            let is_freed = removed.map(|()| is_due).map_err(|cause| cause.to_string());
            items.push(Item { workspace: workspace.map(PathBuf::from), kind, path: path.into(), bytes, is_freed });
            is_gone
        });
    }
    items
}

fn sweep_up_killed_runs(storage: &Storage) {
    for marker in trees::entries(&storage.state.join(RUNNING)) {
        let key = marker.file_stem().unwrap_or_default().to_string_lossy();
        let Some(lease) = Lease::take(storage, &key) else { continue };
        if let (Some(Recorded { workspace, tmp }), Ok(temp)) = (lease.read(storage, &key), fs::read_link(&marker)) {
            remove_leftovers(&temp, &workspace);
            stash::put_away(&tmp);
        }
        let _ = fs::remove_file(&marker);
    }
}

/// Version 1 of the private home lay in the cache. A link stays there, for the paths that tools have recorded.
pub(super) fn move_home(storage: &Storage, key: &str) {
    let (Some(cache), Some(new)) = (storage.cache(key), storage.home(key)) else { return };
    let (old, new) = (paths::real(&cache).join("home"), paths::real(&new));
    if stash::is_own_directory(&old) {
        let _ = fs::create_dir_all(new.parent().unwrap_or(&new))
            .and_then(|()| trees::move_across(&old, &new))
            .and_then(|()| fs::set_permissions(&new, std::os::unix::fs::PermissionsExt::from_mode(0o700)))
            .and_then(|()| symlink(&new, &old));
    }
}

/// Of every workspace for which something is kept.
fn keys(storage: &Storage) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for directory in [&Some(storage.state.join(RECORDS)), &storage.caches, &storage.data].into_iter().flatten() {
        for entry in trees::entries(directory) {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            let hash = name.rsplit_once('-').map_or("", |(_, hash)| hash);
            if hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) && !name.starts_with('.') {
                keys.insert(name.into_owned());
            }
        }
    }
    keys
}

#[derive(Clone, Copy, PartialEq)]
enum Freed {
    By(Sweep),
    /// The workspace is about to be used.
    OnlyOldFiles,
}

/// It is told the workspace, a kind, a path and whether that is due. It returns whether the path is gone.
type Visit<'a> = dyn FnMut(Option<&Path>, &'static str, &Path, bool) -> bool + 'a;

/// A workspace that has a run is passed over. One without a record gets one now, from which its age counts.
fn free_workspace(storage: &Storage, key: &str, freed: Freed, visit: &mut Visit<'_>) {
    let Some(lease) = Lease::take(storage, key) else { return };
    let recorded = lease.read(storage, key);
    let workspace = recorded.as_ref().map(|recorded| recorded.workspace.as_path());
    // Runs outside any workspace are filed under a path in `/proc`.
    let is_gone = workspace.is_some_and(|path| {
        !path.starts_with("/proc") && path.metadata().is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
    });
    let frees_all = freed == Freed::By(Sweep::All) || (freed == Freed::By(Sweep::Gone) && is_gone);
    let is_idle_for = |days| freed != Freed::OnlyOldFiles && is_older(lease.last_used(), days);

    let mut kept = Vec::new();
    for (directory, inner) in recorded.iter().flat_map(|recorded| tmp_directories(&recorded.tmp)) {
        if frees_all || is_idle_for(TMP_DAYS) {
            kept.push(("tmp", directory, true));
            continue;
        }
        let old = trees::entries(&inner).into_iter().filter(|entry| is_unused(entry));
        kept.extend(old.map(|entry| ("tmp", entry, true)));
        kept.push(("tmp", directory, false));
    }
    if let Some(cache) = storage.cache(key).map(|cache| paths::real(&cache)).filter(|cache| cache.ends_with(key)) {
        // A private home that could not be moved is still in it.
        let is_only_a_cache = !stash::is_own_directory(&cache.join("home"));
        let is_unused = (is_gone && freed != Freed::OnlyOldFiles) || is_idle_for(CACHE_DAYS);
        kept.push(("cache", cache, frees_all || (is_only_a_cache && is_unused)));
    }
    if let Some(home) = storage.home(key).map(|home| paths::real(&home)).filter(|home| home.ends_with(key)) {
        let is_unused = (is_gone || is_idle_for(CACHE_DAYS)) && freed != Freed::OnlyOldFiles;
        let is_due = frees_all || (is_unused && trees::entries(&home).is_empty());
        kept.push(("home", home, is_due));
    }

    let mut is_all_gone = true;
    for (kind, path, is_due) in kept.into_iter().filter(|(_, path, _)| path.exists() || path.is_symlink()) {
        is_all_gone &= visit(workspace, kind, &path, is_due);
    }
    // A tool in the workspace may have recorded a path through one of its virtual homes.
    if is_all_gone && is_gone && freed != Freed::OnlyOldFiles {
        let prefix = PrivateHome::virtual_prefix(key.as_ref());
        for home in storage.virtual_homes().iter().flat_map(|homes| trees::entries(&paths::real(homes))) {
            if home.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                is_all_gone &= visit(workspace, "links", &home, true);
            }
        }
        if is_all_gone {
            let _ = trees::remove(&storage.marks(key).0);
            lease.remove();
        }
    }
}

/// The directories to remove, each with the one that has the temporary files.
fn tmp_directories(Tmp { tmpdir, store, .. }: &Tmp) -> Vec<(PathBuf, PathBuf)> {
    let mut both = vec![(tmpdir.clone(), tmpdir.clone()), (store.parent().unwrap_or(store).into(), store.clone())];
    both.retain(|(directory, _)| stash::is_own_directory(directory));
    both
}

/// Listing a directory counts as an access, so only files are judged by that.
fn is_unused(entry: &Path) -> bool {
    trees::walk(entry).all(|(_, found)| {
        let is_unread = found.is_dir() || found.accessed().is_ok_and(|time| is_older(time, TMP_DAYS));
        is_unread && is_older(sys::fs::changed(&found), TMP_DAYS)
    })
}

fn free_old_scans(storage: &Storage, days: u32) {
    for scan in trees::entries(&storage.state.join("surveys")) {
        if scan.metadata().and_then(|found| found.modified()).is_ok_and(|time| is_older(time, days)) {
            let _ = fs::remove_file(scan);
        }
    }
}

fn is_older(time: SystemTime, days: u32) -> bool {
    time.elapsed().is_ok_and(|age| age >= DAY * days)
}
