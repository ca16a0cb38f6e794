//! What is secret in the system's own directories: all that other users cannot read, mounted secrets, and runners.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    io::Read,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, MetadataExt},
    },
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use nix::unistd::{AccessFlags, access, geteuid};

use super::cache::Cache;
use crate::{base::store::trees, sys};

/// With the levels that are searched. Whole toolchains lie deeper in `/opt`.
const TREES: [(&str, usize); 2] = [("/etc", 8), ("/opt", 3)];
/// A container engine mounts these, and they hold no secret.
const MOUNTED: [&str; 6] = ["resolv.conf", "hosts", "hostname", "machine-id", "localtime", "timezone"];
/// The files by which a CI runner's directory is known.
const RUNNERS: [&str; 2] = [".runner", ".credentials"];
/// A change of a file's mode shows in no directory's time, so the search is repeated this often.
const LIFETIME: Duration = Duration::from_secs(3600);

const FOUND: u8 = b'F';
const DIRECTORY: u8 = b'D';

/// The real paths to hide. They lie in none of each other.
pub(super) fn secrets(state: &Path, workspace: Option<&Path>) -> BTreeSet<PathBuf> {
    let mut found = private_entries(state);
    found.extend(mounted_secrets());
    // What lies around a checkout there is a runner's, with its other checkouts.
    found.extend(
        workspace
            .and_then(|it| it.ancestors().skip(1).find(|above| above.parent() == Some("/opt".as_ref())))
            .map(PathBuf::from),
    );
    let all = found.clone();
    found.retain(|path| !path.ancestors().skip(1).any(|above| all.contains(above)));
    found
}

fn private_entries(state: &Path) -> BTreeSet<PathBuf> {
    let cache = Cache::open(state, &[&b"system"[..], &geteuid().as_raw().to_le_bytes()].concat());
    let period = (UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / LIFETIME.as_secs()).to_string();
    if let Some(found) = remembered(cache.records(), &period) {
        return found;
    }
    let (mut found, mut records) = (BTreeSet::new(), vec![period.into_bytes()]);
    let mut waiting = Vec::from(TREES.map(|(tree, levels)| (PathBuf::from(tree), levels)));
    while let Some((directory, levels)) = waiting.pop() {
        // Elsewhere another user would have to give this one a private file.
        let is_watched = |it: &fs::Metadata| {
            geteuid().is_root() || it.uid() == geteuid().as_raw() || levels_of(&directory) == Some(levels)
        };
        if directory.metadata().map_or(true, |it| is_watched(&it)) {
            records.push([&[DIRECTORY][..], stamp(&directory).as_bytes(), directory.as_os_str().as_bytes()].concat());
        }
        for path in trees::entries(&directory) {
            let Ok(entry) = path.symlink_metadata() else { continue };
            let is_private = entry.mode() & if entry.is_dir() { 0o001 } else { 0o004 } == 0 && entry.len() > 0;
            if levels_of(&directory).is_none() && RUNNERS.iter().any(|name| path.ends_with(name)) {
                found.insert(directory.clone());
            } else if entry.file_type().is_socket() || (is_private && may_use(&path, &entry)) {
                found.insert(path);
            } else if entry.is_dir() && levels > 1 {
                waiting.push((path, levels - 1));
            }
        }
    }
    records.extend(found.iter().map(|path| [&[FOUND], path.as_os_str().as_bytes()].concat()));
    cache.keep(&records.join(&0));
    found
}

fn levels_of(directory: &Path) -> Option<usize> {
    TREES.iter().find(|(tree, _)| directory == Path::new(tree)).map(|(_, levels)| *levels)
}

fn may_use(path: &Path, found: &fs::Metadata) -> bool {
    access(path, if found.is_dir() { AccessFlags::X_OK } else { AccessFlags::R_OK }).is_ok()
}

/// It moves whenever a name in the directory does.
fn stamp(directory: &Path) -> String {
    let Ok(found) = directory.metadata() else { return String::new() };
    format!("{}:{}", found.ino(), sys::fs::changed(&found).duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos())
}

/// `None` if the records are of another period, or a directory has changed.
fn remembered(records: &[u8], period: &str) -> Option<BTreeSet<PathBuf>> {
    let (mut records, mut found) = (records.split(|byte| *byte == 0), BTreeSet::new());
    records.next().filter(|first| *first == period.as_bytes())?;
    for record in records {
        let (head, path) = record.split_at(memchr::memchr(b'/', record)?);
        let path = Path::new(OsStr::from_bytes(path));
        match head.split_first()? {
            (&FOUND, _) => _ = found.insert(path.to_owned()),
            (_, before) if before == stamp(path).as_bytes() => {}
            _ => return None,
        }
    }
    Some(found)
}

/// Kubernetes and Docker keep a secret in memory, and mount it with a mode that lets anyone read it.
fn mounted_secrets() -> Vec<PathBuf> {
    let mut table = Vec::with_capacity(16 << 10);
    let _ = fs::File::open("/proc/self/mounts").and_then(|file| file.take(u64::MAX).read_to_end(&mut table));
    let mut found = Vec::new();
    for line in String::from_utf8_lossy(&table).lines() {
        let [_, place, "tmpfs" | "ramfs", ..] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        let place = PathBuf::from(place.replace("\\040", " "));
        let is_inside = TREES.iter().any(|(tree, _)| place.starts_with(tree) && place != Path::new(tree));
        if is_inside && !MOUNTED.iter().any(|name| place.ends_with(name)) {
            found.push(place);
        }
    }
    found
}
