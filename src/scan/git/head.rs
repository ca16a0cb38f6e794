//! The commit that a checkout is on.

use std::io::{BufRead, BufReader, Read};

use super::Repository;
use crate::base::files::{open_regular, read_start};

const LONGEST_LINE: u64 = 4096;
const LARGEST_PACK: u64 = 64 << 20;

/// `None` before the first commit, and where the refs are kept in a reftable.
pub(crate) fn head_commit(repository: &Repository) -> Option<String> {
    let line =
        |file: std::path::PathBuf| Some(String::from_utf8(read_start(&file, LONGEST_LINE)?).ok()?.trim().to_owned());
    let head = line(repository.git_dir.join("HEAD"))?;
    let id = match head.strip_prefix("ref: ") {
        Some(name) if name.starts_with("refs/") && !name.contains("..") => {
            line(repository.common_dir.join(name)).or_else(|| packed(repository, name))?
        }
        _ => head,
    };
    (matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
}

fn packed(repository: &Repository, name: &str) -> Option<String> {
    let file = open_regular(&repository.common_dir.join("packed-refs")).ok()?;
    for line in BufReader::new(file.take(LARGEST_PACK)).lines() {
        if let Some((id, _)) = line.ok()?.split_once(' ').filter(|(_, each)| *each == name) {
            return Some(id.to_owned());
        }
    }
    None
}
