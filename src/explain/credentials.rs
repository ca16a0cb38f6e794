//! Tells the files, and the directories around them, that must never be proposed.

use std::{collections::VecDeque, ffi::OsStr, fs, path::Path};

use crate::{
    base::{files::is_dotenv, paths},
    facts::KnownPaths,
};

const NAMES: &str = ".netrc .npmrc .pypirc .pgpass .git-credentials .vault-token .envrc .dev.vars credentials \
    credentials.json credentials.toml auth.json auth.toml token terraform.tfvars id_rsa id_ecdsa id_ed25519";
const TEMPLATES: [&str; 4] = ["example", "sample", "template", "dist"];
/// What is in these was published.
const PACKAGES: [&str; 3] = ["node_modules", "site-packages", "dist-packages"];
/// A search looks at this many entries, the nearest first.
const MOST_ENTRIES: usize = 50_000;

pub(super) fn is_credential(path: &Path, known: &KnownPaths) -> bool {
    let real = paths::real(path);
    let is_published = real.iter().any(|name| PACKAGES.iter().any(|it| name == *it));
    let is_named = [path, &real].iter().any(|it| it.file_name().is_some_and(has_telling_name));
    known.credentials.iter().any(|each| real.starts_with(each)) || (is_named && !is_published && !real.is_dir())
}

fn has_telling_name(name: &OsStr) -> bool {
    let extension = Path::new(name).extension().unwrap_or_default();
    (is_dotenv(name) && !TEMPLATES.iter().any(|it| extension == *it))
        || extension == "env"
        || NAMES.split(' ').any(|it| name == it)
}

/// `workspace` is passed over: what is hidden there stays so under any grant.
pub(super) fn holds_one(directory: &Path, known: &KnownPaths, workspace: Option<&Path>) -> bool {
    let real = paths::real(directory);
    if known.credentials.iter().any(|each| each.starts_with(&real) && each.exists()) {
        return true;
    }
    let (mut waiting, mut seen) = (VecDeque::from([real]), 0);
    while let Some(next) = waiting.pop_front().filter(|_| seen < MOST_ENTRIES) {
        if Some(&*next) == workspace || PACKAGES.iter().any(|name| next.ends_with(name)) {
            continue;
        }
        for entry in fs::read_dir(next).into_iter().flatten().flatten() {
            seen += 1;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                waiting.push_back(entry.path());
            } else if has_telling_name(&entry.file_name()) {
                return true;
            }
        }
    }
    false
}
