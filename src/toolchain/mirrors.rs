//! Chooses the entries of a cache that a [shadow](super::shadow) rebuilds file by file, for a tool that refuses a
//! linked directory. Each file costs a link, so a large cache stays partly cold.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

const MOST_FILES: usize = 50_000;
const MOST_FILES_EACH: usize = 10_000;
/// Within the shadow's own limit, so that no entry is rebuilt in part.
const DEEPEST: usize = 12;

/// Those that hold one of the names in `first`, and then the newest.
pub(crate) fn choose(mut entries: Vec<PathBuf>, first: &[String]) -> BTreeSet<PathBuf> {
    entries.sort_by_cached_key(|entry| {
        let is_first = first.iter().any(|name| entry.join(name).exists());
        Reverse((is_first, entry.symlink_metadata().map_or(0, |found| found.ctime())))
    });
    let (mut chosen, mut left) = (BTreeSet::new(), MOST_FILES);
    for entry in entries {
        let allowed = left.min(MOST_FILES_EACH);
        let mut unused = allowed;
        if fits(&entry, DEEPEST, &mut unused) {
            chosen.insert(entry);
        }
        left -= allowed - unused;
    }
    chosen
}

fn fits(directory: &Path, depth: usize, files: &mut usize) -> bool {
    let Ok(listing) = fs::read_dir(directory) else { return false };
    for entry in listing {
        let Ok(entry) = entry else { return false };
        if *files == 0 || depth == 0 {
            return false;
        }
        *files -= 1;
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !fits(&entry.path(), depth - 1, files) {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_chosen_whole_or_not_at_all() {
        let cache = tempfile::tempdir().unwrap();
        let [small, deep, large] = ["small", "deep", "large"].map(|name| cache.path().join(name));
        fs::create_dir_all(small.join("a/b")).unwrap();
        fs::create_dir_all(deep.join("a/".repeat(DEEPEST + 1))).unwrap();
        fs::create_dir(&large).unwrap();
        for number in 0..=MOST_FILES_EACH {
            fs::write(large.join(number.to_string()), "").unwrap();
        }
        assert_eq!(choose(vec![large.clone(), deep, small.clone()], &[]), BTreeSet::from([small.clone()]));

        let mut crowded = vec![large; MOST_FILES / MOST_FILES_EACH];
        crowded.push(small.clone());
        assert_eq!(choose(crowded.clone(), &["0".into()]), BTreeSet::new());
        assert_eq!(choose(crowded, &["a".into()]), BTreeSet::from([small]));
    }
}
